"""Reconciliation of bare sets of items, with no entries behind them."""

from peerloom.schemas.panda import messages
from peerloom.schemas.panda.items import LOG_BYTES, ZERO, lift, seq_of
from peerloom.state.panda.knowledge import Knowledge
from peerloom.state.panda.reconcile import Listing, Reconciler
from peerloom.state.panda.saved import SessionState
from peerloom.state.panda.sync_range import SyncRange
from peerloom.state.panda.tree import Tree, TreeHead
from peerloom.state.store import Cache, MemoryBackend, Store


def empty_store():
    return Store(Cache(MemoryBackend()), "test")


def index_of(items):
    index = Tree(empty_store(), b"", TreeHead(), lift=lift)
    for item in items:
        index.put(item)
    return index


class End:
    def __init__(self, items, schemas=1):
        self.own = SyncRange([index_of(items[start::schemas]) for start in range(schemas)])
        self.outbox = []
        self.finished = False
        state = SessionState(0, 1, messages.RECONCILE, [], False, 0)
        self.knowledge = Knowledge(empty_store(), state)
        self.reconciler = Reconciler(state, self.own, self.knowledge, self._send)

    def answer(self, flight):
        self.outbox = []
        for message in flight:
            self.finished = self.finished or self.reconciler.receive(message)
        return self.outbox

    def sends(self):
        """The first and last entry that the other end lacks, by log."""
        gaps = self.knowledge.gaps_from(ZERO)
        items = [item for gap in gaps for item in self.own.items(*gap)]
        spans = {
            item[:LOG_BYTES]: (self.knowledge.height(item[:LOG_BYTES]) + 1, seq_of(item))
            for item in items
        }
        return {log: span for log, span in spans.items() if span[0] <= span[1]}

    def _send(self, message):
        if isinstance(message, Listing):
            *first, last = self.own.items(message.lower, message.upper)
            self.outbox += [messages.Payload(0, item) for item in first]
            message = messages.Payload(0, last, False, message.upper)
        self.outbox.append(message)


def reconcile(opener, other, opening=None):
    """Returns the flights."""
    opener.reconciler.open()
    flights = [opening or opener.outbox]
    while flight := (opener, other)[len(flights) % 2].answer(flights[-1]):
        flights.append(flight)
    assert opener.finished and other.finished
    return flights
