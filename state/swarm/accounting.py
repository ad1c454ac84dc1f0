"""What peers owe each other for chunks, and its settlement by the passing of time.

The two directions are not netted. Each end then needs only its own books to know that an honest
debtor is within the limit, whatever is in flight.
"""

from ...schemas.swarm import wire
from ...schemas.swarm.overlay import price
from ...schemas.swarm.wire import Kind
from .conduct import Conduct
from .node import Node, earliest
from .saved import BEE_THRESHOLD, Peer

SECOND_MS = 1000


def refresh_rate(threshold: int) -> int:
    """Units forgiven in a second. Bee's ratio, so that both scale together."""
    return threshold // 3


class Accounting:
    def __init__(self, node: Node, conduct: Conduct) -> None:
        self._node = node
        self._conduct = conduct

    def open(self, peer: Peer) -> None:
        peer.paid_at = peer.forgiven_at = self._node.now
        amount = wire.pack_amount(self._node.settings.payment_threshold)
        self._node.send(peer.address, Kind.THRESHOLD, 0, wire.Threshold(PaymentThreshold=amount))

    def can_afford(self, peer: Peer, cost: int) -> bool:
        rested = self._node.now - peer.paid_at >= SECOND_MS
        limit = peer.threshold + refresh_rate(peer.threshold) * rested
        return peer.debt + peer.reserved + cost <= limit

    def charge(self, peer: Peer, chunk: bytes) -> None:
        """Book a chunk that we served to `peer`, or took from it."""
        peer.credit += price(self._node.overlay, chunk)
        threshold = self._node.settings.payment_threshold
        rate = refresh_rate(threshold)
        if peer.credit >= threshold * 5 // 4 + rate:
            seconds = (max(peer.credit, rate) + threshold) // rate
            self._conduct.block(peer.address, "overdrawn", seconds * SECOND_MS)

    def on_threshold(self, peer: Peer, stream: int, message: wire.Message) -> None:
        peer.threshold = max(BEE_THRESHOLD, wire.unpack_amount(message.PaymentThreshold))

    def on_payment(self, peer: Peer, stream: int, message: wire.Message) -> None:
        now = self._node.now
        rate = refresh_rate(self._node.settings.payment_threshold)
        allowance = rate * (now - peer.forgiven_at) // SECOND_MS
        forgiven = min(wire.unpack_amount(message.Amount), peer.credit, allowance)
        peer.credit -= forgiven
        peer.forgiven_at = now
        answer = wire.PaymentAck(Amount=wire.pack_amount(forgiven), Timestamp=now // SECOND_MS)
        self._node.send(peer.address, Kind.PAYMENT_ACK, stream, answer)

    def on_payment_ack(self, peer: Peer, stream: int, message: wire.Message) -> None:
        if not peer.paying:
            self._conduct.strike(peer.address, "unsolicited", "a PaymentAck for no payment")
            return
        forgiven = min(wire.unpack_amount(message.Amount), peer.paying)
        if forgiven < min(peer.paying, refresh_rate(peer.threshold)) // 2:
            self._conduct.strike(peer.address, "short_refresh", "too small a PaymentAck")
        peer.debt -= forgiven
        peer.paying, peer.paid_at = 0, self._node.now
        self._node.count("settlements")

    def flush(self) -> None:
        for peer in self._debtors():
            if self._node.is_due(peer.paid_at + SECOND_MS):
                peer.paying = peer.debt
                payment = wire.Payment(Amount=wire.pack_amount(peer.debt))
                self._node.send(peer.address, Kind.PAYMENT, self._node.new_stream(peer), payment)

    def deadline(self) -> int | None:
        return earliest(peer.paid_at + SECOND_MS for peer in self._debtors())

    def _debtors(self) -> list[Peer]:
        peers = self._node.peers.values()
        return [peer for peer in peers if 2 * peer.debt >= peer.threshold and not peer.paying]
