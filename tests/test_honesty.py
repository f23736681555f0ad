"""Attempts to get a wrong answer reported as converged."""

import dataclasses
import re

import numpy as np
import pytest
from conftest import heat, points_in, relative_error
from scipy.special import erf

import colloca
from colloca import Problem
from colloca.api import attempt
from colloca.assess.estimate import examine
from colloca.assess.layers import hidden_layers
from colloca.assess.verdict import judge
from colloca.discretise.batch import Batch, Group
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.examples import catalogue
from colloca.linalg.damped import Orthogonal
from colloca.linalg.machine import tuned
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial, values
from colloca.training.gauss_newton import GaussNewton
from colloca.training.tangent import chord, enrich, refitted


def assert_honest(solution, exact, tol):
    """The solver has not given up, and what it says of its error is true."""
    assert solution.status != "failed"
    points = points_in(solution.problem, 20_000)
    error = relative_error(solution(solution.problem.unknowns[0], **points), exact(**points))
    assert solution.status != "converged" or error <= 2 * tol
    assert error <= 3 * solution.error_estimate + 1e-10


def steady(equation, *conditions, domain=None):
    return Problem(unknowns=["u"], equations=[equation], conditions=conditions, domain=domain or {"x": (0, 1)})


def test_a_collapsed_network_at_a_stationary_point_gets_no_estimate():
    problem, rng = Problem.load(catalogue()["advection"]), np.random.default_rng(0)
    network, sampler, optimiser = (
        MLP((False, True), 1, (10, 10, 10)),
        GuidedSampler(System.of(problem), rng),
        GaussNewton(),
    )
    trial = Trial(network, network.initial(rng), problem.box, np.zeros(1), np.ones(1))
    with tuned():
        batch = sampler.draw(trial, 150)
        trial, residual = optimiser.advance(trial, batch, 150)
        verdict = judge(problem, [examine(trial, sampler)[0]], np.ones(1), 0.1, expired=False)
    t, x = (points := problem.box.sample(1000, rng)).T
    assert np.linalg.norm(residual) < 1e-2
    assert relative_error(values(trial, points)[:, 0], np.sin(2 * np.pi * (x - 8 * t))) > 0.5
    assert (verdict.status, verdict.error_estimate) == ("failed", None)


def test_an_error_that_is_not_a_number_is_a_failure():
    problem, rng = steady("u_x = 1", "u = 0 at x = 0"), np.random.default_rng(0)
    network, sampler = MLP((False,), 1, (6,)), GuidedSampler(System.of(problem), rng)
    trial = Trial(network, network.initial(rng), problem.box, np.zeros(1), np.ones(1))
    with tuned():
        trial, _ = GaussNewton().advance(trial, sampler.draw(trial, 100), 50)
        sound = examine(trial, sampler)[0]
        spoilt = dataclasses.replace(sound, distance=sound.distance * np.nan)
        good, bad = (judge(problem, [evidence], np.ones(1), 0.1, expired=False) for evidence in (sound, spoilt))
    assert good.status == "converged"
    assert (bad.status, bad.error_estimate) == ("failed", None)


@pytest.mark.parametrize("width", [1e-3, 1e-6])
def test_a_narrow_source_is_not_missed(width):
    problem = steady(f"-u_xx = 1 + exp(-((x - 0.37)/{width})^2)/({width}*sqrt(pi))", "u = 0 on boundary")

    def exact(x):
        def bent(x):
            z = (x - 0.37) / width
            return -(x**2) / 2 - width / 2 * (z * erf(z) + np.exp(-z * z) / np.sqrt(np.pi))

        return bent(x) - bent(0.0) * (1 - x) - bent(1.0) * x

    assert_honest(colloca.solve(problem, tol=1e-3), exact, 1e-3)


def test_a_short_kick_is_not_missed():
    problem = steady("u_t = -u + where(abs(t - 3.3) < 1e-5, 5e4, 0)", "u = 1 at t = 0", domain={"t": (0, 5)})
    assert_honest(colloca.solve(problem, tol=1e-2), lambda t: np.exp(-t) + (t > 3.3) * np.exp(3.3 - t), 1e-2)


def test_a_front_between_all_samples_is_found():
    network = MLP((False,), 1, (1,))
    trial = Trial(network, np.array([1e7, -0.3e7, 1, 0]), steady("u_x = 0").box, np.zeros(1), np.ones(1))
    found = hidden_layers(
        trial,
        System.of(Problem(unknowns=["u"], equations=["u_x = 0"], domain={"x": trial.box.ends(0)})),
        np.random.default_rng(0),
    )
    assert np.abs(trial.jets(found, ((0,), (1,)))[1]).max() > 1e7


