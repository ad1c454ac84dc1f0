"""A sorted set of fixed-width items, stored as a B+ tree of small pages.

Each branch keeps the count and the sum of what lies below each child, so the rank of an item and
the fingerprint of a range cost one path from the root. Items are added or replaced, never removed.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

from msgspec import Struct, msgpack

from ...schemas.panda.items import ITEM_BYTES, LOG_BYTES, MODULUS
from ..store import Store

# Pages stay near 4 KB, up to which a state call costs the same.
FANOUT = 64


class TreeHead(Struct, array_like=True):
    """All that the owner must remember. An empty tree has no pages."""

    root: int = 0
    depth: int = 0
    pages: int = 0
    count: int = 0


class _Branch(Struct, array_like=True):
    # The lowest key that belongs under each child; empty for the tree's first.
    keys: list[bytes]
    children: list[int]
    counts: list[int]
    sums: list[int]


_BRANCH = msgpack.Decoder(tuple[list[bytes], list[int], list[int], list[bytes]])


class Tree:
    def __init__(
        self,
        store: Store,
        prefix: bytes,
        head: TreeHead,
        *,
        lift: Callable[[bytes], int] = lambda item: 0,
        width: int = ITEM_BYTES,
        key_bytes: int = LOG_BYTES,
    ) -> None:
        """An item's first `key_bytes` identify it. `lift` gives the number that it adds to sums."""
        self._store = store
        self._prefix = prefix
        self._head = head
        self._lift = lift
        self._width = width
        self._key_bytes = key_bytes
        self._leaves: dict[int, list[bytes]] = {}
        self._branches: dict[int, _Branch] = {}
        self._dirty: dict[int, None] = {}

    def __len__(self) -> int:
        return self._head.count

    def find(self, key: bytes) -> bytes | None:
        if not self._head.count:
            return None
        leaf = self._leaf(self._descend(key)[1])
        at = bisect_left(leaf, key)
        return leaf[at] if at < len(leaf) and leaf[at].startswith(key) else None

    def put(self, item: bytes) -> None:
        head, key = self._head, item[: self._key_bytes]
        if not head.pages:
            self._leaves[self._allocate()] = []
        path, page = self._descend(key)
        leaf = self._leaf(page)
        at = bisect_left(leaf, key)
        added, change = 1, self._lift(item)
        if at < len(leaf) and leaf[at].startswith(key):
            added, change = 0, change - self._lift(leaf[at])
            leaf[at] = item
        else:
            leaf.insert(at, item)
        head.count += added
        self._dirty[page] = None
        for branch_page, branch, slot in path:
            branch.counts[slot] += added
            branch.sums[slot] += change
            self._dirty[branch_page] = None
        if len(leaf) > FANOUT:
            self._split(path, leaf)

    def below(self, bound: bytes) -> tuple[int, int]:
        """How many items sort before `bound`, and their sum, not yet reduced."""
        if not self._head.count:
            return 0, 0
        path, page = self._descend(bound)
        leaf = self._leaf(page)
        count = bisect_left(leaf, bound)
        total = sum(map(self._lift, leaf[:count]))
        for _, branch, slot in path:
            count += sum(branch.counts[:slot])
            total += sum(branch.sums[:slot])
        return count, total

    def at(self, rank: int) -> bytes:
        leaf, offset = self._leaf_at(rank)
        return leaf[offset]

    def scan(self, lower: bytes, upper: bytes) -> Iterator[bytes]:
        """The items from `lower` to before `upper`. The tree must not change meanwhile."""
        rank = self.below(lower)[0]
        while rank < self._head.count:
            leaf, offset = self._leaf_at(rank)
            end = bisect_left(leaf, upper)
            yield from leaf[offset:end]
            if end < len(leaf):
                return
            rank += len(leaf) - offset

    def flush(self) -> None:
        for page in self._dirty:
            if page in self._leaves:
                encoded = b"".join(self._leaves[page])
            else:
                branch = self._branches[page]
                sums = [(total % MODULUS).to_bytes(16) for total in branch.sums]
                encoded = msgpack.encode((branch.keys, branch.children, branch.counts, sums))
            self._store.put(self._key(page), encoded)
        self._dirty.clear()

    def erase(self) -> None:
        head = self._head
        for page in range(head.pages):
            self._store.delete(self._key(page))
        head.root = head.depth = head.pages = head.count = 0
        self._leaves, self._branches, self._dirty = {}, {}, {}

    def _descend(self, key: bytes) -> tuple[list[tuple[int, _Branch, int]], int]:
        path, page = [], self._head.root
        for _ in range(self._head.depth):
            branch = self._branch(page)
            slot = bisect_right(branch.keys, key) - 1
            path.append((page, branch, slot))
            page = branch.children[slot]
        return path, page

    def _leaf_at(self, rank: int) -> tuple[list[bytes], int]:
        page = self._head.root
        for _ in range(self._head.depth):
            branch, slot = self._branch(page), 0
            while rank >= branch.counts[slot]:
                rank -= branch.counts[slot]
                slot += 1
            page = branch.children[slot]
        return self._leaf(page), rank

    def _split(self, path: list[tuple[int, _Branch, int]], leaf: list[bytes]) -> None:
        half, page = FANOUT // 2, self._allocate()
        moved = self._leaves[page] = leaf[half:]
        del leaf[half:]
        key, count, total = moved[0][: self._key_bytes], len(moved), sum(map(self._lift, moved))
        kept = sum(map(self._lift, leaf))
        for _, branch, slot in reversed(path):
            branch.counts[slot] -= count
            branch.sums[slot] -= total
            branch.keys.insert(slot + 1, key)
            branch.children.insert(slot + 1, page)
            branch.counts.insert(slot + 1, count)
            branch.sums.insert(slot + 1, total)
            if len(branch.keys) <= FANOUT:
                return
            page = self._allocate()
            right = self._branches[page] = _Branch(
                branch.keys[half:], branch.children[half:], branch.counts[half:], branch.sums[half:]
            )
            del branch.keys[half:], branch.children[half:], branch.counts[half:], branch.sums[half:]
            key, count, total = right.keys[0], sum(right.counts), sum(right.sums)
            kept = sum(branch.sums)
        head = self._head
        root = _Branch([b"", key], [head.root, page], [head.count - count, count], [kept, total])
        head.root, head.depth = self._allocate(), head.depth + 1
        self._branches[head.root] = root

    def _allocate(self) -> int:
        page = self._head.pages
        self._head.pages += 1
        self._dirty[page] = None
        return page

    def _leaf(self, page: int) -> list[bytes]:
        if page not in self._leaves:
            stored, width = self._load(page), self._width
            self._leaves[page] = [stored[at : at + width] for at in range(0, len(stored), width)]
        return self._leaves[page]

    def _branch(self, page: int) -> _Branch:
        if page not in self._branches:
            keys, children, counts, sums = _BRANCH.decode(self._load(page))
            self._branches[page] = _Branch(keys, children, counts, list(map(int.from_bytes, sums)))
        return self._branches[page]

    def _key(self, page: int) -> bytes:
        return self._prefix + page.to_bytes(4)

    def _load(self, page: int) -> bytes:
        stored = self._store.get(self._key(page))
        if stored is None:
            raise LookupError(f"page {page} of tree {self._prefix!r} is missing from the store")
        return stored
