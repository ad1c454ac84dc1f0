"""One network's life: it grows from a bootnode, loses a fifth, refills, and meets hostile nodes."""

import math
import time

import pytest

from peerloom.schemas.errors import Refused
from peerloom.simulation.swarm import checks
from support.swarm import HOSTILITIES, World

READERS = 3


def upload(world, count):
    swarm = world.swarm
    chunks = swarm.make_chunks(count, 64)
    outcomes = swarm.put_all((world.random.choice(swarm.names), [each]) for each in chunks)
    assert [each for each in outcomes if isinstance(each, Refused) or not each["pushed"]] == []
    assert world.settle()
    return chunks


def mean_hops(world, chunks, readers=READERS):
    faults, hops = checks.retrieve_everywhere(world.swarm, chunks, readers)
    assert faults == []
    return hops


def check_all(world, chunks):
    swarm = world.swarm
    assert checks.unsaturated(swarm) == []
    assert checks.lacking(swarm, chunks) == {}
    assert checks.broken_reserves(swarm) + checks.blocked_peers(swarm) == []
    mean_hops(world, chunks)
    # Every node in turn, so that no corner of the network goes untried.
    reads = [(name, world.random.choice(chunks)) for name in swarm.names]
    found = swarm.get_all((name, checks.addresses([chunk])) for name, chunk in reads)
    assert found == [[chunk] for _, chunk in reads]


@pytest.mark.parametrize(
    ("sizes", "bin_size", "count"),
    [
        pytest.param((10, 40), 3, 24, id="40 nodes"),
        pytest.param((16, 64, 250, 1000), 8, 100, id="1000 nodes", marks=pytest.mark.slow),
    ],
)
def test_chunks_stay_retrievable_through_growth_churn_and_hostile_nodes(sizes, bin_size, count):
    """W1, W3, W4, W23, W28, W29. Caches are off, so that only storers can answer."""
    began = time.process_time()

    def tell(news):
        print(f"{time.process_time() - began:5.0f} CPU s: {news}", flush=True)

    world = World(seed=1, bin_size=bin_size, cache_chunks=0)
    swarm, chunks, hops = world.swarm, [], []
    for size in sizes:
        swarm.grow(size)
        assert checks.unsaturated(swarm) == []
        fresh = upload(world, count)
        chunks += fresh
        hops.append(mean_hops(world, fresh))
        tell(f"{size} nodes, saturated, {hops[-1]:.2f} hops")
        assert hops[-1] < math.log2(size) / 3
    assert hops == sorted(hops)
    check_all(world, chunks)

    # The bootnode goes too.
    leavers = [swarm.names[0], *world.random.sample(swarm.names[1:], sizes[-1] // 5 - 1)]
    for name in leavers:
        swarm.leave(name)
        world.run_for(1_000)
    assert world.settle()
    check_all(world, chunks)
    tell(f"{len(leavers)} left, one by one")

    pulled = world.counter("swarm_pulled")
    newcomers = swarm.join(len(leavers))
    assert world.settle()
    check_all(world, chunks)
    shares = sum(swarm.state(name).holdings.size for name in newcomers)
    assert world.counter("swarm_pulled") - pulled >= shares / 2 > 0
    tell(f"{len(newcomers)} joined and hold {shares} chunks")

    for number, chunk in enumerate(swarm.make_chunks(count // 3, 64)):
        (address,) = checks.addresses([chunk])
        closest, *honest = world.by_distance(address)
        world.corrupt[closest] = HOSTILITIES[number % len(HOSTILITIES)]
        (outcome,) = swarm.put_all([(world.random.choice(honest), [chunk])])
        assert not isinstance(outcome, Refused) and outcome["pushed"]
        assert swarm.get_all([(world.random.choice(honest), [address])]) == [[chunk]]
        assert world.settle()
        assert set(honest[:2]) <= world.holders(address)
        del world.corrupt[closest]
    tell(f"{count // 3} pushes passed a hostile closest node")
