import cbor2
import msgspec
import pytest
from nacl.signing import SigningKey

from peerloom.schemas.errors import Refused
from peerloom.schemas.panda import bamboo, cbor, messages, operations
from peerloom.schemas.panda.export import verify_export
from peerloom.schemas.panda.items import LOG_BYTES, lift
from peerloom.schemas.panda.schema_ids import check_schema
from peerloom.state.panda.sync_range import SyncRange
from support.panda import Pandas, packed, vectors
from support.panda_sets import End, index_of, reconcile

pytestmark = pytest.mark.vectors

CODES = {
    "entry": {"bad_entry", "bad_signature"},
    "payload": {"bad_payload"},
    "log": {"bad_backlink", "bad_skiplink", "gap", "fork", "wrong_schema", "after_end_of_log"},
    "document": {"unknown_previous", "bad_document", "after_delete"},
}


def accepts(function, *arguments):
    try:
        function(*arguments)
    except Refused:
        return False
    return True


def verdicts(entries):
    return list(verify_export(enumerate(map(msgspec.json.encode, entries), 1)))


def in_causal_order(held=None):
    data = vectors("logs")
    return [
        data["logs"][log]["entries"][seq - 1]
        for log, seq in data["causal_order"]
        if held is None or seq <= held.get(log, 0)
    ]


def test_lipmaa_links_b4():
    for seq, target, present in vectors("lipmaa"):
        assert (bamboo.lipmaa(seq), bamboo.has_skiplink(seq)) == (target, present)


def test_entries_decode_to_their_fields_b1_b3():
    for case in vectors("entries"):
        entry, _ = operations.verify(bytes.fromhex(case["entry"]), bytes.fromhex(case["operation"]))
        found = {
            "hash": entry.id.hex(),
            "public_key": entry.author.hex(),
            "log_id": entry.log_id,
            "seq_num": entry.seq,
            "skiplink": entry.skiplink and entry.skiplink.hex(),
            "backlink": entry.backlink and entry.backlink.hex(),
            "payload_size": entry.payload_size,
            "payload_hash": entry.payload_hash.hex(),
        }
        assert found == {name: case[name] for name in found}


def test_we_write_the_same_bytes_as_the_reference_b3_b5():
    data = vectors("logs")
    for log in data["logs"]:
        key = SigningKey(bytes.fromhex(data["authors"][log["author"]]["private_key"]))
        for case in log["entries"]:
            entry = bamboo.parse_entry(bytes.fromhex(case["entry"]))
            payload = operations.encode_operation(
                *operations.decode_operation(bytes.fromhex(case["operation"]))[1:]
            )
            assert payload.hex() == case["operation"]
            links = (entry.skiplink, entry.backlink)
            assert (
                bamboo.sign_entry(key, log["log_id"], entry.seq, *links, payload) == entry.encoded
            )


def test_operations_b5_d11():
    for case in vectors("operations"):
        accepted = accepts(operations.decode_operation, bytes.fromhex(case["operation"]))
        assert accepted == (case["valid"] is not False), case["reason"]


def test_schema_ids_b6():
    for case in vectors("schema_ids"):
        assert accepts(check_schema, case["schema_id"]) == case["valid"], case["schema_id"]


def test_messages_keep_their_bytes_p2():
    for case in vectors("messages"):
        encoded = bytes.fromhex(case["cbor"])
        value = cbor.decode_first(encoded)
        assert accepts(messages.read_message, value) == case["valid"], case["name"]
        if case["valid"]:
            assert messages.encode_message(messages.read_message(value)) == encoded


def test_invalid_entries_are_refused_at_their_stage_and_never_stored_p18_b9_b10():
    for case in vectors("invalid_entries"):
        before = in_causal_order(dict(case["holds"]))
        before += [case["accept_first"]] if "accept_first" in case else []
        *earlier, verdict = verdicts([*before, case])
        assert all(each.valid for each in earlier)
        assert verdict.reason in CODES[case["stage"]], case["reason"]
        network = Pandas("alice")
        network.give("alice", *before)
        accepts(network.give, "alice", case)
        assert network.ids("alice") == [each.id for each in earlier], case["reason"]


@pytest.mark.parametrize("mode", ["reconcile", "log_height"])
def test_logs_replicate_whole_from_any_order_of_import_b8_b11(mode):
    entries, logs = in_causal_order(), vectors("logs")["logs"]
    assert [each.id for each in verdicts(entries)] == [each["hash"] for each in entries]
    network = Pandas("alice", "bob")
    assert network.give("alice", *reversed(entries)) == {"imported": len(entries), "duplicates": 0}
    for peer in ("alice", "bob"):
        network.call("sync.configure", peer=peer, mode=mode)
        network.announce(peer, *(log["schema_id"] for log in logs))
    network.link("alice", "bob")
    network.rest()
    sent = network.said("alice", messages.EntryMessage)
    portable = [{"entry": each.entry.hex(), "operation": each.operation.hex()} for each in sent]
    assert all(each.valid for each in verdicts(portable))
    assert len(sent) == len(entries)
    held = network.call("log", protocol="panda", peer="bob")["messages"]
    assert {each["id"]: each["document"] for each in held} == {
        entry["hash"]: log["document_id"] for log in logs for entry in log["entries"]
    }


def test_fingerprints_p14_r2_r3():
    data = vectors("fingerprints")
    items = [packed(case["item"]) for case in data["items"]]
    assert [f"{lift(item):032x}" for item in items] == [case["lift"] for case in data["items"]]
    # A peer has one height for each log, but a vector may give several.
    own = SyncRange([index_of([item]) for item in items])
    for case in data["ranges"]:
        fingerprint = own.measure(packed(case["lower"]), packed(case["upper"]))[1]
        assert f"{fingerprint:032x}" == case["fingerprint"]


def expected_sends(sends):
    return {
        packed([key, log_id, 0])[:LOG_BYTES]: (first, last) for key, log_id, first, last in sends
    }


def test_reconciliation_finds_exactly_what_each_end_lacks_p15_p17_r10():
    for case in vectors("reconcile"):
        a, b = (End([packed(item) for item in case[side]]) for side in "ab")
        reconcile(a, b)
        assert a.sends() == expected_sends(case["a_sends"]), case["name"]
        assert b.sends() == expected_sends(case["b_sends"]), case["name"]


def test_the_flights_of_range_reconcile_decode_and_its_openings_are_answered_d9():
    for case in vectors("reconcile"):
        flights = [[bytes.fromhex(each) for each in flight] for flight in case["flights"]]
        decoded = [[messages.read_message(cbor2.loads(each)) for each in raw] for raw in flights]
        assert [list(map(messages.encode_message, flight)) for flight in decoded] == flights
        a, b = (End([packed(item) for item in case[side]]) for side in "ab")
        reconcile(a, b, opening=decoded[0])
        assert b.sends() == expected_sends(case["b_sends"]), case["name"]
