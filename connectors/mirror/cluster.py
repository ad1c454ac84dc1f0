"""A Kafka that holds a source, a copy or a log topic.

`Refused` is trouble that someone must mend, and `Unreachable` trouble that may pass.
"""

# pyright: reportPrivateImportUsage=false

import time
from base64 import b64encode
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from ...schemas.config.site import SiteConfig
from ...schemas.errors import PeerloomError, Refused, quoted
from ..kafka.access import CONNECT_SECONDS, NOT_ALLOWED, KafkaAccess, Unreachable
from ..kafka.groups import Groups
from ..kafka.kept_admin import KeptAdmin
from ..kafka.offset_requests import END, FIRST, STABLE, OffsetRequests, Part
from ..kafka.patience import RETRY_SECONDS
from ..kafka.security import load_security

T = TypeVar("T")

_DENIED = (*NOT_ALLOWED, KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
_REJECTED = (
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError.POLICY_VIOLATION,
    KafkaError.TOPIC_EXCEPTION,
)
# The client leaves some requests without any answer.
ANSWER_SECONDS = CONNECT_SECONDS + 2
_PATIENT: dict[str, Any] = {"request_timeout": CONNECT_SECONDS}


class Topic(NamedTuple):
    name: str
    # Changes when the topic is made anew.
    id: str
    partitions: int
    # Such as READ. None where the brokers do not say.
    rights: frozenset[str] | None


class Bounds(NamedTuple):
    first: int
    # Below `end` while a transaction is open.
    stable: int
    end: int


def cluster_access(config: SiteConfig, name: str | None) -> KafkaAccess:
    """The site's own Kafka, or the one that a `[clusters.NAME]` block describes."""
    if name is None:
        return KafkaAccess.of(config)
    connection = config.settings.clusters.get(name)
    if connection is None or connection.bootstrap is None:
        raise Refused(
            "unknown_cluster",
            f"there is no cluster {quoted(name)}; give its 'bootstrap' in a [clusters.NAME] block "
            f"of {config.path.name}, and start the site again",
        )
    return KafkaAccess(config.name, connection.bootstrap, load_security(connection, config.resolve))


class Cluster(KeptAdmin):
    def __init__(self, access: KafkaAccess) -> None:
        super().__init__(access)
        self.admin: Any = access.confluent_admin()
        self.groups = Groups(access)
        self._offsets = OffsetRequests(access, self.admin)
        self._described: dict[str, Topic] = {}

    @cached_property
    def id(self) -> str:
        with self.connected() as admin:
            return admin.describe_cluster()["cluster_id"]

    def topic_names(self) -> set[str]:
        try:
            return set(self.admin.list_topics(timeout=CONNECT_SECONDS).topics)
        except KafkaException as error:
            raise self.trouble(error.args[0], "list its topics") from None

    def describe(self, names: Iterable[str]) -> dict[str, Topic | Refused]:
        if not (wanted := sorted(set(names))):
            return {}
        with self.connected() as admin:
            answers = admin.describe_topics(wanted)
        found: dict[str, Topic | Refused] = {}
        for told in answers:
            name = told["name"]
            if told["error_code"]:
                trouble = self.trouble(KafkaError(told["error_code"]), f"see topic {name}")
                if not isinstance(trouble, Refused):
                    raise trouble
                found[name] = trouble
                continue
            rights = frozenset(told.get("authorized_operations") or ()) or None
            found[name] = topic = Topic(name, _id_of(told), len(told["partitions"]), rights)
            if self._described.get(name, topic) != topic:
                self._offsets.refresh(name)
            self._described[name] = topic
        return found

    def topic(self, name: str) -> Topic:
        found = self.describe([name])[name]
        if isinstance(found, Refused):
            raise found
        return found

    def find(self, name: str) -> Topic | None:
        try:
            return self.topic(name)
        except Refused as refusal:
            if refusal.code == "no_topic":
                return None
            raise

    def require_right(self, topic: Topic, right: str) -> None:
        if topic.rights is not None and right not in topic.rights:
            raise self._denied(f"{right.lower()} topic {topic.name}")

    def bounds(self, topic: str, partition: int) -> Bounds:
        part, deadline = (topic, partition), time.monotonic() + CONNECT_SECONDS
        # In this order, no answer can be past a later one by more than retention has just taken.
        while not (asked := self._offsets.send([part], FIRST, STABLE, END)):
            self._offsets.refresh(topic)
            # Refuses a topic that is gone or forbidden.
            self.topic(topic)
            if time.monotonic() > deadline:
                raise Unreachable(f"partition {partition} of topic {topic} has no leader")
            time.sleep(RETRY_SECONDS)
        return Bounds(*(self.answer(each, f"read topic {topic}").offset for each in asked[part]))

    def ends(self, parts: Iterable[Part], *, committed: bool) -> dict[Part, int]:
        """Leaves out a partition that does not answer, so that it holds up no other."""
        wanted = set(parts)
        asked = self._offsets.send(wanted, STABLE if committed else END)
        answered = wait([each for (each,) in asked.values()], ANSWER_SECONDS).done
        ends = {
            part: each.result().offset
            for part, (each,) in asked.items()
            if each in answered and not each.exception()
        }
        for topic in {topic for topic, _ in wanted - ends.keys()}:
            self._offsets.refresh(topic)
        return ends

    def settings(self, topic: str) -> dict[str, str]:
        (answer,) = self.admin.describe_configs(
            [ConfigResource("topic", topic)], **_PATIENT
        ).values()
        entries = self.answer(answer, f"read the settings of topic {topic}")
        return {name: entry.value for name, entry in entries.items() if entry.value is not None}

    def create(
        self,
        topic: str,
        partitions: int,
        settings: Mapping[str, str],
        replication: int | None,
        *,
        only_ask: bool = False,
    ) -> None:
        new = NewTopic(topic, partitions, replication or -1, config=dict(settings))
        answers = self.admin.create_topics([new], validate_only=only_ask, **_PATIENT)
        if not _failed_with(answers[topic], KafkaError.TOPIC_ALREADY_EXISTS):
            self.answer(answers[topic], f"create topic {topic}")

    def grow(self, topic: str, partitions: int) -> None:
        answers = self.admin.create_partitions([NewPartitions(topic, partitions)], **_PATIENT)
        # It has them already, and the broker that was asked did not know yet.
        if not _failed_with(answers[topic], KafkaError.INVALID_PARTITIONS):
            self.answer(answers[topic], f"give topic {topic} {partitions} partitions")

    def change(self, topic: str, setting: str, value: str) -> None:
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        (answer,) = self.admin.incremental_alter_configs([resource], **_PATIENT).values()
        self.answer(answer, f"set {setting}={value} on topic {topic}")

    def answer(self, future: Future[T], action: str) -> T:
        try:
            return future.result(ANSWER_SECONDS)
        except TimeoutError:
            raise self.access.unreachable() from None
        except KafkaException as error:
            raise self.trouble(error.args[0], action) from None

    def trouble(self, error: KafkaError, action: str) -> PeerloomError:
        where, cause = self.access.bootstrap, self.access.security.redact(error.str())
        if error.code() in _DENIED:
            return self._denied(action)
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            message = f"cannot {action}, as Kafka at {where} has no such topic; create it first"
            return Refused("no_topic", message)
        if error.code() in _REJECTED:
            message = f"Kafka at {where} refuses to {action} ({cause}); change what it objects to"
            return Refused("kafka_refused", message)
        return Unreachable(f"Kafka at {where} failed to {action} ({cause})")

    def _denied(self, action: str) -> Refused:
        return Refused("not_allowed", str(self.access.not_allowed(action)))


def _id_of(described: Mapping[str, Any]) -> str:
    """As logs and receipts hold it."""
    known = described.get("topic_id")
    return b64encode(UUID(str(known)).bytes if known else bytes(16)).decode().rstrip("=")


def _failed_with(answer: Future[Any], code: int) -> bool:
    error = answer.exception() if wait([answer], ANSWER_SECONDS).done else None
    return isinstance(error, KafkaException) and error.args[0].code() == code
