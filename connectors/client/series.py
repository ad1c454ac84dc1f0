"""Runs the commands of one long `send` or `import`, and learns what became of each."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from ...schemas.errors import PeerloomError, Refused
from .base import BaseClient, Json

COMMANDS_IN_FLIGHT = 16
BUSY_PAUSE_SECONDS = 0.5

# After an error other than `Refused`, the command may still run.
Outcome = Json | PeerloomError


def run_together(client: BaseClient, commands: Iterable[Json]) -> list[Outcome]:
    """The outcome of each command that was sent. None is sent once a failure is known."""
    outcomes: list[Outcome] = []
    answers: deque[Future[bytes]] = deque()
    for command in commands:
        answers.append(_submit(client, command))
        if len(answers) == COMMANDS_IN_FLIGHT or answers[0].done():
            outcomes.append(_wait(client, answers.popleft()))
            if isinstance(outcomes[-1], PeerloomError):
                break
    for answer in answers:
        # One timeout is enough to know that the site is silent.
        silent = outcomes and is_unanswered(outcomes[-1]) and not answer.done()
        outcomes.append(outcomes[-1] if silent else _wait(client, answer))
    return outcomes


def run_in_turn(client: BaseClient, commands: Iterable[Json]) -> Iterator[Outcome]:
    """One at a time, so that none overtakes one that was turned away. `busy` is waited out."""
    for command in commands:
        patience_ends = time.monotonic() + client.timeout
        outcome = _wait(client, _submit(client, command))
        while _is_busy(outcome) and time.monotonic() < patience_ends:
            time.sleep(BUSY_PAUSE_SECONDS)
            outcome = _wait(client, _submit(client, command))
        yield outcome
        if isinstance(outcome, PeerloomError):
            return


def is_unanswered(outcome: Outcome) -> bool:
    return isinstance(outcome, PeerloomError) and not isinstance(outcome, Refused)


def reworded(error: PeerloomError, message: str) -> PeerloomError:
    return Refused(error.code, message) if isinstance(error, Refused) else type(error)(message)


def _is_busy(outcome: Outcome) -> bool:
    return isinstance(outcome, Refused) and outcome.code == "busy"


def _submit(client: BaseClient, command: Json) -> Future[bytes]:
    try:
        return client.submit(command)
    except PeerloomError as error:
        failed: Future[bytes] = Future()
        failed.set_exception(error)
        return failed


def _wait(client: BaseClient, answer: Future[bytes]) -> Outcome:
    try:
        return client.wait(answer)
    except PeerloomError as error:
        return error
