"""Problems that a strategy derives from the one that was read."""

import copy
from typing import Any

from colloca.problem.checks import bare_boundary
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem


def changed(problem: Problem, **fields: Any) -> Problem:
    """With other values for some fields, and without reading the statement again."""
    derived = copy.copy(problem)
    vars(derived).update(fields)
    return derived


def needs_readings(problem: Problem) -> bool:
    """Whether it plainly lacks a boundary or an initial condition."""
    moving = evolution(problem)
    started = sum(len(each.residuals) for each in problem.conditions if each.kind == "initial")
    if moving:
        return started < len(moving.state) or bool(bare_boundary(problem))
    return not problem.conditions or bool(bare_boundary(problem))
