"""Mirrors on a real broker, and a site whose query is a loop in this process."""

import itertools
import random
import threading
import time
from collections import defaultdict

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewTopic
from kafka import KafkaProducer, structs

from peerloom.connectors.client import Client
from peerloom.connectors.kafka.access import KafkaAccess
from peerloom.connectors.kafka.directory import Directory
from peerloom.connectors.kafka.topics import ensure_topics
from peerloom.connectors.mirror.cluster import Cluster
from peerloom.connectors.mirror.planner import Planner
from peerloom.connectors.mirror.rounds import do_round
from peerloom.connectors.mirror.verify import verify_copy
from peerloom.schemas import topics
from peerloom.schemas.config.secret import read_keys
from peerloom.schemas.mirror.names import CUTS, carrier_name, log_topic
from peerloom.schemas.mirror.summary import MirrorSummary
from peerloom.schemas.names import peer_key
from peerloom.schemas.records import Input
from peerloom.schemas.registry import parse_command
from peerloom.state.host.host import Batch, Host
from peerloom.state.store import MemoryBackend
from support.stack import eventually

# Fits a batch of the brokers' default size only if nothing is added to it.
NEAR_LIMIT = 1_048_588 - 100


class Kafka:
    """What an application does with topics of its own."""

    def __init__(self, bootstrap):
        self.options = {"bootstrap.servers": bootstrap}
        self.cluster = Cluster(KafkaAccess("none", bootstrap))
        self.admin = self.cluster.admin

    def create(self, topic, partitions=1, **settings):
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.admin.create_topics([NewTopic(topic, partitions, -1, config=config)])[topic].result()
        self.await_leaders([topic], partitions)
        return topic

    def await_leaders(self, names, partitions):
        names = list(names)
        for name in names:
            eventually(lambda n=name: (t := self.cluster.find(n)) and t.partitions >= partitions)
        parts = list(itertools.product(names, range(partitions)))
        eventually(lambda: len(self.cluster.ends(parts, committed=False)) == len(parts), parts)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()

    def expire(self, topic, partition, below):
        with self.cluster.connected() as admin:
            admin.delete_records({structs.TopicPartition(topic, partition): below})

    def producer(self, **options):
        named = {name.replace("_", "."): value for name, value in options.items()}
        return Producer(self.options | {"message.max.bytes": 32 << 20} | named)

    def send(self, topic, values, partition=0, **fields):
        producer, errors = self.producer(enable_idempotence=True), []

        def done(error, _):
            errors.append(error)

        for value in values:
            producer.produce(topic, value, partition=partition, on_delivery=done, **fields)
        producer.flush()
        assert not any(errors), errors

    def send_at_time_zero(self, topic):
        producer = KafkaProducer(bootstrap_servers=self.options["bootstrap.servers"])
        producer.send(topic, b"zero", partition=0, timestamp_ms=0).get(60)
        producer.close()

    def messages(self, topic, partition=0, start=-2):
        consumer = Consumer(self.options | {"group.id": "-", "enable.partition.eof": True})
        consumer.assign([TopicPartition(topic, partition, start)])
        found = []
        while (message := consumer.poll(60)).error() is None:
            found.append(message)
        consumer.unassign()
        return found

    def records(self, topic, partition=0):
        found = self.messages(topic, partition)
        return [(m.key(), m.value(), m.headers(), m.timestamp()[1]) for m in found]

    def values(self, topic, partition=0):
        return [each.value() for each in self.messages(topic, partition)]


class Mirror:
    """One topic of a site, and its copy at the same site."""

    def __init__(self, client, kafka, topic):
        self.client, self.kafka, self.topic = client, kafka, topic
        self.name, self.into = f"{client.site}/{topic}", f"{client.site}.{topic}"

    def call(self, op, **fields):
        return self.client.call({"op": f"mirror.{op}", "mirror": self.name, **fields})

    def start(self):
        self.call("publish")
        self.call("subscribe")
        return self

    @property
    def summary(self):
        record = self.client.directory().get(peer_key(carrier_name(self.name)))
        part = record and record.protocols.get("mirror")
        return part and msgspec.convert(part, MirrorSummary)

    @property
    def log_topic(self):
        return self.client.access.topic(log_topic(self.name, self.summary.origin_key))

    def await_copied(self, *partitions):
        cluster = self.kafka.cluster
        source = cluster.topic(self.topic)
        ends = {p: cluster.bounds(self.topic, p).stable for p in range(source.partitions)}

        def is_copied():
            shown = self.summary
            return len(shown.logs) >= len(ends) and all(
                (log := shown.logs[p]).written
                and log.written.sequence == log.tip.sequence > 0
                and log.tip.span.source == shown.source_id(source.id)
                and log.written.reached >= ends[p]
                for p in partitions or ends
            )

        try:
            eventually(is_copied, "the copy", 120)
        except AssertionError:
            raise AssertionError(self.summary) from None

    def await_stop(self, stage, partition=None):
        def stop():
            shown = self.summary
            return (shown if partition is None else shown.logs[partition]).stops.get(stage)

        return eventually(stop, f"a stop of {stage}", 120)

    def await_no_stop(self):
        def is_clear():
            shown = self.summary
            return not shown.stops and not any(log.stops or log.skips for log in shown.logs)

        eventually(is_clear, "the stops to end", 120)

    def pause(self):
        """Returns once the planner has heard of it."""
        self.call("pause")
        # Its check is answered from the summary that shows the pause.
        self.call("publish")

    @property
    def copy(self):
        return self.client._copy(self.name)

    def verify(self):
        return verify_copy(self.copy)


