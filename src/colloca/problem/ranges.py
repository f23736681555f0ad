"""The ranges in [domain]: fixed, unbounded, or moving."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from colloca.arrays import Floats
from colloca.errors import InputError, located
from colloca.geometry.box import SLACK, Box
from colloca.language.calculus import partial
from colloca.language.evaluate import constant, evaluate
from colloca.language.expressions import Reader
from colloca.language.maps import Map, Moving, Unbounded
from colloca.language.nodes import Coordinate, Delta, Derived, Expr, Held, Jet, Normal, Positive, find
from colloca.language.scope import Scope
from colloca.problem.regions import Constraint
from colloca.problem.unbounded import scaled

Ranges = Mapping[str, Sequence[str | float]]
Evaluate = Callable[[Sequence[Expr], Floats], Floats]  # a solution's values of expressions, at points of the box

_LENGTH_SAMPLES = 1001
_FRONT_SLACK = (
    1e-4  # of a range's length: a computed end is inexact, and a point on the true one should count as inside
)


def read_ranges(ranges: Ranges, scope: Scope) -> tuple[Box, dict[int, Map]]:
    """The box that a solver sees, and the map of each range that is not simply a side of it."""
    reader = Reader(scope)
    ends = []
    maps: dict[int, Map] = {}
    for axis, (name, bounds) in enumerate(ranges.items()):
        with located(f"the range of '{name}'"):
            low, high = (_end(bound, reader) for bound in bounds)
            if isinstance(low, float) and low < 0 and name == "r" and scope.system not in (None, "cartesian"):
                raise InputError("a radius cannot be negative. Start it at 0.")
            if isinstance(low, float) and isinstance(high, float):
                if not low < high:
                    raise InputError(f"it runs from {low:g} to {high:g}. Put the smaller bound first.")
                if math.isfinite(low) and math.isfinite(high):
                    ends.append((low, high))
                    continue
                maps[axis] = Unbounded(axis, low, high)
            else:
                maps[axis] = _moving(axis, sp.S(low), sp.S(high), scope)
            if axis in scope.parameters:
                raise InputError("a parameter's bounds must be finite constants. Give two numbers.")
            ends.append(maps[axis].ends)
    for each in maps.values():
        if scope.time in maps and scope.time in scope.free_axes(each.physical) - {each.axis}:
            raise InputError(
                f"the range of '{scope.coordinates[each.axis]}' moves, so time's cannot. Give it two numbers."
            )
    return Box(*zip(*ends)), maps


def _end(bound: str | float, reader: Reader) -> float | Expr:
    """A number, which may be infinite, or else an expression."""
    if not isinstance(bound, str):
        return float(bound)
    if re.fullmatch(r"\s*[+-]?inf\s*", bound) and "inf" not in reader.scope.names():
        return float(bound)
    value = reader.expression(bound)
    return value if not isinstance(value, tuple) and value.free_symbols else constant(value)


def _moving(axis: int, low: Expr, high: Expr, scope: Scope) -> Moving:
    allowed = {scope.time, *scope.parameters} - {axis}
    for end in (low, high):
        if end.is_infinite:
            raise InputError(
                "a range cannot both move and be unbounded. Measure the coordinate from the moving end, or end it far "
                "away."
            )
        if end.has(sp.I) or find((Held, Normal), end):
            raise InputError("an end must be real, and cannot hold value(...) or an integral. Name it as an unknown.")
        if find((Positive, Delta, Derived), end):
            raise InputError("an end cannot jump. Write one that changes its speed with min, max or abs.")
        if others := sorted(scope.free_axes(end) - allowed):
            raise InputError(
                f"an end may depend on time, on parameters and on inferred constants, but this one depends on "
                f'{scope.coordinates[others[0]]}. Declare a moving end as in unknowns = {{ T = ["t", "x"], '
                's = ["t"] }; draw a curved wall as a shape.'
            )
    if scope.time in scope.free_axes(low) | scope.free_axes(high):
        for name, own in scope.over.items():
            if axis in own and scope.time not in own:
                raise InputError(f"it moves, so '{name}' needs time among its coordinates. Add it.")
    if (high - low).is_zero:
        raise InputError("its ends are the same. Put the smaller bound first, and the larger second.")
    return Moving(axis, low, high)


def without_denominators(equation: Constraint, scope: Scope) -> Constraint:
    """u_ηη/L² = f as u_ηη = L²·f, where the length L is an inferred constant.

    In the first form L has no effect while u is flat, as it is at the start, so Newton's method could not move it.
    """
    inferred = [each for each in scope.maps.values() if find(Jet, each.stretch) and not scope.free_axes(each.stretch)]
    factors = []
    for residual in equation.residuals:
        jets = find(Jet, residual)
        factors.append(sp.Mul(*(each.stretch ** max(jet.orders[each.axis] for jet in jets) for each in inferred)))
    return scaled(equation, factors)


def box_points(points: Floats, maps: Mapping[int, Map], values_of: Evaluate) -> Floats:
    """Physical points in the box's coordinates. Those outside a mapped range get NaN along it."""
    mapped = np.array(points, float)
    inner = mapped.copy()  # the ends do not depend on the mapped coordinates, so any values of those will do
    for axis, each in maps.items():
        inner[:, axis] = np.mean(each.ends)
    for axis, each in maps.items():
        if isinstance(each, Unbounded):
            mapped[:, axis] = each.to_box(points[:, axis])
            slack = SLACK
        else:
            low, length = values_of([each.low, each.stretch], inner)
            mapped[:, axis] = (points[:, axis] - low) / np.where(length > 0, length, np.nan)
            slack = _FRONT_SLACK
        clipped = mapped[:, axis].clip(*each.ends)
        mapped[:, axis] = np.where(np.abs(mapped[:, axis] - clipped) <= slack, clipped, np.nan)
    return mapped


