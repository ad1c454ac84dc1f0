"""What one session has learnt about the other end's logs. It is stored, since it can be large."""

from collections.abc import Iterator

from ...schemas.panda.items import END, ITEM_BYTES, LOG_BYTES, seq_of, unwrap
from ..store import Store
from .saved import SessionState
from .tree import Tree


class Knowledge:
    """Heights that the other end named, sent or was sent, and the gaps in what it holds.

    A gap is a range in which it has named all that it has. A log of ours that lies in a gap and
    has no height here is one that it lacks entirely. Outside the gaps, the two ends agree.
    """

    def __init__(self, store: Store, session: SessionState) -> None:
        serial = session.serial.to_bytes(8)
        self._heights = Tree(store, b"k" + serial, session.heights)
        self._gaps = Tree(
            store, b"g" + serial, session.gaps, width=2 * ITEM_BYTES, key_bytes=ITEM_BYTES
        )

    def height(self, log: bytes) -> int:
        item = self._heights.find(log)
        return seq_of(item) if item else 0

    def learn(self, item: bytes) -> None:
        if item > (self._heights.find(item[:LOG_BYTES]) or b""):
            self._heights.put(item)

    def add_gap(self, lower: bytes, upper: bytes) -> None:
        for start, end in unwrap(lower, upper):
            # Gaps that touch are joined, so that a lookup needs only the nearest start.
            if (before := self._gap_at(start)) and before[1] >= start:
                start, end = before[0], max(end, before[1])
            self._gaps.put(start + end)

    def in_gap(self, item: bytes) -> bool:
        gap = self._gap_at(item)
        return gap is not None and item < gap[1]

    def gaps_from(self, item: bytes) -> Iterator[tuple[bytes, bytes]]:
        first = self._gap_at(item)
        for gap in self._gaps.scan(first[0] if first else item, END):
            yield max(item, gap[:ITEM_BYTES]), gap[ITEM_BYTES:]

    def flush(self) -> None:
        self._heights.flush()
        self._gaps.flush()

    def erase(self) -> None:
        self._heights.erase()
        self._gaps.erase()

    def _gap_at(self, item: bytes) -> tuple[bytes, bytes] | None:
        """The last gap that starts at or before `item`."""
        rank = self._gaps.below(item + END + b"\x00")[0]
        if not rank:
            return None
        gap = self._gaps.at(rank - 1)
        return gap[:ITEM_BYTES], gap[ITEM_BYTES:]
