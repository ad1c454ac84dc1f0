"""Listing dead letters, and sending them again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from typing import Any, Literal, TypedDict

import msgspec
from confluent_kafka import Message
from msgspec import Raw, Struct, structs
from xxhash import xxh3_64_hexdigest

from ...schemas import topics
from ...schemas.errors import Refused
from ...schemas.files.text import encoding_of
from ...schemas.health import Report
from ...schemas.names import channel_key, peer_key
from ...schemas.rawjson import decode_json
from ...schemas.recent import Recent
from ...schemas.records import DeadLetter, Source
from ...schemas.registry import salvage_labels
from ..kafka.access import CONNECT_SECONDS
from ..kafka.headers import read_headers
from ..kafka.lookup import Lookup
from ..kafka.reader import TopicReader
from ..kafka.search import Search
from .base import BaseClient, Json

# A replay repeats one batch, so repeats stand close to their originals.
REMEMBERED_LETTERS = 100_000
RESUBMITS_IN_FLIGHT = 200
COUNTED_LETTERS = 10_000


class Resubmitted(TypedDict):
    id: str
    ok: Literal[True]
    result: Json


class NotResubmitted(TypedDict):
    id: str
    ok: Literal[False]
    # With `code` and `message`.
    error: dict[str, str]


class _Outcome(Struct):
    id: str | None
    ok: bool
    source: Source


_OUTCOME = msgspec.json.Decoder(_Outcome)


class SeenLetters:
    def __init__(self) -> None:
        self._ids: Recent[str, bool] = Recent(2 * REMEMBERED_LETTERS)

    def is_new(self, letter: DeadLetter) -> bool:
        if self._ids.get(name := letter_id(letter)):
            return False
        self._ids.put(name, True, 1)
        return True


class DeadClient(BaseClient):
    def dead(
        self,
        *ids: str,
        reason: str | None = None,
        peer: str | None = None,
        channel: str | None = None,
        command: str | None = None,
    ) -> Iterator[DeadLetter]:
        """The dead letters that Kafka keeps, each once, in order for each peer or channel."""
        keys = {peer and peer_key(peer), channel and channel_key(channel)} - {None}
        seen = SeenLetters()
        for letter in filter(None, map(parse_letter, self._letters())):
            if reason not in (None, letter.reason) or (keys and letter.key not in keys):
                continue
            if (ids and letter_id(letter) not in ids) or (
                command and command != command_of(letter)
            ):
                continue
            if seen.is_new(letter):
                yield letter

    def dead_count(self, report: Report) -> int:
        """As many as `dead` lists. Of very many, the driver's count is taken."""
        if report.dead > COUNTED_LETTERS:
            return report.dead
        return sum(1 for _ in self.dead())

    def dead_resubmit(
        self, letters: Iterable[DeadLetter]
    ) -> Iterator[Resubmitted | NotResubmitted]:
        """Send the letters' records again, in order.

        A command keeps its id or is given one, so within 24 hours it takes effect only once.
        """
        remaining = iter(letters)
        with ExitStack() as cleanup:
            # Most letters hold their whole record.
            lookup = cache(lambda: cleanup.enter_context(Lookup(self.access)))
            while group := list(islice(remaining, RESUBMITS_IN_FLIGHT)):
                answers = [self._send_again(letter, lookup) for letter in group]
                for letter, answer in zip(group, answers, strict=True):
                    try:
                        yield {"id": letter_id(letter), "ok": True, "result": self.wait(answer)}
                    except Refused as error:
                        problem = {"code": error.code, "message": error.message}
                        yield {"id": letter_id(letter), "ok": False, "error": problem}

    def _letters(self) -> Iterator[bytes | None]:
        # The question for the topic's end waits behind any fetch that has nothing to bring.
        with TopicReader(self.access, topics.DEAD, from_start=True, fetch_wait_ms=10) as reader:
            yield from (record.value() for record in reader.until_end())

    def _send_again(self, letter: DeadLetter, lookup: Callable[[], Lookup]) -> Future[bytes]:
        answer: Future[bytes] = Future()
        try:
            if letter.topic == topics.COMMANDS:
                whole = _original(letter, lookup()).value() if letter.truncated else letter.value
                return self.submit(_as_command(letter, whole or b""))
            if letter.topic not in topics.CHANNEL_TOPICS:
                raise _cannot("it is traffic between peers, which they send again by themselves")
            self._broadcast(_original(letter, lookup()))
            answer.set_result(b"{}")
        except Refused as error:
            answer.set_exception(error)
        return answer

    def _broadcast(self, record: Message) -> None:
        errors: list[Any] = []
        producer = self.access.producer()
        producer.produce(
            record.topic() or "",
            record.value(),
            record.key(),
            headers=read_headers(record),
            on_delivery=lambda error, _: errors.append(error),
        )
        if producer.flush(CONNECT_SECONDS) or any(errors):
            raise self.access.unreachable()


