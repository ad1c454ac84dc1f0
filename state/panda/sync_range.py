"""The logs of a session's schemas, as one sorted set on a circle."""

from collections.abc import Iterator, Sequence
from heapq import merge

from ...schemas.panda.items import END, MODULUS, ZERO, seq_of, unwrap
from .tree import Tree


class SyncRange:
    """Reads the live index of each schema. Bounds are [lower, upper); equal ones mean all."""

    def __init__(self, indexes: Sequence[Tree]) -> None:
        self.indexes = indexes

    def __len__(self) -> int:
        return sum(map(len, self.indexes))

    def height(self, log: bytes) -> int:
        for index in self.indexes:
            if item := index.find(log):
                return seq_of(item)
        return 0

    def measure(self, lower: bytes, upper: bytes) -> tuple[int, int]:
        """How many items the range has, and its fingerprint."""
        spans = [_span(index, lower, upper) for index in self.indexes]
        return sum(span[1] for span in spans), sum(span[2] for span in spans) % MODULUS

    def items(self, lower: bytes = ZERO, upper: bytes = ZERO) -> Iterator[bytes]:
        for start, end in unwrap(lower, upper):
            yield from merge(*(index.scan(start, end) for index in self.indexes))

    def dividers(self, lower: bytes, upper: bytes, parts: int) -> list[bytes]:
        """Items that cut a range of two or more into up to `parts` of about one size.

        One index is cut exactly. Several are sampled by rank, each finely enough that a cut is
        off by less than a part, so the cost does not grow with the range.
        """
        spans = [(index, *_span(index, lower, upper)[:2]) for index in self.indexes]
        spans = [span for span in spans if span[2]]
        size = -(-sum(count for *_, count in spans) // parts)
        stride = max(1, size // len(spans))
        samples = [
            index.at((first + offset) % len(index))
            for index, first, count in spans
            for offset in range(0, count, stride)
        ]
        samples.sort(key=lambda item: (item < lower, item))
        step = -(-len(samples) // parts)
        return samples[step::step]


def _span(index: Tree, lower: bytes, upper: bytes) -> tuple[int, int, int]:
    """The rank of a range's first item in one index, its count and its sum."""
    first, before = index.below(lower)
    last, through = index.below(upper)
    if lower >= upper:
        everything, total = index.below(END)
        last, through = last + everything, through + total
    return first, last - first, through - before
