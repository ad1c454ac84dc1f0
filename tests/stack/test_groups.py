"""Consumer groups' positions and topics' descriptions, on a real broker."""

import re
import threading

import pytest
from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient
from kafka import KafkaAdminClient, errors

from peerloom.connectors.kafka.access import KafkaAccess, Unreachable
from peerloom.connectors.kafka.groups import Groups
from peerloom.connectors.mirror.cluster import Cluster
from peerloom.deploy.local.ports import LOOPBACK, free_port
from peerloom.schemas import topics
from peerloom.schemas.errors import PeerloomError, Refused
from support.paths import ROOT


def test_positions_are_set_and_read_also_after_a_request_has_failed(client, prefix, monkeypatch):
    def lose_connection(*_):
        raise errors.KafkaConnectionError

    group, place = prefix + "billing", (client.access.topic("commands"), 0)
    with Groups(client.access) as groups:
        groups.commit(group, {place: 1})
        monkeypatch.setattr(KafkaAdminClient, "list_groups", lose_connection)
        with pytest.raises(PeerloomError, match="no Kafka broker answers"):
            groups.names()
        monkeypatch.undo()
        assert group in groups.names()
        unused = prefix + "unused"
        assert groups.offsets([group, unused]) == {group: {place: 1}, unused: {}}
        assert groups.offsets([]) == {}


def test_a_commit_waits_for_a_coordinator(client, prefix, monkeypatch):
    def find_none(*_):
        monkeypatch.undo()
        raise errors.CoordinatorNotAvailableError

    monkeypatch.setattr(KafkaAdminClient, "alter_group_offsets", find_none)
    group, place = prefix + "billing", (client.access.topic("commands"), 0)
    with Groups(client.access) as groups:
        groups.commit(group, {place: 1})
        assert groups.offsets([group]) == {group: {place: 1}}


def test_topics_and_the_cluster_have_the_ids_that_stored_logs_hold(client):
    names = list(map(client.access.topic, topics.ALL_TOPICS))
    with Cluster(client.access) as cluster:
        told = cluster.admin.describe_topics(
            TopicCollection(names), include_authorized_operations=True
        )
        for name, topic in cluster.describe(names).items():
            expected = told[name].result()
            assert topic.id == str(expected.topic_id)
            assert {"READ", "WRITE"} <= topic.rights
        assert cluster.id == cluster.admin.describe_cluster().result().cluster_id
        assert cluster.find("absent") is None


def test_offsets_are_asked_for_only_once_their_leader_is_known(client, monkeypatch):
    there, known, asked = (client.access.topic("commands"), 0), set(), []
    look_up, ask = AdminClient.list_topics, AdminClient.list_offsets

    def list_topics(admin, topic, **options):
        told = look_up(admin, topic, **options)
        known.update((topic, each) for each in told.topics[topic].partitions)
        return told

    def list_offsets(admin, places, **options):
        asked.extend((each.topic, each.partition) in known for each in places)
        return ask(admin, places, **options)

    monkeypatch.setattr(AdminClient, "list_topics", list_topics)
    monkeypatch.setattr(AdminClient, "list_offsets", list_offsets)
    with Cluster(client.access) as cluster:
        first, stable, end = cluster.bounds(*there)
        assert first <= stable <= end
        parts = [("absent", 0), there, (there[0], 999)]
        assert list(cluster.ends(parts, committed=True)) == [there]
        with pytest.raises(Refused, match=r"absent, as Kafka at .* has no such topic"):
            cluster.bounds("absent", 0)
    assert asked == [True] * 4


def test_a_failed_connection_leaves_no_thread_behind(monkeypatch):
    access = KafkaAccess("away", f"{LOOPBACK}:{free_port()}", patience_seconds=1)
    monkeypatch.setattr(KafkaAccess, "_check_once", lambda _: None)
    before = set(threading.enumerate())
    with pytest.raises(Unreachable):
        Groups(access).names()
    assert not [each for each in set(threading.enumerate()) - before if "kafka" in each.name]


def test_nothing_makes_the_requests_that_can_abort_the_process():
    call = re.compile(
        r"\.(list|alter|describe|delete)_consumer_group"
        r"|self\.admin\.(describe_(?!configs)|delete_records)"
    )
    sources = (path for each in ("connectors", "deploy") for path in (ROOT / each).rglob("*.py"))
    assert [path.name for path in sources if call.search(path.read_text("utf-8"))] == []
