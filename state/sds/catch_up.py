"""Bulk catch-up: a late joiner asks once, and a store rebroadcasts the history in order.

Without it a joiner walks back through the causal histories, one repair round at a time.
"""

from itertools import islice

from ...schemas.sds.ids import CATCH_UP_ID, SERVED_PREFIX, hint_for, hinted_timestamp, place
from ...schemas.sds.wire import Entry, Message
from . import limits
from .channel import Channel
from .roster import pack, seats_in, unpack
from .saved import CatchUp, Stream
from .speaker import Speaker
from .transport import Transport

TRIES = 5
REQUEST_ID_LENGTH = 64


class Asking:
    def __init__(self, channel: Channel, speaker: Speaker) -> None:
        self._channel = channel
        self._state = channel.state
        self._speaker = speaker

    def begin(self, members: int) -> None:
        channel = self._channel
        has_source = channel.roster.stores & ~members and channel.ledger.index("log")
        if members and (has_source or not channel.is_closed):
            waiting = members | self._waiting()
            request_id = f"sync-{channel.draw('catch-up', channel.now, 2**64):016x}"
            self._state.catch_up = CatchUp(pack(waiting), request_id, channel.now)

    def drop(self, members: int) -> None:
        if self._state.catch_up is not None:
            self._state.catch_up.members = pack(self._waiting() & ~members)
            if not self._state.catch_up.members:
                self._state.catch_up = None

    def progress(self, timestamp: int, members: int) -> None:
        """While old messages keep arriving, asking again would only restart the stream."""
        catch_up, channel = self._state.catch_up, self._channel
        is_old = timestamp < channel.now - channel.settings.repair_min_ms
        if is_old and catch_up and catch_up.tries and members & self._waiting():
            catch_up.due = self._next_try()

    def hear(self, sync: Message, members: int) -> None:
        catch_up, roster = self._state.catch_up, self._channel.roster
        if catch_up is not None and sync.message_id == SERVED_PREFIX + catch_up.request_id:
            for seat in seats_in(members & self._waiting()):
                details = {"store": sync.sender_id, "messages": roster[seat].logged}
                self._channel.context.event("caught_up", details, peer=roster[seat].name)
            self.drop(members)

    def fire(self) -> None:
        catch_up, channel = self._state.catch_up, self._channel
        if catch_up is None or catch_up.due > channel.now:
            return
        if catch_up.tries >= TRIES:
            self._state.catch_up = None
            return
        seats = seats_in(self._waiting())
        seat = seats[catch_up.tries % len(seats)]
        request = Entry(CATCH_UP_ID, hint_for(0), channel.roster.address(seat))
        self._speaker.sync(seat, [request], catch_up.request_id)
        catch_up.tries += 1
        catch_up.due = self._next_try()

    def _waiting(self) -> int:
        return unpack(self._state.catch_up.members) if self._state.catch_up else 0

    def _next_try(self) -> int:
        channel = self._channel
        return channel.now + channel.context.patience(channel.settings.repair_min_ms)


class Serving:
    def __init__(self, channel: Channel, transport: Transport, speaker: Speaker) -> None:
        self._channel = channel
        self._serving = channel.state.serving
        self._transport = transport
        self._speaker = speaker

    def hear(self, sync: Message, request: Entry, members: int) -> None:
        roster, asked = self._channel.roster, self._serving.asked
        stores = seats_in(members & roster.stores)
        if not stores or len(sync.message_id) > REQUEST_ID_LENGTH:
            return
        if len(asked) >= limits.CATCH_UP_REQUESTS and sync.message_id not in asked:
            self._channel.count("overflow:catch_up")
            return
        fullest = max(stores, key=lambda seat: roster[seat].logged)
        asked[sync.message_id] = fullest, hinted_timestamp(request.retrieval_hint) or 0

    def drop(self, seat: int) -> None:
        serving = self._serving
        serving.asked = {name: asked for name, asked in serving.asked.items() if asked[0] != seat}
        if serving.stream is not None and serving.stream.seat == seat:
            serving.stream = None

    def deadline(self) -> int | None:
        if self._serving.stream is not None:
            return self._channel.now
        return self._serving.rest_until if self._serving.asked else None

    def fire(self) -> None:
        channel, serving = self._channel, self._serving
        if serving.stream is None and serving.asked and serving.rest_until <= channel.now:
            seat = max((seat for seat, _ in serving.asked.values()), key=self._logged)
            start = place(min(start for _, start in serving.asked.values()))
            # What is written from now on reaches the joiner as it reaches everyone.
            end = place(channel.roster[seat].clock + 1)
            serving.stream = Stream(seat, start, end, channel.now, list(serving.asked))
            serving.asked = {}
        stream = serving.stream
        if stream is not None and self._advance(stream):
            for request_id in stream.request_ids:
                self._speaker.sync(stream.seat, [], SERVED_PREFIX + request_id)
            # A flood of requests can thus keep the store busy for half of the time at most.
            serving.rest_until = channel.now + max(channel.sweep_ms, channel.now - stream.started)
            serving.stream = None

    def _logged(self, seat: int) -> int:
        return self._channel.roster[seat].logged

    def _advance(self, stream: Stream) -> bool:
        """Send the next part. Returns whether that was the last."""
        ledger = self._channel.ledger
        keys = list(islice(ledger.index("log").ascending(stream.cursor), limits.RECORDS_SWEPT))
        for key in keys:
            if key >= stream.end:
                return True
            if not self._transport.has_room:
                return False
            record = ledger.at(key)
            if record.logged >> stream.seat & 1:
                self._transport.rebroadcast(stream.seat, record)
                self._channel.count("history_served")
            stream.cursor = key + b"\0"
        return len(keys) < limits.RECORDS_SWEPT
