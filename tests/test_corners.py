"""Which corners get a network of their own, and the solutions that need them."""

import jax
import numpy as np
import pytest
from conftest import points_in, relative_error

import colloca
from colloca.discretise.corners import corners
from colloca.discretise.system import System
from colloca.networks.inputs import embed
from colloca.networks.taylor import plan_for

ANGLE = "rectangle([0, 0], [4, 1]) + rectangle([0, 0], [1, 3])"
TURNS = {(0, 0), (4, 0), (4, 1), (1, 1), (1, 3), (0, 3)}


def system_on(shape, *conditions):
    problem = colloca.Problem(
        unknowns=["u"], equations=["laplace(u) = -2"], conditions=list(conditions), domain={"shape": shape}
    )
    return System.of(problem)


def places(system):
    return {tuple(focus.centre.round(6).tolist()) for focus in corners(system)}


def test_overlapping_sides_make_no_corner():
    assert places(system_on(ANGLE, "u = 0 on boundary")) == TURNS


def test_a_change_of_condition_on_a_straight_side_is_a_corner():
    assert places(system_on(ANGLE, "dn(u) = 0 at y = 0 where x < 1", "u = 0 elsewhere")) == TURNS | {(1, 0)}


def test_a_change_of_curvature_is_a_corner():
    assert {(2, 1), (2, -1)} <= places(system_on("rectangle([0, -1], [2, 1]) + disk([2, 0], 1)", "u = 0 on boundary"))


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


def test_a_corner_chart_has_the_derivatives_of_its_values():
    system = system_on(ANGLE, "u = 0 on boundary")
    inputs, gate = max(corners(system), key=lambda focus: focus.wedge.opening).chart(system.box, (False, False))
    texts, point = (*inputs, gate), np.array([-0.7, 0.2])
    with jax.enable_x64(True):
        want = jax.hessian(lambda at: embed({}, texts, at[None], ((0, 0),))[0, 0])(jax.numpy.asarray(point))
    assert embed({}, texts, point[None], plan_for([(1, 1)], 2))[-1, 0] == pytest.approx(np.array(want)[:, 0, 1])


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
