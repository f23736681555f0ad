"""The trained network behind whatever cells do not take: its damping, its remedies, its checkpoints and its honesty."""

import math

import numpy as np
import pytest
from conftest import relative_error

import colloca
from colloca.api import attempt
from colloca.networks.mlp import MLP
from colloca.training.damping import Attempt, search_damping


@pytest.fixture(autouse=True)
def no_families_on_cells(monkeypatch):
    """One coordinate and one parameter then stand in for the larger families, which take far longer."""
    monkeypatch.setattr("colloca.discretise.formulation.MOST_AXES", 1)


def family(equation, conditions, parameter):
    return colloca.Problem(
        unknowns=["u"], equations=[equation], conditions=conditions, domain={"x": (0, 1)}, parameters={"a": parameter}
    )


def members(parameter):
    rng = np.random.default_rng(0)
    return rng.random(2000), rng.uniform(*parameter, 2000)


def decided(solution, words):
    return any(words in decision for decision in solution.report["decisions"])


@pytest.mark.parametrize(
    ("residuals", "targets", "chosen", "tried"),
    [
        ([5, 0.5, 0.1], [1, 1, 1], 1, 2),  # the first that is good enough
        ([5, 3, 4], [1, 1, 1], 1, 3),  # the best, when none is
        ([math.nan, 3, 4], [1, 1, 1], 1, 3),
        ([2, 9, 0.1], [1, 3, 1], 0, 2),  # an earlier attempt meets a later target
    ],
)
def test_the_damping_search_keeps_the_best_attempt_and_stops_early(residuals, targets, chosen, tried):
    seen = []

    def with_damping(damping):
        seen.append(damping)
        return Attempt(damping, residuals[damping], targets[damping])

    assert search_damping(with_damping, range(3)).result == chosen
    assert len(seen) == tried


def test_faster_waves_leave_the_function_as_it_was():
    rng = np.random.default_rng(0)
    network = MLP((False, True), 2, (10,), "sin", 3.0)
    weights = network.initial(rng)
    faster, grown = network.with_waves(weights, np.array([80.0, 2.0]), 30, rng)
    points = rng.uniform(-1, 1, (50, 2))
    assert faster.jets(grown, points, ((0, 0),)) == pytest.approx(network.jets(weights, points, ((0, 0),)), abs=1e-4)
    assert 40 < np.abs(faster.layers(grown)[0][0][0]).max() <= 80


def test_a_fast_source_gets_faster_waves():
    problem = family("u_xx = -a*70^2*sin(70*x)", ["u = a*sin(70*x) on boundary"], (1, 2))
    solution = colloca.solve(problem, tol=1e-3)
    x, a = members((1, 2))
    assert decided(solution, "added faster waves")
    assert relative_error(solution(x=x, a=a), a * np.sin(70 * x)) < 1e-3


def test_a_tighter_tolerance_goes_on_from_the_saved_networks(tmp_path):
    problem = family("u*u_x = a*u_xx", ["u = 0 at x = 0", "u = -tanh(1/(2*a)) at x = 1"], (0.04, 0.06))
    colloca.solve(problem, tol=1e-2).save(tmp_path / "run")
    solution = colloca.resume(tmp_path / "run", tol=1e-7)
    x, a = members((0.04, 0.06))
    assert solution.status == "converged"
    assert decided(solution, "trained one network")
    assert relative_error(solution(x=x, a=a), -np.tanh(x / (2 * a))) < 1e-7


def test_a_layer_that_the_network_cannot_follow_is_not_called_converged():
    solution = attempt(family("u_x - a*u_xx = 1", ["u = 0 on boundary"], (1e-6, 3e-6)), tol=1e-2, time=3)
    assert solution.status != "converged"
