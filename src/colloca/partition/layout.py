"""What a box of the domain holds: which regions, which parts of the outline and interfaces, and rules over them.

Points are shaped (n, d) and boxes come as `low` and `high` shaped (boxes, d), in the layout's own axes only.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import sympy as sp

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.box import Box
from colloca.geometry.search import between, members
from colloca.geometry.shapes import Shape
from colloca.geometry.surfaces import unit
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Supplied, find
from colloca.partition.arrangement import Arrangement
from colloca.partition.events import EventFinder
from colloca.partition.faceting import cube_corners
from colloca.partition.flats import Flats, data_planes
from colloca.partition.levels import level_sheets, shape_sheets, shapes_in, smooth_levels
from colloca.partition.sweep import PROBE, Boxes, SurfaceSweep, VolumeSweep, gauss
from colloca.problem.division import tests_for
from colloca.problem.interfaces import axes_of
from colloca.problem.problem import Problem

_REGION_BITS = 40  # a region's number has a bit for each test; further tests are hashed into these
_FEW_SURFACES = 6  # in a box. Among more, as on a mesh, a small one gets few points
_ROOM = 4  # margins that are left around a surface, so that lines cross it in their interior
_BATCH = 512  # cut boxes that are swept at a time, to bound the memory


class Rule(NamedTuple):
    box: Ints  # sorted
    points: Floats
    weights: Floats  # positive, in the plain measure of the coordinates
    region: Ints


class SurfaceRule(NamedTuple):
    box: Ints  # sorted
    points: Floats
    weights: Floats
    normals: Floats  # unit, of either sign
    surface: Ints  # the smooth surface, or the flat face of a mesh, that each point lies on


AnyRule = TypeVar("AnyRule", Rule, SurfaceRule)


@dataclass(frozen=True, eq=False)
class Layout:
    problem: Problem
    axes: tuple[int, ...]
    low: Floats
    high: Floats
    margin: float  # a step this long along a normal, from a point of a surface, lands surely on that side of it
    tests: tuple[Expr, ...]  # whose outcomes tell the regions apart

    @classmethod
    def of(cls, problem: Problem, axes: tuple[int, ...], more_tests: Sequence[Expr] = ()) -> "Layout":
        """`axes` are the space axes, or all where time is treated as space. `more_tests` divide the regions further."""
        scope = replace(problem.scope, time=None) if problem.scope.time in axes else problem.scope
        found = {*tests_for(problem.equations, scope, sources=True, cuts=()), *more_tests}
        tests = sorted((test for test in found if axes_of(test) <= set(axes)), key=_lasting_order)
        low, high = (np.array(ends)[list(axes)] for ends in (problem.box.low, problem.box.high))
        shapes = shapes_in(*tests) + ([problem.domain.shape] if problem.domain.shape else [])
        cut = sorted(axes_of(*tests) | set(problem.scope.shape_axes)) or list(axes)
        ends = np.array([problem.box.low, problem.box.high])[:, cut]
        rounding = 1e-11 * np.ptp(ends, axis=0).min() + 1e-13 * np.abs(ends).max() if cut else 0.0
        margin = max([rounding, *(4 * shape.margin for shape in shapes)])
        return cls(problem, tuple(axes), low, high, float(margin), tuple(tests))

    def regions(self, points: Floats) -> Ints:
        """-1 outside the domain. Inside, a number below 2^40 for the tests' outcomes, the same in any run."""
        inside = between(points, self.low, self.high)
        if self.problem.domain.shape:
            inside &= self.problem.domain.shape.contains(points[:, self._drawn_in])
        numbers = np.zeros(len(points), np.int64)
        known = dict(zip(map(Coordinate.of, self.axes), points.T)) | self._insides(points)
        for test, code in zip(self.tests, self._codes):
            with np.errstate(all="ignore"):
                numbers ^= code * (evaluate(test, known) != 0)
        return np.where(inside, numbers, -1)

    def is_cut(self, low: Floats, high: Floats) -> Bools:
        """Whether the outline or an interface passes through each open box, or across each flat one."""
        cut = np.zeros(len(low), bool)
        near = self._near_sheets(low, high)
        if not len(near):
            return cut
        # Most cut boxes show it at their corners.
        half = (high - low)[near] / 2
        reach = (0.999 * half - 2 * self.margin).clip(0, None)
        corners = low[near] + half + self.margin * (half == 0) + cube_corners(len(self.axes))[:, None] * reach
        regions = self.regions(corners.reshape(-1, len(self.axes))).reshape(-1, len(near))
        cut[near] = (regions != regions[0]).any(axis=0)
        undecided = near[~cut[near]]
        # Stepping over a mesh's gentle joints settles nearly every cut box, at far less cost.
        for exact in (False, True) if self._sheets.corners.gentle.any() else (True,):
            for rows, axes in _grouped(undecided, np.where(high > low, 0, -np.inf)[undecided], 8 * _BATCH):
                sweep = self._volume_sweep(axes, exact, outside=True)
                probes = sweep.nodes(Boxes(low[rows], high[rows], rows), axes, 1)
                differs = (np.diff(probes.box) == 0) & (np.diff(probes.label) != 0)
                cut[rows[probes.box[1:][differs]]] = True
            undecided = undecided[~cut[undecided]]
        return cut

    def volume_rule(self, low: Floats, high: Floats, order: int) -> Rule:
        """Over the part of each box that is in the domain, with about `order` Gauss points each way in each piece.

        Of a flat box, the parts count that have the domain on at least one side. Their region is the higher.
        """
        cut = self.is_cut(low, high)
        parts = [Rule(np.zeros(0, int), np.zeros((0, len(self.axes))), np.zeros(0), np.zeros(0, int))]
        free = high > low
        for pattern in np.unique(free[~cut], axis=0) if self.axes else free[:1]:
            rows = np.flatnonzero(~cut & (free == pattern).all(axis=1))
            parts.append(self._tensor_rule(low, high, rows, tuple(np.flatnonzero(pattern).tolist()), order))
        for rows, axes in self._sweeps(low, high, np.flatnonzero(cut)):
            sweep = self._volume_sweep(axes, exact=False, outside=False)
            nodes = sweep.nodes(Boxes(low[rows], high[rows], rows), axes, order)
            parts.append(Rule(rows[nodes.box], nodes.points, nodes.weights, nodes.label))
        return _by_box(parts)

    def surface_rule(self, low: Floats, high: Floats, order: int) -> SurfaceRule:
        """Over the outline and the interfaces in the open interior of each box, each place once."""
        table, dimension = self._sheets, len(self.axes)
        no_points = np.zeros((0, dimension))
        parts = [SurfaceRule(np.zeros(0, int), no_points, np.zeros(0), no_points, np.zeros(0, int))]
        boxes, surfaces, part_low, part_high = self._surfaces_in(low, high)
        if not len(boxes):
            return parts[0]
        starts = np.flatnonzero(np.diff(boxes, prepend=-1))
        counts = np.diff(starts, append=len(boxes))
        extents = np.maximum.reduceat(part_high, starts) - np.minimum.reduceat(part_low, starts)
        least_spans = np.repeat(extents * (counts > _FEW_SURFACES)[:, None], counts, axis=0)
        sweep = SurfaceSweep(self._finder, self.regions, self.margin, True, surfaces, least_spans)
        leaning = self._leaning(surfaces, part_low, part_high, np.broadcast_to(self._unit, part_low.shape))
        for rows, axes in _grouped(np.arange(len(boxes)), leaning, 8 * _BATCH):
            nodes = sweep.nodes(Boxes(part_low[rows], part_high[rows], rows), axes, order)
            normals, own = table.normals(nodes.label, nodes.points), rows[nodes.box]
            parts.append(SurfaceRule(boxes[own], nodes.points, nodes.weights, normals, surfaces[own]))
        return _by_box(parts)

    @functools.cached_property
    def flats(self) -> Flats:
        """The axis-aligned flat pieces of the outline and the interfaces, and the planes where data begin or kink.

        Those on the sides of the bounding box are left out. A piece that is no rectangle is given by its bounds.
        """
        columns = list(self.axes)
        found = self._flat_faces()
        for axis, box in data_planes(self.problem, self.axes):
            found.append((self.axes.index(axis), np.array(box.low)[columns], np.array(box.high)[columns]))
        inner = [each for each in found if self.low[each[0]] + self.margin < each[1][each[0]]]
        inner = [each for each in inner if each[1][each[0]] < self.high[each[0]] - self.margin]
        corners = np.array([each[1:] for each in inner]).reshape(len(inner), 2, len(columns)).clip(self.low, self.high)
        return Flats(np.array([each[0] for each in inner], int), corners[:, 0], corners[:, 1])

    def _flat_faces(self) -> list[tuple[int, Floats, Floats]]:
        table, dimension = self._sheets, len(self.axes)
        _, surfaces, low, high = self._surfaces_in(self.low[None], self.high[None])
        flat = ~table.curved[surfaces] & (high - low <= 2 * _ROOM * self.margin + table.tolerance).any(axis=1)
        surfaces, low, high = surfaces[flat], low[flat], high[flat]
        sweep = SurfaceSweep(self._finder, self.regions, self.margin, True, surfaces, np.zeros(low.shape))
        found = []
        for across in range(dimension):
            rows = np.flatnonzero((high - low).argmin(axis=1) == across)
            boxes = Boxes(low[rows], high[rows], rows)
            first, last = np.full(boxes.low.shape, np.inf), np.full(boxes.low.shape, -np.inf)
            others = [axis for axis in range(dimension) if axis != across]
            for turn, along in enumerate(others):
                intervals, probes, *_ = sweep.probed(boxes, (*others[turn:], *others[:turn], across))
                np.minimum.at(first[:, along], intervals.box[probes.box], intervals.low[probes.box])
                np.maximum.at(last[:, along], intervals.box[probes.box], intervals.high[probes.box])
            first[:, across] = last[:, across] = table.origin[surfaces[rows], across]
            parting = np.isfinite(first).all(axis=1)
            if not others:
                parting = np.isin(np.arange(len(rows)), sweep.on_lines(boxes, across, 1).box)
            found += [(across, *corners) for corners in zip(first[parting], last[parting])]
        return found

    @functools.cached_property
    def _drawn_in(self) -> list[int]:
        """The columns of the coordinates that shapes are drawn in."""
        return [self.axes.index(axis) for axis in self.problem.domain.axes]

    @functools.cached_property
    def _unit(self) -> Floats:
        """Lengths that count as equal along each axis: space has one unit, but time has its own."""
        width = self.high - self.low
        in_space = np.array([axis != self.problem.scope.time for axis in self.axes], bool)
        return np.where(in_space, width.max(where=in_space, initial=0), width)

    @functools.cached_property
    def _codes(self) -> Ints:
        hashed = np.random.default_rng(0).integers(2**_REGION_BITS, size=len(self.tests))
        return hashed if len(self.tests) > _REGION_BITS else 1 << np.arange(len(self.tests))

    @functools.cached_property
    def _indicators(self) -> tuple[list[Expr], Floats, Floats]:
        """The tests' nodes for being inside a shape, and the shapes' bounds."""
        nodes = [node for node in find(Supplied, *self.tests) if hasattr(node, "shape")]
        bounds = [node.shape.bounds for node in nodes]
        return nodes, np.array([each.low for each in bounds]), np.array([each.high for each in bounds])

    def _insides(self, points: Floats) -> dict[Expr, Bools]:
        """The values of those nodes. Their own formulas take the outline as inside, which is slow and blurs it."""
        nodes, low, high = self._indicators
        values = np.zeros((len(nodes), len(points)), bool)
        if nodes:
            drawn = points[:, self._drawn_in]
            for place, rows in members(drawn, low, high):
                values[place, rows] = nodes[place].shape.contains(drawn[rows])
        return dict(zip(nodes, values))

    @functools.cached_property
    def _sheets(self) -> Arrangement:
        domain, box = self.problem.domain, Box(tuple(self.low), tuple(self.high))
        shapes: list[Shape] = ([domain.shape] if domain.shape else []) + shapes_in(*self.tests)
        sheets = shape_sheets(shapes, domain.axes, self.axes, box)
        sheets += [sheet for level in smooth_levels(self.tests) for sheet in level_sheets(level, self.axes, box)]
        return Arrangement(sheets, len(self.axes), self.margin / 2)

    @functools.cached_property
    def _finder(self) -> EventFinder:
        return EventFinder(self._sheets, self._unit)

    def _sheets_in(self, low: Floats, high: Floats) -> tuple[Ints, Ints]:
        """The boxes and the sheets that may reach into them."""
        inset = np.where(high > low, self._sheets.tolerance, -self._sheets.tolerance)
        boxes, sheets = self._sheets.index.pairs(low + inset, high - inset)
        possible = self._sheets.may_vanish(sheets, low[boxes], high[boxes])
        return boxes[possible], sheets[possible]

    def _near_sheets(self, low: Floats, high: Floats) -> Ints:
        boxes = np.unique(self._sheets_in(low, high)[0])
        return boxes[(high > low)[boxes].any(axis=1)]

    def _surfaces_in(self, low: Floats, high: Floats) -> tuple[Ints, Ints, Floats, Floats]:
        """The boxes and the surfaces that may be in them, and for each pair the corners of a box that fits closer."""
        table = self._sheets
        boxes, sheets = self._sheets_in(low, high)
        solid = (high > low)[boxes].all(axis=1)
        order = np.flatnonzero(solid)[np.lexsort((table.surface[sheets[solid]], boxes[solid]))]
        boxes, sheets = boxes[order], sheets[order]
        starts = np.flatnonzero(np.diff(boxes, prepend=-1) | np.diff(table.surface[sheets], prepend=-1))
        boxes = boxes[starts]
        part_low = np.minimum.reduceat(table.low[sheets], starts)
        part_high = np.maximum.reduceat(table.high[sheets], starts)
        pad = _ROOM * self.margin
        part_low, part_high = np.maximum(part_low - pad, low[boxes]), np.minimum(part_high + pad, high[boxes])
        return boxes, table.surface[sheets[starts]], part_low, part_high

    def _leaning(self, sheets: Ints, low: Floats, high: Floats, units: Floats) -> Floats:
        """The mean squared components of the sheets' normals in their boxes, with lengths measured in `units`."""
        shares = PROBE + 0.25 * cube_corners(len(self.axes))
        squares = [unit(self._sheets.field(sheets, low + at * (high - low))[1] * units) ** 2 for at in shares]
        return np.nan_to_num(np.mean(squares, axis=0))

    def _sweeps(self, low: Floats, high: Floats, rows: Ints) -> Iterator[tuple[Ints, tuple[int, ...]]]:
        """Those boxes in batches, each with its axes in the order to sweep: last the one that sheets lie across."""
        if not len(rows):
            return
        low, high = low[rows], high[rows]
        boxes, sheets = self._sheets_in(low, high)
        leaning = np.where(high > low, 0.0, -np.inf)
        squares = self._leaning(sheets, low[boxes], high[boxes], (high - low)[boxes])
        np.add.at(leaning, boxes, squares * np.where(self._sheets.curved[sheets], 4, 1)[:, None])
        yield from _grouped(rows, leaning, _BATCH * 8 ** (3 - len(self.axes)))

    def _volume_sweep(self, axes: tuple[int, ...], exact: bool, outside: bool) -> VolumeSweep:
        across = [axis for axis in range(len(self.axes)) if axis not in axes]
        offsets = self.margin * cube_corners(len(across)) @ np.eye(len(self.axes))[across]
        return VolumeSweep(self._finder, self.regions, self.margin, exact, offsets, outside)

    def _tensor_rule(self, low: Floats, high: Floats, rows: Ints, axes: tuple[int, ...], order: int) -> Rule:
        """The product rule in those of the boxes, none of them cut, that are in the domain."""
        probes = low[rows] + PROBE * (high - low)[rows]
        regions = self._volume_sweep(axes, exact=True, outside=False).sides(probes)[0]
        rows, regions = rows[regions >= 0], regions[regions >= 0]
        _, places, factors = gauss(np.array([order]))
        count = order ** len(axes)
        indices = np.indices((order,) * len(axes)).reshape(len(axes), count).T
        shares = np.zeros((count, len(self.axes)))
        shares[:, list(axes)] = places[indices]
        widths = (high - low)[rows]
        points = (low[rows, None] + shares * widths[:, None]).reshape(len(rows) * count, len(self.axes))
        weights = np.outer(widths[:, list(axes)].prod(axis=1), factors[indices].prod(axis=1))
        return Rule(np.repeat(rows, count), points, weights.ravel(), np.repeat(regions, count))


def _lasting_order(test: Expr) -> tuple[object, ...]:
    """A key that sorts tests alike in every run. To SymPy all tests for being inside a shape look the same."""
    return sp.default_sort_key(test), [(shape.bounds.low, shape.bounds.high) for shape in shapes_in(test)]


def _grouped(rows: Ints, leaning: Floats, batch: int) -> Iterator[tuple[Ints, tuple[int, ...]]]:
    """Batches of the rows that agree in their axes' order of rising `leaning`. Where that is -inf, an axis is flat."""
    orders = np.argsort(leaning, axis=1, kind="stable")
    orders[np.isinf(np.take_along_axis(leaning, orders, axis=1))] = -1
    distinct, groups = np.unique(orders, axis=0, return_inverse=True)
    for group, order in enumerate(distinct.tolist()):
        own = rows[groups.ravel() == group]
        for start in range(0, len(own), batch):
            yield own[start : start + batch], tuple(axis for axis in order if axis >= 0)


def _by_box(parts: Sequence[AnyRule]) -> AnyRule:
    columns = [np.concatenate(column) for column in zip(*parts)]
    order = np.argsort(columns[0], kind="stable")
    return type(parts[0])(*(column.take(order, 0) for column in columns))
