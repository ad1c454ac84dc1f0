"""Which records each of a site's topics holds now."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import IsolationLevel  # pyright: ignore[reportAttributeAccessIssue]
from kafka.admin import OffsetSpec  # pyright: ignore[reportAttributeAccessIssue]
from kafka.structs import TopicPartition

from .access import KafkaAccess
from .topics import topics_in_use

# What brokers without topic ids give. An upgrade may later give their topics one.
NO_ID = str(None)


class Extent(NamedTuple):
    # Changes when a topic is deleted and made again.
    id: str
    # By partition: the first offset that is kept, and the next one to be written.
    bounds: dict[int, tuple[int, int]]
    # For a partition with an open transaction: where that begins, and readers must wait.
    open_from: Mapping[int, int] = {}

    def was_made_anew(self, known_id: str) -> bool:
        return was_made_anew(known_id, self.id)


def was_made_anew(known_id: str, present_id: str) -> bool:
    return known_id != present_id and NO_ID not in (known_id, present_id)


def id_in(described: Mapping[str, Any]) -> str:
    return str(described.get("topic_id"))


def read_extents(access: KafkaAccess) -> dict[str, Extent]:
    """By full topic name."""
    with access.admin() as admin:
        found = admin.describe_topics(list(map(access.topic, topics_in_use(access, admin))))
        places = [
            TopicPartition(topic["name"], partition["partition_index"])
            for topic in found
            for partition in topic["partitions"]
        ]
        first, end = (
            admin.list_partition_offsets(dict.fromkeys(places, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        # Asked for last, so that only a transaction can leave it short of the end.
        stable = admin.list_partition_offsets(
            dict.fromkeys(places, OffsetSpec.LATEST), IsolationLevel.READ_COMMITTED
        )

    def extent(topic: dict[str, Any]) -> Extent:
        own = [place for place in places if place.topic == topic["name"]]
        return Extent(
            id_in(topic),
            {place.partition: (first[place].offset, end[place].offset) for place in own},
            {p.partition: stable[p].offset for p in own if stable[p].offset < end[p].offset},
        )

    return {topic["name"]: extent(topic) for topic in found}
