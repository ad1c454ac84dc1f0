"""A mirror's logs as EBT feeds. Entries go to the log topic, and only a window stays in state."""

from collections.abc import Iterator

from ...schemas.limits import MIB
from ...schemas.mirror.entries import Entry, without_body
from ...schemas.mirror.names import log_topic
from ...schemas.mirror.summary import Tip
from ..context import Context
from ..trees.catalogue import Catalogue
from ..trees.saved import Feed
from .saved import Carrier, Window

WINDOW_BYTES = 64 * MIB


class Logs(Catalogue):
    def __init__(self, context: Context, carrier: Carrier) -> None:
        super().__init__(context, carrier.trees)
        self._carrier = carrier
        self._shown = carrier.shown
        # By partition and sequence: what this step appended, and what it was handed to pass on.
        self._fresh: dict[int, dict[int, bytes]] = {}
        self._lent: dict[tuple[int, int], bytes] = {}

    def of(self, partition: int) -> Feed:
        return self[str(partition)]

    def read(self, feed: Feed, held: int) -> Iterator[bytes]:
        """The entries after the first `held`, as far as they are at hand."""
        for sequence in range(held + 1, feed.sequence + 1):
            if (entry := self._at_hand(int(feed.id), sequence)) is None:
                return
            yield entry

    def add(self, entry: Entry, cut: tuple[int, int] = (0, -1)) -> None:
        """Append an entry that was checked to continue its log."""
        header, shown = entry.header, self._shown
        partition, log = header.partition, shown.logs[header.partition]
        assert (header.sequence, header.previous) == (log.tip.sequence + 1, log.tip.id)
        if self._carrier.moved_at.get(partition) != self._context.now:
            self._carrier.moved_at[partition], log.settled = self._context.now, log.tip
        self._move(partition, Tip(header.sequence, entry.id, header.span, cut))
        self._fresh.setdefault(partition, {})[header.sequence] = entry.encoded
        topic = log_topic(shown.mirror, shown.origin_key or b"")
        self._context.append(topic, partition, entry.encoded)
        self._context.count("blocks")
        self._context.count("block_bytes", len(entry.encoded))

    def jump(self, partition: int, tip: Tip) -> None:
        """Go on from a tip whose entries did not pass through here."""
        self._fresh.pop(partition, None)
        self._shrink(partition, keep=0)
        self._store.delete(_newest_key(partition))
        self._shown.logs[partition].settled = tip
        self._move(partition, tip)

    def lend(self, entry: Entry) -> None:
        self._lent[entry.header.partition, entry.header.sequence] = entry.encoded

    def newest_header(self, partition: int) -> bytes | None:
        if fresh := self._fresh.get(partition):
            return without_body(fresh[max(fresh)])
        return self._store.get(_newest_key(partition))

    def is_committed(self, partition: int, sequence: int) -> bool:
        """Whether an earlier batch wrote that entry to the log topic."""
        is_old = self._carrier.moved_at.get(partition) != self._context.now
        return is_old or sequence <= self._shown.logs[partition].settled.sequence

    def is_in_window(self, partition: int, sequence: int) -> bool:
        window = self._carrier.windows.get(partition)
        return window is not None and window.start <= sequence < window.start + len(window.sizes)

    def keep_unsent(self) -> None:
        """Once all is sent that links have room for: keep what they will want next."""
        windows = self._carrier.windows
        for partition in sorted({*windows, *self._fresh}):
            if partition in self._fresh and (header := self.newest_header(partition)):
                self._store.put(_newest_key(partition), header)
            self._slide(partition, self._fresh.pop(partition, {}))
        while sum(sum(each.sizes) for each in windows.values()) > WINDOW_BYTES:
            # Whoever was that far behind is served from the log topic.
            self._shrink(max(windows, key=lambda each: sum(windows[each].sizes)), keep=0)
            self._context.count("window_overflows")

    def _slide(self, partition: int, fresh: dict[int, bytes]) -> None:
        feed, windows = self.of(partition), self._carrier.windows
        start = windows[partition].start if partition in windows else min(fresh)
        cursors = [view.sent for view in feed.views.values() if view.wants]
        sent = min((c for c in cursors if c is not None and c >= start - 1), default=feed.sequence)
        self._shrink(partition, keep=feed.sequence - len(fresh) - sent)
        for sequence, entry in fresh.items():
            if sequence > sent:
                windows.setdefault(partition, Window(sequence)).sizes.append(len(entry))
                self._store.put(_entry_key(partition, sequence), entry)

    def _shrink(self, partition: int, keep: int) -> None:
        window = self._carrier.windows.get(partition)
        while window is not None and len(window.sizes) > max(keep, 0):
            self._store.delete(_entry_key(partition, window.start))
            window.start += 1
            del window.sizes[0]
        if window is not None and not window.sizes:
            del self._carrier.windows[partition]

    def _move(self, partition: int, tip: Tip) -> None:
        self._shown.logs[partition].tip = tip
        # EBT needs only the log's length, for its notes.
        self.touch(self.of(partition)).sequence = tip.sequence

    def _at_hand(self, partition: int, sequence: int) -> bytes | None:
        if self.is_in_window(partition, sequence):
            return self._store.get(_entry_key(partition, sequence))
        fresh = self._fresh.get(partition, {})
        return fresh.get(sequence) or self._lent.get((partition, sequence))


def _entry_key(partition: int, sequence: int) -> bytes:
    return b"w%d %d" % (partition, sequence)


def _newest_key(partition: int) -> bytes:
    return b"h%d" % partition
