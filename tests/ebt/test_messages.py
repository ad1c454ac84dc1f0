import json
import tracemalloc
from base64 import b64decode

import pytest
from msgspec import Raw
from nacl.signing import SigningKey

from peerloom.schemas.commands import Item
from peerloom.schemas.ebt import notes
from peerloom.schemas.ebt.canonical import low_bytes, parse, stringify
from peerloom.schemas.ebt.content import check_item, content_of
from peerloom.schemas.ebt.export import read_position, verify_export
from peerloom.schemas.ebt.frames import VerifiedMessages, read_frame
from peerloom.schemas.ebt.ids import read_hmac_key
from peerloom.schemas.ebt.message import MAX_SEQUENCE, Head, check_link, reread, sign, verify
from peerloom.schemas.errors import Refused
from support.ebt import World, make_feed
from support.paths import REFERENCE, VECTORS

FEED, MESSAGES = make_feed("author", 4)
CODES = {
    "signature-format": {"bad_signature"},
    "sequence": {"bad_sequence", "gap", "bad_previous"},
    "previous": {"bad_previous", "fork"},
    "size": {"too_large"},
}


def vectors(name):
    cases = [json.loads(line) for line in (VECTORS / "ebt" / name).read_text().splitlines()]
    assert cases
    return cases


def accept(wire, head, hmac_key):
    message = verify(parse(wire.encode()), None if hmac_key is None else read_hmac_key(hmac_key))
    check_link(head, message)
    return message


def head_of(state):
    return Head(state["sequence"], state["id"]) if state else Head()


def reasons(*items):
    return [verdict.reason for verdict in verify_export(enumerate(items, 1))]


@pytest.mark.vectors
def test_valid_vectors_get_their_ids_and_sizes():
    heads = {}
    for case in vectors("feeds.jsonl"):
        head = heads.get(case["feed"], Head())
        message = accept(case["wire"], head, case["hmac_key"])
        heads[case["feed"]] = message.head
        assert message.head == (case["sequence"], case["id"]), case["case"]
        assert reread(message.compact) == message
        value = parse(message.compact)
        assert len(low_bytes(stringify(value)[1])) == case["length_utf16"]
        fields = {key: value[key] for key in ("author", "sequence", "timestamp", "content")}
        assert parse(message.entry) == {"id": case["id"], **fields}
        if list(value)[1] == "author":
            key = SigningKey(bytes.fromhex(case["seed_hex"]))
            hmac_key = case["hmac_key"] and b64decode(case["hmac_key"])
            assert sign(key, head, value["timestamp"], value["content"], hmac_key) == message
        del value["signature"]
        assert case["signing_text"] in (None, stringify(value)[1].decode())


@pytest.mark.vectors
@pytest.mark.parametrize("name", ["invalid.jsonl", "disputed.jsonl"])
def test_invalid_vectors_are_refused_for_their_reason(name):
    for case in vectors(name):
        with pytest.raises(Refused) as refusal:
            accept(case["wire"], head_of(case["previous"]), case["hmac_key"])
        assert refusal.value.code in CODES.get(case["reason"], {f"bad_{case['reason']}"}), case


@pytest.mark.vectors
def test_note_vectors_decode_and_encode():
    for case in vectors("notes.jsonl"):
        note = notes.check_notes({FEED: case["value"]})[FEED]
        assert notes.sequence_of(note) == case["sequence"]
        assert notes.wants_messages(note) == case["receive"]
        assert (note != notes.NOT_REPLICATING) == case["replicate"]
        assert notes.make_note(case["sequence"], case["receive"]) == case["value"]


@pytest.mark.vectors
def test_main_network_vectors_cross_a_link_unchanged():
    cases = [case for case in vectors("feeds.jsonl") if case["hmac_key"] is None]
    world = World("alice", "bob")
    items = [case["wire"].encode() for case in reversed(cases)]
    assert world.do("import", messages=[Raw(item) for item in items])["imported"] == len(cases)
    world.do("follow", "bob", authors=[read_position(item)[0] for item in items])
    world.do("connect", to="bob")
    assert world.settle()
    log = world.call("log", peer="bob")["messages"]
    assert {entry["id"] for entry in log} == {case["id"] for case in cases}
    assert set(reasons(*(json.dumps(entry["message"]).encode() for entry in log))) == {None}


