import pytest

from peerloom.simulation import sds
from peerloom.simulation.scenario import Plan, simulate
from peerloom.state.sds.repair import Repair

LOSSES = (0.1, 0.3, 0.5)


def converges(plan):
    report = simulate("sds", plan)
    print(plan, report.details)
    assert report.violations == []
    assert report.converged and report.complete_peers == plan.peers
    assert report.details["settle_seconds"] <= 7200
    return report


@pytest.mark.parametrize("loss", LOSSES)
def test_ten_logs_converge_under_loss_that_never_stops(loss):
    details = converges(Plan(peers=10, messages=200, loss=loss)).details
    assert details["gaps"] > 0.7 * loss * 200 * 9 and details["lost"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("loss", LOSSES)
def test_ten_logs_of_500_messages_converge_for_every_seed(loss, seed):
    converges(Plan(peers=10, messages=500, loss=loss, seed=seed))


@pytest.mark.parametrize(
    ("peers", "messages", "seed"),
    [(300, 30, 0), *(pytest.param(1000, 200, seed, marks=pytest.mark.slow) for seed in range(20))],
)
def test_a_crowd_converges_in_response_groups_with_few_repairs(peers, messages, seed):
    details = converges(Plan(peers=peers, messages=messages, loss=0.1, seed=seed)).details
    assert details["response_groups"] == peers // 128 + 1
    assert details["repair_broadcasts_per_gap"] < 0.25


@pytest.mark.parametrize("seed", range(4))
def test_every_fault_at_once_breaks_no_guarantee(seed):
    faults = {"loss": 0.3, "duplication": 0.2, "reordering": 0.3, "crash": 0.05, "partitions": 3}
    report = converges(Plan(peers=6, messages=80, seed=seed, **faults))
    assert report.details["crashes"] and report.duplicates


def test_a_seed_gives_one_trace_and_each_field_of_the_plan_changes_it():
    base = {"peers": 4, "messages": 20}
    changes = [{}, {"seed": 1}, {"partitions": 1}]
    changes += [{fault: 0.3} for fault in ("loss", "duplication", "reordering", "crash")]
    traces = [simulate("sds", Plan(**base | change)).trace_hash for change in changes]
    assert len(set(traces)) == len(changes)
    assert simulate("sds", Plan(**base)).trace_hash == traces[0]


def test_the_simulation_fails_when_nobody_repairs(monkeypatch):
    monkeypatch.setattr(Repair, "hear_requests", lambda *_: None)
    report = simulate("sds", Plan(peers=4, messages=15, loss=0.3))
    assert not report.converged and report.complete_peers < 4
    assert "lacks" in report.violations[0]


def test_the_checkers_see_disorder_repeats_and_inventions():
    a, b = {"id": "a", "timestamp": 1}, {"id": "b", "timestamp": 2}
    assert sds.check_log([a, b], "ab") == []
    assert "order" in sds.check_log([b, a], "ab")[0]
    assert "repeats 1" in sds.check_log([a, a, b], "ab")[0]
    assert "nobody sent" in sds.check_log([a, b], "a")[0]
    assert "before a" in sds.check_deliveries([b, a], "ab", {"b": ["a"]})[0]
    assert sds.check_deliveries([b, a | {"late": True}], "ab", {"b": ["a"]}) == []
