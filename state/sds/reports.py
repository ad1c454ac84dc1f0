"""What applications see: log entries, `delivered` records and events, gathered per member."""

from collections import defaultdict
from typing import Any

import msgspec

from ...schemas.sds.content import content_fields
from ...schemas.sds.wire import Message
from ..context import LATENCY_BUCKETS_MS, Context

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
        self._deliveries: list[tuple[int, dict[str | None, list[bytes]]]] = []
        self._events: dict[tuple[str, str | None, str | None], list[str]] = {}

    def deliver(self, members: list[str] | list[None], entry: dict[str, Any]) -> None:
        written, runs = entry["timestamp"] or self._context.now, self._deliveries
        # Messages of about one age share a run, and so a bucket of the latency histogram.
        if not runs or abs(written - runs[-1][0]) >= LATENCY_BUCKETS_MS[0]:
            runs.append((written, defaultdict(list)))
        encoded, by_member = msgspec.json.encode(entry), runs[-1][1]
        for member in members:
            by_member[member].append(encoded)

    def event(
        self, name: str, member: str | None, message_id: str, reason: str | None = None
    ) -> None:
        self._events.setdefault((name, member, reason), []).append(message_id)
        self._context.count(name)

    def publish(self) -> None:
        for since, entries in self._deliveries:
            self._context.deliver_to(entries, since=since)
        for (name, member, reason), ids in self._events.items():
            for start in range(0, len(ids), IDS_PER_EVENT):
                details = {"ids": ids[start : start + IDS_PER_EVENT]}
                self._context.event(
                    name, details | ({"reason": reason} if reason else {}), peer=member
                )
        self._deliveries.clear()
        self._events.clear()
