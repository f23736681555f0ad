"""Eigenvalues and modes against closed forms and published figures."""

import numpy as np
import pytest
from conftest import relative_error
from scipy.linalg import eigvalsh_tridiagonal
from scipy.optimize import brentq
from scipy.special import ellipk, jn_zeros

import colloca
from colloca import InputError, Problem
from colloca.api import attempt
from colloca.linalg.krylov import dominant_pairs

PI2 = np.pi**2
LINE = {"x": (0, 1)}
SQUARE = {"x": (0, 1), "y": (0, 1)}


def drum(domain, equation="laplace(u) + k*u = 0", conditions=("u = 0 on boundary",), size=None, more=None, **entry):
    size = size or ("integral(u^2) = 1" if domain != LINE else "integral(u^2, x) = 1")
    keys = dict(unknowns=["u"], equations=[equation], conditions=[*conditions, size], domain=domain)
    return Problem(**keys, infer={"k": {"guess": 0} | entry}, **more or {})


def eigenvalues(problem, tol=1e-5):
    entry = colloca.solve(problem, tol=tol).report["inferred"]["k"]
    return entry.get("values", entry["value"])


def test_the_krylov_method_finds_a_repeated_eigenvalue():
    rng = np.random.default_rng(0)
    diagonal = 1 / np.array([1, 2, 2, 2, *range(3, 300)])
    start = rng.standard_normal((5, len(diagonal)))
    pairs = dominant_pairs(lambda rows: rows * diagonal, start, start[:0], lambda values: np.full(len(values), 1e-9))
    assert pairs.values == pytest.approx(diagonal[:5], 1e-9)


def test_repeated_modes_are_counted_sized_and_orthogonal(tmp_path):
    colloca.solve(drum(SQUARE, count=6, more={"outputs": {"peak": "maximum(u^2)"}})).save(tmp_path)
    solution = colloca.load(tmp_path)
    assert solution.report["inferred"]["k"]["values"] == pytest.approx(PI2 * np.array([2, 5, 5, 8, 10, 10]), 1e-4)
    assert solution.outputs["peak"].value == pytest.approx(4, 1e-4)
    x = (np.arange(60) + 0.5) / 60
    modes = np.array([solution.mode(number)(x=x[:, None], y=x).ravel() for number in range(1, 7)])
    assert modes @ modes.T / x.size**2 == pytest.approx(np.eye(6), abs=1e-3)


def test_a_disk():
    zeros = [jn_zeros(order, 2) for order in range(3)]
    exact = np.array([zeros[0][0], zeros[1][0], zeros[1][0], zeros[2][0], zeros[2][0], zeros[0][1]]) ** 2
    assert eigenvalues(drum({"shape": "disk([0, 0], 1)"}, count=6), 1e-4) == pytest.approx(exact, 1e-4)


def test_a_reentrant_corner():
    domain = {"shape": "rectangle([-1, -1], [1, 1]) - rectangle([0, -1], [1, 0])"}
    assert eigenvalues(drum(domain, count=3), 1e-3) == pytest.approx([9.6397238, 15.1972519, 2 * PI2], 1e-3)


def test_a_cube():
    found = eigenvalues(drum(SQUARE | {"z": (0, 1)}, count=4), 1e-2)
    assert found == pytest.approx(PI2 * np.array([3, 6, 6, 6]), 1e-2)


def test_far_up_the_spectrum():
    assert eigenvalues(drum(LINE, guess=1e5, count=3), 1e-4) == pytest.approx(PI2 * np.arange(100, 103) ** 2, 1e-6)


def test_a_guess_that_is_an_eigenvalue_and_a_mode_that_is_constant():
    found = eigenvalues(drum(LINE, conditions=["dn(u) = 0 on boundary"], count=3))
    assert found == pytest.approx([0, PI2, 4 * PI2], rel=1e-5, abs=1e-6)


def test_a_mode_that_lives_apart_from_the_others():
    """Two harmonic wells, of which the narrow one holds only the second level."""
    well = "min((x + 10)^2, 400*(x - 10)^2 - 18)"
    problem = drum({"x": (-20, 20)}, f"-u_xx + {well}*u = k*u", size="integral(u^2, x) = 1", count=3)
    assert eigenvalues(problem, 1e-4) == pytest.approx([1, 2, 3], 1e-4)


@pytest.mark.parametrize("bounds", [{}, {"min": 0}])
def test_nearest_is_in_the_users_quantity(bounds):
    """1.55 is nearer 2 than 1, and its square is nearer 1 than 4."""
    assert eigenvalues(drum(LINE, "u_xx + (pi*k)^2*u = 0", guess=1.55, **bounds)) == pytest.approx(2, 1e-5)


