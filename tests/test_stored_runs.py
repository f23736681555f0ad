"""Stored runs give the values that they gave when they were made.

Each values.csv under stored/ was written by Colloca 0.1, from the run beside it.
"""

import dataclasses
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import heat

import colloca
from colloca.results import records, storage

STORED = Path(__file__).parent / "stored"
RUNS = sorted(path.parent.name for path in STORED.glob("*/values.csv"))


def assert_gives_its_values(solution, name):
    heading, *rows = (STORED / name / "values.csv").read_text().splitlines()
    table = np.loadtxt(rows, delimiter=",")
    count = len(solution.problem.coordinates)
    found = solution.evaluate(heading.split(",")[count:], table[:, :count])
    for column, expected in zip(found, table.T[count:], strict=True):
        assert column == pytest.approx(expected, rel=0, abs=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_values_and_does_so_when_saved_again(name, tmp_path):
    solution = colloca.load(STORED / name)
    assert_gives_its_values(solution, name)
    solution.save(tmp_path)
    assert_gives_its_values(colloca.load(tmp_path), name)


def test_resuming_format_1_never_loses_its_solution(tmp_path):
    shutil.copytree(STORED / "format-1-corner", tmp_path / "run")
    before = colloca.load(tmp_path / "run")
    with pytest.raises(colloca.NotConverged):
        colloca.resume(tmp_path / "run", tol=1e-12, time=1e-3)
    assert colloca.load(tmp_path / "run").error_estimate <= before.error_estimate


def test_a_state_of_another_version_is_solved_anew(tmp_path, monkeypatch):
    colloca.solve(heat(), tol=1e-2, output=tmp_path)
    monkeypatch.setattr(storage, "STATE_VERSION", storage.STATE_VERSION + 1)
    assert colloca.load(tmp_path).unfinished["state"] is None
    solution = colloca.resume(tmp_path, tol=1e-7)
    assert solution(t=1, x=0.5) == pytest.approx(np.exp(-0.1 * np.pi**2), abs=1e-6)


def test_the_reference_and_the_modes_are_kept(tmp_path):
    first = storage.load(STORED / "format-1-clash")
    other = storage.load(STORED / "format-1-periodic").field
    storage.save(tmp_path, first._replace(reference=other, modes=((other, None), (first.field, other))))
    again = storage.load(tmp_path)
    point, plan = np.array([[0.5, 0.3]]), ((0, 0),)
    found = [field.jets(point, plan) for field in (again.reference, again.modes[0][0], *again.modes[1])]
    assert found == [field.jets(point, plan) for field in (other, other, first.field, other)]
    assert again.modes[0][1] is None


@pytest.mark.parametrize("name", records.KINDS)
def test_each_kind_names_attributes_of_its_class(name):
    kind = records.KINDS[name]
    stored_class = pkgutil.resolve_name(f"colloca.{kind.location}")
    names = getattr(stored_class, "_fields", None) or [field.name for field in dataclasses.fields(stored_class)]
    assert set(kind.attributes.values()) <= set(names)
