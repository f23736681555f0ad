"""What can be seen to be wrong, or missing, without training."""

import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError, located
from colloca.language.calculus import jumps, partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr, Held, Jet, Where, find
from colloca.problem.evolution import order_in, state_jets
from colloca.problem.patches import Patch, leaves
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint, all_uncovered
from colloca.problem.unbounded import unbounded_maps

_SPELLING = {"Pow": "a root, power or division", "Mul": "a product", "Add": "a sum"}


def check(problem: Problem) -> None:
    """Raise an InputError for a problem that cannot have exactly one solution."""
    _counts(problem)
    _initial_conditions(problem)
    for constraint in (*problem.equations, *problem.conditions):
        with located(str(constraint)):
            _finite(problem, constraint)
    for equation in problem.equations:
        with located(str(equation)):
            _conservative(problem, equation)
    _contradictions(problem)


def bare_boundary(problem: Problem) -> list[Patch]:
    """The parts with no condition, where the equations suggest that one is needed."""
    residuals = [residual for equation in problem.equations for residual in equation.residuals]
    boundary, found = problem.domain.boundary(set.intersection(*map(set, problem.periodic))), []
    partial_equations = problem.box.dimension - len(problem.scope.parameters) > 1
    left = all_uncovered(boundary, problem.conditions)
    for axis, sides in itertools.groupby(left, lambda face: face.face and face.face[0]):
        bare = [part for part in sides if part.test != 0 and part.share]
        if axis is None or (len(bare) > 2 - min(order_in(axis, residuals), 2) and partial_equations):
            found += bare
    infinite = [(each.axis, side) for each in unbounded_maps(problem.scope) for side in each.sides]
    return [part for part in found if part.face not in infinite]


def gaps(problem: Problem) -> list[str]:
    """These are only suspect: an outflow or a degenerate face needs no condition."""
    return [
        f"{problem.listed({part.face[0]: part.box.low[part.face[0]]})} has no condition, or only on a part"
        if part.face
        else f"the boundary has no condition around {problem.spell(part.sample(50, np.random.default_rng(0), 0.3)[-1])}"
        for part in bare_boundary(problem)
    ]


def _counts(problem: Problem) -> None:
    used = set().union(*(equation.unknowns for equation in (*problem.equations, *problem.conditions)))
    used |= {jet.unknown for jet in find(Jet, *(each.expression for each in problem.readings))}
    for index, name in enumerate(problem.unknowns):
        if index not in used:
            raise InputError(f"the unknown '{name}' is in no equation. Add its equation, or remove it from 'unknowns'.")
    count = sum(len(equation.residuals) for equation in problem.equations)
    wanted = sum(owner not in problem.statement.infer for owner in problem.scope.owners)
    if count != wanted:
        raise InputError(
            f"the number of equations, {count}, is not the number of unknowns, {wanted}. Give one "
            "equation for each unknown; those that hold only somewhere belong in 'conditions'."
        )


def _initial_conditions(problem: Problem) -> None:
    axis = problem.scope.time
    if axis is None or problem.readings or problem.costs or any(axis in axes for axes in problem.periodic):
        return  # readings can stand in for them
    residuals = [residual for equation in problem.equations for residual in equation.residuals]
    state = state_jets(problem, axis, residuals)
    given = [residual for each in problem.conditions if each.kind == "initial" for residual in each.residuals]
    # Where one equation holds the derivatives of several unknowns, the others may fix the rest of the state.
    if len(given) < min(len(state), sum(order_in(axis, [residual]) for residual in residuals)):
        start = f"{problem.coordinates[axis]} = {problem.box.low[axis]:g}"
        absent = [jet for jet in state if jet not in find(Jet, *given)] or state
        wanted = " and ".join(dict.fromkeys(f"'{problem.scope.spell(jet)} = ... at {start}'" for jet in absent))
        raise InputError(f"an initial condition is missing. Add {wanted} to 'conditions'.")


def _points(patch: Patch) -> Array:
    return patch.sample(2000, np.random.default_rng(0))


def _finite(problem: Problem, constraint: Constraint) -> None:
    for patch in constraint.patches:
        points = _points(patch)
        known = leaves(points, patch.normals(points))

        def faulty(node: Expr, among: Array, known: dict[Expr, Array] = known) -> tuple[Expr, Array] | None:
            """The innermost part without unknowns that is not finite at some point of `among`, and where."""
            free = not find((Jet, Held), node)
            if free:
                among = among & ~np.isfinite(np.atleast_2d(evaluate(node, known))).all(axis=0)
            if not among.any() or isinstance(node, Held) or (isinstance(node, Where) and find(Jet, node.args[0])):
                return None
            masks = [among] * len(node.args)
            if isinstance(node, Where):
                holds = evaluate(node.args[0], known) != 0
                masks[1:] = among & holds, among & ~holds
            inner = next(filter(None, map(faulty, node.args, masks)), None)
            return inner or ((node, among) if free else None)

        with np.errstate(all="ignore"):
            fault = next(
                filter(None, (faulty(each, np.ones(len(points), bool)) for each in constraint.residuals)), None
            )
        if fault:
            name = type(fault[0]).__name__
            where = problem.spell(points[fault[1]][0])
            raise InputError(
                f"{_SPELLING.get(name, name)} is not a finite real number at {where}. Change the expression or the "
                "domain, or guard it with where(test, value, 0). On an axis, multiply the condition through."
            )


def _conservative(problem: Problem, equation: Constraint) -> None:
    """A jumping coefficient on the highest space derivative describes an interface, but loses its flux."""
    for residual, axis in itertools.product(equation.written, problem.scope.leading(problem.scope.space_axes)):
        top = order_in(axis, [residual])
        for jet in find(Jet, residual):
            if jet.orders[axis] == top >= 2 and jumps(partial(residual, jet), axis):
                raise InputError(
                    "a coefficient that jumps multiplies the highest space derivative, which does not conserve the "
                    "flux. Write the conservative form, div(k*grad(u)). A jumping wave speed or heat capacity goes on "
                    "the time derivative."
                )


def _contradictions(problem: Problem) -> None:
    """Two conditions that set the same quantity to different values all over a shared part."""
    setting = [
        (condition, residual, patch, jets[0])
        for condition in problem.conditions
        for residual in condition.residuals
        for patch in condition.patches
        if len(jets := find((Jet, Held), residual)) == 1
        and type(jets[0]) is Jet
        and not find(Jet, partial(residual, jets[0]))
    ]
    rivals = defaultdict(list)
    for each in setting:
        rivals[each[3], each[2].whole].append(each)
    for first, second in (pair for group in rivals.values() for pair in itertools.combinations(group, 2)):
        shared = replace(first[2], test=first[2].test * second[2].test)
        if not shared.share:
            continue
        points = _points(shared)
        with np.errstate(all="ignore"):
            a, b = (
                -evaluate(each / partial(each, jet), leaves(points, shared.normals(points)) | {jet: 0.0})
                + np.zeros(len(points))
                for _, each, _, jet in (first, second)
            )
        clash = np.abs(a - b) > 1e-6 * np.abs([a, b]).max(initial=0) + 1e-14
        if clash.any():
            place = int(clash.argmax())
            where = problem.listed(dict(enumerate(points[place])), ".4g")
            raise InputError(
                f"{first[0]} and {second[0]} contradict each other at {where}: they make "
                f"{problem.scope.spell(first[3])} both {a[place] + 0.0:.4g} and {b[place] + 0.0:.4g}. "
                "Narrow one of them, for example with 'elsewhere'."
            )
