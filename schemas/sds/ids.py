"""Message ids, retrieval hints and places in the log."""

from hashlib import sha256

from .wire import Message

# A repair request for this id asks a store for everything from its hint on.
CATCH_UP_ID = "catch-up"
# The store ends with a sync whose id is this, followed by the id of the sync that asked.
SERVED_PREFIX = "served-"
_TIMESTAMP_HINT = b"\x01"


def message_id(sender: str, channel: str, timestamp: int, content: bytes) -> str:
    """Unlike a hash of the content alone, it differs when the same text is sent twice."""
    hasher = sha256()
    for part in (sender.encode(), channel.encode(), timestamp.to_bytes(8), content):
        hasher.update(len(part).to_bytes(4) + part)
    return hasher.hexdigest()


def reference_id(content: bytes) -> str:
    """The id that @waku/sds gives."""
    return sha256(content).hexdigest()


def has_own_id(message: Message) -> bool:
    return message.message_id == message_id(
        message.sender_id,
        message.channel_id,
        message.lamport_timestamp or 0,
        message.content or b"",
    )


def hint_for(timestamp: int) -> bytes:
    return _TIMESTAMP_HINT + timestamp.to_bytes(8)


def hinted_timestamp(hint: bytes | None) -> int | None:
    """None for the hints of other implementations, which are opaque."""
    if hint is None or len(hint) != 9 or not hint.startswith(_TIMESTAMP_HINT):
        return None
    return int.from_bytes(hint[1:])


def place(timestamp: int, identifier: str = "") -> bytes:
    """Bytes that sort by time and then by id, as the log does."""
    return timestamp.to_bytes(8) + identifier.encode()


def time_at(key: bytes) -> int:
    return int.from_bytes(key[:8])


def id_at(key: bytes) -> str:
    return key[8:].decode()
