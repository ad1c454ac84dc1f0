"""Causal delivery, order and losses."""

from support.sds import HOUR, HUSHED, MINUTE, SECOND, Room, filter_of


def delivered_texts(room, member):
    return [record["content"] for record in room.delivered(member)]


def test_s14_s19_a_child_waits_until_its_parent_is_in_the_log_not_just_received():
    room = Room.open("alice")
    grandparent = room.outsider("grandparent", lamport_timestamp=1)
    parent = room.outsider("parent", names=[grandparent.message_id], lamport_timestamp=2)
    room.hear(parent, room.outsider("child", names=[parent.message_id], lamport_timestamp=3))
    assert room.log("alice") == [] and room.member("alice")["waiting"] == 2
    assert room.member("alice")["status"] == "1 missing"
    room.hear(grandparent)
    assert delivered_texts(room, "alice") == ["grandparent", "parent", "child"]
    assert room.member("alice")["status"] == "synced"


def test_s15_delivery_raises_the_clock_and_a_late_message_lands_in_the_middle():
    room = Room.open("alice")
    ahead = room.now + MINUTE
    room.hear(room.outsider("ahead", lamport_timestamp=ahead))
    assert room.message(room.send("alice", "reply")).lamport_timestamp == ahead + 1
    room.hear(room.outsider("late"))
    assert room.texts("alice") == ["late", "ahead", "reply"]


def test_s16_ties_sort_by_the_bytes_of_the_id():
    room = Room.open("alice")
    for message_id in ("a", "é", "B", "ab", "10", "9"):
        room.hear(room.outsider("text", message_id=message_id, lamport_timestamp=5))
    assert room.ids("alice") == ["10", "9", "B", "a", "ab", "é"]


def test_s21_a_dependency_that_never_comes_is_reported_lost_and_the_message_delivered():
    room = Room.open("alice", "bob")
    room.hear(room.outsider("orphan", names=["never"]))
    room.wait(HOUR - SECOND)
    assert room.log("bob") == [] and room.events("lost") == []
    room.wait(MINUTE)
    assert room.events("lost", "bob") == ["never"]
    assert room.texts("bob") == ["orphan"] and room.member("bob")["status"] == "1 lost"
    assert [row["id"] for row in room.buffer("lost", "bob")] == ["never"]
    asked = len(room.requests("never"))
    room.hear(room.outsider("another orphan", names=["never"]))
    room.wait(HOUR)
    assert len(room.log("bob")) == 2 and len(room.requests("never")) == asked


def test_h8_a_lost_message_that_comes_after_all_is_a_late_fill():
    room = Room("alice", "bob", lost_after_ms=5 * MINUTE)
    first = room.send_without(["bob"], "alice", "first")
    room.send("alice", "second")
    room.isolate("bob")
    room.wait(HOUR)
    assert room.events("lost", "bob") == [first]
    room.isolate()
    assert room.network.settle()
    seen = [(each["content"], each.get("late")) for each in room.delivered("bob")]
    assert seen == [("second", None), ("first", True)]
    assert room.texts("bob") == ["first", "second"] and room.summary()["status"] == "synced"


def test_downtime_alone_does_not_make_a_gap_lost():
    room = Room("alice", "bob", **HUSHED)
    room.send_without(["bob"], "alice", "first")
    room.send("alice", "second")
    room.network.now += 5 * HOUR
    room.wait(10 * MINUTE)
    assert room.events("lost") == [] and room.texts("bob") == ["first", "second"]


def test_s26_a_sync_acknowledges_and_reveals_gaps_but_is_not_kept():
    room = Room.open("alice", **HUSHED)
    first, second = room.burst("alice", 2)
    room.hear(room.outsider(names=[first, "absent"], bloom_filter=filter_of(second)))
    assert (room.events("acknowledged"), room.events("possibly_acknowledged")) == (
        [first],
        [second],
    )
    member = room.member("alice")
    assert (member["messages"], member["waiting"], member["missing"]) == (2, 0, 1)


def test_deliveries_name_the_author_even_when_another_member_repairs():
    room = Room("alice", "bob", "carol")
    sent = room.send_without(["carol"], "alice", "text")
    room.call("leave", peer="alice")
    assert room.network.settle()
    assert room.events("repair_answered", "bob") == [sent]
    (record,) = room.delivered("carol")
    assert (record["author"], record["signed"], record["channel"]) == ("alice@sim", True, "room")


def test_h1_colliding_reference_ids_end_the_same_in_any_order_of_arrival():
    logs = []
    for order in (1, -1):
        room = Room.open("alice")
        twins = [
            room.outsider("yes", sender="first", lamport_timestamp=10),
            room.outsider("between", lamport_timestamp=20),
            room.outsider("yes", sender="second", lamport_timestamp=30),
        ]
        room.hear(*twins[::order])
        logs.append([(entry["author"], entry["timestamp"]) for entry in room.log("alice")])
    assert logs == [[("first", 10), ("guest", 20)]] * 2
