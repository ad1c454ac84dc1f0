"""Creates a site's topics, and checks the settings that its guarantees rest on."""

from typing import Any

from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import InvalidReplicationFactorError, TopicAuthorizationFailedError

from ..schemas import topics
from ..schemas.errors import PeerloomError
from ..schemas.kafka_config import KafkaConfig
from ..schemas.topic_plan import TopicPlan, plan_topics, required_settings
from .kafka import KafkaAccess


def ensure_topics(access: KafkaAccess, config: KafkaConfig) -> list[str]:
    """Returns the names of those that it created."""
    plans = plan_topics(access.site, config)
    with access.admin() as admin:
        existing = set(admin.list_topics())
        missing = [plan for plan in plans if plan.name not in existing]
        kept = [topic for topic in topics.ALL_TOPICS if access.topic(topic) in existing]
        check_settings(access, admin, kept)
        if missing and not config.create_topics:
            raise PeerloomError(
                f"{_listed(missing)} is missing, or hidden from this account; "
                "`peerloom topics plan` lists the topics and ACLs"
            )
        if missing:
            _create(access, admin, missing)
    return [plan.name for plan in missing]


def _create(access: KafkaAccess, admin: Any, plans: list[TopicPlan]) -> None:
    requests = {
        plan.name: {
            "num_partitions": plan.partitions,
            "replication_factor": plan.replication or -1,
            "configs": plan.settings,
        }
        for plan in plans
    }
    try:
        admin.create_topics(requests, wait_for_metadata=True)
    except TopicAuthorizationFailedError:
        raise access.not_allowed(f"see or create {_listed(plans)}") from None
    except InvalidReplicationFactorError:
        raise PeerloomError(
            f"Kafka at {access.bootstrap} has too few brokers for the topics' 'replication'"
        ) from None


def check_settings(access: KafkaAccess, admin: Any, kept: list[str]) -> None:
    resources = [ConfigResource(ConfigResourceType.TOPIC, access.topic(each)) for each in kept]
    found = admin.describe_configs(resources, config_filter="all")["topic"] if kept else {}
    for topic in kept:
        name = access.topic(topic)
        for setting, wanted in required_settings(topic).items():
            # Kafka gives no settings to an account that may not read them.
            if setting not in found.get(name, {}):
                raise access.not_allowed(f"read the settings of topic {name}")
            actual = found[name][setting]["value"]
            if actual != wanted:
                raise PeerloomError(f"topic {name} has {setting}={actual}; set it to {wanted}")


def _listed(plans: list[TopicPlan]) -> str:
    return f"topic {plans[0].name}" + f" (and {len(plans) - 1} more)" * (len(plans) > 1)
