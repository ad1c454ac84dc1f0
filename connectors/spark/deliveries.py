"""`spark.readStream`: each delivery once. The driver picks the records, and tasks read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import msgspec
import pyarrow as pa
from pyspark.sql.datasource import DataSourceStreamReader, InputPartition
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow

from ...schemas import topics
from ...schemas.errors import PeerloomError, UsageError
from ...schemas.rawjson import decode_json
from ..client.base import Json
from ..kafka.access import KafkaAccess
from ..kafka.patience import patiently
from .options import Options
from .rows import Message, RowMaker
from .sieve import Offsets, Progress, Sieve
from .stretches import PATIENCE_SECONDS, Stretches

# A record may be nearly a megabyte.
BYTES_PER_BATCH = 4 << 20


@dataclass
class Picked(InputPartition):
    partition: int
    offsets: list[int]


class DeliveryReader(DataSourceStreamReader, SupportsTriggerAvailableNow):
    def __init__(self, options: Options, rows: RowMaker) -> None:
        self._options, self._rows = options, rows
        self._source = " ".join([options.site.name, options.peer, *options.where.values()])
        # Where a query that takes only what is available stops.
        self._last_offsets: Offsets | None = None
        self._planned: tuple[Json, Json, dict[int, list[int]]] | None = None

    @cached_property
    def _topic(self) -> Stretches:
        return open_delivered(self._options)

    @cached_property
    def _sieve(self) -> Sieve:
        return Sieve(self._options, self._topic)

    def initialOffset(self) -> Json:
        return {}

    def prepareForTriggerAvailableNow(self) -> None:
        self._last_offsets = self._ends()

    def latestOffset(self, start: Json, limit: ReadLimit) -> Json:
        before = self._progress(start) if start else self._begin()
        ends = self._last_offsets or self._ends()
        if start and ends == before.offsets:
            return start
        before = self._sieve.in_topic(before, self._topic.topic_id())
        after, new = self._sieve.sift(before, ends, self._options.most_per_batch)
        end = msgspec.to_builtins(after, str_keys=True)
        self._planned = start, end, new
        return end

    def partitions(self, start: Json, end: Json) -> list[Picked]:
        if self._planned is not None and self._planned[:2] == (start, end):
            new = self._planned[2]
        else:
            last = self._progress(end)
            first = Progress(last.source, last.origin, last.origin)
            before = self._sieve.in_topic(self._progress(start) if start else first, last.topic_id)
            _, new = self._sieve.sift(before, last.offsets)
        step = self._options.rows_per_task
        return [
            Picked(partition, offsets[at : at + step])
            for partition, offsets in new.items()
            for at in range(0, len(offsets), step)
        ]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        assert isinstance(partition, Picked)
        wanted, messages, size = set(partition.offsets), [], 0
        first, last = partition.offsets[0], partition.offsets[-1]
        with patiently(lambda: open_delivered(self._options), PATIENCE_SECONDS) as topic:
            for record in topic.read(partition.partition, first, last + 1):
                if (offset := record.offset()) in wanted:
                    wanted.remove(offset)
                    messages.append(decode_json(value := record.value() or b"", Message))
                    if (size := size + len(value)) > BYTES_PER_BATCH or not wanted:
                        yield self._rows.batch(messages)
                        messages, size = [], 0
            if wanted:
                raise PeerloomError(f"Kafka no longer has offset {min(wanted)} of {topic.name}")

    def stop(self) -> None:
        if "_topic" in vars(self):
            self._topic.close()

    def _ends(self) -> Offsets:
        return {partition: high for partition, (_, high) in self._topic.bounds().items()}

    def _begin(self) -> Progress:
        self._check_target()
        side = 0 if self._options.from_start else 1
        origin = {partition: ends[side] for partition, ends in sorted(self._topic.bounds().items())}
        return Progress(self._source, origin, origin)

    def _check_target(self) -> None:
        peer, channel = self._options.peer, self._options.channel
        with self._options.client() as client:
            self._options.check_target(client)
            if channel is None and not client.require_peer(peer).deliver:
                raise UsageError(f"peer {peer!r} has deliver = false, so only `read` can read it")
            if channel and client.require_channel(channel)["settings"]["deliver"] == "none":
                raise UsageError(f"{channel!r} has deliver = 'none', so only `read` can read it")

    def _progress(self, offset: Json) -> Progress:
        progress = msgspec.convert(offset, Progress, str_keys=True)
        if progress.source != self._source:
            raise UsageError(
                f"the checkpoint has read {progress.source!r}, not {self._source!r}; "
                "another site, peer, channel or schema needs a new checkpoint"
            )
        return progress


def open_delivered(options: Options) -> Stretches:
    return Stretches(KafkaAccess.of(options.site), topics.DELIVERED)
