"""Which records each of a site's topics holds now."""

from typing import NamedTuple

from kafka.admin import OffsetSpec  # pyright: ignore[reportAttributeAccessIssue]
from kafka.structs import TopicPartition

from ..schemas import topics
from .kafka import KafkaAccess


class Extent(NamedTuple):
    # Changes when a topic is deleted and made again.
    id: str
    # By partition: the first offset that is kept, and the next one to be written.
    bounds: dict[int, tuple[int, int]]


def read_extents(access: KafkaAccess) -> dict[str, Extent]:
    """By full topic name."""
    with access.admin() as admin:
        found = admin.describe_topics([access.topic(topic) for topic in topics.ALL_TOPICS])
        places = [
            TopicPartition(topic["name"], partition["partition_index"])
            for topic in found
            for partition in topic["partitions"]
        ]
        first, end = (
            admin.list_partition_offsets(dict.fromkeys(places, spec))
            for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
    extents = {topic["name"]: Extent(str(topic.get("topic_id")), {}) for topic in found}
    for place in places:
        extents[place.topic].bounds[place.partition] = (first[place].offset, end[place].offset)
    return extents
