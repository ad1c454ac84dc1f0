import json
import random

import msgspec
import pytest

from peerloom.schemas.errors import Refused
from peerloom.schemas.limits import PAGE_BYTES
from peerloom.schemas.panda.export import causal_order, verify_export
from peerloom.simulation.panda import read_log
from peerloom.state.panda import transfer
from support.panda import CHAT, NOTES, Pandas, Writer

HASH = "0020" + "ab" * 32


@pytest.fixture
def network():
    return Pandas("alice")


def refusal(network, op, **fields):
    with pytest.raises(Refused) as caught:
        network.call(op, peer="alice", **fields)
    return caught.value


def test_every_kind_of_field_comes_back_exactly_as_it_was_sent(network):
    content = {
        "text": "<b>é🐼\u0000",
        "yes": True,
        "most": 2**63 - 1,
        "least": -(2**63),
        "odd": 2**53 + 1,
        "tenth": 0.1,
        "whole": 2.0,
        "tiny": 5e-324,
        "nan": {"float": "nan"},
        "raw": {"bytes": "00ff"},
        "none": [],
        "relations": [HASH],
        "pinned": [[HASH]],
    }
    network.call("send", peer="alice", schema=CHAT, content=content)
    for read in (read_log(network, "alice"), network.records("delivered")):
        assert json.dumps(read[0]["content"], sort_keys=True) == json.dumps(content, sort_keys=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"n": 9223372036854775808}', "64-bit integer"),
        (b'{"n": 0.12345678901234567890123}', "would round"),
        (b'{"n": 9007199254740993.0}', "would round"),
        (b'{"n": 1e-999}', "would round"),
        (b'{"n": 1, "n": 2}', "'n' twice"),
        (b'{"n": null}', "field 'n'"),
        (b'{"n": {"deep": 1}}', "no nested objects"),
        (b'{"n": ["word"]}', "list of operation ids"),
        (b'{"n": {"bytes": "xyz"}}', "field 'n'"),
        (b"{}", "one or more fields"),
        (b"[1]", "one or more fields"),
    ],
)
def test_content_that_cannot_be_kept_exactly_refuses_the_whole_send(network, content, cause):
    items = [{"text": "fine"}, {"content": msgspec.Raw(content)}]
    error = refusal(network, "send", schema=CHAT, messages=items)
    assert error.code == "bad_content" and "messages[1]" in error.message and cause in error.message
    assert network.ids("alice") == []


def test_a_bare_name_is_refused_with_the_way_to_get_a_schema_id(network):
    assert "peerloom schema id chat" in refusal(network, "send", schema="chat", text="x").message
    assert refusal(network, "announce", schemas=["ab_v1"]).code == "bad_schema"


def test_concurrent_updates_merge_to_the_same_fields_everywhere():
    network = Pandas("alice", "bob")
    document = network.call("send", peer="alice", schema=CHAT, content={"a": 0, "b": 0, "c": 0})
    document = document["messages"][0]["id"]
    network.give("bob", read_log(network, "alice")[0]["message"])
    tips = {
        network.call("document.update", peer=peer, document=document, content=fields)["id"]: fields
        for peer, fields in (("alice", {"a": 1, "c": "alice"}), ("bob", {"b": 1, "c": "bob"}))
    }
    network.announce("alice", CHAT)
    network.link("alice", "bob")
    network.rest()
    for peer in ("alice", "bob"):
        read = network.call("document.get", peer=peer, document=document)
        assert read["content"] == {"a": 1, "b": 1, "c": tips[max(tips)]["c"]}
    merged = network.call("document.update", peer="bob", document=document, content={"c": 9})
    assert (merged["sequence"], read_log(network, "bob")[-1]["previous"]) == (2, sorted(tips))
    assert network.call("document.get", peer="bob", document=document)["content"]["c"] == 9


def test_changing_a_document_that_is_unknown_or_deleted_says_so(network):
    document = network.create("alice")
    deleted = network.call("document.delete", peer="alice", document=document)["id"]
    codes = [
        refusal(network, "document.update", document=each, text="x").code
        for each in (document, deleted, HASH, "nonsense")
    ]
    assert codes == ["document_deleted", "unknown_document", "unknown_document", "bad_command"]


