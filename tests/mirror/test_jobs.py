"""The planner and its jobs on a real broker, with the real host and no Spark."""

import itertools
import pickle
import random
import threading

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, TopicPartition, Uuid
from msgspec import structs
from nacl.signing import SigningKey

from peerloom.connectors.mirror import cutter, writer
from peerloom.connectors.mirror.chain import LogName
from peerloom.connectors.mirror.cluster import Cluster, Topic
from peerloom.connectors.mirror.jobs import RecallJob, WriteJob
from peerloom.connectors.mirror.offsets import apply_positions, translate_positions
from peerloom.connectors.mirror.reader import RangeReader
from peerloom.connectors.mirror.recalls import recall
from peerloom.connectors.mirror.receipts import Receipts
from peerloom.connectors.mirror.rounds import do_round
from peerloom.deploy.jvm.jars import classpath
from peerloom.deploy.local.broker import Broker
from peerloom.deploy.local.ports import free_port
from peerloom.schemas.config.topic_plan import Acl, plan_acls
from peerloom.schemas.errors import Refused
from peerloom.schemas.mirror.entries import Span, read_entry, sign_entry
from peerloom.schemas.mirror.names import CUTS, carrier_name
from peerloom.schemas.mirror.receipts import (
    RECEIPT_SETTINGS,
    Gap,
    pack_offsets,
    receipts_topic,
    sign_receipt,
)
from peerloom.schemas.mirror.records import pack_block
from peerloom.schemas.mirror.reports import open_report
from peerloom.schemas.mirror.summary import Recall, Tip
from peerloom.schemas.names import SITE_PEER
from support.mirrors import HandSite, Kafka, Mirror, send_every_kind
from support.secured import PASSWORD, write_site
from support.stack import eventually

pytestmark = pytest.mark.stack
_numbers = itertools.count()
EVERY_RIGHT = [
    {"resource": kind, "name": "*", "pattern": "literal", "operations": ["All"]}
    for kind in ("topic", "group", "transactional_id")
]


@pytest.fixture
def site(secured, tmp_path):
    """Its cluster `guarded` is the same broker, for an account with few rights, and
    `mutual` is that broker behind a client certificate."""
    name = f"s{next(_numbers)}"
    own = {"bootstrap": secured.broker.bootstrap}
    clusters = {"guarded": secured.connection(name), "mutual": secured.connection(None, "mutual")}
    site = HandSite(write_site(tmp_path / "peerloom.toml", site=name, kafka=own, clusters=clusters))
    yield site
    site.close()


@pytest.fixture
def new_mirror(site, kafka):
    def make(partitions=1, **settings):
        topic = kafka.create(f"t{next(_numbers)}", partitions, **settings)
        return Mirror(site.client, kafka, topic)

    return make


def numbered(first, end):
    return [b"%d" % number for number in range(first, end)]


def signed(mirror):
    return [log.tip.span and log.tip.span.reached for log in mirror.summary.logs]


def refusal(mirror, op, **fields):
    with pytest.raises(Refused) as raised:
        mirror.call(op, **fields)
    return raised.value


def test_a_copy_equals_its_source_and_follows_added_partitions(new_mirror, kafka):
    mirror = new_mirror(3, retention_ms=-1)
    transaction = send_every_kind(kafka, mirror.topic)
    mirror.start().await_copied()
    assert kafka.values(mirror.into, 1) == [b"committed"]
    transaction.commit_transaction()
    kafka.cluster.grow(mirror.topic, 4)
    kafka.await_leaders([mirror.topic], 4)
    kafka.send(mirror.topic, [b"late"], 3)
    mirror.await_copied()
    for partition in range(4):
        assert kafka.records(mirror.into, partition) == kafka.records(mirror.topic, partition)
    assert kafka.cluster.settings(mirror.into)["retention.ms"] == "-1"
    verdict = mirror.verify()
    assert verdict.fault is None
    assert [each.verified for each in verdict.partitions] == [214, 2, 0, 1]


def test_lost_cuts_repeated_rounds_and_restarts_leave_each_record_once(
    site, new_mirror, kafka, monkeypatch
):
    monkeypatch.setattr(cutter, "BLOCK_RECORDS", 7)
    monkeypatch.setattr(writer, "JOB_RECORDS", 50)
    dice, lost = random.Random(1), iter([False] * 8 + [True] + [False] * 9 + [True])

    def run_twice_or_fail(round_):
        rival = threading.Thread(target=do_round, args=(round_,))
        rival.start()
        result = do_round(round_)
        rival.join()
        if dice.random() < 0.2:
            raise RuntimeError("the executor was lost")
        return result

    mirror = new_mirror().start()
    mirror.await_copied()
    site.run_round = run_twice_or_fail
    site.loses = lambda topic, _: topic == CUTS and next(lost, False)
    kafka.send(mirror.topic, numbered(0, 200))
    eventually(lambda: mirror.summary.logs[0].misses, "a miss")
    site.planner.stop()
    site.start_planner()
    kafka.send(mirror.topic, numbered(200, 300))
    mirror.await_copied()
    assert kafka.values(mirror.into) == numbered(0, 300)
    assert mirror.verify().fault is None


