"""Writing messages."""

import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any

import click

from ..schemas.errors import PeerloomError, UsageError
from ..schemas.files.items import FORMS, Line, read_messages
from ..schemas.registry import content_for
from .options import Command, Invocation
from .output import counted, say
from .tally import Tally

GROUP_MESSAGES = 10_000


@click.command(cls=Command)
@click.option("--file", "-f", type=click.File("rb"), help="Send its messages; - is standard input.")
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMS),
    help="Default: json for .json or pretty-printed JSON, jsonl for .jsonl or .ndjson, else text.",
)
@click.option("--channel", help="Send to an SDS channel instead of the peer's feed.")
@click.option("--ephemeral", is_flag=True, help="In a channel: neither log nor repair it.")
@click.option("--schema", help="Create p2panda documents instead; `document` changes them.")
@click.option("--id", "command_id", help="Makes running the same command again harmless.")
def send(
    run: Invocation,
    peer: str,
    text: str | None,
    file: IO[bytes] | None,
    form: str | None,
    channel: str | None,
    ephemeral: bool,
    schema: str | None,
    command_id: str | None,
) -> None:
    """Sign and store TEXT, or each line or JSON value of a file or pipe, but no blank line.

    In a feed, text is stored as `{"type": "post", "text": TEXT}`, and JSON without a `type` as
    `{"type": "record", "value": JSON}`.
    """
    if text is not None and file is not None:
        raise UsageError("give TEXT or --file, not both")
    if channel is not None and schema is not None:
        raise UsageError("give --channel or --schema, not both")
    if ephemeral and channel is None:
        raise UsageError("--ephemeral needs --channel")
    if text is None and file is None and sys.stdin.isatty():
        raise UsageError("give TEXT, --file FILE, or lines on standard input")
    stream = file or sys.stdin.buffer
    name = "standard input" if stream is sys.stdin.buffer else stream.name
    content, selected = content_for(channel=channel, schema=schema)
    to_item = content.from_lines(selected)
    if text is not None:
        groups = iter([[(1, to_item(checked_text(text), as_json=form not in (None, "text")))]])
    elif stream.seekable() or command_id:
        # Read whole, so that a bad line stops all of it and a retry makes the same commands.
        groups = iter([list(read_messages(stream, name, to_item, form))])
    else:
        groups = _as_they_come(read_messages(_detached(stream), name, to_item, form))
    run.client.require_peer(peer)
    if channel is not None:
        run.client.require_channel(channel, member=peer)
    deliver = partial(
        run.client.send, peer, channel=channel, ephemeral=ephemeral, schema=schema, id=command_id
    )
    verb = "Broadcast" if ephemeral else "Stored"
    total = _send_all(deliver, groups, Tally(verb, by_line=text is None), keep_ids=run.json)
    one = f": {total['messages'][0]['id']}" if total["sent"] == 1 else "."
    run.report(total, f"{verb} {counted(total['sent'], 'message')} at {peer}{one}")
    warn_if_not_offered(peer, total)
    if total.get("followers") == 0:
        say(f"Nobody connected to {peer} follows its feed; see `peerloom follow` and `connect`.")


def warn_if_not_offered(peer: str, result: Mapping[str, Any]) -> None:
    if result.get("offered") is False:
        say(f"{peer} does not announce that schema, so nobody gets this; see `peerloom announce`.")


def checked_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise UsageError("TEXT is not valid UTF-8") from None
    return text


def _send_all(
    deliver: Callable[..., Mapping[str, Any]],
    groups: Iterator[list[Line]],
    tally: Tally,
    *,
    keep_ids: bool,
) -> dict[str, Any]:
    total: dict[str, Any] = {"sent": 0, "messages": []}
    try:
        for group in groups:
            result = tally.send(deliver, group)
            messages = result.pop("messages")
            # An endless pipe must not fill memory with ids that nobody asked for.
            total["messages"] += messages if keep_ids or not total["messages"] else []
            total |= result
    except PeerloomError:
        tally.report()
        raise
    return total | {"sent": tally.stored}


def _detached(stream: IO[bytes]) -> IO[bytes]:
    # Python aborts if it exits while another thread is blocked inside sys.stdin.
    return open(stream.fileno(), "rb", closefd=False)


def _as_they_come(items: Iterator[Line]) -> Iterator[list[Line]]:
    """Groups whatever has arrived, so that a slow pipe is prompt and a fast one is efficient."""
    waiting: queue.Queue[Line | Exception | None] = queue.Queue(GROUP_MESSAGES)

    def read() -> None:
        try:
            for item in items:
                waiting.put(item)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        arrived = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
        if group := [each for each in arrived if isinstance(each, tuple)]:
            yield group
        if isinstance(arrived[-1], Exception):
            raise arrived[-1]
        if arrived[-1] is None:
            return


COMMANDS = (send,)
