"""The origin's duty: to survey its sources, and to have their new records cut."""

import time
from collections import deque

from ...schemas.errors import Refused
from ...schemas.limits import MIB
from ...schemas.mirror.entries import Span
from ...schemas.mirror.names import split_mirror
from ...schemas.mirror.reports import Surveyed
from ...schemas.mirror.summary import NO_TOPIC_ID, Log, MirrorSummary, Source
from .checks import check_source
from .cluster import Topic
from .duty import Post, Wishes
from .jobs import CutJob
from .lanes import Errand
from .reporting import stop_for

SURVEY_SECONDS = 1
SETTINGS_SECONDS = 30
# Every batch has a fixed cost, so a backlog is cut in waves that just fit one batch.
# The sizes are of compressed blocks. A mirror's next wave starts when little is left to be signed
# or sent.
WAVE_BYTES = 58 * MIB
LEFT_BYTES = 2 * MIB
LEAST_JOB_BYTES = MIB
# Being cut or waiting to be signed, of all the mirrors at one Kafka.
AHEAD_BYTES = 2 * WAVE_BYTES
# Doubled each time, so that a query that is down is not buried in cuts.
STALL_SECONDS = 30


class _Cursor:
    """How far one partition has been cut."""

    def __init__(self, where: str, log: Log) -> None:
        self.errand = Errand(where)
        self._ahead: deque[tuple[Span, int]] = deque()
        self._misses, self._sequence = log.misses, log.tip.sequence
        self._moved_at, self._patience = time.monotonic(), STALL_SECONDS
        self._is_job_void = False
        self.job_bytes = 0

    @property
    def unsigned_bytes(self) -> int:
        return sum(size for _, size in self._ahead)

    @property
    def ahead_bytes(self) -> int:
        return self.unsigned_bytes + self.job_bytes * self.errand.is_out

    def after(self, log: Log) -> Span | None:
        return self._ahead[-1][0] if self._ahead else log.tip.span

    def follow(self, log: Log) -> None:
        done, now = self.errand.collect(), time.monotonic()
        if log.tip.sequence != self._sequence:
            self._sequence, self._moved_at, self._patience = log.tip.sequence, now, STALL_SECONDS
        if not self._ahead:
            self._moved_at = now
        if done is not None and done.span is not None and not self._is_job_void:
            self._ahead.append((done.span, done.size))
        tip = log.tip.span
        while tip and self._ahead and _position(self._ahead[0][0]) <= _position(tip):
            self._ahead.popleft()
        has_stalled = now - self._moved_at > self._patience
        self._is_job_void &= self.errand.is_out
        if has_stalled or log.misses != self._misses:
            self._ahead.clear()
            self._misses, self._is_job_void = log.misses, self.errand.is_out
            self._patience *= 2 if has_stalled else 1


