"""Checks the messages of a `send`, and accounts for each of them afterwards."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...schemas.commands import Item
from ...schemas.ebt.content import check_item
from ...schemas.errors import PeerloomError, Refused, at_index
from ...schemas.panda.content import check_document
from ...schemas.sds.content import content_bytes
from .base import Json
from .series import Outcome, is_unanswered, reworded


class Progress(NamedTuple):
    """How far a `send` came, by the indexes of its messages. The others were not stored."""

    cause: PeerloomError
    stored: list[int]
    unconfirmed: list[int]


def progress_of(error: PeerloomError) -> Progress:
    """For an error that `send` raised."""
    return getattr(error, "progress", None) or Progress(error, [], [])


def check_message(item: Item, channel: str | None, schema: str | None) -> None:
    if channel is not None:
        content_bytes(item)
    elif schema is not None:
        check_document(item, schema)
    else:
        check_item(item)


def check_messages(items: Iterable[Item], channel: str | None, schema: str | None) -> None:
    for index, item in enumerate(items):
        try:
            check_message(item, channel, schema)
        except Refused as error:
            raise at_index(error, index) from None


def sum_up(sizes: Sequence[int], outcomes: Iterable[Outcome]) -> Json:
    """One result for commands of these sizes, or their first error with what was stored."""
    total: Json = {"messages": []}
    stored: list[int] = []
    unconfirmed: list[int] = []
    cause, start = None, 0
    for size, outcome in zip(sizes, outcomes, strict=False):
        indexes, start = range(start, start + size), start + size
        if isinstance(outcome, PeerloomError):
            cause = cause or outcome
            unconfirmed += indexes if is_unanswered(outcome) else ()
        else:
            # A recovering peer answers an old command without receipts if it cannot vouch for it.
            receipts = outcome.pop("messages")
            (stored if receipts else unconfirmed).extend(indexes)
            total["messages"] += receipts
            total |= outcome
    if cause is None:
        return total | ({"unconfirmed": unconfirmed} if unconfirmed else {})
    account = [f"messages[{_slices(stored)}] were stored"] if stored else []
    account += [f"messages[{_slices(unconfirmed)}] may have been stored"] if unconfirmed else []
    told = f" ({', '.join(account)}, and no others)" if account and len(sizes) > 1 else ""
    error = reworded(cause, f"{cause}{told}")
    vars(error)["progress"] = Progress(cause, stored, unconfirmed)
    raise error


def runs_of(indexes: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for index in indexes:
        start = runs.pop().start if runs and runs[-1].stop == index else index
        runs.append(range(start, index + 1))
    return runs


def _slices(indexes: list[int]) -> str:
    return ", ".join(f"{run.start}:{run.stop}" for run in runs_of(indexes))
