"""The points at which the cross-section of a box changes its form, as it is swept along one axis.

Between them an integral over the cross-section is a smooth function of the position. They are the corners of the
sheets, the places where edges and sheets pass through the box's sides, and those where a sheet or a curved edge
turns back. Beside the last kind the integral goes as a half power of the distance: they are its branch points.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.search import BoxIndex
from colloca.partition.arrangement import Arrangement
from colloca.partition.faceting import Features
from colloca.partition.meetings import Meetings

# Kinds of event. The first two may lie on a hidden part of a sheet.
CROSSING, TURNING, CORNER, GENTLE, EDGE_TURNING = range(5)


class Events(NamedTuple):
    box: Ints
    points: Floats  # branch points are listed also where they lie outside their box
    kind: Ints
    sheet: Ints  # -1 at an edge or a corner, where several meet

    @classmethod
    def of(cls, box: Ints, points: Floats, kind: int | Ints, sheet: int | Ints = -1) -> "Events":
        return cls(box, points, np.broadcast_to(kind, box.shape), np.broadcast_to(sheet, box.shape))

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*map(np.concatenate, zip(*parts)))

    def where(self, kept: Bools | Ints) -> "Events":
        return Events(self.box[kept], self.points[kept], self.kind[kept], self.sheet[kept])


class EventFinder:
    """Boxes may be flat. `axes` are their other axes, the one that they are swept along first."""

    def __init__(self, sheets: Arrangement, width: Floats) -> None:
        self.sheets, self.tolerance = sheets, sheets.tolerance
        self.width = width  # of the whole domain, as the unit of each coordinate
        pairs = sheets.meetings
        if sheets.dimension == 2:  # facets are edges, and what crosses those is among the corners
            pairs = pairs[pairs[:, 0] >= sheets.facets]
        self._meetings = Meetings(sheets, width)
        self.seams = pairs[self._meetings.crossing(pairs)]  # pairs of sheets that may cross in an edge
        self._seam_index = BoxIndex(*self._meetings.shared_bounds(self.seams))
        self._edge_index = BoxIndex(sheets.edges.places.min(axis=1), sheets.edges.places.max(axis=1))
        self._curved = np.flatnonzero(sheets.curved)
        self._curved_index = BoxIndex(sheets.low[self._curved], sheets.high[self._curved])
        self._turning: dict[int, tuple[Events, BoxIndex]] = {}

    def events(self, low: Floats, high: Floats, axes: tuple[int, ...]) -> Events:
        boxes, corners = self._corner_index.pairs(low - self.tolerance, high + self.tolerance)
        kinds = np.where(self._corners.gentle[corners], GENTLE, CORNER)
        found = [Events.of(boxes, self._corners.places[corners], kinds)]
        if len(axes) == 2:
            return Events.joined([*found, self._in_rectangles(low, high, axes)])
        for across, within in (axes[1:], axes[:0:-1]):
            on_sides = self._in_rectangles(*_sides(low, high, across), (axes[0], within))
            found.append(on_sides._replace(box=on_sides.box % len(low)))
        turning, index = self._turning_points(axes[0])
        boxes, near = index.pairs(2 * low - high, 2 * high - low)
        return Events.joined([*found, turning.where(near)._replace(box=boxes)])

    def _in_rectangles(self, low: Floats, high: Floats, axes: tuple[int, ...]) -> Events:
        hits = self.sheets.crossings(*_sides(low, high, axes[1]))
        found = [Events.of(hits.line % len(low), hits.points, CROSSING, hits.sheet)]
        if len(self._curved):
            found.append(self._tangencies(low, high, axes))
        boxes, seams = self._seam_index.pairs(low - self.tolerance, high + self.tolerance)
        if len(seams):
            rows, points = self._meetings.in_rectangles(self.seams[seams], low[boxes], high[boxes], axes)
            found.append(Events.of(boxes[rows], points, CORNER))
        if self.sheets.dimension == 3 and self.sheets.facets:
            found.append(self._piercings(low, high, 3 - sum(axes)))
        return Events.joined(found)

    def _piercings(self, low: Floats, high: Floats, across: int) -> Events:
        """Where straight edges pass through the planes of rectangles in space."""
        boxes, edges = self._edge_index.pairs(low - self.tolerance, high + self.tolerance)
        ends = self.sheets.edges.places[edges]
        rises = ends[:, 1, across] - ends[:, 0, across]
        steep = np.abs(rises) > self.tolerance
        boxes, edges, ends = boxes[steep], edges[steep], ends[steep]
        shares = ((low[boxes, across] - ends[:, 0, across]) / rises[steep]).clip(0, 1)
        points = ends[:, 0] + shares[:, None] * (ends[:, 1] - ends[:, 0])
        return Events.of(boxes, points, np.where(self.sheets.edges.gentle[edges], GENTLE, CORNER))

    def _tangencies(self, low: Floats, high: Floats, axes: tuple[int, ...]) -> Events:
        """Where the curves in rectangles run along the second axis: f = 0 and df/dy = 0."""
        table, height = self.sheets, axes[1]
        boxes, sheets = self._curved_index.pairs(low - self.tolerance, high + self.tolerance)
        sheets = self._curved[sheets]
        tiled = sheets >= table.algebraic
        rows, points = self._meetings.points(sheets[tiled, None], low[boxes[tiled]], high[boxes[tiled]], axes)
        on_tiles = Events.of(boxes[tiled][rows], points, TURNING, sheets[tiled][rows])

        # For a quadric, df/dy = 0 is a line.
        boxes, sheets = boxes[~tiled], sheets[~tiled]
        bends = table.quadratic[sheets, height]
        bent = np.abs(bends[:, height]) > 1e-14 * np.abs(bends).max(axis=1, initial=0)
        boxes, sheets, bends = boxes[bent], sheets[bent], bends[bent]
        origins, steps = low[boxes], np.zeros((len(boxes), table.dimension))
        origins[:, height] -= table.field(sheets, origins)[1][:, height] / (2 * bends[:, height])
        steps[:, axes[0]] = 1
        steps[:, height] = -bends[:, axes[0]] / bends[:, height]
        rows, shares = table.line_roots(sheets, origins, steps)
        points = origins[rows] + shares[:, None] * steps[rows]
        return Events.joined([on_tiles, Events.of(boxes[rows], points, TURNING, sheets[rows])])

    @functools.cached_property
    def _corners(self) -> Features:
        """Those of the facets, where their edges pass through other sheets, and where three sheets meet."""
        table = self.sheets
        if not len(table.meetings):
            return table.corners
        hits = table.crossings(table.edges.places[:, 0], table.edges.places[:, 1])
        inner = np.abs(hits.points[:, None] - table.edges.places[hits.line]).max(axis=2).min(axis=1) > self.tolerance
        places, gentle = [table.corners.places, hits.points[inner]], [table.corners.gentle]
        gentle.append(table.edges.gentle[hits.line[inner]])
        if table.dimension == 3:
            seams, thirds = table.index.pairs(*self._meetings.shared_bounds(self.seams))
            triples = np.column_stack([self.seams[seams], thirds])
            triples = triples[table.source[thirds] > table.source[triples[:, 1]]]
            places.append(self._meetings.points(triples, *self._meetings.shared_bounds(triples), (0, 1, 2))[1])
            gentle.append(np.zeros(len(places[-1]), bool))
        return Features(np.vstack(places), np.concatenate(gentle))

    @functools.cached_property
    def _corner_index(self) -> BoxIndex:
        return BoxIndex(self._corners.places, self._corners.places)

    def _turning_points(self, axis: int) -> tuple[Events, BoxIndex]:
        """In space, where a curved sheet or a curved edge is level across `axis`. They belong to no box yet."""
        if axis not in self._turning:
            curved, meetings = self.sheets.curved, self._meetings
            axes = (axis, *(other for other in range(3) if other != axis))
            sheets, seams = np.flatnonzero(curved)[:, None], self.seams[curved[self.seams].any(axis=1)]
            rows, points = meetings.points(sheets, *meetings.shared_bounds(sheets), axes)
            on_edges = Events.of(*meetings.points(seams, *meetings.shared_bounds(seams), axes), EDGE_TURNING)
            found = Events.joined([Events.of(rows, points, TURNING, sheets[rows, 0]), on_edges])
            # Neighbouring tiles find the same point.
            surfaces = np.where(found.sheet < 0, -1, self.sheets.surface[found.sheet])
            places = np.column_stack([surfaces, np.round(found.points / self.width, 9)])
            found = found.where(np.unique(places, axis=0, return_index=True)[1])
            self._turning[axis] = found, BoxIndex(found.points, found.points)
        return self._turning[axis]


def _sides(low: Floats, high: Floats, axis: int) -> tuple[Floats, Floats]:
    """The boxes' sides across an axis: all the lower ones, then all the upper ones."""
    levels = np.concatenate([low[:, axis], high[:, axis]])
    side_low, side_high = np.tile(low, (2, 1)), np.tile(high, (2, 1))
    side_low[:, axis] = side_high[:, axis] = levels
    return side_low, side_high
