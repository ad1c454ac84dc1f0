"""Reads chosen stretches of a topic: one record, or the newest few."""

import time
from collections.abc import Callable, Iterator

from confluent_kafka import KafkaError, Message, TopicPartition

from ..closing import Closing
from .access import KafkaAccess
from .reader import RECORDS_PER_POLL

FIRST_STRETCH = 200
SEARCHED_RECORDS = 50_000
SEARCH_SECONDS = 2


class Lookup(Closing):
    def __init__(self, access: KafkaAccess) -> None:
        self._access = access
        self._consumer = access.consumer(
            **{
                "enable.partition.eof": True,
                "queued.max.messages.kbytes": 4096,
                # Each new stretch waits for the fetch before it.
                "fetch.wait.max.ms": 10,
            }
        )

    def close(self) -> None:
        self._consumer.close()

    def bounds(self, topic: str) -> dict[int, tuple[int, int]]:
        return self._access.bounds(self._consumer, topic)

    def at(self, topic: str, partition: int, offset: int) -> Message | None:
        """None if Kafka no longer keeps it, or if it was never committed."""
        low, high = self.bounds(topic).get(partition, (0, 0))
        if not low <= offset < high:
            return None
        return next(self.stretch(topic, partition, offset, offset + 1), None)

    def newest(self, topic: str, wanted: Callable[[Message], bool], limit: int) -> list[Message]:
        """Newest first. It looks back through `SEARCHED_RECORDS`, for `SEARCH_SECONDS` at most."""
        bounds = self.bounds(topic)
        deadline = time.monotonic() + SEARCH_SECONDS
        found: list[Message] = []
        searched, length = 0, FIRST_STRETCH
        while len(found) < limit and searched < SEARCHED_RECORDS:
            if not (bounds := {each: ends for each, ends in bounds.items() if ends[0] < ends[1]}):
                break
            for partition, (low, high) in bounds.items():
                start = max(low, high - length)
                for record in self.stretch(topic, partition, start, high):
                    if wanted(record):
                        found.append(record)
                        if len(found) > 2 * limit:
                            found = _newest(found, limit)
                    if searched and time.monotonic() > deadline:
                        return _newest(found, limit)
                bounds[partition] = (low, start)
            searched += length * len(bounds)
            length = min(length * 4, SEARCHED_RECORDS // 10)
        return _newest(found, limit)

    def stretch(self, topic: str, partition: int, start: int, end: int) -> Iterator[Message]:
        self._consumer.assign([TopicPartition(self._access.topic(topic), partition, start)])
        deadline = time.monotonic() + self._access.patience_seconds
        for record in self._records(deadline):
            if (error := record.error()) is not None:
                if error.code() == KafkaError._PARTITION_EOF:
                    return
                if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise self._access.not_allowed(f"read topic {self._access.topic(topic)}")
                continue
            offset = record.offset() or 0
            if offset < end:
                yield record
            if offset >= end - 1:
                return
        raise self._access.unreachable()

    def _records(self, deadline: float) -> Iterator[Message]:
        while (first := self._consumer.poll(max(0, deadline - time.monotonic()))) is not None:
            yield first
            # Many at once, since after each call a busy process makes this thread wait its turn.
            yield from self._consumer.consume(RECORDS_PER_POLL, 0)


def _newest(records: list[Message], limit: int) -> list[Message]:
    # A key's records share a partition, where offsets give their order.
    if len({record.partition() for record in records}) == 1:
        return sorted(records, key=lambda each: each.offset() or 0, reverse=True)[:limit]
    return sorted(records, key=lambda each: each.timestamp()[1], reverse=True)[:limit]
