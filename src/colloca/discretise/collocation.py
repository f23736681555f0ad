"""A formulation on a space: each term at its points, evaluated and linearised."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints, total
from colloca.discretise.formulation import Formulation
from colloca.discretise.space import Site, Space, Transfer
from colloca.discretise.terms import MEASURE, FarCoordinate, FarJet, Place, Term
from colloca.geometry.tree import Tree
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Jet, Normal
from colloca.linalg.elimination import Elimination
from colloca.networks.cellwise import CellField, Slab
from colloca.networks.sines import CellNetwork
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Field
from colloca.partition.mesh import Mesh, Points
from colloca.partition.meshing import build_mesh
from colloca.problem.regions import holding

# Gauss points along each direction beyond the degree: one to fix the outputs, and one to see what they miss.
_OVERSAMPLING = 2
# A group's points span a direction, and so have a linear moment along it, if they spread this far against the widest.
_LEAST_SPREAD = 0.15
# A seam is condensed if it has at most this share of a cell's weights as rows, and a cell has at least so many. Below
# that, the further fronts cost more in Python than they save. A complex factorisation counts as twice as large.
_CONDENSED_ROWS = 0.65
_CONDENSED_FROM = 54
LUMPED = -1

Known = dict[Expr, Floats]


class Slot(NamedTuple):
    """Where a jet's values are found."""

    side: int  # or LUMPED
    rate: int  # its order in time
    column: int  # among the fields, or among the lumped unknowns
    derivative: int  # among the site's


