"""Whether an entry continues its log, and its operation a document."""

from typing import NamedTuple, Protocol

from msgspec import Struct

from ..errors import Refused
from .bamboo import Entry, lipmaa
from .operations import CREATE, DELETE, Operation

# A log's name and a sequence number.
Place = tuple[bytes, int]


class LogHead(Struct, array_like=True):
    schema: str
    document: bytes
    height: int = 0
    last: bytes = b""
    ended: bool = False
    deleted: bool = False

    def advance(self, entry: Entry, operation: Operation) -> None:
        self.height, self.last = entry.seq, entry.id
        self.ended, self.deleted = entry.ends_log, operation.action == DELETE


class Ledger(Protocol):
    """The entries accepted so far."""

    def head(self, log: bytes) -> LogHead | None: ...
    def id_at(self, log: bytes, seq: int) -> bytes: ...
    def locate(self, operation_id: bytes) -> Place | None: ...
    def log_of(self, document: bytes, author: bytes) -> bytes | None: ...


class Placement(NamedTuple):
    document: bytes
    # The operations in `previous` that stand in other logs.
    needs: list[Place]


class Premature(Refused):
    """The entry may yet be valid, once the entry `awaited` is there."""

    def __init__(self, code: str, message: str, awaited: bytes) -> None:
        super().__init__(code, message)
        self.awaited = awaited


def place(entry: Entry, operation: Operation, ledger: Ledger) -> Placement | None:
    """Where a verified entry belongs; None if the ledger has it already."""
    head = ledger.head(entry.log)
    if head is not None and entry.seq <= head.height:
        if ledger.id_at(entry.log, entry.seq) == entry.id:
            return None
        raise Refused("fork", f"{_named(entry)} differs from the one that is held")
    if operation.action == CREATE and entry.seq > 1:
        raise Refused("bad_document", f"{_named(entry)} creates a document; only entry 1 may")
    if head is not None:
        _check_open(entry, operation, head)
    if entry.backlink is not None:
        _check_links(entry, entry.backlink, head, ledger)
    if operation.action == CREATE:
        return Placement(entry.id, [])
    return _place_in_document(entry, operation, head, ledger)


def _check_open(entry: Entry, operation: Operation, head: LogHead) -> None:
    if head.ended:
        raise Refused("after_end_of_log", f"{_named(entry)} follows the end of its log")
    if head.deleted:
        raise Refused("after_delete", f"{_named(entry)} follows a delete in its log")
    if operation.schema != head.schema:
        raise Refused("wrong_schema", f"{_named(entry)} has another schema than its log")


def _check_links(entry: Entry, backlink: bytes, head: LogHead | None, ledger: Ledger) -> None:
    if head is None or entry.seq > head.height + 1:
        expected = head.height + 1 if head else 1
        raise Premature("gap", f"{_named(entry)} comes before entry {expected}", backlink)
    if backlink != head.last:
        raise Refused("bad_backlink", f"{_named(entry)} does not link to the entry before it")
    if entry.skiplink and entry.skiplink != ledger.id_at(entry.log, lipmaa(entry.seq)):
        raise Refused("bad_skiplink", f"{_named(entry)} does not link to entry {lipmaa(entry.seq)}")


def _place_in_document(
    entry: Entry, operation: Operation, head: LogHead | None, ledger: Ledger
) -> Placement:
    document = head.document if head else None
    needs: list[Place] = []
    for previous in operation.previous:
        if previous == entry.backlink:
            continue
        found = ledger.locate(previous)
        other = ledger.head(found[0]) if found else None
        if found is None or other is None:
            message = f"{_named(entry)} follows the unknown operation {previous.hex()}"
            raise Premature("unknown_previous", message, previous)
        if other.schema != operation.schema:
            raise Refused("wrong_schema", f"{_named(entry)} has another schema than its document")
        if document not in (None, other.document):
            raise Refused("bad_document", f"{_named(entry)} joins two documents")
        document = other.document
        if found[0] != entry.log:
            needs.append(found)
    assert document is not None
    if head is None and ledger.log_of(document, entry.author) is not None:
        raise Refused("bad_document", f"{_named(entry)} opens a second log for one document")
    return Placement(document, needs)


def _named(entry: Entry) -> str:
    return f"entry {entry.seq} in log {entry.log_id} of {entry.author.hex()}"
