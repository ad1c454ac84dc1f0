"""One site's Kafka, in the terms of each client library."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from ..schemas.config import SiteConfig
from ..schemas.errors import PeerloomError, UsageError
from ..schemas.topics import topic_name
from .refusals import explain_refusal, explain_silence
from .running import read_running
from .security import Security, load_security

CONNECT_SECONDS = 10
NOT_ALLOWED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)

# The clients' own messages stay off the terminal unless the application asks for them.
_LOG = logging.getLogger("peerloom.kafka")
_LOG.addHandler(logging.NullHandler())

T = TypeVar("T")


class Unreachable(PeerloomError):
    """The site's Kafka or its query does not answer."""


class Denied(PeerloomError):
    """Kafka answers, but a password, a certificate or an ACL is wrong. Waiting will not help."""


@dataclass(frozen=True)
class KafkaAccess:
    site: str
    bootstrap: str
    security: Security = field(default_factory=Security, repr=False, compare=False)

    @classmethod
    def of(cls, config: SiteConfig) -> "KafkaAccess":
        bootstrap = config.settings.kafka.bootstrap
        if bootstrap is None:
            running = read_running(config)
            if running is None or running.supervisor.find() is None:
                raise Unreachable(
                    f"site {config.name!r} is not running; start it with `peerloom up`"
                )
            bootstrap = running.bootstrap
        security = load_security(config.settings.kafka, config.resolve)
        security.accepted = config.embedded
        return cls(config.name, bootstrap, security)

    def topic(self, name: str) -> str:
        return topic_name(self.site, name)

    def spark_options(self) -> dict[str, str]:
        options = {"bootstrap.servers": self.bootstrap} | self.security.java
        return {f"kafka.{name}": value for name, value in options.items()}

    def producer(self, **options: Any) -> Producer:
        defaults = {
            "enable.idempotence": True,
            # Puts a key where Java's clients put it.
            "partitioner": "murmur2_random",
            "compression.type": "lz4",
            "linger.ms": 2,
        }
        self._check_once()
        return self._client(Producer, defaults | self.security.confluent | options)

    def consumer(self, **options: Any) -> Consumer:
        defaults = {
            "group.id": self.topic("reader"),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 200,
            "fetch.queue.backoff.ms": 10,
        }
        self._check_once()
        return self._client(Consumer, defaults | self.security.confluent | options)

    @contextmanager
    def admin(self) -> Iterator[Any]:
        """A `KafkaAdminClient`, untyped because the published stubs describe version 2."""
        # Imported here because most commands never need it, and it is slow to load.
        from kafka import KafkaAdminClient, errors

        options = {
            "bootstrap_servers": self.bootstrap.split(","),
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        }
        self._check_once()
        try:
            admin = cast(Any, KafkaAdminClient)(**options | self.security.kafka_python)
        except errors.KafkaConfigurationError as error:
            raise UsageError(f"kafka-python's options: {self.security.redact(error)}") from None
        except errors.KafkaError as error:
            raise self.unreachable() from error
        try:
            yield admin
        except errors.KafkaError as error:
            raise PeerloomError(f"Kafka at {self.bootstrap} refused a request: {error}") from error
        finally:
            admin.close()

    def partitions(self, client: Producer | Consumer, topic: str) -> list[int]:
        name = self.topic(topic)
        try:
            found = client.list_topics(name, CONNECT_SECONDS).topics[name]
        except KafkaException as error:
            raise self.unreachable() from error
        if found.error is not None and found.error.code() in NOT_ALLOWED:
            raise self.not_allowed(f"use topic {name}")
        if found.error is not None:
            raise Unreachable(
                f"cannot read topic {name} ({found.error.str()}); has the site run yet?"
            )
        return list(found.partitions)

    def check(self) -> None:
        """Connect once. The libraries themselves would retry a wrong password in silence."""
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
