"""Catching up, and fanning out."""

import random
import time
from collections.abc import Sequence

from nacl.signing import SigningKey

from .corpus import Feed, make_text
from .meter import Meter, require
from .site import Site


def verifications_per_second(message: bytes) -> float:
    """PyNaCl on one core, at its best of five."""
    key = SigningKey(bytes(32))
    signed, verify, best = bytes(key.sign(message)), key.verify_key.verify, 0.0
    for _ in range(5):
        began = time.process_time()
        for _ in range(2000):
            verify(signed)
        best = max(best, 2000 / (time.process_time() - began))
    return best


class CatchUp:
    """Sources that hold a share of the feeds each, from which fresh replicas catch up."""

    def __init__(self, site: Site, shares: Sequence[list[Feed]]) -> None:
        self._site = site
        self._holdings = dict(zip(site.new_peers(len(shares)), shares, strict=True))
        site.load(self._holdings)

    def run(self) -> Meter:
        site = self._site
        replicas = site.new_peers(len(self._holdings))
        pairs = list(zip(replicas, self._holdings.items(), strict=True))
        site.run([_follow(replica, [f.id for f in feeds]) for replica, (_, feeds) in pairs])
        each = sum(len(feed.messages) for feed in pairs[0][1][1])
        site.empty_verification_caches()
        with site.meter() as meter:
            site.run([_connect(replica, source) for replica, (source, _) in pairs])
            site.wait_for(lambda: site.hold(replicas, each))
        for replica, (_, feeds) in pairs:
            site.check_logs([replica], feeds)
        site.wait_for(lambda: site.verifications() >= each * len(replicas))
        require(site.verifications() == each * len(replicas), "a message was verified twice")
        site.settle()
        return meter


def fan_out(site: Site, messages: int, replica_count: int) -> Meter:
    """One author signs the messages, and every replica is linked to it."""
    author, *replicas = site.new_peers(1 + replica_count)
    site.run([_follow(replica, [author]) for replica in replicas])
    site.run([_connect(replica, author) for replica in replicas])
    site.settle()
    chance = random.Random(author)
    texts = [make_text(chance) for _ in range(messages)]
    with site.meter() as meter:
        sent = site.client.send(author, *texts)
        site.wait_for(lambda: site.hold(replicas, messages), 0.2)
        site.settle()
    site.check_logs(replicas, [Feed(sent["feed"], [b""] * messages, sent["messages"][-1]["id"])])
    return meter


def _follow(peer: str, authors: list[str]) -> dict:
    return {"op": "follow", "peer": peer, "authors": authors}


def _connect(peer: str, to: str) -> dict:
    return {"op": "connect", "peer": peer, "to": to}
