"""Every entry of a peer in the order of acceptance, in which each follows its `previous`."""

from msgspec import Struct, msgpack

from ...schemas.limits import KIB
from ...schemas.panda.chain import Place
from ..pages import PagedList
from ..store import Store

PAGE_RECORDS = 16
# A larger operation is stored apart, so that pages stay small.
INLINE_BYTES = 2 * KIB


class Record(Struct, array_like=True):
    entry: bytes
    operation: bytes | None
    schema: int
    document: bytes
    needs: list[Place]
    # The serial of the stream that brought it, so that it is not sent back; 0 for a command.
    source: int


_RECORD = msgpack.Decoder(Record)


class Journal:
    def __init__(self, store: Store, length: int) -> None:
        self._store = store
        self._list = PagedList(store, b"j", length, PAGE_RECORDS)
        self._fresh: list[Record] = []
        self._read: dict[int, Record] = {}

    def __len__(self) -> int:
        return self._list.length + len(self._fresh)

    def __getitem__(self, position: int) -> Record:
        if position >= self._list.length:
            return self._fresh[position - self._list.length]
        if position not in self._read:
            first = position - position % PAGE_RECORDS
            page = zip(range(first, first + PAGE_RECORDS), self._list.read(first), strict=False)
            self._read.update((at, _RECORD.decode(stored)) for at, stored in page)
        return self._read[position]

    def operation(self, position: int) -> bytes:
        operation = self[position].operation or self._store.get(_operation_key(position))
        if operation is None:
            raise LookupError(f"the operation at position {position} is missing from the store")
        return operation

    def append(self, record: Record) -> int:
        position = len(self)
        if record.operation is not None and len(record.operation) > INLINE_BYTES:
            self._store.put(_operation_key(position), record.operation)
            record.operation = None
        self._fresh.append(record)
        return position

    def flush(self) -> None:
        self._list.extend([msgpack.encode(record) for record in self._fresh])
        self._fresh = []


def _operation_key(position: int) -> bytes:
    return b"o" + position.to_bytes(8)
