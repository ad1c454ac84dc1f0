"""Replication messages, each one CBOR array. Items are held packed: see `items`."""

import re
from itertools import groupby
from typing import Any

import cbor2
from msgspec import Struct

from ..errors import Refused, quoted
from . import cbor
from .bamboo import KEY_BYTES, MAX_U64
from .items import LOG_BYTES, seq_of
from .schema_ids import sorted_schemas

VERSION = 1
LOG_HEIGHT, RECONCILE = 0, 1
# How an encoded Have begins. It alone may be larger than a frame.
HAVE_START = b"\x83\x0a"

_HEX_KEY = re.compile("[0-9a-f]{64}")


class Announce(Struct):
    version: int
    timestamp: int
    schemas: list[str]


class SessionMessage(Struct):
    session: int


class SyncRequest(SessionMessage):
    mode: int
    schemas: list[str]


class EntryMessage(SessionMessage):
    entry: bytes
    operation: bytes


class SyncDone(SessionMessage):
    live: bool


class Have(SessionMessage):
    items: list[bytes]


class EmptySet(SessionMessage):
    can_respond: bool


class LowerBound(SessionMessage):
    item: bytes


class Payload(SessionMessage):
    item: bytes
    # Only the last of a listing has these.
    can_respond: bool = False
    upper: bytes | None = None


class EmptyPayload(SessionMessage):
    upper: bytes


class Done(SessionMessage):
    upper: bytes


class Fingerprint(SessionMessage):
    value: int
    upper: bytes


class Terminal(SessionMessage):
    pass


Message = Announce | SessionMessage


def encode_message(message: Message) -> bytes:
    if isinstance(message, Have):
        return _encode_have(message)
    return cbor2.dumps(_to_array(message))


def read_message(value: Any) -> Message:
    """The message that a decoded CBOR item stands for."""
    if type(value) is not list or len(value) < 2 or type(value[0]) is not int:
        raise _malformed("it is no array that starts with a type and a number")
    number = _u64(value[1])
    match value:
        case [2, _, bytes(entry), bytes(operation)]:
            return EntryMessage(number, entry, operation)
        case [22, _, item]:
            return Payload(number, _pack(item))
        case [22, _, item, bool(can_respond), upper]:
            return Payload(number, _pack(item), can_respond, _pack(upper))
        case [25, _, bytes(fingerprint), upper] if len(fingerprint) == 16:
            return Fingerprint(number, int.from_bytes(fingerprint), _pack(upper))
        case [24, _, upper]:
            return Done(number, _pack(upper))
        case [23, _, upper]:
            return EmptyPayload(number, _pack(upper))
        case [21, _, item]:
            return LowerBound(number, _pack(item))
        case [26, _]:
            return Terminal(number)
        case [20, _, bool(can_respond)]:
            return EmptySet(number, can_respond)
        case [10, _, list(logs)]:
            return Have(number, _read_have(logs))
        case [3, _, bool(live)]:
            return SyncDone(number, live)
        case [1, _, mode, list(schemas)] if schemas:
            if _u64(mode) > RECONCILE:
                raise _malformed(f"there is no mode {mode}")
            return SyncRequest(number, mode, _schema_list(schemas))
        case [0, *_] if number != VERSION:
            return Announce(number, 0, [])
        case [0, _, timestamp, list(schemas)]:
            return Announce(number, _u64(timestamp), _schema_list(schemas))
    raise _malformed(f"type {value[0]} is unknown, or has missing, surplus or mistyped fields")


def _to_array(message: Message) -> list[Any]:
    match message:
        case EntryMessage(session, entry, operation):
            return [2, session, entry, operation]
        case Payload(session, item, _, None):
            return [22, session, _unpack(item)]
        case Payload(session, item, can_respond, bytes(upper)):
            return [22, session, _unpack(item), can_respond, _unpack(upper)]
        case Fingerprint(session, value, upper):
            return [25, session, value.to_bytes(16), _unpack(upper)]
        case Done(session, upper):
            return [24, session, _unpack(upper)]
        case EmptyPayload(session, upper):
            return [23, session, _unpack(upper)]
        case LowerBound(session, item):
            return [21, session, _unpack(item)]
        case Terminal(session):
            return [26, session]
        case EmptySet(session, can_respond):
            return [20, session, can_respond]
        case SyncDone(session, live):
            return [3, session, live]
        case SyncRequest(session, mode, schemas):
            return [1, session, mode, schemas]
        case Announce(version, timestamp, schemas):
            return [0, version, timestamp, schemas]
    raise TypeError(f"{message!r} is no message")


def _encode_have(have: Have) -> bytes:
    authors = [
        cbor2.dumps([author, [[_log_id(item), seq_of(item)] for item in items]])
        for author, items in groupby(have.items, key=lambda item: item[:KEY_BYTES])
    ]
    start = HAVE_START + cbor2.dumps(have.session) + cbor.header(cbor.ARRAY, len(authors))
    return start + b"".join(authors)


def _read_have(logs: list[Any]) -> list[bytes]:
    items: list[bytes] = []
    for each in logs:
        match each:
            case [bytes(author), list(heights)] if len(author) == KEY_BYTES:
                items += [author + _pack_height(height) for height in heights]
            case _:
                # The specification's own form: a flat list of items.
                items.append(_pack(each))
    if not all(map(seq_of, items)):
        raise _malformed("a Have names a log of height 0")
    return items


def _pack_height(height: Any) -> bytes:
    if type(height) is not list or len(height) != 2:
        raise _malformed(f"{quoted(height)} is no pair of log id and sequence number")
    return _u64(height[0]).to_bytes(8) + _u64(height[1]).to_bytes(8)


def _pack(item: Any) -> bytes:
    match item:
        case [str(key), *height] if _HEX_KEY.fullmatch(key):
            return bytes.fromhex(key) + _pack_height(height)
    raise _malformed(f"{quoted(item)} is no item of hex key, log id and sequence number")


def _unpack(item: bytes) -> list[Any]:
    return [item[:KEY_BYTES].hex(), _log_id(item), seq_of(item)]


def _log_id(item: bytes) -> int:
    return int.from_bytes(item[KEY_BYTES:LOG_BYTES])


def _u64(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= MAX_U64:
        raise _malformed(f"{quoted(value)} is no unsigned 64-bit number")
    return value


def _schema_list(schemas: list[Any]) -> list[str]:
    if any(type(schema) is not str for schema in schemas) or sorted_schemas(schemas) != schemas:
        raise _malformed("its schema ids are not text, sorted and free of repeats")
    return schemas


def _malformed(cause: str) -> Refused:
    return Refused("bad_message", f"the message is malformed: {cause}")
