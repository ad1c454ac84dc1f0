import random

import pytest

from peerloom.schemas.panda import messages
from peerloom.schemas.panda.items import END, LOG_BYTES, MODULUS, ZERO, item_of, lift, seq_of
from peerloom.state.panda import tree
from peerloom.state.panda.sync_range import SyncRange
from peerloom.state.panda.tree import Tree, TreeHead
from support.panda_sets import End, empty_store, index_of, reconcile


def random_heights(chance, count):
    authors = [chance.randbytes(32) for _ in range(1 + count // 5)]
    return {chance.choice(authors) + n.to_bytes(8): chance.randint(1, 9) for n in range(count)}


def items_of(heights):
    return [item_of(*pair) for pair in heights.items()]


def owed(ours, theirs):
    return {
        log: (theirs.get(log, 0) + 1, seq) for log, seq in ours.items() if seq > theirs.get(log, 0)
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_stored_index_agrees_with_a_sorted_list_as_logs_appear_and_grow_p13_r1(seed, monkeypatch):
    monkeypatch.setattr(tree, "FANOUT", 4)
    chance, store, head, heights = random.Random(seed), empty_store(), TreeHead(), {}
    logs = list(random_heights(chance, 300))
    for _ in range(30):
        index = Tree(store, b"x", head, lift=lift)
        for log in chance.choices(logs, k=20):
            heights[log] = heights.get(log, 0) + 1
            index.put(item_of(log, heights[log]))
        index.flush()
        index, model = Tree(store, b"x", head, lift=lift), sorted(items_of(heights))
        assert list(index.scan(ZERO, END)) == [index.at(n) for n in range(len(index))] == model
        lower, upper = (item_of(chance.choice(logs), chance.randrange(4)) for _ in range(2))
        inside = [item for item in model if lower <= item < upper]
        if lower >= upper:
            inside = [item for item in model if item >= lower] + [x for x in model if x < upper]
        own = SyncRange([index])
        assert list(own.items(lower, upper)) == inside
        assert own.measure(lower, upper) == (len(inside), sum(map(lift, inside)) % MODULUS)
        assert all(own.height(log) == heights.get(log, 0) for log in logs)
    assert head.depth > 2


@pytest.mark.parametrize("seed", range(60))
def test_random_sets_over_any_number_of_schemas_find_exactly_their_difference_r7_r10(seed):
    chance = random.Random(seed)
    shared = random_heights(chance, chance.choice([0, 1, 20, 300, 1500]))
    sides = []
    for _ in range(2):
        change = chance.choice([0, 0.01, 0.3, 1])
        side = {
            log: chance.randrange(9) if chance.random() < change else seq
            for log, seq in shared.items()
        }
        sides.append({log: seq for log, seq in side.items() if seq})
    a, b = (End(items_of(side), chance.choice([1, 2, 7])) for side in sides)
    assert len(reconcile(a, b)) <= 8
    assert (a.sends(), b.sends()) == (owed(*sides), owed(*reversed(sides)))


def test_a_bound_between_two_heights_of_one_log_does_not_resend_it_from_the_start_r10():
    logs = [bytes([number]) * LOG_BYTES for number in range(1, 41)]
    ahead, behind = End([item_of(log, 5) for log in logs]), End([item_of(log, 3) for log in logs])
    flights = reconcile(behind, ahead)
    bounds = [each.upper for each in flights[1] if isinstance(each, messages.Fingerprint)]
    assert {seq_of(bound) for bound in bounds[:-1]} == {5}
    assert ahead.sends() == dict.fromkeys(logs, (4, 5))


def test_a_skipped_answer_to_a_listing_counts_as_an_empty_one_d9():
    log = bytes([1]) * LOG_BYTES
    end = End([item_of(log, 2)])
    start, stop = messages.LowerBound(0, ZERO), messages.Terminal(0)
    end.answer([start, messages.Fingerprint(0, 1, ZERO), stop])
    end.answer([start, stop])
    assert end.finished and end.sends() == {log: (1, 2)}


def test_uneven_schemas_are_still_cut_into_parts_of_about_one_size():
    items = sorted(items_of(random_heights(random.Random(0), 4000)))
    own = SyncRange([index_of(items[:3900]), index_of(items[3900:3990]), index_of(items[3990:])])
    bounds = [ZERO, *own.dividers(ZERO, ZERO, 16), ZERO]
    sizes = [own.measure(*bounds[at : at + 2])[0] for at in range(len(bounds) - 1)]
    assert sum(sizes) == 4000 and len(sizes) <= 16 and max(sizes) <= 500


def test_equal_sets_take_two_flights_since_a_finished_end_gets_no_answer_r8():
    items = [item_of(bytes([number]) * 40, 1) for number in range(1, 100)]
    flights = reconcile(End(items), End(items))
    assert [[type(each).__name__ for each in flight] for flight in flights] == [
        ["LowerBound", "Fingerprint", "Terminal"],
        ["LowerBound", "Done", "Terminal"],
    ]
