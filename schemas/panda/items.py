"""What reconciliation compares: a log's name and height in 48 bytes that sort as items do."""

from xxhash import xxh3_128_intdigest

LOG_BYTES = 40
ITEM_BYTES = 48
# The lowest item. As an upper bound it means "no limit", since ranges lie on a circle.
ZERO = bytes(ITEM_BYTES)
# Sorts above every item that a valid key can have.
END = b"\xff" * ITEM_BYTES
MODULUS = 2**128

lift = xxh3_128_intdigest


def item_of(log: bytes, seq: int) -> bytes:
    return log + seq.to_bytes(8)


def seq_of(item: bytes) -> int:
    return int.from_bytes(item[LOG_BYTES:])


def unwrap(lower: bytes, upper: bytes) -> list[tuple[bytes, bytes]]:
    """A range on the circle as one or two ranges on the line, starting from `lower`."""
    if lower < upper:
        return [(lower, upper)]
    return [(lower, END)] if upper == ZERO else [(lower, END), (ZERO, upper)]