def test_an_import_with_one_bad_entry_takes_none(network):
    writer = Writer("outsider")
    good, bad = writer.write(0), writer.write(1)
    error = refusal(network, "import", protocol="panda", messages=[good, bad | {"operation": "00"}])
    assert (error.code, error.message[:12]) == ("bad_payload", "messages[1]:")
    assert refusal(network, "import", schema=NOTES, messages=[good]).code == "unrequested_schema"
    assert network.give("alice", good, good) == {"imported": 1, "duplicates": 1}


def test_a_narrowed_log_pages_through_entries_of_other_schemas(network, monkeypatch):
    monkeypatch.setattr(transfer, "SCANNED_PER_PAGE", 3)
    written = [network.create("alice", NOTES if n % 7 else CHAT) for n in range(16)]
    assert network.ids("alice", schema=CHAT) == written[::7]
    assert network.ids("alice", limit=2) == written
    assert refusal(network, "log", protocol="panda", after="-1").code == "bad_command"


def test_the_largest_operations_replicate_and_export_within_the_size_of_a_record():
    network = Pandas("alice", "bob")
    piece = {"data": {"bytes": "ab" * 256_000}}
    network.call("send", peer="alice", schema="blob_piece_v1", content=piece)
    network.create("alice", "blob_piece_v1", "\x01" * 140_000)
    assert refusal(network, "send", schema=CHAT, text="x" * 270_000).code == "too_large"
    network.announce("bob", "blob_piece_v1")
    network.link("alice", "bob")
    network.rest()
    log = read_log(network, "bob")
    assert [each["truncated"] for each in log] == [True, True]
    assert all(len(msgspec.json.encode(each)) < PAGE_BYTES for each in log)
    exported = enumerate(msgspec.json.encode(each["message"]) for each in log)
    assert [each.valid for each in verify_export(exported)] == [True, True]
    assert network.call("document.get", peer="bob", document=log[0]["id"])["content"] == piece


def test_verify_names_what_is_wrong_with_each_line():
    writer = Writer("outsider")
    first, _, third = (msgspec.json.encode(writer.write(0)) for _ in range(3))
    lines = [first, third, b"{", b"[]", b'{"entry": "zz", "operation": ""}', first]
    reasons = [each.reason for each in verify_export(enumerate(lines, 1))]
    assert reasons == [None, "gap", "bad_json", "bad_message", "bad_message", None]


def shuffled_history(seed):
    """Three writers take turns on one document, and the export is in no order."""
    writers = [Writer(name) for name in "abc"]
    written = [writers[0].write(0)]
    for turn in range(1, 30):
        written.append(writers[turn % 3].write(0, previous=written[-1:]))
    shuffled = random.Random(seed).sample(written, len(written))
    return written, shuffled, [msgspec.json.encode(each) for each in shuffled]


@pytest.mark.parametrize("seed", range(3))
def test_an_export_in_any_order_verifies_line_by_line_and_is_sorted_for_import(seed):
    written, shuffled, lines = shuffled_history(seed)
    verdicts = [(each.line, each.id) for each in verify_export(enumerate(lines, 1))]
    assert verdicts == [(line, each.id) for line, each in enumerate(shuffled, 1)]
    assert [json.loads(line) for line in causal_order(lines)] == written
    lines.remove(msgspec.json.encode(written[10]))
    valid = {each.id for each in verify_export(enumerate(lines, 1)) if each.valid}
    assert valid == {each.id for each in written[:10]}
    assert sorted(causal_order(lines + lines[:5])) == sorted(lines + lines[:5])


def test_a_log_is_narrowed_to_an_author_by_name_or_key(network):
    writer, own = Writer("outsider"), network.create("alice")
    network.give("alice", theirs := writer.write(0))
    assert network.ids("alice", author="alice") == [own]
    assert network.ids("alice", author=bytes(writer.key.verify_key).hex()) == [theirs.id]
    assert refusal(network, "log", schema=CHAT, author="bob@far").code == "bad_author"


def test_a_write_under_a_schema_that_is_not_announced_says_that_nobody_gets_it(network):
    assert network.call("send", peer="alice", schema=CHAT, text="x")["offered"]
    network.announce("alice", NOTES)
    sent = network.call("send", peer="alice", schema=CHAT, text="x")
    deleted = network.call("document.delete", peer="alice", document=sent["messages"][0]["id"])
    assert sent["offered"] is deleted["offered"] is False
    assert network.call("send", peer="alice", schema=NOTES, text="x")["offered"]
