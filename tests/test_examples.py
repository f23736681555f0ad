"""The examples from real work give their published figures, and the tutorial gives the figure that it prints."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from colloca import Problem, solve
from colloca.examples import catalogue


def example(name, **definitions):
    return Problem.load(catalogue()[name]).with_definitions(definitions)


def test_the_elliptic_membrane_has_the_stress_of_nafems():
    stress = solve(example("nafems-le1"), tol=1e-3).outputs["stress_at_d"]
    assert stress.value == pytest.approx(92.7, abs=0.05 + stress.error)


@pytest.mark.parametrize(("rayleigh", "published"), [(1e3, 1.118), (1e4, 2.243)])
def test_the_cavity_has_the_nusselt_number_of_de_vahl_davis(rayleigh, published):
    solution = solve(example("convection", Ra=rayleigh), tol=1e-3)
    assert solution.outputs["nusselt"].value == pytest.approx(published, rel=1e-3)


def test_the_clamped_plate_has_the_frequencies_of_leissa():
    side, thickness, density = 0.5, 0.003, 7850
    rigidity = 210e9 * thickness**3 / (12 * (1 - 0.3**2))
    solution = solve(example("plate-modes"), tol=1e-3)
    frequencies = np.array([solution.mode(number)("f", x=0, y=0) for number in (1, 2, 3, 4)])
    parameters = 2 * np.pi * frequencies * side**2 * np.sqrt(density * thickness / rigidity)
    assert parameters == pytest.approx([35.99, 73.41, 73.41, 108.27], rel=1e-3)


def test_the_tutorial_prints_its_own_peak_and_carries_its_load():
    page = (Path(__file__).parents[1] / "docs" / "part.md").read_text(encoding="utf-8")
    entries = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    printed, error = map(float, re.search(r"peak = (\S+) ± (\S+) MPa", page).groups())
    outputs = solve(Problem(**entries), tol=1e-3).outputs
    assert outputs["peak"].value == pytest.approx(printed, abs=error + outputs["peak"].error)
    assert outputs["carried"].value == pytest.approx(10, rel=1e-3)
