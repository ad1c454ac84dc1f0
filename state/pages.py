"""An append-only list of byte strings, stored in small pages."""

from collections.abc import Iterator, Sequence

from msgspec import msgpack

from ..schemas.bundles import bundle, unbundle
from .store import Store

_PAGE = msgpack.Decoder(list[bytes] | bytes)


class PagedList:
    """The owner remembers the length, so that opening a list costs no read."""

    def __init__(self, store: Store, prefix: bytes, length: int, page_size: int = 32) -> None:
        self._store = store
        self._prefix = prefix
        self._page_size = page_size
        self.length = length

    def __getitem__(self, index: int) -> bytes:
        if not 0 <= index < self.length:
            raise IndexError(index)
        page, position = divmod(index, self._page_size)
        return self._load(page)[position]

    def read(self, start: int = 0) -> Iterator[bytes]:
        """The items from `start` on. A page is fetched only when it is reached."""
        page, position = divmod(start, self._page_size)
        while page * self._page_size + position < self.length:
            yield from self._load(page)[position:]
            page, position = page + 1, 0

    def extend(self, items: Sequence[bytes]) -> None:
        if not items:
            return
        page, used = divmod(self.length, self._page_size)
        tail = [*self._load(page), *items] if used else items
        for start in range(0, len(tail), self._page_size):
            part = tail[start : start + self._page_size]
            # A page that is still growing would be compressed again at every append.
            stored = bundle(part) if len(part) == self._page_size else part
            self._store.put(self._key(page), msgpack.encode(stored))
            page += 1
        self.length += len(items)

    def erase(self) -> None:
        for page in range(-(-self.length // self._page_size)):
            self._store.delete(self._key(page))
        self.length = 0

    def _key(self, page: int) -> bytes:
        return self._prefix + page.to_bytes(5, "big")

    def _load(self, page: int) -> list[bytes]:
        stored = self._store.get(self._key(page))
        if stored is None:
            raise LookupError(f"page {page} of {self._prefix!r} is missing from the store")
        return unbundle(_PAGE.decode(stored))
