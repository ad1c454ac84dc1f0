"""The record that carries protocol frames between two peers: Avro, single-object encoding."""

import hmac
from io import BytesIO
from typing import Any, Literal, cast

import fastavro
from blake3 import blake3
from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec import Struct, structs

from .errors import Refused

MAC_BYTES = 32

Kind = Literal["DATA", "OPEN", "RESET", "CLOSE"]

_ADDRESS_FIELDS = [{"name": "sender", "type": "string"}, {"name": "receiver", "type": "string"}]
SCHEMA: dict[str, Any] = {
    "type": "record",
    "name": "peerloom.v1.Envelope",
    "fields": [
        *_ADDRESS_FIELDS,
        {"name": "protocol", "type": "string"},
        {
            "name": "kind",
            "type": {"type": "enum", "name": "Kind", "symbols": ["DATA", "OPEN", "RESET", "CLOSE"]},
        },
        {"name": "epoch", "type": "long"},
        {"name": "since", "type": "long"},
        {"name": "neighbour", "type": "boolean"},
        {"name": "sequence", "type": "long"},
        {"name": "ack", "type": "long"},
        {"name": "held", "type": {"type": "array", "items": "long"}},
        {"name": "frames", "type": {"type": "array", "items": "bytes"}},
        {"name": "mac", "type": {"type": "fixed", "name": "Mac", "size": MAC_BYTES}},
    ],
}
_PARSED = fastavro.parse_schema(SCHEMA)
_ADDRESSES = fastavro.parse_schema({"type": "record", "name": "Start", "fields": _ADDRESS_FIELDS})
HEADER = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO"))


class Envelope(Struct):
    sender: str
    receiver: str
    protocol: str
    kind: Kind
    epoch: int
    # The epoch in which the link was asked for. Reopening keeps it, so a close can name it.
    since: int = 0
    # The link stands for a user's `connect`, not for a protocol's own choice.
    neighbour: bool = False
    # 0 when the envelope only acknowledges.
    sequence: int = 0
    ack: int = 0
    # Sequence numbers above `ack` that arrived early and need no resend.
    held: list[int] = []
    frames: list[bytes] = []


def seal(envelope: Envelope, key: bytes) -> bytes:
    buffer = BytesIO()
    buffer.write(HEADER)
    fastavro.schemaless_writer(
        buffer, _PARSED, structs.asdict(envelope) | {"mac": bytes(MAC_BYTES)}
    )
    with buffer.getbuffer() as view:
        view[-MAC_BYTES:] = blake3(view[:-MAC_BYTES], key=key).digest()
    return buffer.getvalue()


def read_addresses(record: bytes) -> tuple[str, str]:
    """The claimed sender and receiver, which say what key to check the record with."""
    fields = _read(record, _ADDRESSES)
    return fields["sender"], fields["receiver"]


def unseal(record: bytes, key: bytes) -> Envelope:
    expected = blake3(memoryview(record)[:-MAC_BYTES], key=key).digest()
    if not hmac.compare_digest(expected, record[-MAC_BYTES:]):
        raise Refused("bad_mac", "the envelope was not sealed with the key of its sender's site")
    fields = _read(record, _PARSED)
    del fields["mac"]
    return Envelope(**fields)


def _read(record: bytes, schema: Any) -> dict[str, Any]:
    if not record.startswith(HEADER):
        raise Refused("bad_envelope", "the record does not start with a known envelope header")
    buffer = BytesIO(record)
    buffer.seek(len(HEADER))
    try:
        return cast(dict[str, Any], fastavro.schemaless_reader(buffer, schema))
    except (EOFError, ValueError, IndexError, OverflowError):
        raise Refused("bad_envelope", "the envelope is cut short or damaged") from None
