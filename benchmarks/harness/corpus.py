"""Signed Scuttlebutt messages, the same for both sides and in every run."""

import random
from typing import NamedTuple

from nacl.signing import SigningKey

from peerloom.schemas.ebt.message import Head, sign

# Makes a signed message about 540 bytes.
TEXT_LENGTH = 205
START_MS = 1_700_000_000_000


class Feed(NamedTuple):
    id: str
    messages: list[bytes]
    # Ids form a hash chain, so a log that ends in this one is the whole feed.
    head: str


def make_text(chance: random.Random) -> str:
    """Random, so that compression on the way gains no more than it would on prose."""
    return chance.randbytes(TEXT_LENGTH).hex()[:TEXT_LENGTH]


def make_feeds(count: int, length: int, seed: int) -> list[Feed]:
    chance = random.Random(seed)
    return [_make_feed(chance, length) for _ in range(count)]


def _make_feed(chance: random.Random, length: int) -> Feed:
    key, head, author, messages = SigningKey(chance.randbytes(32)), Head(), "", []
    for number in range(length):
        message = sign(key, head, START_MS + number, {"type": "post", "text": make_text(chance)})
        head, author = message.head, message.author
        messages.append(message.compact)
    return Feed(author, messages, head.id or "")
