from itertools import pairwise

from peerloom.state.sds import limits
from support.sds import HOUR, HUSHED, MINUTE, SECOND, Room, filter_of


def pauses(room, message_id):
    return [b.time - a.time for a, b in pairwise(room.copies(message_id))]


def test_s9_s10_ones_own_echo_is_no_acknowledgement():
    room = Room.open("alice")
    sent = room.burst("alice", 3)
    room.wait(2 * MINUTE)
    assert room.syncs() and len(room.copies(sent[0])) > 1
    assert room.events("acknowledged") == room.events("possibly_acknowledged") == []
    assert sorted(row["id"] for row in room.buffer("outgoing")) == sorted(sent)
    assert len(room.delivered("alice")) == 3


def test_s12_s17_a_history_acknowledges_what_it_names_and_ends_the_resends():
    room = Room.open("alice")
    first, second = room.burst("alice", 2)
    room.hear(room.outsider("reply", names=[second]))
    assert room.events("acknowledged", "alice") == [second]
    room.wait(2 * MINUTE)
    assert len(room.copies(second)) == 1 < len(room.copies(first))


def test_an_acknowledgement_that_the_author_did_not_hear_does_not_count():
    room = Room("alice", "bob", **HUSHED)
    room.send("alice", "text")
    room.send_without(["alice"], "bob", "reply")
    assert room.events("acknowledged") == []


def test_s18_one_filter_makes_it_possible_and_a_second_senders_makes_it_sure():
    room = Room.open("alice", **HUSHED)
    sent, unseen = room.burst("alice", 2)
    for _ in range(3):
        room.hear(room.outsider(bloom_filter=filter_of(sent)))
    assert (room.events("possibly_acknowledged"), room.events("acknowledged")) == ([sent], [])
    room.hear(room.outsider(bloom_filter=filter_of(sent), sender="other guest"))
    assert room.events("acknowledged") == [sent]
    assert [row["id"] for row in room.buffer("outgoing")] == [unseen]


def test_s22_resends_repeat_the_original_bytes_and_then_give_up():
    room = Room.open("alice", resends=3)
    sent = room.send("alice", "text")
    room.wait(HOUR)
    assert len({(each.frame, each.headers) for each in room.copies(sent)}) == 1
    assert [pause // (5 * SECOND) for pause in pauses(room, sent)] == [6, 6, 6]
    assert room.events("given_up", "alice") == [sent]
    assert room.ids("alice") == [sent] and room.buffer("outgoing") == []


def test_s22_a_possibly_acknowledged_message_is_resent_less_often():
    room = Room.open("alice")
    sent = room.send("alice", "text")
    room.hear(room.outsider(bloom_filter=filter_of(sent)))
    room.wait(5 * MINUTE)
    assert [pause // MINUTE for pause in pauses(room, sent)] == [2, 2]


def test_s11_a_resend_leaves_one_entry():
    room = Room("alice", "bob", sync_ms=HOUR)
    sent = room.send("alice", "text")
    room.wait(2 * MINUTE)
    assert len(room.copies(sent)) > 2
    assert room.ids("bob") == [each["id"] for each in room.delivered("bob")] == [sent]
    assert room.message(room.send("bob", "reply")).bloom_filter == filter_of(sent)
    assert room.counter("duplicates") > 0


def test_a_resend_of_an_old_message_is_named_in_the_next_sync():
    room = Room.open("alice", "bob", lean=True)
    lines = [room.outsider(f"line {number}", lamport_timestamp=number + 1) for number in range(99)]
    for before, line in pairwise(lines):
        line.causal_history = room.outsider(names=[before.message_id]).causal_history
    room.hear(*lines)
    room.hear(lines[70])
    room.wait(16 * SECOND)
    assert lines[70].message_id in [each.message_id for each in room.syncs()[0][1].causal_history]


def test_a_full_outgoing_buffer_gives_up_on_the_oldest_and_keeps_it_in_the_log(monkeypatch):
    monkeypatch.setattr(limits, "OUTGOING", 5)
    room = Room("alice", **HUSHED)
    sent = room.burst("alice", 8)
    assert room.events("given_up") == sent[:3]
    assert room.summary()["unacknowledged"] == 5 and room.ids("alice") == sent
