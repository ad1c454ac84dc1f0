"""What a broadcast must satisfy before any member sees it."""

from ..errors import Refused, quoted
from ..limits import FRAME_BYTES
from .content import check_content
from .wire import Message, decode

LABEL_BYTES = 512
HISTORY_ENTRIES = 1024


def read_broadcast(frame: bytes, channel: str) -> Message:
    if len(frame) > FRAME_BYTES:
        raise Refused("too_large", f"an SDS message has at most {FRAME_BYTES:,} bytes")
    message = decode(frame, HISTORY_ENTRIES)
    if message.kind != "sync":
        check_content(message.content or b"")
    if message.channel_id != channel:
        raise Refused(
            "misrouted", f"the message is for channel {quoted(message.channel_id)}, not for its key"
        )
    if not message.sender_id or not message.message_id:
        raise Refused("bad_message", "an SDS message needs a sender_id and a message_id")
    entries = message.causal_history + message.repair_request
    labels = [message.sender_id.encode(), message.message_id.encode()]
    for entry in entries:
        labels += entry.message_id.encode(), (entry.sender_id or "").encode()
        labels.append(entry.retrieval_hint or b"")
    if max(map(len, labels)) > LABEL_BYTES:
        raise Refused("too_large", f"an id or a hint has at most {LABEL_BYTES} bytes")
    return message
