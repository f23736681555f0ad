"""Expressions of a field at points, with their held values, integrals and extremes worked out to a tolerance."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints, product, rms, total
from colloca.assess.cubature import Integrand, Measured
from colloca.assess.extremes import Peak, highest
from colloca.assess.pieces import Cells, Pieces
from colloca.assess.rules import Region
from colloca.errors import InputError
from colloca.language.evaluate import evaluate
from colloca.language.nodes import (
    Coordinate,
    Expr,
    Extreme,
    Held,
    Integrated,
    Jet,
    Magnitude,
    Positive,
    Summed,
    Where,
    find,
    walk,
)
from colloca.language.vectors import EachJet
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Field
from colloca.problem.patches import leaves
from colloca.problem.problem import Problem

CHUNK = 500_000  # numbers in the jets of one unknown at a time
ROWS_AT_ONCE = 100  # of an integral that leaves a coordinate free
TOLERANCE_FACTORS = {1: 1e-3, 2: 1.0, 3: 3.0}  # by an integral's dimension: digits are cheap on a line, dear in space
NEIGHBOURS = 12
NEIGHBOURHOOD = 0.15  # of a cell's width: about half a wave of the error of a polynomial of degree 8
# The least share of ∫|difference| that is charged to an integral, in case ∫difference vanishes by chance.
UNCANCELLED_SHARE = 0.03
AXIS_STEP = 0.01  # of a cell's width: a quotient by r is extrapolated from AXIS_POINTS multiples of this
AXIS_POINTS = 6
INSET = 1e-12  # of the domain's size: a held point on the outline or on a jump is moved by this much


class Chain(NamedTuple):
    """Held values and integrals that stand directly inside one another, as a single operation."""

    inner: Expr
    fixed: dict[int, float]
    axes: tuple[int, ...]  # that are integrated over
    part: str | None  # of the outline

    @classmethod
    def of(cls, node: Expr) -> "Chain":
        fixed: dict[int, float] = {}
        axes: set[int] = set()
        part = None
        while (type(node) is Held or isinstance(node, Integrated | Summed)) and not set(node.axes) & {*axes, *fixed}:
            if type(node) is Held:
                fixed[node.axes[0]] = float(node.args[2])
            else:
                axes.update(node.axes)
            if isinstance(node, Summed) and node.on_outline:
                part = node.part or "boundary"
            node = node.args[0]
        return cls(node, fixed, tuple(sorted(axes)), part)


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluator:
    """With a `reference`, results also carry the change that it makes to them."""

    problem: Problem
    field: Field
    tol: float  # relative, for each integral and extreme
    reference: Field | None = None
    _constants: dict[Expr, Measured] = dataclasses.field(default_factory=dict, init=False)
    _peaks: dict[tuple[Expr, bytes], Peak] = dataclasses.field(default_factory=dict, init=False)

    @functools.cached_property
    def cells(self) -> Cells:
        return Cells(self.field, self.problem.box)

    @functools.cached_property
    def _alone(self) -> "Evaluator":
        """The same without a reference."""
        if self.reference is None:
            return self
        alone = dataclasses.replace(self, reference=None)
        vars(alone).update(cells=self.cells, _peaks=self._peaks)
        return alone

    def measure(self, expression: Expr, points: Floats, normals: Floats | None = None) -> Measured:
        return self.measure_all([expression], points, normals)[0]

    def measure_all(self, expressions: list[Expr], points: Floats, normals: Floats | None = None) -> list[Measured]:
        """At points shaped (points, coordinates)."""
        normals = np.zeros(points.shape) if normals is None else normals
        found = self._pointwise(expressions, points, normals, integrating=False)
        return [self._by_the_axis(each, own, points, normals) for each, own in zip(expressions, found)]

    def _by_the_axis(self, expression: Expr, found: Measured, points: Floats, normals: Floats) -> Measured:
        """With a quotient such as u/r extrapolated to the points near r = 0, where the error in u would swamp it."""
        axis = self.problem.domain.radius
        if axis is None or self.problem.box.low[axis] or not _divides_by(expression, Coordinate.of(axis)):
            return found
        rows = np.flatnonzero(points[:, axis] < AXIS_STEP * self.problem.box.width[axis])
        if not len(rows):
            return found
        step = AXIS_STEP * self.cells.widths(points[rows])[:, axis]
        rows, step = rows[points[rows, axis] < step], step[points[rows, axis] < step]
        multiples = np.arange(1, AXIS_POINTS + 1)
        line = np.repeat(points[rows], AXIS_POINTS, axis=0)
        line[:, axis] = np.outer(step, multiples).ravel()
        (there,) = self._pointwise([expression], line, np.repeat(normals[rows], AXIS_POINTS, axis=0), integrating=True)
        value, error, size, change, spread = np.reshape(there, (len(there), len(rows), AXIS_POINTS))
        weights = _lagrange(multiples, points[rows, axis] / step)
        limit = np.sum(weights * value, axis=1)
        rougher = np.sum(_lagrange(multiples[:-1], points[rows, axis] / step) * value[:, :-1], axis=1)
        error = np.abs(limit - rougher) + np.sum(np.abs(weights) * error, axis=1)
        merged = np.array(found)
        merged[:, rows] = limit, error, size.max(axis=1), np.sum(weights * change, axis=1), spread.max(axis=1)
        return Measured(*merged)

    def _pointwise(self, expressions: list[Expr], points: Floats, normals: Floats, integrating: bool) -> list[Measured]:
        """`integrating` says that the points are the nodes of a rule, which need no neighbours."""
        nodes = list(walk(*expressions, stop=Held))
        jets = [node for node in nodes if isinstance(node, Jet)]
        held = {node: self._held(node, points, normals) for node in nodes if isinstance(node, Held)}
        at_jets = jet_values(self.field, jets, points)
        given = leaves(points, normals) | at_jets | {node: each.value for node, each in held.items()}
        sizes = {node: each.size for node, each in held.items()}
        changes = {node: each.change for node, each in held.items()}
        nearby: list[dict[Expr, Floats]] = []
        if self.reference and jets:
            theirs = jet_values(self.reference, jets, points)
            differences = {jet: theirs[jet] - at_jets[jet] for jet in jets}
            changes |= differences
            nearby = [differences] if integrating else self._nearby_differences(self.reference, jets, points)
        zero = np.zeros(len(points))
        known = dict(given)
        results = []
        with np.errstate(all="ignore"):
            for expression in expressions:
                value = evaluate(expression, known) + zero
                effect = functools.partial(_effect, expression, given, value)
                error = sum((np.abs(effect({node: each.error})) for node, each in held.items()), zero)
                spread = sum((np.abs(effect({node: each.spread})) for node, each in held.items()), zero)
                if nearby:
                    spread = spread + rms(np.array([effect(each) for each in nearby]), axis=0)
                size = _size(expression, known, sizes) + zero
                results.append(Measured(value, error, size, effect(changes), spread))
        return results

    def _nearby_differences(self, reference: Field, jets: list[Jet], points: Floats) -> list[dict[Expr, Floats]]:
        """The reference's jets less the field's, at each of several points near the given ones."""
        near = neighbours(self.problem, points, NEIGHBOURHOOD * self.cells.widths(points))
        ours, theirs = (jet_values(field, jets, np.concatenate(near)) for field in (self.field, reference))
        parts = [np.split(theirs[jet] - ours[jet], len(near), axis=-1) for jet in jets]
        return [dict(zip(jets, each)) for each in zip(*parts)]

    def _held(self, node: Expr, points: Floats, normals: Floats) -> Measured:
        """Points that agree in the coordinates that the node depends on share its value."""
        free = sorted(self.problem.scope.free_axes(node))
        if not len(points):
            return Measured(*np.zeros((len(Measured._fields), 0)))
        if not free:
            if node not in self._constants:
                self._constants[node] = self._rows(node, points[:1], normals[:1])
            return Measured(*(np.repeat(each, len(points)) for each in self._constants[node]))
        keys = np.hstack([points[:, free], normals[:, free]])
        _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return Measured(*(each[groups.ravel()] for each in self._rows(node, points[first], normals[first])))

    def _rows(self, node: Expr, points: Floats, normals: Floats) -> Measured:
        if isinstance(node, Extreme):
            peaks = [self.peak(node, point) for point in points]
            places, facing, errors = map(np.array, zip(*peaks))
            there = self.measure(node.args[0], places, facing)
            return self._against_reference(there._replace(error=there.error + errors), node, points, normals)
        chain = Chain.of(node)
        if not chain.axes:
            return self._value(chain, points, normals)
        batches = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(points), ROWS_AT_ONCE)]
        return Measured(*np.hstack([self._integral(node, points[rows], normals[rows]) for rows in batches]))

    def _against_reference(self, found: Measured, node: Expr, points: Floats, normals: Floats) -> Measured:
        """With the change to a search or a quadrature that is the reference's own."""
        if self.reference is None:
            return found
        theirs = Evaluator(self.problem, self.reference, self.tol).measure(node, points, normals)
        return found._replace(change=theirs.value - found.value)

    def _value(self, chain: Chain, points: Floats, normals: Floats) -> Measured:
        """NaN outside the shape. Where the point had to be moved, moving it as far again shows what that changed."""
        moved = self.held_at(chain, points)
        inside = ~np.isnan(moved).any(axis=1)
        found = self.measure(chain.inner, moved[inside], normals[inside])
        shift = np.zeros(moved.shape)
        shift[:, list(chain.fixed)] = moved[:, list(chain.fixed)] - list(chain.fixed.values())
        if self.reference and shift[inside].any():
            further = self._alone.measure(chain.inner, (moved + shift)[inside], normals[inside])
            found = found._replace(spread=found.spread + np.nan_to_num(np.abs(further.value - found.value)))
        filled = np.full((len(found), len(points)), np.nan)
        filled[:, inside] = found
        return Measured(*filled)

    def held_at(self, chain: Chain, points: Floats) -> Floats:
        """The points with the chain's coordinates held, just inside the domain and to one side of any jump."""
        problem = self.problem
        points = points.copy()
        jets = find(Jet, chain.inner)
        has_switch = bool(jets and find(Positive, chain.inner))
        has_slope = any(any(jet.orders) for jet in jets)
        for axis, value in chain.fixed.items():
            has_jump = has_switch or (has_slope and value not in problem.box.ends(axis))
            step = has_jump * (INSET * problem.box.width[axis] + 4 * np.spacing(abs(value)))
            points[:, axis] = value + step if value + step < problem.box.high[axis] else value - step
        shape = problem.domain.shape
        axes = list(problem.scope.shape_axes)
        if shape is None or not set(axes) & set(chain.fixed) or not _has_own_jets(chain.inner):
            return points
        admitted = problem.domain.admitted(points)
        rows = np.flatnonzero(~np.isnan(admitted[:, 0]))
        if not len(rows) and set(axes) <= set(chain.fixed):
            raise InputError(
                f"value(...) is asked for at {problem.listed(chain.fixed)}, which is outside the shape "
                f"{problem.statement.domain['shape']}. Move the point onto the part."
            )
        reach = max(INSET * problem.box.width[axes].max(), 4 * shape.margin)
        entered = shape.entered(admitted[rows][:, axes], reach)
        admitted[rows[:, None], axes] = np.where(np.isnan(entered), admitted[rows][:, axes], entered)
        return admitted

    def _integral(self, node: Expr, points: Floats, normals: Floats) -> Measured:
        chain = Chain.of(node)
        region = Region.of(self.problem, chain.axes, chain.inner, chain.part)
        integrand = Integrand(self.problem, chain.inner, region, self._at_nodes, self._alone._at_nodes, normals)
        tol = self.tol * TOLERANCE_FACTORS.get(region.dimension, TOLERANCE_FACTORS[3])
        with np.errstate(all="ignore"):
            found = integrand.integral(self._pieces(self.held_at(chain, points), chain.axes), tol)
        if region.dimension == 1 or integrand.follows_unknowns:
            found = self._against_reference(found, node, points, normals)
        spread = UNCANCELLED_SHARE * found.spread
        if region.layout:  # which places its surfaces, and the points beside them, to within its margin
            spread += 4 * region.layout.margin / np.min(region.layout.high - region.layout.low) * found.size
        return found._replace(spread=spread)

    def _at_nodes(self, expression: Expr, points: Floats, normals: Floats) -> Measured:
        return self._pointwise([expression], points, normals, integrating=True)[0]

    def _pieces(self, points: Floats, axes: tuple[int, ...]) -> Pieces:
        """The parts of the field's cells that each point sweeps as it runs over the axes."""
        runs = np.isin(np.arange(points.shape[1]), axes)
        box = self.problem.box
        return self.cells.within(
            Pieces(np.arange(len(points)), np.where(runs, box.low, points), np.where(runs, box.high, points))
        )

    def peak(self, node: Extreme, point: Floats) -> Peak:
        """Where an extreme is attained, for the parameters' values at `point`."""
        key = node, point[list(self.problem.scope.parameters)].tobytes()
        if key not in self._peaks:
            alone = self._alone
            region = Region.of(self.problem, node.axes, node.args[0])
            no_normal = np.zeros((1, len(point)))
            integrand = Integrand(self.problem, node.args[0], region, alone.measure, alone._at_nodes, no_normal)
            pieces = self._pieces(point[None], node.axes)
            with np.errstate(all="ignore"):
                self._peaks[key] = highest(integrand, node.sign, pieces, self.cells, node.part, self.tol)
        return self._peaks[key]


