"""Asks librdkafka's admin client for offsets, but only where it already knows the leader.

Left to look a leader up by itself, it crashes the process now and then: if the answer to another
request names that leader just then, its own thread frees this request under the caller.
"""

# pyright: reportPrivateImportUsage=false

import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from .access import CONNECT_SECONDS, KafkaAccess

# Well before the client itself forgets a leader.
KNOWN_SECONDS = 60

# A topic and one of its partitions.
Part = tuple[str, int]
Question = tuple[Any, IsolationLevel]
FIRST: Question = OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED
STABLE: Question = OffsetSpec.latest(), IsolationLevel.READ_COMMITTED
END: Question = OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED


class OffsetRequests:
    def __init__(self, access: KafkaAccess, admin: Any) -> None:
        self._access = access
        self._admin = admin
        self._lock = threading.Lock()
        # By topic: when it was looked up, and the partitions that had a leader.
        self._led: dict[str, tuple[float, set[int]]] = {}

    def send(self, parts: Iterable[Part], *questions: Question) -> dict[Part, list[Future[Any]]]:
        """The answers to come, in the questions' order. A partition without a leader gets none."""
        answers: dict[Part, list[Future[Any]]] = {}
        with self._lock:
            places = [TopicPartition(*part) for part in parts if part[1] in self._led_in(part[0])]
            for spec, level in questions if places else ():
                asked = self._admin.list_offsets(
                    dict.fromkeys(places, spec),
                    isolation_level=level,
                    request_timeout=CONNECT_SECONDS,
                )
                for place, answer in asked.items():
                    answers.setdefault((place.topic, place.partition), []).append(answer)
        return answers

    def refresh(self, topic: str) -> None:
        """Its leaders may have changed, which the client would not notice for minutes."""
        with self._lock:
            self._led.pop(topic, None)
            self._led_in(topic)

    def _led_in(self, topic: str) -> set[int]:
        if topic not in self._led or time.monotonic() - self._led[topic][0] > KNOWN_SECONDS:
            try:
                told = self._admin.list_topics(topic, timeout=CONNECT_SECONDS)
            except KafkaException:
                raise self._access.unreachable() from None
            partitions = told.topics[topic].partitions.values()
            led = {each.id for each in partitions if each.leader in told.brokers}
            self._led[topic] = time.monotonic(), led
        return self._led[topic][1]
