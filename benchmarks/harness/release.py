"""The release, installed from git, on the same work. Its site is then upgraded, with a kill.

Each side runs `python -m harness.release` in a Python of its own, on a new site. They take turns
at each piece of work, so that a change in the machine's speed hits both.
"""

import json
import subprocess
import sys
import venv
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import PIPE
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


def measure(pythons: dict[Path, Path], work: Work) -> list[dict[str, Any]]:
    """The figures of each side, given the Python for each side's folder."""
    figures: dict[subprocess.Popen[str], dict[str, Any]] = {}
    with ExitStack() as running:
        for folder, python in pythons.items():
            command = [python, "-m", __name__, folder, *map(str, work)]
            side = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1)
            figures[running.enter_context(side)] = {}
        while not all("done" in found for found in figures.values()):
            for side, found in figures.items():
                found |= _take_turn(side)
    return list(figures.values())


def _take_turn(side: subprocess.Popen[str]) -> dict[str, Any]:
    assert side.stdin and side.stdout
    side.stdin.write("go\n")
    answer = side.stdout.readline()
    require(answer, "one side failed")
    return json.loads(answer)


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


def _pieces(folder: Path, work: Work) -> Generator[dict[str, Any]]:
    with running_site(folder) as site:
        ring = costs.add_idle_peers(site, work.ring)
        yield {"package": str(Path(store.__file__).parents[1])}
        first = costs.scatter(site, ring)
        yield {
            "lone_message_cpu_ms": round(first.cpu_seconds * 1000 / len(ring), 2),
            "lone_message_cpu_ms_by_process": {
                role: round(spent * 1000 / len(ring), 2)
                for role, spent in first.cpu_by_process.items()
            },
        }
        later = costs.scatter(site, ring, held=2)
        yield {"second_message_cpu_ms": round(later.cpu_seconds * 1000 / len(ring), 2)}
        yield {"sends_per_second": round(rates.sends_per_second(site, work.sends))}
        yield {"put_mb_per_second": round(rates.put_mb_per_second(site, work.put_megabytes), 3)}
        fanned = throughput.fan_out(site, work.fanout_messages, work.replicas)
        deliveries = work.fanout_messages * work.replicas
        yield {"deliveries_per_cpu_second": round(deliveries / fanned.cpu_seconds)}
        (folder / "logs.json").write_text(json.dumps(_logs(site, ring)))
        site.stack.stop()
    yield {"done": True}


if __name__ == "__main__":
    with closing(_pieces(Path(sys.argv[1]), Work(*map(int, sys.argv[2:])))) as pieces:
        for _, piece in zip(sys.stdin, pieces, strict=False):
            print(json.dumps(piece), flush=True)
