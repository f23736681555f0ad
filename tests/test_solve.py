"""Solutions against closed forms and classical solvers. Each also holds the estimate to the true error."""

import jax.numpy as jnp
import numpy as np
import pytest
from conftest import assert_solves, heat, points_in, relative_error
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import erfc, j0, jn_zeros, roots_hermite

import colloca
from colloca import Problem
from colloca.examples import catalogue


def example(name):
    return Problem.load(catalogue()[name])


def test_helmholtz():
    assert_solves(example("helmholtz"), {"u": lambda x, y: np.sin(4 * np.pi * x) * np.sin(4 * np.pi * y)}, 1e-6)


def test_advection_marches_and_is_periodic():
    solution = assert_solves(example("advection"), {"u": lambda t, x: np.sin(2 * np.pi * (x - 8 * t))}, 1e-5)
    assert solution.report["windows"] > 1
    assert solution("u_x", t=1.3, x=0) == pytest.approx(solution("u_x", t=1.3, x=1), abs=1e-6)


def test_burgers_against_cole_hopf():
    def exact(t, x, nu=0.01 / np.pi):
        nodes, weights = roots_hermite(150)
        y = x[:, None] - np.sqrt(4 * nu * t)[:, None] * nodes
        density = weights * np.exp(-np.cos(np.pi * y) / (2 * np.pi * nu))
        return -(np.sin(np.pi * y) * density).sum(axis=1) / density.sum(axis=1)

    assert_solves(example("burgers"), {"u": exact}, 1e-4)


def test_beam_in_si_units():
    solution = assert_solves(example("beam"), {"w": lambda x: -5000 * x**2 * (6 - x) ** 2 / (24 * 210e9 * 8e-6)}, 1e-8)
    assert solution("moment", x=0) == pytest.approx(-5000 * 36 / 12, rel=1e-6)


def test_kovasznay():
    rate = 20 - np.sqrt(400 + 4 * np.pi**2)
    exact = {
        "u": lambda x, y: 1 - np.exp(rate * x) * np.cos(2 * np.pi * y),
        "p": lambda x, y: (1 - np.exp(2 * rate * x)) / 2,
    }
    solution, points = colloca.solve(example("kovasznay"), tol=1e-5), points_in(example("kovasznay"))
    assert max(relative_error(solution(name, **points), exact[name](**points)) for name in exact) < 1e-5


def test_predator_prey_against_runge_kutta():
    def rates(t, y):
        return [2 * y[0] - 0.04 * y[0] * y[1], 0.02 * y[0] * y[1] - 1.06 * y[1]]

    path = solve_ivp(rates, (0, 10), [100, 15], "DOP853", rtol=1e-13, atol=1e-13, dense_output=True).sol
    assert_solves(example("predator-prey"), {"prey": lambda t: path(t)[0], "predators": lambda t: path(t)[1]}, 1e-6)


def test_bratu_takes_the_lower_branch():
    problem = Problem(
        unknowns="u", equations="u_xx + 3*exp(u) = 0", conditions="u = 0 on boundary", domain={"x": (0, 1)}
    )
    root = brentq(lambda value: value - np.sqrt(6) * np.cosh(value / 4), 0, 4.5)
    assert_solves(problem, {"u": lambda x: -2 * np.log(np.cosh((x - 0.5) * root / 2) / np.cosh(root / 4))}, 1e-6)


def test_robin_and_neumann_sides():
    problem = Problem(
        unknowns=["u"],
        equations=["laplace(u) = 0"],
        conditions=["dn(u) + 2*u = 3*g at x = 1", "dn(u) = dot(grad(g), normal) at y = 0", "u = g elsewhere"],
        domain={"x": (0, 1), "y": (0, 2)},
        define={"g": "exp(x)*sin(y)"},
    )
    assert_solves(problem, {"u": lambda x, y: np.exp(x) * np.sin(y)}, 1e-7)


def test_small_variation_on_a_large_offset():
    problem = heat(
        conditions=["u = 300 + 1e-3*sin(pi*x/2e-6) at t = 0", "u = 300 on boundary"],
        domain={"t": (0, 4e-9), "x": (0, 2e-6)},
        define={"k": 1e-4},
    )
    assert_solves(
        problem, {"u": lambda t, x: 300 + 1e-3 * np.exp(-(np.pi**2) * t / 4e-8) * np.sin(np.pi * x / 2e-6)}, 1e-5
    )


def test_axis_of_a_cylinder():
    root = jn_zeros(0, 1)[0]
    problem = Problem(
        unknowns=["u"],
        equations=[f"u_rr + u_r/r + {root}^2*u = 0"],
        conditions=["u = 1 at r = 0", "u_r = 0 at r = 0"],
        domain={"r": (0, 1)},
    )
    assert_solves(problem, {"u": lambda r: j0(root * r)}, 1e-7)


def test_conditions_at_the_final_time():
    problem = Problem(
        unknowns="y", equations="y_tt = -y", conditions=["y = 0 at t = 60", "y_t = 1 at t = 60"], domain={"t": (0, 60)}
    )
    assert_solves(problem, {"y": lambda t: np.sin(t - 60)}, 1e-6)


