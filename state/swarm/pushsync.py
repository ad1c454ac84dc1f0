"""Carries an uploaded chunk to its neighbourhood, and a receipt back."""

from collections.abc import Callable, Iterator

from ...schemas.swarm import wire
from ...schemas.swarm.chunks import ADDRESS_BYTES, is_valid
from ...schemas.swarm.overlay import distance, proximity, storer_of
from ...schemas.swarm.signing import keccak
from ...schemas.swarm.wire import Kind
from .accounting import Accounting
from .chunks import Chunks
from .conduct import Conduct
from .custody import Custody
from .kademlia import NEIGHBOURS, Table
from .node import Node
from .postage import Postage
from .reserve import Reserve
from .router import BUSY, FORWARDER, MULTIPLEXER, ORIGIN, Router, is_origin
from .saved import Job, Peer

MAX_LISTED = 32
# Depths differ between nodes, so after this many a shallow receipt is the best there is.
SHALLOW_RECEIPTS = 3

INVALID_STAMP = "invalid stamp"
SUPERSEDED = "a later stamp holds this slot"
NO_ROUTE = "no closer peer took the chunk"

# Called when an upload's job has its receipt (None), or has failed (why).
Listener = Callable[[Job, str | None], None]


def _key(role: bytes, address: bytes, stamp: bytes) -> bytes:
    return role + keccak(address + stamp)[:16]


