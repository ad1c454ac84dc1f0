import itertools
import random

import pytest

from peerloom.simulation.network import Faults
from support.panda import CHAT, NOTES, TASKS, Pandas

SCHEMAS = [CHAT, NOTES, TASKS]


def test_unblock_brings_the_whole_connection_back():
    network = Pandas("alice", "bob")
    for peer in ("alice", "bob"):
        network.announce(peer, CHAT)
    network.link("alice", "bob")
    for op in ("block", "unblock"):
        network.rest()
        network.call(op, peer="alice", target="bob")
    written = network.create("alice")
    network.rest()
    assert network.ids("bob") == [written]
    assert network.summary("peer/bob").neighbours == ["alice@sim"]
    network.call("disconnect", peer="bob", to="alice")
    network.rest()
    assert network.summary("peer/alice").neighbours == []


@pytest.mark.parametrize("seed", range(12))
def test_peers_converge_and_stay_live_whatever_users_did(seed):
    dice = random.Random(seed)
    names = ["alice", "bob", "carol"][: 2 + seed % 2]
    pairs = list(itertools.permutations(names, 2))
    network = Pandas(*names, seed=seed, faults=Faults(0.2, 0.1, 0.2, 0.03))
    for _ in range(60):
        peer, other = dice.choice(pairs)
        some, watch = dice.sample(SCHEMAS, dice.randint(0, 3)), dice.choice([None, True, False])
        mode = dice.choice(["auto", "log_height"])
        op, fields = dice.choice(
            [
                *[("send", {"schema": dice.choice(SCHEMAS), "text": "news"})] * 3,
                *[("announce", {"schemas": some, "watch": watch})] * 3,
                *[("connect", {"to": other})] * 2,
                ("disconnect", {"to": other}),
                ("block", {"target": other}),
                ("unblock", {"target": other}),
                ("sync.audit", {}),
                ("sync.configure", {"mode": mode, "live": dice.random() < 0.7}),
            ]
        )
        network.submit(op, peer=peer, **fields)
        network.run_for(dice.choice([0, 0, 250, 500, 5_000]))
    network.heal()
    for peer, other in pairs:
        network.submit("announce", peer=peer, schemas=SCHEMAS, watch=False)
        network.submit("sync.configure", peer=peer, live=True)
        network.submit("unblock", peer=peer, target=other)
    network.rest()
    for peer, other in itertools.pairwise(names):
        network.link(peer, other)
    network.rest()
    for peer, schema in itertools.product(names, SCHEMAS):
        network.create(peer, schema)
    network.run_for(2_000)
    assert len({frozenset(network.ids(peer)) for peer in names}) == 1
    assert network.dead_reasons() == []
