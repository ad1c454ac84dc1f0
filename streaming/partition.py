"""The query's processor, which steps all the keys of a state partition under one shared key."""

from collections.abc import Iterable, Iterator
from typing import Any

from pandas import DataFrame
from pyspark.sql.streaming.stateful_processor import (
    ExpiredTimerInfo,
    StatefulProcessor,
    StatefulProcessorHandle,
    TimerValues,
)

from ..schemas.errors import PeerloomError
from ..schemas.records import Input, Output
from .keyed_state import KeyedState
from .processor import PeerProcessor, batch_at, spare_modules_from_collection
from .rows import Outgoing, read_frames
from .sharing import check_partition
from .spool import by_key


class PartitionProcessor(StatefulProcessor):
    """Each key has the limits that it would have alone, and gives the same bytes."""

    def __init__(self, peers: PeerProcessor, shared_keys: list[str]) -> None:
        self._peers = peers
        self._shared_keys = shared_keys

    def init(self, handle: StatefulProcessorHandle) -> None:
        spare_modules_from_collection()
        self._state = KeyedState(handle)
        self._outgoing = Outgoing(self._peers.rows)

    def handleInputRows(self, key: Any, rows: Any, timerValues: TimerValues) -> Iterator[DataFrame]:
        check_partition(key[0], self._shared_keys)
        for own_key, records, oldest in by_key(read_frames(rows), self._state.expect):
            self._state.turn_to(own_key)
            yield from self._outgoing.add(self._step(own_key, timerValues, records, oldest))
        self._state.settle()
        yield from self._outgoing.rest()

    def handleExpiredTimer(
        self, key: Any, timerValues: TimerValues, expiredTimerInfo: ExpiredTimerInfo
    ) -> Iterator[DataFrame]:
        yield from self._outgoing.add(self._step(key[0], timerValues, [], None))
        self._state.settle()
        if not self._state.has_more_timers:
            yield from self._outgoing.rest()

    def close(self) -> None:
        if list(self._outgoing.rest()):
            raise PeerloomError("Spark ended a task before it had taken all the outputs")

    def _step(
        self, key: str, times: TimerValues, records: Iterable[Input], oldest: int | None
    ) -> list[Output]:
        host = self._peers.host()
        outcome = host.step_in_order(key, self._state, batch_at(times), records, oldest)
        if outcome.wake != outcome.previous_wake:
            # Without records it is the timer that has fired, and Spark deletes that.
            self._state.move_timer(None if oldest is None else outcome.previous_wake, outcome.wake)
        return outcome.outputs
