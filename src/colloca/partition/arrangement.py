"""All the sheets of a problem in one table, so that a batch of lines or points can meet any of them at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.search import BoxIndex, between
from colloca.geometry.sheets import Field, Panels, Quadric, Sheet, ZeroSet
from colloca.geometry.surfaces import unit
from colloca.partition.faceting import Features, components, faceting
from colloca.partition.roots import quadratic_roots, sampled_roots

# A zero set is scanned on a grid of this many steps a side, by dimension, and kept as tiles of a few steps each.
_SCAN_STEPS = {1: 4096, 2: 384, 3: 64}
_TILE_STEPS = {1: 16, 2: 24, 3: 8}
_PARALLEL = 1e-9  # the sine of the angle below which a line runs along a flat sheet


class Hits(NamedTuple):
    line: Ints
    sheet: Ints
    points: Floats


class Arrangement:
    """Sheets are numbered: first the facets, then the quadrics, then the tiles of the other zero sets.

    Each is a part of the zero set of a function, which for all but the tiles is u·Au + g·u + c, u = x - origin.
    Sheets with the same `surface` lie on one smooth surface, and that number is the lowest of theirs.
    """

    def __init__(self, sheets: Sequence[Sheet], dimension: int, tolerance: float) -> None:
        self.dimension, self.tolerance = dimension, tolerance
        panels = [sheet for sheet in sheets if isinstance(sheet, Panels)]
        quadrics = [sheet for sheet in sheets if isinstance(sheet, Quadric)]
        zero_sets = [sheet for sheet in sheets if isinstance(sheet, ZeroSet)]
        faceted = [faceting(each, tolerance) for each in panels]
        tiles = [tiles_of(each) for each in zero_sets]

        def rows(*parts: Floats | Sequence[ArrayLike], shape: tuple[int, ...] = (dimension,)) -> Floats:
            return np.concatenate(
                [np.zeros((0, *shape)), *(np.asarray(part).reshape(len(part), *shape) for part in parts)]
            )

        square = (dimension, dimension)
        corners = rows(*(each.corners for each in panels), shape=square)
        self.facets = len(corners)
        self.algebraic = self.facets + len(quadrics)
        self.origin = rows(corners[:, :1].sum(axis=1), [each.origin for each in quadrics])
        self.quadratic = rows(np.zeros_like(corners), [each.quadratic for each in quadrics], shape=square)
        self.linear = rows(*(each.normals for each in faceted), [each.linear for each in quadrics])
        self.constant = np.concatenate([np.zeros(self.facets), [each.constant for each in quadrics]])
        self.fields: list[Field] = [each.field for each in zero_sets]

        lowest, highest = corners.min(axis=1, initial=np.inf), corners.max(axis=1, initial=-np.inf)
        self.low = rows(lowest, [each.bounds.low for each in quadrics], *(low for low, _ in tiles))
        self.high = rows(highest, [each.bounds.high for each in quadrics], *(high for _, high in tiles))
        self.index = BoxIndex(self.low, self.high)
        self.curved = np.ones(len(self.low), bool)
        self.bend = np.abs(self.quadratic).max(axis=(1, 2), initial=0)  # the size of A
        self.curved[: self.algebraic] = self.bend > 0

        counts = [*(len(each.corners) for each in panels), *[1] * len(quadrics), *(len(low) for low, _ in tiles)]
        self.source = np.repeat(np.arange(len(counts)), counts)  # which of the given sheets each came from
        self._first_field = len(panels) + len(quadrics)
        starts = np.cumsum([0, *counts])
        self.surface = starts[self.source]
        for start, each in zip(starts, faceted):
            self.surface[start : start + len(each.faces)] += each.faces

        self.edges = _joined([each.edges for each in faceted], (2, dimension))
        self.corners = _joined([each.corners for each in faceted], (dimension,))
        self._sides = _side_distances(corners, self.linear[: self.facets]) if self.facets else np.zeros((0, 0, 0))
        self.meetings = self._meetings()

    def _meetings(self) -> Ints:
        """The pairs of sheets that may cross, shaped (pairs, 2). Those that coincide become one surface instead."""
        first, second = self.index.pairs(self.low - self.tolerance, self.high + self.tolerance)
        pairs = np.stack([first, second], axis=1)[self.source[first] < self.source[second]]
        if not len(pairs):
            return pairs
        # Two functions with the same zero set are proportional. A dozen points fix a quadric in space.
        low, high = self.low[pairs].min(axis=1), self.high[pairs].max(axis=1)
        size = (high - low).max(axis=1)[:, None, None]
        samples = (low + high)[:, None] / 2 + size * np.random.default_rng(0).uniform(-1, 1, (12, self.dimension))
        points = samples.reshape(-1, self.dimension)
        one, other = (unit(self.field(np.repeat(sheets, 12), points)[0].reshape(-1, 12)) for sheets in pairs.T)
        same = np.minimum(np.abs(one - other).max(axis=1), np.abs(one + other).max(axis=1)) < 1e-10
        merged = pairs[same & (pairs[:, 0] >= self.facets)]
        self.surface = components(len(self.low), *self.surface[merged].T)[self.surface]
        return pairs[~same]

    def field(self, sheets: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient of each sheet's function at its point."""
        if not self.fields:
            return self._polynomial(sheets, points)
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        plain = sheets < self.algebraic
        values[plain], gradients[plain] = self._polynomial(sheets[plain], points[plain])
        sources = self.source[sheets]
        for source in np.flatnonzero(np.bincount(sources[~plain])):
            own = slice(None) if sources.min() == sources.max() else sources == source
            values[own], gradients[own] = self.fields[source - self._first_field](points[own])
        return values, gradients

    def _polynomial(self, sheets: Ints, points: Floats) -> tuple[Floats, Floats]:
        offsets = points - self.origin.take(sheets, 0)
        bent = np.einsum("nij,nj->ni", self.quadratic.take(sheets, 0), offsets)
        slopes = bent + self.linear.take(sheets, 0)
        return np.einsum("ni,ni->n", slopes, offsets) + self.constant[sheets], slopes + bent

    def normals(self, sheets: Ints, points: Floats) -> Floats:
        return unit(self.field(sheets, points)[1])

    def may_vanish(self, sheets: Ints, low: Floats, high: Floats) -> Bools:
        """False where a sheet's function surely has no zero in its box: |f| > |∇f|·h + h·|A|h for half widths h."""
        possible = np.ones(len(sheets), bool)
        plain = np.flatnonzero(sheets < self.algebraic)
        sheets, half = sheets[plain], (high - low)[plain] / 2 + self.tolerance
        values, gradients = self._polynomial(sheets, (low + high)[plain] / 2)
        slopes = np.abs(gradients) + np.einsum("nij,nj->ni", np.abs(self.quadratic.take(sheets, 0)), half)
        possible[plain] = np.abs(values) <= np.vecdot(slopes, half)
        return possible

    def covers(self, sheets: Ints, points: Floats) -> Bools:
        """Whether points of the sheets' zero sets lie on the sheets themselves, their rims included."""
        low, high = self.low.take(sheets, 0), self.high.take(sheets, 0)
        covered = between(points, low - self.tolerance, high + self.tolerance)
        rows = np.flatnonzero(covered & (sheets < self.facets))
        if len(rows):
            sides = self._sides.take(sheets[rows], 0)
            offsets = points.take(rows, 0) - self.origin.take(sheets[rows], 0)
            distances = np.einsum("nsi,ni->sn", sides[:, :, :-1], offsets) + sides[:, :, -1].T
            covered[rows] = distances.min(axis=0) >= -self.tolerance
        return covered

    def crossings(self, starts: Floats, ends: Floats) -> Hits:
        """Where line segments cross sheets. A crossing at the seam between two sheets is listed for each."""
        low, high = np.minimum(starts, ends) - self.tolerance, np.maximum(starts, ends) + self.tolerance
        lines, sheets = self.index.pairs(low, high)
        origins, steps = starts.take(lines, 0), (ends - starts).take(lines, 0)
        plain = np.flatnonzero(sheets < self.algebraic)
        rows, shares = self.line_roots(sheets[plain], origins.take(plain, 0), steps.take(plain, 0))
        rows = plain[rows]
        if len(tiled := np.flatnonzero(sheets >= self.algebraic)):
            more_rows, more_shares = self._tile_roots(sheets[tiled], origins[tiled], steps[tiled])
            rows, shares = np.concatenate([rows, tiled[more_rows]]), np.concatenate([shares, more_shares])
        points = origins.take(rows, 0) + shares[:, None] * steps.take(rows, 0)
        lines, sheets = lines[rows], sheets[rows]
        kept = between(points, low.take(lines, 0), high.take(lines, 0)) & self.covers(sheets, points)
        return Hits(lines[kept], sheets[kept], points[kept])

    def line_roots(self, sheets: Ints, origins: Floats, steps: Floats) -> tuple[Ints, Floats]:
        """The rows and the s at which the lines origin + s * step meet the whole planes or quadrics of the sheets."""
        lengths = np.einsum("ni,ni->n", steps, steps)
        # From the point nearest the sheet's origin, the roots of a small quadric suffer no cancellation.
        nearest = np.einsum("ni,ni->n", self.origin.take(sheets, 0) - origins, steps) / lengths
        values, gradients = self._polynomial(sheets, origins + nearest[:, None] * steps)
        slopes = np.einsum("ni,ni->n", gradients, steps)
        quadratic = self.quadratic.take(sheets, 0)
        bends = np.einsum("ni,ni->n", np.einsum("nij,nj->ni", quadratic, steps), steps)
        straight = np.abs(bends) <= 1e-14 * self.bend[sheets] * lengths
        parallel = straight & (slopes**2 <= _PARALLEL**2 * lengths * np.einsum("ni,ni->n", gradients, gradients))
        rows, shares = quadratic_roots(np.where(straight, 0.0, bends), np.where(parallel, 0.0, slopes), values)
        return rows, nearest[rows] + shares

    def _tile_roots(self, sheets: Ints, origins: Floats, steps: Floats) -> tuple[Ints, Floats]:
        with np.errstate(all="ignore"):
            ends = [(bound[sheets] - origins) / steps for bound in (self.low, self.high)]
        first = np.where(steps != 0, np.minimum(*ends), 0).max(axis=1).clip(0, 1)
        last = np.where(steps != 0, np.maximum(*ends), 1).min(axis=1).clip(first, 1)

        def along(rows: Ints, shares: Floats) -> tuple[Floats, Floats]:
            values, gradients = self.field(sheets[rows], origins[rows] + shares[:, None] * steps[rows])
            return values, np.einsum("ni,ni->n", gradients, steps[rows])

        return sampled_roots(along, first, last)


