"""One ordered, duplicate-free stream of frames over topics that give neither."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Literal

from msgspec import Struct, msgpack

from ...schemas import topics
from ...schemas.envelope import Envelope, Kind
from ...schemas.limits import FRAME_BYTES, KIB, MIB
from ...schemas.protocols import PROTOCOLS
from ..store import Store
from .packets import Packet, Packets

PACKET_BYTES = 256 * KIB
WINDOW_BYTES = 8 * MIB
WINDOW_PACKETS = 512
# Frames queue behind a full window up to here; past it the link starts a new epoch.
BACKLOG_BYTES = 32 * MIB
BACKLOG_PACKETS = 4096
# In one step. The rest of a wide window follows the next probe.
RESEND_BYTES = 32 * MIB
# What a frame's length costs in an envelope, at most.
FRAME_OVERHEAD = 3

Phase = Literal["opening", "up", "closing"]


class Unacked(Struct, array_like=True):
    sequence: int
    size: int
    digest: bytes
    # 0 while it waits for room in the window.
    sent_at: int = 0


class LinkState(Struct, array_like=True):
    protocol: str
    remote: str
    phase: Phase
    epoch: int
    since: int
    neighbour: bool
    next_sequence: int = 1
    unacked: list[Unacked] = []
    received: int = 0
    # Sequence number and size of each packet that came early.
    held: dict[int, int] = {}
    retry_at: int | None = None
    attempts: int = 0
    probed_at: int = 0


def width_of(protocol: str) -> int:
    """How many times the usual window and backlog its links have."""
    return PROTOCOLS[protocol].link_width if protocol in PROTOCOLS else 1


class Link:
    """Numbers, stores, resends and reorders the packets of one epoch."""

    def __init__(
        self, state: LinkState, local: str, store: Store, packets: Packets, now: int
    ) -> None:
        self.state = state
        self._local = local
        self._store = store
        self._packets = packets
        self._now = now
        self._fresh: list[Packet] = []
        self._early: dict[int, list[bytes]] = {}
        self._resend: list[Unacked] = []
        self._backlog = sum(entry.size for entry in state.unacked)
        self.ack_due = False
        self._width = width_of(state.protocol)
        self._window_bytes = WINDOW_BYTES * self._width

    @property
    def room(self) -> int:
        if len(self.state.unacked) + len(self._fresh) >= WINDOW_PACKETS:
            return 0
        return max(0, self._window_bytes - self._backlog)

    @property
    def fresh_bytes(self) -> int:
        return sum(packet.size for packet in self._fresh)

    @property
    def overflowing(self) -> bool:
        packets = len(self.state.unacked) + len(self._fresh)
        return self._backlog > BACKLOG_BYTES * self._width or packets > BACKLOG_PACKETS

    def queue(self, topic: str, frames: Sequence[bytes]) -> None:
        # Where each frame ends, so that packets are cut without a step for every frame.
        ends = [0, *accumulate([len(frame) + FRAME_OVERHEAD for frame in frames])]
        start = 0
        while start < len(frames):
            if len(frames[start]) > FRAME_BYTES:
                size = len(frames[start])
                raise ValueError(f"a frame of {size} bytes is over the limit of {FRAME_BYTES}")
            last = self._fresh[-1] if self._fresh else None
            first = ends[start + 1] - ends[start]
            if last is None or last.topic != topic or last.size + first > PACKET_BYTES:
                self._fresh.append(last := Packet(topic, [], 0))
            stop = max(start + 1, bisect_right(ends, ends[start] + PACKET_BYTES - last.size) - 1)
            last.frames += frames[start:stop]
            last.size += ends[stop] - ends[start]
            start = stop
        self._backlog += ends[-1]

    def acknowledge(self, envelope: Envelope) -> bool:
        """Forget what has arrived. True if that was anything."""
        state = self.state
        done = [entry for entry in state.unacked if entry.sequence <= envelope.ack]
        if not done:
            return False
        del state.unacked[: len(done)]
        for entry in done:
            self._packets.release(entry.digest)
            self._backlog -= entry.size
        if state.attempts:
            # A probe got through, so whatever was sent before it and is still missing was lost.
            arrived = set(envelope.held)
            lost = (
                entry
                for entry in state.unacked
                if 0 < entry.sent_at < state.probed_at and entry.sequence not in arrived
            )
            self._resend = list(_up_to(RESEND_BYTES, lost))
        state.attempts, state.retry_at = 0, None
        return True

    def is_repeat(self, envelope: Envelope) -> bool:
        return envelope.sequence <= self.state.received or envelope.sequence in self.state.held

    def receive(self, envelope: Envelope) -> list[bytes]:
        """The frames that a new packet puts in order."""
        state = self.state
        if envelope.sequence > state.received + 1:
            self._hold(envelope)
            return []
        frames = list(envelope.frames)
        state.received += 1
        while state.received + 1 in state.held:
            state.received += 1
            frames += self._release(state.received)
        return frames

    def probe(self) -> None:
        self.state.probed_at = self._now
        self._resend = self.state.unacked[:1]

    def discard(self) -> None:
        """Drop both buffers, at the end of an epoch."""
        for entry in self.state.unacked:
            self._packets.release(entry.digest)
        for sequence in self.state.held:
            self._store.delete(self._held_key(sequence))
        self._early.clear()

    def envelope(self, kind: Kind) -> Envelope:
        state = self.state
        return Envelope(
            self._local,
            state.remote,
            state.protocol,
            kind,
            state.epoch,
            state.since,
            state.neighbour,
            ack=state.received,
            held=sorted(state.held),
        )

    def drain(self) -> Iterator[tuple[str, Envelope]]:
        """Store what must last, and give what is to be sent now."""
        for sequence, frames in self._early.items():
            self._store.put(self._held_key(sequence), msgpack.encode(frames))
        packets = self._number_fresh_packets()
        window = _up_to(self._window_bytes, self.state.unacked[:WINDOW_PACKETS])
        waiting = [entry for entry in window if not entry.sent_at]
        unacked = {entry.sequence for entry in self.state.unacked}
        for entry in [entry for entry in self._resend if entry.sequence in unacked] + waiting:
            packet = packets.get(entry.sequence) or self._packets.get(entry.digest)
            entry.sent_at = self._now
            envelope = self.envelope("DATA")
            envelope.sequence, envelope.frames = entry.sequence, packet.frames
            self.ack_due = False
            yield packet.topic, envelope
        if self.ack_due:
            yield topics.NOTE, self.envelope("DATA")

    def _number_fresh_packets(self) -> dict[int, Packet]:
        state = self.state
        packets = dict(enumerate(self._fresh, state.next_sequence))
        for sequence, packet in packets.items():
            state.unacked.append(Unacked(sequence, packet.size, self._packets.put(packet)))
        state.next_sequence += len(packets)
        self._fresh = []
        return packets

    def _hold(self, envelope: Envelope) -> None:
        state = self.state
        size = sum(map(len, envelope.frames))
        # A sender that keeps to its window never passes these; what does is left to be resent.
        too_far = envelope.sequence > state.received + WINDOW_PACKETS
        if not too_far and sum(state.held.values()) + size <= self._window_bytes + FRAME_BYTES:
            state.held[envelope.sequence] = size
            self._early[envelope.sequence] = envelope.frames

    def _release(self, sequence: int) -> list[bytes]:
        del self.state.held[sequence]
        if sequence in self._early:
            return self._early.pop(sequence)
        frames = self._store.require(self._held_key(sequence), list[bytes])
        self._store.delete(self._held_key(sequence))
        return frames

    def _held_key(self, sequence: int) -> bytes:
        state = self.state
        return f"in {state.protocol} {state.remote} {sequence}".encode()


def _up_to(limit: int, entries: Iterable[Unacked]) -> Iterator[Unacked]:
    """As far as the one that reaches so many bytes."""
    size = 0
    for entry in entries:
        if size >= limit:
            return
        size += entry.size
        yield entry
