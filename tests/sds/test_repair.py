"""SDS-R."""

from itertools import pairwise

from peerloom.schemas.sds.backoff import request_delay, response_delay, response_group
from peerloom.schemas.sds.ids import hint_for
from peerloom.schemas.sds.wire import Entry
from support.sds import HOUR, HUSHED, MINUTE, SECOND, Room, named

T_MIN, T_MAX = 30 * SECOND, 120 * SECOND
CROWD = [f"member-{number}" for number in range(24)]


def dues(room, buffer):
    return {row["peer"]: row["due"] for row in room.buffer(buffer)}


def test_s20_s28_a_gap_is_fetched_from_a_peer_as_the_original_frame():
    room = Room("alice", "bob", **HUSHED)
    missed = room.send_without(["bob"], "alice", "missed")
    room.send("alice", "next")
    room.wait(3 * MINUTE)
    original, repair = room.copies(missed)
    assert (repair.frame, repair.headers[0]) == (original.frame, original.headers[0])
    hint = hint_for(original.message.lamport_timestamp)
    assert room.requests(missed)[0].message.repair_request == [Entry(missed, hint, "alice@sim")]
    assert room.texts("bob") == ["missed", "next"] and room.events("repaired", "bob") == [missed]


def test_s29_the_defaults_are_the_recommended_timers_and_groups_follow_the_size():
    room = Room("alice")
    settings = room.configure()
    assert (settings["repair_min_ms"], settings["repair_max_ms"]) == (T_MIN, T_MAX)
    for size, groups in ((None, 1), (127, 1), (128, 2), (1000, 8)):
        room.configure(expected_size=size)
        assert room.summary()["response_groups"] == groups


def test_s30_a_message_carries_the_three_most_overdue_requests_and_none_early():
    room = Room.open("alice", **HUSHED)
    gaps = [f"gap-{number}" for number in range(8)]
    room.hear(room.outsider(names=gaps))
    assert room.message(room.send("alice", "early")).repair_request == []
    room.network.now += T_MAX
    carried = named(room.message(room.send("alice", "later")).repair_request)
    assert (
        carried == sorted(gaps, key=lambda gap: request_delay("alice@sim", gap, T_MIN, T_MAX))[:3]
    )
    assert sorted(gap for gap in gaps if room.requests(gap)) == gaps
    assert max(len(each.message.repair_request) for each in room.broadcasts) == 3


def test_s31_a_message_that_arrives_is_no_longer_requested():
    room = Room.open("alice", **HUSHED)
    wanted = room.outsider("wanted")
    room.hear(room.outsider(names=[wanted.message_id]))
    room.hear(wanted)
    room.wait(HOUR)
    assert room.requests(wanted.message_id) == []


def test_s31_h12_one_repair_silences_the_other_holders_though_it_is_a_duplicate():
    room = Room.open(*CROWD, **HUSHED)
    sent = room.send(CROWD[0], "text")
    room.hear(room.outsider(requests=[sent]))
    room.wait(HOUR)
    assert len(room.copies(sent)) == 2


def test_s32_each_member_requests_at_its_own_hashed_time():
    room = Room.open("alice", "bob", **HUSHED)
    room.hear(room.outsider("child", names=["gap"]))
    noticed = room.now
    expected = {
        name: noticed + request_delay(f"{name}@sim", "gap", T_MIN, T_MAX)
        for name in ("alice", "bob")
    }
    assert dues(room, "requests") == expected
    room.wait(T_MAX + 6 * SECOND)
    first, asker = room.requests("gap")[0], min(expected, key=expected.get)
    assert first.message.sender_id == f"{asker}@sim"
    assert 0 <= first.time - expected[asker] <= 5 * SECOND + 250


