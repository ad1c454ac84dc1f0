"""The connection to a site, on which each protocol's methods build."""

import json
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec

from ...schemas.commands import Command
from ...schemas.config.site import SiteConfig, load_config
from ...schemas.errors import PeerloomError, Refused, quoted
from ...schemas.health import Report
from ...schemas.limits import COMMAND_ID_LENGTH
from ...schemas.names import SITE_KEY, peer_key
from ...schemas.records import Summary
from ...schemas.validation import nearest
from ..clock import now_ms
from ..closing import Closing
from ..health.reports import as_of, read_report
from ..kafka.access import KafkaAccess, Unreachable
from ..kafka.directory import Directory
from ..kafka.search import Wanted, search
from .calls import Calls
from .matching import Pending
from .outcomes import Outcome, Results, is_unanswered

Json = dict[str, Any]
AnyCommand = Command | Mapping[str, Any]


class BaseClient(Closing):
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

    def close(self) -> None:
        for connection in (self._calls, self._directory):
            if connection is not None:
                connection.close()
        self._calls = self._directory = None

    def submit(self, command: AnyCommand) -> Future[bytes]:
        """Send a command without waiting. `wait` turns the future into the result."""
        chosen = check_id(command.id if isinstance(command, Command) else command.get("id"))
        with self._lock:
            calls = self._calls = self._calls or Calls(self.access)
        command_id = chosen or calls.new_id()
        if isinstance(command, Command):
            command = msgspec.structs.replace(command, id=command_id)
        else:
            command = {**command, "id": command_id}
        return calls.send(command_id, encode_json(command))

    def wait_raw(self, answer: Future[bytes]) -> bytes:
        try:
            return answer.result(self.timeout)
        except TimeoutError:
            raise self._unanswered(answer) from None

    def _unanswered(self, answer: Future[bytes]) -> Unreachable:
        if isinstance(answer, Pending) and answer.is_queued:
            return Unreachable(
                f"site {self.site!r} gave no result in {self.timeout:g} s; the command stays "
                "queued and runs when the query does"
            )
        return Unreachable(
            f"Kafka did not confirm the command in {self.timeout:g} s, so it may or may not run; "
            "send it again with the same id"
        )

    def wait(self, answer: Future[bytes]) -> Json:
        return json.loads(self.wait_raw(answer))

    def call(self, command: AnyCommand) -> Any:
        """Run a command and return its result. Raises `Refused` with the site's error code."""
        return self.wait(self.submit(command))

    def call_all(self, commands: Iterable[AnyCommand], *, in_flight: int = 2000) -> Results:
        """Run all the commands in order, many to a batch, and return when each has an outcome.

        Iterating gives the results and raises the errors. `outcomes` lists both.
        """
        return Results(self.call_each(commands, in_flight=in_flight))

    def call_each(
        self, commands: Iterable[AnyCommand], *, in_flight: int = 2000
    ) -> Iterator[Outcome]:
        """As `call_all` for a stream: it sends as it is iterated, and gives errors as values."""
        answers: deque[Future[bytes]] = deque()
        silence: PeerloomError | None = None

        def take() -> Outcome:
            nonlocal silence
            answer = answers.popleft()
            # One timeout is enough to know that the site is silent.
            if silence is not None and not answer.done():
                return self._unanswered(answer)
            try:
                return self.wait(answer)
            except PeerloomError as error:
                silence = error if is_unanswered(error) else silence
                return error

        for command in commands:
            answers.append(self._start(command, silence))
            while answers and (len(answers) >= in_flight or answers[0].done()):
                yield take()
        while answers:
            yield take()

    def _start(self, command: AnyCommand, silence: PeerloomError | None) -> Future[bytes]:
        failed: Future[bytes] = Future()
        if silence is not None:
            failed.set_exception(Refused("not_sent", "an earlier command got no answer"))
            return failed
        try:
            return self.submit(command)
        except PeerloomError as error:
            failed.set_exception(error)
            return failed

    def directory(self) -> dict[str, Summary]:
        """The latest summary of each state key. Reading it does not wait for the query."""
        with self._lock:
            return dict(self._refreshed())

    def summary_of(self, key: str) -> Summary | None:
        """One entry of `directory`, without a copy of all."""
        with self._lock:
            return self._refreshed().get(key)

    def _site_summary(self) -> dict[str, Summary]:
        """As much of `directory` as tells the site's key."""
        return {SITE_KEY: summary} if (summary := self.summary_of(SITE_KEY)) else {}

    def _refreshed(self) -> dict[str, Summary]:
        self._directory = self._directory or Directory(self.access)
        return self._directory.refresh()

    def report(self) -> Report:
        """The driver's word on the site's health. Reading it does not wait for the query."""
        return as_of(self.site, read_report(self.access), now_ms())

    def search(self, topic: str, wanted: Wanted, since_ms: int) -> Iterator[bytes]:
        return search(self.access, topic, wanted, since_ms)

    def require_peer(self, name: str, *, may_be_removed: bool = False) -> Summary:
        summary = self.summary_of(peer_key(name))
        if summary is None:
            known = (each.name for each in self.directory().values() if not each.removed)
            raise Refused("unknown_peer", f"there is no peer {quoted(name)}{nearest(name, known)}")
        if summary.removed and not may_be_removed:
            raise Refused("peer_removed", f"peer {name!r} was removed")
        return summary

    def feed_of(self, peer: str) -> str:
        return self.require_peer(peer, may_be_removed=True).figure("feed", "")

    def name_adopted(self, commands: Iterable[Json]) -> list[Json]:
        """The commands as they are: the site knows an adopted peer by its name and its feed."""
        return list(commands)

    def _trusted(self) -> Json:
        summary = self.summary_of(SITE_KEY)
        return summary.figure("trusted", {}) if summary else {}


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def check_id(command_id: object) -> str | None:
    """An empty id is no id."""
    if command_id is None or (isinstance(command_id, str) and len(command_id) <= COMMAND_ID_LENGTH):
        return command_id or None
    rule = f"an id is text of up to {COMMAND_ID_LENGTH} characters"
    raise Refused("bad_command", f"{rule}, unlike {quoted(command_id)}")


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
