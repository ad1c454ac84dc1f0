"""One peer or channel in full."""

import json
from collections.abc import Iterator
from typing import Any

import click

from ..schemas.errors import Refused, quoted
from .options import Invocation, invoked
from .output import say, show, show_json
from .targets import CHANNEL, PEER, target_key

LINE_WIDTH = 100


@click.command()
@PEER
@CHANNEL
@click.option("--offline", is_flag=True, help="Read the checkpoint, and do not ask the query.")
@invoked
def inspect(run: Invocation, peer: str | None, channel: str | None, offline: bool) -> None:
    """Show a peer's links, clocks, buffers and timers, or a channel's.

    A site that is stopped on this machine is read from its checkpoint, which starts Spark.
    """
    from ..connectors.client.watch import inspection
    from ..connectors.running import read_running
    from ..deploy.offline import ask_checkpoint

    key = target_key(peer, channel)
    running = read_running(run.config)
    if offline or (run.config.embedded and not (running and running.supervisor.find())):
        say(f"Reading the checkpoint at {run.config.checkpoint}")
        report = ask_checkpoint(run.config, key, inspection(key))
    else:
        if peer is not None:
            run.client.require_peer(peer)
        elif key not in run.client.directory():
            raise Refused("unknown_channel", f"no peer has joined channel {quoted(channel)}")
        report = run.client.call(inspection(key))
    if run.json:
        show_json(report)
    else:
        for line in outline(report):
            show(line)


def outline(value: dict[str, Any] | list[Any], indent: str = "") -> Iterator[str]:
    """An indented tree, in which whatever fits on one line takes one."""
    if isinstance(value, dict):
        parts = [(f"{name}:", part) for name, part in value.items()]
    else:
        parts = [("-", part) for part in value]
    for label, part in parts:
        line = f"{indent}{label} {_inline(part)}"
        if len(line) > LINE_WIDTH and isinstance(part, dict | list) and part:
            yield indent + label
            yield from outline(part, indent + "  ")
        else:
            yield line


def _inline(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


COMMANDS = (inspect,)
