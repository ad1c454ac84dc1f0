"""The one query of a site: Kafka, routing, the stateful step, and Kafka again."""

import sys
import time
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from ..schemas import topics
from ..schemas.config.site import SiteConfig
from ..schemas.limits import RECORD_BYTES
from .checkpoint import PARTITIONS_SETTING, Checkpoint, Label
from .migration import migrate
from .partition import PartitionProcessor
from .processor import PeerProcessor
from .routing import route_commands, route_traffic
from .rows import OUTPUT_SCHEMA, RowMaker
from .sharing import share, shared_keys

# A fetch that waits for more at the end of a batch would hold up the next one.
# With -1 the system sizes a socket's buffer, and bulk takes far fewer calls.
SOURCE_TUNING = {
    "kafka.fetch.max.wait.ms": "10",
    "kafka.receive.buffer.bytes": "-1",
    # A fetch is capped in compressed bytes, and each of its records may open to a megabyte.
    "kafka.max.poll.records": "200",
    # Or else each look for new input would first ask which partitions there are.
    "partition.metadata.cache.ttl.ms": "2000",
}
# No compression: some clients cannot read lz4 or zstd without a further library.
SINK_TUNING = {
    "kafka.batch.size": str(RECORD_BYTES),
    # A task flushes as it ends, so this makes for fewer requests and delays no batch.
    "kafka.linger.ms": "50",
    "kafka.send.buffer.bytes": "-1",
}
# The most that Kafka's producer takes: nearly 25 days.
SINK_PATIENCE_MS = 2**31 - 1
# The guarantees rest on these, so the configuration cannot change them.
SOURCE_RULES = {
    # A command of an aborted transaction was withdrawn, and a signature cannot be.
    "kafka.isolation.level": "read_committed",
    "failOnDataLoss": "true",
    "startingOffsets": "earliest",
    "includeHeaders": "true",
}
SINK_RULES = {
    # A producer that gives up on a record still writes the later ones, ahead of Spark's next try.
    "kafka.delivery.timeout.ms": str(SINK_PATIENCE_MS),
    "kafka.retries": str(2**31 - 1),
    "kafka.acks": "all",
    # Idempotence keeps several requests in order only while the broker remembers the producer.
    "kafka.max.in.flight.requests.per.connection": "1",
}


class SiteQuery:
    def __init__(
        self,
        spark: SparkSession,
        config: SiteConfig,
        kafka_options: Mapping[str, str],
        label: Label,
    ) -> None:
        self._spark = spark
        self._config = config
        self._kafka_options = dict(kafka_options)
        self._stopping = False
        secret_file = str(config.secret_file)
        partitions = {topic: known.partitions for topic, known in label.topics.items()}
        rows = RowMaker(config.name, partitions)
        known = set(map(topics.short_name, label.topics))
        self._absent = absent = tuple(t for t in topics.OPTIONAL_TOPICS if t not in known)
        processor = PeerProcessor(
            config.name, secret_file, label.site_key, label.recovery, rows, absent
        )
        checkpoint = Checkpoint(spark, config.checkpoint)
        migrate(checkpoint)
        shared = shared_keys(
            checkpoint.partitions() or int(spark.conf.get(PARTITIONS_SETTING) or 0)
        )
        self.query = self._write(self._outputs(processor, shared))

    def failure(self) -> str | None:
        """Why the query ended, if it did so by itself."""
        if self._stopping or self.query.isActive:
            return None
        return str(self.query.exception() or "the query was stopped")

    def stop(self) -> None:
        """Let the batch in hand commit, then end the query.

        Spark's own `stop` interrupts. Under load it meets the next batch at its planning, and
        that one runs at the next start.
        """
        self._stopping = True
        finished = self.last_report()
        while self._is_in_batch() and self.last_report() == finished:
            time.sleep(0.01)
        self.query.stop()

    def last_report(self) -> str | None:
        """When the query last finished a batch, or said that it had found no input."""
        progress = self.query.lastProgress
        return progress.timestamp if progress else None

    def _is_in_batch(self) -> bool:
        return self.query.isActive and self.query.status["isTriggerActive"]

    def _write(self, outputs: DataFrame) -> StreamingQuery:
        config = self._config
        return (
            outputs.writeStream.queryName(f"peerloom-{config.name}")
            .option("checkpointLocation", config.checkpoint)
            .trigger(processingTime=f"{config.settings.spark.trigger_ms} milliseconds")
            .format("kafka")
            .options(**with_rules(SINK_TUNING | self._kafka_options, SINK_RULES))
            .start()
        )

    def _outputs(self, peers: PeerProcessor, shared: list[str]) -> DataFrame:
        site, limits = self._config.name, self._config.settings.spark
        # Two sources with a cap each, so that neither commands nor peers can crowd out the other.
        commands = route_commands(self._source([topics.COMMANDS], limits.max_commands))
        read = [topic for topic in topics.TRAFFIC_TOPICS if topic not in self._absent]
        traffic = route_traffic(self._source(read, limits.max_records), site)
        return (
            share(commands.unionByName(traffic), shared)
            .groupBy("state_key")
            # Unlike the row form, this one takes a key's output piece by piece.
            .transformWithStateInPandas(
                PartitionProcessor(peers, shared), OUTPUT_SCHEMA, "append", "ProcessingTime"
            )
            # Any other expression here would copy every record once more.
            .selectExpr("topic", "key", "partition", "headers", "explode(values) AS value")
        )

    def _source(self, names: Sequence[str], cap: int) -> DataFrame:
        site = self._config.name
        options = SOURCE_TUNING | {"groupIdPrefix": topics.topic_name(site, "spark")}
        rules = SOURCE_RULES | {
            "subscribe": ",".join(topics.topic_name(site, name) for name in names),
            "maxOffsetsPerTrigger": str(cap),
        }
        reader = self._spark.readStream.format("kafka")
        return reader.options(**with_rules(options | self._kafka_options, rules)).load()


def with_rules(options: Mapping[str, str], rules: Mapping[str, str]) -> dict[str, str]:
    for name, value in rules.items():
        if options.get(name, value) != value:
            print(f"The option {name} is ignored: the site needs {value}", file=sys.stderr)
    return {**options, **rules}
