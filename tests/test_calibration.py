"""A seeded slice of the calibration, with one problem of each family."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.calibration.trials import FAMILIES, run


def test_drawn_problems_converge_and_none_is_wrong():
    trials = [run(index, time_limit=120) for index in range(len(FAMILIES))]
    assert [str(trial) for trial in trials if trial.is_wrong] == []
    misses = [str(trial) for trial in trials if trial.status != "converged"]
    assert len(misses) <= len(trials) // 10, misses
