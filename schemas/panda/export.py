"""The portable form of an entry, and the offline check of a file of them."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from ..errors import Refused
from ..records import Verdict
from ..validation import explain
from .bamboo import Entry
from .chain import LogHead, Place, place
from .operations import Operation, verify


class Portable(Struct):
    """An entry and its operation, each in hex, as p2panda's own tools exchange them."""

    entry: str
    operation: str


def read_portable(document: bytes) -> tuple[Entry, Operation]:
    try:
        portable = msgspec.json.decode(document, type=Portable)
    except msgspec.ValidationError as error:
        raise Refused("bad_message", explain(error, Portable)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused("bad_json", f"the message is not valid JSON: {error}") from None
    try:
        entry, operation = bytes.fromhex(portable.entry), bytes.fromhex(portable.operation)
    except ValueError:
        raise Refused("bad_message", "'entry' and 'operation' must be hex") from None
    return verify(entry, operation)


def verify_export(items: Iterable[tuple[int, bytes]]) -> Iterator[Verdict]:
    """Judges each entry by the valid ones before it."""
    ledger = _MemoryLedger()
    for line, document in items:
        try:
            entry, operation = read_portable(document)
            ledger.add(entry, operation)
        except Refused as error:
            yield Verdict(line, False, reason=error.code, message=error.message)
        else:
            yield Verdict(line, True, entry.id.hex())


class _MemoryLedger:
    def __init__(self) -> None:
        self._heads: dict[bytes, LogHead] = {}
        self._ids: dict[Place, bytes] = {}
        self._places: dict[bytes, Place] = {}
        self._writers: dict[bytes, bytes] = {}

    def add(self, entry: Entry, operation: Operation) -> None:
        if placement := place(entry, operation, self):
            head = self._heads.setdefault(entry.log, LogHead(operation.schema, placement.document))
            head.advance(entry, operation)
            self._places[entry.id] = position = (entry.log, entry.seq)
            self._ids[position] = entry.id
            self._writers[placement.document + entry.author] = entry.log

    def head(self, log: bytes) -> LogHead | None:
        return self._heads.get(log)

    def id_at(self, log: bytes, seq: int) -> bytes:
        return self._ids[log, seq]

    def locate(self, operation_id: bytes) -> Place | None:
        return self._places.get(operation_id)

    def log_of(self, document: bytes, author: bytes) -> bytes | None:
        return self._writers.get(document + author)