def test_a_bound_leaves_eigenvalues_out():
    assert eigenvalues(drum(LINE, guess=45, min=42, count=2)) == pytest.approx([9 * PI2, 16 * PI2], 1e-5)


def test_an_eigenvalue_in_a_condition():
    roots = [brentq(lambda w: w * np.sin(w) - np.cos(w), n * np.pi, (n + 0.5) * np.pi) for n in range(3)]
    problem = drum(LINE, conditions=["u = 0 at x = 0", "u_x = k*u at x = 1"], count=3)
    assert eigenvalues(problem) == pytest.approx(np.square(roots), 1e-5)


def test_damped_vibration_has_complex_eigenvalues():
    problem = drum(
        LINE,
        "u_xx = (k^2 + 0.4*k)*u",
        size="integral(abs(u)^2, x) = 1",
        more={"complex": ["u", "k"]},
        guess="5*I",
        count=2,
    )
    real, imaginary = (entry["values"] for entry in colloca.solve(problem, tol=1e-6).report["inferred"].values())
    assert real == pytest.approx([-0.2, -0.2], 1e-4)
    assert sorted(imaginary) == pytest.approx(np.sqrt(PI2 * np.array([1, 4]) - 0.04), 1e-6)


def test_a_value_at_a_point_sizes_the_mode():
    solution, x = colloca.solve(drum(LINE, size="u_x = -3 at x = 0", guess=35), tol=1e-6), np.linspace(0, 1, 50)
    assert relative_error(solution(x=x), -3 * np.sin(2 * np.pi * x) / (2 * np.pi)) < 1e-6


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (lambda: drum(LINE, size="u = 1 at x = 0.5", guess=40), "node"),
        (lambda: drum(LINE, "u_xx = k*u", guess=5, min=0), "bounds"),
    ],
)
def test_a_mode_that_does_not_exist(problem, words):
    solution = attempt(problem())
    assert (solution.status, solution.diagnosis[0].kind) == ("failed", "no-solution")
    assert words in solution.diagnosis[0].message


def test_a_nonlinear_mode_starts_from_the_linear_one():
    problem = drum(LINE, "u_xx + k*sin(u) = 0", size="u = 1 at x = 0.5", guess=5)
    assert eigenvalues(problem, 1e-7) == pytest.approx(4 * ellipk(np.sin(0.5) ** 2) ** 2, 1e-7)


def test_a_constant_that_a_condition_fixes():
    assert eigenvalues(drum(LINE, "u_xx + k + x = 0", size="integral(u, x) = 1")) == pytest.approx(11.5, 1e-6)


def test_count_needs_a_linear_problem():
    with pytest.raises(InputError, match="linear in the mode"):
        colloca.solve(drum(LINE, "u_xx + k*sin(u) = 0", count=2))


def test_a_strongly_nonlinear_mode_stays_on_its_branch():
    problem = drum({"x": (-10, 10)}, "-u_xx/2 + x^2/2*u + 50*u^3 = k*u", size="integral(u^2, x) = 1", guess=0.5)
    thomas_fermi = (1.5 * 50) ** (2 / 3) / 2
    assert eigenvalues(problem, 1e-4) == pytest.approx(thomas_fermi, 5e-3)


def test_more_modes_than_the_first_cells_hold():
    assert eigenvalues(drum(LINE, count=30), 1e-3) == pytest.approx(PI2 * np.arange(1, 31) ** 2, 1e-3)


def test_a_nonlinear_problem_with_no_small_mode():
    problem = Problem(
        unknowns=["u"],
        coordinates="spherical",
        equations=["laplace(u) = -u^3"],
        conditions=["u = 1 at r = 0", "u_r = 0 at r = 0", "u = 0 at r = k"],
        domain={"r": (0, "k")},
        infer={"k": {"guess": 5}},
    )
    assert eigenvalues(problem) == pytest.approx(6.8968486, 1e-5)


def test_a_narrow_smooth_well_far_from_the_other_modes():
    x, step = np.linspace(-8, 20, 20_001, retstep=True)
    potential = x**2 * (x - 15) ** 2 / 225 * (1 + x**2) - x
    exact = eigvalsh_tridiagonal(2 / step**2 + potential, np.full(len(x) - 1, -1 / step**2), "i", (0, 2))
    equation = "-u_xx + (x^2*(x - 15)^2/225*(1 + x^2) - x)*u = k*u"
    problem = drum({"x": (-8, 20)}, equation, size="integral(u^2, x) = 1", count=3)
    assert eigenvalues(problem, 1e-4) == pytest.approx(exact, abs=1e-3)
