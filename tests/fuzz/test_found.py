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


@pytest.mark.parametrize("path", sorted(FOUND.glob("*/*")), ids=lambda path: path.name)
def test_what_the_fuzzer_found_breaks_nothing(path):
    errors = [crashes(case, path.read_bytes()) for case in TARGETS[path.parent.name]]
    assert list(filter(None, errors)) == []


@pytest.mark.parametrize("name", TARGETS)
def test_a_sample_that_is_cut_short_breaks_nothing(name):
    cases = TARGETS[name][:: 1 + len(TARGETS[name]) // MOST_CASES]
    cuts = [(case, len(case.sample) * fifths // 5) for case in cases for fifths in range(6)]
    assert list(filter(None, (crashes(case, case.sample[:end]) for case, end in cuts))) == []


def test_the_targets_cover_every_protocol():
    assert TARGETS.keys() >= {"commands", "envelope", "ebt", "sds", "panda", "swarm"}
