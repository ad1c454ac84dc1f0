"""What a peer and its site's board say to each other. p2panda leaves discovery open."""

from typing import TypeVar

import cbor2
import msgspec
from msgspec import Struct

from ..errors import Refused
from . import cbor


class Post(Struct, array_like=True, tag="post.1"):
    timestamp: int
    schemas: list[str]
    watch: bool


class Matches(Struct, array_like=True, tag="matches.1"):
    # That of the post which this answers.
    timestamp: int
    addresses: list[str]


T = TypeVar("T", Post, Matches)


def encode_notice(notice: Post | Matches) -> bytes:
    return cbor2.dumps(msgspec.to_builtins(notice))


def decode_notice(frame: bytes, kind: type[T]) -> T:
    try:
        return msgspec.convert(cbor.decode_first(frame), kind)
    except (cbor2.CBORDecodeError, msgspec.ValidationError) as error:
        raise Refused("bad_message", f"the board's message is malformed: {error}") from None
