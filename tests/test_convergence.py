"""The rates at which the error falls on fixed cells, as they are halved and as their degree rises."""

import numpy as np
import pytest

from colloca import Problem
from colloca.discretise.collocation import Discretisation
from colloca.discretise.formulation import formulate
from colloca.discretise.starting import starting_vector
from colloca.linalg.machine import tuned
from colloca.partition.meshing import first_tree
from colloca.results.comparison import true_error
from colloca.results.solution import Solution
from colloca.strategies.steady import Task, solve_equations
from colloca.training.monitor import Monitor

LINE = {"x": (0, 1)}
SQUARE = {"x": (0, 1), "y": (0, 1)}
HELD = ["u = g on boundary"]


def manufactured(operator, conditions, domain, exact):
    equation = f"{operator.format('u')} = {operator.format('g')}"
    return Problem(
        unknowns="u", equations=equation, conditions=conditions, domain=domain, define={"g": exact}, exact={"u": "g"}
    )


PROBLEMS = {
    "rod": manufactured("diff((1 + x)*diff({0}, x), x)", HELD, LINE, "sin(7*x)"),
    "nonlinear": manufactured("laplace({0}) - {0}^3", HELD, LINE, "sin(7*x)"),
    "square": manufactured("laplace({0})", ["dn(u) = dn(g) at x = 0", "u = g elsewhere"], SQUARE, "sin(4*x + y^2)"),
    "disk": manufactured("laplace({0})", HELD, {"shape": "disk([0, 0], 1)"}, "sin(2*x + y^2)"),
    "beam": manufactured("diff({0}, x, 4)", [*HELD, "dn(u) = dn(g) on boundary"], LINE, "sin(7*x)"),
}


def error_on(problem, halvings, degree):
    formulation = formulate(problem, None)
    tree = first_tree(formulation.layout, formulation.periodic)
    for _ in range(halvings):
        tree = tree.divided(tree.leaves, np.full((len(tree.leaves), tree.dimension), 0.5))
    task = Task(formulation, 1e-10, np.random.default_rng(0), Monitor(np.inf))
    discretisation = Discretisation.of(formulation, tree, degree)
    with tuned():
        fit = solve_equations(task, discretisation, starting_vector(discretisation)[None])
    field = discretisation.field(fit.vectors[0])
    return true_error(Solution(problem, field, {"tolerance": task.tol}, task.monitor.history))


@pytest.mark.parametrize(
    ("name", "degree", "order"),
    [("rod", 5, 2), ("rod", 6, 2), ("nonlinear", 5, 2), ("square", 5, 2), ("disk", 5, 2), ("beam", 9, 4)],
)
def test_halving_the_cells(name, degree, order):
    """For an equation of order m, the residual falls as h^(p + 1 - m), and the error at least as fast."""
    coarse, fine = (error_on(PROBLEMS[name], halvings, degree) for halvings in (1, 3))
    assert np.log2(coarse / fine) / 2 > degree + 1 - order - 0.3


@pytest.mark.parametrize("name", PROBLEMS)
def test_raising_the_degree(name):
    """For an analytic solution the error falls geometrically, or faster."""
    errors = np.array([error_on(PROBLEMS[name], 1, degree) for degree in (7, 10, 13)])
    assert (errors[1:] < errors[:-1] / 20).all()