def test_four_coordinates():
    problem = heat(
        equations=["u_t = laplace(u)"],
        conditions=["u = g at t = 0", "u = g on boundary"],
        domain={"t": (0, 0.3), "x": (0, 1), "y": (0, 1), "z": (0, 1)},
        define={"g": "exp(-3*t)*sin(x)*cos(y)*sin(z + 1)"},
    )
    assert_solves(problem, {"u": lambda t, x, y, z: np.exp(-3 * t) * np.sin(x) * np.cos(y) * np.sin(z + 1)}, 1e-4)


def test_channel_flow_with_a_zero_field_and_partial_periodicity():
    problem = Problem(
        unknowns=["u", "v", "p"],
        equations=["grad(p) = laplace([u, v])", "u_x + v_y = 0"],
        conditions=["u, v periodic in x", "[u, v] = 0 on boundary", "p = 8 at x = 0", "p = 0 at x = 1"],
        domain={"x": (0, 1), "y": (0, 1)},
    )
    solution, points = colloca.solve(problem, tol=1e-5), points_in(problem)
    assert relative_error(solution("u", **points), 4 * points["y"] * (1 - points["y"])) < 1e-5
    assert np.abs(solution("v", **points)).max() < 1e-5


def test_a_value_on_a_periodic_face_is_held():
    problem = Problem(
        unknowns="u",
        equations="laplace(u) = -sin(x + 1)",
        conditions=["periodic in x", "dn(u) = 0 on boundary", "u = 2 + sin(1) at x = 0"],
        domain={"x": (0, "2*pi"), "y": (0, 1)},
    )
    assert_solves(problem, {"u": lambda x, y: 2 + np.sin(x + 1)}, 1e-5)


def test_constant_solution():
    solution = colloca.solve(heat(conditions=["u = 300 at t = 0", "u = 300 on boundary"]), tol=1e-6)
    assert solution(t=0.7, x=0.4) == pytest.approx(300, rel=1e-6)


def test_a_function_as_a_definition(tmp_path):
    problem = Problem(
        unknowns=["u"],
        equations=["u_xx = diff(f, x, 2)"],
        conditions=["u = f on boundary"],
        domain={"x": (0, 1)},
        define={"f": lambda x: jnp.sin(3 * x) ** 2},
    )
    assert_solves(problem, {"u": lambda x: np.sin(3 * x) ** 2}, 1e-8).save(tmp_path)
    assert colloca.load(tmp_path)(x=0.5) == pytest.approx(np.sin(1.5) ** 2)
    with pytest.raises(colloca.InputError, match="Python function"):
        colloca.load(tmp_path)("f", x=0.5)


def test_a_jump_in_boundary_values():
    problem = Problem(
        unknowns="u",
        equations="laplace(u) = 0",
        conditions=["u = 0 at y = 0 where x > 0.3", "u = pi at y = 0 where x < 0.3", "u = atan2(y, x - 0.3) elsewhere"],
        domain={"x": (0, 1), "y": (0, 2)},
    )
    solution, points = colloca.solve(problem, tol=1e-5), points_in(problem)
    assert relative_error(solution(**points), np.arctan2(points["y"], points["x"] - 0.3)) < 1e-5


def test_a_jump_in_the_source():
    problem = Problem(
        unknowns="u", equations="-u_xx = where(x < 0.3, 1, 0)", conditions="u = 0 on boundary", domain={"x": (0, 1)}
    )
    assert_solves(problem, {"u": lambda x: np.where(x < 0.3, 0.255 * x - x**2 / 2, 0.045 * (1 - x))}, 1e-7)


def test_a_suddenly_heated_end():
    problem = heat(conditions=["u = 20 at t = 0", "u = 120 at x = 0", "u = 20 at x = 1"], define={"k": 0.005})
    assert_solves(problem, {"u": lambda t, x: 20 + 100 * erfc(x / np.sqrt(0.02 * t))}, 1e-4)


def test_a_complex_soliton():
    problem = Problem(
        unknowns="h",
        complex="h",
        equations="I*h_t + h_xx/2 + abs(h)^2*h = 0",
        conditions=["h = g at t = 0", "h = g on boundary"],
        domain={"t": (0, 1), "x": (-2, 2)},
        define={"g": "sech(x)*exp(I*t/2)"},
    )
    solution = assert_solves(problem, {"im(h)": lambda t, x: np.sin(t / 2) / np.cosh(x)}, 1e-5)
    assert solution(t=1, x=0) == pytest.approx(np.exp(0.5j), abs=1e-5)


@pytest.mark.parametrize(("guess", "mode"), [(11, 1), (30, 2), (75, 3), (700, 8)])
def test_the_eigenvalue_nearest_the_guess(guess, mode):
    problem = Problem(
        unknowns="psi",
        equations="-psi_xx = E*psi",
        conditions=["psi = 0 on boundary", "integral(psi^2, x) = 1"],
        domain={"x": (0, 1)},
        infer={"E": {"guess": guess}},
    )
    solution = colloca.solve(problem, tol=1e-6)
    assert solution.report["inferred"]["E"]["value"] == pytest.approx((mode * np.pi) ** 2, rel=1e-6)
    assert abs(solution(x=0.5 / mode)) == pytest.approx(np.sqrt(2), rel=1e-5)


