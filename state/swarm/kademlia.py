"""The table of connected peers: its depth, and the order in which peers are asked."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from ...schemas.swarm.overlay import BINS, MAX_PROXIMITY
from .saved import Peer

# A neighbourhood has at least this many peers, and a push goes to this many.
NEIGHBOURS = 3


def depth_of(bins: Collection[int], bin_size: int) -> int:
    """The depth of a table whose peers lie in `bins`."""
    if len(bins) <= NEIGHBOURS:
        return 0
    sizes = Counter(bins)
    unsaturated = next((each for each in range(BINS) if sizes[each] < bin_size), MAX_PROXIMITY)
    return min(unsaturated, sorted(bins)[-NEIGHBOURS])


class Table:
    def __init__(self, peers: Iterable[Peer], rating: Callable[[Peer], int]) -> None:
        self._points = [(int.from_bytes(peer.overlay, "big"), peer) for peer in peers]
        self._rating = rating

    def closest(self, target: bytes, count: int) -> list[Peer]:
        return [peer for _, peer in self._by_distance(target)[:count]]

    def next_best(
        self, target: bytes, tried: list[str], radius: int, within: int | None = None
    ) -> Iterator[Peer]:
        """Peers by proximity to `target`, then rating, then distance; in `radius`, by distance.

        The caller's `tried` is the iterator's state: it lasts from step to step, and whoever is
        in it is not offered again. Only peers nearer than the distance `within` are offered.
        """
        for shared_bits, group in groupby(self._by_distance(target), _shared_bits):
            peers = [peer for gap, peer in group if within is None or gap < within]
            if shared_bits < radius and len(peers) > 1:
                peers.sort(key=self._rating, reverse=True)
            yield from (peer for peer in peers if peer.address not in tried)

    def _by_distance(self, target: bytes) -> list[tuple[int, Peer]]:
        point = int.from_bytes(target, "big")
        return sorted(((point ^ each, peer) for each, peer in self._points), key=itemgetter(0))


def _shared_bits(entry: tuple[int, Peer]) -> int:
    return 256 - entry[0].bit_length()
