"""What the query reads and writes: Kafka records, and the JSON that users consume."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from .names import is_sites_own

Headers = tuple[tuple[str, bytes], ...]


class Input(NamedTuple):
    topic: str
    partition: int
    offset: int
    # The broker's LogAppendTime, which is the same whenever the record is read again.
    timestamp: int
    value: bytes
    headers: Headers = ()


def size_of(record: Input) -> int:
    return len(record.value) + sum(len(name) + len(value) for name, value in record.headers)


class Output(NamedTuple):
    """Records that share a topic, key and headers, in order."""

    topic: str
    key: str
    values: list[bytes]
    headers: Headers = ()
    # Without it, the key decides.
    partition: int | None = None


class Source(Struct):
    topic: str
    partition: int
    offset: int


class Problem(Struct):
    code: str
    message: str


class Result(Struct, tag_field="kind", tag="result", kw_only=True, omit_defaults=True):
    """The outcome of one command: `result` when `ok`, otherwise `error`."""

    v: Literal[1]
    id: str | None
    op: str | None
    ok: bool
    peer: str | None = None
    channel: str | None = None
    result: dict[str, Any] | None = None
    error: Problem | None = None
    source: Source


class Event(Struct, tag_field="kind", tag="event", kw_only=True, omit_defaults=True):
    """Something that happened at a peer or channel without being asked for."""

    v: Literal[1]
    event: str
    protocol: str | None
    peer: str | None = None
    channel: str | None = None
    time: int
    details: dict[str, Any]


class Delivery(Struct, kw_only=True):
    """One message that a peer accepted. Its protocol may add further keys."""

    v: Literal[1]
    peer: str | None
    stream: str
    generation: int
    number: int
    protocol: str
    id: str
    author: str


class DeadLetter(Struct, kw_only=True, omit_defaults=True):
    v: Literal[1]
    key: str
    time: int
    reason: str
    message: str
    topic: str | None
    partition: int | None
    offset: int | None
    size: int
    truncated: bool
    # Base64 in JSON.
    value: bytes
    # The id of the command that was refused, if it had one.
    command: str | None = None


class LinkSummary(Struct):
    protocol: str
    remote: str
    phase: str
    unacknowledged: int
    # Tries in a row that got no answer, counted up to 5.
    probes: int = 0


class Summary(Struct, kw_only=True):
    """The `directory` record of one peer or channel."""

    v: Literal[1]
    kind: Literal["peer", "channel"]
    name: str
    removed: bool
    paused: bool = False
    deliver: bool
    generation: int
    # The batch that wrote this record, and that batch's time.
    batch: int
    time: int
    # When the key's next timer is due.
    wake: int | None
    # Base64 in JSON. Channels have none.
    public_key: bytes | None
    neighbours: list[str]
    links: list[LinkSummary]
    # Totals since the key was made, so that a replayed batch adds nothing.
    counters: dict[str, int]
    protocols: dict[str, dict[str, Any]]
    # False until the key has told other keys what it relies on. The driver wakes it for that.
    enrolled: bool = False
    # What a peer signs as, also after its removal.
    identity: str | None = None
    # Inputs that were read from Kafka and wait in the key: for room in a batch, or for another key.
    waiting: int = 0

    @property
    def is_sites_own(self) -> bool:
        """A peer that the site keeps for itself, and that no list shows."""
        return self.kind == "peer" and is_sites_own(self.name)

    def figure(self, name: str, default: Any = 0) -> Any:
        """From whichever protocol's part has it."""
        return next((part[name] for part in self.protocols.values() if name in part), default)


def author_names(summaries: Iterable[Summary]) -> dict[str, str]:
    """Each peer's name, by the keys under which its messages are listed."""
    names: dict[str, str] = {}
    for each in summaries:
        if each.public_key is not None:
            names[each.public_key.hex()] = names[each.figure("feed", "")] = each.name
    return names


class Recovery(Struct):
    """What a site had published before it lost its checkpoint, by state key."""

    generation: int
    # Link epochs start above this, so that none from the lost past is used again.
    time: int
    summaries: dict[str, Summary]


class Verdict(Struct, omit_defaults=True):
    """What `verify` says of one message of an export."""

    line: int
    valid: bool
    id: str | None = None
    reason: str | None = None
    message: str | None = None
