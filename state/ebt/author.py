"""Signs a peer's own messages, and keeps its feed from forking after state is lost."""

from itertools import islice
from typing import Any

from msgspec import structs
from nacl.signing import SigningKey

from ...schemas.commands import Item
from ...schemas.ebt.commands import Send
from ...schemas.ebt.content import content_of
from ...schemas.ebt.frames import VERIFIED
from ...schemas.ebt.identity import open_sealed_key
from ...schemas.ebt.ids import MESSAGE_ID
from ...schemas.ebt.message import Head, Message, reread, sign
from ...schemas.errors import Refused, at_index, quoted
from ..context import Context
from ..pages import PagedList
from ..protocol import Origin, Reply
from .feeds import Feeds
from .names import keeps_clock
from .saved import Draft, PeerState, Position

ADOPTED_AT_ONCE = 1024


class Author:
    def __init__(self, context: Context, state: PeerState, feeds: Feeds) -> None:
        self._context = context
        self._feed_id = state.feed
        self._state = state.authorship
        self._feeds = feeds

    @property
    def goal(self) -> Head | None:
        """How far the feed must come back before the peer signs again."""
        holds = [hold for hold in (self._state.published, self._state.requested) if hold]
        if not holds and self._state.length_unknown:
            return Head(self._state.head.sequence + 1)
        return max(holds, key=lambda hold: hold.sequence, default=None)

    def send(self, command: Send, origin: Origin) -> Reply:
        state = self._state
        if _is_within(origin, state.fence):
            return {"messages": _receipts(self._sign_again(command, origin)), "replayed": True}
        self.release()
        if goal := self.goal:
            raise Refused("recovering", self._explain(goal))
        messages = self._sign(command, state.head, origin)
        self._discard_draft()
        for message in messages:
            VERIFIED.add(message)
        self._feeds.append(self._feeds.own, messages)
        if state.position is None:
            state.start = Position(origin.partition, origin.offset - 1, origin.timestamp)
        latest = max(origin.timestamp, state.position.timestamp if state.position else 0)
        state.position = Position(origin.partition, origin.offset, latest)
        self._context.count("messages_signed", len(messages))
        return {"messages": _receipts(messages)}

    def hold(self, head: Head) -> None:
        """Replace the hold that a user asked for. The published head is never given up."""
        if head.id is not None and not (MESSAGE_ID.fullmatch(head.id) and head.sequence):
            raise Refused("bad_id", f"{quoted(head.id)} is no id of message {head.sequence}")
        if self._state.head.sequence >= head.sequence and not self._has_reached(head):
            raise Refused("fork", f"the peer holds another message as number {head.sequence}")
        self._state.requested = None if self._has_reached(head) else head
        self._state.length_unknown = False

    def recover(self, summary: dict[str, Any]) -> None:
        state, head = self._state, summary.get("head", {})
        if requested := summary.get("hold"):
            state.requested = Head(requested["sequence"], requested["id"])
        state.length_unknown = summary.get("length_unknown", False)
        if start := summary.get("start"):
            state.start = Position(**start)
        goal = Head(head.get("sequence", 0), head.get("id"))
        if not self._has_reached(goal) and (state.draft is None or state.draft.goal != goal):
            # While a recovery is under way, `position` is ahead of the stored feed.
            base_position = (None if state.published else state.position) or state.start
            self._discard_draft()
            state.published = goal
            state.draft = Draft(state.head.sequence, base_position, state.head, goal)
        if "offset" in head:
            published = Position(head["partition"], head["offset"], head["timestamp"])
            if not _is_within(published, state.position):
                state.position = published
            state.fence = state.position

    def release(self) -> None:
        """Lift the holds that the feed has reached."""
        state = self._state
        if self.goal is None:
            return
        if state.length_unknown:
            self._heed_claims()
        if state.published and self._has_reached(state.published):
            state.published = None
        if state.requested and self._has_reached(state.requested):
            state.requested, state.length_unknown = None, False
        if self.goal is None:
            self._context.event("recovered", {"feed": self._feed_id, **state.head._asdict()})

    def summary(self) -> dict[str, Any]:
        state = self._state
        # A second loss must find the head that was published, not how far the feed has come back.
        head: dict[str, Any] = (state.published or state.head)._asdict()
        if state.position is not None:
            head |= structs.asdict(state.position)
        hold = state.requested._asdict() if state.requested else None
        start = structs.asdict(state.start) if state.start else None
        summary = {"head": head, "start": start, "recovering": self.goal is not None, "hold": hold}
        if state.sealed_key is not None:
            summary |= {"sealed_key": state.sealed_key, "length_unknown": state.length_unknown}
        return summary

    def _heed_claims(self) -> None:
        """Only a remote that is ahead counts: one that is level may have its copy from us."""
        state, views = self._state, self._feeds.own.views.items()
        claims = [view.held or 0 for remote, view in views if keeps_clock(remote)]
        if max(claims, default=0) > (state.requested or state.head).sequence:
            state.requested = Head(max(claims))

    def _key(self) -> SigningKey:
        keys, sealed = self._context.keys, self._state.sealed_key
        return open_sealed_key(keys, sealed) if sealed else keys.signing_key(self._context.name)

    def _sign(self, command: Send, head: Head, origin: Origin) -> list[Message]:
        single = command.text is not None or len(command.content) > 0
        if single == (command.messages is not None):
            raise Refused("bad_command", "'send' takes one of 'text', 'content' or 'messages'")
        items = [Item(command.text, command.content)] if single else command.messages or []
        key = self._key()
        messages: list[Message] = []
        for index, item in enumerate(items):
            try:
                messages.append(sign(key, head, origin.timestamp, content_of(item)))
            except Refused as error:
                raise error if single else at_index(error, index) from None
            head = messages[-1].head
        return messages

    def _sign_again(self, command: Send, origin: Origin) -> list[Message]:
        """Add an old command to the draft. Returns its messages if the feed holds them."""
        draft = self._state.draft
        if draft is None or _is_within(origin, draft.base_position):
            return []
        messages = self._sign(command, draft.head, origin)
        if not messages:
            return []
        self._draft_log(draft).extend([message.compact for message in messages])
        draft.head = messages[-1].head
        if draft.head == draft.goal:
            self._adopt(draft)
        if draft.head.sequence >= draft.goal.sequence:
            self._discard_draft()
        return messages if self._has_reached(draft.head) else []

    def _adopt(self, draft: Draft) -> None:
        """The draft ends in the published id, so it is the published feed, byte for byte."""
        feed = self._feeds.own
        missing = map(reread, self._draft_log(draft).read(feed.sequence - draft.base))
        while messages := list(islice(missing, ADOPTED_AT_ONCE)):
            if messages[0].previous != feed.last_id:
                return
            self._feeds.append(feed, messages)

    def _discard_draft(self) -> None:
        if self._state.draft is not None:
            self._draft_log(self._state.draft).erase()
            self._state.draft = None

    def _draft_log(self, draft: Draft) -> PagedList:
        return PagedList(self._context.store, b"d", draft.head.sequence - draft.base)

    def _has_reached(self, head: Head) -> bool:
        if self._state.head.sequence < head.sequence:
            return False
        if head.id is None:
            return True
        return reread(self._feeds.log(self._feeds.own)[head.sequence - 1]).id == head.id

    def _explain(self, goal: Head) -> str:
        name, held = self._context.name, self._state.head.sequence
        if self._state.length_unknown and self._state.requested is None:
            return (
                f"peer {name!r} has an adopted key, and signing before its feed is back would fork "
                "it; connect it to a peer that has the feed, or give its length with `feed recover`"
            )
        if held >= goal.sequence:
            return f"peer {name!r} got its feed back, but without the message that it was to reach"
        return (
            f"peer {name!r} holds {held:,} of the {goal.sequence:,} messages of its own feed, and "
            "signing now would fork it; connect it to a peer that has the rest, or import them"
        )


def _is_within(command: Origin | Position, last: Position | None) -> bool:
    """Whether a command stood at or before `last`. The time tells a topic that was made anew."""
    if last is None or command.timestamp > last.timestamp:
        return False
    return command.partition != last.partition or command.offset <= last.offset


def _receipts(messages: list[Message]) -> list[dict[str, Any]]:
    return [{"id": message.id, "sequence": message.sequence} for message in messages]
