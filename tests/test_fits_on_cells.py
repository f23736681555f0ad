"""The reduced-space method against classical least squares around exact solutions."""

import numpy as np
import pytest
from conftest import relative_error
from scipy.optimize import curve_fit

import colloca
from colloca import Problem
from colloca.api import attempt
from colloca.training.reduced import LeastSquares, Part, most_evident


def noise(count, sigma):
    return sigma * np.random.default_rng(0).standard_normal(count)


def assert_classical(problem, model, x, readings, guess, tol):
    solution = colloca.solve(problem, tol=tol)
    best, covariance = curve_fit(model, x, readings, guess, xtol=1e-14, ftol=1e-14)
    found = solution.report["inferred"].values()
    assert "cells" in solution.report
    assert [entry["value"] for entry in found] == pytest.approx(best, tol)
    assert [entry["stderr"] for entry in found] == pytest.approx(np.sqrt(np.diag(covariance)), 1e-2)
    return solution


def test_a_step_within_a_radius_is_the_damped_one():
    rng = np.random.default_rng(0)
    jacobian, residual = rng.standard_normal((9, 3)) * [1, 1e-3, 10], rng.standard_normal(9)
    every = np.ones(3, bool)
    step = LeastSquares([Part.of(residual, jacobian)], np.ones(1), every, 1e-12).step_within(0.5, every)
    damping = -jacobian.T @ (residual + jacobian @ step) / step
    assert np.linalg.norm(step) == pytest.approx(0.5)
    assert damping == pytest.approx(damping[0], 1e-4)


def test_the_evidence_gives_each_series_its_noise():
    rng = np.random.default_rng(0)
    parts = [Part.of(sigma * rng.standard_normal(4000), rng.standard_normal((4000, 2))) for sigma in (0.1, 3)]
    assert most_evident(parts, np.full(2, 0.5), np.zeros(2), np.ones(2, bool), 1e-12, 2) == pytest.approx(
        [0.1, 3], 0.05
    )


def test_a_constant_in_a_condition_on_a_shape():
    def model(r, h, source):
        return source * ((1 - r**2) / 4 + 1 / (2 * h))

    points = np.random.default_rng(1).uniform(-0.7, 0.7, (50, 2))
    r = np.hypot(*points.T)
    readings = model(r, 4, 3) + noise(50, 0.01)
    problem = Problem(
        unknowns=["u"],
        equations=["-laplace(u) = q"],
        conditions=["-dn(u) = h*u on boundary"],
        domain={"shape": "disk([0, 0], 1)"},
        infer={"h": {"guess": 100, "min": 0}, "q": {"guess": 1}},
        data=[{"values": {"x": points[:, 0], "y": points[:, 1], "u": readings}}],
        outputs={"loss": "integral(h*u, boundary)"},
    )
    solution = assert_classical(problem, model, r, readings, [4, 3], 1e-5)
    assert solution.outputs["loss"].value == pytest.approx(np.pi * solution.report["inferred"]["q"]["value"], 1e-5)


def test_a_nonlinear_steady_problem():
    def model(x, k):
        return 1 / (1 + np.sqrt(k / 6) * x) ** 2

    x = np.linspace(0.05, 1, 30)
    readings = model(x, 50) + noise(30, 0.005)
    problem = Problem(
        unknowns=["u"],
        equations=["u_xx = k*u^2"],
        conditions=["u = 1 at x = 0", "u = 1/(1 + sqrt(k/6))^2 at x = 1"],
        domain={"x": (0, 1)},
        infer={"k": {"guess": 1, "min": 0}},
        data=[{"values": {"x": x, "u": readings}}],
    )
    assert_classical(problem, model, x, readings, [50], 1e-6)


