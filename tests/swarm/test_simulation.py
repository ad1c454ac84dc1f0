"""`simulate --protocol swarm`, its checks, and the citing of each rule."""

import re
from pathlib import Path

import pytest

from peerloom.simulation.scenario import Plan, simulate
from peerloom.simulation.swarm import checks
from support.swarm import World

STORM = {"loss": 0.1, "duplication": 0.1, "reordering": 0.2, "crash": 0.05, "partitions": 1}


@pytest.mark.parametrize(
    ("peers", "seeds"), [(8, [1]), pytest.param(40, range(5), marks=pytest.mark.slow)]
)
def test_every_chunk_arrives_through_a_storm(peers, seeds):
    for seed in seeds:
        report = simulate("swarm", Plan(peers=peers, messages=30, seed=seed, **STORM))
        assert (report.violations, report.converged, report.complete_peers) == ([], True, peers)


@pytest.mark.parametrize("seed", [1, 5, 11, 18, 35])
def test_replies_that_outlast_a_partition_block_nobody(seed):
    plan = Plan(peers=4, messages=8, seed=seed, **STORM | {"reordering": 0.1})
    assert simulate("swarm", plan).violations == []


def test_a_seed_repeats_a_run():
    traces = [
        simulate("swarm", Plan(peers=4, messages=5, loss=0.1, seed=seed)).trace_hash
        for seed in (1, 1, 2)
    ]
    assert traces[0] == traces[1] != traces[2]


def test_the_checks_notice_a_lost_chunk_and_a_missing_link():
    world = World()
    swarm = world.swarm
    swarm.grow(3)
    chunks = swarm.make_chunks(1, 64)
    swarm.put_all([("node0", chunks)])
    assert world.settle()
    for name in swarm.names:
        del swarm.store(name)[b"swarm/c" + checks.addresses(chunks)[0]]
    assert len(checks.lacking(swarm, chunks)) == len(checks.broken_reserves(swarm)) == 3
    assert len(checks.retrieve_everywhere(swarm, chunks, 3)[0]) == 3
    world.isolated = {swarm.address(*swarm.join(1))}
    world.run_batch()
    assert checks.unsaturated(swarm)


def test_each_rule_is_cited_by_a_test():
    text = "".join(each.read_text() for each in Path(__file__).parent.glob("test_*.py"))
    assert {int(each) for each in re.findall(r"\bW(\d+)\b", text)} == set(range(1, 35))
