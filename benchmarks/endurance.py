"""Two long runs of the whole stack: ten times the sustainable load, and a soak."""

import argparse
import base64
import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from harness.corpus import make_text
from harness.meter import require
from harness.site import Site, running_site
from peerloom.schemas import topics

Figures = dict[str, Any]
SCHEMA = "soak_0020" + "ab" * 32
TROUBLES = ("link_probes", "link_resets", "link_overflows", "ebt_stalls", "ebt_duplicates")


class Ring:
    """Peers that all follow one another, written to by commands without ids."""

    def __init__(self, site: Site, size: int) -> None:
        self.site, self.peers, self.sent = site, site.new_peers(size), 0
        self._producer, self._chance = site.client.access.producer(), random.Random(size)
        site.run([{"op": "follow", "peer": peer, "authors": self.peers} for peer in self.peers])
        pairs = zip(self.peers, [*self.peers[1:], self.peers[0]], strict=True)
        site.run([{"op": "connect", "peer": peer, "to": other} for peer, other in pairs])
        site.settle()

    def produce(self, command: dict[str, Any]) -> None:
        command["peer"] = self._chance.choice(self.peers)
        self._producer.produce(self.site.client.access.topic(topics.COMMANDS), json.dumps(command))
        self._producer.poll(0)

    def write(self, count: int) -> None:
        for _ in range(count):
            self.produce({"op": "send", "text": make_text(self._chance)})
        self.sent += count

    def write_for(self, seconds: float, rate: float) -> None:
        began, before = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.write(before + int(elapsed * rate) - self.sent)
            time.sleep(0.05)

    def drain(self) -> None:
        self._producer.flush()
        self.site.wait_for(lambda: self.site.hold(self.peers, self.sent), 0.5)

    def troubles(self) -> dict[str, int]:
        counters = self.site.client.status()["counters"]
        dead = sum(count for name, count in counters.items() if name.startswith("dead:"))
        return {name: counters.get(name, 0) for name in TROUBLES} | {"dead": dead}


def overload(site: Site, seconds: int) -> Figures:
    ring = Ring(site, 10)
    ring.write(10_000)
    ring.drain()
    with site.meter() as usual:
        ring.write(30_000)
        ring.drain()
    sustainable, before = 30_000 / usual.seconds, ring.sent
    with site.meter() as flooded:
        ring.write_for(seconds, 10 * sustainable)
        ring.drain()
    return {
        "sustainable_per_second": round(sustainable),
        "offered_per_second": round((ring.sent - before) / seconds),
        "seconds_to_drain": round(flooded.seconds - seconds),
        "peak_mb_before": round(usual.peak_mb),
        "peak_mb": round(flooded.peak_mb),
        **ring.troubles(),
    }


def soak(site: Site, minutes: int) -> Figures:
    ring = Ring(site, 5)
    for command in (
        {"op": "announce", "schemas": [SCHEMA]},
        {"op": "join", "channel": "soak"},
        {"op": "swarm.start", "bootnodes": ring.peers[:1]},
    ):
        site.run([command | {"peer": peer} for peer in ring.peers])
    memory, checkpoint = [], []
    for minute in range(minutes):
        with site.meter() as meter:
            for second in range(60):
                _write_to_other_protocols(ring, f"minute {minute}, second {second}")
                ring.write_for(1, 20)
        memory.append(round(meter.peak_mb))
        checkpoint.append(round(_megabytes(Path(site.stack.config.checkpoint)), 1))
    ring.drain()
    for narrowing in ({"schema": SCHEMA}, {"channel": "soak"}):
        held = [sum(1 for _ in site.client.log(peer, **narrowing)) for peer in ring.peers]
        require(set(held) == {60 * minutes}, f"the logs of {narrowing} hold {held}")
    logs = sum(len(line) for line in site.client.export(ring.peers[0], protocol="ebt"))
    third = max(1, minutes // 3)
    return {
        "mb_by_minute": memory,
        "checkpoint_mb_by_minute": checkpoint,
        "feeds_mb": round(logs * len(ring.peers) / 1e6, 1),
        "last_third_over_middle": round(median(memory[-third:]) / median(memory[third:-third]), 3),
        **ring.troubles(),
    }


def _write_to_other_protocols(ring: Ring, text: str) -> None:
    chunk = base64.b64encode(len(text).to_bytes(8, "little") + text.encode()).decode()
    ring.produce({"op": "send", "schema": SCHEMA, "text": text})
    ring.produce({"op": "send", "channel": "soak", "text": text})
    ring.produce({"op": "chunk.put", "chunks": [{"data": chunk}]})


def _megabytes(folder: Path) -> float:
    total = 0
    for path in folder.rglob("*"):
        try:
            total += path.stat().st_size
        except FileNotFoundError:
            continue
    return total / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["overload", "soak"])
    parser.add_argument("--seconds", type=int, default=60, help="of overload")
    parser.add_argument("--minutes", type=int, default=30, help="of the soak")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, running_site(Path(folder)) as site:
        if options.run == "soak":
            print(json.dumps(soak(site, options.minutes)))
        else:
            print(json.dumps(overload(site, options.seconds)))


if __name__ == "__main__":
    main()
