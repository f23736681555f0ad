"""A sweep over a size keeps the cells that its neighbour refined."""

import numpy as np
import pytest

from colloca import Problem, solve
from colloca.discretise.formulation import formulate
from colloca.partition.carrying import carried
from colloca.partition.meshing import first_tree


def angle(leg, shape="rectangle([0, 0], [2, 2]) - rectangle([leg, leg], [3, 3])"):
    return Problem(
        unknowns=["u"],
        equations=["laplace(u) = -1"],
        conditions=["u = 0 on boundary"],
        domain={"shape": shape},
        define={"leg": leg},
        outputs={"total": "integral(u)"},
    )


def first_and_layout(problem):
    formulation = formulate(problem, None)
    return first_tree(formulation.layout, formulation.periodic), formulation.layout


@pytest.fixture(scope="module")
def earlier():
    return solve(angle(0.8), tol=1e-3)


def test_the_fine_cells_follow_a_corner_that_moves(earlier):
    old = earlier.field.slabs[0].cells.tree
    new = carried(old, *first_and_layout(angle(1.0)))
    sizes = np.prod(new.high - new.low, axis=1)
    assert len(new.leaves) == len(old.leaves)
    assert sizes[new.leaves].sum() == pytest.approx(4)
    assert sizes[new.locate(np.array([[1 - 1e-9, 1 - 1e-9]]))] < 0.01 * sizes[new.leaves].max()


def test_a_solve_from_carried_cells_is_right(earlier):
    """The integral of the torsion function over an L of three unit squares is 0.2140758."""
    total = solve(angle(1.0), tol=1e-3, start=earlier).outputs["total"]
    assert total.value == pytest.approx(0.2140758, rel=1e-3)


def test_cells_are_not_carried_to_another_shape(earlier):
    holed = angle(0.5, "rectangle([0, 0], [2, 2]) - repeat(rectangle([0.1, 0.1], [leg, leg]), [0.6, 0.6], [3, 3])")
    assert carried(earlier.field.slabs[0].cells.tree, *first_and_layout(holed)) is None
