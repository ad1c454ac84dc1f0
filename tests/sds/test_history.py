"""Store nodes, late joiners and retention."""

import pytest

from peerloom.schemas.sds.ids import CATCH_UP_ID, hint_for
from peerloom.schemas.sds.wire import Entry
from peerloom.state.sds import limits
from support.sds import DAY, HOUR, HUSHED, MINUTE, SECOND, Room


def with_store(room):
    room.join("store", store=True)
    return room


def stored_bytes(room):
    backend = room.network.sites["sim"].backends["channel/room"]
    return sum(len(value) for key, value in backend.data.items() if key.startswith(b"sds/"))


def test_h8_a_store_catches_a_late_joiner_up_in_seconds():
    room = with_store(Room("alice", lean=True))
    sent = room.burst("alice", 2500)
    room.wait(HOUR)
    room.join("late")
    room.wait(3 * SECOND)
    (event,) = room.network.events("caught_up")
    assert (event["peer"], event["details"]) == ("late", {"store": "store@sim", "messages": 2500})
    assert [record["id"] for record in room.delivered("late")] == sent


def test_a_catch_up_survives_the_loss_of_its_request_and_of_its_parts():
    room = with_store(Room("alice", lean=True))
    sent = room.burst("alice", 200)
    room.call("channel.faults", loss=0.4)
    room.join("late")
    assert room.network.settle(2 * HOUR)
    assert room.ids("late") == sent and room.counter("history_served") >= 200


def test_s20_a_store_answers_at_once_whatever_its_group_by_id_or_by_hint():
    room = with_store(Room.open(expected_size=100_000, **HUSHED))
    one = room.outsider("one", lamport_timestamp=11)
    two = room.outsider("two", lamport_timestamp=22)
    room.hear(one, two)
    room.hear(room.outsider(requests=[one.message_id]))
    assert [len(room.copies(each.message_id)) for each in (one, two)] == [1, 0]
    room.hear(room.outsider(requests=[Entry("", hint_for(22), "guest")]))
    assert [len(room.copies(each.message_id)) for each in (one, two)] == [1, 1]


def test_a_catch_up_starts_at_the_hinted_time():
    room = with_store(Room.open(**HUSHED))
    room.hear(*(room.outsider(f"line {time}", lamport_timestamp=time) for time in (10, 20, 30)))
    room.hear(room.outsider(requests=[Entry(CATCH_UP_ID, hint_for(20), "guest")]))
    served = [each.message for each in room.broadcasts if each.message.kind == "content"]
    assert [message.lamport_timestamp for message in served] == [20, 30]
    assert room.syncs()[-1].message.message_id == "served-sync-1"


@pytest.mark.parametrize("store", [True, False])
def test_a_member_who_joins_on_day_31_of_a_30_day_channel_gets_exactly_30_days(store):
    room = Room("alice", retain_ms=30 * DAY)
    room.join("bob", store=store)
    start = room.now
    for day in range(1, 32):
        for hour in (6, 18):
            room.wait(start + (day - 1) * DAY + hour * HOUR - room.now)
            room.send("alice", f"day {day}")
    room.wait(5 * HOUR)
    room.join("late")
    room.wait(HOUR)
    expected = [f"day {day}" for day in range(2, 32) for _ in range(2)]
    assert [record["content"] for record in room.delivered("late")] == expected
    assert room.texts("late") == room.texts("alice") == expected
    assert room.events("lost") == [] and room.member("late")["status"] == "synced"


def test_an_expired_message_is_neither_repaired_nor_taken_back_nor_missed():
    room = Room.open("alice", retain_ms=HOUR)
    old = room.outsider("old")
    room.hear(old)
    room.wait(2 * HOUR)
    room.hear(old, room.outsider("new", names=[old.message_id], requests=[old.message_id]))
    room.wait(30 * MINUTE)
    assert room.copies(old.message_id) == room.requests(old.message_id) == []
    assert room.texts("alice") == ["new"] and room.member("alice")["status"] == "synced"


def test_a_gap_that_expires_frees_its_dependants_and_is_not_reported_lost():
    room = Room("alice", "bob", retain_ms=20 * MINUTE, **HUSHED)
    room.send_without(["bob"], "alice", "old")
    room.wait(15 * MINUTE)
    room.send("alice", "new")
    room.isolate("bob")
    room.wait(4 * MINUTE)
    assert room.texts("bob") == []
    room.wait(2 * MINUTE)
    assert room.texts("bob") == ["new"] and room.events("lost") == []
    assert room.member("bob")["status"] == "synced"


@pytest.mark.parametrize("limit", [{"retain_messages": 10}, {"retain_bytes": 3000}])
def test_retention_by_size_keeps_the_newest_and_bounds_the_state(limit, monkeypatch):
    monkeypatch.setattr(limits, "TOMBSTONES", 20)
    room = Room("alice", "bob", lean=True, **limit)
    sent = [room.send("alice", f"line {number:03}") for number in range(300)]
    room.join("late")
    assert room.network.settle()
    assert room.ids("late") == room.ids("bob") == sent[-10:]
    assert room.events("lost") == [] and len(room.delivered("bob")) == 300
    assert stored_bytes(room) < 60_000


def test_a_burst_larger_than_the_retention_still_reaches_those_who_are_listening():
    room = Room("alice", "bob", retain_messages=5, lean=True)
    sent = room.burst("alice", 50)
    assert room.network.settle()
    assert [record["id"] for record in room.delivered("bob")] == sent
    assert room.ids("bob") == sent[-5:]


def test_longer_retention_does_not_bring_expired_messages_back():
    room = Room("alice", "bob", retain_messages=2)
    sent = room.burst("alice", 5)
    room.wait(MINUTE)
    room.configure(retain_messages=None)
    room.inject(*room.copies(sent[0])[0][2:])
    assert room.ids("bob") == sent[-2:]


def test_an_idle_channel_frees_what_has_expired():
    room = Room("alice", "bob", retain_ms=DAY)
    room.burst("alice", 20)
    assert room.network.settle(2 * DAY)
    assert (room.summary()["messages"], room.summary()["stored_bytes"]) == (0, 0)
