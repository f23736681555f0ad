"""Quadrature in boxes that surfaces cut, by reducing the dimension one axis at a time.

A box is swept along one axis. Between the events at which its cross-section changes form, Gauss nodes are placed,
and each gives a box of one dimension fewer. In the end only lines are left, which are crossed with the sheets
exactly. This is the scheme of R. Saye's quadrature on implicit domains, with a change of variable at the branch
points in place of subdivision.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.search import between, expand
from colloca.partition.events import EDGE_TURNING, GENTLE, TURNING, EventFinder, Events
from colloca.partition.faceting import cube_corners

# Where a single node stands in an interval. At its middle, a symmetric part would often touch it.
PROBE = 0.4687
# An interval with a share r of its piece's length gets order * r^power nodes, by the box's dimension. Gauss's error
# goes as r^(2n), so on random shapes these keep it near 1e-10 in the plane and 1e-6 in space at order 8.
_POWERS = {1: 0.25, 2: 0.25, 3: 0.85}
_MIDPOINT = 0.02  # the share up to which one node will do: its error is about r³/24
_MOST_GENTLE = {2: 64, 3: 6}  # joints of a faceted curved surface in a box that are followed, by dimension
_FAR = 1e3  # lengths of an interval, at which a branch point has no effect on it


class Boxes(NamedTuple):
    low: Floats
    high: Floats
    origin: Ints  # the given box that each is a cross-section of

    def sections(self, rows: Ints, axis: int, levels: Floats) -> "Boxes":
        low, high = self.low.take(rows, 0), self.high.take(rows, 0)
        low[:, axis] = high[:, axis] = levels
        return Boxes(low, high, self.origin[rows])


class Nodes(NamedTuple):
    box: Ints  # sorted
    points: Floats
    weights: Floats
    label: Ints
    curved: Bools  # whether branch points bear on its line's pieces. Even a flat surface may have a curved rim


class Intervals(NamedTuple):
    box: Ints
    low: Floats
    high: Floats


class Survey(NamedTuple):
    """What some boxes hold along the axis of a sweep."""

    intervals: Intervals  # between events
    probes: Nodes  # a point in each piece of each interval
    branches: Events
    rough: Bools  # by box: whether its intervals step over joints between facets


@dataclass(frozen=True, eq=False)
class Sweep(ABC):
    finder: EventFinder
    regions: Callable[[Floats], Ints]
    margin: float
    exact: bool  # whether to follow the joints between facets, however many and gentle they are

    @abstractmethod
    def on_lines(self, lines: Boxes, axis: int, order: int) -> Nodes: ...

    def relevant(self, boxes: Boxes, events: Events) -> Events:
        return events

    def spans(self, boxes: Boxes, axis: int, pieces: Intervals, labels: Ints) -> Floats:
        """For each piece, the length that is due `order` nodes: that of all in its box with the same label."""
        groups = np.unique(_paired(pieces.box, labels), return_inverse=True)[1]
        return np.bincount(groups, pieces.high - pieces.low).astype(float)[groups]

    def counts(self, shares: Floats, order: int) -> Ints:
        power = _POWERS[self.finder.sheets.dimension]
        counts = np.ceil(order * shares.clip(None, 1) ** power - 1e-6).astype(int)
        return np.maximum(counts, np.where(shares > _MIDPOINT, 2, 1))

    def nodes(self, boxes: Boxes, axes: tuple[int, ...], order: int) -> Nodes:
        """The rule in boxes that are flat except along `axes`. Order 1 gives just a point in every piece."""
        if len(axes) == 1:
            return self.on_lines(boxes, axes[0], order)
        survey = self.probed(boxes, axes)
        intervals, probes = survey.intervals, survey.probes
        lengths = intervals.high - intervals.low
        if order == 1:
            return probes._replace(box=intervals.box[probes.box], weights=probes.weights * lengths[probes.box])

        curved = np.bincount(probes.box, probes.curved, len(lengths)) > 0
        below, above = _nearest_branches(intervals, survey.branches, axes[0], self.finder.tolerance)
        gaps = np.where(curved, np.minimum(below, above), np.inf)
        counts = self._counts_across(boxes, axes[0], survey, gaps, order)
        rows, shares, weights = gauss(counts)
        mapped = np.isfinite(gaps)[rows]
        own = rows[mapped]
        shares[mapped], slopes = _cosine_map(shares[mapped], below[own] / lengths[own], above[own] / lengths[own])
        weights[mapped] *= slopes
        levels = intervals.low[rows] + shares * lengths[rows]
        inner = self.nodes(boxes.sections(intervals.box[rows], axes[0], levels), axes[1:], order)
        weights = inner.weights * (weights * lengths[rows])[inner.box]
        return inner._replace(box=intervals.box[rows[inner.box]], weights=weights)

    def _counts_across(self, boxes: Boxes, axis: int, survey: Survey, gaps: Floats, order: int) -> Ints:
        """An interval gets as many nodes as the narrowest region in it asks for, and none if it is empty.

        Near a branch point, `gaps` away, its length is measured in the root of the distance. So it is where
        facets stand for a curved surface, whose branch points are not known.
        """
        intervals, probes = survey.intervals, survey.probes
        distinct = np.unique(_paired(probes.box, probes.label), return_index=True)[1]
        rows = probes.box[distinct]
        pieces = Intervals(intervals.box[rows], intervals.low[rows], intervals.high[rows])
        spans = np.full(len(intervals.box), np.inf)
        np.minimum.at(spans, rows, self.spans(boxes, axis, pieces, probes.label[distinct]))
        lengths = intervals.high - intervals.low
        gaps = np.where(survey.rough[intervals.box], 0, gaps.clip(None, _FAR * lengths))
        stretched = (np.sqrt(gaps + lengths) - np.sqrt(gaps)) / np.sqrt(spans)
        return np.where(np.isfinite(spans), self.counts(np.maximum(lengths / spans, stretched), order), 0)

    def probed(self, boxes: Boxes, axes: tuple[int, ...]) -> Survey:
        axis, tolerance = axes[0], self.finder.tolerance
        events = self.relevant(boxes, self.finder.events(boxes.low, boxes.high, axes))
        branches = events.where((events.kind == TURNING) | (events.kind == EDGE_TURNING))
        low, high = boxes.low - tolerance, boxes.high + tolerance
        low[:, axis], high[:, axis] = boxes.low[:, axis] + tolerance, boxes.high[:, axis] - tolerance
        events = events.where(between(events.points, low[events.box], high[events.box]))
        events = events.where(~self._hidden(events))
        rough = np.zeros(len(low), bool) if self.exact else self._crowded(events, boxes, axis)
        events = events.where((events.kind != GENTLE) | ~rough[events.box])
        intervals = split(boxes, axis, events.box, events.points[:, axis], tolerance)
        levels = intervals.low + PROBE * (intervals.high - intervals.low)
        probes = self.nodes(boxes.sections(intervals.box, axis, levels), axes[1:], 1)
        return Survey(intervals, probes, branches, rough)

    def _hidden(self, events: Events) -> Bools:
        """Which lie on a part of a sheet that has the same region all round it."""
        hidden = events.kind <= TURNING
        if hidden.any():
            dimension = events.points.shape[1]
            around = events.points[hidden] + 2 * self.margin * cube_corners(dimension)[:, None]
            regions = self.regions(around.reshape(-1, dimension)).reshape(2**dimension, -1)
            hidden[hidden] = (regions == regions[0]).all(axis=0)
        return hidden

    def _crowded(self, events: Events, boxes: Boxes, axis: int) -> Bools:
        """Which boxes have too many gentle joints to follow."""
        gentle = events.kind == GENTLE
        intervals = split(boxes, axis, events.box[gentle], events.points[gentle, axis], self.finder.tolerance)
        counts = np.bincount(intervals.box, minlength=len(boxes.low)) - 1
        return counts > _MOST_GENTLE[self.finder.sheets.dimension]


@dataclass(frozen=True, eq=False)
class VolumeSweep(Sweep):
    """A node's label is its region or, if `outside`, a code for the regions on all sides of it."""

    offsets: Floats  # from a point to those sides, across the axes in which the given boxes are flat
    outside: bool  # whether the nodes outside the domain are wanted too

    def sides(self, points: Floats) -> tuple[Ints, Ints]:
        """The highest of the regions on all sides of each point, and a number that differs where any of them does."""
        around = (points + self.offsets[:, None]).reshape(len(points) * len(self.offsets), points.shape[1])
        regions = self.regions(around).reshape(len(self.offsets), -1)
        # A polynomial hash, which may overflow.
        return regions.max(axis=0), functools.reduce(lambda code, side: code * 1_000_000_007 + side, regions)

    def on_lines(self, lines: Boxes, axis: int, order: int) -> Nodes:
        table = self.finder.sheets
        hits = table.crossings(lines.low, lines.high)
        pieces = split(lines, axis, hits.line, hits.points[:, axis], table.tolerance)
        levels = pieces.low + PROBE * (pieces.high - pieces.low)
        regions, states = self.sides(lines.sections(pieces.box, axis, levels).low)

        # Pieces that only a hidden sheet parts are one.
        starts = np.ones(len(states), bool)
        starts[1:] = (pieces.box[1:] != pieces.box[:-1]) | (states[1:] != states[:-1])
        first, last = np.flatnonzero(starts), np.flatnonzero(np.roll(starts, -1))
        count = len(lines.low)
        curved = np.bincount(hits.line, table.curved[hits.sheet], count) > 0
        curved &= np.bincount(pieces.box[first], minlength=count) > 1
        kept = self.outside | (regions[first] >= 0)
        first, last = first[kept], last[kept]
        pieces = Intervals(pieces.box[first], pieces.low[first], pieces.high[last])
        labels = states[first] if self.outside else regions[first]

        lengths = pieces.high - pieces.low
        counts = np.ones(len(lengths), int)
        if order > 1:
            counts = self.counts(lengths / self.spans(lines, axis, pieces, labels), order)
        rows, shares, weights = gauss(counts)
        boxes = pieces.box[rows]
        points = lines.low.take(boxes, 0)
        points[:, axis] = pieces.low[rows] + shares * lengths[rows]
        return Nodes(boxes, points, weights * lengths[rows], labels[rows], curved[boxes])


