"""Counts dead letters from their topic: one for a peer that does not exist is in no summary."""

from collections import Counter
from collections.abc import Iterable

from ..client.dead import SeenLetters, parse_letter


class LetterCount:
    def __init__(self, started_ms: int) -> None:
        self._started_ms = started_ms
        self._seen = SeenLetters()
        # By reason: all that the topic held, and those of this driver's own batches.
        self.kept: Counter[str] = Counter()
        self.new: Counter[str] = Counter()

    def add(self, records: Iterable[bytes | None]) -> None:
        for letter in filter(None, map(parse_letter, records)):
            if self._seen.is_new(letter):
                self.kept[letter.reason] += 1
                # A replayed batch keeps its first time, and the driver before may have counted it.
                self.new[letter.reason] += letter.time >= self._started_ms
