"""Fits many messages into few commands."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ...schemas.limits import PAGE_BYTES

T = TypeVar("T")

# Keeps a command's result, which names every message, well within a record.
MESSAGES_PER_COMMAND = 1000
# A channel takes its commands one batch after another, so each carries more.
MESSAGES_PER_CHANNEL_COMMAND = 5000


def pack(
    items: Iterable[T], size_of: Callable[[T], int], most: int = MESSAGES_PER_COMMAND
) -> Iterator[list[T]]:
    group: list[T] = []
    used = 0
    for item in items:
        size = size_of(item) + 1
        if group and (used + size > PAGE_BYTES or len(group) == most):
            yield group
            group, used = [], 0
        group.append(item)
        used += size
    if group:
        yield group
