"""Single numbers from a solution, such as a flux or a peak stress, with error bars.

For a quantity Q, Q(reference) - Q(field) is the leading term of the error. The two can agree by chance, so the
difference is never taken to be less than its spread around the points that Q looks at.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from colloca.arrays import Floats, rms
from colloca.assess.cubature import CANCELLATION, ROUNDING, Measured
from colloca.assess.quantities import Chain, Evaluator, neighbours
from colloca.language.evaluate import number
from colloca.language.nodes import Expr, Extreme, Held, Integrated, Jet, Normal, Summed, find, walk
from colloca.networks.cellwise import CellField
from colloca.networks.taylor import Plan
from colloca.networks.trial import Field
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of

QUADRATURE_SHARE = 0.05  # of the tolerance, for the error of integrals and searches
TIGHTEST = 1e-13
PARAMETER_DRAWS = 8  # at which an output that depends on the parameters is checked, beside their centre
TERMS_REACH = 0.1  # of the domain's width: a jet's size as a term is its RMS within this distance
EXACT_ZERO = 1e-11  # of its terms: a value this small is zero by a symmetry that the field itself has
# A value that is only within its error bar of zero may be merely small, so it is resolved this much further.
DOUBTFUL_ZERO = 0.01


@dataclasses.dataclass(frozen=True)
class Growth:
    """When a quantity counts as growing without bound, on rings that close in on a point."""

    small_cell: float = 2.0**-14  # of the domain's width. Any larger cell may yet hide a small fillet or a thin layer
    nearest_ring: float = 4.0  # in widths of that cell, within which the field is not accurate
    ring_ratio: float = 4.0
    rings: int = 5
    least_ratio: float = 0.97  # of one rise to the one before. It is 1 for log r, and 0.93 for the bounded r^0.05
    agreement: float = 0.3  # with the reference's rises. Noise in a derivative grows too, but differently in each
    ratio_spread: float = 1.5  # under a power law the ratios are equal


class Output(NamedTuple):
    value: float
    error: float  # absolute
    scale: float  # what the tolerance is relative to
    unbounded: bool


def values(
    problem: Problem, field: Field, expressions: Sequence[Expr], points: Floats, tol: float
) -> tuple[Floats, Floats]:
    """The expressions at points of the domain, and the errors of their integrals, each shaped (expressions, points)."""
    _, found = _measured(Evaluator(problem, field, QUADRATURE_SHARE * tol), expressions, points, tol)
    return np.array([each.value for each in found]), np.array([each.error for each in found])


def error_bars(
    problem: Problem,
    field: Field,
    reference: Field,
    factor: float,
    expressions: Sequence[Expr],
    points: Floats,
    tol: float,
) -> Floats:
    """The absolute errors of the expressions at the points, shaped (expressions, points)."""
    evaluator = Evaluator(problem, field, QUADRATURE_SHARE * tol, reference)
    return _with_error_bars(evaluator, factor, expressions, points, tol)[2]


def assess_outputs(
    problem: Problem, field: Field, reference: Field | None, factor: float, tol: float
) -> dict[str, Output]:
    """The problem's outputs. `factor` allows for the reference's own error; without a reference errors are infinite.

    With parameters, the value is that at their centre, and the error is the worst of several draws, in proportion.
    """
    if not problem.outputs:
        return {}
    points = anchor_of(problem.domain)[None]
    if parameters := list(problem.scope.parameters):
        points = np.repeat(points, 1 + PARAMETER_DRAWS, axis=0)
        points[0, parameters] = problem.box.centre[parameters]
        points[1:, parameters] = problem.box.sample(PARAMETER_DRAWS, np.random.default_rng(0), 0.5)[:, parameters]
    evaluator = Evaluator(problem, field, QUADRATURE_SHARE * tol, reference)
    evaluator, found, errors = _with_error_bars(evaluator, factor, list(problem.outputs.values()), points, tol)
    outputs = {}
    for (name, expression), measured, error in zip(problem.outputs.items(), found, errors):
        scale = _scale(evaluator, expression, points, measured.value, error)
        with np.errstate(all="ignore"):
            worst = np.nanmax([error[0], *(error * scale[0] / scale)]) if np.isfinite(error).all() else np.inf
        unbounded = bool(np.isinf(measured.value[0])) and not find((Integrated, Summed), expression)
        if not unbounded and not worst <= tol * scale[0]:
            unbounded = _is_unbounded(evaluator, expression, points[0], Growth())
        outputs[name] = Output(float(measured.value[0]), float(worst), float(scale[0]), unbounded)
    return outputs


def reported(problem: Problem, outputs: dict[str, Output]) -> dict[str, dict[str, Any]]:
    """The outputs as report.json holds them. What is not a finite number is None."""
    entries = {}
    for name, output in outputs.items():
        has_value = np.isfinite(output.value) and not output.unbounded
        has_error = has_value and np.isfinite(output.error)
        entry: dict[str, Any] = {
            "value": output.value if has_value else None,
            "error": output.error if has_error else None,
        }
        if unit := problem.unit_of(name):
            entry["unit"] = unit
        entries[name] = entry
    return entries


def localised(problem: Problem, field: Field, expression: Expr, tol: float = 1e-5) -> Expr:
    """The expression with each maximum and minimum replaced by a value at the place where the field attains it."""
    evaluator = Evaluator(problem, field, tol)

    def local(node: Expr) -> Expr:
        return node.xreplace({extreme: at_peak(extreme) for extreme in find(Extreme, node)})

    def at_peak(extreme: Extreme) -> Expr:
        peak = evaluator.peak(extreme, problem.box.centre)
        own_normals = {node: number(peak.normal[node.axis]) for node in find(Normal, extreme)}
        held = _outside_held(local(extreme.args[0]), own_normals)
        for axis in extreme.axes:
            held = Held(held, axis, sp.Float(peak.point[axis]))
        return held

    return local(expression)


def _outside_held(expression: Expr, replacements: dict[Expr, Expr]) -> Expr:
    """The expression with some nodes replaced, except under integrals over an outline, which bring their normals."""
    kept = {node: node for node in find(Held, expression) if getattr(node, "on_outline", False)}
    return expression.xreplace(replacements | kept)


def _measured(
    evaluator: Evaluator, expressions: Sequence[Expr], points: Floats, tol: float
) -> tuple[Evaluator, list[Measured]]:
    """The results, and what gave them. Where integrals cancel in an expression, they are made more accurate."""
    expressions = [sp.S(expression) for expression in expressions]
    found = evaluator.measure_all(expressions, points)
    with np.errstate(all="ignore"):
        excess = [each.error / (tol * np.maximum(np.abs(each.value), CANCELLATION**2 * each.size)) for each in found]
        is_cancelling = [each.error < 2 * evaluator.tol * each.size for each in found]  # else the budget was spent
    worst = np.max(np.nan_to_num(excess), where=is_cancelling, initial=0.0) / (4 * QUADRATURE_SHARE)
    if worst <= 1:
        return evaluator, found
    reached = max(np.max(each.error / each.size, where=each.size > 0, initial=0.0) for each in found)
    tighter = dataclasses.replace(evaluator, tol=max(min(evaluator.tol, reached) / (4 * worst), TIGHTEST))
    return tighter, tighter.measure_all(expressions, points)


def _with_error_bars(
    evaluator: Evaluator, factor: float, expressions: Sequence[Expr], points: Floats, tol: float
) -> tuple[Evaluator, list[Measured], Floats]:
    evaluator, found = _measured(evaluator, expressions, points, tol)
    if evaluator.reference is None:
        return evaluator, found, np.full((len(found), len(points)), np.inf)
    errors = np.array(
        [factor * np.maximum(np.abs(each.change), each.spread) + each.error + ROUNDING * each.size for each in found]
    )
    errors[[_is_beyond_degree(evaluator.field, expression) for expression in expressions]] = np.inf
    return evaluator, found, errors


def _is_beyond_degree(field: Field, expression: Expr) -> bool:
    """Whether it takes more derivatives than the cells' networks have. The reference might then agree on zero."""
    if not isinstance(field, CellField):
        return False
    slab = field.slabs[-1]
    for jet in find(Jet, expression):
        in_time = 0 if field.time is None else jet.orders[field.time]
        if in_time >= len(slab.weights) or sum(jet.orders) - in_time > slab.degree:
            return True
    return False


