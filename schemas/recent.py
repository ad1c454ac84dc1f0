"""A process's memory of what pure functions have lately returned."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Two generations: when the young one fills, the old one is dropped."""

    def __init__(self, limit_bytes: int) -> None:
        self._generation_bytes = limit_bytes // 2
        self._young: dict[K, V] = {}
        self._old: dict[K, V] = {}
        self._size = 0

    def get(self, key: K) -> V | None:
        return self._young.get(key) or self._old.get(key)

    def put(self, key: K, value: V, size: int) -> None:
        if self._size >= self._generation_bytes:
            self._old, self._young, self._size = self._young, {}, 0
        self._young[key] = value
        self._size += size

    def clear(self) -> None:
        self._old, self._young, self._size = {}, {}, 0