def test_s33_hearing_someone_elses_request_puts_ours_off():
    room = Room.open("alice", **HUSHED)
    room.hear(room.outsider(names=["gap"]))
    for _ in range(10):
        room.wait(T_MIN - 5 * SECOND)
        room.hear(room.outsider(requests=["gap"]))
    assert room.requests("gap") == []
    room.wait(10 * MINUTE)
    assert room.requests("gap")


def test_h2_an_unanswered_request_is_repeated_with_backoff():
    room = Room.open("alice", **HUSHED)
    room.hear(room.outsider(names=["gap"]))
    room.wait(HOUR)
    pauses = [after.time - before.time for before, after in pairwise(room.requests("gap"))]
    assert len(pauses) > 10 and max(pauses) > 3 * pauses[0]


def test_s34_s36_the_author_answers_at_once():
    room = Room.open("alice", "bob", **HUSHED)
    sent = room.send("alice", "text")
    room.hear(room.outsider(requests=[sent]))
    assert room.copies(sent)[-1].time == room.now and len(room.copies(sent)) == 2
    assert room.events("repair_answered", "alice") == [sent]


def test_s34_s36_others_answer_at_their_hashed_time_if_the_author_is_gone():
    room = Room.open("alice", "bob", **HUSHED)
    held = room.hear(room.outsider("text"))
    room.hear(room.outsider(requests=[held], sender="other guest"))
    asked = room.now
    expected = {
        name: asked + response_delay(f"{name}@sim", "guest", held, T_MAX)
        for name in ("alice", "bob")
    }
    assert dues(room, "responses") == expected
    room.wait(HOUR)
    (repair,) = room.copies(held)
    assert 0 <= repair.time - min(expected.values()) <= 250


def test_s35_only_the_authors_response_group_prepares_to_answer():
    room = Room.open(*CROWD, expected_size=400, **HUSHED)
    held = room.hear(room.outsider("text"))
    room.hear(room.outsider(requests=[held]))
    group = response_group("guest", held, 4)
    expected = {name for name in CROWD if response_group(f"{name}@sim", held, 4) == group}
    assert set(dues(room, "responses")) == expected and 0 < len(expected) < len(CROWD)


def test_a_member_cannot_answer_for_what_only_others_at_its_site_received():
    room = Room.open("alice", "bob", **HUSHED)
    sent = room.send_without(["bob"], "alice", "text")
    room.isolate("alice")
    room.hear(room.outsider(requests=[sent]))
    room.wait(HOUR)
    assert len(room.copies(sent)) == 1


def test_s37_requests_go_out_in_a_sync_however_busy_the_channel_is():
    room = Room.open("alice", **HUSHED)
    room.hear(room.outsider(names=["gap"]))
    for number in range(130):
        room.hear(room.outsider(f"chatter {number}"))
        room.wait(SECOND)
    assert room.requests("gap")[0].message.kind == "sync"


def test_h3_the_last_message_of_a_burst_lost_everywhere_but_at_one_peer_is_repaired():
    room = Room(*CROWD[:10])
    author, witness = CROWD[:2]
    burst = room.burst(author, 5)
    room.isolate(author, witness)
    last = room.send(author, "the last")
    room.wait(HOUR)
    assert last in room.events("acknowledged", author)
    room.call("leave", peer=author)
    room.isolate()
    assert last not in room.ids(CROWD[2])
    assert room.network.settle()
    assert all(room.ids(member) == [*burst, last] for member in CROWD[1:10])


def test_h4_the_window_of_a_sync_reaches_every_old_message():
    room = Room.open("alice", lean=True, resends=0)
    sent = room.burst("alice", 100)
    room.wait(10 * MINUTE)
    assert {each for sync in room.syncs() for each in named(sync[1].causal_history)} == set(sent)


def test_the_requests_inside_a_repair_are_not_answered_again():
    room = Room.open("alice", **HUSHED)
    sent = room.send("alice", "text")
    carrier = room.outsider("carrier", requests=[sent])
    for _ in range(3):
        room.hear(carrier)
        room.wait(MINUTE)
    assert len(room.copies(sent)) == 2
