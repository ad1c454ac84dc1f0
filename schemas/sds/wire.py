"""The SDS message as the specification and @waku/sds write it."""

from typing import Any, Literal

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from msgspec import Struct

from ..errors import Refused

Kind = Literal["content", "sync", "ephemeral"]


class Entry(Struct, frozen=True):
    """Names a message, in a causal history or a repair request."""

    message_id: str
    retrieval_hint: bytes | None = None
    sender_id: str | None = None


class Message(Struct):
    sender_id: str
    message_id: str
    channel_id: str
    lamport_timestamp: int | None = None
    causal_history: list[Entry] = []
    bloom_filter: bytes | None = None
    repair_request: list[Entry] = []
    content: bytes | None = None

    @property
    def kind(self) -> Kind:
        if self.lamport_timestamp is not None:
            return "content" if self.content else "sync"
        if self.content:
            return "ephemeral"
        raise Refused("bad_message", "the SDS message has neither a timestamp nor content")


_Field = descriptor_pb2.FieldDescriptorProto
_LAYOUT = {
    "Entry": (
        (1, "message_id", _Field.TYPE_STRING, "plain"),
        (2, "retrieval_hint", _Field.TYPE_BYTES, "optional"),
        (3, "sender_id", _Field.TYPE_STRING, "optional"),
    ),
    "Message": (
        (1, "sender_id", _Field.TYPE_STRING, "plain"),
        (2, "message_id", _Field.TYPE_STRING, "plain"),
        (3, "channel_id", _Field.TYPE_STRING, "plain"),
        (10, "lamport_timestamp", _Field.TYPE_UINT64, "optional"),
        (11, "causal_history", _Field.TYPE_MESSAGE, "entries"),
        (12, "bloom_filter", _Field.TYPE_BYTES, "optional"),
        (13, "repair_request", _Field.TYPE_MESSAGE, "entries"),
        (20, "content", _Field.TYPE_BYTES, "optional"),
    ),
}


def _message_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sds.proto", package="sds", syntax="proto3")
    for name, fields in _LAYOUT.items():
        message = file.message_type.add(name=name)
        for number, field_name, field_type, shape in fields:
            field = message.field.add(name=field_name, number=number, type=field_type)
            field.label = _Field.LABEL_REPEATED if shape == "entries" else _Field.LABEL_OPTIONAL
            if shape == "entries":
                field.type_name = ".sds.Entry"
            elif shape == "optional":
                field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field_name}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("sds.Message"))


_Proto = _message_class()


def encode(message: Message) -> bytes:
    proto = _Proto(
        sender_id=message.sender_id,
        message_id=message.message_id,
        channel_id=message.channel_id,
        lamport_timestamp=message.lamport_timestamp,
        bloom_filter=message.bloom_filter,
        content=message.content,
    )
    for field, entries in (
        (proto.causal_history, message.causal_history),
        (proto.repair_request, message.repair_request),
    ):
        for entry in entries:
            field.add(
                message_id=entry.message_id,
                retrieval_hint=entry.retrieval_hint,
                sender_id=entry.sender_id,
            )
    return proto.SerializeToString()


def decode(frame: bytes, max_entries: int | None = None) -> Message:
    try:
        proto = _Proto.FromString(frame)
    except (DecodeError, UnicodeError):
        raise Refused("bad_message", "the record is no SDS protobuf message") from None
    # Counted before they are converted: an empty entry takes only two bytes.
    if max_entries and len(proto.causal_history) + len(proto.repair_request) > max_entries:
        raise Refused("too_large", f"an SDS message names at most {max_entries:,} others")
    return Message(
        proto.sender_id,
        proto.message_id,
        proto.channel_id,
        proto.lamport_timestamp or _optional(proto, "lamport_timestamp"),
        _entries(proto.causal_history),
        proto.bloom_filter or _optional(proto, "bloom_filter"),
        _entries(proto.repair_request),
        proto.content or None,
    )


def _entries(field: Any) -> list[Entry]:
    return [
        Entry(
            each.message_id,
            each.retrieval_hint or _optional(each, "retrieval_hint"),
            each.sender_id or _optional(each, "sender_id"),
        )
        # A slice is a list, which is far quicker to go through than the container.
        for each in field[:]
    ]


def _optional(proto: Any, name: str) -> Any:
    return getattr(proto, name) if proto.HasField(name) else None
