"""Swarm nodes and their postage batches."""

import time
from operator import itemgetter
from typing import Any

import click

from .options import Group, Invocation
from .output import counted, say, show, show_json

JOIN_SECONDS = 60
# A new node is idle for two batches while it waits to hear of others.
CALM_ROUNDS = 3


@click.group(cls=Group)
def swarm() -> None:
    """Make peers Swarm nodes, and see how they stand."""


@swarm.command()
@click.argument("peers", nargs=-1, required=True)
@click.option(
    "--bootnode",
    "bootnodes",
    multiple=True,
    help="Join through this node. Default: the site's oldest nodes, or the first of PEERS.",
)
@click.option("--bin-size", type=int, help="Links to keep at each distance. Default: 8.")
@click.option("--reserve-chunks", type=int, help="The most chunks to store. Default: 4,194,304.")
@click.option("--cache-chunks", type=int, help="The most chunks to cache. Default: 4,096.")
@click.option(
    "--payment-threshold", type=int, help="How much a node may ask for before it must wait."
)
@click.option("--timeout-ms", type=int, help="How long one attempt may take. Default: 30,000.")
@click.option("--hedge-ms", type=int, help="When to ask one more peer. Default: 2,000.")
@click.option("--wait/--no-wait", default=True, help="Whether to wait until they have joined.")
def start(
    run: Invocation, peers: tuple[str, ...], bootnodes: tuple[str, ...], wait: bool, **settings: Any
) -> None:
    """Make peers nodes. For a node, change only the settings that are given."""
    statuses = run.client.swarm_start(*peers, bootnodes=bootnodes or None, **settings)
    if wait:
        statuses = _await_joining(run, peers)
    for peer, node in zip(peers, statuses, strict=True):
        run.report(
            node, f"{peer} is node {node['overlay']}, with {counted(node['peers'], 'peer')}."
        )


@swarm.command("list")
def list_nodes(run: Invocation) -> None:
    """List the nodes, oldest first. JSON: a line for each."""
    _show_all(
        run,
        run.client.swarm_list(),
        ("peer", "overlay", "peers", "depth", "radius", "chunks", "cached", "queued"),
    )


@swarm.command()
def status(run: Invocation, peer: str) -> None:
    """Show a node's place in the network, its stores and its settings."""
    node: dict[str, Any] = {**run.client.swarm_status(run.client.require_node(peer))}
    if run.json:
        show_json(node)
        return
    settings = node.pop("settings")
    for name, value in (node | settings).items():
        shown = ", ".join(map(str, value)) if isinstance(value, list) else value
        show(f"{name:<18} {shown}".rstrip())


@click.group(cls=Group)
def stamp() -> None:
    """Buy and list postage batches. They cost nothing: the site signs them."""


@stamp.command()
@click.option("--depth", type=int, default=24, show_default=True, help="It has 2^depth stamps.")
@click.option("--label", default="", help="A name for `put --batch`.")
@click.option("--immutable/--mutable", default=True, help="When full, fail or replace old chunks.")
@click.option("--signer", help="The Ethereum address that signs its stamps. Default: the node.")
@click.option("--reuse", is_flag=True, help="Buy none if the node has one with these terms.")
def buy(run: Invocation, peer: str, signer: str | None, **terms: Any) -> None:
    """Create a batch at a node, and print its id."""
    signer = signer and signer.removeprefix("0x")
    batch = run.client.stamp_buy(run.client.require_node(peer), signer=signer, **terms)
    run.report(batch, batch["batch"])


@stamp.command("list")
def list_batches(run: Invocation, peer: str) -> None:
    """List the batches that were bought at a node. JSON: a line for each."""
    _show_all(
        run,
        run.client.stamp_list(run.client.require_node(peer)),
        ("batch", "depth", "utilization", "immutable", "usable", "label"),
    )


def _show_all(run: Invocation, rows: list[Any], columns: tuple[str, ...]) -> None:
    run.report_each(rows, [each.upper() for each in columns], itemgetter(*columns))


def _await_joining(run: Invocation, peers: tuple[str, ...]) -> list[dict[str, Any]]:
    deadline, calm_rounds = time.monotonic() + JOIN_SECONDS, 0
    while True:
        nodes = list(run.client.call_all({"op": "swarm.status", "peer": each} for each in peers))
        joining = [node["address"] for node in nodes if _is_joining(node)]
        calm_rounds = 0 if joining else calm_rounds + 1
        if calm_rounds == CALM_ROUNDS:
            return nodes
        if joining and time.monotonic() > deadline:
            say(f"Still joining after {JOIN_SECONDS} s: {', '.join(joining)}")
            return nodes


def _is_joining(node: dict[str, Any]) -> bool:
    has_bootnode = any(each != node["address"] for each in node["settings"]["bootnodes"])
    return node["dialling"] > 0 or (has_bootnode and not node["ready"])


COMMANDS = (swarm, stamp)
