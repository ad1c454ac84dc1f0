"""Measure Peerloom and the reference peers side by side, and print a table."""

import argparse
import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import backup
import dataframes
import endurance
import failover
import health
import mirror
import mirror_memory
import orders
import panda
import pub
import sds
import stack
import swarm
from rich.console import Console
from rich.table import Column, Table

PARTS = {
    "stack": stack,
    "pub": pub,
    "sds": sds,
    "panda": panda,
    "swarm": swarm,
    "mirror": mirror,
    "mirror_memory": mirror_memory,
    "failover": failover,
    "backup": backup,
    "health": health,
    "soak": endurance,
    "orders": orders,
    # Last, since its JVM lives as long as this process.
    "dataframes": dataframes,
}
# The key, its target, and whether more is better.
TARGETS = (
    ("lone_message_vs_release", 3, True),
    ("hub_cost", 2, False),
    ("hub_bytes_stored", 2, False),
    ("hub_bytes_published", 2, False),
    ("bystander_delay", 5, False),
    ("latency_vs_echo", 2.5, False),
    ("catchup_vs_ssb", 2, True),
    ("catchup_vs_limit", 0.5, True),
    ("sends_vs_release", 3, True),
    ("put_vs_release", 3, True),
    ("crowd_peers", 100_000, True),
    ("crowd_status_seconds", 2, False),
    ("crowd_dashboard_seconds", 2, False),
    ("upgrade_logs_whole", 1, True),
    ("fanout_vs_ssb", 10, True),
    ("fanout_vs_release", 1, True),
    ("idle_peers_cost", 1.2, False),
    ("idle_cores", 0.2, False),
    ("long_log_cost", 1.2, False),
    ("pub_contact_cost", 2, False),
    ("mirror_vs_mm2", 0.25, True),
    ("mirror_bytes_vs_mm2", 0.5, False),
    ("takeover_vs_restart", 0.5, False),
    ("backup_memory_growth", 1.2, False),
    ("heartbeat_cost", 1.2, False),
    ("dead_relay_seconds", 45, False),
    ("soak_checks_passed", 1, True),
    ("orders_exact", 1, True),
)


def measure(
    parts: list[str], quick: bool, stages: list[str], keep: Callable[[dict[str, Any]], None]
) -> dict[str, Any]:
    """`keep` is given the figures whenever they grow. What fails is listed under `failed`."""
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    figures: dict[str, Any] = {"machine": machine, "quick": quick, "seconds": {}, "failed": {}}
    jobs = stack.stages(quick) | {name: partial(_whole, name, quick) for name in PARTS}
    for name in (job for part in parts for job in (stages if part == "stack" else [part])):
        print(f"{time.strftime('%X')} Measuring {name}", file=sys.stderr, flush=True)
        began = time.monotonic()
        try:
            for found in jobs[name]():
                figures |= found
                keep(figures)
        # A failed check of the harness exits.
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            figures["failed"][name] = str(error) or type(error).__name__
        figures["seconds"][name] = round(time.monotonic() - began)
        keep(figures)
    return figures


def _whole(name: str, quick: bool) -> Iterator[dict[str, Any]]:
    found = PARTS[name].measure(quick)
    if isinstance(found, Iterator):
        yield from found
    else:
        yield found if name == "mirror" else {name: found}


def show(figures: dict[str, Any]) -> None:
    headline = Table("Figure", "Measured", "Target", "Met")
    for key, target, more in (row for row in TARGETS if row[0] in figures):
        met = figures[key] >= target if more else figures[key] <= target
        goal = f"{target} or {'more' if more else 'less'}"
        headline.add_row(key, str(figures[key]), goal, "yes" if met else "NO")
    details = Table(Column("Detail", overflow="fold"), "Median (lowest to highest)")
    for row in _rows({k: v for k, v in figures.items() if k not in {t[0] for t in TARGETS}}):
        details.add_row(*row)
    Console(markup=False).print(details, headline)


def _rows(figures: dict[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    rows = []
    for key, value in figures.items():
        if isinstance(value, list):
            value = {str(number): each for number, each in enumerate(value, 1)}
        if not isinstance(value, dict):
            rows.append((prefix + key, str(value)))
        elif value.keys() >= {"median", "low", "high"}:
            span = " ({low:,g} to {high:,g})" * (value["low"] != value["high"])
            rows.append((prefix + key, f"{{median:,g}}{span}".format_map(value)))
        else:
            rows += _rows(value, f"{prefix}{key}.")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write one JSON object")
    parser.add_argument("--quick", action="store_true", help="smaller sizes and one round")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--stage", choices=stack.STAGES, action="append", help="of `stack` alone")
    options = parser.parse_args()
    if options.json and not options.json.absolute().parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    # The soak takes half an hour, so it runs only when it is named.
    usual = [name for name in PARTS if name != "soak"]
    parts = options.only or (["stack"] if options.stage else usual)

    def keep(figures: dict[str, Any]) -> None:
        if options.json:
            options.json.write_text(json.dumps(figures, indent=2) + "\n")

    figures = measure(parts, options.quick, options.stage or list(stack.STAGES), keep)
    show(figures)
    if figures["failed"]:
        sys.exit(f"benchmark: these failed: {', '.join(figures['failed'])}")


if __name__ == "__main__":
    main()
