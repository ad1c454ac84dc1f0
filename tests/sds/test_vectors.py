import gzip
import json
from hashlib import sha256

import pytest

from peerloom.schemas.errors import Refused
from peerloom.schemas.sds import backoff, wire
from peerloom.schemas.sds.bloom import Shape, hashes_of
from peerloom.schemas.sds.ids import reference_id
from support.paths import VECTORS
from support.sds import Room

pytestmark = pytest.mark.vectors

EMPTY_CONTENT = b"\xa2\x01\x00"


def load(name, key):
    data = (VECTORS / "sds" / name).read_bytes()
    cases = json.loads(gzip.decompress(data) if name.endswith(".gz") else data)[key]
    assert cases
    return cases


def unhex(text):
    return None if text is None else bytes.fromhex(text)


def message_of(fields):
    def entries(key):
        return [
            wire.Entry(each["message_id"], unhex(each["retrieval_hint"]), each["sender_id"])
            for each in fields[key]
        ]

    timestamp = fields["lamport_timestamp"]
    return wire.Message(
        fields["sender_id"],
        fields["message_id"],
        fields["channel_id"],
        None if timestamp is None else int(timestamp),
        entries("causal_history"),
        unhex(fields["bloom_filter"]),
        entries("repair_request"),
        unhex(fields["content"]),
    )


def kind_of(frame):
    try:
        return wire.decode(frame).kind
    except Refused:
        return "rejected"


def test_s1_frames_read_and_write_as_the_reference_does():
    for case in load("messages.json.gz", "cases"):
        frame = bytes.fromhex(case["hex"])
        assert kind_of(frame) == case["kind"], case["name"]
        if case["fields"] is None:
            continue
        assert wire.decode(frame) == message_of(case["fields"]), case["name"]
        if case["canonical"]:
            message = message_of(case["fields"])
            # The reference reads empty content as absent, so `fields` cannot tell the two apart.
            if message.content is None and frame.endswith(EMPTY_CONTENT):
                message.content = b""
            assert wire.encode(message) == frame, case["name"]


def test_the_reference_ids_are_recognised():
    for case in load("messages.json.gz", "message_ids"):
        assert reference_id(bytes.fromhex(case["content"])) == case["message_id"]


def test_s5_filters_have_the_reference_size_and_bits():
    for case in load("bloom.json", "filters"):
        shape = Shape.of(case["capacity"], case["error_rate"])
        assert (*shape, shape.size) == (case["m_bits"], case["k"], case["byte_length"])
        data = bytearray(shape.size)
        for item in case["items"]:
            assert shape.positions(hashes_of(item["id"])) == item["positions"]
            shape.insert(data, hashes_of(item["id"]))
        assert sha256(data).hexdigest() == case["sha256"]
        assert case["hex"] in (None, data.hex())
        for probe in case["probes"]:
            assert shape.holds(data, hashes_of(probe["id"])) == probe["present"]


def test_s32_s34_s35_repair_arithmetic_matches_the_reference():
    for case in load("repair.json", "hashes"):
        assert backoff.hash_of(case["input"]) == int(case["hash"])
    for case in load("repair.json", "cases"):
        me, author, message = case["participant_id"], case["sender_id"], case["message_id"]
        t_min, t_max, groups = case["t_min_ms"], case["t_max_ms"], case["num_response_groups"]
        assert backoff.request_delay(me, message, t_min, t_max) == case["t_req_offset_ms"]
        assert backoff.response_delay(me, author, message, t_max) == case["t_resp_offset_ms"]
        mine, theirs = (backoff.response_group(each, message, groups) for each in (me, author))
        assert (mine == theirs) == case["in_response_group"]


def test_s15_s16_arrivals_end_in_the_reference_order():
    for case in load("order.json", "cases"):
        room = Room.open("alice")
        for arrival in case["arrivals"]:
            timestamp, message_id = int(arrival["lamport_timestamp"]), arrival["message_id"]
            room.hear(room.outsider("text", message_id=message_id, lamport_timestamp=timestamp))
        assert room.ids("alice") == case["log"]
