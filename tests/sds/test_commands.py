import pytest
from hypothesis import given
from hypothesis import strategies as st

from peerloom.schemas.errors import Refused
from peerloom.schemas.limits import RECORD_BYTES
from peerloom.simulation.network import Faults, Network
from peerloom.state.sds import limits
from support.sds import HUSHED, MINUTE, Room


@pytest.mark.parametrize(
    ("op", "fields", "code", "words"),
    [
        ("send", {"peer": "eve", "text": "x"}, "not_a_member", "'eve'"),
        ("send", {"peer": "alice"}, "bad_command", "one of"),
        ("send", {"peer": "alice", "text": "x", "content": 1}, "bad_command", "one of"),
        ("send", {"peer": "alice", "messages": [{"text": "x"}, {}]}, "bad_command", "either"),
        ("send", {"peer": "alice", "text": "x" * 140_000}, "too_large", "131,072"),
        ("log", {"peer": "alice", "after": "soon"}, "bad_cursor", "'soon'"),
        ("log", {"peer": "alice", "after": f"{2**64}:x"}, "bad_cursor", "timestamp"),
        ("join", {"peer": "a b"}, "bad_name", "'a b'"),
        ("channel.faults", {"isolated": ["eve"]}, "not_a_member", "'eve'"),
        ("channel.configure", {"settings": {"histroy": 3}}, "bad_command", "'history'"),
        ("channel.configure", {"settings": {"history": 0}}, "bad_command", "history"),
        ("channel.configure", {"settings": {"repair_max_ms": 5}}, "bad_setting", "below"),
    ],
)
def test_a_bad_command_names_its_cause_and_changes_nothing(op, fields, code, words):
    room = Room("alice")
    before = room.summary()
    with pytest.raises(Refused, match=words) as refusal:
        room.call(op, **fields)
    assert refusal.value.code == code
    assert room.summary() == before and room.broadcasts == []


@pytest.mark.parametrize("op", ["log", "leave", "channel.inspect"])
def test_a_mistyped_channel_is_refused_and_not_created(op):
    network = Network()
    with pytest.raises(Refused, match="no peer has joined channel 'typo'"):
        network.call(op, channel="typo", peer="alice")
    assert not network.sites["sim"].directory


def test_settings_change_one_at_a_time_and_null_turns_a_limit_off():
    room = Room(retain_ms=5000, lean=True)
    room.join("alice", settings={"history": 5})
    settings = room.configure(retain_ms=None)
    assert (settings["lean"], settings["history"], settings["retain_ms"]) == (True, 5, None)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(st.text() | st.sampled_from(["", "12", "null", '"x"', '{"a": 1}', " 1 "]), JSON)
def test_text_stays_text_and_json_stays_json(text, content):
    room = Room("alice", lean=True)
    room.call("send", peer="alice", messages=[{"text": text}, {"content": content}])
    assert room.texts("alice") == [text, content]


def test_h10_a_cursor_stays_right_when_a_late_message_lands_before_it():
    room = Room.open("alice", **HUSHED)
    sent = room.burst("alice", 5)
    page = room.call("log", peer="alice", limit=2)
    room.hear(room.outsider("late", lamport_timestamp=1))
    rest = room.call("log", peer="alice", after=page["next"], limit=3)
    assert [each["id"] for each in page["messages"] + rest["messages"]] == sent
    assert rest["next"] is None


def test_a_log_is_narrowed_to_a_members_name_or_to_any_sender_id():
    room = Room.open("alice", "bob")
    room.send("alice", "hers")
    room.send("bob", "his")
    room.hear(room.outsider("theirs"))
    for author, texts in (("alice", ["hers"]), ("bob@sim", ["his"]), ("guest", ["theirs"])):
        page = room.call("log", peer="bob", author=author)
        assert [each["content"] for each in page["messages"]] == texts


def test_large_messages_are_paged_below_the_record_limit():
    room = Room("alice", lean=True)
    sent = [room.send("alice", f"{number}" + "x" * 120_000) for number in range(12)]
    assert room.ids("alice") == sent
    assert max(map(len, room.network.sites["sim"].published["results"])) < RECORD_BYTES


def test_the_member_list_is_paged_by_name_with_each_status():
    room = Room("carol", "alice", "bob", **HUSHED)
    room.send_without(["bob"], "alice", "missed")
    room.send("alice", "next")
    first = room.call("members", limit=2)
    rest = room.call("members", after=first["next"])
    listed = [(each["peer"], each["status"]) for each in first["members"] + rest["members"]]
    assert listed == [("alice", "synced"), ("bob", "1 missing"), ("carol", "synced")]
    assert rest["next"] is None and room.summary()["status"] == "1 missing"