@dataclasses.dataclass(frozen=True)
class _Envelope:
    """The RMS of a field's jets around each point. A jet that is zero by symmetry is large a little way off."""

    problem: Problem
    field: Field

    def jets(self, points: Floats, plan: Plan) -> Floats:
        reach = TERMS_REACH * self.problem.box.width
        near = neighbours(self.problem, points, reach)
        jets = self.field.jets(np.concatenate(near), plan).reshape(len(plan), *near.shape[:2], -1)
        # A derivative along which nothing changes is measured as if the unknown's own variation lay along it.
        lengths = TERMS_REACH * np.prod(self.problem.box.width ** np.array(plan), axis=1)
        lengths[0] = 1
        return np.maximum(rms(jets, axis=1), jets[0].std(axis=0) / lengths[:, None, None])


def _scale(evaluator: Evaluator, expression: Expr, points: Floats, value: Floats, error: Floats) -> Floats:
    """|value| or, where that cannot be told from zero, the size of its terms."""
    magnitude = np.abs(value)
    is_zero = (magnitude <= error) & np.isfinite(error)
    if not is_zero.any():
        return magnitude
    problem = evaluator.problem
    local = localised(problem, evaluator.field, expression)
    terms = Evaluator(problem, _Envelope(problem, evaluator.field), np.inf).measure(local, points).size
    terms = np.fmax(terms, evaluator.measure(expression, points).size)
    zero_scale = np.where(magnitude <= EXACT_ZERO * terms, terms, DOUBTFUL_ZERO * terms)
    return np.where(is_zero, np.maximum(zero_scale, magnitude), magnitude)


