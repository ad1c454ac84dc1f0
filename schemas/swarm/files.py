"""A file as a tree of chunks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..errors import Refused
from .chunks import ADDRESS_BYTES, PAYLOAD_BYTES, SPAN_BYTES, hash_chunk, make_chunk, span_of

BRANCHES = PAYLOAD_BYTES // ADDRESS_BYTES
# Bee marks an erasure-coded tree in the top byte of a span.
_MAX_SPAN = (1 << 56) - 1


class Chunk(NamedTuple):
    address: bytes
    data: bytes


class Branch(NamedTuple):
    """A chunk's address, with the bytes of the file beneath it."""

    address: bytes
    span: int


def split(pieces: Iterable[bytes]) -> Iterator[Chunk]:
    """The chunks of a file that comes in pieces of any size. The last one is the root."""
    levels: list[list[Branch]] = [[]]
    for payload in _leaves(pieces):
        yield from _add(levels, 0, make_chunk(payload))
    level = 0
    while level < len(levels) - 1 or len(levels[level]) > 1:
        branches, levels[level] = levels[level], []
        level += 1
        if len(branches) == 1:
            # A lone reference is carried up, not wrapped.
            levels[level] += branches
        elif branches:
            yield from _add(levels, level, _parent(branches))


def file_size(root: Chunk) -> int:
    size = span_of(root.data)
    if size > _MAX_SPAN:
        raise _malformed(root.address, "its span is too large; erasure coding is not supported")
    return size


def height(span: int) -> int:
    """The levels of a tree above its leaves."""
    levels = 0
    while PAYLOAD_BYTES * BRANCHES**levels < span:
        levels += 1
    return levels


def leaf_payload(leaf: Branch, data: bytes) -> bytes:
    return _payload(leaf, data, leaf.span)


def children(parent: Branch, data: bytes) -> list[Branch]:
    """The children of a chunk whose span is over one payload, each with the span it must have."""
    each = PAYLOAD_BYTES * BRANCHES ** (height(parent.span) - 1)
    count = -(-parent.span // each)
    payload = _payload(parent, data, count * ADDRESS_BYTES)
    return [
        Branch(
            payload[index * ADDRESS_BYTES : (index + 1) * ADDRESS_BYTES],
            min(each, parent.span - index * each),
        )
        for index in range(count)
    ]


def _payload(branch: Branch, data: bytes, length: int) -> bytes:
    if span_of(data) != branch.span:
        raise _malformed(branch.address, f"its span is {span_of(data):,}, not {branch.span:,}")
    if data[SPAN_BYTES + length :].strip(b"\0"):
        raise _malformed(branch.address, "it holds more than its span says")
    # An address does not cover trailing zeros, so a valid copy may have more of them, or fewer.
    return data[SPAN_BYTES : SPAN_BYTES + length].ljust(length, b"\0")


def _malformed(address: bytes, why: str) -> Refused:
    return Refused("not_a_file", f"chunk {address.hex()} is no part of a plain file: {why}")


def _leaves(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest, any_leaf = b"", False
    for piece in pieces:
        rest += piece
        whole = len(rest) - len(rest) % PAYLOAD_BYTES
        for start in range(0, whole, PAYLOAD_BYTES):
            any_leaf = True
            yield rest[start : start + PAYLOAD_BYTES]
        rest = rest[whole:]
    if rest or not any_leaf:
        yield rest


def _add(levels: list[list[Branch]], level: int, data: bytes) -> Iterator[Chunk]:
    chunk = Chunk(hash_chunk(data), data)
    yield chunk
    if level == len(levels):
        levels.append([])
    levels[level].append(Branch(chunk.address, span_of(data)))
    if len(levels[level]) == BRANCHES:
        full, levels[level] = levels[level], []
        yield from _add(levels, level + 1, _parent(full))


def _parent(branches: list[Branch]) -> bytes:
    payload = b"".join(branch.address for branch in branches)
    return make_chunk(payload, sum(branch.span for branch in branches))
