"""Small problems of the kinds that engineers pose, against closed forms, conservation laws and classical solvers."""

import numpy as np
import pytest
from conftest import assert_solves, heat, points_in, relative_error
from scipy.linalg import expm
from scipy.special import erfc, hankel1

import colloca
from colloca import Problem

SQUARE = {"x": (0, 1), "y": (0, 1)}
PLANE_STRESS = {
    "stress": "[[sxx, sxy], [sxy, syy]]",
    "sxx": "E/(1 - nu^2)*(u_x + nu*v_y)",
    "syy": "E/(1 - nu^2)*(v_y + nu*u_x)",
    "sxy": "E/(2 + 2*nu)*(u_y + v_x)",
}


def test_a_slender_cantilever_bends_as_a_beam():
    """Timoshenko's tip deflection is PL³/3EI + PL/κGA, with κ = 5/6."""
    problem = Problem(
        unknowns=["u", "v"],
        equations="div(stress) = 0",
        conditions=[
            "[u, v] = 0 at x = 0",
            "dot(stress, normal) = [0, -1e5] at x = 1",
            "dot(stress, normal) = 0 elsewhere",
        ],
        domain={"x": (0, 1), "y": (0, 0.05)},
        define=PLANE_STRESS | {"E": 2e11, "nu": 0},
    )
    load = 1e5 * 0.05
    deflection = load / (3 * 2e11 * 0.05**3 / 12) + load / (5 / 6 * 1e11 * 0.05)
    assert colloca.solve(problem, tol=1e-3)("v", x=1, y=0.025) == pytest.approx(-deflection, rel=1e-3)


def test_two_bonded_materials_share_a_load_by_their_stiffness():
    problem = Problem(
        unknowns=["u", "v"],
        equations="div(stress) = 0",
        conditions=[
            *("u = 1e-3*x at x = 0", "u = 1e-3*x at x = 1", "sxy = 0 on boundary"),
            *("v = 0 at y = 0", "syy = 0 at y = 1"),
        ],
        domain=SQUARE,
        define=PLANE_STRESS | {"E": "where(y < 0.3, 2e11, 3e9)", "nu": "where(y < 0.3, 0.3, 0.45)"},
    )
    solution = colloca.solve(problem, tol=1e-6)
    assert solution("v", x=0.4, y=[0.3, 1]) == pytest.approx([-0.3e-3 * 0.3, -0.3e-3 * 0.3 - 0.45e-3 * 0.7], rel=1e-6)
    assert solution("sxx", x=0.4, y=[0.29, 0.31]) == pytest.approx([2e8, 3e6], rel=1e-5)


def test_a_plate_with_holes_of_several_sizes():
    holes = [(0.25, 0.3, 0.1), (0.7, 0.25, 0.02), (0.5, 0.75, 0.15), (0.9, 0.6, 0.005)]
    problem = Problem(
        unknowns="u",
        equations="laplace(u) = 0",
        conditions=["dn(u) = dn(g) on holes", "u = g elsewhere"],
        domain={"shape": "rectangle([0, 0], [1, 1]) - holes"},
        shapes={"holes": " + ".join(f"disk([{a}, {b}], {radius})" for a, b, radius in holes)},
        define={"g": " + ".join(f"log((x - {a})^2 + (y - {b})^2)" for a, b, _ in holes)},
    )
    assert_solves(problem, {"u": lambda x, y: sum(np.log((x - a) ** 2 + (y - b) ** 2) for a, b, _ in holes)}, 1e-4)


def test_a_heated_ball_that_is_cooled_at_its_surface():
    problem = Problem(
        unknowns="T",
        equations="-laplace(T) = 6 - 20*(x^2 + y^2 + z^2)",
        conditions="dn(T) = 2*(21 - T) on boundary",
        domain={"shape": "ball([0, 0, 0], 1)"},
    )
    assert_solves(problem, {"T": lambda x, y, z: 20 - (x**2 + y**2 + z**2) + (x**2 + y**2 + z**2) ** 2}, 1e-3)


