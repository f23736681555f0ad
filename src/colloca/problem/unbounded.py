"""What an unbounded range needs beyond its map: decay of fields, weights for equations, and limits of conditions."""

import contextlib
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from colloca.arrays import Array, Floats
from colloca.errors import InputError, located
from colloca.geometry.box import Box
from colloca.language.calculus import components, partial, regular
from colloca.language.conditions import Placed, read_condition
from colloca.language.evaluate import evaluate
from colloca.language.expressions import Reader
from colloca.language.maps import Unbounded
from colloca.language.nodes import (
    Coordinate,
    Expr,
    Held,
    Jet,
    Normal,
    find,
    walk,
)
from colloca.language.scope import Scope
from colloca.problem.patches import Patch
from colloca.problem.regions import Constraint
from colloca.problem.schema import Statement

_GAPS = (1e-4, 1e-6)  # from the end of the box, between which growth is measured
GENERIC = 0.618  # a share of a range, or the value of an unknown, at which no coefficient is likely to vanish
_MAX_DECAY = 8  # powers of 1/x that are built into a field
_MAX_GROWTH = 16  # powers of x, beyond which growth counts as exponential


def unbounded_maps(scope: Scope) -> list[Unbounded]:
    return [each for each in scope.maps.values() if isinstance(each, Unbounded)]


@dataclass(frozen=True)
class Physical:
    """A problem's expressions before they are mapped."""

    equations: list[Expr]
    conditions: list[Placed]
    others: list[Expr]

    @classmethod
    def read(cls, statement: Statement, scope: Scope) -> "Physical":
        reader, found = Reader(scope), cls([], [], [])
        with contextlib.suppress(InputError):  # a fault is reported, with its place, when the texts are read in earnest
            for text in statement.equations.values():
                found.equations.extend(reader.equation(text))
            conditions = [read_condition(reader, text) for text in statement.conditions.values()]
            found.conditions.extend(each for each in conditions if isinstance(each, Placed))
            for text in [*statement.guess.values(), *statement.outputs.values(), statement.minimize or "0"]:
                found.others.extend(components(reader.with_asked_unit(text)[0]))
        return found

    @property
    def expressions(self) -> list[Expr]:
        placed = [part for each in self.conditions for part in (*each.residuals, each.test)]
        return [*self.equations, *placed, *self.others]


def sizes_at(expression: Expr, points: Floats, unknowns: float) -> Floats:
    """|expression| at points, with one value for every jet and for everything that is held."""
    known: dict[Expr, Array] = {Coordinate: points, Normal: np.ones_like(points)}
    known.update((leaf, np.float64(unknowns)) for leaf in _leaves(expression))
    with np.errstate(all="ignore"):
        return np.abs(evaluate(sp.S(expression), known)) + np.zeros(points.shape[1])


def growth(expression: Expr, unbounded: Unbounded, side: int, box: Box) -> float:
    """The p for which an expression in the box goes as xᵖ at infinity, with the unknowns' values held."""
    sizes = []
    for gap in _GAPS:
        points = np.repeat((np.array(box.low) + GENERIC * box.width)[:, None], 50, axis=1)
        points[unbounded.axis] = side * (1 - gap * np.linspace(1, 2, 50))  # several, as it may oscillate
        sizes.append(float(sizes_at(expression, points, GENERIC).max()))
    near, far = sizes
    if far == 0:
        return -math.inf
    if not math.isfinite(far) or near == 0:
        return math.inf
    return round(math.log(far / near) / math.log(_GAPS[0] / _GAPS[1]), 1)


def _unheld(expression: Expr, axis: int) -> Expr:
    """Holding or integrating along the other axes does not change how an expression grows along this one."""
    across = [node for node in walk(expression, stop=Held) if isinstance(node, Held) and axis not in node.axes]
    return expression.xreplace({node: _unheld(node.args[0], axis) for node in across})


def _far_growth(node: Held, unbounded: Unbounded, box: Box) -> float:
    """That of what an integral, an extreme or a value at infinity takes from far away. The node is in the box."""
    sides = unbounded.sides if type(node) is not Held else [side for side in unbounded.sides if node.args[2] == side]
    terms = _terms(_unheld(node.args[0], unbounded.axis))
    return max((growth(term, unbounded, side, box) for term in terms for side in sides), default=-math.inf)


def choose_decay(unbounded: Unbounded, physical: Physical, scope: Scope, box: Box) -> dict[int, int]:
    """For each field, the least power of 1/x that keeps the problem's integrands bounded in the box.

    Otherwise the least error far out would be integrated over an infinite length. An integral exists only if its fields
    decay, so building that in loses no solution.
    """
    decay: dict[int, int] = {}
    vanishing = _set_to_zero(physical.conditions, unbounded)
    for node in find(Held, *physical.expressions):
        fields = {jet.unknown for jet in find(Jet, node) if unbounded.axis in scope.free_axes(jet)}
        if unbounded.axis not in node.axes or not fields:
            continue
        for power in range(_MAX_DECAY + 1):
            trial = decay | {index: max(power, decay.get(index, 0)) for index in fields & vanishing or fields}
            trial_scope = replace(scope, maps={**scope.maps, unbounded.axis: replace(unbounded, decay=trial)})
            if _far_growth(trial_scope.in_box(regular(node)), unbounded, box) <= 0:
                decay = trial
                break
    return {index: power for index, power in decay.items() if power}