@pytest.mark.reference
def test_every_verdict_of_the_validation_dataset_is_matched():
    path = REFERENCE / "node_modules" / "ssb-validation-dataset" / "data.json"
    cases = json.loads(path.read_text(encoding="utf-8"))
    assert len(cases) == 126
    for case in cases:
        try:
            found = accept(json.dumps(case["message"]), head_of(case["state"]), case["hmacKey"]).id
        except Refused:
            found = None
        assert found == (case["id"] if case["valid"] else None), case["error"]


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("9007199254740993", "9007199254740993 would become 9007199254740992"),
        ("1152921504606846976", "would become 1152921504606847000"),
        ("0.10000000000000000001", "would become 0.1 "),
        ("1e999", "1e999 would become null"),
        ("1e-999", "1e-999 would become 0 "),
        ("1e99999999999999999999", "would become null"),
        ("9" * 5000, "would become null"),
        ('{"a":1,"a":1}', "'a' is repeated"),
        ("[" * 70 + "]" * 70, "nested"),
        ("[" * 5000 + "]" * 5000, "nested"),
    ],
    ids=lambda value: value[:24],
)
def test_content_is_refused_rather_than_altered(value, named):
    with pytest.raises(Refused, match=named):
        check_item(Item(content=Raw(b'{"type":"post","n":%b}' % value.encode())))


@pytest.mark.parametrize("depth", [70, 1_000, 100_000])
def test_deep_nesting_in_any_field_of_a_frame_is_refused(depth):
    nest = b"[" * depth + b"]" * depth
    for frame in (
        MESSAGES[0].compact.replace(b'"sha256"', nest),
        b'{"%b":%b}' % (FEED.encode(), nest),
    ):
        assert read_frame(frame).error.code == "too_deep"


def test_the_deepest_content_that_fits_a_message_is_valid():
    content = parse(b'{"type":"nest","n":%b}' % (b"[" * 58 + b"]" * 58))
    message = sign(SigningKey(bytes(32)), Head(), 0, content)
    assert read_frame(message.compact) == message


def test_another_spelling_of_the_same_number_is_carried():
    written = b'{"type": "post", "n": [1.0, 1e2, 0.1, -0, -7, 9007199254740992, 1E21, 1.50e-7]}'
    carried = b'{"type":"post","n":[1,100,0.1,0,-7,9007199254740992,1e+21,1.5e-7]}'
    assert stringify(content_of(Item(content=Raw(written))))[0] == carried


def test_the_longest_item_that_passes_the_check_can_be_signed_anywhere():
    def passes(length):
        try:
            check_item(Item("x" * length))
        except Refused:
            return False
        return True

    text = "x" * next(length for length in range(8192, 0, -1) if passes(length))
    key, head = SigningKey(bytes(32)), Head(MAX_SEQUENCE - 1, MESSAGES[0].id)
    sign(key, head, 1_800_000_000_000, content_of(Item(text)))
    with pytest.raises(Refused, match="8,193"):
        sign(key, head, 1_800_000_000_000, content_of(Item(text + "x")))


def test_an_export_may_be_shuffled_interleaved_wrapped_and_repeated():
    _, others = make_feed("other", 2)
    messages = [MESSAGES[2], others[0], MESSAGES[0], others[1], MESSAGES[1], MESSAGES[0]]
    items = [b'{"key":"%b","value":%b}' % (each.id.encode(), each.compact) for each in messages]
    verdicts = list(verify_export(enumerate(items, 1)))
    assert [(each.line, each.id) for each in verdicts] == [
        (line, message.id) for line, message in enumerate(messages, 1)
    ]
    assert read_position(items[0]) == (FEED, 3)


def test_an_export_with_a_gap_fork_or_forgery_is_flagged():
    first, second, third, fourth = (message.compact for message in MESSAGES)
    _, branch = make_feed("author", 3, start=MESSAGES[:1], text="other")
    assert reasons(first, third, fourth) == [None, "gap", None]
    assert reasons(first, second, branch[1].compact) == [None, None, "fork"]
    assert reasons(first, second, branch[2].compact) == [None, None, "fork"]
    assert reasons(first.replace(b"message", b"massage")) == ["bad_signature"]
    assert reasons(b'{"key":"%%wrong","value":%b}' % first) == ["bad_id"]
    assert reasons(b"{", b"[]", b"NaN", b"\xff") == ["bad_json", "bad_fields", *["bad_json"] * 2]


def test_the_cache_of_verified_messages_keeps_within_its_memory():
    _, messages = make_feed("many", 500)
    cache = VerifiedMessages(limit_bytes=200_000)
    tracemalloc.start()
    for message in messages:
        cache.add(verify(parse(message.compact)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 220_000
    assert cache.get(messages[-50].compact) == messages[-50]
    assert cache.get(messages[0].compact) is None