def parse_letter(value: bytes | None) -> DeadLetter | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(value or b"", type=DeadLetter)


def letter_id(letter: DeadLetter) -> str:
    """The same for a letter and its repeats."""
    # Letters of earlier releases lack the command's id, and keep the ids that they had.
    return xxh3_64_hexdigest(msgspec.json.encode(structs.replace(letter, command=None)))[:12]


def command_of(letter: DeadLetter) -> str | None:
    is_older = letter.command is None and letter.topic == topics.COMMANDS
    return salvage_labels(letter.value)[0] if is_older else letter.command


def describe_letters(letters: Sequence[DeadLetter], search: Search) -> list[Json]:
    """With `resubmitted`: how a later command with the same id ended, whoever sent it."""
    ids = [command_of(each) or _given_id(each) for each in letters]
    refused = [each for each in letters if each.topic == topics.COMMANDS]
    keys, wanted = {each.key.encode() for each in refused}, set(ids)
    latest: dict[str | None, _Outcome] = {}
    otherwise = None
    if refused:
        since = min(each.time for each in refused)
        try:
            for value in search(topics.RESULTS, lambda key, _: key in keys, since):
                with suppress(msgspec.DecodeError, UnicodeError):
                    if (outcome := _OUTCOME.decode(value)).id in wanted:
                        latest.setdefault(outcome.id, outcome)
        except TimeoutError:
            otherwise = "unknown"

    def fate(letter: DeadLetter, outcome: _Outcome | None) -> str | None:
        if letter.topic != topics.COMMANDS or outcome is None:
            return otherwise if letter.topic == topics.COMMANDS else None
        source = outcome.source
        is_later = source.partition != letter.partition or source.offset > (letter.offset or 0)
        return ("ok" if outcome.ok else "refused") if is_later else None

    return [
        describe_letter(letter) | {"resubmitted": fate(letter, latest.get(command_id))}
        for letter, command_id in zip(letters, ids, strict=True)
    ]


def describe_letter(letter: DeadLetter) -> Json:
    """The record of `dead` with its `id`, and with its value as `text` where it is text."""
    text = letter.value.decode(encoding_of(letter.value[:4]), errors="backslashreplace")
    is_text = letter.topic == topics.COMMANDS or letter.value[:1] in (b"{", b"[")
    return {
        "id": letter_id(letter),
        **msgspec.to_builtins(letter),
        "command": command_of(letter),
        "text": text if is_text else None,
    }


def _original(letter: DeadLetter, lookup: Lookup) -> Message:
    record = lookup.at(letter.topic or "", letter.partition or 0, letter.offset or 0)
    if record is None:
        raise _cannot("Kafka no longer keeps the whole record")
    value = record.value() or b""
    if len(value) != letter.size or not value.startswith(letter.value):
        raise _cannot("the letter does not stand for the whole record at its offset")
    return record


def _as_command(letter: DeadLetter, value: bytes) -> Json:
    try:
        # The parts stay as they were written, since content is signed byte for byte.
        fields = decode_json(value.decode(encoding_of(value[:4])).encode(), dict[str, Raw])
        given = msgspec.json.decode(fields.get("id", b"null"), type=str | None)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise _cannot("it cannot be read as a command; correct it and send it anew") from None
    return {**fields, "id": given or _given_id(letter)}


def _given_id(letter: DeadLetter) -> str:
    return f"dead-{letter_id(letter)}"


def _cannot(reason: str) -> Refused:
    return Refused("not_resubmitted", reason)
