"""The whole stack, with every check on, beside ssb-ebt, PyNaCl, an echo and the release."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness import costs, crowd, hubs, latency, release, ssb, throughput
from harness.corpus import Feed, make_feeds
from harness.meter import Meter, on_one_core, require, spread
from harness.site import Site, running_site

Figures = dict[str, Any]
FEEDS = 100
REPLICAS = 100


class Size(NamedTuple):
    feed_length: int
    fanout_messages: int
    idle_peers: int
    long_log: int
    rounds: int
    batches: int
    seconds: int
    hub_links: int
    hub_messages: int
    hub_feeds: int
    new_links: int
    crowd: int
    versus: release.Work


FULL = Size(
    feed_length=2_000,
    fanout_messages=10_000,
    idle_peers=10_000,
    long_log=100_000,
    rounds=3,
    batches=40,
    seconds=20,
    hub_links=2_000,
    hub_messages=100,
    hub_feeds=10_000,
    new_links=200,
    crowd=100_000,
    versus=release.Work(
        ring=2_000, sends=20_000, put_megabytes=5, fanout_messages=10_000, replicas=REPLICAS
    ),
)
_QUICK_WORK = release.Work(500, 5_000, 1, 2_500, REPLICAS)
QUICK = Size(500, 2_500, 2_000, 20_000, 1, 15, 10, 200, 20, 1_000, 20, 2_000, _QUICK_WORK)


def stages(quick: bool) -> dict[str, Callable[[], Iterator[Figures]]]:
    """Each has a site of its own and gives figures as they come, so a failure loses few."""
    return {name: partial(stage, QUICK if quick else FULL) for name, stage in STAGES.items()}


def latencies(size: Size) -> Iterator[Figures]:
    with _new_site() as site:
        ours = latency.of_site(site, size.seconds, size.seconds)
        _say("The echo")
        echo = latency.of_echo(site, size.seconds, size.seconds)
    yield {
        "latency_vs_echo": round(ours["median_ms"] / echo["median_ms"], 2),
        "latency": {"ours": ours, "echo": echo},
        "startup_seconds": round(site.startup_seconds, 1),
    }


def untouched_state(size: Size) -> Iterator[Figures]:
    with _new_site() as site:
        with _new_site() as small:
            yield idle_peers_cost(site, small, size)
        yield idle_cores(site, size)
        yield long_log_cost(site, size)


def bulk(size: Size) -> Iterator[Figures]:
    cores = len(os.sched_getaffinity(0))
    feeds = make_feeds(FEEDS - FEEDS % cores, size.feed_length, seed=1)
    shares = [feeds[core::cores] for core in range(cores)]
    _say("ssb-db2 + ssb-ebt")
    reference = ssb.catch_up(shares, size.rounds)
    with _new_site() as site:
        yield {"cores": cores} | catch_up(site, size, shares, reference)
        yield fan_out(site, size, reference, len(feeds) * size.feed_length)


def hub(size: Size) -> Iterator[Figures]:
    with _new_site() as site:
        yield hubs.hub_cost(site, size.hub_links, size.hub_messages)
        _say("Bystanders")
        yield hubs.bystander_delay(site, size.hub_feeds, size.new_links, size.seconds)


def against_release(size: Size) -> Iterator[Figures]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sides = {folder / "theirs": release.install(folder), folder / "ours": Path(sys.executable)}
        theirs, ours = release.measure(sides, size.versus)
        require(Path(theirs.pop("package")).is_relative_to(folder), "the release did not run")
        del ours["package"], ours["done"], theirs["done"]
        lone, fanned = "lone_message_cpu_ms", "deliveries_per_cpu_second"
        yield {
            "lone_message_vs_release": round(theirs[lone] / ours[lone], 2),
            "sends_vs_release": round(ours["sends_per_second"] / theirs["sends_per_second"], 2),
            "put_vs_release": round(ours["put_mb_per_second"] / theirs["put_mb_per_second"], 2),
            "fanout_vs_release": round(ours[fanned] / theirs[fanned], 2),
            "ours": ours,
            "release": theirs,
        }
        _say("Upgrading the release's site")
        yield release.upgrade(folder / "theirs")


def many_peers(size: Size) -> Iterator[Figures]:
    with _new_site() as site:
        yield from crowd.measure(site, size.crowd, size.seconds)


STAGES = {
    "release": against_release,
    "latency": latencies,
    "hub": hub,
    "bulk": bulk,
    "idle": untouched_state,
    "crowd": many_peers,
}


def catch_up(site: Site, size: Size, shares: list[list[Feed]], reference: list[Meter]) -> Figures:
    _say("Catching up")
    messages = [message for feeds in shares for feed in feeds for message in feed.messages]
    limit = len(shares) * throughput.verifications_per_second(messages[0])
    sources = throughput.CatchUp(site, shares)
    meters = [sources.run() for _ in range(size.rounds)]
    with on_one_core(site.pids):
        alone = sources.run()
    ours, theirs = ([len(messages) / m.seconds for m in each] for each in (meters, reference))
    cpu, their_cpu = (median(m.cpu_seconds for m in each) for each in (meters, reference))
    return {
        "catchup_cpu_vs_ssb": round(their_cpu / cpu, 2),
        "catchup_vs_ssb": round(median(ours) / median(theirs), 2),
        "catchup_vs_limit": round(median(ours) / limit, 2),
        "catchup": {
            "messages": len(messages),
            "message_bytes": sum(map(len, messages)) // len(messages),
            "verifications": site.verifications(),
            "per_second": spread(ours),
            "per_second_on_one_core": round(len(messages) / alone.seconds),
            "ssb_per_second": spread(theirs),
            "limit_per_second": round(limit),
            "ssb_peak_mb": round(max(meter.peak_mb for meter in reference)),
            **_usage(meters),
        },
    }


def fan_out(site: Site, size: Size, reference: list[Meter], reference_messages: int) -> Figures:
    _say("Fanning out")
    meters = [throughput.fan_out(site, size.fanout_messages, REPLICAS) for _ in range(size.rounds)]
    ours = [size.fanout_messages * REPLICAS / meter.cpu_seconds for meter in meters]
    theirs = [reference_messages / meter.cpu_seconds for meter in reference]
    return {
        "fanout_vs_ssb": round(median(ours) / median(theirs), 2),
        "fanout": {
            "deliveries": size.fanout_messages * REPLICAS,
            "per_cpu_second": spread(ours),
            "ssb_per_cpu_second": spread(theirs),
            **_usage(meters),
        },
    }


def idle_peers_cost(site: Site, small: Site, size: Size) -> Figures:
    _say("Idle peers")
    writers = [(each, *each.new_peers(1)) for each in (small, site)]
    costs.add_idle_peers(small, 10)
    costs.add_idle_peers(site, size.idle_peers)
    # The first batches of a new kind run before the JVM has compiled them.
    costs.append_times(writers, 4 * size.batches)
    with site.meter() as meter:
        few, many = costs.append_times(writers, size.batches)
    return {
        "idle_peers_cost": round(median(many) / median(few), 2),
        "idle_peers": {
            "peers": size.idle_peers,
            "batch_ms": spread(many),
            "batch_ms_with_10": spread(few),
            **_usage([meter]),
        },
    }


def idle_cores(site: Site, size: Size) -> Figures:
    rests = [costs.idle(site, size.seconds // size.rounds) for _ in range(size.rounds)]
    cores = [rest.cpu_seconds / rest.seconds for rest in rests]
    return {
        "idle_cores": round(median(cores), 3),
        "idle": {"cores": spread(cores), **_usage(rests)},
    }


def long_log_cost(site: Site, size: Size) -> Figures:
    _say("Long logs")
    peers = costs.peers_with_logs(site, [size.long_log // 10, size.long_log])
    with site.meter() as meter:
        short, long = costs.append_times([(site, each) for each in peers], size.batches // 2)
    return {
        "long_log_cost": round(median(long) / median(short), 2),
        "long_log": {
            "messages": size.long_log,
            "batch_ms": spread(long),
            "batch_ms_at_a_tenth": spread(short),
            **_usage([meter]),
        },
    }


@contextmanager
def _new_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder, running_site(Path(folder)) as site:
        yield site


def _usage(meters: list[Meter]) -> Figures:
    return {
        "peak_mb": round(max(meter.peak_mb for meter in meters)),
        "cpu_seconds": {
            role: round(median(meter.cpu_by_process.get(role, 0) for meter in meters), 2)
            for role in meters[0].cpu_by_process
        },
    }


def _say(stage: str) -> None:
    print(f"{time.strftime('%X')} {stage}...", file=sys.stderr, flush=True)