class Reading:
    def __init__(self, post: Post) -> None:
        self._post = post
        # By mirror.
        self._sources: dict[str, tuple[Topic, dict[str, str]]] = {}
        self._cursors: dict[str, list[_Cursor]] = {}

    def tend(self, wishes: Wishes) -> None:
        post = self._post
        published = {summary.mirror: summary for summary, _ in wishes.published(post.name)}
        for mirror in self._cursors.keys() - published.keys():
            self._sources.pop(mirror, None)
            for cursor in self._cursors.pop(mirror):
                cursor.errand.withdraw()
        if published.keys() - self._cursors.keys() or post.is_due(Reading, SURVEY_SECONDS):
            self._describe(published)
        found = [self._sources[mirror][0] for mirror in published if mirror in self._sources]
        parts = ((topic.name, each) for topic in found for each in range(topic.partitions))
        ends = post.cluster.ends(parts, committed=True)
        wanted: list[tuple[_Cursor, CutJob]] = []
        for mirror, summary in published.items():
            self._cursors.setdefault(mirror, [])
            if mirror in self._sources:
                topic = self._sources[mirror][0]
                known = [ends.get((topic.name, each)) for each in range(topic.partitions)]
                self._survey(wishes, summary, known)
                wanted += self._follow(summary, topic, known)
        room = AHEAD_BYTES - sum(c.ahead_bytes for each in self._cursors.values() for c in each)
        wanted.sort(key=lambda each: each[0].errand.given_at)
        room = min(room, WAVE_BYTES)
        wanted = wanted[: max(room // LEAST_JOB_BYTES, 0)]
        for cursor, job in wanted:
            cursor.job_bytes = job.max_bytes = room // max(len(wanted), 2)
            cursor.errand.give(post.submit(job), job.skip)

    def _describe(self, published: dict[str, MirrorSummary]) -> None:
        post = self._post
        found = post.cluster.describe(split_mirror(mirror)[1] for mirror in published)
        for mirror, summary in published.items():
            topic, held = found[split_mirror(mirror)[1]], self._sources.pop(mirror, None)
            try:
                if isinstance(topic, Refused):
                    raise topic
                if post.is_due((Reading, mirror), SETTINGS_SECONDS) or not held or held[0] != topic:
                    held = topic, check_source(post, topic)
            except Refused as refusal:
                post.reporter.show_stop(summary, "read", None, stop_for(refusal))
            else:
                self._sources[mirror] = held
                post.reporter.show_stop(summary, "read", None, None)

    def _survey(self, wishes: Wishes, summary: MirrorSummary, ends: list[int | None]) -> None:
        post, (topic, settings) = self._post, self._sources[summary.mirror]
        lineage = {f"{post.cluster.id}/{topic.name}"}
        for feeder, into in post.copies(wishes):
            if into == topic.name and feeder.source is not None:
                lineage.update(feeder.source.lineage)
        told = summary.source
        # A partition that does not answer keeps the end that was last told.
        source_id, before, gained_id = summary.source_id(topic.id), {}, None
        if told is not None and told.id == source_id:
            before = dict(enumerate(told.ends))
            gained_id = topic.id if source_id != topic.id != NO_TOPIC_ID else told.gained_id
        filled = [before.get(each, 0) if end is None else end for each, end in enumerate(ends)]
        # A source that was made anew may have fewer partitions. Later subscribers need all logs.
        filled += [0] * (len(summary.logs) - len(filled))
        source = Source(source_id, filled, settings, sorted(lineage), gained_id)
        if source != told and post.is_due((Surveyed, summary.mirror), SURVEY_SECONDS):
            post.reporter.say(summary.mirror, Surveyed(source))

    def _follow(
        self, summary: MirrorSummary, topic: Topic, ends: list[int | None]
    ) -> list[tuple[_Cursor, CutJob]]:
        post, cursors = self._post, self._cursors[summary.mirror]
        source_id, wanted = summary.source_id(topic.id), []
        for partition, log in enumerate(summary.logs):
            if partition == len(cursors):
                cursors.append(_Cursor(f"reading partition {partition} of topic {topic.name}", log))
            cursor, skip = cursors[partition], log.skips.get("read")
            errand = cursor.errand
            cursor.follow(log)
            if summary.paused:
                errand.withdraw()
                continue
            if errand.is_known:
                post.reporter.show_stop(summary, "read", partition, errand.stop)
            after, end = cursor.after(log), ends[partition] if partition < len(ends) else 0
            is_level = after is not None and (after.source, after.reached) == (source_id, end)
            is_in_doubt = errand.stop is not None or (not errand.is_known and "read" in log.stops)
            if (is_in_doubt or not is_level) and errand.is_free(skip):
                stop = errand.stop if errand.is_known else log.stops.get("read")
                name = post.log(summary, partition)
                job = CutJob(name, post.name, source_id, topic.id, after, skip, stop)
                wanted.append((cursor, job))
        is_signing = sum(each.unsigned_bytes for each in cursors) > LEFT_BYTES
        is_sending = time.time() * 1000 < (summary.full_until or 0)
        return [] if is_signing or is_sending else wanted


def _position(span: Span) -> tuple[int, int]:
    return span.era, span.reached
