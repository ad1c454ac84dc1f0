"""One site's Kafka, in the terms of each client library."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from confluent_kafka import Consumer, Producer

from ..schemas.config import SiteConfig
from ..schemas.errors import PeerloomError
from ..schemas.topics import topic_name
from .running import read_running

CONNECT_SECONDS = 10

# The clients' own messages stay off the terminal unless the application asks for them.
_LOG = logging.getLogger("peerloom.kafka")
_LOG.addHandler(logging.NullHandler())


class Unreachable(PeerloomError):
    """The site's Kafka or its query does not answer."""


@dataclass(frozen=True)
class KafkaAccess:
    site: str
    bootstrap: str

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
        return cls(config.name, bootstrap)

    def topic(self, name: str) -> str:
        return topic_name(self.site, name)

    def spark_options(self) -> dict[str, str]:
        return {"kafka.bootstrap.servers": self.bootstrap}

    def producer(self, **options: Any) -> Producer:
        defaults = {
            "enable.idempotence": True,
            # Puts a key where Java's clients put it.
            "partitioner": "murmur2_random",
            "compression.type": "lz4",
            "linger.ms": 2,
        }
        return Producer(self._confluent_options() | defaults | options)

    def consumer(self, **options: Any) -> Consumer:
        defaults = {
            "group.id": self.topic("reader"),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 200,
            "fetch.queue.backoff.ms": 10,
        }
        return Consumer(self._confluent_options() | defaults | options)

    @contextmanager
    def admin(self) -> Iterator[Any]:
        """A `KafkaAdminClient`, untyped because the published stubs describe version 2."""
        # Imported here because most commands never need it, and it is slow to load.
        from kafka import KafkaAdminClient
        from kafka.errors import KafkaError

        try:
            admin = cast(Any, KafkaAdminClient)(
                bootstrap_servers=self.bootstrap.split(","),
                bootstrap_timeout_ms=CONNECT_SECONDS * 1000,
            )
        except KafkaError as error:
            raise self.unreachable() from error
        try:
            yield admin
        except KafkaError as error:
            raise PeerloomError(f"Kafka at {self.bootstrap} refused a request: {error}") from error
        finally:
            admin.close()

    def unreachable(self) -> Unreachable:
        return Unreachable(f"no Kafka broker answers at {self.bootstrap}")

    def _confluent_options(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.bootstrap,
            "reconnect.backoff.max.ms": 1000,
            "enable.metrics.push": False,
            "logger": _LOG,
        }
