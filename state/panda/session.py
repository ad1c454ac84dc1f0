"""One session, from its request to live mode. A `Refused` out of here fails the session."""

from ...schemas.errors import Refused
from ...schemas.panda import messages
from ...schemas.panda.bamboo import Entry
from ...schemas.panda.chain import Premature
from ...schemas.panda.items import LOG_BYTES, item_of
from ...schemas.panda.messages import LOG_HEIGHT, RECONCILE, SessionMessage
from ...schemas.panda.operations import Operation, verify
from .knowledge import Knowledge
from .reconcile import Listing, Reconciler, compare_heights
from .replica import Replica
from .saved import SessionState
from .supply import Supply
from .sync_range import SyncRange
from .wire import Outgoing


class Session:
    def __init__(
        self, replica: Replica, state: SessionState, source: int, outgoing: Outgoing
    ) -> None:
        """`source` is the serial of the stream that the session runs on."""
        self.state = state
        self.own = SyncRange([replica.logs.index(schema) for schema in state.schemas])
        self.knowledge = Knowledge(replica.context.store, state)
        self._replica = replica
        self._source = source
        self._outgoing = outgoing
        self._reconciler = Reconciler(state, self.own, self.knowledge, self._send_flight)
        self._supply = Supply(replica, state, self.own, self.knowledge, outgoing)
        # In this step: the logs that the other end named, and the duplicates that it sent.
        self._named: list[bytes] = []
        self._heard: set[bytes] = set()

    def accept(self) -> None:
        """Answer the other end's request."""
        self._begin()
        if self.state.mode == RECONCILE:
            self._reconciler.open()
            return
        self._send_have()
        if not len(self.own):
            self.state.phase = "sending"

    def receive(self, message: SessionMessage) -> None:
        state = self.state
        state.touched = self._replica.context.now
        if state.phase == "requested":
            self._begin()
            if isinstance(message, messages.Have):
                # The other end supports only log heights.
                state.mode = LOG_HEIGHT
        if isinstance(message, messages.EntryMessage):
            self._on_entry(message)
        elif isinstance(message, messages.SyncDone):
            self._on_done(message.live)
        elif isinstance(message, messages.Have) != (state.mode == LOG_HEIGHT):
            name = type(message).__name__
            raise Refused("wrong_mode", f"a session in mode {state.mode} takes no {name}")
        elif isinstance(message, messages.Have):
            self._on_have(message)
        elif not state.compared:
            if isinstance(message, messages.Payload):
                self._named.append(message.item[:LOG_BYTES])
            if self._reconciler.receive(message):
                state.compared, state.phase = True, "sending"

    def catch_up(self) -> None:
        """Send what the other end lacks, as far as is known and has room, and then SyncDone."""
        state = self.state
        if state.phase == "comparing":
            self._supply.send_early(self._named)
        elif state.phase == "sending" and self._supply.send_missing():
            state.phase, state.offered_live = "waiting", self._replica.state.settings.live
            state.touched = self._replica.context.now
            self._outgoing.send(messages.SyncDone(state.id, state.offered_live))

    def send_new(self) -> None:
        self._supply.send_new(self._source, self._heard)

    def _begin(self) -> None:
        self.state.phase, self.state.cursor = "comparing", self._replica.state.entries

    def _send_flight(self, message: SessionMessage | Listing) -> None:
        if isinstance(message, messages.Terminal | messages.EmptySet):
            self._replica.context.count("flights")
        self._outgoing.send(message)

    def _send_have(self) -> None:
        self._outgoing.send(messages.Have(self.state.id, list(self.own.items())))

    def _on_have(self, have: messages.Have) -> None:
        state = self.state
        if state.compared:
            raise Refused("bad_message", "a session takes only one Have")
        state.compared = True
        if state.initiator:
            self._send_have()
        if state.phase == "comparing":
            compare_heights(self.own, have.items, self.knowledge)
            state.phase = "sending"

    def _on_done(self, live: bool) -> None:
        state = self.state
        if state.their_live is not None:
            if not live:
                state.phase = "ended"
        elif not live and not state.compared:
            raise Refused("aborted", "the other end gave the session up")
        else:
            state.their_live = live

    def _on_entry(self, message: messages.EntryMessage) -> None:
        """A bad entry is refused alone: the rest of the session is still of use."""
        replica, state = self._replica, self.state
        state.received += 1
        try:
            entry, operation = verify(message.entry, message.operation)
            if replica.logs.numbers.get(operation.schema) not in state.schemas:
                raise Refused(
                    "unrequested_schema", f"session {state.id} does not cover {operation.schema}"
                )
            self._take(entry, operation)
        except Refused as error:
            replica.refuse(error, message.entry)

    def _take(self, entry: Entry, operation: Operation) -> None:
        replica, state = self._replica, self.state
        try:
            new = replica.accept(entry, operation, self._source)
        except Premature as early:
            self._hold(entry, operation, early)
            return
        if not new:
            replica.context.count("duplicates")
            self._heard.add(entry.encoded)
        # A new log cannot be among those that are compared, and its entries carry their source.
        if state.phase != "live" and (entry.seq > 1 or not new):
            self.knowledge.learn(item_of(entry.log, entry.seq))

    def _hold(self, entry: Entry, operation: Operation, early: Premature) -> None:
        replica, state = self._replica, self.state
        # A stream is ordered, so nothing later in it will fill a gap in a log.
        if early.code == "gap" and early.awaited not in replica.held:
            head = replica.logs.head(entry.log)
            state.incomplete |= state.phase == "live" and not (head and head.forked)
            raise early
        replica.hold(entry, operation, early.awaited, self._source)
        try:
            replica.check_held()
        except Refused:
            replica.held.remove(entry.id)
            state.incomplete = True
            raise
