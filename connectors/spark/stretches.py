"""Reads exact ranges of a topic's partitions."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TypeVar

from confluent_kafka import KafkaError, Message, TopicPartition

from ...schemas.errors import PeerloomError
from ..closing import Closing
from ..kafka.access import KafkaAccess
from ..kafka.extents import id_in
from ..kafka.kept_admin import KeptAdmin
from ..kafka.patience import patiently
from ..kafka.reader import RECORDS_PER_POLL

PATIENCE_SECONDS = 120

T = TypeVar("T")


class Stretches(Closing):
    def __init__(self, access: KafkaAccess, topic: str) -> None:
        self._access, self._topic = access, topic
        self.name = access.topic(topic)
        self._was_reached = False
        self._consumer = access.consumer(
            **{
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                # Each new stretch waits for the fetch before it.
                "fetch.wait.max.ms": 10,
            }
        )
        self._clients = ExitStack()
        self._clients.callback(self._consumer.close)
        self._admin = self._clients.enter_context(KeptAdmin(access))

    def close(self) -> None:
        self._clients.close()

    def bounds(self) -> dict[int, tuple[int, int]]:
        return self._ask(lambda: self._access.bounds(self._consumer, self._topic))

    def topic_id(self) -> str:
        def describe() -> str:
            with self._admin.connected() as admin:
                return id_in(admin.describe_topics([self.name])[0])

        return self._ask(describe)

    def read(self, partition: int, start: int, end: int) -> Generator[Message, None, None]:
        """Raises if Kafka no longer has them."""
        if start >= end:
            return
        self._consumer.assign([TopicPartition(self.name, partition, start)])
        try:
            for record in self._arrivals():
                if (error := record.error()) is None:
                    if (offset := record.offset() or 0) < end:
                        yield record
                    if offset >= end - 1:
                        return
                elif error.code() == KafkaError._PARTITION_EOF:
                    return
                elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise self._access.not_allowed(f"read topic {self.name}")
                elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                    lost = f"offsets {start} to {end - 1} of {self.name}, partition {partition}"
                    raise PeerloomError(f"Kafka no longer has {lost}")
        finally:
            self._consumer.unassign()

    def _ask(self, question: Callable[[], T]) -> T:
        """A stream that has begun waits out a broker's restart."""
        answer = patiently(question, PATIENCE_SECONDS) if self._was_reached else question()
        self._was_reached = True
        return answer

    def _arrivals(self) -> Iterator[Message]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (first := self._consumer.poll(max(0, deadline - time.monotonic()))) is not None:
            yield first
            yield from self._consumer.consume(RECORDS_PER_POLL, 0)
            if first.error() is None:
                deadline = time.monotonic() + PATIENCE_SECONDS
        raise self._access.unreachable()
