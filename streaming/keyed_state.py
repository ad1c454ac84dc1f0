"""The state and the timer of any key in a task's partition, with few waits for the JVM.

PySpark's own classes reach only the key by which the rows were grouped, and wait for the answer to
every call. This speaks the same protocol on the same socket. It is not a public one, so check it
against `pyspark.sql.streaming` when the version of Spark changes.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice
from typing import Any

from pyspark.sql.streaming.proto.StateMessage_pb2 import StateRequest, StateResponse
from pyspark.sql.streaming.stateful_processor import StatefulProcessorHandle
from pyspark.sql.types import BinaryType, StructField, StructType

from ..state.host.saved import HOT_KEY
from ..state.store import StoreFailure

HOT_STATE = "hot"
PAGE_STATE = "pages"
BYTES = StructType([StructField("bytes", BinaryType())])
# Their answers must fit in the socket's buffer, or both sides would wait to write.
MAX_UNANSWERED = 64
# Each takes two calls.
KEYS_READ_AHEAD = MAX_UNANSWERED // 2


class KeyedState:
    """A backend for the key last given to `turn_to`. Only a read waits for its answer.

    Call `settle` before Spark uses the socket again.
    """

    def __init__(self, handle: StatefulProcessorHandle) -> None:
        handle.getValueState(HOT_STATE, BYTES)
        handle.getMapState(PAGE_STATE, BYTES, BYTES)
        self._client = handle._statefulProcessorApiClient
        self._socket = self._client.sockfile
        self._unanswered = 0
        self._request: Any = StateRequest()
        self._key = ""
        self._expected: Iterator[str] = iter(())
        # By key, the hot rows that were read ahead.
        self._ahead: dict[str, bytes] = {}

    @property
    def has_more_timers(self) -> bool:
        """Whether Spark has fetched an expired timer beyond the one in hand."""
        return bool(self._client.expiry_timer_iterator_cursors)

    def expect(self, keys: Iterable[str]) -> None:
        """These step next, in this order. One wait then serves the hot values of many."""
        self._expected = iter(keys)

    def turn_to(self, key: str) -> None:
        if not self._ahead:
            self._read_ahead()
        self._key = key
        self._name_key(key)

    def get(self, key: bytes) -> bytes | None:
        if key == HOT_KEY and self._key in self._ahead:
            return _value_in(self._ahead.pop(self._key))
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        rows: list[bytes] = []
        for start in range(0, len(keys), MAX_UNANSWERED):
            some = keys[start : start + MAX_UNANSWERED]
            for key in some:
                if key == HOT_KEY:
                    self._hot().get.SetInParent()
                else:
                    self._pages().getValue.userKey = _row(key)
                self._write_request()
            rows += self.settle()[-len(some) :]
        return list(map(_value_in, rows))

    def put(self, key: bytes, value: bytes) -> None:
        if key == HOT_KEY:
            self._hot().valueStateUpdate.value = _row(value)
        else:
            update = self._pages().updateValue
            update.userKey, update.value = _row(key), _row(value)
        self._send()

    def delete(self, key: bytes) -> None:
        self._pages().removeKey.userKey = _row(key)
        self._send()

    def clear(self) -> None:
        self._pages().clear.SetInParent()
        self._send()

    def move_timer(self, old: int | None, new: int | None) -> None:
        if old is not None:
            self._request.statefulProcessorCall.timerStateCall.delete.expiryTimestampMs = old
            self._send()
        if new is not None:
            self._request.statefulProcessorCall.timerStateCall.register.expiryTimestampMs = new
            self._send()

    def settle(self) -> list[bytes]:
        """Wait until every call is done, and return their values."""
        self._socket.flush()
        values: list[bytes] = []
        while self._unanswered:
            self._unanswered -= 1
            size = int.from_bytes(self._read(4))
            answer: Any = StateResponse.FromString(self._read(size))
            if answer.statusCode:
                raise StoreFailure(f"the state store failed: {answer.errorMessage}")
            values.append(answer.value)
        return values

    def _read_ahead(self) -> None:
        if keys := list(islice(self._expected, KEYS_READ_AHEAD)):
            self.settle()
            for key in keys:
                self._name_key(key)
                self._hot().get.SetInParent()
                self._write_request()
            self._ahead = dict(zip(keys, self.settle()[1::2], strict=True))

    def _name_key(self, key: str) -> None:
        self._request.implicitGroupingKeyRequest.setImplicitKey.key = _row(key)
        self._send()

    def _hot(self) -> Any:
        call = self._request.stateVariableRequest.valueStateCall
        call.stateName = HOT_STATE
        return call

    def _pages(self) -> Any:
        call = self._request.stateVariableRequest.mapStateCall
        call.stateName = PAGE_STATE
        return call

    def _send(self) -> None:
        self._write_request()
        if self._unanswered >= MAX_UNANSWERED:
            self.settle()

    def _write_request(self) -> None:
        message = self._request.SerializeToString()
        # A message's memory is freed only with the message.
        self._request = StateRequest()
        # Four bytes for the protocol's version, which is 0, and four for the length.
        self._socket.write(len(message).to_bytes(8))
        self._socket.write(message)
        self._unanswered += 1

    def _read(self, size: int) -> bytes:
        data = self._socket.read(size)
        if len(data) < size:
            raise StoreFailure("the state store closed its connection")
        return data


class _RowReader(pickle.Unpickler):
    """Gives a tuple. PySpark would parse the schema that comes with each row."""

    def find_class(self, module: str, name: str) -> Any:
        if name == "_parse_datatype_json_string":
            return str
        if name == "_create_row_inbound_converter":
            return lambda _schema: lambda *fields: fields
        return super().find_class(module, name)


def _value_in(row: bytes) -> bytes | None:
    return bytes(_RowReader(BytesIO(row)).load()[0]) if row else None


def _row(value: str | bytes) -> bytes:
    return pickle.dumps((value,))