def test_joining_again_keeps_the_log():
    room = Room("alice")
    sent = room.send("alice", "text")
    assert room.join("alice", store=True) == {
        "address": "alice@sim",
        "joined": False,
        "store": True,
    }
    assert room.ids("alice") == [sent]


def test_a_new_member_inherits_nothing_from_the_one_that_left():
    room = Room("alice", "bob", **HUSHED)
    missed = room.send_without(["bob"], "alice", "missed")
    own = room.send("bob", "unacknowledged")
    room.send_without(["alice"], "bob", "unheard")
    room.send("alice", "waits")
    assert room.call("leave", peer="bob") == {"left": True}
    assert room.call("leave", peer="bob") == {"left": False}
    room.join("carol")
    carol = room.member("carol")
    assert room.log("carol") == [] and carol["status"] == "synced"
    room.wait(10 * MINUTE)
    assert room.member("carol") == carol and room.requests(missed) == []
    assert len(room.events("given_up", "bob")) == 1 and own in room.ids("alice")


def test_a_member_that_comes_back_gets_its_own_messages_again():
    room = Room("alice", "bob")
    sent = room.burst("alice", 3)
    room.call("leave", peer="alice")
    room.join("alice")
    assert room.network.settle()
    assert room.ids("alice") == sent


def test_what_only_departed_members_held_is_freed_and_the_channel_comes_to_rest(monkeypatch):
    monkeypatch.setattr(limits, "RECORDS_SWEPT", 2)
    room = Room("alice", "bob", "carol")
    shared = room.send("alice", "for all")
    size = room.summary()["stored_bytes"]
    room.isolate("alice")
    room.burst("alice", 5)
    room.call("leave", peer="alice")
    room.isolate()
    assert room.network.settle()
    summary = room.summary()
    assert (summary["stored_bytes"], summary["complete_members"]) == (size, 2)
    assert room.ids("bob") == [shared]
    for member in ("bob", "carol"):
        room.call("leave", peer=member)
    assert room.summary()["stored_bytes"] == 0


def test_a_message_sent_just_before_leaving_is_delivered_once():
    room = Room("alice", "bob", deliver="channel")
    room.network.submit("send", channel="room", peer="alice", text="goodbye")
    room.call("leave", peer="alice")
    assert room.network.settle()
    assert room.texts("bob") == ["goodbye"] and len(room.delivered(None)) == 1


def test_a_full_channel_refuses_another_member(monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 2)
    with pytest.raises(Refused, match="at most 2 members"):
        Room("alice", "bob", "carol")


@pytest.mark.parametrize(
    ("deliver", "peers"), [("members", ["alice", "bob"]), ("channel", [None]), ("none", [])]
)
def test_delivered_has_a_record_per_member_or_per_channel_or_none(deliver, peers):
    room = Room("alice", "bob", deliver=deliver)
    sent = room.send_without(["bob"], "alice", "text")
    assert room.network.settle()
    assert [each["peer"] for each in room.network.records("delivered")] == peers
    assert room.ids("bob") == [sent]


def test_h11_crashes_repeat_the_same_bytes_and_lose_no_buffer():
    room = Room("alice", "bob", "carol")
    room.network.faults = Faults(crash=0.5)
    room.call("channel.faults", loss=0.4)
    sent = [room.send("alice", f"line {number}") for number in range(20)]
    assert room.network.settle() and room.network.crashes > 20
    assert room.ids("carol") == sent


def test_lost_state_brings_back_members_and_settings_and_reports_what_is_gone():
    room = Room("alice", lean=True, lost_after_ms=MINUTE)
    room.join("bob", store=True)
    last = room.burst("alice", 500)[-1]
    room.network.lose_state("channel/room")
    room.network.run_batch()
    after = room.send("alice", "after")
    assert room.message(after).lamport_timestamp > room.message(last).lamport_timestamp
    assert room.network.settle()
    summary = room.summary()
    assert (summary["members"], summary["stores"]) == (["alice", "bob"], ["bob"])
    assert summary["settings"]["lean"] and room.events("lost", "bob") == [last]


def test_a_step_reads_no_more_state_when_the_log_is_long():
    def bytes_read(length):
        room = Room("alice", "bob", lean=True)
        room.burst("alice", length)
        assert room.network.settle()
        backend, sizes = room.network.sites["sim"].backends["channel/room"], []
        backend.get = lambda key: (
            sizes.append(len(backend.data.get(key, b""))) or backend.data.get(key)
        )
        room.send("alice", "one more")
        return sum(sizes)

    assert bytes_read(4000) < 3 * bytes_read(100)
