"""A key's turn in one batch: as few steps as its memory and its failing inputs allow.

Usually that is one. A step ends early when it holds too many bytes. An input that is refused
before it has changed anything is reported, and the step goes on. After any other failure the step
is dropped, and the inputs before that one run again and are kept. So no input pays for a snapshot.
"""

import gc
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from ...schemas import topics
from ...schemas.envelope import Envelope
from ...schemas.errors import Refused
from ...schemas.limits import INPUT_BYTES, MIB
from ...schemas.records import Input, Output, size_of
from ..link.stream import WINDOW_BYTES, width_of
from ..store import ITEM_BYTES, Backend, Cache
from .backlog import ALLOWANCE_BYTES, Backlog
from .directory import recover
from .dispatch import refuse_command, run_command
from .inbound import open_envelope, receive_broadcast, receive_envelope, receive_report
from .key import Batch, Hosting
from .step import Step
from .waiting import Cleared

FAILED_TIMER_PAUSE_MS = 30_000
# A step's inputs, the frames that they open to, and the state that it has read and written.
STEP_BYTES = 32 * MIB


class _Fault(NamedTuple):
    error: Refused
    # The protocol and remote of the link whose frames failed, and which must start again.
    link: tuple[str, str] | None = None


class _Undo(Exception):
    """A step failed: at one of the records in hand, or (None) in its timers or last flush."""

    def __init__(self, position: int | None, error: Refused) -> None:
        self.position = position
        self.error = error


class _Guard:
    """Turns a failure into an `_Undo`. Every input passes one, and a generator would cost more."""

    def __init__(self, position: int | None, strict: bool) -> None:
        self._position, self._strict = position, strict

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, MemoryError | OSError | _Undo):
            return
        if isinstance(error, Refused):
            # A copy, since the traceback would keep the input and its work in memory.
            raise _Undo(self._position, Refused(error.code, error.message)) from None
        if not self._strict:
            fault = Refused("internal", f"a fault in Peerloom: {type(error).__name__}: {error}")
            raise _Undo(self._position, fault) from error


