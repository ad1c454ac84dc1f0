"""Reads the progress that Spark keeps of its latest batches.

A Python listener would make dozens of calls into the JVM after every batch. Polling takes two for
each, on the caller's thread, and the query never waits for it.
"""

import json
from typing import Any

from pyspark.sql.streaming.query import StreamingQuery

from ..schemas.progress import Progress

_PHASES = {
    "find_offsets": ("latestOffset",),
    "write_offsets": ("walCommit",),
    "plan": ("getBatch", "queryPlanning"),
    "run": ("addBatch",),
    "commit": ("commitOffsets",),
}
_TASKS = {"inputs": "allUpdatesTimeMs", "timers": "timerProcessingTimeMs", "save": "commitTimeMs"}


class ProgressReader:
    def __init__(self, query: StreamingQuery) -> None:
        # `recentProgress` in Python converts all hundred entries, field by field.
        self._query: Any = query._jsq
        self._newest: dict[str, Any] | None = None

    def new_batches(self) -> list[Progress]:
        """The batches committed since the last call, oldest first. Spark keeps 100."""
        recent = self._query.recentProgress()
        reports: list[dict[str, Any]] = []
        for index in reversed(range(len(recent))):
            report = json.loads(recent[index].json())
            if report == self._newest:
                break
            reports.append(report)
        if reports:
            self._newest = reports[0]
        # The others are Spark's word that it is idle.
        return [_parse(each) for each in reversed(reports) if "addBatch" in each["durationMs"]]


def _parse(report: dict[str, Any]) -> Progress:
    durations = report["durationMs"]
    operators = [each | each.get("customMetrics", {}) for each in report["stateOperators"]]

    def total(name: str) -> int:
        return sum(operator.get(name, 0) for operator in operators)

    return Progress(
        batch=report["batchId"],
        records=sum(source["numInputRows"] for source in report["sources"]),
        seconds=durations["triggerExecution"] / 1000,
        phases={
            phase: sum(durations.get(name, 0) for name in names) / 1000
            for phase, names in _PHASES.items()
        },
        tasks={task: total(name) / 1000 for task, name in _TASKS.items()},
        state_rows=total("numRowsTotal"),
        state_bytes={"memory": total("memoryUsedBytes"), "files": total("rocksdbSstFileSize")},
        positions={
            (topic, int(partition)): offset
            for source in report["sources"]
            for topic, offsets in (source["endOffset"] or {}).items()
            for partition, offset in offsets.items()
        },
    )
