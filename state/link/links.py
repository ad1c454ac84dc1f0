"""A peer's links through their lives: opening, probing, reopening and closing.

Both ends of a link share an epoch, and the higher epoch wins. An epoch comes from the time of
the batch, so none is used twice, and its low bit tells apart two ends that open at one moment.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, msgpack

from ...schemas import topics
from ...schemas.envelope import Envelope, Kind
from ...schemas.errors import Refused
from ..shelf import Shelf, Shelved
from ..store import Cache, Store
from .listener import Listener
from .packets import Packets
from .stream import Link, LinkState, Phase

MAX_LINKS = 4096
RETRY_MS = 2_000
MAX_RETRY_MS = 60_000
PAUSE_MS = 15_000
PROBES = 5
# A window takes time to cross, and a probe that comes too early costs both ends a batch.
BYTES_PER_MS = 8 * 1024
BATCH_BUDGET_BYTES = 128 * 1024 * 1024


class Closed(Struct, array_like=True):
    """What outlives a link, so that a late or replayed opening cannot bring it back."""

    epoch: int = 0
    since: int = 0


def refusal(envelope: Envelope, kind: Kind, epoch: int = 0) -> Envelope:
    """The answer to an envelope that belongs to no link."""
    sender, receiver = envelope.receiver, envelope.sender
    epoch = epoch or envelope.epoch
    return Envelope(sender, receiver, envelope.protocol, kind, epoch, envelope.since)


class Links:
    def __init__(
        self, listener: Listener, states: dict[str, LinkState], shelved: Shelved, cache: Cache
    ) -> None:
        self._peer = listener
        self._store = Store(cache, "link")
        self._states = Shelf(self._store, b"page ", states, shelved, dict[str, LinkState])
        # A link that waits for an acknowledgement is always among these.
        self.at_hand = states
        # The names of the links whose phase or probes changed in this step.
        self.changed: dict[str, None] = {}
        kept = states.values()
        self._packets = Packets(self._store, lambda: (p.digest for s in kept for p in s.unacked))
        self._touched: dict[str, Link] = {}
        self._control: dict[tuple[str, str, Kind], Envelope] = {}
        # Frames that the key has queued in this batch, in this step and in earlier ones.
        self.sent_bytes = 0
        self._holding_bulk = False

    @property
    def _budget(self) -> int:
        return 0 if self._holding_bulk else BATCH_BUDGET_BYTES - self.sent_bytes

    @property
    def are_many(self) -> bool:
        return self._states.is_large

    def all(self) -> Iterable[LinkState]:
        """At a hub this reads every page."""
        return self._states.all().values()

    def deadline(self) -> int | None:
        moments = [self._states.deadline, *(each.retry_at for each in self.at_hand.values())]
        return min((each for each in moments if each is not None), default=None)

    def put_away(self) -> None:
        self._states.put_away(lambda state: state.unacked, lambda state: state.retry_at)

    def forget_all(self) -> None:
        self._states.all().clear()

    def hold_bulk(self) -> None:
        """Leave bulk data to a later step."""
        self._holding_bulk = True

    def phase(self, protocol: str, remote: str) -> Phase | None:
        state = self._states.find(f"{protocol} {remote}")
        return state.phase if state else None

    def remotes(self, protocol: str, phases: Sequence[Phase] = ("up",)) -> list[str]:
        return [s.remote for s in self.all() if s.protocol == protocol and s.phase in phases]

    def room(self, protocol: str, remote: str) -> int:
        link = self._find(protocol, remote)
        if link is None or link.state.phase != "up":
            return 0
        if self._budget <= 0:
            self._peer.resume_soon(protocol)
        return max(0, min(link.room, self._budget))

    def progress(self, protocol: str, remote: str) -> tuple[int, int]:
        state = self._states.find(f"{protocol} {remote}")
        if state is None:
            return 0, 0
        first_missing = state.unacked[0].sequence if state.unacked else state.next_sequence
        return first_missing - 1, state.next_sequence - 1

    def persistence(self) -> int:
        waits = (min(RETRY_MS << attempt, MAX_RETRY_MS) for attempt in range(PROBES + 1))
        return sum(map(self._peer.patience, waits))

    def send(self, protocol: str, remote: str, topic: str, frames: Sequence[bytes]) -> None:
        link = self._find(protocol, remote)
        if link is not None and link.state.phase == "up":
            link.queue(topic, frames)
            self._peer.touch()
            self.sent_bytes += sum(map(len, frames))
            if self._budget <= 0:
                self._peer.resume_soon(protocol)

    def check_room_for(self, protocol: str, remote: str) -> None:
        if self.phase(protocol, remote) in (None, "closing"):
            self._check_capacity()

    def open(self, protocol: str, remote: str, *, neighbour: bool = False) -> None:
        link = self._find(protocol, remote)
        if link is not None and link.state.phase != "closing":
            return
        self._check_capacity()
        above = link.state.epoch if link else self._closed(protocol, remote).epoch
        epoch = self._epoch_above(above, remote)
        self._dial(LinkState(protocol, remote, "opening", epoch, epoch, neighbour))

    def reopen(self, protocol: str, remote: str, *, above: int = 0, pause: bool = False) -> None:
        """End this epoch and open the next: at once, or after a pause when the fault may recur."""
        link = self._find(protocol, remote)
        if link is None or link.state.phase == "closing":
            return
        old = link.state
        epoch = self._epoch_above(max(old.epoch, above), remote)
        state = LinkState(protocol, remote, "opening", epoch, old.since, old.neighbour)
        if pause:
            state.retry_at = self._peer.now + self._peer.patience(PAUSE_MS)
            self._install(state)
        else:
            self._dial(state)
        self._peer.count("link_resets")
        self._end_epoch(link)

    def close(self, protocol: str, remote: str, *, neighbour: bool = False) -> None:
        link = self._find(protocol, remote)
        if link is None or link.state.phase == "closing":
            return
        old = link.state
        self._dial(LinkState(protocol, remote, "closing", old.epoch, old.since, neighbour))
        self._end_epoch(link)

    def reopen_all(self) -> None:
        for state in list(self.all()):
            self.reopen(state.protocol, state.remote)

    def receive(self, envelope: Envelope) -> None:
        link = self._find(envelope.protocol, envelope.sender)
        if envelope.kind == "OPEN":
            self._on_open(link, envelope)
            return
        self._peer.touch()
        if envelope.kind == "CLOSE":
            self._on_close(link, envelope)
        elif link is None:
            if envelope.kind == "DATA":
                self._send_control(refusal(envelope, "RESET"))
        elif link.state.phase == "closing":
            if envelope.kind == "RESET" and envelope.epoch >= link.state.epoch:
                self._forget(link)
        elif envelope.epoch < link.state.epoch:
            self._peer.count("link_stale")
        elif envelope.kind == "RESET" or envelope.epoch > link.state.epoch:
            self.reopen(envelope.protocol, envelope.sender, above=envelope.epoch)
        else:
            self._on_data(link, envelope)

    def fire_timers(self) -> None:
        self._states.fetch_due(self._peer.now)
        for name, state in list(self.at_hand.items()):
            due = state.retry_at is not None and state.retry_at <= self._peer.now
            # An earlier timer's hook may have replaced this link.
            if due and self.at_hand.get(name) is state:
                self._retry(self._touch(state))

    def restart_overflowing(self) -> None:
        for link in [each for each in self._touched.values() if each.overflowing]:
            self._peer.count("link_overflows")
            self.reopen(link.state.protocol, link.state.remote, pause=True)

    def drain(self) -> Iterator[tuple[str, Envelope]]:
        control, self._control = self._control, {}
        touched, self._touched = self._touched, {}
        for envelope in control.values():
            yield topics.ANNOUNCE, envelope
        for link in touched.values():
            if (state := link.state).phase == "up":
                crossing_ms = link.fresh_bytes // BYTES_PER_MS
                yield from link.drain()
                if state.unacked and state.retry_at is None:
                    self._arm(state)
                if state.retry_at is not None and not state.attempts:
                    state.retry_at += crossing_ms
        self._packets.sweep()

    def _on_open(self, link: Link | None, envelope: Envelope) -> None:
        protocol, remote = envelope.protocol, envelope.sender
        past = link.state if link else self._closed(protocol, remote)
        closed = link is None or link.state.phase == "closing"
        if closed and envelope.since <= past.since:
            self._send_control(refusal(envelope, "CLOSE"))
        elif envelope.epoch <= max(past.epoch, self._peer.epoch_floor):
            # A repeat, or a sender whose clock is behind: either way, tell it where we are.
            if link is not None and link.state.phase == "up":
                link.ack_due = True
            elif closed:
                floor = max(past.epoch, self._peer.epoch_floor)
                self._send_control(refusal(envelope, "RESET", floor))
        elif not self._peer.core(protocol).accepts(remote):
            self._send_control(refusal(envelope, "CLOSE"))
        else:
            self._accept(link, envelope)

    def _accept(self, old: Link | None, envelope: Envelope) -> None:
        protocol, remote = envelope.protocol, envelope.sender
        state = LinkState(protocol, remote, "opening", envelope.epoch, envelope.since, False)
        state.neighbour = envelope.neighbour
        if old is None:
            self._check_capacity()
        elif old.state.phase != "closing":
            state.since = max(state.since, old.state.since)
            state.neighbour |= old.state.neighbour
        link = self._install(state)
        if old is not None:
            self._end_epoch(old)
        if self._find(protocol, remote) is link:
            state.phase = "up"
            link.ack_due = True
            self._peer.core(protocol).on_link_up(remote, dialled=False)
            if state.neighbour:
                self._peer.add_neighbour(remote)

    def _on_close(self, link: Link | None, envelope: Envelope) -> None:
        protocol, remote = envelope.protocol, envelope.sender
        if link is None:
            # The close may have overtaken its opening.
            past = self._closed(protocol, remote)
            closed = Closed(max(past.epoch, envelope.epoch), max(past.since, envelope.since))
            self._store.put(f"closed {protocol} {remote}".encode(), msgpack.encode(closed))
        elif envelope.since < link.state.since and envelope.epoch < link.state.epoch:
            return
        else:
            state = link.state
            self._forget(link)
            if state.phase != "closing":
                self._peer.event("link_closed", protocol, {"remote": remote})
                if state.neighbour:
                    self._peer.drop_neighbour(remote)
                self._peer.core(protocol).on_unreachable(remote)
        self._send_control(refusal(envelope, "RESET"))

    def _on_data(self, link: Link, envelope: Envelope) -> None:
        state = link.state
        state.since = max(state.since, envelope.since)
        if state.phase == "opening":
            state.phase, state.retry_at, state.attempts = "up", None, 0
            self.changed[f"{state.protocol} {state.remote}"] = None
            self._peer.core(state.protocol).on_link_up(state.remote, dialled=True)
            if self._find(state.protocol, state.remote) is not link:
                return
        if link.acknowledge(envelope):
            self._peer.on_room(state.protocol)
        if envelope.sequence:
            link.ack_due = True
            if link.is_repeat(envelope):
                self._peer.count("link_duplicates")
            elif frames := link.receive(envelope):
                self._peer.core(state.protocol).on_frames(state.remote, frames)

    def _retry(self, link: Link) -> None:
        state = link.state
        state.attempts += 1
        if state.attempts > PROBES and state.phase == "up":
            self.reopen(state.protocol, state.remote)
            return
        if state.attempts > PROBES and state.phase == "closing":
            self._forget(link)
            return
        self._peer.count("link_probes")
        self._arm(state)
        if state.phase == "up":
            link.probe()
            return
        if state.attempts <= PROBES:
            self.changed[f"{state.protocol} {state.remote}"] = None
        self._send_control(link.envelope("OPEN" if state.phase == "opening" else "CLOSE"))
        if state.attempts == PROBES and state.phase == "opening":
            self._peer.event("link_unreachable", state.protocol, {"remote": state.remote})
            self._peer.core(state.protocol).on_unreachable(state.remote)

    def _dial(self, state: LinkState) -> None:
        link = self._install(state)
        self._send_control(link.envelope("OPEN" if state.phase == "opening" else "CLOSE"))
        self._arm(state)

    def _arm(self, state: LinkState) -> None:
        wait = min(RETRY_MS << min(state.attempts, PROBES), MAX_RETRY_MS)
        state.retry_at = self._peer.now + self._peer.patience(wait)

    def _end_epoch(self, link: Link) -> None:
        link.discard()
        if link.state.phase == "up":
            self._peer.core(link.state.protocol).on_link_down(link.state.remote)

    def _forget(self, link: Link) -> None:
        state = link.state
        name = f"{state.protocol} {state.remote}"
        del self._states[name], self._touched[name]
        self.changed[name] = None
        self._store.put(f"closed {name}".encode(), msgpack.encode(Closed(state.epoch, state.since)))
        self._end_epoch(link)

    def _closed(self, protocol: str, remote: str) -> Closed:
        stored = self._store.get(f"closed {protocol} {remote}".encode())
        return Closed() if stored is None else msgpack.decode(stored, type=Closed)

    def _epoch_above(self, epoch: int, remote: str) -> int:
        moment = max(self._peer.now, max(epoch, self._peer.epoch_floor) // 2 + 1)
        return moment * 2 + (self._peer.address > remote)

    def _check_capacity(self) -> None:
        if len(self._states) >= MAX_LINKS:
            raise Refused("too_many_links", f"a peer keeps at most {MAX_LINKS} links")

    def _send_control(self, envelope: Envelope) -> None:
        self._control[envelope.protocol, envelope.receiver, envelope.kind] = envelope

    def _find(self, protocol: str, remote: str) -> Link | None:
        name = f"{protocol} {remote}"
        if name in self._touched:
            return self._touched[name]
        state = self._states.find(name)
        return state and self._touch(state)

    def _touch(self, state: LinkState) -> Link:
        name = f"{state.protocol} {state.remote}"
        if name not in self._touched:
            peer = self._peer
            self._touched[name] = Link(state, peer.address, self._store, self._packets, peer.now)
        return self._touched[name]

    def _install(self, state: LinkState) -> Link:
        name = f"{state.protocol} {state.remote}"
        self._peer.touch()
        self._states[name], self.changed[name] = state, None
        self._touched.pop(name, None)
        return self._touch(state)
