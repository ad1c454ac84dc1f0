"""Hands out a key's inputs, and keeps for a later batch those whose outputs would not fit.

Spark holds all that a key publishes in a batch in memory, and a few bytes of input can ask for a
full page of output. Commands and peer traffic each have an allowance and a queue of their own, so
that neither holds up the other.
"""

from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Struct, msgpack

from ...schemas import topics
from ...schemas.bundles import bundle, unbundle
from ...schemas.limits import KIB, MIB
from ...schemas.records import Input
from ..store import Cache

ALLOWANCE_BYTES = 32 * MIB
PAGE_BYTES = 256 * KIB

_QUEUES_KEY = b"backlog/"


class _Queue(Struct, array_like=True):
    """The numbers of the stored pages, and how many records they hold."""

    first: int = 0
    end: int = 0
    records: int = 0


_QUEUES = msgpack.Decoder(tuple[_Queue, _Queue])
_PAGE = msgpack.Decoder(list[bytes] | bytes)
_INPUT = msgpack.Decoder(Input)


def place_of(record: Input) -> tuple[bool, str, int, int]:
    """The order in which a batch's records are taken."""
    return record.topic != topics.COMMANDS, record.topic, record.partition, record.offset


class Backlog:
    def __init__(
        self, cache: Cache, records: Iterable[Input], *, look: bool, more_for_traffic: int = 0
    ) -> None:
        """`records` are the batch's, in order. Without `look`, none is known to wait."""
        self._cache = cache
        self._allowances = ALLOWANCE_BYTES, ALLOWANCE_BYTES + more_for_traffic
        self._stored = cache.get(_QUEUES_KEY) if look else None
        self._queues = _QUEUES.decode(self._stored) if self._stored else (_Queue(), _Queue())
        self._records = iter(records)
        self._next = next(self._records, None)
        # 0 for commands, 1 for peer traffic.
        self._lane = 0
        self._lane_began_at = 0
        self._opened: deque[Input] = deque()
        # How many of the batch's records were stored.
        self.put_off = 0

    @property
    def waiting(self) -> int:
        return self._queues[0].records + self._queues[1].records

    def take(self, output_bytes: int) -> Input | None:
        """The next input, given what the key has published in this batch. None at the end."""
        while self._lane < len(self._queues):
            if output_bytes - self._lane_began_at >= self._allowances[self._lane]:
                self._store_the_rest()
            elif record := self._take_stored() or self._take_new():
                return record
            self._lane, self._lane_began_at = self._lane + 1, output_bytes
        return None

    def save(self) -> None:
        if self.waiting:
            self._cache.put(_QUEUES_KEY, msgpack.encode(self._queues))
        elif self._stored:
            self._cache.delete(_QUEUES_KEY)

    def _take_new(self) -> Input | None:
        record = self._next
        if record is None or (self._lane == 0 and record.topic != topics.COMMANDS):
            return None
        self._next = next(self._records, None)
        return record

    def _take_stored(self) -> Input | None:
        queue = self._queues[self._lane]
        if queue.records and not self._opened:
            key = self._page_key(queue.first)
            items = unbundle(_PAGE.decode(self._cache.get(key) or b""))
            self._opened.extend(map(_INPUT.decode, items))
            self._cache.delete(key)
            queue.first, queue.records = queue.first + 1, queue.records - len(items)
        return self._opened.popleft() if self._opened else None

    def _store_the_rest(self) -> None:
        queue = self._queues[self._lane]
        if self._opened:
            queue.first -= 1
            self._store(queue.first, [msgpack.encode(record) for record in self._opened])
            self._opened.clear()
        # An empty tick has done its work by making the key step.
        rest = (
            each for each in iter(self._take_new, None) if each.value or each.topic != topics.TICK
        )
        for page in _pages(map(msgpack.encode, rest)):
            self._store(queue.end, page)
            queue.end += 1
            self.put_off += len(page)

    def _store(self, number: int, items: list[bytes]) -> None:
        self._queues[self._lane].records += len(items)
        self._cache.put(self._page_key(number), msgpack.encode(bundle(items)))
        self._cache.trim()

    def _page_key(self, number: int) -> bytes:
        return b"%b%d/%d" % (_QUEUES_KEY, self._lane, number)


def _pages(items: Iterable[bytes]) -> Iterator[list[bytes]]:
    page: list[bytes] = []
    size = 0
    for item in items:
        page.append(item)
        size += len(item)
        if size >= PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page