def _joined(parts: Sequence[Features], shape: tuple[int, ...]) -> Features:
    places = np.concatenate([np.zeros((0, *shape)), *(part.places for part in parts)])
    return Features(places, np.concatenate([np.zeros(0, bool), *(part.gentle for part in parts)]))


def _side_distances(corners: Floats, normals: Floats) -> Floats:
    """For each side of each facet, (a, b) such that a·(x - first corner) + b is the distance inward from that side."""
    frames = np.hstack([corners[:, 1:] - corners[:, :1], normals[:, None]])
    slopes = np.linalg.inv(frames).mT[:, :-1]  # of the barycentric coordinates of the other corners
    slopes = np.hstack([-slopes.sum(axis=1, keepdims=True), slopes])
    offsets = np.broadcast_to(np.eye(corners.shape[1], 1), (*slopes.shape[:2], 1))
    return np.dstack([slopes, offsets]) / np.linalg.norm(slopes, axis=2, keepdims=True)


def tiles_of(zero_set: ZeroSet) -> tuple[Floats, Floats]:
    """The low and high corners of small boxes that between them hold a zero set."""
    bounds = zero_set.bounds
    dimension = len(bounds.low)
    steps = _SCAN_STEPS[dimension]
    spacing = bounds.width / steps
    indices = np.indices((steps + 1,) * dimension).reshape(dimension, -1).T
    values, gradients = zero_set.field(bounds.low + indices * spacing)
    # Near it are the nodes where the sign changes, and those from which the tangent reaches zero within a step.
    near = (np.abs(values) < np.abs(gradients) @ spacing).reshape((steps + 1,) * dimension)
    positive = (values > 0).reshape(near.shape)
    for axis in range(dimension):
        near |= np.diff(positive, axis=axis, append=positive.take([-1], axis))
    found = indices[near.ravel()]
    tiles, tile = np.unique(found.clip(0, steps - 1) // _TILE_STEPS[dimension], axis=0, return_inverse=True)
    low, high = np.full(tiles.shape, steps), np.zeros(tiles.shape, int)
    np.minimum.at(low, tile.ravel(), found - 1)
    np.maximum.at(high, tile.ravel(), found + 1)
    return bounds.low + low.clip(0, steps) * spacing, bounds.low + high.clip(0, steps) * spacing
