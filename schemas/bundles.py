"""Many byte strings as one: a MessagePack array in a Zstandard frame.

Spark and Kafka copy each byte many times, and the peers of a site mostly send and store the same
runs of messages. So a process compresses a run once, however many peers handle it.
"""

from collections.abc import Sequence

import msgspec
import zstandard

from .errors import Refused
from .limits import KIB, MIB
from .recent import Recent

MIN_BYTES = 8 * KIB
MAX_BYTES = 2 * MIB
CACHE_BYTES = 32 * MIB
# The most that MessagePack spends on a length.
_LENGTH_BYTES = 5
# What Python spends on a byte string and its place in a tuple.
_ITEM_OVERHEAD_BYTES = 48

_ITEMS = msgspec.msgpack.Decoder(tuple[bytes, ...])
_BUNDLES: Recent[tuple[bytes, ...], bytes] = Recent(CACHE_BYTES)
_OPENED: Recent[bytes, tuple[bytes, ...]] = Recent(CACHE_BYTES)


def bundle(items: Sequence[bytes]) -> bytes | Sequence[bytes]:
    """The bundle, or the items themselves where it would gain too little."""
    size = sum(map(len, items))
    if size < MIN_BYTES or size + _LENGTH_BYTES * (len(items) + 1) > MAX_BYTES:
        return items
    key = tuple(items)
    packed = _BUNDLES.get(key)
    if packed is None:
        packed = zstandard.compress(msgspec.msgpack.encode(key), level=1)
        _BUNDLES.put(key, packed, _weight(key, packed))
    return packed if len(packed) < size * 7 // 8 else items


def unbundle(packed: bytes | Sequence[bytes]) -> list[bytes]:
    """The items, from whatever `bundle` returned."""
    if not isinstance(packed, bytes):
        return list(packed)
    items = _OPENED.get(packed)
    if items is None:
        try:
            if not 0 <= zstandard.frame_content_size(packed) <= MAX_BYTES:
                raise Refused("too_large", f"a bundle must state a size of at most {MAX_BYTES:,}")
            items = _ITEMS.decode(zstandard.decompress(packed))
        except (zstandard.ZstdError, msgspec.DecodeError):
            raise Refused("bad_envelope", "a bundle of frames is damaged") from None
        _OPENED.put(packed, items, _weight(items, packed))
    return list(items)


def _weight(items: tuple[bytes, ...], packed: bytes) -> int:
    return sum(map(len, items)) + _ITEM_OVERHEAD_BYTES * len(items) + len(packed)
