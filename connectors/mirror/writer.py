"""Writes the next entries of one log to its copy, in one transaction with their receipt.

Each job starts by fencing every earlier writer of the partition, and takes its position from the
last committed receipt. So a job may be killed, repeated or overtaken at any point.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from operator import itemgetter
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from msgspec import structs
from nacl.signing import SigningKey

from ...schemas.errors import PeerloomError, Refused
from ...schemas.keys import SiteKeys
from ...schemas.limits import MIB
from ...schemas.mirror.receipts import (
    Gap,
    Place,
    Receipt,
    pack_offsets,
    receipts_topic,
    sign_receipt,
)
from ...schemas.mirror.records import LARGEST_RECORD_BYTES, Record
from ...schemas.mirror.summary import Stop, Written
from ...schemas.names import SITE_PEER
from ..kafka.access import CONNECT_SECONDS, Unreachable
from .chain import Chain, Stray
from .cluster import Cluster
from .jobs import Done, WriteJob
from .reader import RangeReader
from .receipts import Receipts

# A transaction ends at whichever comes first.
JOB_BYTES = 32 * MIB
JOB_RECORDS = 65_536
TRANSACTION_SECONDS = 60

MakeProducer = Callable[[dict[str, Any]], Any]


def write(job: WriteJob, target: Cluster, home: Cluster, keys: SiteKeys) -> Done:
    with ExitStack() as clients:
        reader = clients.enter_context(RangeReader(target))
        log_reader = reader if target is home else clients.enter_context(RangeReader(home))

        def run(make: MakeProducer) -> Done:
            transaction = _Transaction(target, job, keys.signing_key(SITE_PEER), make)
            return _Writer(job, target, home).run(transaction, reader, log_reader)

        def usual_producer(options: dict[str, Any]) -> Producer:
            producer = target.access.producer(**options)
            # Without a connection the search for the coordinator sleeps for half a second.
            producer.list_topics(job.into, CONNECT_SECONDS)
            return producer

        def zero_time_producer(options: dict[str, Any]) -> Any:
            # Imported here because it is slow to load, and most topics never need it.
            from .zero_time import ZeroTimeProducer

            return clients.enter_context(closing(ZeroTimeProducer(target.access, options)))

        try:
            return run(usual_producer)
        except _ZeroTime:
            # From the start, since another writer may commit before the new producer fences it.
            return run(zero_time_producer)


class _ZeroTime(Exception):
    """A record has the timestamp 0, which the usual producer cannot write."""


class _Writer:
    def __init__(self, job: WriteJob, target: Cluster, home: Cluster) -> None:
        self._job = job
        self._target = target
        self._home = home
        self._partition = job.log.partition
        self._where = f"partition {self._partition} of topic {job.into}"
        self._skip = f"`peerloom mirror skip {job.log.mirror}`"
        self._gaps: list[Gap] = []

    def run(
        self, transaction: "_Transaction", reader: RangeReader, log_reader: RangeReader
    ) -> Done:
        job, copy = self._job, self._target.topic(self._job.into)
        receipts = Receipts(self._target, job.log, copy)
        bounds = self._target.bounds(job.into, self._partition)
        if receipts.bounds.stable < receipts.bounds.end or bounds.stable < bounds.end:
            raise Unreachable(f"another producer has a transaction open on {self._where}")
        log_id = self._home.topic(job.log.topic).id
        last = receipts.last(reader) or Receipt(job.log.topic, log_id, copy.id)
        start = last.end if last.log_id == log_id else structs.replace(last.end, offset=0)
        if stop := self._find_foreign(reader, last.copy_next, bounds.first, bounds.end):
            return Done(stop, written=_written(start), seen=start.sequence, copy_end=bounds.end)

        first, log_end, _ = self._home.bounds(job.log.topic, self._partition)
        has_expired = first > start.offset or last.log_id != log_id
        chain = Chain(job.log.entries(log_reader, max(first, start.offset), log_end), start)
        records, end = self._gather(chain, has_expired)
        log_reader.rest()
        if end == start:
            start, stop = self._pass_break(chain, has_expired, log_end)
            end = start
        copy_next = bounds.end + len(records)
        if end.sequence != last.end.sequence or self._gaps or end.id != last.end.id:
            offsets = pack_offsets([record[0] for record in records])
            gaps = (*last.gaps, *self._gaps)
            receipt = Receipt(
                job.log.topic, log_id, copy.id, start, end, bounds.end, copy_next, offsets, gaps
            )
            transaction.commit(records, receipt, receipts.topic)
        # The pieces of a block that is not whole yet need no second look.
        seen = max(chain.sequence, end.sequence) if end == chain.place else end.sequence
        marker = bool(records)
        return Done(stop, written=_written(end), seen=seen, copy_end=copy_next + marker)

    def _find_foreign(self, reader: RangeReader, known: int, first: int, end: int) -> Stop | None:
        """After the last receipt there may be only markers and aborted records."""
        if end < known:
            # Without topic ids, the old receipts would pass for those of the new copy.
            receipts = self._target.access.topic(receipts_topic(self._job.into))
            return Stop(
                "copy_truncated",
                f"{self._where} has lost its offsets {end} to {known - 1}; "
                f"delete that topic and {receipts}, and it is written again from the log",
            )
        skip = self._job.skip
        if skip and skip.code == "foreign_write" and known <= (skip.first or 0) < end:
            known = min(skip.next or 0, end)
            self._gaps.append(Gap("foreign", skip.first or 0, known))
        records = reader.records(self._job.into, self._partition, max(known, first), end)
        foreign = next(records, None)
        if foreign is None:
            return None
        # Nothing is committed now, so the next skip must cover what this one did.
        since = self._gaps[0].first if self._gaps else foreign.offset()
        return Stop(
            "foreign_write",
            f"something else wrote to {self._where}, at offsets {since} to {end - 1}; stop that "
            f"producer, and {self._skip} carries on after its records",
            since,
            end,
        )

    def _gather(self, chain: Chain, has_expired: bool) -> tuple[list[Record], Place]:
        def gives_up(stray: Stray) -> bool:
            return has_expired or self._job.jumps.get(chain.sequence) == stray.header.sequence

        records: list[Record] = []
        end, size = chain.place, 0
        for block in chain.blocks(gives_up):
            span = block.span
            if records and span.era != end.era:
                break
            if span.gap is not None:
                self._gaps.append(Gap(span.gap, span.first, span.next))
            elif end.source and (span.era, span.first) > (end.era, end.reached):
                self._gaps.append(Gap("lost", end.reached, span.first))
            records += block.records
            end, size = block.after, size + block.size
            if size >= JOB_BYTES or len(records) >= JOB_RECORDS:
                break
        return records, end

    def _pass_break(self, chain: Chain, has_expired: bool, end: int) -> tuple[Place, Stop | None]:
        """Where to go on, when the log topic lacks the entry that is due."""
        job, place, stray = self._job, chain.place, chain.stray
        # Any later entry may still be on its way there.
        surely_written = job.tip if has_expired else job.settled
        if stray is not None:
            header, span = stray.header, stray.header.span
            resumed = Place(
                header.sequence - 1,
                header.previous,
                span.source,
                span.era,
                span.first,
                stray.offset,
            )
            is_fork = resumed.sequence == chain.sequence
        elif (span := surely_written.span) is not None:
            sequence, entry_id = surely_written.sequence, surely_written.id
            resumed = Place(sequence, entry_id, span.source, span.era, span.reached, end)
            is_fork = False
        else:
            return place, None
        accepted = job.jumps.get(chain.sequence) == resumed.sequence + 1
        if not (accepted or is_fork or surely_written.sequence > chain.sequence):
            return place, None
        if resumed.era == place.era and resumed.reached < place.reached:
            resumed = structs.replace(resumed, reached=place.reached)
        stop = Stop(
            "log_expired",
            f"{self._where} lacks the source's offsets from {place.reached} up to "
            f"{resumed.reached}, whose entries are gone from topic {job.log.topic}; "
            f"{self._skip} carries on without them",
            place.reached,
            resumed.reached,
        )
        if not accepted and not stop.is_shown_as(job.skip):
            return place, stop
        self._gaps.append(Gap("lost", place.reached, resumed.reached))
        return resumed, None


class _Transaction:
    def __init__(self, target: Cluster, job: WriteJob, key: SigningKey, make: MakeProducer) -> None:
        self._key = key
        self._target = target
        self._into = job.into
        self._partition = job.log.partition
        name = f"{target.access.topic(receipts_topic(job.into))}-{self._partition}"
        options = {
            "transactional.id": name,
            "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
            "message.timeout.ms": TRANSACTION_SECONDS * 1000,
            "message.max.bytes": LARGEST_RECORD_BYTES + MIB,
            "batch.size": self._batch_bytes(),
            "queue.buffering.max.messages": 0,
            "linger.ms": 50,
            # A failed record fails the commit, so nobody needs to hear of the others.
            "delivery.report.only.error": True,
            "retry.backoff.ms": 10,
        }
        try:
            self._producer: Any = make(options)
            self._producer.init_transactions(CONNECT_SECONDS)
        except KafkaException as error:
            raise target.trouble(error.args[0], f"use the transactional id {name}") from None

    def commit(self, records: list[Record], receipt: Receipt, receipts: str) -> None:
        producer, into, partition = self._producer, self._into, self._partition
        if not all(map(itemgetter(1), records)) and isinstance(self._producer, Producer):
            raise _ZeroTime
        produce = producer.produce
        try:
            producer.begin_transaction()
            produce(receipts, sign_receipt(receipt, partition, self._key), None, partition)
            for _, time, key, value, headers in records:
                produce(into, value, key, partition, None, None, time, headers)
            producer.flush(TRANSACTION_SECONDS)
            if self._target.bounds(into, partition).end > receipt.copy_next:
                producer.abort_transaction(CONNECT_SECONDS)
                raise Unreachable(f"something else is writing to topic {into}")
            producer.commit_transaction(TRANSACTION_SECONDS)
        except KafkaException as error:
            raise self._abandon(error.args[0], records) from None

    def _abandon(self, error: KafkaError, records: list[Record]) -> PeerloomError:
        try:
            # An open transaction would hold up the copy's readers until it timed out.
            self._producer.abort_transaction(CONNECT_SECONDS)
        except KafkaException as refusal:
            if refusal.args[0].code() == KafkaError._FENCED:
                error = refusal.args[0]
        span = f"source offsets {records[0][0]} to {records[-1][0]}" if records else "a receipt"
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            message = f"a record among {span} is too large for topic {self._into}"
            return Refused("copy_too_small", f"{message}; raise its max.message.bytes")
        return self._target.trouble(error, f"write {span} to topic {self._into}")

    def _batch_bytes(self) -> int:
        limit = int(self._target.settings(self._into)["max.message.bytes"])
        return min(limit * 7 // 8, MIB)


def _written(place: Place) -> Written:
    return Written(place.sequence, place.era, place.reached)
