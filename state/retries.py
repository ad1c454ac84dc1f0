"""Remembers command ids with their results, so that a retry does nothing twice."""

from msgspec import Struct, msgpack

from ..schemas.limits import COMMAND_ID_MEMORY_MS
from .saved import HostState, RetryQueue
from .store import Cache, Store

# Expiry rides on new commands, a few pages at a time, so an idle key needs no timer.
PAGES_EXPIRED_PER_STEP = 4
MAX_DOUBTS = 16


class Remembered(Struct, array_like=True):
    digest: bytes
    timestamp: int
    # None while the command is still being carried out.
    result: bytes | None
    # With these a retry runs again, and its core first looks for what those tries did.
    doubts: tuple[int, ...] = ()


class _Page(Struct, array_like=True):
    expires: int
    ids: list[str]


class Retries:
    def __init__(self, cache: Cache, state: HostState) -> None:
        self._store = Store(cache, "retry")
        self._state = state
        self._added: dict[str, None] = {}
        self._latest = 0

    def recall(self, command_id: str, timestamp: int) -> Remembered | None:
        stored = self._store.get(_id_key(command_id))
        if stored is None:
            return None
        remembered = msgpack.decode(stored, type=Remembered)
        return remembered if timestamp - remembered.timestamp <= COMMAND_ID_MEMORY_MS else None

    def remember(self, command_id: str, remembered: Remembered) -> None:
        self._store.put(_id_key(command_id), msgpack.encode(remembered))
        self._added[command_id] = None
        self._latest = max(self._latest, remembered.timestamp)

    def forget(self, command_id: str) -> None:
        self._store.delete(_id_key(command_id))

    def finish(self) -> None:
        if not self._added:
            return
        queue = self._state.retries = self._state.retries or RetryQueue()
        page = _Page(self._latest + COMMAND_ID_MEMORY_MS, list(self._added))
        self._store.put(_page_key(queue.end), msgpack.encode(page))
        queue.end += 1
        for _ in range(PAGES_EXPIRED_PER_STEP):
            if queue.first_expires < self._latest:
                self._expire_first(queue)

    def _expire_first(self, queue: RetryQueue) -> None:
        page = msgpack.decode(self._store.get(_page_key(queue.first)) or b"", type=_Page)
        queue.first_expires = page.expires
        if page.expires >= self._latest:
            return
        for command_id in page.ids:
            # An id that was used again since has a later page.
            if self.recall(command_id, self._latest) is None:
                self.forget(command_id)
        self._store.delete(_page_key(queue.first))
        queue.first += 1


def _id_key(command_id: str) -> bytes:
    return b"i" + command_id.encode()


def _page_key(number: int) -> bytes:
    return b"p" + number.to_bytes(8, "big")
