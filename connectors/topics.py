"""Creates a site's topics, and checks the settings that its guarantees rest on."""

from typing import Any

from kafka.admin import ConfigResource, ConfigResourceType

from ..schemas import topics
from ..schemas.errors import PeerloomError
from ..schemas.kafka_config import KafkaConfig
from .kafka import KafkaAccess

HOUR_MS = 3_600_000


def required_settings(topic: str) -> dict[str, str]:
    if topic == topics.DIRECTORY:
        return {"cleanup.policy": "compact"}
    if topic in (topics.COMMANDS, *topics.TRAFFIC_TOPICS):
        # The broker's time goes into signed messages, and must be the same at every reading.
        return {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"}
    return {"cleanup.policy": "delete"}


def topic_plan(topic: str, config: KafkaConfig) -> dict[str, Any]:
    settings = {"retention.ms": str(config.retention_hours * HOUR_MS)}
    if topic == topics.DIRECTORY:
        # Only closed segments are compacted, and every listing reads the whole topic.
        settings = {"segment.bytes": str(16 << 20), "segment.ms": str(HOUR_MS)}
    # Commands have an order only within one partition.
    single = topic in (topics.COMMANDS, topics.TICK)
    return {
        "num_partitions": 1 if single else config.partitions,
        "replication_factor": config.replication or -1,
        "configs": settings | required_settings(topic),
    }


def ensure_topics(access: KafkaAccess, config: KafkaConfig) -> None:
    with access.admin() as admin:
        existing = set(admin.list_topics())
        missing = {
            access.topic(topic): topic_plan(topic, config)
            for topic in topics.ALL_TOPICS
            if access.topic(topic) not in existing
        }
        if missing:
            admin.create_topics(missing, wait_for_metadata=True)
        kept = [topic for topic in topics.ALL_TOPICS if access.topic(topic) in existing]
        resources = [ConfigResource(ConfigResourceType.TOPIC, access.topic(each)) for each in kept]
        found = admin.describe_configs(resources, config_filter="all")["topic"] if kept else {}
    for topic in kept:
        for name, wanted in required_settings(topic).items():
            actual = found[access.topic(topic)][name]["value"]
            if actual != wanted:
                raise PeerloomError(
                    f"topic {access.topic(topic)} has {name}={actual}; set it to {wanted}"
                )
