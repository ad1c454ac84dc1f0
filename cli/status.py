"""The state of the site, from `directory`."""

import click

from ..schemas.records import Summary
from .options import Invocation, invoked
from .output import counted, show, show_json, show_table

SHOWN_ROWS = 50


@click.command()
@click.option("--all", "show_all", is_flag=True, help=f"List more than {SHOWN_ROWS} peers.")
@invoked
def status(run: Invocation, show_all: bool) -> None:
    """Show the peers, their links and how far behind they are. It never waits for the query."""
    report = run.client.status()
    if run.json:
        show_json(report)
        return
    peers: list[Summary] = report["peers"]
    dead = sum(count for name, count in report["counters"].items() if name.startswith("dead:"))
    totals = (counted(len(peers), "peer"), counted(len(report["channels"]), "channel"))
    show(f"Site {report['site']} at {report['bootstrap']}: {', '.join(totals)}, {dead:,} dead")
    rows = sorted(map(_peer_row, peers), key=lambda row: row[-1] == "caught up")
    shown = None if show_all else SHOWN_ROWS
    show_table(("PEER", "LINKS UP", "FEEDS", "MESSAGES", "STATE"), rows[:shown])
    if len(rows) > len(rows[:shown]):
        show(f"and {len(rows) - SHOWN_ROWS:,} more; --all lists them")


def _peer_row(peer: Summary) -> tuple[object, ...]:
    feeds = peer.protocols.get("ebt", {})
    up = sum(link.phase == "up" for link in peer.links)
    if any(protocol.get("recovering") for protocol in peer.protocols.values()):
        state = "recovering"
    elif feeds.get("behind"):
        state = f"{feeds['behind']:,} behind"
    else:
        state = "caught up" if up == len(peer.links) else "connecting"
    return peer.name, f"{up}/{len(peer.links)}", feeds.get("feeds"), feeds.get("messages"), state


COMMANDS = (status,)
