"""What a march and its reference could both miss: things between the stages, below the allowance, or left open."""

import numpy as np
import pytest
from conftest import points_in, relative_error
from scipy.integrate import solve_ivp
from scipy.special import dawsn, exp1

import colloca
from colloca import Problem
from colloca.api import attempt

STRIP = {"t": (0, 1), "x": (0, 1)}


def scalar(equation, conditions, domain, **keys):
    return Problem(unknowns="u", equations=equation, conditions=conditions, domain=domain, **keys)


def error_of(solution, exact):
    points = points_in(solution.problem)
    return relative_error(solution("u", **points), exact(**points))


def test_a_jump_in_the_rate_is_in_the_estimate():
    problem = scalar("u_t = where(u < 1, 1, 0.01)", "u = 0 at t = 0", {"t": (0, 50)})
    solution = colloca.solve(problem, tol=1e-5)
    assert error_of(solution, lambda t: np.minimum(t, 0.99 + 0.01 * t)) <= 2 * solution.error_estimate


def test_a_tiny_flutter_grows():
    problem = scalar("u_tt - 4*u_t = -1e4*(u - t) - 4", ["u = 1e-8 at t = 0", "u_t = 1 at t = 0"], {"t": (0, 10)})
    omega = np.sqrt(9996)

    def exact(t):
        return t + 1e-8 * np.exp(2 * t) * (np.cos(omega * t) - 2 / omega * np.sin(omega * t))

    assert error_of(colloca.solve(problem, tol=1e-3), exact) < 1e-3


def test_a_fast_start_shows_in_the_rate():
    problem = scalar("u_t = 1e6*(t - u)", "u = 1e-5 at t = 0", {"t": (0, 1)}, outputs={"least": "minimum(u_t)"})
    assert colloca.solve(problem, tol=1e-3).outputs["least"].value == pytest.approx(-10, rel=1e-3)


def test_a_pattern_grows_from_a_tiny_seed():
    problem = scalar(
        "u_t = -40*u_xx/k^2 - 20*u_xxxx/k^4 + 1",
        ["u = 1e-8*sin(k*x) at t = 0", "periodic in x"],
        STRIP,
        define={"k": "60*pi"},
    )
    solution = colloca.solve(problem, tol=1e-2)
    assert error_of(solution, lambda t, x: t + 1e-8 * np.exp(20 * t) * np.sin(60 * np.pi * x)) < 1e-2


def test_a_mode_that_sinks_below_rounding_and_returns_is_a_miss():
    problem = scalar(
        "u_t = u_xx + (4*pi^2 + 100*(t - 1))*(u - integral(u))",
        ["u = 1 + cos(2*pi*x) at t = 0", "periodic in x"],
        {"t": (0, 2), "x": (0, 1)},
    )
    solution = attempt(problem, tol=1e-2)
    assert solution.status != "converged"
    assert solution(t=0.02, x=0) == pytest.approx(1 + np.exp(50 * 0.02**2 - 2), rel=1e-3)


@pytest.mark.parametrize(
    ("equation", "conditions"),
    [("u_t = u_xx", ["u = x^2 at t = 0", "u = 2*t at x = 0"]), ("u_t + u_x = 0", ["u = sin(x) at t = 0"])],
)
def test_a_missing_boundary_condition_is_named(equation, conditions):
    assert [each.kind for each in attempt(scalar(equation, conditions, STRIP)).diagnosis] == ["not-unique"]


def test_an_expansion_shock_opens_into_a_fan():
    conditions = ["u = sign(x - 0.5) at t = 0", "u = sign(x - 0.5) on boundary"]
    solution = colloca.solve(scalar("u_t + u*u_x = 0", conditions, {"t": (0, 0.4), "x": (0, 1)}), tol=2e-2)
    assert error_of(solution, lambda t, x: np.clip((x - 0.5) / t, -1, 1)) < 2e-2


def test_a_system_at_rest_meets_a_late_pulse():
    problem = scalar("u_t = exp(-((t - 6.5)/1e-4)^2)/1e-4 - u", "u = 0 at t = 0", {"t": (0, 12)})
    assert colloca.solve(problem)(t=8) == pytest.approx(np.sqrt(np.pi) * np.exp(-1.5), rel=1e-3)


def test_a_diode_closes():
    problem = scalar("u_t = 1e-6*(exp((9*sin(2*pi*t) - u)/0.05) - 1) - 0.3*u", "u = 0 at t = 0", {"t": (0, 3)})

    def rate(t, u):
        return 1e-6 * np.expm1(np.minimum((9 * np.sin(2 * np.pi * t) - u) / 0.05, 100)) - 0.3 * u

    oracle = solve_ivp(rate, (0, 3), [0], "LSODA", dense_output=True, rtol=1e-9, atol=1e-10, max_step=0.01).sol
    assert error_of(colloca.solve(problem), lambda t: oracle(t)[0]) < 1e-4


def test_a_flux_that_starts_at_a_tiny_well():
    """Against Theis's solution."""
    conditions = ["u = 0 at t = 0", "r*u_r = 1 at r = 0.2", "u = 0 at r = 20000"]
    problem = scalar("u_t = 1800*(u_rr + u_r/r)", conditions, {"t": (0, 850), "r": (0.2, 2e4)})
    assert error_of(colloca.solve(problem), lambda t, r: -exp1(r**2 / (7200 * t)) / 2) < 1e-4


def test_every_member_of_a_family_has_its_layer():
    problem = scalar("u_x - e*u_xx = 1", "u = 0 on boundary", {"x": (0, 1)}, parameters={"e": (1e-3, 3e-3)})
    solution = colloca.solve(problem, tol=1e-3)
    x = np.linspace(0, 1, 5001)
    for e in 1e-3, 3e-3:
        assert relative_error(solution(x=x, e=e), x - np.exp((x - 1) / e)) < 1e-3
    assert "worst_parameters" in solution.report


def test_a_source_with_a_pole_at_the_start():
    solution = colloca.solve(scalar("u_t = t^(-0.5) - u", "u = 0 at t = 0", {"t": (0, 1)}), tol=1e-6)
    assert error_of(solution, lambda t: 2 * dawsn(np.sqrt(t))) < solution.error_estimate
    barely_integrable = scalar("u_t = 1 + 1e-3*t^(-0.95)", "u = 0 at t = 0", {"t": (0, 1)})
    solution = attempt(barely_integrable, tol=1e-3)
    assert solution.status != "converged" or error_of(solution, lambda t: t + 0.02 * t**0.05) < 1e-3


@pytest.mark.parametrize(("width", "tol"), [(0.0984, 1e-3), (0.01, 1e-4), (0.3, 1e-7)])
def test_an_error_at_one_jump_grows_at_the_next(width, tol):
    equation = f"u_t = 1/(1 + 30.85/{width}*where(14.14 - {width} < u < 14.14 + {width}, 1, 0))"
    solution = colloca.solve(scalar(equation, "u = -10 at t = 0", {"t": (0, 127)}), tol=tol)
    times = [0, 24.14 - width, 24.14 + width + 61.7, 127]
    values = [-10, 14.14 - width, 14.14 + width, 117 - 61.7]
    assert error_of(solution, lambda t: np.interp(t, times, values)) < solution.error_estimate
