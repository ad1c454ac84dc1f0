"""Which log entries a member names in a broadcast."""

from collections.abc import Iterator
from itertools import islice

from ...schemas.sds.ids import place
from ...schemas.sds.wire import Entry
from . import limits
from .channel import Channel
from .record import Record

# How many entries that a member lacks are passed over in a search of its log.
SEARCH_DEPTH = 64


def causal_history(channel: Channel, seat: int) -> list[Entry]:
    """Messages that nothing names yet, then the end of the log.

    The end alone would leave concurrent messages unnamed, and whoever lost one would never know.
    """
    length = channel.settings.history
    chosen = {record.id: record for record in _heads(channel, seat, length)}
    tail = _tail(channel, seat, length)
    while len(chosen) < length and (record := next(tail, None)):
        chosen[record.id] = record
    return _entries(chosen)


def sync_history(channel: Channel, seat: int) -> list[Entry]:
    """The end of the log, many heads, messages that were resent, and a window of older ones."""
    records = [
        *_heads(channel, seat, limits.SYNC_HEADS),
        *islice(_tail(channel, seat, channel.settings.history), channel.settings.history),
        *_take_mentions(channel, seat),
        *_next_window(channel, seat),
    ]
    return _entries({record.id: record for record in records})


def _entries(records: dict[str, Record]) -> list[Entry]:
    return [record.entry() for record in sorted(records.values(), key=lambda each: each.place)]


def _heads(channel: Channel, seat: int, count: int) -> list[Record]:
    ids = [message_id for message_id, members in channel.heads.items() if members >> seat & 1]
    if len(ids) > count:
        # Members who speak at once pick different heads, so that between them all are named.
        newest = ids.pop()
        turn = channel.state.journal_length + channel.state.sync.turn
        start = turn * (count - 1) % len(ids)
        ids = [newest, *ids[start:], *ids[:start]][:count]
    return [record for message_id in ids if (record := channel.ledger.get(message_id))]


def _tail(channel: Channel, seat: int, count: int) -> Iterator[Record]:
    # Starting from the member's clock passes over messages dated far ahead.
    keys = channel.ledger.index("log").descending(place(channel.roster[seat].clock + 1))
    for key in islice(keys, count + SEARCH_DEPTH):
        record = channel.ledger.at(key)
        if record.logged >> seat & 1:
            yield record


def _take_mentions(channel: Channel, seat: int) -> list[Record]:
    plan, address = channel.state.sync, channel.roster.address(seat)
    taken, left = [], []
    for message_id in plan.mentions:
        record = channel.ledger.get(message_id)
        if record is not None and record.logged >> seat & 1 and record.author != address:
            taken.append(record)
        elif record is not None and record.held:
            left.append(message_id)
    plan.mentions = left
    return taken


def _next_window(channel: Channel, seat: int) -> list[Record]:
    plan = channel.state.sync
    keys = list(islice(channel.ledger.index("log").ascending(plan.window), limits.SYNC_WINDOW + 1))
    plan.window = keys.pop() if len(keys) > limits.SYNC_WINDOW else b""
    return [record for record in map(channel.ledger.at, keys) if record.logged >> seat & 1]
