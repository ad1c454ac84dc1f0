"""All that a site knows about one message id, for every member at once."""

from enum import IntEnum

from msgspec import Struct, msgpack, structs

from ...schemas.sds.ids import hint_for, place
from ...schemas.sds.wire import Entry
from .roster import pack, seats_in, unpack


class Presence(IntEnum):
    ABSENT = 0
    HELD = 1
    EXPIRED = 2


class Proof(IntEnum):
    """How well a message shows that its id is its own."""

    NONE = 0
    HASHED = 1
    SIGNED = 2


class Request(Struct, array_like=True):
    due: int
    since: int
    tries: int = 0


class Outgoing(Struct, array_like=True):
    seat: int
    due: int
    # The ids in its history, so that an acknowledgement need not read the frame.
    names: list[str]
    resends: int = 0
    # The senders in whose filters the id was found. With any, it is possibly acknowledged.
    hits: list[str] = []


class Record(Struct, array_like=True):
    id: str
    author: str
    # While the message is absent, the latest that it can be.
    timestamp: int
    departures: int
    presence: Presence = Presence.ABSENT
    proof: Proof = Proof.NONE
    size: int = 0
    # The hint with which an absent message was named.
    hint: bytes | None = None
    # Whether it has been seen on the topic, and whether any member has logged it.
    heard: bool = False
    published: bool = False
    # Sets of members. Those who have received it but not logged it are waiting for others.
    received: int = 0
    logged: int = 0
    lost: int = 0
    # The messages that wait for this one, as an ordered set.
    dependants: dict[str, None] = {}
    # The request and response buffers of SDS-R, by seat.
    requests: dict[int, Request] = {}
    responses: dict[int, int] = {}
    repaired_at: int = 0
    outgoing: Outgoing | None = None

    @property
    def held(self) -> bool:
        return self.presence is Presence.HELD

    @property
    def place(self) -> bytes:
        return place(self.timestamp, self.id)

    @property
    def requesters(self) -> int:
        return sum(1 << seat for seat in self.requests) if self.requests else 0

    def entry(self) -> Entry:
        return Entry(self.id, hint_for(self.timestamp) if self.held else self.hint, self.author)

    def forget(self, members: int) -> None:
        self.received &= ~members
        self.logged &= ~members
        self.lost &= ~members
        self.cancel_requests(members)
        self.cancel_responses(members)
        if self.outgoing and members >> self.outgoing.seat & 1:
            self.outgoing = None

    def cancel_requests(self, members: int) -> None:
        for seat in seats_in(members & self.requesters):
            del self.requests[seat]

    def cancel_responses(self, members: int) -> None:
        if self.responses:
            waiting = self.responses.items()
            self.responses = {seat: due for seat, due in waiting if not members >> seat & 1}


# MessagePack has no integers beyond 64 bits, so the sets of members are stored beside the rest.
_STORED = msgpack.Decoder(tuple[Record, bytes, bytes, bytes])


def encode_record(record: Record) -> bytes:
    rest = structs.replace(record, received=0, logged=0, lost=0)
    return msgpack.encode((rest, pack(record.received), pack(record.logged), pack(record.lost)))


def decode_record(stored: bytes) -> Record:
    record, received, logged, lost = _STORED.decode(stored)
    record.received, record.logged, record.lost = unpack(received), unpack(logged), unpack(lost)
    return record
