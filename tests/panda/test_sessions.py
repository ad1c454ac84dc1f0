from itertools import pairwise

import cbor2
import pytest

from peerloom.schemas.panda.items import ZERO
from peerloom.schemas.panda.messages import (
    LOG_HEIGHT,
    RECONCILE,
    Announce,
    EmptySet,
    EntryMessage,
    Fingerprint,
    Have,
    LowerBound,
    Payload,
    SessionMessage,
    SyncDone,
    SyncRequest,
    Terminal,
    encode_message,
)
from support.panda import CHAT, NOTES, TASKS, Pandas, Writer, go_live, packed, with_puppet


def kinds(network, peer="alice"):
    return [type(each) for each in network.said(peer, SessionMessage)]


def item(writer, log_id, seq):
    return packed([bytes(writer.key.verify_key).hex(), log_id, seq])


def test_sessions_on_subsets_run_side_by_side_and_carry_only_their_schemas_p8():
    network = with_puppet(CHAT, NOTES, TASKS)
    go_live(network, 0, CHAT)
    go_live(network, 1, NOTES)
    for schema in (NOTES, TASKS, CHAT):
        network.create("alice", schema)
    assert [each.session for each in network.said("alice", EntryMessage)] == [1, 0]
    assert network.panda("alice")["live_sessions"] == 2


def test_a_request_outside_the_announcement_or_for_a_running_set_is_ignored_p9_p10():
    network = with_puppet(CHAT)
    network.create("alice", NOTES)
    network.say(SyncRequest(0, LOG_HEIGHT, [CHAT, NOTES]))
    assert kinds(network) == []
    go_live(network, 1, CHAT)
    network.say(SyncRequest(2, LOG_HEIGHT, [CHAT]))
    assert {each.session for each in network.said("alice", SessionMessage)} == {1}
    assert network.counter("panda_requests_ignored") == 2


def test_an_unanswered_request_is_retried_with_rising_ids_and_growing_pauses_p11():
    network = with_puppet(CHAT)
    network.say(Announce(1, 1, [CHAT]))
    network.run_for(400_000)
    requests = network.said("alice", SyncRequest)
    assert [each.session for each in requests] == list(range(len(requests)))
    events = network.events("session_failed")
    pauses = [event["details"]["retry_at"] - event["time"] for event in events]
    assert len(pauses) >= 5 and all(later > 1.5 * earlier for earlier, later in pairwise(pauses))
    assert {each["reason"] for each in network.failures()} == {"timeout"}
    last = requests[-1].session
    network.run_until(lambda: len(network.said("alice", SyncRequest)) > len(requests))
    network.say(EmptySet(last + 1, True), SyncDone(last + 1, True))
    assert network.panda("alice")["live_sessions"] == 1


def test_an_id_may_be_used_again_once_its_session_has_ended_d4():
    network = with_puppet(CHAT)
    for _ in range(2):
        network.say(SyncRequest(0, LOG_HEIGHT, [CHAT]), Have(0, []), SyncDone(0, False))
    assert [each["details"]["live"] for each in network.events("synced")] == [False, False]


def test_both_sides_requesting_at_the_same_moment_share_one_session_d3_p12():
    network = Pandas("alice", "bob")
    for peer in ("alice", "bob"):
        network.announce(peer)
        network.create(peer)
    network.link("alice", "bob")
    network.rest()
    for peer in ("alice", "bob"):
        network.submit("announce", peer=peer, schemas=[CHAT])
    network.rest()
    for peer in ("alice", "bob"):
        assert network.said(peer, SyncRequest) == [SyncRequest(0, RECONCILE, [CHAT])]
        assert network.panda(peer)["sessions"] == network.panda(peer)["live_sessions"] == 1
        assert len(network.ids(peer)) == 2
    assert network.failures() == []


def test_the_lower_peer_asks_again_for_what_a_crossing_request_left_out_d3():
    network = with_puppet(CHAT, NOTES)
    network.say(Announce(1, 1, [CHAT, NOTES]))
    go_live(network, 0, NOTES)
    requests = [(each.session, each.schemas) for each in network.said("alice", SyncRequest)]
    assert requests == [(0, [CHAT, NOTES]), (1, [CHAT])]