class Pushsync(Router):
    request, reply, name = Kind.PUSH, Kind.RECEIPT, "push"

    def __init__(
        self,
        node: Node,
        conduct: Conduct,
        accounting: Accounting,
        table: Callable[[], Table],
        chunks: Chunks,
        reserve: Reserve,
        custody: Custody,
        postage: Postage,
        listener: Listener,
    ) -> None:
        super().__init__(node, node.state.pushes, conduct, accounting, table)
        self._chunks = chunks
        self._reserve = reserve
        self._custody = custody
        self._postage = postage
        self._listener = listener

    def upload(self, address: bytes, stamp: bytes, ticket: int, rounds: int) -> None:
        """Push a chunk that the caller holds."""
        key = _key(ORIGIN, address, stamp)
        data = self._chunks.require(address).data
        job = self.jobs.get(key)
        fresh = job is None
        job = job or self._start_push(key, address, data, stamp)
        job.tickets.append(ticket)
        job.rounds = rounds
        if job.settled:
            self._report(job, None)
        elif fresh and self._node.is_storer(address):
            if self._reserve.add(address, data, stamp) == "superseded":
                self._report(job, SUPERSEDED)
                self._close(key)
            else:
                self._custody.take(address)
                self._multiplex(job, self._table().closest(address, NEIGHBOURS), [])

    def on_request(self, peer: Peer, stream: int, push: wire.Message | None) -> None:
        if push is None:
            self.on_cancel(peer, stream)
            return
        address, data, stamp = push.Address, push.Data, push.Stamp
        listed = list(push.MultiplexList)
        if not is_valid(address, data):
            self._conduct.block_forger(peer.address, address, data)
        elif len(listed) > MAX_LISTED or any(len(each) != ADDRESS_BYTES for each in listed):
            self._conduct.strike(peer.address, "bad_frame", "a malformed multiplexing list")
            self._node.send(peer.address, self.reply, stream, None)
        elif not self._postage.admits(peer, stamp, address):
            self._respond(peer, stream, address, wire.Receipt(Err=INVALID_STAMP))
        elif not self._has_room_for(peer, stream):
            self._respond(peer, stream, address, wire.Receipt(Err=BUSY))
            self._node.count("requests_refused")
        elif self._node.is_storer(address):
            self._respond(peer, stream, address, self._store(address, data, stamp, listed))
        else:
            key = _key(FORWARDER, address, stamp)
            job = self.jobs.get(key) or self._start_push(key, address, data, stamp)
            self._serve(key, job, peer, stream)
            if job.settled:
                self._respond_to_all(job, wire.Receipt.FromString(job.receipt))

    def _store(
        self, address: bytes, data: bytes, stamp: bytes, listed: list[bytes]
    ) -> wire.Message:
        outcome = self._reserve.add(address, data, stamp)
        if outcome == "superseded":
            return wire.Receipt(Err=SUPERSEDED)
        if not listed:
            self._custody.take(address)
        key = _key(MULTIPLEXER, address, stamp)
        # Passing on only what is new makes duplicates harmless, and ends every chain.
        if outcome == "stored" and key not in self.jobs:
            targets = self._unlisted(address, listed)
            if targets and len(listed) + len(targets) < MAX_LISTED:
                job = self._start_push(key, address, data, stamp)
                job.settled = True
                self._multiplex(job, targets, listed)
        signer, nonce = self._node.identity
        self._node.count("receipts_signed")
        return wire.Receipt(
            Address=address,
            Signature=signer.sign(address),
            Nonce=nonce,
            StorageRadius=self._node.radius,
        )

    def _unlisted(self, address: bytes, listed: list[bytes]) -> list[Peer]:
        """A multiplexer's three closest peers, or those of the three closest that a list lacks."""
        closest = self._table().closest(address, NEIGHBOURS)
        if listed and len(closest) == NEIGHBOURS:
            own_distance = distance(self._node.overlay, address)
            if own_distance < distance(closest[-1].overlay, address):
                closest.pop()
        return [peer for peer in closest if peer.overlay not in listed]

    def _multiplex(self, job: Job, targets: list[Peer], listed: list[bytes]) -> None:
        job.wanted, job.targets = 0, [peer.address for peer in targets]
        overlays = [*listed, self._node.overlay, *(peer.overlay for peer in targets)]
        job.listed = list(dict.fromkeys(overlays))

    def _start_push(self, key: bytes, address: bytes, data: bytes, stamp: bytes) -> Job:
        job = self._start(key, address)
        job.stamp = stamp
        self._chunks.hold(address, data)
        return job

    def _on_closed(self, key: bytes, job: Job) -> None:
        self._chunks.release(job.address)

    def _message(self, job: Job, peer: Peer) -> wire.Message:
        self._postage.introduce(peer, job.stamp)
        data = self._chunks.require(job.address).data
        return wire.Push(Address=job.address, Data=data, Stamp=job.stamp, MultiplexList=job.listed)

    def _candidates(self, key: bytes, job: Job) -> Iterator[Peer]:
        if not job.listed:
            return super()._candidates(key, job)
        # An origin inside the neighbourhood, whose closest peers have all failed it.
        peers = self._table().next_best(job.address, job.tried, self._node.radius)
        return (peer for peer in peers if peer.address not in job.targets)

    def _on_asked(self, key: bytes, job: Job, peer: Peer) -> None:
        # A hostile storer can sign a receipt and drop the chunk, so two are handed it.
        enters = proximity(peer.overlay, job.address) >= min(peer.radius, self._node.radius)
        if enters and not job.listed and len(job.open) == 1 and not job.failures:
            job.wanted += 1

    def _on_answer(self, key: bytes, job: Job, peer: Peer, message: wire.Message) -> None:
        if job.settled:
            return
        if message.Err:
            self._fail_attempt(key, job)
            return
        storer = storer_of(message) if message.Address == job.address else None
        depth = -1 if storer is None else proximity(storer, job.address)
        if storer is None:
            self._conduct.strike(peer.address, "bad_receipt", "a receipt that nobody signed")
        if depth < message.StorageRadius:
            self._fail_attempt(key, job)
            return
        job.receipt = message.SerializeToString()
        if depth < self._node.radius - 1:
            self._node.count("shallow_receipts")
            job.doubts += 1
            if job.doubts < SHALLOW_RECEIPTS:
                self._fail_attempt(key, job)
                return
        self._succeed(job)

    def _succeed(self, job: Job) -> None:
        job.settled, job.wanted = True, 0
        self._respond_to_all(job, wire.Receipt.FromString(job.receipt))
        self._report(job, None)

    def _give_up(self, key: bytes, job: Job, *, timed_out: bool) -> None:
        if job.receipt:
            self._succeed(job)
        elif is_origin(key):
            self._report(job, "no receipt came in time" if timed_out else NO_ROUTE)
        else:
            self._respond_to_all(job, wire.Receipt(Err=NO_ROUTE))

    def _report(self, job: Job, failure: str | None) -> None:
        if job.tickets:
            self._listener(job, failure)
            job.tickets = []
