"""The release, installed from git, on the same work. Its site is then upgraded, with a kill.

Each side runs `python -m harness.release` in a Python of its own, on a new site.
"""

import json
import subprocess
import sys
import venv
from pathlib import Path
from typing import Any, NamedTuple

from peerloom.state import store

from . import costs, rates, throughput
from .meter import require
from .site import BENCHMARKS, Site, Stack, load_config, running_site, wait_for

RELEASE = "9951afa"


class Work(NamedTuple):
    ring: int
    sends: int
    put_megabytes: int
    fanout_messages: int
    replicas: int


def install(folder: Path) -> Path:
    """Its Python. It uses this one's libraries, wherever the release pinned the same versions."""
    source, python = folder / "source", folder / "venv/bin/python"
    source.mkdir(parents=True)
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=BENCHMARKS.parent, capture_output=True
    )
    require(archive.returncode == 0, f"this clone lacks {RELEASE}; run `git fetch --unshallow`")
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    venv.create(folder / "venv", symlinks=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    ours = (path for path in sys.path if path.endswith("site-packages"))
    (packages / "libraries.pth").write_text("\n".join(ours))
    pinned = ["--constraint", source / "constraints.txt", source]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *pinned], check=True)
    return python


def measure(python: Path, folder: Path, work: Work) -> dict[str, Any]:
    command = [python, "-m", __name__, folder, *map(str, work)]
    subprocess.run(command, check=True)
    return json.loads((folder / "figures.json").read_text())


def upgrade(folder: Path) -> dict[str, Any]:
    """Kills the first start as soon as it has changed the checkpoint, and starts again."""
    before = json.loads((folder / "logs.json").read_text())
    with Stack(config := load_config(folder)) as stack:
        label = Path(config.checkpoint, "peerloom.json")
        stored, check = label.read_bytes(), stack.check

        def kill_once_changed() -> None:
            wait_for(lambda: label.read_bytes() != stored, check, 0.002)
            stack.stop_driver(gently=False)
            raise InterruptedError

        # A start calls this while it waits for the query.
        stack.check = kill_once_changed
        try:
            stack.start()
        except InterruptedError:
            stack.stop()
        else:
            require(False, "the upgrade was not interrupted")
    with running_site(folder) as site:
        ring = list(before)
        whole = sum(ids == before[peer] for peer, ids in _logs(site, ring).items())
        costs.scatter(site, ring, held=len(before[ring[0]]))
    return {"upgrade_logs_whole": whole / len(ring), "upgrade": {"peers": len(ring)}}


def _logs(site: Site, peers: list[str]) -> dict[str, list[str]]:
    pages = site.run([{"op": "log", "peer": peer} for peer in peers])
    ids = ([message["id"] for message in page["messages"]] for page in pages)
    return dict(zip(peers, ids, strict=True))


def _run(folder: Path, work: Work) -> None:
    with running_site(folder) as site:
        ring = costs.add_idle_peers(site, work.ring)
        first, later = (costs.scatter(site, ring, held) for held in (0, 2))
        figures = {
            "package": str(Path(store.__file__).parents[1]),
            "lone_message_cpu_ms": round(first.cpu_seconds * 1000 / len(ring), 2),
            "lone_message_cpu_ms_by_process": {
                role: round(spent * 1000 / len(ring), 2)
                for role, spent in first.cpu_by_process.items()
            },
            "second_message_cpu_ms": round(later.cpu_seconds * 1000 / len(ring), 2),
            "sends_per_second": round(rates.sends_per_second(site, work.sends)),
            "put_mb_per_second": round(rates.put_mb_per_second(site, work.put_megabytes), 3),
        }
        fanned = throughput.fan_out(site, work.fanout_messages, work.replicas)
        deliveries = work.fanout_messages * work.replicas
        figures["deliveries_per_cpu_second"] = round(deliveries / fanned.cpu_seconds)
        (folder / "logs.json").write_text(json.dumps(_logs(site, ring)))
        site.stack.stop()
    (folder / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    _run(Path(sys.argv[1]), Work(*map(int, sys.argv[2:])))