def test_the_higher_peer_ignores_a_crossing_request_d3():
    network = with_puppet(CHAT, peer="zoe")
    network.say(Announce(1, 1, [CHAT]))
    network.say(SyncRequest(0, RECONCILE, [CHAT]))
    assert kinds(network, "zoe") == [SyncRequest]


def test_a_peer_of_log_heights_only_answers_any_request_with_its_whole_range_p13_p22():
    network, writer = with_puppet(CHAT, NOTES), Writer("outsider")
    network.call("sync.configure", peer="alice", mode="log_height")
    network.give("alice", writer.write(7), writer.write(7), writer.write(2), writer.write(3, NOTES))
    network.say(SyncRequest(0, RECONCILE, [CHAT]))
    assert network.said("alice", SessionMessage) == [
        Have(0, [item(writer, 2, 1), item(writer, 7, 2)])
    ]


def test_the_specifications_flat_have_is_understood_d1():
    network, writer = with_puppet(CHAT), Writer("outsider")
    first, second = writer.write(0), writer.write(0)
    network.give("alice", first, second)
    flat = cbor2.dumps([10, 0, [[bytes(writer.key.verify_key).hex(), 0, 1]]])
    network.say(SyncRequest(0, LOG_HEIGHT, [CHAT]), flat)
    assert network.said("alice", EntryMessage) == [second.on(0)]


def test_a_named_log_flows_while_reconciliation_runs_and_an_absent_one_after_p14_p15_p17_p19():
    network, writer = with_puppet(CHAT), Writer("outsider")
    ahead = [writer.write(0) for _ in range(3)]
    absent = writer.write(2)
    network.give("alice", *ahead, writer.write(1), absent)
    network.say(SyncRequest(0, RECONCILE, [CHAT]))
    network.say(LowerBound(0, ZERO), Payload(0, item(writer, 0, 1)), Payload(0, item(writer, 1, 4)))
    assert network.said("alice", EntryMessage) == [each.on(0) for each in ahead[1:]]
    network.say(Payload(0, item(writer, 9, 1), True, ZERO), Terminal(0))
    assert network.said("alice")[-3:] == [Terminal(0), absent.on(0), SyncDone(0, True)]
    assert len(network.said("alice", EntryMessage)) == 3
    assert network.events("synced") == []


def test_an_opening_empty_set_gets_every_entry_system_schemas_first_p16_b11():
    network, writer = with_puppet(CHAT, "schema_definition_v1"), Writer("outsider")
    written = [writer.write(0), writer.write(0), writer.write(1, "schema_definition_v1")]
    network.give("alice", *written)
    network.say(Announce(1, 1, ["schema_definition_v1", CHAT]))
    network.say(EmptySet(0, True))
    assert network.said("alice", EntryMessage) == [written[at].on(0) for at in (2, 0, 1)]


def test_new_entries_flow_only_while_both_want_live_mode_p20_p21():
    network, writer = with_puppet(CHAT), Writer("outsider")
    go_live(network, 0, CHAT)
    theirs = writer.write(0)
    network.say(theirs.on(0))
    ours = network.create("alice")
    assert network.ids("alice") == [theirs.id, ours]
    network.say(SyncDone(0, False))
    network.create("alice")
    assert len(network.said("alice", EntryMessage)) == 1
    assert network.panda("alice")["sessions"] == 0


def test_without_live_mode_sessions_repeat_and_leave_nothing_behind_p8_p21():
    network = Pandas("alice", "bob")
    for peer in ("alice", "bob"):
        network.announce(peer, CHAT)
    network.link("alice", "bob")
    network.rest()
    network.call("sync.configure", peer="bob", live=False)
    network.run_for(10_000)
    written = network.create("alice")
    network.run_for(5_000)
    assert network.ids("bob") == []
    network.run_for(30_000)
    assert network.ids("bob") == [written]
    assert network.failures() == []
    stored = network.sites["sim"].backends["peer/alice"].data
    assert not [key for key in stored if key.startswith((b"panda/k", b"panda/g", b"panda/q"))]


