"""Serves sites that are behind the window, with entries that the jobs fetch from the log topic."""

from itertools import islice

from ...schemas import topics
from ...schemas.errors import Refused
from ...schemas.limits import MIB
from ...schemas.mirror import frames
from ...schemas.mirror.entries import verify_entry, without_body
from ...schemas.mirror.reports import Recalled
from ...schemas.mirror.summary import Recall
from ..context import Context
from .logs import Logs
from .saved import Asked, Carrier

RECALL_MS = 30_000
# A link with less room than this is still busy with what it has.
LEAST_BYTES = MIB
# A job holds all that it recalls, and must send it before its ticket expires.
MOST_BYTES = 32 * MIB
LOGS_AT_ONCE = 8


def new_ticket(carrier: Carrier, now: int) -> int:
    """From the time, so that none is used twice, even after a recovery."""
    carrier.last_ticket = max(carrier.last_ticket + 1, now * 1000)
    return carrier.last_ticket


class Recalls:
    def __init__(self, context: Context, carrier: Carrier, logs: Logs) -> None:
        self._context = context
        self._carrier = carrier
        self._shown = carrier.shown
        self._logs = logs
        self._ask_again: int | None = None

    def ask(self) -> None:
        """Once all is sent that was at hand: one round of recalls at a time for each site."""
        carrier, now = self._carrier, self._context.now
        for ticket, asked in list(carrier.asked.items()):
            if asked.expires <= now or asked.remote not in carrier.trees.sessions:
                self._close(ticket)
        served = {asked.remote for asked in carrier.asked.values()}
        for remote, session in carrier.trees.sessions.items():
            room = min(self._context.room(remote), MOST_BYTES)
            if remote in served or room < LEAST_BYTES:
                continue
            numbers = list(islice(session.sending, min(LOGS_AT_ONCE, room // LEAST_BYTES)))
            for number in numbers:
                # To the back of the queue, so that the other partitions get their turn.
                session.sending[number] = session.sending.pop(number)
                feed, ticket = self._logs.numbered(number), new_ticket(carrier, now)
                wanted = (feed.views[remote].sent or 0) + 1
                if not self._logs.is_committed(int(feed.id), wanted):
                    # The jobs would not find it yet, and take it for lost.
                    self._ask_again = now
                    continue
                self._shown.recalls.append(
                    Recall(ticket, int(feed.id), wanted, room // len(numbers))
                )
                carrier.asked[ticket] = Asked(remote, now + self._context.patience(RECALL_MS))

    def take(self, report: Recalled) -> None:
        shown = self._shown
        recall = next((each for each in shown.recalls if each.ticket == report.ticket), None)
        if recall is None:
            return
        remote = self._carrier.asked[recall.ticket].remote
        try:
            entry = report.entry and verify_entry(
                report.entry, shown.mirror, shown.origin_key or b""
            )
        except Refused as error:
            # The recall stays open until it expires, so that a damaged topic makes no busy loop.
            self._context.reject(Refused(error.code, f"in the log topic: {error.message}"))
            return
        if entry and entry.header.sequence == recall.sequence:
            self._carrier.asked[recall.ticket].found = True
        if self._carrier.asked[recall.ticket].found:
            if entry:
                self._logs.lend(entry)
                self._context.count("blocks_recalled")
        elif entry:
            self._admit_loss(remote, recall, frames.AT_OLDEST + without_body(entry.encoded))
        elif newest := self._logs.newest_header(recall.partition):
            self._admit_loss(remote, recall, frames.AFTER_NEWEST + newest)
        else:
            return
        if report.is_last:
            self._close(recall.ticket)

    def deadline(self) -> int | None:
        expiries = (asked.expires for asked in self._carrier.asked.values())
        return self._ask_again or min(expiries, default=None)

    def _admit_loss(self, remote: str, recall: Recall, frame: bytes) -> None:
        """Say where the log could go on, and send no more of it until the site asks again."""
        view = self._logs.touch(self._logs.of(recall.partition)).views.get(remote)
        if view is not None and view.wants and view.sent == recall.sequence - 1:
            view.wants = False
            self._context.send(remote, topics.NOTE, frame)

    def _close(self, ticket: int) -> None:
        del self._carrier.asked[ticket]
        self._shown.recalls = [each for each in self._shown.recalls if each.ticket != ticket]
