"""A seeded slice of the calibration: one problem of each family converges, and is as accurate as its verdict says."""

import pytest

from benchmarks.calibration.trials import FAMILIES, family_of, run

FIRST = 2 * len(FAMILIES)


@pytest.mark.parametrize("index", range(FIRST, FIRST + len(FAMILIES)), ids=lambda index: family_of(index).__name__)
def test_a_drawn_problem_converges_within_twice_its_tolerance(index):
    trial = run(index, time_limit=300)
    assert trial.status == "converged", str(trial)
    assert not trial.is_wrong, str(trial)
