"""Totals of the batches that this driver has run."""

from bisect import bisect_left
from collections import Counter

from msgspec import Struct

from ...schemas.progress import Progress

DURATION_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class BatchTotals(Struct, frozen=True):
    count: int = 0
    records: int = 0
    seconds: float = 0
    # By index into DURATION_BUCKETS; one past its end for the slowest.
    durations: dict[int, int] = {}
    phases: dict[str, float] = {}
    tasks: dict[str, float] = {}
    last: Progress | None = None

    def plus(self, batch: Progress) -> "BatchTotals":
        durations = Counter(self.durations)
        durations[bisect_left(DURATION_BUCKETS, batch.seconds)] += 1
        return BatchTotals(
            self.count + 1,
            self.records + batch.records,
            self.seconds + batch.seconds,
            dict(durations),
            {name: self.phases.get(name, 0) + spent for name, spent in batch.phases.items()},
            {name: self.tasks.get(name, 0) + spent for name, spent in batch.tasks.items()},
            batch,
        )
