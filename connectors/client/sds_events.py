"""Follows one channel's events on `results`."""

import time
from collections.abc import Iterator
from typing import Self

import msgspec

from ...schemas import topics
from ...schemas.names import channel_key
from ..kafka import KafkaAccess
from ..reader import TopicReader
from .base import Json


class ChannelEvents:
    """Iterate over it for events. It starts reading when it is made, not when iterated."""

    def __init__(
        self,
        access: KafkaAccess,
        channel: str,
        peer: str | None,
        *,
        from_start: bool,
        idle_timeout: float | None,
    ) -> None:
        self._reader = TopicReader(access, topics.RESULTS, from_start=from_start)
        self._key = channel_key(channel).encode()
        self._peer = peer
        self._idle_timeout = idle_timeout
        self._events = self._read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Json:
        return next(self._events)

    def poll(self, seconds: float = 0) -> list[Json]:
        """The events that have arrived, waiting at most `seconds` for the first record."""
        events = []
        for record in self._reader.poll(seconds):
            if record.key() != self._key:
                continue
            try:
                event = msgspec.json.decode(record.value() or b"", type=Json)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                continue
            if event.get("kind") == "event" and self._peer in (None, event.get("peer")):
                events.append(event)
        return events

    def close(self) -> None:
        self._reader.close()

    def _read(self) -> Iterator[Json]:
        heard = time.monotonic()
        while self._idle_timeout is None or time.monotonic() - heard < self._idle_timeout:
            if events := self.poll(0.2):
                yield from events
                heard = time.monotonic()
