"""SDS channels: membership, settings, and what repair is doing."""

from itertools import islice
from typing import Any

import click

from ..schemas.names import channel_key, check_channel_name
from .inspect import OFFLINE, inspect_checkpoint
from .options import Invocation, NumberRange, invoked
from .output import counted, show, show_json, show_table
from .sds_settings import given, setting_options, setting_rows


@click.command()
@click.argument("peer")
@click.argument("channel")
@click.option("--store/--no-store", default=None, help="Whether it serves the history in bulk.")
@setting_options
@invoked
def join(run: Invocation, peer: str, channel: str, store: bool | None, **options: Any) -> None:
    """Make a peer a member of an SDS channel, creating it. Settings are the whole channel's."""
    result = run.client.join(peer, channel, store=store, **given(options))
    state = "joined" if result["joined"] else "is in"
    run.report(result, f"{peer} {state} {channel}{' as a store' * result['store']}.")


@click.command()
@click.argument("peer")
@click.argument("channel")
@invoked
def leave(run: Invocation, peer: str, channel: str) -> None:
    """End a membership, with the member's log. The others keep what it wrote."""
    result = run.client.leave(peer, channel)
    run.report(result, f"{peer} {'left' if result['left'] else 'was not in'} {channel}.")


@click.command()
@click.argument("channel")
@invoked
def members(run: Invocation, channel: str) -> None:
    """List a channel's members at this site, with their status. JSON: a line for each."""
    listed = run.client.members(channel)
    if run.json:
        for member in listed:
            show_json(member)
        return
    counts = ("messages", "waiting", "unacknowledged", "status")
    show_table(
        ("PEER", "ROLE", *map(str.upper, counts)),
        (
            (each["peer"], "store" if each["store"] else "member", *map(each.get, counts))
            for each in listed
        ),
    )


@click.group()
def channel() -> None:
    """List, configure and watch SDS channels."""


@channel.command("list")
@invoked
def list_channels(run: Invocation) -> None:
    """List the channels. It never waits for the query. JSON: a line for each."""
    channels = run.client.channel_list()
    if run.json:
        for summary in channels:
            show_json(summary)
        return
    show_table(
        ("CHANNEL", "ACCESS", "MEMBERS", "MESSAGES", "STATUS"),
        (
            (name, sds["settings"]["access"], len(sds["members"]), sds["messages"], sds["status"])
            for name, sds in ((each.name, each.protocols["sds"]) for each in channels)
        ),
    )


@channel.command()
@click.argument("channel")
@setting_options
@invoked
def configure(run: Invocation, channel: str, **options: Any) -> None:
    """Change a channel's settings, creating it, and print them all."""
    settings = given(options)
    if not settings:
        # Only looking must not create a misspelt channel.
        run.client.require_channel(channel)
    result = run.client.channel_configure(channel, **settings)
    if run.json:
        show_json(result)
    else:
        show_table(("SETTING", "VALUE"), setting_rows(result["settings"]))


@channel.command()
@click.argument("channel")
@click.option("--loss", type=NumberRange(0, 1), default=0.0, help="The share that is missed.")
@click.option("--isolated", metavar="PEER", multiple=True, help="Cut this member off; repeatable.")
@invoked
def faults(run: Invocation, channel: str, loss: float, isolated: tuple[str, ...]) -> None:
    """Make members miss broadcasts, as a drill. Without options, end the drill."""
    result = run.client.channel_faults(channel, loss=loss, isolated=isolated)
    cut = f", and {', '.join(isolated)} cut off" if isolated else ""
    state = f"{loss * 100:g}% loss{cut}" if loss or isolated else "no injected faults"
    run.report(result, f"{channel} has {state}.")


@channel.command()
@click.argument("channel")
@click.argument("peer", required=False)
@OFFLINE
@invoked
def inspect(run: Invocation, channel: str, peer: str | None, offline: bool) -> None:
    """Show a channel's buffers and timers; with PEER, only that member's.

    A site that is stopped on this machine is read from its checkpoint, which starts Spark.
    """
    key = channel_key(check_channel_name(channel))
    command = {"op": "channel.inspect", "channel": channel, "peer": peer}
    view = inspect_checkpoint(run, key, command, offline=offline)
    if view is None:
        view = run.client.channel_inspect(channel, peer)
    if run.json:
        show_json(view)
        return
    whose = view.get("member", view)
    subject = f"{peer} in {channel}" if peer else f"{channel}, {counted(view['members'], 'member')}"
    show(
        f"{subject}: {counted(whose['messages'], 'message')}, {whose['status']}, "
        f"{whose['waiting']:,} waiting, {whose['unacknowledged']:,} unacknowledged"
    )
    if view["faults"]["loss"] or view["faults"]["isolated"]:
        show("Faults are being injected; `peerloom channel faults` ends that.")
    rows = [
        (name, row["peer"], row["id"], _due(row, view["now"]))
        for name, buffer in view["buffers"].items()
        for row in buffer
    ]
    if rows:
        show_table(("BUFFER", "PEER", "MESSAGE", "DUE IN"), rows)


@channel.command()
@click.argument("channel")
@click.argument("peer", required=False)
@click.option("--from-start", is_flag=True, help="Begin with all that Kafka still keeps.")
@click.option("--limit", "-n", type=click.IntRange(1), help="Stop after this many events.")
@click.option("--timeout", type=NumberRange(0), help="Stop after this many silent seconds.")
@invoked
def events(
    run: Invocation,
    channel: str,
    peer: str | None,
    from_start: bool,
    limit: int | None,
    timeout: float | None,
) -> None:
    """Print acknowledgements, repairs and losses, until Ctrl-C. JSON: a line per event."""
    client = run.client
    with client.channel_events(channel, peer, from_start=from_start, idle_timeout=timeout) as new:
        try:
            for event in islice(new, limit):
                run.report(event, _describe(event))
        except KeyboardInterrupt:
            return


def _due(row: dict[str, Any], now: int) -> str:
    return f"{max(0, row['due'] - now) / 1000:.0f} s" if "due" in row else ""


def _describe(event: dict[str, Any]) -> str:
    details = dict(event["details"])
    ids = details.pop("ids", [])
    words = [*ids, *(f"{name}={value}" for name, value in details.items())]
    return f"{event.get('peer') or event['channel']}: {event['event']} {' '.join(words)}"


COMMANDS = (join, leave, members, channel)
