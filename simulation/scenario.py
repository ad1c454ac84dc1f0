"""What `simulate` asks of a protocol: a module `simulation/<protocol>` with `simulate(plan)`."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from ..schemas import topics
from ..schemas.errors import UsageError, quoted
from ..schemas.protocols import PROTOCOLS, simulated_protocols
from .network import Faults, Network, Violation


@dataclass(frozen=True)
class Plan:
    peers: int = 10
    messages: int = 100
    seed: int = 0
    loss: float = 0.0
    duplication: float = 0.0
    reordering: float = 0.0
    crash: float = 0.0
    # How many times a random part of the peers is cut off from the rest for a while.
    partitions: int = 0

    def faults(self) -> Faults:
        return Faults(self.loss, self.duplication, self.reordering, self.crash)


@dataclass
class Report:
    converged: bool
    complete_peers: int
    bytes: int
    # Messages that reached a peer which already held them.
    duplicates: int
    trace_hash: str
    # The guarantees that did not hold, a sentence each.
    violations: list[str] = field(default_factory=list)
    # Figures of the protocol's own.
    details: dict[str, Any] = field(default_factory=dict)


def report_on(
    network: Network, violations: list[str], complete: int, duplicates: int, **details: Any
) -> Report:
    traffic = network.traffic.total()
    return Report(
        not violations, complete, traffic, duplicates, network.trace_hash, violations, details
    )


def simulate(protocol: str, plan: Plan) -> Report:
    if protocol not in simulated_protocols():
        known = ", ".join(simulated_protocols())
        raise UsageError(f"there is no simulation of {quoted(protocol)}; choose from {known}")
    try:
        return resolve_name(PROTOCOLS[protocol].simulation or "")(plan)
    except Violation as violation:
        return Report(False, 0, 0, 0, "", [str(violation)])


def delivered_streams(network: Network) -> dict[tuple[str | None, str], list[dict[str, Any]]]:
    """Each (peer, stream) of `delivered` without its repeats, checking that numbers are stable."""
    streams: dict[tuple[str | None, str], list[dict[str, Any]]] = {}
    numbered: dict[tuple[str | None, str, int], list[dict[str, Any]]] = {}
    for record in network.records(topics.DELIVERED):
        stream, number = (record["peer"], record["stream"]), record["number"]
        seen = numbered.setdefault((*stream, record["generation"]), [])
        first = seen[0]["number"] if seen else number
        if number == first + len(seen):
            seen.append(record)
            streams.setdefault(stream, []).append(record)
        elif not 0 <= number - first < len(seen) or seen[number - first] != record:
            raise Violation(f"delivery {number} of {stream} changed or skipped a number")
    return streams
