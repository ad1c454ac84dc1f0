"""CBOR as p2panda uses it: shallow, and without tags."""

from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import Any, NoReturn

import cbor2

ARRAY, MAP = 4, 5


class _NoTags(Mapping[int, Any]):
    """Keeps cbor2 from building dates, patterns and shared references out of a peer's bytes."""

    def __getitem__(self, tag: int) -> NoReturn:
        raise cbor2.CBORDecodeError(f"tag {tag} is not allowed")

    def __iter__(self) -> Iterator[int]:
        return iter(())

    def __len__(self) -> int:
        return 0


_STRICT: dict[str, Any] = {
    "semantic_decoders": _NoTags(),
    "max_depth": 8,
    "allow_duplicate_keys": False,
    "strict_hashable_types": True,
}


def decode_first(data: bytes) -> Any:
    return cbor2.loads(data, **_STRICT)


def decode_each(data: bytes) -> Iterator[tuple[Any, int]]:
    """Each whole item of a stream, with the offset of its end. A partial last item is left."""
    stream = BytesIO(data)
    decoder = cbor2.CBORDecoder(stream, **_STRICT)
    while stream.tell() < len(data):
        try:
            value = decoder.decode()
        except cbor2.CBORDecodeEOF:
            return
        yield value, stream.tell()


def header(major_type: int, length: int) -> bytes:
    """The start of an array or a map whose members are encoded one by one."""
    number = cbor2.dumps(length)
    return bytes([number[0] | major_type << 5]) + number[1:]