def physical_points(points: Floats, maps: Mapping[int, Map], values_of: Evaluate) -> Floats:
    """Points of the box in physical coordinates. An unbounded range's end is infinite."""
    physical = np.array(points, float)
    for axis, each in maps.items():
        if isinstance(each, Unbounded):
            physical[:, axis] = each.to_physical(points[:, axis])
        else:
            physical[:, axis] = values_of([each.physical], points)[0]
    return physical


def collapse(scope: Scope, box: Box, values_of: Evaluate) -> tuple[int, Floats] | None:
    """A range whose ends meet or cross, and the earliest point of the box at which they do.

    Past that the mapped equations may still have a solution, but it means nothing.
    """
    for axis, each in scope.maps.items():
        if isinstance(each, Moving):
            points = box.sample(_LENGTH_SAMPLES, np.random.default_rng(0), edges=0.1)
            if scope.time is not None:
                points[:, scope.time] = np.linspace(*box.ends(scope.time), _LENGTH_SAMPLES)
            collapsed = np.flatnonzero(~(values_of([each.stretch], points)[0] > 0))
            if collapsed.size:
                return axis, points[collapsed[0]]
    return None


def _without_unknowns(expressions: Sequence[Expr], points: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.array([evaluate(each, {Coordinate: points.T}) + np.zeros(len(points)) for each in expressions])


def check_start(conditions: Sequence[Constraint], scope: Scope, box: Box) -> None:
    """Refuse a moving range that is known to have no length somewhere, as its map is singular there."""
    known: dict[Expr, Expr] = {
        jet: sp.S.Zero for jet in scope.values() if scope.owners[jet.unknown] in scope.transforms
    }
    for condition in (each for each in conditions if each.kind == "initial" and scope.time is not None):
        for residual in condition.residuals:
            jets = find(Jet, residual)
            if len(jets) == 1 and residual.free_symbols == set(jets) and partial(residual, jets[0]).is_Number:
                known[jets[0]] = -residual.xreplace({jets[0]: sp.S.Zero}) / partial(residual, jets[0])
    if scope.time is not None:
        starts = [patch.box.low[scope.time] for each in conditions if each.kind == "initial" for patch in each.patches]
        known[Coordinate.of(scope.time)] = sp.Float(min(starts, default=box.low[scope.time]))
    prescribed = {axis: each for axis, each in scope.maps.items() if not find(Jet, each.physical)}
    if found := collapse(replace(scope, maps=prescribed), box, _without_unknowns):
        axis, point = found
        others = sorted(scope.free_axes(scope.maps[axis].stretch))
        place = ", ".join(f"{scope.coordinates[other]} = {point[other]:.3g}" for other in others)
        raise InputError(
            f"the range of '{scope.coordinates[axis]}' has no length at {place}. Keep its second end above its first."
        )
    for axis, each in scope.maps.items():
        length = each.stretch.xreplace(known)
        if isinstance(each, Moving) and not length.free_symbols and not constant(length) > 0:
            raise InputError(
                f"the range of '{scope.coordinates[axis]}' starts with a length of {constant(length):g}. Start a "
                "little later, from a thin layer, or change the guess."
            )
