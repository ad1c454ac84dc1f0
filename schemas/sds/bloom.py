"""The bloom filter of received ids, bit for bit as @waku/sds lays it out."""

import math
from functools import lru_cache
from typing import NamedTuple

import mmh3
import numpy as np

Hashes = tuple[int, int]
# The index of a byte, and one bit of it, for each probe.
Bits = tuple[tuple[int, int], ...]
# A filter at its capacity has half of its bits set. A much fuller one seems to hold every id.
FULLEST = 0.6


def hashes_of(message_id: str) -> Hashes:
    text = message_id.encode()
    return abs(mmh3.hash(text)), abs(mmh3.hash(text + b" b"))


class Shape(NamedTuple):
    bits: int
    probes: int

    @classmethod
    def of(cls, capacity: int, error_rate: float) -> "Shape":
        bits_per_id = math.ceil(-math.log(error_rate) / math.log(2) ** 2)
        return cls(capacity * bits_per_id, round(bits_per_id * math.log(2)))

    @property
    def size(self) -> int:
        return 8 * (1 + self.bits // 64)

    def positions(self, hashes: Hashes) -> list[int]:
        start, stride = hashes
        return [(start + probe * stride) % self.bits for probe in range(self.probes)]

    # Every member that has an id sets the same bits for it.
    @lru_cache(maxsize=4096)  # noqa: B019
    def bits_of(self, hashes: Hashes) -> Bits:
        # Words are big-endian, so the bytes of each stand in reverse.
        return tuple([(at >> 3 ^ 7, 1 << (at & 7)) for at in self.positions(hashes)])

    def insert(self, data: bytearray, *ids: Hashes) -> None:
        for bits in map(self.bits_of, ids):
            for index, bit in bits:
                data[index] |= bit

    def holds(self, data: bytes, hashes: Hashes) -> bool:
        return has_all(data, self.bits_of(hashes))

    def is_saturated(self, data: bytes) -> bool:
        return int(np.bitwise_count(np.frombuffer(data, np.uint64)).sum()) > FULLEST * self.bits


def has_all(data: bytes, bits: Bits) -> bool:
    for index, bit in bits:  # noqa: SIM110 - twice as fast as all()
        if not data[index] & bit:
            return False
    return True
