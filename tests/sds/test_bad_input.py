"""Nothing written to the topic loses an honest message or grows a buffer past its limit."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peerloom.schemas.sds import wire
from peerloom.schemas.sds.ids import CATCH_UP_ID, hint_for, reference_id
from peerloom.state.sds import limits
from support.sds import HOUR, HUSHED, MINUTE, SECOND, SHAPE, Room


@pytest.mark.parametrize(
    "data", [b"", b"\xff" * 8, b"\xff" * (SHAPE.size + 1), b"\xff" * SHAPE.size], ids=len
)
def test_h5_a_short_long_or_saturated_filter_acknowledges_nothing_and_the_message_arrives(data):
    room = Room.open("alice", **HUSHED)
    room.send("alice", "ours")
    room.hear(room.outsider("theirs", bloom_filter=data))
    assert room.texts("alice") == ["ours", "theirs"]
    assert room.events("possibly_acknowledged") == [] and room.counter("filters_ignored") == 1


def test_h6_a_far_future_timestamp_is_logged_but_does_not_pin_or_wrap_the_clock():
    room = Room.open("alice", "bob")
    room.hear(room.outsider("from the future", lamport_timestamp=2**64 - 1))
    assert room.message(room.send("alice", "soon")).lamport_timestamp <= room.now + 5 * MINUTE
    room.wait(HOUR)
    assert room.message(room.send("alice", "later")).lamport_timestamp <= room.now
    assert room.texts("bob") == ["soon", "later", "from the future"]


def test_far_future_messages_do_not_crowd_honest_ones_out_of_a_small_retention():
    room = Room.open("alice", retain_messages=3)
    room.hear(*(room.outsider(f"{each}", lamport_timestamp=2**63 + each) for each in range(10)))
    sent = room.burst("alice", 3)
    room.wait(MINUTE)
    assert room.ids("alice") == sent


def test_h9_a_cycle_or_a_self_reference_blocks_nothing():
    room = Room.open("alice")
    room.hear(room.outsider("a", message_id="a", names=["c"], lamport_timestamp=1))
    room.hear(room.outsider("b", message_id="b", names=["a", "b"], lamport_timestamp=1))
    room.hear(room.outsider("c", message_id="c", names=["b"], lamport_timestamp=1))
    assert room.ids("alice") == ["a", "b", "c"] and room.member("alice")["status"] == "synced"


@pytest.mark.parametrize("access", ["signed", "open"])
def test_h7_a_forged_sender_delivers_and_acknowledges_nothing(access):
    room = Room("alice", "bob", access=access, **HUSHED)
    sent = room.send("alice", "honest")
    stolen = room.copies(sent)[0].headers
    for sender in ("bob@sim", "alice@sim", "nobody@sim"):
        frame = wire.encode(room.outsider("forged", sender=sender, names=[sent]))
        room.inject(frame)
        room.inject(frame, stolen)
    room.inject(room.copies(sent)[0].frame.replace(b"honest", b"edited"), stolen)
    assert room.texts("bob") == ["honest"] and room.events("acknowledged") == []
    assert room.dead() == ["forged_sender"] * 7


def test_a_channel_is_signed_only_until_it_is_opened():
    room = Room("alice")
    room.hear(room.outsider("first"), room.outsider("second", sender="guest@elsewhere"))
    room.configure(access="open")
    room.hear(room.outsider("third"))
    assert room.dead() == ["unknown_sender"] * 2
    assert [(each["content"], each["signed"]) for each in room.log("alice")] == [("third", False)]


def test_h7_held_content_is_never_overwritten():
    room = Room.open("alice")
    ours, theirs = room.send("alice", "ours"), room.hear(room.outsider("theirs"))
    for message_id in (ours, theirs):
        room.hear(room.outsider("edited", message_id=message_id, lamport_timestamp=1))
    room.hear(room.outsider("ours", message_id=ours, lamport_timestamp=1))
    assert [(each["author"], each["content"]) for each in room.log("alice")] == [
        ("alice@sim", "ours"),
        ("guest", "theirs"),
    ]
    assert room.dead() == ["id_conflict"] * 2


def test_a_squatter_on_an_id_gives_way_to_the_message_that_hashes_to_it():
    room = Room.open("alice")
    room.hear(room.outsider("squatter", message_id=reference_id(b"honest")))
    honest = room.hear(room.outsider("honest"))
    assert room.texts("alice") == ["honest"] and room.events("replaced") == [honest]
    assert room.delivered("alice")[-1]["content"] == "honest"


def test_a_flood_of_requests_is_answered_once_a_sweep_within_the_buffer(monkeypatch):
    monkeypatch.setattr(limits, "RESPONSES", 8)
    room = Room.open("alice", "bob", "carol", lean=True, **HUSHED)
    sent = room.burst("alice", 30)
    missed = room.send_without(["bob"], "carol", "honest")
    room.send("carol", "next")
    for _ in range(40):
        room.hear(*(room.outsider(requests=sent[start:]) for start in range(10)))
        assert room.summary()["pending_responses"] <= 8
    assert max(len(room.copies(each)) for each in sent) <= 1 + 3
    assert room.counter("overflow:responses") and room.counter("overflow:requests")
    room.wait(10 * MINUTE)
    assert missed in room.ids("bob")


def test_a_flood_of_catch_up_requests_shares_a_few_streams():
    room = Room.open(**HUSHED)
    room.join("store", store=True)
    sent = room.send("store", "text")
    request = wire.Entry(CATCH_UP_ID, hint_for(0), "guest")
    for batch in range(40):
        room.hear(
            *(room.outsider(requests=[request], message_id=f"{batch}-{n}") for n in range(20))
        )
    assert len(room.copies(sent)) <= 1 + 3 and room.counter("overflow:catch_up")


def test_an_old_signed_request_that_is_replayed_gets_no_answer():
    room = Room("alice", "bob", **HUSHED)
    missed = room.send_without(["bob"], "alice", "missed")
    room.send("alice", "next")
    room.wait(HOUR)
    room.inject(*room.requests(missed)[0][2:])
    room.wait(HOUR)
    assert len(room.copies(missed)) == 2


def test_invented_dependencies_fill_half_the_buffers_and_honest_gaps_are_still_repaired(
    monkeypatch,
):
    for name in ("MISSING", "WAITING", "ABANDONED"):
        monkeypatch.setattr(limits, name, 20)
    room = Room.open("alice", "bob", lean=True)
    room.hear(*(room.outsider(f"spam {each}", names=[f"fake {each}"]) for each in range(100)))
    room.hear(*(room.outsider(f"heap {each}", names=["fake 0"]) for each in range(100)))
    room.hear(room.outsider(names=[f"vague {each}" for each in range(1000)]))
    bob = room.member("bob")
    assert bob["missing"] <= 10 and bob["waiting"] <= 10 and bob["lost"] <= 21
    missed = room.send_without(["bob"], "alice", "missed")
    room.send("alice", "next")
    room.wait(5 * MINUTE)
    assert [each["content"] for each in room.delivered("bob")][-2:] == ["missed", "next"]
    assert missed not in room.events("lost")


def test_rubbish_goes_to_dead_with_its_reason_and_the_rest_of_the_batch_arrives():
    room = Room.open("alice")
    room.inject(b"\xff\xff\xff")
    room.inject(b"\x0a\x02\xff\xfe")
    room.inject(b"")
    room.hear(
        room.outsider("text", channel_id="another"),
        room.outsider("text", sender=""),
        room.outsider("text", message_id="x" * 513),
        room.outsider("text", names=["id"] * 1025),
        room.outsider("x" * (128 * 1024 + 1)),
        room.outsider("honest"),
    )
    assert room.dead() == ["bad_message"] * 3 + ["misrouted", "bad_message"] + ["too_large"] * 3
    assert room.texts("alice") == ["honest"]


def test_any_bytes_of_an_outsider_can_be_read():
    room = Room.open("alice")
    awkward = [b"\xff\x00", b"\x01" * 128 * 1024, b"[" * 900 + b"]" * 900, b'"\\ud800"', b"1e999"]
    for content in [*awkward, b'{\n"a": 1}']:
        room.hear(room.outsider(content))
    binary, *rest = room.log("alice")
    assert (binary["content"], binary["content_base64"]) == (None, "/wA=")
    assert [each["content"] for each in rest] == [
        *(each.decode() for each in awkward[1:]),
        {"a": 1},
    ]


IDS = st.sampled_from(["a", "b", "c", "d", "", CATCH_UP_ID, reference_id(b"x")])
TIMES = st.sampled_from([0, 1, 2, 1_800_000_000_000, 1_800_000_400_000, 2**64 - 1])
ENTRIES = st.lists(st.builds(wire.Entry, IDS, st.none() | TIMES.map(hint_for)), max_size=3)
MESSAGES = st.builds(
    wire.Message,
    st.sampled_from(["guest", "other"]),
    IDS,
    st.just("room"),
    st.none() | TIMES,
    ENTRIES,
    st.none(),
    ENTRIES,
    st.sampled_from([None, b"x", b"y"]),
)


@given(st.lists(MESSAGES | st.sampled_from(["wait", "churn", "send"]), min_size=10, max_size=40))
def test_no_mix_of_odd_messages_stalls_a_member_or_skews_its_counts(steps):
    room = Room.open("alice", "bob", lean=True, lost_after_ms=2 * MINUTE, retain_ms=HOUR)
    room.join("store", store=True)
    honest = []
    for step in steps:
        if step == "wait":
            room.wait(40 * SECOND)
        elif step == "churn":
            room.call("leave", peer="bob")
            room.join("bob")
        elif step == "send":
            honest.append(room.send("alice", "honest"))
        else:
            room.hear(step)
    room.wait(20 * MINUTE)
    for name in ("alice", "bob"):
        member, ids = room.member(name), room.ids(name)
        assert (member["messages"], member["waiting"]) == (len(ids), 0)
        assert set(honest) <= set(ids)