def jet_values(field: Field, jets: list[Jet], points: Floats) -> dict[Expr, Floats]:
    """Each shaped (points,), or (components, points) for a derivative along each component of a vector."""
    if not jets:
        return {}
    wanted = {jet: jet.every() if isinstance(jet, EachJet) else [jet.orders] for jet in jets}
    plan = plan_for([orders for each in wanted.values() for orders in each], points.shape[1])
    row_of = {orders: row for row, orders in enumerate(plan)}
    values = {jet: np.empty((len(each), len(points))) for jet, each in wanted.items()}
    step = CHUNK // len(plan) + 100
    for start in range(0, len(points), step):
        table = field.jets(points[start : start + step], plan)
        for jet, each in wanted.items():
            values[jet][:, start : start + step] = table[[row_of[orders] for orders in each], :, jet.unknown]
    return {jet: each if isinstance(jet, EachJet) else each[0] for jet, each in values.items()}


def neighbours(problem: Problem, points: Floats, reach: Floats) -> Floats:
    """Points within `reach` of each point, shaped (NEIGHBOURS, *points.shape).

    One that would leave the domain, or the point's material, is mirrored through the point or else stays there.
    """
    offsets = np.random.default_rng(0).uniform(-1, 1, (NEIGHBOURS, 1, points.shape[1])) * np.broadcast_to(
        reach, points.shape
    )
    near = np.broadcast_to(points, offsets.shape)
    for direction in (-1, 1):
        tried = (points + direction * offsets).clip(problem.box.low, problem.box.high)
        flat = tried.reshape(-1, points.shape[1])
        allowed = problem.domain.contains(flat).reshape(NEIGHBOURS, -1)
        if problem.division:
            allowed &= problem.division.regions(flat).reshape(NEIGHBOURS, -1) == problem.division.regions(points)
        near = np.where(allowed[:, :, None], tried, near)
    return near


