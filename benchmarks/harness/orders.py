"""A shop's order events as JSON, the same in every run, and the topics that hold them."""

import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from .corpus import START_MS
from .meter import require
from .site import PATIENCE_SECONDS

PARTITIONS = 4
_STATES = ("created", "paid", "packed", "shipped", "delivered", "returned")
_COUNTRIES = ("DE", "FR", "GB", "US", "JP", "BR", "IN", "ES")
_DEVICES = ("ios/17.4", "android/14", "web/chrome-124", "web/firefox-125", "web/safari-17")


def make_orders(count: int) -> list[bytes]:
    """Field names repeat, ids are random, and customers and products come from large sets."""
    chance = random.Random(0)
    bits, pick = chance.getrandbits, chance.choice
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "an", "er")]
    words = ["".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in range(5000)]

    def customer() -> dict[str, Any]:
        first, last = pick(words), pick(words)
        return {
            "id": bits(24),
            "name": f"{first} {last}".title(),
            "email": f"{first}.{last}@example.com",
            "street": f"{bits(7) + 1} {pick(words).title()} Road",
            "city": pick(words[:300]).title(),
            "country": pick(_COUNTRIES),
        }

    def item() -> dict[str, Any]:
        title = " ".join(chance.choices(words, k=2))
        return {"sku": f"SKU-{bits(20):07}", "title": title, "price": bits(14) / 100}

    encode = msgspec.json.encode
    customers = [msgspec.Raw(encode(customer())) for _ in range(50_000)]
    items = [msgspec.Raw(encode(item())) for _ in range(20_000)]
    return [
        encode(
            {
                "event_id": uuid.UUID(int=bits(128), version=4),
                "type": f"order.{pick(_STATES)}",
                "time": START_MS + 7 * number + bits(3),
                "order_id": 10**9 + number // 3 + bits(10),
                "customer": pick(customers),
                "items": chance.choices(items, k=1 + bits(1) + bits(1)),
                "total": bits(16) / 100,
                "currency": "EUR",
                "device": pick(_DEVICES),
                "trace": f"{bits(64):016x}",
            }
        )
        for number in range(count)
    ]


class Source:
    """A new topic. Record n has n as its key, and lies in partition n modulo their number."""

    def __init__(
        self, bootstrap: str, topic: str, orders: Sequence[bytes], settings: dict[str, str]
    ) -> None:
        self.topic, self.sent, self.orders = topic, 0, orders
        self._options = {"bootstrap.servers": bootstrap, "enable.idempotence": True}
        self._began_ms = time.time_ns() // 10**6
        admin = AdminClient({"bootstrap.servers": bootstrap})
        admin.create_topics([NewTopic(topic, PARTITIONS, 1, config=settings)])[topic].result()

    def producer(self, options: dict[str, Any]) -> Producer:
        bulk = {"linger.ms": 50, "batch.size": 512 * 1024, "queue.buffering.max.messages": 0}
        producer = Producer(self._options | bulk | options)
        producer.list_topics(self.topic, PATIENCE_SECONDS)
        return producer

    def record(self, number: int) -> tuple[bytes, bytes, int]:
        """Its key, value and timestamp."""
        value = self.orders[number % len(self.orders)]
        return b"%d" % number, value, self._began_ms + number // 1000

    def send(self, producer: Producer, count: int) -> None:
        for number in range(self.sent, self.sent + count):
            key, value, timestamp = self.record(number)
            producer.produce(self.topic, value, key, number % PARTITIONS, timestamp=timestamp)
            if number % 100_000 == 99_999:
                producer.flush()
        self.sent += count


class Copy:
    def __init__(self, bootstrap: str, topic: str, source: Source) -> None:
        self._topic, self._source = topic, source
        self._options = {
            "bootstrap.servers": bootstrap,
            "group.id": "-",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "topic.metadata.refresh.interval.ms": 1000,
            "fetch.queue.backoff.ms": 10,
        }

    def consumer(self, first: int) -> Consumer:
        """Reads from record `first` or a little before, as markers take up offsets too."""
        consumer = Consumer(self._options | {"auto.offset.reset": "earliest"})
        offset = first // PARTITIONS
        consumer.assign([TopicPartition(self._topic, n, offset) for n in range(PARTITIONS)])
        return consumer

    def await_record(self, count: int) -> None:
        """Until the first `count` are there. It reads only the last, to spare the broker."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with closing(Consumer(self._options)) as consumer:
            for partition in range(PARTITIONS):
                while self._end(consumer, partition) < count // PARTITIONS:
                    require(time.monotonic() < deadline, f"{self._topic} did not fill")
                    time.sleep(0.5)
        last = {b"%d" % number for number in range(count - PARTITIONS, count)}
        with closing(self.consumer(count - PARTITIONS)) as consumer:
            for message in messages(consumer):
                last.discard(message.key())
                if not last:
                    return

    def check(self) -> None:
        """Every record is there once, in its partition and in order, and nothing else is."""
        source, due, unread = self._source, list(range(PARTITIONS)), set(range(PARTITIONS))
        with closing(Consumer(self._options | {"enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(self._topic, each, 0) for each in unread])
            for each in messages(consumer):
                partition = each.partition()
                if each.error() is not None:
                    unread.discard(partition)
                    if not unread:
                        break
                    continue
                found = each.key(), each.value(), each.timestamp()[1]
                if found != source.record(due[partition]) or each.headers():
                    require(False, f"{self._topic} is wrong at record {due[partition]}")
                due[partition] += PARTITIONS
        require(min(due) == source.sent == max(due) - PARTITIONS + 1, f"{self._topic} ends wrong")

    def _end(self, consumer: Consumer, partition: int) -> int:
        known = consumer.list_topics(self._topic, PATIENCE_SECONDS).topics[self._topic].partitions
        try:
            place = TopicPartition(self._topic, partition)
            return consumer.get_watermark_offsets(place, 30)[1] if partition in known else 0
        except KafkaException:
            # The topic is only just being made.
            return 0


def messages(consumer: Consumer) -> Iterator[Any]:
    """Records and ends of partitions, for as long as the caller reads."""
    while True:
        first = consumer.poll(PATIENCE_SECONDS)
        require(first is not None, "no record came")
        batch: list[Any] = [first, *consumer.consume(10_000, 0)]
        for each in batch:
            if (error := each.error()) is not None:
                require(error.code() == KafkaError._PARTITION_EOF, f"cannot read: {error}")
            yield each
