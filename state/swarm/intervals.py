"""The ranges of one bin's IDs that were synced from one peer. Both ends are inclusive."""

Intervals = list[tuple[int, int]]

FIRST_ID = 1


def add_interval(intervals: Intervals, start: int, end: int, floor: int = FIRST_ID) -> Intervals:
    start = max(start, floor)
    if end < start:
        return intervals
    apart = []
    for low, high in intervals:
        if high + 1 < start or end + 1 < low:
            apart.append((low, high))
        else:
            start, end = min(start, low), max(end, high)
    return sorted([*apart, (start, end)])


def first_gap(intervals: Intervals, floor: int = FIRST_ID) -> tuple[int, int | None]:
    """The lowest range that is not synced. Its end is None if nothing is synced above it."""
    start = floor
    for low, high in intervals:
        if low > start:
            return start, low - 1
        start = high + 1
    return start, None