def test_a_writer_that_dies_before_its_commit_leaves_nothing(new_mirror, kafka, monkeypatch):
    mirror, deaths = new_mirror().start(), []
    mirror.await_copied()
    commit = writer._Transaction.commit

    def die_once(self, records, receipt, topic):
        if deaths:
            return commit(self, records, receipt, topic)
        deaths.append(self)
        self._producer.begin_transaction()
        self._producer.produce(topic, b"never", partition=0)
        self._producer.produce(mirror.into, records[0][3], partition=0)
        self._producer.flush()
        raise writer.Unreachable("killed")

    monkeypatch.setattr(writer._Transaction, "commit", die_once)
    kafka.send(mirror.topic, numbered(0, 5))
    mirror.await_copied()
    assert deaths and kafka.values(mirror.into) == numbered(0, 5)
    assert mirror.verify().partitions[0].verified == 5


def test_bad_commands_are_refused_with_their_remedy(site, new_mirror, kafka):
    assert "create it" in refusal(Mirror(site.client, kafka, "absent"), "publish").message
    assert refusal(Mirror(site.client, kafka, site.access.topic("cuts")), "publish").code == "loop"
    mirror, used = new_mirror(), new_mirror()
    assert "[clusters.NAME]" in refusal(mirror, "publish", cluster="none").message
    mirror.call("publish")
    eventually(lambda: mirror.summary.source)
    kafka.send(used.topic, [b"other"])
    for code, into in (
        ("loop", mirror.topic),
        ("copy_not_empty", used.topic),
        ("copy_too_small", new_mirror(max_message_bytes=5000).topic),
        ("copy_unfit", new_mirror(message_timestamp_type="LogAppendTime").topic),
        ("reserved_topic", site.access.topic("commands")),
    ):
        refused = refusal(mirror, "subscribe", into=into)
        assert refused.code == code and into in refused.message
    mirror.call("subscribe")
    mirror.await_copied()
    second = Mirror(site.client, kafka, mirror.into)
    second.call("publish")
    eventually(lambda: second.summary.source)
    assert refusal(second, "subscribe", into=mirror.topic).code == "loop"


def test_subscribing_passes_while_the_origin_is_out_of_reach(site):
    command = {"op": "mirror.subscribe", "mirror": "far/orders", "site_key": site.keys.site_key}
    assert site.client.call(command)["into"] == "far.orders"


def test_the_planned_acls_suffice_and_no_task_shows_the_password(site, secured, new_mirror, kafka):
    def allow(*acls):
        secured.add_user(site.config.name, [structs.asdict(each) for each in acls])

    mirror, pickles = new_mirror(), []
    site.run_round = lambda round_: pickles.append(pickle.dumps(round_)) or do_round(round_)
    allow(*plan_acls(site.config.name, site.config.settings.kafka)["mirrors"])
    refused = refusal(mirror, "publish", cluster="guarded")
    assert refused.code == "not_allowed" and mirror.topic in refused.message
    reads = ["Read", "DescribeConfigs"]
    allow(Acl("topic", mirror.topic, "literal", reads))
    mirror.call("publish", cluster="guarded")
    assert refusal(mirror, "subscribe", cluster="guarded").code == "not_allowed"
    allow(Acl("topic", mirror.into, "literal", [*reads, "Write", "Create", "Alter"]))
    mirror.call("subscribe", cluster="guarded")
    kafka.send(mirror.topic, numbered(0, 3))
    mirror.await_copied()
    kafka.send_at_time_zero(mirror.topic)
    mirror.await_copied()
    assert mirror.verify().partitions[0].verified == 4
    assert not any(PASSWORD[:7].encode() in each for each in pickles)