class HandSite:
    """The real host and planner, with a thread in place of Spark."""

    def __init__(self, config):
        self.config, self.access = config, KafkaAccess.of(config)
        ensure_topics(self.access, config.settings.kafka)
        Kafka(self.access.bootstrap).await_leaders(map(self.access.topic, topics.ALL_TOPICS), 1)
        self.keys = read_keys(config.name, config.secret_file)
        self.client = Client(config)
        self.run_round = do_round
        # Says which records that the step writes or reads get lost.
        self.loses = lambda topic, value: False
        self._directory = Directory(self.access)
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=f, daemon=True) for f in (self._query, self._poll)]
        self.start_planner()
        for thread in self._threads:
            thread.start()

    def start_planner(self):
        self.planner = Planner(self.config, self.access, self.keys, lambda r: self.run_round(r), 1)
        self.planner.follow(self._directory)

    def close(self):
        self.planner.stop()
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self.client.close()
        self._directory.close()

    def _poll(self):
        while not self._stopping.is_set():
            self._directory.poll(0.1)

    def _query(self):
        host, backends, wakes = Host(self.keys, strict=True), defaultdict(MemoryBackend), {}
        consumer = self.access.consumer(**{"fetch.wait.max.ms": 20})
        producer = self.access.producer()
        read = (topics.COMMANDS, *topics.LINK_TOPICS, CUTS)
        consumer.assign([TopicPartition(self.access.topic(name), 0, 0) for name in read])
        for number in itertools.takewhile(lambda _: not self._stopping.is_set(), itertools.count()):
            records, now = consumer.consume(1000, 0.03), time.time_ns() // 10**6
            inputs = defaultdict(list, {k: [] for k, at in wakes.items() if at and at <= now})
            for record in (each for each in records if each.error() is None):
                topic, value = topics.short_name(record.topic()), record.value()
                if topic == topics.COMMANDS:
                    key = parse_command(value).key()
                else:
                    key = peer_key(record.key().decode().partition("@")[0])
                if not self.loses(topic, value):
                    inputs[key].append(
                        Input(topic, 0, record.offset(), record.timestamp()[1], value)
                    )
            for key, given in inputs.items():
                outcome = host.step(key, backends[key], Batch(number, now), given)
                wakes[key] = outcome.wake
                for out in outcome.outputs:
                    if out.partition:
                        # Unlike Spark's, this producer does not look for added partitions itself.
                        producer.list_topics(self.access.topic(out.topic))
                    for value in out.values:
                        name, headers = self.access.topic(out.topic), list(out.headers)
                        producer.produce(name, value, out.key, out.partition or 0, headers=headers)
            producer.flush()
        consumer.close()


def send_every_kind(kafka, topic):
    """To partitions 0 and 1. Returns the producer of a transaction that is left open in 1."""
    headers = [("a", b"1"), ("a", None), ("a", b""), ("", b"\xff"), ("é", b"1"), ("a", b"1")]
    for key, value in itertools.product((None, b"", b"\0key"), (None, b"", b"\xffvalue")):
        kafka.send(topic, [value], key=key, timestamp=1_000_000_000_123)
    kafka.send(topic, [b"headed"], headers=headers)
    kafka.send(topic, [b"timeless"], timestamp=-1)
    kafka.send(topic, [random.Random(n).randbytes(NEAR_LIMIT) for n in range(2)] + [b"after"])
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        producer = kafka.producer(compression_type=codec)
        for number in range(50):
            producer.produce(topic, f"{codec} {number} ".encode() * 40, partition=0)
        producer.flush()
    producer = kafka.producer(transactional_id=topic, transaction_timeout_ms=600_000)
    producer.init_transactions()
    for value, end in (
        (b"committed", producer.commit_transaction),
        (b"aborted", producer.abort_transaction),
        (b"open", producer.flush),
    ):
        producer.begin_transaction()
        producer.produce(topic, value, partition=1)
        producer.flush()
        end()
    return producer
