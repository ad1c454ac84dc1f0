"""Sends commands to Kafka and matches them with their results."""

import itertools
import secrets
import threading
from concurrent.futures import Future
from typing import Any

import msgspec
from confluent_kafka import KafkaError, Message

from ...schemas import topics
from ...schemas.errors import Refused
from ...schemas.limits import RECORD_BYTES
from ...schemas.rawjson import decode_json
from ...schemas.records import Problem
from ..kafka import Denied, KafkaAccess, Unreachable
from ..reader import TopicReader


class _Answer(msgspec.Struct):
    id: str | None = None
    result: msgspec.Raw = msgspec.Raw()
    error: Problem | None = None


class Calls:
    """Safe to use from several threads. Results are given as undecoded JSON."""

    def __init__(self, access: KafkaAccess) -> None:
        self._topic = access.topic(topics.COMMANDS)
        self._results = TopicReader(access, topics.RESULTS, from_start=False)
        self._producer = access.producer()
        self._prefix = secrets.token_hex(8)
        self._numbers = itertools.count(1)
        self._waiting: dict[str, list[Future[bytes]]] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._reader = threading.Thread(target=self._read_results, daemon=True)
        self._reader.start()

    def new_id(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"

    def send(self, command_id: str, command: bytes) -> Future[bytes]:
        if len(command) > RECORD_BYTES:
            raise Refused(
                "too_large", f"a command of {len(command):,} bytes is over {RECORD_BYTES:,}"
            )
        future: Future[bytes] = Future()
        with self._lock:
            self._waiting.setdefault(command_id, []).append(future)

        def on_delivery(error: KafkaError | None, _: Message) -> None:
            if error is not None:
                self._finish(command_id, Unreachable(f"Kafka took no command: {error.str()}"))

        while True:
            try:
                # Commands have an order only within one partition.
                self._producer.produce(self._topic, command, partition=0, on_delivery=on_delivery)
                return future
            except BufferError:
                self._producer.poll(0.1)

    def close(self) -> None:
        self._producer.flush(2)
        self._closed.set()
        self._reader.join()
        self._results.close()
        for command_id in list(self._waiting):
            self._finish(command_id, Unreachable("the client was closed before the result came"))

    def _read_results(self) -> None:
        while not self._closed.is_set():
            self._producer.poll(0)
            for record in self._poll():
                try:
                    answer = decode_json(record.value() or b"", _Answer)
                except (msgspec.DecodeError, UnicodeError, RecursionError):
                    continue
                if answer.id is not None:
                    error = answer.error and Refused(answer.error.code, answer.error.message)
                    self._finish(answer.id, error or bytes(answer.result))

    def _poll(self) -> list[Message]:
        try:
            return self._results.poll(0.1)
        except Denied as error:
            for command_id in list(self._waiting):
                self._finish(command_id, error)
            return []

    def _finish(self, command_id: str, outcome: Any) -> None:
        with self._lock:
            futures = self._waiting.pop(command_id, [])
        for future in futures:
            if not future.set_running_or_notify_cancel():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
