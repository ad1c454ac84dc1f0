"""Commands for Scuttlebutt feeds. An `author` is a feed id or the name of a local peer."""

from typing import Annotated

from msgspec import Meta, Raw

from ..commands import Item, PeerCommand
from .message import MAX_SEQUENCE

# The result lists each one, and must fit in one record.
MAX_ITEMS = 10_000


class FeedCommand(PeerCommand, kw_only=True):
    owner = "ebt"


class Send(FeedCommand, tag="send", kw_only=True):
    """Sign and append to the peer's own feed: one of `text`, `content` or `messages`."""

    text: str | None = None
    content: Raw = Raw()
    messages: Annotated[list[Item], Meta(max_length=MAX_ITEMS)] | None = None


class Follow(FeedCommand, tag="follow", kw_only=True):
    """Replicate the feed of `author`, or of all `authors`. An erased feed needs `again`."""

    author: str | None = None
    authors: Annotated[list[str], Meta(max_length=MAX_ITEMS)] | None = None
    again: bool = False


class Unfollow(FeedCommand, tag="unfollow", kw_only=True):
    """Stop fetching and serving a feed. What the peer holds of it stays."""

    author: str


class Block(FeedCommand, tag="block", kw_only=True):
    """Keep the feed of `author` from `target`. The default, the peer itself, ends their session."""

    target: str
    author: str | None = None


class Unblock(FeedCommand, tag="unblock", kw_only=True):
    """Lift a block, and resume replication at once."""

    target: str
    author: str | None = None


class Log(FeedCommand, tag="log", kw_only=True):
    """Read a page of messages, by feed and then sequence. `after` is the last page's `next`."""

    read_only = True

    author: str | None = None
    after: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None


class Import(FeedCommand, tag="import", kw_only=True):
    """Store signed messages, bare or as {key, value}, and follow their feeds. All or nothing."""

    messages: list[Raw]


class Erase(FeedCommand, tag="erase", kw_only=True):
    """Delete a feed, and do not fetch it again."""

    author: str


class RecoverFeed(FeedCommand, tag="feed.recover", kw_only=True):
    """Keep the peer from signing until it holds its own feed up to `sequence`."""

    sequence: Annotated[int, Meta(ge=0, le=MAX_SEQUENCE)]
    message_id: str | None = None


COMMANDS = (Send, Follow, Unfollow, Block, Unblock, Log, Import, Erase, RecoverFeed)
