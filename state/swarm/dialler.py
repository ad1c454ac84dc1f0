"""Chooses whom to dial so that bins stay saturated, and follows the depth that results."""

from collections import Counter
from collections.abc import Iterable

from ...schemas.swarm.overlay import distance
from .book import Book, Entry
from .conduct import LONG_BLOCK_MS, Conduct
from .kademlia import depth_of
from .node import Node, earliest
from .saved import Backoff, Dial

MAX_PEERS = 256
# Shorter than the link layer's own patience, so that `on_unreachable` always means a refusal.
DIAL_MS = 30_000
FIRST_BACKOFF_MS = 2_000
MAX_BACKOFF_MS = 600_000
FAILURES = 3
BOOTNODE_REFUSALS = 8
WARM_UP_MS = 10_000
DEPTH_GRACE_MS = 10_000


def shuffled_rank(one: bytes, other: bytes) -> int:
    """As good as random, so a bin's peers are spread out, yet the same from both ends."""
    return distance(one[-4:], other[-4:])


class Dialler:
    def __init__(self, node: Node, book: Book, conduct: Conduct) -> None:
        self._node = node
        self._book = book
        self._conduct = conduct
        self._topology = node.state.topology

    def seed(self, addresses: Iterable[str]) -> None:
        seeds = self._topology.seeds
        for address in addresses:
            self._topology.backoffs.pop(address, None)
            if address != self._node.context.address and address not in seeds:
                seeds.append(address)
        self._topology.changed = True

    def reached(self, address: str) -> Dial:
        """The node at `address` has said who it is."""
        self._topology.backoffs.pop(address, None)
        self._unseed(address)
        self._topology.changed = True
        return self._topology.dials.pop(address)

    def hang_up(self, address: str) -> Dial | None:
        self._node.context.close(address)
        self._topology.changed = True
        return self._topology.dials.pop(address, None)

    def failed(self, address: str, *, refused: bool) -> None:
        """Try again later. Silence may be a partition, so only a refusal ends a friendship."""
        node, topology = self._node, self._topology
        backoff = topology.backoffs.setdefault(address, Backoff())
        backoff.failures += 1
        wait_ms = FIRST_BACKOFF_MS << min(backoff.failures - 1, 16)
        backoff.until = node.after(min(wait_ms, MAX_BACKOFF_MS))
        limit = BOOTNODE_REFUSALS if address in node.settings.bootnodes else FAILURES
        hopeful = not refused and (address in topology.seeds or self._book.has_met(address))
        if backoff.failures >= limit and not hopeful:
            self._forget(address)
        node.count("dials_failed")
        self._topology.changed = True

    def shun(self, address: str) -> None:
        self.hang_up(address)
        until = self._conduct.blocked_until(address) or 0
        if until - self._node.now >= LONG_BLOCK_MS or not self._book.has_met(address):
            self._forget(address)
        else:
            self._topology.backoffs[address] = Backoff(0, until)

    def on_timer(self) -> None:
        node, topology = self._node, self._topology
        for address, dial in list(topology.dials.items()):
            if node.is_due(dial.since + node.context.patience(DIAL_MS)):
                self.hang_up(address)
                if dial.wanted:
                    self.failed(address, refused=False)
        for backoff in topology.backoffs.values():
            if backoff.until and node.is_due(backoff.until):
                backoff.until, self._topology.changed = 0, True
        self._topology.changed |= node.is_due(topology.lower_at) or node.is_due(topology.ready_at)

    def deadline(self) -> int | None:
        topology = self._topology
        patience = self._node.context.patience(DIAL_MS)
        return earliest(
            [
                self._node.now if topology.changed else None,
                topology.lower_at,
                topology.ready_at,
                *(dial.since + patience for dial in topology.dials.values()),
                *(backoff.until or None for backoff in topology.backoffs.values()),
            ]
        )

    def maintain(self) -> int:
        """Dial what is missing. Returns the depth that the table has once those dials succeed."""
        node, topology = self._node, self._topology
        topology.changed = False
        entries = self._book.entries.values()
        hoped = [entry.bin for entry in entries if entry.address not in topology.backoffs]
        promised = depth_of(hoped, node.settings.bin_size)
        for address in list(topology.seeds):
            if address in node.peers:
                self._unseed(address)
            elif self._is_free(address):
                self._dial(address, insist=False)
        self._fill_bins(promised)
        self._follow_depth(promised)
        return promised

    def _fill_bins(self, promised: int) -> None:
        node, topology = self._node, self._topology
        busy = self._is_dialling()
        taken = Counter(peer.bin for peer in node.peers.values())
        free: list[tuple[bool, bool, int, Entry]] = []
        for overlay, entry in self._book.entries.items():
            if (dial := topology.dials.get(entry.address)) is not None:
                taken[entry.bin] += dial.wanted
            elif self._is_free(entry.address):
                failed = entry.address in topology.backoffs
                free.append((failed, entry.full, shuffled_rank(node.overlay, overlay), entry))
        for *_, entry in sorted(free, key=lambda choice: choice[:3]):
            # A full node is a last resort, and dials under way may yet bring other names.
            needed = taken[entry.bin] < node.settings.bin_size and not (entry.full and busy)
            if (needed or entry.bin >= promised) and taken.total() < MAX_PEERS:
                taken[entry.bin] += 1
                self._dial(entry.address, insist=entry.full)

    def _follow_depth(self, promised: int) -> None:
        node, topology = self._node, self._topology
        bins = [peer.bin for peer in node.peers.values()]
        topology.depth = depth_of(bins, node.settings.bin_size)
        # One lost peer in bin 0 makes the depth 0, and the node a storer of everything, until
        # the next dial succeeds. So a fall counts only when it lasts.
        if topology.depth >= topology.steady_depth:
            topology.steady_depth, topology.lower_at = topology.depth, None
        elif topology.lower_at is None:
            topology.lower_at = node.after(DEPTH_GRACE_MS)
        elif node.is_due(topology.lower_at):
            mending = self._is_dialling() and promised > topology.depth
            topology.lower_at = node.after(DEPTH_GRACE_MS) if mending else None
            topology.steady_depth = topology.steady_depth if mending else topology.depth
        if not node.peers:
            topology.ready, topology.ready_at = False, None
        elif not self._is_dialling() or node.is_due(topology.ready_at):
            topology.ready, topology.ready_at = True, None
        elif not topology.ready and topology.ready_at is None:
            topology.ready_at = node.after(WARM_UP_MS)

    def _is_dialling(self) -> bool:
        return any(dial.wanted for dial in self._topology.dials.values())

    def _is_free(self, address: str) -> bool:
        if address in self._node.peers or address in self._topology.dials:
            return False
        backoff = self._topology.backoffs.get(address)
        return not (backoff and backoff.until) and not self._conduct.blocked_until(address)

    def _dial(self, address: str, *, insist: bool) -> None:
        if address not in self._topology.dials:
            self._topology.dials[address] = Dial(self._node.now, True, insist)
            self._node.context.open(address)
            self._node.count("dials")

    def _forget(self, address: str) -> None:
        self._topology.backoffs.pop(address, None)
        self._book.forget(address)
        self._unseed(address)

    def _unseed(self, address: str) -> None:
        if address in self._topology.seeds:
            self._topology.seeds.remove(address)