class Block:
    """A term at its points. Arrays of values are shaped (times, points), and residuals (rows, times, points)."""

    def __init__(self, formulation: Formulation, space: Space, term: Term, points: Points) -> None:
        self.formulation = formulation
        self.space = space
        self.term = term
        in_space = {jet: tuple(jet.orders[axis] for axis in formulation.axes) for jet in term.jets}
        derivatives = sorted({in_space[jet] for jet in term.jets if jet.unknown in formulation.fields})
        self.site = Site(space, points, derivatives or [(0,) * len(formulation.axes)])
        self.slots = [self._slot(jet, in_space[jet]) for jet in term.jets]
        self.sides = sorted({slot.side for slot in self.slots} - {LUMPED})
        self.rates = 1 + max((slot.rate for slot in self.slots if slot.side != LUMPED), default=0)
        time = None if formulation.time is None else Coordinate.of(formulation.time)
        self._changing = [node for node in term.given if time in node.free_symbols]
        fixed = self.coordinates(np.zeros(1))
        self._lasting = {node: evaluate(node, fixed) for node in term.given if node not in self._changing}

    def _slot(self, jet: Jet, in_space: tuple[int, ...]) -> Slot:
        rate = self.formulation.rate(jet)
        if jet.unknown in self.formulation.lumped:
            return Slot(LUMPED, rate, self.formulation.lumped.index(jet.unknown), 0)
        column = self.formulation.fields.index(jet.unknown)
        return Slot(int(isinstance(jet, FarJet)), rate, column, self.site.derivatives.index(in_space))

    def coordinates(self, times: Floats) -> Known:
        """The leaves other than jets, flat, at every point for one time after another."""
        points = self.site.points
        # A hair to each side, so that a coefficient that jumps has the value of the cell that it belongs to.
        step = self.formulation.layout.margin * points.normals
        known: Known = {MEASURE: points.weights.sum()}
        for axis in range(len(self.formulation.problem.coordinates)):
            known[Normal.of(axis)] = np.zeros(len(times) * len(points))
        for place, axis in enumerate(self.formulation.axes):
            known[Coordinate.of(axis)] = np.tile((points.points - step)[:, place], len(times))
            known[FarCoordinate.of(axis)] = np.tile((points.points + points.wrap + step)[:, place], len(times))
            known[Normal.of(axis)] = np.tile(points.normals[:, place], len(times))
        if self.formulation.time is not None:
            known[Coordinate.of(self.formulation.time)] = np.repeat(times, len(points))
        return known

    def given(self, times: Floats) -> Known:
        """The sources and coefficients."""
        if not self._changing:
            return self._lasting
        known = self.coordinates(times)
        return self._lasting | {node: evaluate(node, known).reshape(len(times), -1) for node in self._changing}

    def jets(self, rates: Floats) -> list[Floats]:
        """The term's jets, from vectors and their derivatives in time, shaped (rates, times, size)."""
        weights, lumped = self.space.split(rates)
        times = rates.shape[1]
        stacked = weights[: self.rates].reshape(-1, *weights.shape[2:])
        by_side = {side: self.site.jets(stacked, side) for side in self.sides}
        return [
            lumped[rate, :, column, None]
            if side == LUMPED
            else by_side[side][rate * times : (rate + 1) * times, column, derivative]
            for side, rate, column, derivative in self.slots
        ]

    def evaluate(self, expressions: Sequence[Expr], given: Known, jets: Sequence[Floats], times: int) -> Floats:
        known = given | dict(zip(self.term.jets, jets))
        values = np.empty((len(expressions), times, len(self.site)))
        for row, expression in enumerate(expressions):
            values[row] = evaluate(expression, known)
        return values

    def slopes(self, given: Known, jets: Sequence[Floats]) -> Floats:
        """At one time, shaped (the term's slopes, points)."""
        slopes = self.evaluate([slope.expression for slope in self.term.slopes], given, jets, 1)[:, 0]
        # A root or a logarithm can have an infinite slope at a point where its value is fine.
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def change(self, slopes: Floats, rates: Floats) -> Floats:
        """The change in the residuals, to first order, for a change in the vectors and their derivatives in time."""
        jets = self.jets(rates)
        change = np.zeros((len(self.term.expressions), rates.shape[1], len(self.site)))
        for slope, values in zip(self.term.slopes, slopes):
            change[slope.row] += values * jets[slope.jet]
        return change

    @functools.cached_property
    def stretched(self) -> "Block":
        """With each whole cell's points moved apart until the outermost lie on its faces."""
        mesh = self.space.mesh
        points = self.site.points
        cells = points.cells[:, 0]
        centres = (mesh.cells.low + mesh.cells.high)[cells] / 2
        outermost = np.polynomial.legendre.leggauss(mesh.order)[0][-1]
        moved = np.where(mesh.cut[cells, None], points.points, centres + (points.points - centres) / outermost)
        return Block(self.formulation, self.space, self.term, replace(points, points=moved))

    def moment_part(self, rows: Floats) -> Floats:
        """QQᵀ·rows. A global row is a moment itself."""
        if self.term.is_global:
            return rows
        return total(moment * self.site.by_point(self.site.by_group(moment * rows)) for moment in self.moments)

    @functools.cached_property
    def moments(self) -> Floats:
        """For each group, √w times 1 and the coordinates, made orthonormal. Shaped (moments, points)."""
        site = self.site
        roots = np.sqrt(site.points.weights)
        constant = roots / site.by_point(np.sqrt(site.by_group(site.points.weights)))
        local = self.space.mesh.cells.local(site.points.points, site.points.cells[:, 0])
        linear = (local - site.by_point(local[site.starts[:-1]].T).T).T * roots
        linear -= constant * site.by_point(site.by_group(constant * linear))
        widest = np.sqrt(site.by_group(linear**2)).max(axis=0, initial=0)
        found = [constant]
        for direction in linear:
            for earlier in found[1:]:
                direction = direction - earlier * site.by_point(site.by_group(earlier * direction))
            spread = np.sqrt(site.by_group(direction**2))
            spans = spread > np.maximum(_LEAST_SPREAD * widest, 1e-300)
            if spans.any():
                found.append(direction * site.by_point(spans / np.where(spans, spread, 1)))
        return np.array(found)