def _divides_by(expression: Expr, coordinate: Expr) -> bool:
    nodes = walk(expression, stop=Held)
    divides = any(node.is_Pow and node.base == coordinate and node.exp.is_negative for node in nodes)
    return divides and _has_own_jets(expression)


def _lagrange(nodes: Ints, places: Floats) -> Floats:
    """The weights of the values at `nodes` in their interpolating polynomial, shaped (places, nodes)."""
    return np.vander(places, len(nodes)) @ np.linalg.inv(np.vander(nodes))


def _has_own_jets(expression: Expr) -> bool:
    return any(isinstance(node, Jet) for node in walk(expression, stop=Held))


def _effect(expression: Expr, given: dict[Expr, Floats], value: Floats, changes: dict[Expr, Floats]) -> Floats:
    """How far the expression moves from `value` when some of its leaves change."""
    if not any(change.any() for change in changes.values()):
        return np.zeros(len(value))
    changed = given | {leaf: given[leaf] + change for leaf, change in changes.items()}
    return evaluate(expression, changed) - value


def _size(node: Expr, known: dict[Expr, Floats], sizes: dict[Expr, Floats]) -> Floats:
    """What the node would be if none of its terms cancelled. `sizes` gives the held nodes', and gains the rest."""
    if node not in sizes:
        if node.is_Add or node.is_Mul:
            combine = total if node.is_Add else product
            sizes[node] = combine(_size(argument, known, sizes) for argument in node.args)
        elif isinstance(node, Where):
            branches = (_size(branch, known, sizes) for branch in node.args[1:])
            sizes[node] = np.where(evaluate(node.args[0], known), *branches)
        elif isinstance(node, Magnitude):
            sizes[node] = _size(node.args[0], known, sizes)
        elif node.is_Pow and node.exp.is_Number and node.exp > 0:
            sizes[node] = _size(node.base, known, sizes) ** float(node.exp) if node.exp <= 2 else np.abs(known[node])
        else:
            sizes[node] = np.abs(evaluate(node, known))
    return sizes[node]
