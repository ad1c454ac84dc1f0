"""A subscriber's duty: to provide its copies, and to have new entries written to them."""

import time

from ...schemas.errors import Refused
from ...schemas.mirror.receipts import RECEIPT_SETTINGS, receipts_topic
from ...schemas.mirror.reports import Wrote
from ...schemas.mirror.summary import MirrorSummary, Source
from ..kafka.offset_requests import Part
from .checks import check_copy, copy_settings, refuse_loop
from .cluster import Topic
from .duty import Post, Wishes
from .jobs import Done, WriteJob
from .lanes import Errand
from .reporting import stop_for

LOOK_SECONDS = 1
CHECK_SECONDS = 30
# Each report costs the query a batch, so a writer that has more to do tells its progress seldom.
PROGRESS_SECONDS = 10
# While a log is this far behind its source, more is about to come.
BACKLOG_RECORDS = 20_000
# Each job makes its own clients, so one then waits a while for enough entries to be worth that.
FEW_ENTRIES = 16
GATHER_SECONDS = 5


class _Copy:
    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self.errands: list[Errand] = []
        # By partition.
        self.done: dict[int, Done] = {}


class Writing:
    def __init__(self, post: Post) -> None:
        self._post = post
        # By mirror and topic. Only those that are fit to be written.
        self._copies: dict[tuple[str, str], _Copy] = {}

    def tend(self, wishes: Wishes) -> None:
        post = self._post
        copied = {(s.mirror, into): s for s, into in wishes.copied(post.name) if s.source}
        for key in self._copies.keys() - copied.keys():
            self._drop(key)
        ends: dict[Part, int] = {}
        if is_look := post.is_due(Writing, LOOK_SECONDS):
            found = post.cluster.describe(into for _, into in self._copies)
            for key, copy in list(self._copies.items()):
                if found[copy.topic.name] != copy.topic:
                    self._drop(key)
            parts = [(c.topic.name, each) for c in self._copies.values() for each in c.done]
            ends = post.cluster.ends(parts, committed=False)
        for key, summary in copied.items():
            try:
                # Before every round, since the first word from the origin may show a loop.
                refuse_loop(post, summary, key[1])
                if is_look or post.is_due((Writing, key, len(summary.logs)), float("inf")):
                    self._provide(key, summary)
            except Refused as refusal:
                self._drop(key)
                post.reporter.show_stop(summary, "write", None, stop_for(refusal))
            if key in self._copies:
                post.reporter.show_stop(summary, "write", None, None)
                self._follow(summary, self._copies[key], ends)

    def _drop(self, key: tuple[str, str]) -> None:
        if (copy := self._copies.pop(key, None)) is not None:
            for errand in copy.errands:
                errand.withdraw()

    def _provide(self, key: tuple[str, str], summary: MirrorSummary) -> None:
        post, into, source = self._post, key[1], summary.source
        assert source is not None
        partitions, held = max(len(source.ends), len(summary.logs)), self._copies.get(key)
        is_whole = held is not None and held.topic.partitions >= partitions
        if is_whole and not post.is_due((Writing, key), CHECK_SECONDS):
            return
        # The receipts come first, since by them a pattern knows a copy.
        receipts = post.cluster.access.topic(receipts_topic(into))
        wanted = ((receipts, RECEIPT_SETTINGS), (into, copy_settings(source)))
        if all(post.provide(name, partitions, settings) for name, settings in wanted):
            topic = post.cluster.topic(into)
            check_copy(post, topic, _while_unwritten(summary, source))
            if held is None or held.topic != topic:
                self._copies[key] = _Copy(topic)

    def _follow(self, summary: MirrorSummary, copy: _Copy, ends: dict[Part, int]) -> None:
        post, into = self._post, copy.topic.name
        is_progress_due = post.is_due((Wrote, into), PROGRESS_SECONDS)
        for partition, log in enumerate(summary.logs[: copy.topic.partitions]):
            if partition == len(copy.errands):
                copy.errands.append(Errand(f"writing partition {partition} of topic {into}"))
            errand, last = copy.errands[partition], copy.done.get(partition)
            seen = last.seen if last else -1
            # An entry can show in `directory` before it is in the log topic.
            done = errand.collect(lambda done, seen=seen: done.seen != seen)
            if done is not None and done.written is not None:
                last = copy.done[partition] = done
            unseen = log.tip.sequence - last.seen if last else 0
            more_comes = _is_in_backlog(summary, partition)
            has_more = not errand.stop and (unseen > 0 or more_comes)
            written = last.written if last and (is_progress_due or not has_more) else None
            if written is not None and written != log.written:
                post.reporter.say(summary.mirror, Wrote(into, partition, written), partition)
            if errand.is_known:
                post.reporter.show_stop(summary, "write", partition, errand.stop)
            skip = log.skips.get("write")
            is_level = (
                last is not None
                and errand.stop is None
                and last.seen >= log.tip.sequence
                and ends.get((into, partition), 0) <= last.copy_end
            )
            is_early = time.monotonic() - errand.given_at < GATHER_SECONDS
            gathers = more_comes and unseen < FEW_ENTRIES and is_early
            if summary.paused:
                errand.withdraw()
            elif not (is_level or gathers) and errand.is_free(skip):
                name = post.log(summary, partition)
                job = WriteJob(name, post.name, into, log.tip, log.settled, dict(log.jumps), skip)
                errand.give(post.submit(job), skip)


def _is_in_backlog(summary: MirrorSummary, partition: int) -> bool:
    source = summary.source
    assert source is not None
    logged, _ = summary.logs[partition].reach(source)
    return sum(source.ends[partition : partition + 1]) - logged > BACKLOG_RECORDS


def _while_unwritten(summary: MirrorSummary, source: Source) -> Source | None:
    """A running copy does not stop for a limit that was raised at the source, until it must."""
    return None if any(log.written and log.written.reached for log in summary.logs) else source