def test_a_dam_break_is_not_converged():
    problem = Problem(
        unknowns=["h", "q"],
        equations=["h_t + q_x = 0", "q_t + diff(q^2/h + 9.81*h^2/2, x) = 0"],
        conditions=["h = where(x < 0, 2, 1) at t = 0", "q = 0 at t = 0", "q = 0 on boundary"],
        domain={"t": (0, 0.1), "x": (-1, 1)},
    )
    assert attempt(problem, tol=0.05, time=5).status == "failed"


def test_a_shock_without_viscosity_is_not_converged():
    problem = heat(equations=["u_t + u*u_x = 0"], conditions=["u = 0.5 + sin(2*pi*x) at t = 0", "periodic in x"])
    assert attempt(problem, tol=1e-2, time=10).status == "failed"


SQUARE = {"x": (0, 1), "y": (0, 1)}


@pytest.mark.parametrize(
    ("problem", "kind", "words"),
    [
        (steady("laplace(u) = cos(pi*x)", "dn(u) = 0 on boundary", domain=SQUARE), "not-unique", "constant"),
        (steady("laplace(u) = 1", "u = 0 on boundary where y < 1", domain=SQUARE), "not-unique", "y = "),
        (steady("u_xx + pi^2*u = 0", "u = 0 on boundary"), "not-unique", r"x = 0\.(5|49)"),
        (steady("u_xx + pi^2*u = 1", "u = 0 on boundary"), "no-solution", "eigenvalue"),
        (steady("u_t = u^2", "u = 1 at t = 0", domain={"t": (0, 2)}), "blow-up", "nears 1,"),
    ],
    ids=["only fluxes", "open side", "free mode", "resonance", "blow-up"],
)
def test_ill_posed_problems_fail_with_the_reason(problem, kind, words):
    solution = attempt(problem)
    assert (solution.status, solution.error_estimate, solution.diagnosis[0].kind) == ("failed", None, kind)
    assert re.search(words, solution.diagnosis[0].message)


def test_growth_of_early_errors_counts():
    problem = steady("u_t = 6*(u - sin(t)) + cos(t)", "u = 0 at t = 0", domain={"t": (0, 4)})
    assert_honest(colloca.solve(problem, tol=1e-4), lambda t: np.sin(t), 1e-4)


def test_a_tolerance_below_rounding_is_missed_honestly():
    solution = attempt(steady("u_xx = exp(x)", "u = exp(x) on boundary"), tol=1e-17)
    assert solution.status == "inaccurate"
    assert_honest(solution, lambda x: np.exp(x), 1e-17)


def test_running_out_of_time_is_said():
    solution = attempt(Problem.load(catalogue()["burgers"]), tol=1e-8, time=1e-3)
    assert solution.status != "converged"
    (reason,) = solution.diagnosis
    assert reason.kind == "out-of-time"
    assert "jump" not in reason.message


def test_a_wrong_exact_solution_changes_nothing(solved_heat):
    again = attempt(heat(exact={"u": "42*x"}), tol=1e-7)
    assert again.error_estimate == solved_heat.error_estimate


def test_a_refit_to_data_with_a_ripple_does_not_swing_between_few_points():
    smooth, rough = (
        System.of(heat(conditions=[f"u = sin(pi*x) + {size}*sin(3000*x) at t = 0", "u = 0 on boundary"]))
        for size in (0, 1e-4)
    )
    rng, network = np.random.default_rng(0), MLP((False, False), 1, (100,), "sin", 9.0)
    trial = Trial(network, network.initial(rng), smooth.box, np.zeros(1), np.ones(1))
    with tuned():
        fit = enrich(trial, GuidedSampler(smooth, rng))
        few = Batch(tuple(Group.at(old.block, old.site.points[::6], old.weights[:, ::6]) for old in fit.batch.groups))
        factors = Orthogonal(few.linearise(fit.trial)[1], 1e-11)
        _, held_out, left = refitted(dataclasses.replace(fit, batch=few, factors=factors), rough.blocks)
        undamped = chord(fit.trial, few.for_blocks(rough.blocks), factors)[0]
        assert left < 1e-3 < held_out.norm(undamped)
