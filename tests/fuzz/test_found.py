"""Every input that once broke a parser, and a few cuts of each sample, are refused cleanly."""

import pytest

from fuzz.targets import FOUND, targets
from peerloom.schemas.errors import PeerloomError

TARGETS = targets()
MOST_CASES = 60


def crashes(case, payload):
    try:
        case.run(payload)
    except PeerloomError:
        return None
    except Exception as error:
        return error


@pytest.mark.parametrize("name", TARGETS)
def test_cut_samples_and_what_the_fuzzer_found_break_nothing(name):
    some = TARGETS[name][:: 1 + len(TARGETS[name]) // MOST_CASES]
    trials = [(case, case.sample[: len(case.sample) * n // 5]) for case in some for n in range(6)]
    found = [path.read_bytes() for path in sorted(FOUND.glob(f"{name}/*"))]
    trials += [(case, payload) for case in TARGETS[name] for payload in found]
    assert [error for trial in trials if (error := crashes(*trial))] == []


def test_the_targets_cover_every_protocol():
    assert TARGETS.keys() >= {"commands", "envelope", "ebt", "sds", "panda", "swarm"}
