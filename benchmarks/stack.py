"""The whole stack, with every check on, beside ssb-db2 + ssb-ebt, PyNaCl and a bare Spark echo."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness import costs, latency, ssb, throughput
from harness.corpus import Feed, make_feeds
from harness.meter import Meter, on_one_core, spread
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


FULL = Size(2_000, 10_000, 10_000, 100_000, rounds=3, batches=40, seconds=30)
QUICK = Size(500, 2_500, 2_000, 20_000, rounds=1, batches=15, seconds=15)


def measure(quick: bool) -> Figures:
    size, cores = QUICK if quick else FULL, len(os.sched_getaffinity(0))
    feeds = make_feeds(FEEDS - FEEDS % cores, size.feed_length, seed=1)
    shares = [feeds[core::cores] for core in range(cores)]
    _say("ssb-db2 + ssb-ebt")
    reference = ssb.catch_up(shares, size.rounds)
    with tempfile.TemporaryDirectory() as folder, running_site(Path(folder)) as site:
        figures: Figures = {"cores": cores, "startup_seconds": round(site.startup_seconds, 1)}
        _say("Latency")
        ours = latency.of_site(site, size.seconds, size.seconds)
        figures |= idle_costs(site, size) | long_log_cost(site, size)
        figures |= catch_up(site, size, shares, reference)
        figures |= fan_out(site, size, reference, len(feeds) * size.feed_length)
        _say("The echo")
        echo = latency.of_echo(site, size.seconds, size.seconds)
    figures["latency_vs_echo"] = round(ours["median_ms"] / echo["median_ms"], 2)
    return figures | {"latency": {"ours": ours, "echo": echo}}


def catch_up(site: Site, size: Size, shares: list[list[Feed]], reference: list[Meter]) -> Figures:
    _say("Catching up")
    messages = [message for feeds in shares for feed in feeds for message in feed.messages]
    limit = len(shares) * throughput.verifications_per_second(messages[0])
    sources = throughput.CatchUp(site, shares)
    meters = [sources.run() for _ in range(size.rounds)]
    with on_one_core(site.pids):
        alone = sources.run()
    ours, theirs = ([len(messages) / m.seconds for m in each] for each in (meters, reference))
    return {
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


def idle_costs(site: Site, size: Size) -> Figures:
    _say("Idle peers")
    writer = site.new_peers(1)
    costs.add_idle_peers(site, 10)
    # The first batches of a new kind run before the JVM has compiled them.
    costs.append_times(site, writer, size.batches)
    (few,) = costs.append_times(site, writer, size.batches)
    ring = costs.add_idle_peers(site, size.idle_peers - 10)
    with site.meter() as meter:
        (many,) = costs.append_times(site, writer, size.batches)
    rests = [costs.idle(site, size.seconds // size.rounds) for _ in range(size.rounds)]
    cores = [rest.cpu_seconds / rest.seconds for rest in rests]
    scattered = costs.scatter(site, ring)
    return {
        "lone_message_cpu_ms": round(scattered.cpu_seconds * 1000 / len(ring), 1),
        "idle_peers_cost": round(median(many) / median(few), 2),
        "idle_peers": {
            "peers": size.idle_peers,
            "batch_ms": spread(many),
            "batch_ms_with_10": spread(few),
            **_usage([meter]),
        },
        "idle_cores": round(median(cores), 3),
        "idle": {"cores": spread(cores), **_usage(rests)},
    }


def long_log_cost(site: Site, size: Size) -> Figures:
    _say("Long logs")
    peers = costs.peers_with_logs(site, [size.long_log // 10, size.long_log])
    with site.meter() as meter:
        short, long = costs.append_times(site, peers, size.batches // 2)
    return {
        "long_log_cost": round(median(long) / median(short), 2),
        "long_log": {
            "messages": size.long_log,
            "batch_ms": spread(long),
            "batch_ms_at_a_tenth": spread(short),
            **_usage([meter]),
        },
    }


def _usage(meters: list[Meter]) -> Figures:
    return {
        "peak_mb": round(max(meter.peak_mb for meter in meters)),
        "cpu_seconds": {
            role: round(median(meter.cpu_by_process[role] for meter in meters), 2)
            for role in meters[0].cpu_by_process
        },
    }


def _say(stage: str) -> None:
    print(f"{stage}...", file=sys.stderr, flush=True)
