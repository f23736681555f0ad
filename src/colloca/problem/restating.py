"""Problems that a strategy derives from the one that was read."""

import copy
from collections.abc import Mapping
from typing import Any

from colloca.errors import InputError
from colloca.problem.checks import bare_boundary
from colloca.problem.evolution import evolution, order_in
from colloca.problem.problem import Problem

EDGE = "missingvalues"  # the name of the inferred field that `with_missing_values` adds


def changed(problem: Problem, **fields: Any) -> Problem:
    """With other values for some fields, and without reading the statement again."""
    derived = copy.copy(problem)
    vars(derived).update(fields)
    return derived


def with_missing_values(problem: Problem) -> Problem | None:
    """With one more inferred field, which gives the unknown's values wherever it lacks a condition.

    None unless there is one real unknown, of second order along each space coordinate and at most first in time.
    """
    scope, statement = problem.scope, problem.statement
    residuals = [residual for equation in problem.equations for residual in equation.residuals]
    orders = [order_in(axis, residuals, 0) for axis in range(len(problem.coordinates))]
    is_scalar = len(problem.unknowns) == 1 + len(problem.inferred) and EDGE not in scope.names()
    if not is_scalar or len(orders) < 2 or orders != [1 if axis == scope.time else 2 for axis in range(len(orders))]:
        return None
    has_some = any(each.kind == "boundary" for each in problem.conditions)
    places = ["elsewhere" if has_some else "on boundary"] if bare_boundary(problem) else []
    if scope.time is not None and not any(each.kind == "initial" for each in problem.conditions):
        places.append(f"at {problem.coordinates[scope.time]} = {problem.box.low[scope.time]:.17g}")
    entries = statement.model_dump()
    entries["conditions"] |= {
        f"{EDGE}{key}": f"{problem.unknowns[0]} = {EDGE} {place}" for key, place in enumerate(places)
    }
    entries["infer"][EDGE] = {"of": list(problem.coordinates), "guess": 0}
    entries["define"] |= dict(problem.functions)
    try:
        return problem.with_files(entries | {"scale": problem.given_scales}, problem.files)
    except InputError:  # conditions on an inferred field leave no place that is 'elsewhere'
        return None


def needs_readings(problem: Problem) -> bool:
    """Whether it plainly lacks a boundary or an initial condition."""
    moving = evolution(problem)
    started = sum(len(each.residuals) for each in problem.conditions if each.kind == "initial")
    if moving:
        return started < len(moving.state) or bool(bare_boundary(problem))
    if problem.scope.time is not None and not started and len(problem.coordinates) > 1:
        return True
    return not problem.conditions or bool(bare_boundary(problem))


def with_guesses(problem: Problem, values: Mapping[str, float]) -> Problem:
    """A design study, read again with other guesses. The values are in SI."""
    infer = {}
    for name, entry in problem.statement.infer.items():
        unit = problem.unit_of(name)
        infer[name] = entry.model_dump() | {"guess": f"{values[name]!r}[{unit}]" if unit else values[name]}
    define = problem.statement.model_dump()["define"] | dict(problem.functions)
    entries = problem.statement.model_dump() | {"infer": infer, "define": define, "scale": problem.given_scales}
    return problem.with_files(entries, problem.files)