def _is_unbounded(evaluator: Evaluator, expression: Expr, point: Floats, growth: Growth) -> bool:
    """Whether any of the expression's extremes or point values grows without bound as its place is approached."""
    for node in walk(expression, stop=Held):
        if isinstance(node, Extreme):
            peak = evaluator.peak(node, point)
            inner, place, normal = node.args[0], peak.point, peak.normal
        elif isinstance(node, Held) and not (chain := Chain.of(node)).axes:
            inner, place, normal = chain.inner, evaluator.held_at(chain, point[None])[0], np.zeros(len(point))
        else:
            continue
        if _grows(evaluator, inner, place, normal, growth):
            return True
    return False


def _grows(evaluator: Evaluator, expression: Expr, place: Floats, normal: Floats, growth: Growth) -> bool:
    """Whether the greatest |expression| on rings around a place rises as a power or a logarithm of their radius."""
    problem = evaluator.problem
    widths = evaluator.cells.widths(place[None])[0]
    graded = widths <= growth.small_cell * problem.box.width
    if not graded.any():
        return False
    directions = np.random.default_rng(0).standard_normal((64, len(place))) * graded
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radii = growth.nearest_ring * growth.ring_ratio ** np.arange(growth.rings)[::-1]
    rings = (place + radii[:, None, None] * directions * widths).reshape(-1, len(place))
    inside = problem.domain.contains(rings).reshape(growth.rings, -1).all(axis=0)
    if not inside.any():
        return False
    rings = rings[np.tile(inside, growth.rings)]

    def rises_of(field: Field) -> Floats:
        found = Evaluator(problem, field, evaluator.tol).measure(
            expression, rings, np.broadcast_to(normal, rings.shape)
        )
        return np.diff(np.abs(found.value).reshape(growth.rings, -1).max(axis=1))

    rises = rises_of(evaluator.field)
    if not (np.abs(rises_of(evaluator.reference or evaluator.field) - rises) < growth.agreement * rises).all():
        return False
    ratios = rises[1:] / rises[:-1]
    return bool(ratios.min() >= growth.least_ratio and ratios.max() <= growth.ratio_spread * ratios.min())