def _set_to_zero(conditions: Sequence[Placed], unbounded: Unbounded) -> set[int]:
    """The fields that a condition such as 'u = 0 at x = inf' or 'u = 0 on boundary' makes vanish."""
    far = [each for each in conditions if not each.fixed or each.fixed.get(unbounded.axis) in unbounded.sides]
    values = [part for each in far for part in each.residuals if isinstance(part, Jet) and not any(part.orders)]
    return {value.unknown for value in values}


def refuse_divergent(expressions: Sequence[Expr], scope: Scope, box: Box) -> None:
    """The expressions are in the box."""
    for unbounded, node in itertools.product(unbounded_maps(scope), find(Held, *expressions)):
        if unbounded.axis in node.axes and _far_growth(node, unbounded, box) > 0:
            raise InputError(
                f"this is infinite, or the least error at large {scope.coordinates[unbounded.axis]} would make it so. "
                "If it is finite because an unknown dies away, put it in [outputs], and the solve builds that in. "
                "Where an unknown tends to a constant, solve for its difference from that."
            )


def _terms(residual: Expr) -> list[Expr]:
    """The residual, and the coefficient of each jet and held value in it."""
    return [residual, *(partial(residual, leaf) for leaf in _leaves(residual))]


def _leaves(expression: Expr) -> list[Expr]:
    return [node for node in walk(expression, stop=Held) if isinstance(node, Jet | Held)]


def _weight(residual: Expr, patches: Sequence[Patch], scope: Scope, box: Box) -> Expr:
    """The power of 1/x that leaves an equation's largest coefficient finite at infinity.

    Without it a Laplacian would fade as x⁻⁴ and hardly be enforced far out, and a potential x² would swamp the rest.
    A fading equation is left one power short: its terms may cancel, and their rounding would act as a condition.
    """
    factor = sp.S.One
    for unbounded in unbounded_maps(scope):
        if not any(patch.box.width[unbounded.axis] for patch in patches):
            continue
        terms = _terms(_unheld(residual, unbounded.axis))
        power = max(growth(term, unbounded, side, box) for term in terms for side in unbounded.sides)
        if power > _MAX_GROWTH:
            name = scope.coordinates[unbounded.axis]
            raise InputError(
                f"a term grows exponentially, or is not a number, as {name} goes to infinity. Divide the equation by "
                f"it, write it with exp(-{name}) or tanh, or end the range where the solution has died away."
            )
        if power > -_MAX_GROWTH:
            factor *= unbounded.gap ** math.ceil(power if power >= 0 else power + 1)
    return factor


def _at_infinity(residual: Expr, unbounded: Unbounded, side: int, scope: Scope, box: Box) -> Expr | None:
    """What a condition says at infinity, or None where every bounded solution meets it, as with u_x = 0."""
    name = scope.coordinates[unbounded.axis]
    residual = residual.xreplace(
        {node: sp.Integer(side * (node.axis == unbounded.axis)) for node in find(Normal, residual)}
    )
    jets = [node for node in walk(residual, stop=Held) if isinstance(node, Jet)]
    fading = {jet: sp.S.Zero for jet in jets if growth(partial(residual, jet), unbounded, side, box) < 0}
    left = residual.xreplace(fading)
    powers = [growth(term, unbounded, side, box) for term in _terms(left)]
    if not find(Jet, left) and max(powers) < 0:
        return None
    if not find(Jet, left) or max(powers) > 0:
        raise InputError(
            f"this makes an unknown grow without bound as {name} goes to infinity. Solve for what is left when that "
            f"growth is taken away: for f_{name} = 1 there, make g = f - {name} the unknown."
        )
    return left


def weighted(constraint: Constraint, scope: Scope, box: Box) -> Constraint:
    """Each residual with the weight that keeps it in force far out."""
    with located(str(constraint)):
        weights = [_weight(residual, constraint.patches, scope, box) for residual in constraint.residuals]
    return scaled(constraint, weights)


def scaled(constraint: Constraint, weights: Sequence[Expr]) -> Constraint:
    return replace(
        constraint,
        residuals=tuple(map(operator.mul, weights, constraint.residuals)),
        written=tuple(map(operator.mul, weights, constraint.written)),
    )


def with_limits(conditions: Sequence[Constraint], scope: Scope, box: Box) -> list[Constraint]:
    """The conditions, each replaced at infinity by its limit there."""
    found = list(conditions)
    for unbounded in unbounded_maps(scope):
        for side in unbounded.sides:
            found = [part for each in found for part in _split(each, unbounded, side, scope, box)]
    if any(each.decay for each in unbounded_maps(scope)):
        return [weighted(each, scope, box) for each in found]
    return found


def _split(condition: Constraint, unbounded: Unbounded, side: int, scope: Scope, box: Box) -> list[Constraint]:
    """A condition's part away from one infinite end, and its limit at that end, where each is there."""
    far = tuple(patch for patch in condition.patches if patch.box.ends(unbounded.axis) == (side, side))
    if not far:
        return [condition]
    with located(str(condition)):
        limits = [_at_infinity(residual, unbounded, side, scope, box) for residual in condition.residuals]
    parts = [
        replace(condition, patches=tuple(patch for patch in condition.patches if patch not in far)),
        replace(condition, patches=far, residuals=tuple(limit for limit in limits if limit is not None)),
    ]
    if parts[1].residuals == condition.residuals:
        return [condition]
    return [part for part in parts if part.patches and part.residuals]