def test_a_guess_picks_the_branch():
    problem = Problem(
        unknowns="u",
        equations="u_xx + 3*exp(u) = 0",
        conditions="u = 0 on boundary",
        domain={"x": (0, 1)},
        guess={"u": "2.2*sin(pi*x)"},
    )
    root = brentq(lambda value: value - np.sqrt(6) * np.cosh(value / 4), 5, 10)
    assert_solves(problem, {"u": lambda x: -2 * np.log(np.cosh((x - 0.5) * root / 2) / np.cosh(root / 4))}, 1e-6)


def test_a_global_condition_fixes_the_constant():
    problem = Problem(
        unknowns="u",
        equations="laplace(u) = -pi^2*cos(pi*x)",
        conditions=["dn(u) = 0 on boundary", "integral(u) = 6"],
        domain={"x": (0, 1), "y": (0, 2)},
    )
    assert_solves(problem, {"u": lambda x, y: 3 + np.cos(np.pi * x)}, 1e-6)


def test_a_sphere_in_a_well_stirred_bath():
    problem = Problem(
        unknowns={"c": ["t", "r"], "C": ["t"]},
        coordinates="spherical",
        equations=["c_t = laplace(c)", "C_t = -C*integral(c)/(4*pi*(sin(1) - cos(1))*value(c, r = 0))"],
        conditions=["c = sin(r)/r at t = 0", "C = sin(1) at t = 0", "c = C on boundary"],
        domain={"t": (0, 1), "r": (0, 1)},
    )
    assert_solves(problem, {"c": lambda t, r: np.exp(-t) * np.sin(r) / r}, 1e-4)


def test_polar_coordinates_through_the_centre():
    problem = Problem(
        unknowns="u",
        coordinates="polar",
        equations="laplace(u) = 4",
        conditions=["u = 1 + cos(theta) + sin(3*theta) on boundary", "periodic in theta"],
        domain={"r": (0, 1), "theta": (0, "2*pi")},
    )
    assert_solves(problem, {"u": lambda r, theta: r**2 + r * np.cos(theta) + r**3 * np.sin(3 * theta)}, 1e-5)


def test_a_thin_boundary_layer():
    problem = Problem(
        unknowns="u", equations="-1e-5*u_xx + u_x = 1", conditions="u = 0 on boundary", domain={"x": (0, 1)}
    )
    x = 1 - np.geomspace(1e-7, 1, 50)
    assert colloca.solve(problem, tol=1e-6)(x=x) == pytest.approx(x - np.exp((x - 1) / 1e-5), abs=1e-5)


def test_heating_that_is_switched_on_later():
    conditions = ["u = 0 at t = 0", "u = where(t > 0.4, 1, 0) at x = 0", "u = 0 at x = 1"]
    exact = {"u": lambda t, x: erfc(x / np.sqrt(0.04 * np.maximum(t - 0.4, 1e-300)))}
    assert_solves(heat(conditions=conditions, define={"k": 0.01}), exact, 1e-3)


def test_fast_waves():
    problem = colloca.Problem(
        unknowns=["u"],
        equations=["u - u_xx = (1 + 150^2)*sin(150*x)"],
        conditions=["u = sin(150*x) on boundary"],
        domain={"x": (0, 1)},
    )
    solution, x = colloca.solve(problem, tol=1e-6), np.linspace(0, 1, 999)
    assert relative_error(solution(x=x), np.sin(150 * x)) < 1e-6


def test_a_narrow_source():
    define = {"g": "log(1e-4 + (x - 0.37)^2 + (y - 0.6)^2)"}
    keys = dict(unknowns=["u"], equations=["laplace(u) = laplace(g)"], conditions=["u = g on boundary"])
    problem = colloca.Problem(**keys, domain={"x": (0, 1), "y": (0, 1)}, define=define)
    solution, points = colloca.solve(problem), points_in(problem)
    assert relative_error(solution(**points), solution("g", **points)) < 1e-4


def test_a_cavity_is_reached_by_continuation():
    problem = colloca.Problem(
        unknowns=["u", "v", "p"],
        equations=["dot(grad([u, v]), [u, v]) + grad(p) = laplace([u, v])/400", "u_x + v_y = 0"],
        conditions=["u = 1 at y = 1", "u = 0 elsewhere", "v = 0 on boundary", "p = 0 at x = 0.5, y = 0.5"],
        domain={"x": (0, 1), "y": (0, 1)},
    )
    solution = colloca.solve(problem, tol=0.05)
    assert solution("u", x=0.5, y=0.28) == pytest.approx(-0.3287, abs=0.01)  # the least on the centreline
    assert abs(solution("p", x=1, y=1)) < 100
