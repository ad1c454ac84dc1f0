"""Sends a session's entries: each once, and each after its `previous`."""

from ...schemas.panda.bamboo import parse_entry
from ...schemas.panda.chain import Place
from ...schemas.panda.items import LOG_BYTES, ZERO, item_of, seq_of
from ...schemas.panda.messages import EntryMessage
from .knowledge import Knowledge
from .replica import Replica
from .saved import SessionState
from .sync_range import SyncRange
from .wire import Outgoing


class Supply:
    def __init__(
        self,
        replica: Replica,
        session: SessionState,
        own: SyncRange,
        knowledge: Knowledge,
        outgoing: Outgoing,
    ) -> None:
        self._replica = replica
        self._logs = replica.logs
        self._session = session
        self._own = own
        self._knowledge = knowledge
        self._outgoing = outgoing

    def send_early(self, named: list[bytes]) -> None:
        """While reconciliation runs: the tails of logs that the other end has named too low.

        A tail stops at an operation that follows another log's, since it is not yet known
        whether the other end has that one. What is left goes with `send_missing`.
        """
        for log in named:
            height = self._own.height(log)
            if height > self._knowledge.height(log) and not self._send_log(log, height):
                return

    def send_missing(self) -> bool:
        """All that the other end lacks. False if it must go on in a later step."""
        session = self._session
        # Schema by schema, since system schemas sort first and a reader needs them first.
        for index in self._own.indexes[session.scan_schema :]:
            for lower, upper in self._knowledge.gaps_from(session.scan_from):
                for item in index.scan(lower, upper):
                    session.scan_from = item_of(item[:LOG_BYTES], 0)
                    if not self._send_log(item[:LOG_BYTES], seq_of(item)):
                        return False
            session.scan_schema, session.scan_from = session.scan_schema + 1, ZERO
        return True

    def send_new(self, source: int, heard: set[bytes]) -> None:
        """Live mode: the journal from the cursor on, less what the other end is known to have."""
        session, journal = self._session, self._logs.journal
        schemas = set(session.schemas)
        while session.cursor < len(journal):
            if not self._may_go_on():
                return
            record = journal[session.cursor]
            wanted = record.schema in schemas and record.source != source
            if wanted and record.entry not in heard and not self._was_named(record.entry):
                self._send(session.cursor)
            session.cursor += 1
        self._knowledge.erase()

    def _was_named(self, encoded: bytes) -> bool:
        if not self._session.heights.count:
            return False
        entry = parse_entry(encoded)
        return entry.seq <= self._knowledge.height(entry.log)

    def _send_log(self, log: bytes, height: int) -> bool:
        """A log up to `height`, with what it needs of others. False if room ran out."""
        goals: list[Place] = [(log, height)]
        while goals:
            if not self._may_go_on():
                return False
            log, height = goals[-1]
            seq = self._knowledge.height(log) + 1
            position = self._logs.position(log, seq) if seq <= height else None
            # What came after the session began is left to live mode, or to the next session.
            if position is None or position >= self._session.cursor:
                goals.pop()
                continue
            needs = self._logs.journal[position].needs
            if needs and not self._session.compared:
                return True
            if lacking := next(filter(self._is_lacking, needs), None):
                goals.append(lacking)
                continue
            self._send(position)
            self._knowledge.learn(item_of(log, seq))
        return True

    def _is_lacking(self, needed: Place) -> bool:
        log, seq = needed
        if height := self._knowledge.height(log):
            return height < seq
        return self._knowledge.in_gap(item_of(log, self._own.height(log)))

    def _may_go_on(self) -> bool:
        self._replica.budget -= 1
        return self._replica.budget > 0 and self._outgoing.open

    def _send(self, position: int) -> None:
        journal, session = self._logs.journal, self._session
        entry, operation = journal[position].entry, journal.operation(position)
        self._outgoing.send(EntryMessage(session.id, entry, operation))
        session.sent += 1
        session.touched = self._replica.context.now
        self._replica.context.count("entries_sent")
