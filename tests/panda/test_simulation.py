import pytest

from peerloom.simulation import panda
from peerloom.simulation.scenario import Plan, simulate
from peerloom.state.panda.replica import Replica
from peerloom.state.panda.supply import Supply
from support.panda import Pandas, Writer


def stormy(peers, messages, seed):
    return Plan(peers, messages, seed, 0.2, 0.1, 0.2, crash=0.05, partitions=2)


@pytest.mark.parametrize("seed", range(4))
def test_peers_converge_under_every_fault(seed):
    report = simulate("panda", stormy(8, 80, seed))
    assert (report.violations, report.complete_peers, report.details["entries"]) == ([], 8, 80)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_many_peers_converge_under_every_fault(seed):
    assert simulate("panda", stormy(50, 1000, seed)).violations == []


def test_a_seed_gives_one_trace():
    first, again, other = (simulate("panda", stormy(3, 10, seed)).trace_hash for seed in (1, 1, 2))
    assert first == again != other


def test_a_stall_is_noticed(monkeypatch):
    monkeypatch.setattr(Supply, "_send", lambda self, position: None)
    report = simulate("panda", Plan(3, 10))
    assert not report.converged and "lacks" in report.violations[0]


def test_a_lost_delivery_is_noticed(monkeypatch):
    monkeypatch.setattr(Replica, "deliver", lambda self, since=None: None)
    assert "delivered differs" in simulate("panda", Plan(3, 10)).violations[0]


def test_a_fork_a_repeat_a_wrong_order_and_a_stray_entry_are_noticed():
    network = Pandas("alice", "bob")
    for peer in ("alice", "bob"):
        writer = Writer("forker")
        network.give(peer, writer.write(0), writer.write(0, fields={"at": peer}))
    logs = {peer: panda.read_log(network, peer) for peer in ("alice", "bob")}
    assert "forked at entry 2" in panda.check_forks(logs)[0]
    assert "twice" in panda.check_log("alice", logs["alice"] * 2)[0]
    assert "before one that it follows" in panda.check_log("alice", logs["alice"][::-1])[0]
    assert "should not hold 2" in panda.check_holdings("alice", logs["alice"], set())[0]