def test_a_wave_speed_with_a_constant_in_the_initial_velocity():
    def model(t, c, v):
        return np.cos(np.pi * c * t) + v * np.sin(np.pi * c * t) / (np.pi * c)

    t = np.linspace(0.05, 2, 40)
    readings = model(t, 1.2, 2) + noise(40, 0.02)
    problem = Problem(
        unknowns=["u"],
        equations=["u_tt = c^2*u_xx"],
        conditions=["u = sin(pi*x) at t = 0", "u_t = v*sin(pi*x) at t = 0", "u = 0 on boundary"],
        domain={"t": (0, 2), "x": (0, 1)},
        infer={"c": {"guess": 1, "min": 0}, "v": {"guess": 0}},
        data=[{"values": {"t": t, "u": readings}, "at": {"x": 0.5}}],
    )
    assert_classical(problem, model, t, readings, [1.2, 2], 1e-4)


def test_a_control_in_the_plane():
    problem = Problem(
        unknowns=["u"],
        equations=["-laplace(u) = f"],
        conditions=["u = 0 on boundary"],
        domain={"shape": "disk([0, 0], 1)"},
        infer={"f": {"of": ["x", "y"], "guess": 0}},
        minimize="integral((u - (1 - x^2 - y^2)*(3 - x^2 - y^2) - 0.64)^2 + 0.01*f^2)",
    )
    solution, x = colloca.solve(problem, tol=1e-3), np.linspace(-1, 1, 50)
    assert "cells" in solution.report
    assert relative_error(solution("f", x=x, y=0), 16 * (1 - x**2)) < 1e-3


@pytest.mark.parametrize(("rate", "status"), [(1, "converged"), (3, "failed")])
def test_readings_that_are_only_compared(rate, status):
    t = np.linspace(0, 2, 30)
    data = [{"values": {"t": t, "u": np.exp(-rate * t) + noise(30, 0.01)}, "sigma": 0.01}]
    keys = dict(unknowns=["u"], equations=["u_t = -u"], conditions=["u = 1 at t = 0"], domain={"t": (0, 2)})
    solution = attempt(Problem(**keys, data=data))
    assert (solution.status, solution.report["data"][0]["count"]) == (status, 30)
    assert solution(t=2) == pytest.approx(np.exp(-2), 1e-4)


def test_readings_stand_in_for_the_boundary_values():
    x, y = np.random.default_rng(1).uniform(0, 1, (2, 300))
    exact = np.exp(x) * np.sin(y)
    data = [{"values": {"x": x, "y": y, "u": exact + noise(300, 0.01)}}]
    problem = Problem(unknowns=["u"], equations=["laplace(u) = 0"], domain={"x": (0, 1), "y": (0, 1)}, data=data)
    solution = colloca.solve(problem, tol=1e-2)
    assert "cells" in solution.report
    assert relative_error(solution(x=x, y=y), exact) < 5e-3
    assert 0 < solution("stderr(u)", x=0.5, y=0.5) < 2e-3


def test_a_flux_that_varies_in_time():
    t = np.linspace(0.01, 1, 100)
    problem = Problem(
        unknowns=["u"],
        equations=["u_t = u_xx"],
        conditions=["u = cosh(x) at t = 0", "u_x = 0 at x = 0", "u_x = q at x = 1"],
        domain={"t": (0, 1), "x": (0, 1)},
        infer={"q": {"of": ["t"], "guess": 1}},
        data=[{"values": {"t": t, "u": np.exp(t) * np.cosh(0.8) + noise(100, 1e-3)}, "at": {"x": 0.8}}],
    )
    solution = colloca.solve(problem, tol=1e-2)
    assert "cells" in solution.report
    assert relative_error(solution("q", t=t, x=1), np.exp(t) * np.sinh(1)) < 0.02


def test_the_speed_of_a_front():
    problem = Problem(
        unknowns={"u": ["t", "x"], "s": ["t"]},
        equations=["u_xx = 0", "s_t = -k*value(u_x, x = s)"],
        conditions=["u = 1 at x = 0", "u = 0 at x = s", "s = 1 at t = 0"],
        domain={"t": (0, 2), "x": (0, "s")},
        infer={"k": {"guess": 1}},
        data=[{"values": {"t": [1, 2], "s": [5**0.5, 3]}, "sigma": 0}],
    )
    assert colloca.solve(problem).report["inferred"]["k"]["value"] == pytest.approx(2, 1e-4)