@dataclass(frozen=True, eq=False)
class Discretisation:
    formulation: Formulation
    space: Space
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, formulation: Formulation, tree: Tree, degree: int, time: float = 0.0) -> "Discretisation":
        """`time` is one at which the conditions' places are taken."""
        mesh = build_mesh(formulation.layout, tree, formulation.periodic, degree + _OVERSAMPLING)
        network = CellNetwork(tree.dimension, degree)
        return cls.on(formulation, Space(mesh, network, len(formulation.fields), len(formulation.lumped)), time)

    @classmethod
    def on(cls, formulation: Formulation, space: Space, time: float = 0.0) -> "Discretisation":
        walls = _whole_points(formulation, space.mesh.walls, time)
        placed = [(term, _points(formulation, space.mesh, term.place, walls, time)) for term in formulation.terms]
        blocks = tuple(Block(formulation, space, term, points) for term, points in placed if len(points))
        return cls(formulation, space, blocks)

    @property
    def mesh(self) -> Mesh:
        return self.space.mesh

    @property
    def degree(self) -> int:
        return self.space.network.degree

    @property
    def _seams(self) -> tuple[Ints, Ints]:
        """The cells on the two sides of each seam, and its number of rows."""
        for block in self.blocks:
            if len(block.sides) == 2:
                return block.site.cells, block.site.sizes * len(block.term.expressions)
        return np.empty((0, 2), int), np.arange(0)

    @functools.cached_property
    def traces(self) -> Ints:
        """For each seam that is condensed, its trace's place among the blocks, after the cells'. For the others -1."""
        size = self.space.cell_size
        costly = size * (1 if self.formulation.time is None else 2) >= _CONDENSED_FROM
        condensed = (self._seams[1] <= _CONDENSED_ROWS * size) & costly
        return np.where(condensed, len(self.mesh.cells) + np.cumsum(condensed) - 1, -1)

    @functools.cached_property
    def elimination(self) -> Elimination:
        sides, rows = self._seams
        condensed = self.traces >= 0
        pairs = [np.sort(sides[~condensed], axis=1)[:, ::-1]]
        pairs += [np.stack([self.traces, cells], axis=1)[condensed] for cells in sides.T]
        sizes = [self.space.cell_size] * len(self.mesh.cells) + rows[condensed].tolist()
        centres = (self.mesh.tree.low + self.mesh.tree.high)[self.mesh.cells.leaf] / 2
        places = np.vstack([centres, centres[sides[condensed, 0]]])
        return Elimination.of(sizes, np.unique(np.vstack(pairs), axis=0), places)

    def slab(self, vectors: Floats) -> Slab:
        """The problem's own unknowns, from a vector for each output in time."""
        weights, lumped = self.space.split(vectors)
        every = np.zeros((*weights.shape[:2], self.formulation.count, self.space.network.size))
        every[:, :, self.formulation.fields] = self.space.network_weights(weights)
        every[:, :, self.formulation.lumped, 0] = lumped[:, None]
        return Slab(self.mesh.cells, self.degree, every[:, :, : len(self.formulation.problem.unknowns)].copy())

    def field(self, vector: Floats) -> CellField:
        """A steady solution."""
        return CellField((self.slab(vector[None]),), self.formulation.axes, self.formulation.layout.regions)

    def sampled(self, field: Field, time: float = 0.0, rate: int = 0) -> Floats:
        """The vector nearest to any field of the problem's unknowns, or to its derivative in time."""
        formulation = self.formulation
        orders = tuple(rate * (axis == formulation.time) for axis in range(len(formulation.problem.coordinates)))
        points = whole_coordinates(formulation, self.space.inside.points.points, time)
        values = np.zeros((formulation.count, len(points)))
        values[: len(formulation.problem.unknowns)] = field.jets(points, plan_for([orders], len(orders)))[-1].T
        weights = self.space.projected(values[None, formulation.fields])[0]
        return self.space.joined(weights, values[formulation.lumped, 0])

    def transferred(self, vectors: Floats, source: "Discretisation") -> Floats:
        """The nearest functions to those of another discretisation of the same unknowns."""
        return Transfer(source.space, self.space)(vectors)


def whole_coordinates(formulation: Formulation, points: Floats, time: float) -> Floats:
    """Points or normals in all the problem's coordinates."""
    whole = np.full((len(points), len(formulation.problem.coordinates)), time, float)
    whole[:, formulation.axes] = points
    return whole


def _whole_points(formulation: Formulation, points: Points, time: float) -> tuple[Floats, Floats]:
    return whole_coordinates(formulation, points.points, time), whole_coordinates(formulation, points.normals, 0.0)


def _points(formulation: Formulation, mesh: Mesh, place: Place, walls: tuple[Floats, Floats], time: float) -> Points:
    if place.kind == "seam":
        return mesh.seams
    if place.kind == "wall":
        assert place.condition is not None
        return mesh.walls[holding(place.condition, *walls)]
    if place.kind == "lumped":
        return Points.inside(mesh.cells.anchors[:1], np.ones(1), np.zeros(1, int))
    points = mesh.interior
    if place.kind == "section":
        points = mesh.section({formulation.axes.index(axis): value for axis, value in place.fixed.items()})
    if place.face:
        points.normals[:, formulation.axes.index(place.face[0])] = place.face[1]
    if place.test == 1 or not len(points):
        return points
    at, normals = _whole_points(formulation, points, time)
    return points[evaluate(place.test, {Coordinate: at.T, Normal: normals.T}) + np.zeros(len(points)) != 0]