def test_a_record_too_large_for_the_copy_stops_it_until_the_limit_is_raised(new_mirror, kafka):
    mirror = new_mirror(2, max_message_bytes=10_000).start()
    kafka.send(mirror.topic, [b"small"])
    mirror.await_copied()
    kafka.cluster.change(mirror.topic, "max.message.bytes", "100000")
    eventually(lambda: kafka.cluster.settings(mirror.topic)["max.message.bytes"] == "100000")
    kafka.send(mirror.topic, [random.Random(0).randbytes(50_000)])
    assert "raise its max.message.bytes" in mirror.await_stop("write", 0).message
    kafka.send(mirror.topic, [b"goes on"], 1)
    mirror.await_copied(1)
    kafka.cluster.change(mirror.into, "max.message.bytes", "100000")
    mirror.await_copied()
    mirror.await_no_stop()
    assert kafka.records(mirror.into) == kafka.records(mirror.topic)


def test_entries_gone_from_the_log_topic_stop_the_writer_until_skipped(new_mirror, kafka):
    mirror = new_mirror()
    mirror.call("publish")
    for first in (0, 3):
        kafka.send(mirror.topic, numbered(first, first + 3))
        eventually(lambda end=first + 3: signed(mirror) == [end])
    last = eventually(
        lambda: [
            each
            for each in kafka.messages(mirror.log_topic)
            if read_entry(each.value()).header.span.first == 3
        ]
    )
    kafka.expire(mirror.log_topic, 0, last[0].offset())
    mirror.call("subscribe")
    stop = mirror.await_stop("write", 0)
    assert (stop.code, stop.first, stop.next) == ("log_expired", 0, 3)
    mirror.call("skip")
    mirror.await_copied()
    mirror.await_no_stop()
    assert kafka.values(mirror.into) == numbered(3, 6)
    (verdict,) = mirror.verify().partitions
    assert (verdict.verified, verdict.gaps, verdict.fault) == (3, [Gap("lost", 0, 3)], None)


def test_a_pattern_publishes_later_topics_but_no_copy_or_removed_mirror(site, kafka):
    name = site.config.name
    removed = Mirror(site.client, kafka, kafka.create(f"{name}-removed")).start()
    removed.await_copied()
    removed.call("remove")
    site.client.call({"op": "mirror.publish_pattern", "pattern": f"__.*|{name}\\b.*"})
    later = Mirror(site.client, kafka, kafka.create(f"{name}-z"))
    eventually(lambda: later.summary and later.summary.publication, "the later topic")
    parts = [each.protocols.get("mirror", {}) for each in site.client.directory().values()]
    assert {each["mirror"] for each in parts if "mirror" in each} == {removed.name, later.name}
    assert removed.summary.publication is None


def test_subscribing_again_carries_on_in_the_same_copy(new_mirror, kafka):
    mirror = new_mirror().start()
    kafka.send(mirror.topic, numbered(0, 3))
    mirror.await_copied()
    mirror.call("remove")
    kafka.send(mirror.topic, numbered(3, 6))
    mirror.start().await_copied()
    assert kafka.values(mirror.into) == numbered(0, 6)


def test_a_group_fails_over_to_the_very_record_that_it_would_read_next(new_mirror, kafka):
    mirror = new_mirror(2).start()
    producer = kafka.producer(transactional_id=mirror.topic)
    producer.init_transactions()
    for first in (0, 3, 6):
        producer.begin_transaction()
        for value in numbered(first, first + 3):
            producer.produce(mirror.topic, value, partition=0)
        producer.flush()
        (producer.abort_transaction if first == 3 else producer.commit_transaction)()
    eventually(lambda: kafka.cluster.bounds(mirror.topic, 0).stable == 12)
    mirror.await_copied()
    group, copy = mirror.topic, mirror.copy
    places = [TopicPartition(mirror.topic, 0, 9), TopicPartition(mirror.topic, 1, 0)]
    request = ConsumerGroupTopicPartitions(group, places)
    kafka.admin.alter_consumer_group_offsets([request])[group].result()

    def sent_positions():
        try:
            return mirror.call("positions", group=group)
        except Refused:
            return None

    sent = eventually(sent_positions, "the group's positions")
    source = kafka.messages(mirror.topic)
    for offset in range(14):
        (found,) = translate_positions(copy, sent | {"positions": {"0": offset}})
        rest = [each.value() for each in kafka.messages(mirror.into, 0, found.offset)]
        assert rest == [each.value() for each in source if each.offset() >= offset]
        assert found.exact == (offset <= 12)
    positions = translate_positions(copy, sent)
    apply_positions(copy, group, positions)
    consumer = Consumer(kafka.options | {"group.id": group})
    consumer.subscribe([mirror.into])
    assert consumer.poll(60).value() == b"7"
    with pytest.raises(Refused, match="stop them"):
        apply_positions(copy, group, positions)
    consumer.close()


