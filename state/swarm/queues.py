"""A first-in, first-out queue in the store, written and read a page at a time."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import msgpack

from ..store import Store
from .saved import Pages

PAGE_ITEMS = 128

T = TypeVar("T")


class PageQueue(Generic[T]):
    def __init__(
        self, store: Store, prefix: bytes, pages: Pages, decoder: "msgpack.Decoder[list[T]]"
    ) -> None:
        self._store = store
        self._prefix = prefix
        self._pages = pages
        self._decoder = decoder

    def __len__(self) -> int:
        return self._pages.items

    def push(self, items: Sequence[T]) -> None:
        for start in range(0, len(items), PAGE_ITEMS):
            page = msgpack.encode(items[start : start + PAGE_ITEMS])
            self._store.put(self._key(self._pages.end), page)
            self._pages.end += 1
        self._pages.items += len(items)

    def pop_page(self) -> list[T]:
        key = self._key(self._pages.first)
        items = self._decoder.decode(self._store.get(key) or b"")
        self._store.delete(key)
        self._pages.first += 1
        self._pages.items -= len(items)
        return items

    def _key(self, page: int) -> bytes:
        return self._prefix + page.to_bytes(6, "big")
