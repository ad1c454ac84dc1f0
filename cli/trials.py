"""Trying Peerloom without a site of one's own."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from ..deploy.demos import demo_protocols
from ..schemas.protocols import DEFAULT, simulated_protocols
from .options import Command, Invocation, NumberRange
from .output import byte_progress, counted, say, show

_CHANCE = NumberRange(0, 1, max_open=True)


@click.command(cls=Command)
@click.option("--protocol", type=click.Choice(demo_protocols()), default=DEFAULT, show_default=True)
@click.option(
    "--input",
    "source",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Replicate this file: an export, or lines of text.",
)
@click.option("--keep", is_flag=True, help="Keep the site's folder, for `up --dir`.")
def demo(run: Invocation, protocol: str, source: Path | None, keep: bool) -> None:
    """Start a throwaway site, replicate with a fault on the way, check, and clean up."""
    from ..deploy.demo import run_demo

    with byte_progress("Fetching jars") as advance:
        report = run_demo(protocol, source, say, advance, keep=keep)
    figures = f"{counted(report['peers'], 'peer')}, {counted(report['messages'], 'message')}"
    verdict = "Converged" if report["converged"] else "NOT converged"
    run.report(report, f"{verdict}: {figures}, {report['seconds']:.0f} s in all.")
    if not report["converged"]:
        sys.exit(1)


@click.command(cls=Command)
@click.option("--protocol", type=click.Choice(simulated_protocols()), default=DEFAULT)
@click.option("--peers", type=click.IntRange(2), default=10, show_default=True)
@click.option("--messages", type=click.IntRange(1), default=100, show_default=True)
@click.option("--loss", type=_CHANCE, default=0.0, help="The chance that a record is lost.")
@click.option("--duplication", type=_CHANCE, default=0.0, help="The chance that it comes twice.")
@click.option("--reordering", type=_CHANCE, default=0.0, help="The chance that it is delayed.")
@click.option("--crash", type=_CHANCE, default=0.0, help="The chance that a batch runs again.")
@click.option("--partitions", type=click.IntRange(0), default=0, help="Splits of the network.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=1, help="Run this many, from --seed on.")
def simulate(run: Invocation, protocol: str, seeds: int, **plan: Any) -> None:
    """Run the same peers on a virtual clock and a faulty network. A seed repeats a run."""
    chosen = range(plan["seed"], plan["seed"] + seeds)
    failed = [seed for seed in chosen if not _simulate_one(run, protocol, plan | {"seed": seed})]
    if seeds > 1:
        which = f" Failed: {', '.join(map(str, failed))}." if failed else ""
        (say if run.json else show)(f"{seeds - len(failed):,} of {seeds:,} seeds passed.{which}")
    if failed:
        sys.exit(1)


def _simulate_one(run: Invocation, protocol: str, plan: dict[str, Any]) -> bool:
    from ..simulation import scenario

    report = scenario.simulate(protocol, scenario.Plan(**plan))
    verdict = "Converged" if report.converged else "NOT converged"
    run.report(
        {"protocol": protocol, **plan, **asdict(report)},
        f"{verdict}: {report.complete_peers} of {plan['peers']} peers complete, "
        f"{report.bytes:,} bytes, {counted(report.duplicates, 'duplicate')}, "
        f"trace {report.trace_hash}.",
    )
    for violation in report.violations:
        (say if run.json else show)(f"Violation: {violation}")
    return report.converged and not report.violations


COMMANDS = (demo, simulate)