def test_messages_may_be_cut_anywhere_in_the_stream_p1():
    network, signed = with_puppet(CHAT), Writer("outsider").write(0)
    script = (SyncRequest(0, LOG_HEIGHT, [CHAT]), Have(0, []), signed.on(0), SyncDone(0, True))
    stream = b"".join(map(encode_message, script))
    for start in range(0, len(stream), 37):
        network.say(stream[start : start + 37])
    assert network.ids("alice") == [signed.id]
    assert network.panda("alice")["live_sessions"] == 1


BAD_SCRIPTS = {
    "endless_reconciliation": [LowerBound(1, ZERO), Fingerprint(1, 1, ZERO), Terminal(1)] * 40,
    "bad_flight": [Fingerprint(1, 1, ZERO)],
    "wrong_mode": [Have(1, [])],
    "bad_message": [cbor2.dumps([25, 1, b"short", None])],
}


@pytest.mark.parametrize("reason", BAD_SCRIPTS)
def test_a_session_that_goes_wrong_fails_with_its_cause_and_the_others_go_on_r8(reason):
    network, signed = with_puppet(CHAT, NOTES), Writer("outsider").write(0)
    go_live(network, 0, CHAT)
    network.say(SyncRequest(1, RECONCILE, [NOTES]), *BAD_SCRIPTS[reason], signed.on(0))
    assert network.dead_reasons() == [each["reason"] for each in network.failures()] == [reason]
    assert network.said("alice")[-1] == SyncDone(1, False)
    assert network.ids("alice") == [signed.id]


def test_bad_entries_and_unknown_sessions_are_refused_alone_p18():
    network, writer = with_puppet(CHAT, NOTES), Writer("outsider")
    go_live(network, 0, CHAT)
    good, forged, mismatched = writer.write(0), writer.write(1).on(0), writer.write(2).on(0)
    forged.entry = forged.entry[:-1] + bytes([forged.entry[-1] ^ 1])
    mismatched.operation += b"\x00"
    no_operation = cbor2.dumps([2, 0, good.on(0).entry, None])
    network.say(forged, mismatched, writer.write(3, NOTES).on(0), good.on(9), no_operation)
    network.say(good.on(0))
    assert network.dead_reasons() == [
        "bad_signature",
        "bad_payload",
        "unrequested_schema",
        "unknown_session",
        "bad_message",
    ]
    assert network.ids("alice") == [good.id]
    assert network.failures() == []


@pytest.mark.parametrize("frame", [b"\xff\x1c", b"\xd8\x23\x61a", b"\x81" * 50 + b"\x00"])
def test_a_stream_that_is_not_plain_cbor_restarts_only_its_link(frame):
    network = with_puppet(CHAT)
    network.call("peer.create", peer="bob")
    network.announce("bob", CHAT)
    network.link("alice", "bob")
    network.say(frame)
    assert "bad_stream" in network.dead_reasons()
    written = network.create("alice")
    network.rest()
    assert network.ids("bob") == [written]
    go_live(network, 0, CHAT)
    assert network.panda("alice")["live_sessions"] == 2


def test_a_message_that_is_never_finished_does_not_block_the_link_for_ever():
    network = with_puppet(CHAT)
    network.say(Announce(1, 1, [CHAT]), b"\x84\x02\x00\x59\xff\xff")
    network.run_for(60_000)
    assert network.dead_reasons() == ["bad_stream"]
    assert network.panda("alice")["partial_bytes"] == 0


def test_a_peer_cannot_open_sessions_without_end():
    schemas = [f"blob_v{number}" for number in range(17)]
    network = with_puppet(*schemas)
    network.say(*(SyncRequest(at, RECONCILE, [schema]) for at, schema in enumerate(schemas)))
    assert network.dead_reasons() == ["too_many_sessions"]
    assert network.panda("alice")["sessions"] == 16
