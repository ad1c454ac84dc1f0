"""A peer's `swarm` table in a network file, and the bootnodes of a node that names none."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, structs

from ..records import Summary

DEFAULT_BOOTNODES = 3

Step = dict[str, Any]


class BatchPlan(Struct, forbid_unknown_fields=True):
    label: str
    depth: int | None = None
    immutable: bool | None = None
    signer: str | None = None


class NodePlan(Struct, forbid_unknown_fields=True):
    bootnodes: list[str] | None = None
    bin_size: int | None = None
    reserve_chunks: int | None = None
    cache_chunks: int | None = None
    payment_threshold: int | None = None
    timeout_ms: int | None = None
    hedge_ms: int | None = None
    batches: list[BatchPlan] = []


def node_commands(peer: str, plan: NodePlan | bool) -> list[Step]:
    if plan is False:
        return []
    settings = _given(NodePlan() if plan is True else plan)
    batches = settings.pop("batches")
    return [
        {"op": "swarm.start", "peer": peer, **settings},
        *({"op": "stamp.buy", "peer": peer, "reuse": True, **_given(each)} for each in batches),
    ]


def nodes_among(summaries: Mapping[str, Summary]) -> list[Summary]:
    """A site's Swarm nodes, oldest first."""
    nodes = [
        each for each in summaries.values() if each.protocols.get("swarm") and not each.removed
    ]
    return sorted(nodes, key=lambda each: (each.protocols["swarm"]["started"], each.name))


def with_bootnodes(steps: Iterable[Step], summaries: Mapping[str, Summary]) -> list[Step]:
    """A new node that names no bootnodes joins the site's oldest nodes, or else the first here."""
    nodes = [each.name for each in nodes_among(summaries)]
    bootnodes, completed = nodes[:DEFAULT_BOOTNODES], []
    for step in steps:
        if step.get("op") == "swarm.start" and step.get("peer") not in nodes:
            if step.get("bootnodes") is None:
                step = step | {"bootnodes": bootnodes}
            bootnodes = bootnodes or [step.get("peer")]
        completed.append(step)
    return completed


def _given(plan: Struct) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(plan).items() if value is not None}