class Planted:
    """A log topic and a copy that the test fills and drives by itself."""

    def __init__(self, site, kafka, blocks):
        self.site, self.kafka = site, kafka
        self.log = LogName(site.config.name, site.keys.site_key, "far/topic", site.keys.site_key, 0)
        self.into = kafka.create(f"{site.config.name}-copy", retention_ms=-1)
        kafka.create(self.log.topic)
        kafka.create(site.access.topic(receipts_topic(self.into)), **RECEIPT_SETTINGS)
        self.entries, after = {}, (0, None)
        for n in range(blocks):
            body, key = (
                pack_block([(n, 5, None, b"%d" % n, None)]),
                site.keys.signing_key(SITE_PEER),
            )
            entry = sign_entry(key, "far/topic", 0, after, Span(n, n + 1, "id"), body)
            self.entries[n + 1], after = entry, (n + 1, entry.id)
        self.home = Cluster(site.access)

    def plant(self, *sequences):
        self.kafka.send(self.log.topic, [self.entries[each].encoded for each in sequences])

    def write(self, jumps=None):
        job = WriteJob(self.log, None, self.into, Tip(), Tip(), jumps or {}, None)
        return writer.write(job, self.home, self.home, self.site.keys)

    def recall(self, sequence, max_bytes=1 << 20):
        cuts = self.site.access.topic(CUTS)
        start = self.home.bounds(cuts, 0).end
        recall(
            RecallJob(self.log, None, Recall(1, 0, sequence, max_bytes)), self.home, self.site.keys
        )
        sealed = self.kafka.messages(cuts, 0, start)
        told = [open_report(m.value(), self.site.keys, carrier_name("far/topic")) for m in sealed]
        assert [each.is_last for each in told] == [False] * (len(told) - 1) + [True]
        return [each.entry and read_entry(each.entry).header.sequence for each in told]


def test_late_repeated_and_altered_entries_are_not_taken_for_a_gap(site, kafka):
    log = Planted(site, kafka, 9)
    log.plant(1, 2, 4)
    kafka.send(log.log.topic, [log.entries[3].encoded[:-1] + b"!", b"junk", None])
    assert [log.write().written.sequence, log.write().stop] == [2, None]
    log.plant(2, 3, 4, 8, 9)
    assert [log.write().written.sequence, log.write().written.sequence] == [4, 4]
    assert [log.write({4: 8}).written.sequence, log.write({4: 8}).written.sequence] == [7, 9]
    assert kafka.values(log.into) == [*numbered(0, 4), *numbered(7, 9)]


def test_a_recall_finds_its_entries_among_repeats_and_says_which_are_gone(site, kafka):
    site.loses = lambda *_: True
    log = Planted(site, kafka, 30)
    log.plant(*range(1, 9), *range(3, 13), *range(20, 31))
    kafka.expire(log.log.topic, 0, 1)
    assert log.recall(7) == [*range(7, 13)]
    assert log.recall(10, max_bytes=1) == [10]
    assert log.recall(29) == [29, 30]
    assert [log.recall(1), log.recall(15), log.recall(31)] == [[2], [20], [None]]


def test_a_late_repeat_does_not_make_a_recall_call_an_entry_gone(site, kafka):
    site.loses = lambda *_: True
    log = Planted(site, kafka, 11)
    log.plant(*range(1, 7), 1, 7, 8, 9, 2, 3, 4, 10, 11)
    assert log.recall(7) == [*range(7, 12)]


@pytest.mark.parametrize("kind", ["changed", "missing", "foreign"])
def test_verify_names_the_first_record_that_is_not_as_signed(kind, new_mirror, kafka, monkeypatch):
    commit = writer._Transaction.commit

    def spoil(self, records, receipt, topic):
        if records and kind == "changed":
            records[2] = (*records[2][:4], [("added", b"")])
        if records and kind == "missing":
            records = records[:2]
        commit(self, records, receipt, topic)

    monkeypatch.setattr(writer._Transaction, "commit", spoil)
    mirror = new_mirror()
    kafka.send(mirror.topic, numbered(0, 3))
    mirror.start().await_copied()
    if kind == "foreign":
        eventually(lambda: kafka.cluster.bounds(mirror.into, 0).stable == 4)
        kafka.send(mirror.into, [b"foreign"])
    fault = mirror.verify().fault
    assert (fault.kind, fault.offset) == (kind, 4 if kind == "foreign" else 2)
    assert mirror.into in fault.message


