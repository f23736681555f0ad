import numpy as np
import pytest

import colloca


def relative_error(got, want):
    return np.sqrt(np.mean((got - want) ** 2)) / np.std(want)


def points_in(problem, count=4000):
    unit = np.random.default_rng(1).random((count, len(problem.coordinates)))
    points = problem.box.low + unit * problem.box.width
    return dict(zip(problem.coordinates, points[problem.domain.contains(points)].T))


def assert_solves(problem, exact, tol):
    """`exact` maps each unknown to a function of the coordinates."""
    solution, points = colloca.solve(problem, tol=tol), points_in(problem)
    error = max(relative_error(solution(name, **points), function(**points)) for name, function in exact.items())
    assert error <= tol
    assert error / 3 - 1e-11 <= solution.error_estimate <= 30 * error + 1e-11
    return solution


def heat(**changes):
    keys = dict(
        unknowns=["u"],
        equations=["u_t = k*u_xx"],
        conditions=["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
        domain={"t": (0, 1), "x": (0, 1)},
        define={"k": 0.1},
    )
    return colloca.Problem(**keys | changes)


@pytest.fixture(scope="session")
def solved_heat():
    return colloca.solve(heat(title="Heat"), tol=1e-7)
