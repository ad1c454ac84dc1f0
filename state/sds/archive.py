"""Which frame stands for an id, and for how long: admission, conflicts and retention."""

from itertools import islice
from math import inf

from ...schemas.errors import Refused, quoted
from ...schemas.sds.ids import has_own_id, hint_for, hinted_timestamp, place, reference_id, time_at
from ...schemas.sds.wire import Message
from . import limits
from .channel import Channel
from .incoming import Incoming
from .ledger import Body
from .record import Presence, Proof, Record

_END_OF_LOG = b"\xff" * 9


class Archive:
    def __init__(self, channel: Channel, incoming: Incoming) -> None:
        self._channel = channel
        self._ledger = channel.ledger
        self._incoming = incoming

    def admit(self, message: Message, body: Body) -> Record | None:
        """The record that holds a content message, or None if the message has expired."""
        timestamp = message.lamport_timestamp or 0
        record = self._ledger.get(message.message_id)
        # A tombstone left by an unproven claim must not bury the true message.
        if record and record.presence is Presence.EXPIRED and _proof(message, body) <= record.proof:
            return None
        if place(timestamp, message.message_id) <= self._channel.horizon:
            # Anyone can put an old timestamp on an id, so that proves nothing against a hint.
            if record is not None and not record.held and _may_close(record, body):
                self._expire(record)
            return None
        if record is None:
            record = self._ledger.create(message.message_id, message.sender_id, timestamp)
        if not record.held:
            self._hold(record, message, body)
        elif self._ledger.body(record).frame == body.frame:
            self._ledger.recall(record, message)
        else:
            self._resolve(record, message, body)
        return record

    def expire(self) -> None:
        """Remove what retention no longer covers, a bounded amount in each step."""
        for _ in range(limits.RECORDS_SWEPT):
            record = self._next_to_expire()
            if record is None:
                break
            self._expire(record)
        for name, limit in (("tombstones", limits.TOMBSTONES), ("abandoned", limits.ABANDONED)):
            index = self._ledger.index(name)
            while len(index) > limit and index.first:
                record = self._ledger.at(index.first)
                dependants = record.dependants
                self._ledger.delete(record)
                self._incoming.recheck(dependants)
                self._channel.count(f"overflow:{name}")

    def drop_orphans(self) -> None:
        """Free what only departed members held. Nobody could ever read or repair it."""
        state = self._channel.state
        if state.orphans_from is None:
            return
        log = self._ledger.index("log")
        if any(member.logged == len(log) for member in self._channel.roster):
            state.orphans_from = None
            return
        keys = list(islice(log.ascending(state.orphans_from), limits.RECORDS_SWEPT + 1))
        state.orphans_from = keys.pop() if len(keys) > limits.RECORDS_SWEPT else None
        for record in map(self._ledger.at, keys):
            if not record.received:
                with self._ledger.edit(record):
                    self._ledger.drop_body(record)
                    record.presence, record.heard = Presence.ABSENT, False
                    record.hint = hint_for(record.timestamp)

    def deadline(self) -> int | None:
        channel, retain_ms = self._channel, self._channel.settings.retain_ms
        if channel.state.orphans_from is not None:
            return channel.now
        firsts = [self._ledger.first(name) for name in ("log", "wanted", "abandoned")]
        oldest = min(filter(None, firsts), default=None)
        if oldest is None:
            return None
        if oldest <= channel.horizon or self._is_over_size():
            return channel.now
        if retain_ms is None:
            return None
        # Any step expires what is due, so the timer only has to free the space of an idle channel.
        slack = min(retain_ms // 100, 60_000) + 1
        return min(time_at(oldest), channel.now + retain_ms) + retain_ms + slack

    def _hold(self, record: Record, message: Message, body: Body) -> None:
        with self._ledger.edit(record):
            self._ledger.put_body(record, body)
            self._ledger.recall(record, message)
            record.presence, record.proof, record.hint = Presence.HELD, _proof(message, body), None
            record.author, record.timestamp = message.sender_id, message.lamport_timestamp or 0

    def _resolve(self, record: Record, message: Message, body: Body) -> None:
        """A second frame claims a held id."""
        if _proof(message, body) > record.proof:
            # What was held only squatted on the id, so members take the true message afresh.
            with self._ledger.edit(record):
                record.forget(record.received)
                record.published = record.heard = False
            self._channel.drop_head(record.id)
            self._channel.reports.event("replaced", None, record.id)
            self._hold(record, message, body)
        elif message.content != self._ledger.message(record).content:
            raise Refused("id_conflict", f"the id {quoted(record.id)} is held with other content")
        elif record.proof is not Proof.SIGNED and (
            (message.lamport_timestamp or 0, message.sender_id) < (record.timestamp, record.author)
        ):
            # Ids that hash only the content collide. Every site keeps the earliest, and so agrees.
            self._hold(record, message, body)
            self._incoming.notice(message, record.received, signed=False)
            self._incoming.recheck([record.id])

    def _is_over_size(self) -> bool:
        settings, log = self._channel.settings, self._ledger.index("log")
        messages, size = settings.retain_messages or inf, settings.retain_bytes or inf
        over = len(log) > messages or self._channel.state.stored_bytes > size
        return over and log.first is not None and not _is_in_flight(self._ledger.at(log.first))

    def _next_to_expire(self) -> Record | None:
        channel, horizon = self._channel, self._channel.horizon
        for name in ("log", "wanted", "abandoned"):
            first = self._ledger.first(name)
            if first is not None and first <= horizon:
                channel.state.floor = max(channel.state.floor, first)
                return self._ledger.at(first)
        log = self._ledger.index("log")
        if log.first is None or not self._is_over_size():
            return None
        # Messages dated far ahead go first, or they would crowd out all that is sent until then.
        last = next(log.descending(_END_OF_LOG))
        if time_at(last) > max(channel.now + channel.settings.max_skew_ms, channel.state.clock):
            return self._ledger.at(last)
        channel.state.floor = log.first
        return self._ledger.at(log.first)

    def _expire(self, record: Record) -> None:
        was_held = record.held
        with self._ledger.edit(record):
            self._ledger.drop_body(record)
            record.forget(-1)
            record.presence = Presence.EXPIRED
            record.published = record.heard = False
        self._channel.drop_head(record.id)
        self._channel.count("expired", was_held)
        self._incoming.release(record)


def _is_in_flight(record: Record) -> bool:
    """A message that has just been sent must outlast its way to the other members."""
    return not record.heard and record.outgoing is not None and not record.outgoing.resends


def _may_close(record: Record, body: Body) -> bool:
    return body.signature is not None or hinted_timestamp(record.hint) is None


def _proof(message: Message, body: Body) -> Proof:
    if body.signature is not None:
        return Proof.SIGNED
    hashed = message.message_id == reference_id(message.content or b"") or has_own_id(message)
    return Proof.HASHED if hashed else Proof.NONE
