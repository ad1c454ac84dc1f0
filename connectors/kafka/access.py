"""One site's Kafka, in the terms of each client library."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from ...schemas.config.site import SiteConfig
from ...schemas.config.topic_plan import LEAST_TOPIC_BYTES
from ...schemas.errors import PeerloomError, UsageError
from ...schemas.limits import RECORD_BYTES
from ...schemas.topics import topic_name
from ..running import read_alive
from .errors import Denied as Denied
from .errors import Unreachable as Unreachable
from .refusals import explain_refusal, explain_silence
from .security import Security, load_security

CONNECT_SECONDS = 10
# A site's own broker is known to run, so its silence only means that the machine is busy.
EMBEDDED_SECONDS = 60
NOT_ALLOWED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_NO_LEADER = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
# Under Java's names and librdkafka's. A batch that a topic refuses is refused at every retry.
_SIZE_BOUNDS = (
    ("batch.size", min, RECORD_BYTES),
    ("max.request.size", max, LEAST_TOPIC_BYTES),
    ("buffer.memory", max, LEAST_TOPIC_BYTES),
    ("message.max.bytes", max, LEAST_TOPIC_BYTES),
)

# The clients' own messages stay off the terminal unless the application asks for them.
_LOG = logging.getLogger("peerloom.kafka")
_LOG.addHandler(logging.NullHandler())

T = TypeVar("T")


@dataclass(frozen=True)
class KafkaAccess:
    site: str
    bootstrap: str
    security: Security = field(default_factory=Security, repr=False, compare=False)
    # How long a request waits for its answer.
    patience_seconds: int = field(default=CONNECT_SECONDS, repr=False, compare=False)

    @classmethod
    def of(cls, config: SiteConfig) -> "KafkaAccess":
        bootstrap = config.settings.kafka.bootstrap
        if bootstrap is None:
            if (running := read_alive(config)) is None:
                raise Unreachable(
                    f"site {config.name!r} is not running; start it with `peerloom up`"
                )
            bootstrap = running.bootstrap
        security = load_security(config.settings.kafka, config.resolve)
        security.accepted = config.embedded
        patience = EMBEDDED_SECONDS if config.embedded else CONNECT_SECONDS
        return cls(config.name, bootstrap, security, patience)

    def topic(self, name: str) -> str:
        return topic_name(self.site, name)

    def spark_options(self) -> dict[str, str]:
        options = {"bootstrap.servers": self.bootstrap} | _fitted(self.security.java)
        prefixed = {f"kafka.{name}": value for name, value in options.items()}
        return prefixed | self.security.spark_source

    def producer(self, **options: Any) -> Producer:
        defaults = {
            "enable.idempotence": True,
            # Puts a key where Java's clients put it.
            "partitioner": "murmur2_random",
            "compression.type": "lz4",
            "linger.ms": 2,
            "batch.size": RECORD_BYTES,
            # A record that ran out of time in an outage would be missing before later ones.
            "message.timeout.ms": 0,
        }
        self._check_once()
        return self._client(Producer, defaults | _fitted(self.security.confluent) | options)

    def consumer(self, **options: Any) -> Consumer:
        defaults = {
            "group.id": self.topic("reader"),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 200,
            "fetch.queue.backoff.ms": 10,
        }
        self._check_once()
        # What an aborted transaction wrote was withdrawn, whatever the configuration says.
        committed = {"isolation.level": "read_committed"}
        return self._client(Consumer, defaults | self.security.confluent | committed | options)

    def confluent_admin(self) -> Any:
        """An `AdminClient`, which executors can make from `security.confluent` alone.

        To describe topics or the cluster, and for consumer groups, use `KeptAdmin`. For
        partitions' offsets use `OffsetRequests`.
        """
        from confluent_kafka.admin import AdminClient

        self._check_once()
        return self._client(AdminClient, self.security.confluent)

    @contextmanager
    def admin(self) -> Iterator[Any]:
        """A `KafkaAdminClient`, untyped because the published stubs describe version 2."""
        # Imported here because most commands never need it, and it is slow to load.
        from kafka import KafkaAdminClient, errors

        connections: list[Any] = []
        admin_type = cast(Any, KafkaAdminClient)

        def connect(**settings: Any) -> Any:
            connections.append(admin_type.DEFAULT_CONFIG["kafka_client"](**settings))
            return connections[-1]

        options = {
            "kafka_client": connect,
            "bootstrap_servers": self.bootstrap.split(","),
            "bootstrap_timeout_ms": self.patience_seconds * 1000,
            "request_timeout_ms": max(self.patience_seconds, 30) * 1000,
            "reconnect_backoff_max_ms": 1000,
        }
        self._check_once()
        try:
            admin = admin_type(**options | self.security.kafka_python)
        except errors.KafkaConfigurationError as error:
            raise UsageError(f"kafka-python's options: {self.security.redact(error)}") from None
        except errors.KafkaError as error:
            # An admin client that fails to start leaves its thread and sockets behind.
            for connection in connections:
                connection.close()
            raise self.unreachable() from error
        try:
            yield admin
        except (
            errors.KafkaConnectionError,
            errors.KafkaTimeoutError,
            errors.RequestTimedOutError,
        ) as error:
            raise self.unreachable() from error
        except errors.KafkaError as error:
            kind = Unreachable if error.retriable else PeerloomError
            raise kind(f"Kafka at {self.bootstrap} refused a request: {error}") from error
        finally:
            admin.close()

    def partitions(self, client: Producer | Consumer, topic: str) -> list[int]:
        name = self.topic(topic)
        try:
            found = client.list_topics(name, self.patience_seconds).topics[name]
        except KafkaException as error:
            raise self.unreachable() from error
        if found.error is not None and found.error.code() in NOT_ALLOWED:
            raise self.not_allowed(f"use topic {name}")
        if found.error is not None:
            raise Unreachable(
                f"cannot read topic {name} ({found.error.str()}); has the site run yet?"
            )
        return list(found.partitions)

    def bounds(self, consumer: Consumer, topic: str) -> dict[int, tuple[int, int]]:
        """By partition: the first offset, and the end, which an open transaction holds back."""
        return {
            partition: self.watermarks(consumer, TopicPartition(self.topic(topic), partition))
            for partition in self.partitions(consumer, topic)
        }

    def watermarks(self, consumer: Consumer, place: TopicPartition) -> tuple[int, int]:
        """Waits out the moment in which a partition is new, or changes its leader."""
        deadline = time.monotonic() + self.patience_seconds
        while True:
            try:
                return consumer.get_watermark_offsets(place, self.patience_seconds)
            except KafkaException as error:
                if error.args[0].code() not in _NO_LEADER or time.monotonic() > deadline:
                    raise self.unreachable() from error
            time.sleep(0.1)

    def check(self) -> None:
        """Connect once. The libraries themselves would retry a wrong password in silence."""
        if self.security.tokens:
            self.security.tokens.renew()
        if failure := self._probe():
            raise failure
        self.security.accepted = True

    def unreachable(self) -> Unreachable:
        return Unreachable(f"no Kafka broker answers at {self.bootstrap}")

    def not_allowed(self, action: str) -> Denied:
        who = f"user {self.security.username!r}" if self.security.username else "this account"
        return Denied(f"{who} may not {action}; `peerloom topics plan` lists the ACLs")

    def _probe(self) -> PeerloomError | None:
        """Raising here would keep the client alive, and reconnecting, in the traceback."""
        errors: list[KafkaError] = []
        probe = self._client(Producer, self.security.confluent | {"error_cb": errors.append})
        deadline = time.monotonic() + CONNECT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                probe.list_topics(self.topic("commands"), 1)
                return None
            probe.poll(0)
            while errors:
                if cause := explain_refusal(errors.pop(0), self.security):
                    return Denied(f"Kafka at {self.bootstrap} {cause}")
        return Unreachable(f"{self.unreachable()}{explain_silence(self.bootstrap, self.security)}")

    def _check_once(self) -> None:
        if not self.security.accepted:
            self.check()

    def _client(self, kind: Callable[[dict[str, Any]], T], options: dict[str, Any]) -> T:
        common = {
            "bootstrap.servers": self.bootstrap,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "logger": _LOG,
        }
        try:
            return kind(common | options)
        except KafkaException as error:
            cause = self.security.redact(error.args[0].str())
            raise UsageError(f"confluent-kafka's options: {cause}") from None


def _fitted(options: dict[str, Any]) -> dict[str, Any]:
    """A producer's options, changed so that any record passes it and any batch passes a topic."""
    fitted = dict(options)
    for name, choose, bound in _SIZE_BOUNDS:
        if (size := str(options.get(name)).strip()).isdecimal():
            fitted[name] = str(choose(int(size), bound))
    return fitted