@dataclass(frozen=True, eq=False)
class SurfaceSweep(Sweep):
    """Each box is swept for one surface, whose normal leans most to the last axis. A node's label is its sheet."""

    surfaces: Ints
    least_spans: Floats  # shaped like the boxes: lengths below which a piece gets fewer nodes, as one of many

    def relevant(self, boxes: Boxes, events: Events) -> Events:
        table, own = self.finder.sheets, self.surfaces[boxes.origin[events.box]]
        values, gradients = table.field(own, events.points)
        reach = 20 * self.margin + 1e-7 * self.finder.width.min()
        on_it = np.abs(values) <= reach * np.linalg.norm(gradients, axis=1)
        return events.where(np.where(events.sheet < 0, on_it, table.surface[events.sheet] == own))

    def spans(self, boxes: Boxes, axis: int, pieces: Intervals, labels: Ints) -> Floats:
        # The sheets of one surface count as one, so an interval that holds several counts once.
        distinct = np.ones(len(labels), bool)
        distinct[1:] = (pieces.box[1:] != pieces.box[:-1]) | (pieces.low[1:] != pieces.low[:-1])
        totals = np.bincount(pieces.box, distinct * (pieces.high - pieces.low))
        return np.maximum(totals[pieces.box], self.least_spans[boxes.origin[pieces.box], axis])

    def on_lines(self, lines: Boxes, axis: int, order: int) -> Nodes:
        table = self.finder.sheets
        line, sheets, points = table.crossings(lines.low, lines.high)
        levels = points[:, axis]
        inner = (levels > lines.low[line, axis] + table.tolerance) & (levels < lines.high[line, axis] - table.tolerance)
        rows = np.flatnonzero(inner)
        rows = rows[np.lexsort((levels[rows], line[rows]))]

        # Where surfaces coincide, the place belongs to the one with the lowest number.
        apart = np.ones(len(rows), bool)
        apart[1:] = (np.diff(line[rows]) != 0) | (np.diff(levels[rows]) > table.tolerance)
        rows = rows[np.lexsort((table.surface[sheets[rows]], np.cumsum(apart)))][apart]
        rows = rows[table.surface[sheets[rows]] == self.surfaces[lines.origin[line[rows]]]]

        normals = table.normals(sheets[rows], points[rows])
        steps = self.margin * normals
        ahead, behind = np.split(self.regions(np.vstack([points[rows] + steps, points[rows] - steps])), 2)
        parting = (ahead != behind) & (normals[:, axis] != 0)
        rows = rows[parting]
        weights = 1 / np.abs(normals[parting, axis])
        return Nodes(line[rows], points[rows], weights, sheets[rows], np.ones(len(rows), bool))


