"""The record that carries protocol frames between two peers: Avro, single-object encoding."""

import hmac
from io import BytesIO
from typing import Any, Literal, cast

import fastavro
from blake3 import blake3
from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec import Struct, structs

from .bundles import bundle, unbundle
from .errors import Refused

HEADER_BYTES = 10
MAC_BYTES = 32

Kind = Literal["DATA", "OPEN", "RESET", "CLOSE"]

_ADDRESS_FIELDS = [{"name": "sender", "type": "string"}, {"name": "receiver", "type": "string"}]
_KIND = {"type": "enum", "name": "Kind", "symbols": ["DATA", "OPEN", "RESET", "CLOSE"]}


def _form(name: str, frames: object) -> tuple[bytes, Any]:
    """A schema's single-object header, and the schema."""
    fields = [
        *_ADDRESS_FIELDS,
        {"name": "protocol", "type": "string"},
        {"name": "kind", "type": _KIND},
        {"name": "epoch", "type": "long"},
        {"name": "since", "type": "long"},
        {"name": "neighbour", "type": "boolean"},
        {"name": "sequence", "type": "long"},
        {"name": "ack", "type": "long"},
        {"name": "held", "type": {"type": "array", "items": "long"}},
        {"name": "frames", "type": frames},
        {"name": "mac", "type": {"type": "fixed", "name": "Mac", "size": MAC_BYTES}},
    ]
    schema = {"type": "record", "name": f"peerloom.v1.{name}", "fields": fields}
    digest = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return b"\xc3\x01" + bytes.fromhex(digest), fastavro.parse_schema(schema)


_PLAIN = _form("Envelope", {"type": "array", "items": "bytes"})
_BUNDLED = _form("BundledEnvelope", "bytes")
_SCHEMAS = dict((_PLAIN, _BUNDLED))
_ADDRESSES = fastavro.parse_schema({"type": "record", "name": "Start", "fields": _ADDRESS_FIELDS})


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
    frames = bundle(envelope.frames)
    header, schema = _BUNDLED if isinstance(frames, bytes) else _PLAIN
    buffer = BytesIO()
    buffer.write(header)
    fields = structs.asdict(envelope) | {"frames": frames, "mac": bytes(MAC_BYTES)}
    fastavro.schemaless_writer(buffer, schema, fields)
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
    fields = _read(record)
    del fields["mac"]
    fields["frames"] = unbundle(fields["frames"])
    return Envelope(**fields)


def _read(record: bytes, part: Any = None) -> dict[str, Any]:
    schema = _SCHEMAS.get(record[:HEADER_BYTES])
    if schema is None:
        raise Refused("bad_envelope", "the record does not start with a known envelope header")
    buffer = BytesIO(record)
    buffer.seek(HEADER_BYTES)
    try:
        return cast(dict[str, Any], fastavro.schemaless_reader(buffer, part or schema))
    except (EOFError, ValueError, IndexError, OverflowError):
        raise Refused("bad_envelope", "the envelope is cut short or damaged") from None
