import numpy as np
import pytest

import colloca


def relative_error(got, want):
    return np.sqrt(np.mean((got - want) ** 2)) / np.std(want)


def points_in(problem, count=4000):
    unit = np.random.default_rng(1).random((count, len(problem.coordinates)))
    return dict(zip(problem.coordinates, (problem.box.low + unit * problem.box.width).T))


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