def _paired(rows: Ints, labels: Ints) -> Ints:
    """One number for each pair, which rises with the row."""
    distinct, numbers = np.unique(labels, return_inverse=True)
    return rows * len(distinct) + numbers


def split(boxes: Boxes, axis: int, owners: Ints, levels: Floats, tolerance: float) -> Intervals:
    """The boxes' ranges along an axis, cut at the levels. Levels closer than the tolerance count as one."""
    low, high = boxes.low[:, axis], boxes.high[:, axis]
    inner = (levels > low[owners] + tolerance) & (levels < high[owners] - tolerance)
    owners = np.concatenate([np.arange(len(low)), owners[inner]])
    levels = np.concatenate([low, levels[inner]])
    order = np.lexsort((levels, owners))
    owners, levels = owners[order], levels[order]
    distinct = np.ones(len(owners), bool)
    distinct[1:] = (np.diff(owners) != 0) | (np.diff(levels) > tolerance)
    owners, levels = owners[distinct], levels[distinct]
    ends = high[owners]
    continued = np.flatnonzero(owners[1:] == owners[:-1])
    ends[continued] = levels[continued + 1]
    return Intervals(owners, levels, ends)


def gauss(counts: Ints) -> tuple[Ints, Floats, Floats]:
    """Gauss-Legendre rules on [0, 1] with these numbers of nodes, end to end: each node's rule, place and weight."""
    places, weights = _gauss_table(int(counts.max(initial=1)))
    rows, nodes = expand(counts)
    return rows, places[counts[rows], nodes], weights[counts[rows], nodes]


