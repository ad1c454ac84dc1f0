"""Sorts a task's rows by key and place, on disk if they are too large for memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter
from tempfile import TemporaryFile

from msgspec import msgpack

from ..schemas.limits import MIB
from ..schemas.records import Input, size_of
from ..state.host.backlog import place_of

# A mirror's whole wave of cuts fits.
MEMORY_BYTES = 64 * MIB

_INPUT = msgpack.Decoder(Input)


def by_key(
    rows: Iterable[tuple[str, Input]], foresee: Callable[[list[str]], None] = lambda _: None
) -> Iterator[tuple[str, Iterable[Input], int]]:
    """Each key in turn, with its records sorted by `place_of` and their earliest timestamp.

    Where all fit in memory, `foresee` is first told the keys.
    """
    rows, size = iter(rows), 0
    held: dict[str, list[Input]] = {}
    for key, record in rows:
        held.setdefault(key, []).append(record)
        size += size_of(record)
        if size > MEMORY_BYTES:
            yield from _from_disk(chain(_emptying(held), rows))
            return
    foresee(keys := sorted(held))
    for key in keys:
        records = held.pop(key)
        yield key, sorted(records, key=place_of), min(each.timestamp for each in records)


def _emptying(held: dict[str, list[Input]]) -> Iterator[tuple[str, Input]]:
    while held:
        key, records = held.popitem()
        yield from ((key, record) for record in records)


def _from_disk(rows: Iterable[tuple[str, Input]]) -> Iterator[tuple[str, Iterable[Input], int]]:
    # Spark's own scratch folder, since the system's may be memory.
    folder = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
    with TemporaryFile(dir=folder) as spool:
        index = sorted(
            (key, place_of(each), spool.tell(), spool.write(msgpack.encode(each)), each.timestamp)
            for key, each in rows
        )

        def read(start: int, length: int) -> Input:
            spool.seek(start)
            return _INPUT.decode(spool.read(length))

        for key, group in groupby(index, itemgetter(0)):
            _, _, starts, lengths, timestamps = zip(*group, strict=True)
            yield key, map(read, starts, lengths), min(timestamps)
