"""What applications see: log entries, `delivered` records and events, gathered per member."""

from collections import defaultdict
from itertools import groupby
from operator import itemgetter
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
        self._deliveries: dict[str | None, list[tuple[int, int, bytes]]] = defaultdict(list)
        self._events: dict[tuple[str, str | None, str | None], list[str]] = {}

    def deliver(self, members: list[str] | list[None], entry: dict[str, Any]) -> None:
        written = entry["timestamp"] or self._context.now
        delivery = (written // LATENCY_BUCKETS_MS[0], written, msgspec.json.encode(entry))
        for member in members:
            self._deliveries[member].append(delivery)

    def event(
        self, name: str, member: str | None, message_id: str, reason: str | None = None
    ) -> None:
        self._events.setdefault((name, member, reason), []).append(message_id)
        self._context.count(name)

    def publish(self) -> None:
        for member, deliveries in self._deliveries.items():
            # Messages of about one age share a call, and so a bucket of the latency histogram.
            for _, group in groupby(deliveries, itemgetter(0)):
                _, times, entries = zip(*group, strict=True)
                self._context.deliver_to(member, entries, since=times[0])
        for (name, member, reason), ids in self._events.items():
            for start in range(0, len(ids), IDS_PER_EVENT):
                details = {"ids": ids[start : start + IDS_PER_EVENT]}
                self._context.event(
                    name, details | ({"reason": reason} if reason else {}), peer=member
                )
        self._deliveries.clear()
        self._events.clear()