@functools.cache
def _gauss_table(most: int) -> tuple[Floats, Floats]:
    places, weights = np.zeros((2, most + 1, most))
    for count in range(1, most + 1):
        nodes, factors = np.polynomial.legendre.leggauss(count)
        places[count, :count], weights[count, :count] = (1 + nodes) / 2, factors / 2
    return places, weights


def _nearest_branches(intervals: Intervals, branches: Events, axis: int, tolerance: float) -> tuple[Floats, Floats]:
    """The distance from each interval to its box's nearest branch point below, and above. Infinite if it has none."""
    count = len(intervals.box)
    boxes = np.concatenate([intervals.box, branches.box])
    found = []
    for sign, ends in ((1, intervals.low), (-1, intervals.high)):
        levels = np.concatenate([sign * ends + 2 * tolerance, sign * branches.points[:, axis]])
        order = np.lexsort((levels, boxes))
        latest = np.maximum.accumulate(np.where(order >= count, np.arange(len(order)), -1))
        previous = order[latest]
        gaps = np.empty(len(order))
        gaps[order] = np.where(
            (latest >= 0) & (boxes[previous] == boxes[order]), levels[order] - levels[previous], np.inf
        )
        gaps = gaps[:count] - 2 * tolerance
        found.append(np.where(gaps > tolerance, gaps, 0))
    return found[0], found[1]


def _cosine_map(shares: Floats, below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """x(s) and dx/ds for a map of [0, 1] onto itself that makes half powers at x = -below and x = 1 + above smooth.

    With D the distance between those two, x = D sin²θ - below, and θ is linear in s. On a circle 2θ is the angle.
    """
    below, above = below.clip(0, _FAR), above.clip(0, _FAR)
    first = np.arctan2(np.sqrt(below), np.sqrt(1 + above))
    turn = np.arctan2(np.sqrt(1 + below), np.sqrt(above)) - first
    angles, distance = first + shares * turn, 1 + below + above
    return distance * np.sin(angles + first) * np.sin(angles - first), distance * turn * np.sin(2 * angles)
