"""What a batch pays for things that it does not touch."""

import random
import time

from .corpus import make_text
from .meter import Meter, require
from .site import Site

APPENDS = 100


def add_idle_peers(site: Site, count: int) -> list[str]:
    """A ring, in which each peer is linked to the next and follows it."""
    peers = site.new_peers(count)
    commands = []
    for peer, other in zip(peers, [*peers[1:], peers[0]], strict=True):
        commands.append({"op": "follow", "peer": peer, "author": other})
        commands.append({"op": "connect", "peer": peer, "to": other})
    site.run(commands)
    site.settle()
    summaries = site.client.directory()
    phases = [link.phase for peer in peers for link in summaries[f"peer/{peer}"].links]
    require(phases == ["up"] * 2 * count, "the idle peers are not all connected")
    return peers


def scatter(site: Site, ring: list[str], held: int = 0) -> Meter:
    """Each peer of a ring sends one message, so that no two share a record or a step.

    Each has `held` messages before.
    """
    text = make_text(random.Random(0))
    with site.meter() as meter:
        site.run([{"op": "send", "peer": peer, "text": text} for peer in ring])
        site.wait_for(lambda: site.hold(ring, held + 2), 0.5)
        site.settle()
    return meter


def append_times(writers: list[tuple[Site, str]], batches: int) -> list[list[float]]:
    """Batch times for the same appends at each peer. They take turns, so drift hits all alike."""
    chance = random.Random(0)
    messages = [{"text": make_text(chance)} for _ in range(APPENDS)]
    for site, _ in writers:
        site.settle()
    turns = [
        [site.batch_ms({"op": "send", "peer": to, "messages": messages}) for site, to in writers]
        for _ in range(batches)
    ]
    return [list(times) for times in zip(*turns, strict=True)]


def peers_with_logs(site: Site, lengths: list[int]) -> list[str]:
    peers = site.new_peers(len(lengths))
    for peer, length in zip(peers, lengths, strict=True):
        chance = random.Random(length)
        site.client.send(peer, *(make_text(chance) for _ in range(length)))
        require(site.hold([peer], length), f"{peer} has too short a log")
    return peers


def idle(site: Site, seconds: int) -> Meter:
    site.settle()
    with site.meter() as meter:
        time.sleep(seconds)
    return meter