class Turn:
    def __init__(
        self,
        host: Hosting,
        key: str,
        backend: Backend,
        batch: Batch,
        records: Iterable[Input],
        oldest: int | None,
    ) -> None:
        self._host = host
        self._key = key
        self._batch = batch
        self._oldest = oldest
        self._cache = Cache(backend)
        self._step = first = Step(host, key, self._cache, batch)
        self._step_is_used = False
        # A key that does not exist has no state to say whether anything waits.
        look = first.state.waiting > 0 or not first.exists
        # What a wider window lets in must be dealt with, or it would only be stored twice.
        wider = WINDOW_BYTES * (max(map(width_of, first.state.cores), default=1) - 1)
        self._backlog = Backlog(self._cache, records, look=look, more_for_traffic=wider)
        # The records taken since the last step that was kept, and those known to fail.
        self._in_hand: list[Input] = []
        self._in_hand_bytes = 0
        self._faults: dict[int, _Fault] = {}
        self._kept_a_step = False
        self._last_ticket = -1
        self._summary: list[Output] = []
        self._outputs: list[Output] = []
        self._output_bytes = self._sent_bytes = 0
        self.previous_wake = self.wake = first.previous_wake

    def run(self) -> list[Output]:
        while not self._advance():
            pass
        self._step.release()
        self._backlog.save()
        self._cache.flush()
        if self._backlog.waiting:
            self._outputs.append(tick_for(self._key))
        # The last summary alone, and first, so that whoever sees a result finds it in `directory`.
        return self._summary + self._outputs

    def _advance(self) -> bool:
        """True once the turn is over."""
        try:
            return self._run_on()
        except _Undo as undo:
            position, error = undo.position, undo.error
        if position is None and not self._in_hand:
            self._give_up(error)
            return True
        if position is not None:
            if len(self._faults) == len(self._in_hand):
                self._find_more_faults()
            with suppress(_Undo):
                self._keep_next(len(self._in_hand))
        return self._run_one_by_one()

    def _run_on(self) -> bool:
        """Take inputs until the step is full, or until they end and the timers have run."""
        with _Guard(None, self._host.strict):
            step = self._begin()
            ended = False
            while not (ended or self._is_full(step)):
                ended = not self._take(step)
                if not ended:
                    self._apply(step, len(self._in_hand) - 1)
            if ended and not step.state.paused:
                step.fire_timers()
            self._keep(step, len(self._in_hand), last=ended)
        if not ended:
            # The collector counts objects, and does not see that these few are large.
            self._step.release()
            gc.collect()
        return ended

    def _find_more_faults(self) -> None:
        """While inputs keep failing there is nothing to keep, so none needs a step to finish."""
        step = None
        while len(self._faults) == len(self._in_hand) and self._in_hand_bytes < STEP_BYTES // 4:
            try:
                with _Guard(None, self._host.strict):
                    step = step or self._begin()
                    if not self._take(step):
                        return
                    self._apply(step, len(self._in_hand) - 1)
            except _Undo:
                step = None

    def _run_one_by_one(self) -> bool:
        """Find the input for which a step cannot finish. True if the key had to give up."""
        while self._in_hand:
            was_known = 0 in self._faults
            try:
                self._keep_next(1)
            except _Undo as undo:
                if was_known:
                    self._give_up(undo.error)
                    return True
                # The later ones may have failed only because of this one.
                self._faults = {0: self._faults.get(0, _Fault(undo.error))}
        return False

    def _keep_next(self, count: int) -> None:
        with _Guard(None, self._host.strict):
            step = self._begin()
            for position in range(count):
                self._apply(step, position)
            # Or else each failing input would cost a packet on every link.
            step.links.hold_bulk()
            self._keep(step, count, last=False)

    def _give_up(self, error: Refused) -> None:
        """The key fails whatever its input: report that, and let it rest while others go on."""
        step = self._fresh_step()
        if not self._in_hand and not self._take(step):
            step.reject(error)
        while self._in_hand or self._take(step):
            _report(step, self._in_hand.pop(0), _Fault(error))
        self._keep(step, 0, last=True, resting_until=step.now + FAILED_TIMER_PAUSE_MS)

    def _fresh_step(self) -> Step:
        if self._step_is_used:
            self._step.release()
            self._step = Step(self._host, self._key, self._cache, self._batch)
        self._step_is_used = True
        self._step.links.sent_bytes = self._sent_bytes
        return self._step

    def _begin(self) -> Step:
        step = self._fresh_step()
        if not self._kept_a_step:
            step.observe_pace(self._oldest)
        recovery = self._host.recovery
        if recovery is not None and step.state.generation < recovery.generation:
            recover(step, step.inquiries, recovery)
        step.inquiries.enrol()
        return step

    def _is_full(self, step: Step) -> bool:
        held = self._in_hand_bytes + step.opened_bytes + step.cache.size
        return bool(self._in_hand) and held >= STEP_BYTES

    def _take(self, step: Step) -> bool:
        queued = step.links.sent_bytes - self._sent_bytes
        output_bytes = self._output_bytes + step.outbox.size + queued
        record = self._take_cleared(step, output_bytes) or self._backlog.take(output_bytes)
        if record is not None:
            self._in_hand.append(record)
            self._in_hand_bytes += size_of(record) + ITEM_BYTES
        return record is not None

    def _take_cleared(self, step: Step, output_bytes: int) -> Cleared | None:
        """A command that waited for other keys, unless it is in hand already."""
        cleared = step.inquiries.ready() if output_bytes < ALLOWANCE_BYTES else None
        if cleared is None or cleared.ticket <= self._last_ticket:
            return None
        self._last_ticket = cleared.ticket
        return cleared

    def _apply(self, step: Step, position: int) -> None:
        step.current = record = self._in_hand[position]
        if position not in self._faults:
            changes, envelope = step.changes, None
            try:
                with _Guard(position, self._host.strict):
                    envelope = _open(step, record)
                    _carry_out(step, record, envelope)
                return
            except _Undo as undo:
                link = envelope and (envelope.protocol, envelope.sender)
                self._faults[position] = _Fault(undo.error, link)
                if step.changes != changes or undo.error.code == "internal":
                    raise
        _report(step, record, self._faults[position])

    def _keep(
        self, step: Step, count: int, *, last: bool, resting_until: int | None = None
    ) -> None:
        """Finish a step that has dealt with the first `count` records in hand."""
        step.state.waiting = self._backlog.waiting
        if last:
            step.count("inputs_put_off", self._backlog.put_off)
        step.finish(resting_until=resting_until)
        self._cache.trim()
        outputs = step.outbox.outputs
        self._summary = [
            each for each in outputs if each.topic == topics.DIRECTORY
        ] or self._summary
        self._outputs += [each for each in outputs if each.topic != topics.DIRECTORY]
        self._output_bytes += step.outbox.size
        self._sent_bytes = step.links.sent_bytes
        self.wake, self._kept_a_step = step.state.wake, True
        del self._in_hand[:count]
        self._in_hand_bytes = 0
        self._faults = {at - count: fault for at, fault in self._faults.items() if at >= count}


def tick_for(key: str) -> Output:
    """Makes the key step in a later batch."""
    return Output(topics.TICK, key, [b""])


def _open(step: Step, record: Input) -> Envelope | None:
    if len(record.value) > INPUT_BYTES:
        raise Refused("too_large", f"the record is over {INPUT_BYTES:,} bytes")
    if record.topic not in topics.LINK_TOPICS or step.state.paused:
        return None
    envelope = open_envelope(step, record)
    if envelope is not None:
        step.opened_bytes += sum(map(len, envelope.frames)) + ITEM_BYTES * len(envelope.frames)
    return envelope


def _carry_out(step: Step, record: Input, envelope: Envelope | None) -> None:
    if record.topic == topics.COMMANDS:
        run_command(step, record)
        step.inquiries.dismiss(record)
    elif record.topic == topics.TICK:
        step.inquiries.receive(record)
    elif step.state.paused:
        step.count("paused_drops")
    elif record.topic in topics.CHANNEL_TOPICS:
        receive_broadcast(step, record)
    elif record.topic in topics.REPORT_TOPICS:
        receive_report(step, record)
    elif envelope is not None:
        receive_envelope(step, envelope)


def _report(step: Step, record: Input, fault: _Fault) -> None:
    step.current = record
    step.reject(fault.error)
    if record.topic == topics.COMMANDS:
        refuse_command(step, record, fault.error)
        step.inquiries.dismiss(record)
    elif fault.link is not None:
        step.links.reopen(*fault.link, pause=True)
