"""The bloom filter of received ids, bit for bit as @waku/sds lays it out."""

import math
from typing import NamedTuple

import mmh3

Hashes = tuple[int, int]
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

    def insert(self, data: bytearray, hashes: Hashes) -> None:
        for position in self.positions(hashes):
            # Words are big-endian, so the bytes of each stand in reverse.
            data[position >> 3 ^ 7] |= 1 << (position & 7)

    def holds(self, data: bytes, hashes: Hashes) -> bool:
        start, stride = hashes
        for probe in range(self.probes):
            position = (start + probe * stride) % self.bits
            if not data[position >> 3 ^ 7] >> (position & 7) & 1:
                return False
        return True

    def is_saturated(self, data: bytes) -> bool:
        return int.from_bytes(data).bit_count() > FULLEST * self.bits
