"""The connection to a site, on which each protocol's methods build."""

import json
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

import msgspec

from ...schemas.commands import Command
from ...schemas.config import SiteConfig, load_config
from ...schemas.errors import Refused, quoted
from ...schemas.names import peer_key
from ...schemas.records import Summary
from ...schemas.validation import nearest
from ..directory import Directory
from ..kafka import KafkaAccess, Unreachable
from .adopted import AdoptedPeers
from .calls import Calls

Json = dict[str, Any]
AnyCommand = Command | Mapping[str, Any]


class BaseClient:
    def __init__(
        self, site: str | Path | SiteConfig | KafkaAccess = ".", *, timeout: float = 120
    ) -> None:
        """`site` is a site's folder or configuration file, or `KafkaAccess(name, bootstrap)`.

        `timeout` is how many seconds to wait for each result.
        """
        if isinstance(site, str | Path):
            site = load_config(site)
        self.config = site if isinstance(site, SiteConfig) else None
        self.access = site if isinstance(site, KafkaAccess) else KafkaAccess.of(site)
        self.site = self.access.site
        self.timeout = timeout
        self._lock = threading.Lock()
        self._calls: Calls | None = None
        self._directory: Directory | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for connection in (self._calls, self._directory):
            if connection is not None:
                connection.close()
        self._calls = self._directory = None

    def submit(self, command: AnyCommand) -> Future[bytes]:
        """Send a command without waiting. `wait` turns the future into the result."""
        with self._lock:
            calls = self._calls = self._calls or Calls(self.access)
        if isinstance(command, Command):
            command_id = command.id or calls.new_id()
            command = msgspec.structs.replace(command, id=command_id)
        else:
            command_id = command.get("id") or calls.new_id()
            command = {**command, "id": command_id}
        return calls.send(command_id, encode_json(command))

    def wait_raw(self, answer: Future[bytes]) -> bytes:
        try:
            return answer.result(self.timeout)
        except TimeoutError:
            raise Unreachable(
                f"site {self.site!r} gave no result in {self.timeout:g} s; the command stays "
                "queued and runs when the query does"
            ) from None

    def wait(self, answer: Future[bytes]) -> Json:
        return json.loads(self.wait_raw(answer))

    def call(self, command: AnyCommand) -> Json:
        """Run a command and return its result. Raises `Refused` with the site's error code."""
        return self.wait(self.submit(command))

    def call_all(self, commands: Iterable[AnyCommand], *, in_flight: int = 2000) -> Iterator[Json]:
        """Run commands in order, many to a batch, and give their results in order."""
        answers: deque[Future[bytes]] = deque()
        for command in commands:
            answers.append(self.submit(command))
            if len(answers) >= in_flight:
                yield self.wait(answers.popleft())
        while answers:
            yield self.wait(answers.popleft())

    def directory(self) -> dict[str, Summary]:
        """The latest summary of each state key. Reading it does not wait for the query."""
        with self._lock:
            self._directory = self._directory or Directory(self.access)
            return dict(self._directory.refresh())

    def require_peer(self, name: str, *, may_be_removed: bool = False) -> Summary:
        summaries = self.directory()
        summary = summaries.get(peer_key(name))
        if summary is None:
            known = (each.name for each in summaries.values() if not each.removed)
            raise Refused("unknown_peer", f"there is no peer {quoted(name)}{nearest(name, known)}")
        if summary.removed and not may_be_removed:
            raise Refused("peer_removed", f"peer {name!r} was removed")
        return summary

    def feed_of(self, peer: str) -> str:
        return self.require_peer(peer, may_be_removed=True).protocols.get("ebt", {}).get("feed", "")

    def name_adopted(self, commands: Iterable[Json]) -> list[Json]:
        """The commands with adopted peers named as the query knows them."""
        return list(map(AdoptedPeers(self.site, self.directory().values()).rename, commands))


def encode_json(value: object) -> bytes:
    try:
        document = msgspec.json.encode(value)
        # msgspec writes null for a number that JSON lacks.
        if b"null" in document:
            _require_finite(value)
        return document
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused("bad_command", f"that cannot be written as JSON: {error}") from None


def _require_finite(value: object) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is no JSON number")
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            _require_finite(each)