def test_a_sheet_that_is_periodic_both_ways():
    problem = Problem(
        unknowns="u",
        equations="u - laplace(u) = (1 + 20*pi^2)*sin(2*pi*x + 4*pi*y + 1)",
        conditions=["periodic in x", "periodic in y"],
        domain=SQUARE,
    )
    assert_solves(problem, {"u": lambda x, y: np.sin(2 * np.pi * x + 4 * np.pi * y + 1)}, 1e-5)


def test_a_simply_supported_plate_against_naviers_series():
    problem = Problem(
        unknowns="w",
        equations="laplace(laplace(w)) = 1",
        conditions=["w = 0 on boundary", "laplace(w) = 0 on boundary"],
        domain=SQUARE,
    )

    def navier(x, y):
        m = np.arange(1, 200, 2)
        coefficients = 16 / (np.pi**6 * np.outer(m, m) * (m[:, None] ** 2 + m**2) ** 2)
        return np.sum(np.sin(np.pi * np.outer(x, m)) @ coefficients * np.sin(np.pi * np.outer(y, m)), axis=1)

    assert_solves(problem, {"w": navier}, 1e-4)


def test_sound_leaves_a_pulsating_cylinder():
    wave_number = 12
    impedance = complex(-wave_number * hankel1(1, wave_number) / hankel1(0, wave_number))
    problem = Problem(
        unknowns="p",
        complex="p",
        equations=f"laplace(p) + {wave_number}^2*p = 0",
        conditions=["p = 1 on source", f"dn(p) = ({impedance.real} + I*{impedance.imag})*p on air"],
        domain={"shape": "air - source"},
        shapes={"air": "disk([0, 0], 1)", "source": "disk([0, 0], 0.3)"},
    )
    points = points_in(problem)
    exact = hankel1(0, wave_number * np.hypot(points["x"], points["y"])) / hankel1(0, wave_number * 0.3)
    assert relative_error(colloca.solve(problem, tol=1e-3)(**points), exact) < 1e-3


@pytest.mark.parametrize("count", [30, 100])
def test_a_stiff_chain_of_many_species(count):
    rates = np.random.default_rng(0).permutation(np.geomspace(3, 3000, count))
    names = [f"c{number}" for number in range(count)]
    inflows = [f"{rate}*{name}" for rate, name in zip(rates, names)]
    problem = Problem(
        unknowns=names,
        equations=[f"{name}_t = {inflows[k - 1]} - {inflows[k]}" for k, name in enumerate(names)],
        conditions=[f"{name} = {1 + k % 3} at t = 0" for k, name in enumerate(names)],
        domain={"t": (0, 2)},
    )
    matrix = np.roll(np.diag(rates), 1, axis=0) - np.diag(rates)
    step = expm(matrix * 0.01)
    states = [1.0 + np.arange(count) % 3]
    for _ in range(200):
        states.append(step @ states[-1])
    solution = colloca.solve(problem, tol=1e-5)
    t = np.linspace(0, 2, 201)
    assert max(relative_error(solution(name, t=t), exact) for name, exact in zip(names, np.transpose(states))) < 1e-5


def test_a_cold_plate_is_heated_along_two_edges():
    """Until the far edges feel it, the solution is the product of those for two half-planes."""
    problem = heat(
        equations=["u_t = k*laplace(u)"],
        conditions=["u = 0 at t = 0", "u = 1 at x = 0", "u = 1 at y = 0", "dn(u) = 0 elsewhere"],
        domain={"t": (0, 1)} | SQUARE,
        define={"k": 0.02},
    )

    def exact(t, x, y):
        depth = np.sqrt(0.08 * t)
        return 1 - (1 - erfc(x / depth)) * (1 - erfc(y / depth))

    assert_solves(problem, {"u": exact}, 1e-2)
