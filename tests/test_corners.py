"""Solutions that are singular at corners."""

import numpy as np
import pytest
from conftest import points_in, relative_error

import colloca


@pytest.mark.parametrize("length", [1, 5])
def test_a_strip_whose_end_clashes_with_its_sides(length):
    problem = colloca.Problem(
        unknowns=["u"],
        equations=["laplace(u) = 0"],
        conditions=[f"u = 2/pi*atan2(sin(pi*y), sinh(pi*x)) at x = {length}", "u = 1 at x = 0", "u = 0 elsewhere"],
        domain={"x": (0, length), "y": (0, 1)},
    )
    points = points_in(problem)
    want = 2 / np.pi * np.arctan2(np.sin(np.pi * points["y"]), np.sinh(np.pi * points["x"]))
    assert relative_error(colloca.solve(problem, time=60)(**points), want) < 1e-4


def test_a_cantilever_carries_its_weight():
    """Its residual lies all along it, though the clamped corners cause that."""
    problem = colloca.Problem(
        unknowns=["u", "v"],
        equations=["div(stress) = [0, 1]"],
        conditions=["u = 0 at x = 0", "v = 0 at x = 0", "dot(stress, normal) = 0 elsewhere"],
        domain={"x": (0, 4), "y": (0, 1)},
        define={
            "stress": "[[sxx, sxy], [sxy, 1000*(v_y + 0.3*u_x)]]",
            "sxx": "1000*(u_x + 0.3*v_y)",
            "sxy": "350*(u_y + v_x)",
        },
    )
    solution, x = colloca.solve(problem, tol=1e-3), np.array([0.5, 2.0])
    assert solution("integral(sxx*(y - 0.5), y)", x=x, y=0.5) == pytest.approx((4 - x) ** 2 / 2, 2e-3)
    assert solution("integral(sxy, y)", x=x, y=0.5) == pytest.approx(x - 4, 2e-3)
