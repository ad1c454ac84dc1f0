"""What applications see: log entries, and events gathered per member."""

from typing import Any

from ...schemas.sds.content import content_fields
from ...schemas.sds.wire import Message
from ..context import Context

IDS_PER_EVENT = 256


def entry_of(message: Message, signed: bool) -> dict[str, Any]:
    return {
        "id": message.message_id,
        "author": message.sender_id,
        "channel": message.channel_id,
        "timestamp": message.lamport_timestamp,
        "signed": signed,
        **content_fields(message.content or b""),
    }


class Reports:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._events: dict[tuple[str, str | None, str | None], list[str]] = {}

    def event(
        self, name: str, member: str | None, message_id: str, reason: str | None = None
    ) -> None:
        self._events.setdefault((name, member, reason), []).append(message_id)
        self._context.count(name)

    def publish(self) -> None:
        for (name, member, reason), ids in self._events.items():
            for start in range(0, len(ids), IDS_PER_EVENT):
                details = {"ids": ids[start : start + IDS_PER_EVENT]}
                self._context.event(
                    name, details | ({"reason": reason} if reason else {}), peer=member
                )
        self._events.clear()
