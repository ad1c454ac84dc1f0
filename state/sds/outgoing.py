"""The outgoing buffer: acknowledgements and resends."""

from ...schemas.sds.bloom import has_all, hashes_of
from ...schemas.sds.wire import Message
from . import limits
from .channel import Channel
from .record import Outgoing, Record
from .roster import seats_in
from .transport import Transport

FILTER_HITS = 2
# A possibly acknowledged message waits this many resend periods.
POSSIBLY_ACKNOWLEDGED_PERIODS = 4


class OutgoingBuffer:
    def __init__(self, channel: Channel, transport: Transport) -> None:
        self._channel = channel
        self._ledger = channel.ledger
        self._transport = transport
        # By sender, its latest filter of this step and the members who heard that.
        self._filters: dict[str, tuple[bytes, int]] = {}

    def add(self, record: Record, seat: int) -> None:
        with self._ledger.edit(record):
            record.outgoing = Outgoing(seat, self._next_resend(possibly_acknowledged=False))
        while self._channel.roster[seat].outgoing > limits.OUTGOING:
            oldest = self._ledger.get(next(self._ledger.outgoing_ids(seat)))
            assert oldest is not None
            self._channel.count("overflow:outgoing")
            self._close(oldest, "given_up", "buffer_full")

    def abandon(self, seat: int) -> None:
        for record in filter(None, map(self._ledger.get, list(self._ledger.outgoing_ids(seat)))):
            self._close(record, "given_up", "left")

    def review(self, carrier: Message, members: int, signed: bool) -> None:
        """`members` heard the carrier, and its sender is not among them."""
        if not members:
            return
        named = [entry.message_id for entry in carrier.causal_history]
        while named:
            record = self._ledger.get(named.pop())
            if record is None or not record.outgoing or not members >> record.outgoing.seat & 1:
                continue
            self._close(record, "acknowledged")
            # A hosted member logs a message only after those that it names. @waku/sds may not.
            if signed:
                named += [each.message_id for each in self._ledger.message(record).causal_history]
        if carrier.bloom_filter is None:
            return
        if len(carrier.bloom_filter) != self._channel.filters.shape.size:
            self._channel.count("filters_ignored")
            return
        self._filters.pop(carrier.sender_id, None)
        self._filters[carrier.sender_id] = carrier.bloom_filter, members
        if len(self._filters) > limits.FILTERS_REVIEWED:
            del self._filters[next(iter(self._filters))]

    def review_filters(self) -> None:
        """A filter includes its sender's earlier ones, so a step looks only at the last."""
        filters, self._filters = self._filters, {}
        if not filters or not self._ledger.index("outgoing"):
            return
        roster, shape = self._channel.roster, self._channel.filters.shape
        authors = sum(1 << seat for seat in roster.seats.values() if roster[seat].outgoing)
        pending = {
            message_id: (seat, shape.bits_of(hashes_of(message_id)))
            for seat in seats_in(authors)
            for message_id in self._ledger.outgoing_ids(seat)
        }
        for sender, (data, members) in filters.items():
            found = [
                message_id
                for message_id, (seat, bits) in pending.items()
                if members >> seat & 1 and has_all(data, bits)
            ]
            if found and shape.is_saturated(data):
                self._channel.count("filters_ignored")
                continue
            for message_id in found:
                if self._hit(message_id, sender):
                    del pending[message_id]

    def resend(self) -> None:
        due = self._ledger.due("resends", self._channel.now)
        for record in sorted(due, key=lambda each: bool(each.outgoing and each.outgoing.hits)):
            outgoing = record.outgoing
            assert outgoing is not None
            if outgoing.resends >= self._channel.settings.resends:
                self._close(record, "given_up", "unacknowledged")
            elif self._transport.has_room:
                with self._ledger.edit(record):
                    outgoing.resends += 1
                    outgoing.due = self._next_resend(possibly_acknowledged=bool(outgoing.hits))
                self._transport.rebroadcast(outgoing.seat, record)
                self._channel.count("resends")

    def _hit(self, message_id: str, sender: str) -> bool:
        """Returns whether that has acknowledged the message."""
        channel, record = self._channel, self._ledger.get(message_id)
        if record is None or record.outgoing is None or sender in record.outgoing.hits:
            return False
        outgoing = record.outgoing
        # Between two participants there is no second filter to wait for.
        pair = channel.is_closed and len(channel.roster) == 2
        if len(outgoing.hits) + 1 >= FILTER_HITS or pair:
            self._close(record, "acknowledged")
            return True
        with self._ledger.edit(record):
            outgoing.hits.append(sender)
            outgoing.due = self._next_resend(possibly_acknowledged=True)
        channel.reports.event(
            "possibly_acknowledged", channel.roster[outgoing.seat].name, record.id
        )
        return False

    def _close(self, record: Record, event: str, reason: str | None = None) -> None:
        if record.outgoing is not None:
            author = self._channel.roster[record.outgoing.seat].name
            self._channel.reports.event(event, author, record.id, reason)
        with self._ledger.edit(record):
            record.outgoing = None

    def _next_resend(self, *, possibly_acknowledged: bool) -> int:
        periods = POSSIBLY_ACKNOWLEDGED_PERIODS if possibly_acknowledged else 1
        channel = self._channel
        return channel.now + channel.context.patience(periods * channel.settings.resend_ms)