def test_a_timestamp_of_zero_is_copied_exactly_among_all_other_records(secured, new_mirror, kafka):
    secured.add_user("CN=client", EVERY_RIGHT)
    mirror = new_mirror(2, retention_ms=-1)
    kafka.send_at_time_zero(mirror.topic)
    send_every_kind(kafka, mirror.topic).abort_transaction()
    mirror.call("publish")
    mirror.call("subscribe", cluster="mutual")
    mirror.await_copied()
    kafka.send(mirror.topic, [b"usual"])
    mirror.await_copied()
    copied = kafka.records(mirror.into)
    assert copied == kafka.records(mirror.topic) and copied[0] == (None, b"zero", None, 0)
    verdict = mirror.verify()
    assert (verdict.fault, verdict.partitions[0].verified) == (None, len(copied))


def test_topics_that_gain_their_first_id_carry_on_and_are_known_by_it_from_then_on(
    new_mirror, kafka, monkeypatch
):
    mirror, describe = new_mirror(), Cluster.describe

    def describe_without_ids(self, names):
        found, none = describe(self, names), str(Uuid(0, 0))
        return {k: v._replace(id=none) if isinstance(v, Topic) else v for k, v in found.items()}

    with monkeypatch.context() as before_the_upgrade:
        before_the_upgrade.setattr(Cluster, "describe", describe_without_ids)
        kafka.send(mirror.topic, numbered(0, 2))
        mirror.start().await_copied()
    eventually(lambda: mirror.summary.source.gained_id, "the id")
    kafka.send(mirror.topic, numbered(2, 4))
    mirror.await_copied()
    assert mirror.verify().partitions[0].verified == 4
    assert mirror.client.mirror_status(mirror.name)["state"] == "caught_up"
    mirror.pause()
    kafka.delete(mirror.topic)
    kafka.send(kafka.create(mirror.topic), numbered(0, 9))
    mirror.call("resume")
    assert mirror.await_stop("read", 0).code == "source_remade"


def test_a_receipt_that_the_site_did_not_sign_cannot_pass_a_record_off_as_unproven(
    new_mirror, kafka
):
    mirror = new_mirror()
    kafka.send(mirror.topic, [b"true"])
    mirror.start().await_copied()
    eventually(lambda: kafka.cluster.bounds(mirror.into, 0).stable == 2, "the marker")
    mirror.pause()
    copy = mirror.copy
    receipts = Receipts(copy.target, copy.log(0), copy.topic)
    with RangeReader(copy.target) as reader:
        *_, last = receipts.all(reader)
    claims = {"log_id": "expired", "copy_first": 2, "copy_next": 3, "offsets": pack_offsets([1])}
    forged = structs.replace(last, start=last.end, **claims)
    kafka.send(mirror.into, [b"false"])
    kafka.send(receipts.topic, [sign_receipt(forged, 0, SigningKey(bytes(32)))])
    verdict = mirror.verify()
    assert (verdict.fault.kind, verdict.fault.offset) == ("foreign", 2)
    mirror.call("resume")
    assert mirror.await_stop("write", 0).code == "foreign_write"


def test_verify_counts_what_retention_has_put_beyond_checking(new_mirror, kafka):
    mirror = new_mirror().start()
    for first in (0, 4):
        logged = first and kafka.cluster.bounds(mirror.log_topic, 0).end
        kafka.send(mirror.topic, numbered(first, first + 4))
        mirror.await_copied()
    kafka.expire(mirror.log_topic, 0, logged)
    kafka.expire(mirror.into, 0, 1)
    (verdict,) = mirror.verify().partitions
    assert (verdict.expired, verdict.unproven, verdict.verified, verdict.fault) == (1, 3, 4, None)


@pytest.mark.slow
def test_mirrors_carry_on_after_the_broker_of_their_source_was_away(site, kafka, tmp_path):
    broker = Broker(
        tmp_path / "far", classpath(site.config, "broker"), free_port(), tmp_path / "log"
    )
    clusters = site.config.settings.clusters
    clusters["far"] = type(clusters["guarded"])(bootstrap=broker.bootstrap)
    broker.start()
    try:
        broker.wait_until_listening()
        far = Kafka(broker.bootstrap)
        mirror = Mirror(site.client, far, far.create("away"))
        mirror.call("publish", cluster="far")
        mirror.call("subscribe")
        far.send("away", numbered(0, 3))
        mirror.await_copied()
        broker.stop(gently=False)
        assert broker.bootstrap in mirror.await_stop("read").message
        broker.start()
        far.send("away", numbered(3, 6))
        # The test's own client still knows the leader's old epoch.
        far.await_leaders(["away"], 1)
        mirror.await_copied()
        mirror.await_no_stop()
    finally:
        broker.stop(gently=False)
    assert kafka.values(mirror.into) == numbered(0, 6)
