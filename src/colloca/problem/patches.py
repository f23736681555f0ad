"""Places as sets of points that can be sampled: parts of boxes, of shapes, of outlines and of level sets."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.geometry.box import Box
from colloca.geometry.bulk import Bulk
from colloca.geometry.outlines import Outline
from colloca.geometry.shapes import Shape
from colloca.geometry.surfaces import unit
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Normal, find, supplied

_MOST = 1_000_000  # candidates for one sample
_ROUNDING = 1e-12  # relative, in a coordinate that was computed to lie on a surface


def sided(name: str, call: Callable[[Array, Array], Array], dimension: int, **more: Any) -> Expr:
    """An expression for a function of points and their normals. `more` are further attributes of its node."""

    def values(_: Any, *columns: Array) -> Array:
        return 1.0 * call(*np.split(np.stack(np.broadcast_arrays(*columns), axis=1), 2, axis=1))

    node = supplied(name, values, (), **more)
    return node(*map(Coordinate.of, range(dimension)), *map(Normal.of, range(dimension)))


def leaves(points: Array, normals: Array = None) -> dict[Expr, Array]:
    return {Coordinate: points.T, Normal: None if normals is None else normals.T}


@dataclass(frozen=True)
class Patch:
    """The part of a box where `test` is 1."""

    box: Box
    test: Expr = sp.S.One
    face: tuple[int, int] | None = None  # on the space boundary: the axis and the sign of the outward normal
    anchored: bool = False  # whether it only stands in for the whole domain, where a condition is the same throughout

    @property
    def dimension(self) -> int:
        return self.box.dimension

    @functools.cached_property
    def whole(self) -> Self:
        """The face, outline or slice that it is a part of."""
        return self if self.test == 1 else replace(self, test=sp.S.One)

    @property
    def bounds(self) -> Box:
        """A box that holds it."""
        return self.box

    @property
    def oriented(self) -> bool:
        """Whether it has a normal."""
        return self.face is not None

    @property
    def extent(self) -> float:
        """How many of a box's faces it counts for, when points are shared out."""
        return 1.0

    def normals(self, points: Array) -> Array:
        axis, side = self.face or (0, 0)
        return np.broadcast_to(side * np.eye(1, points.shape[1], axis)[0], points.shape)

    def values(self, expression: Expr, points: Array) -> Array:
        """Of an expression without unknowns."""
        normals = self.normals(points) if find(Normal, expression) else None
        return evaluate(expression, leaves(points, normals)) + np.zeros(len(points))

    def candidates(self, count: int, rng: Rng, edges: float) -> Array:
        return self.box.sample(count, rng, edges)

    def _belongs(self, points: Array) -> Array:
        """For candidates and projected points."""
        return slice(None)

    def projected(self, points: Array) -> Array:
        """Points near the given ones that may be in the patch; NaN where there is none."""
        return points.clip(self.box.low, self.box.high)

    def holds(self, points: Array) -> Array:
        """Which of some projected points are in it."""
        found = np.flatnonzero(~np.isnan(points).any(axis=1))
        found = found[self._belongs(points[found])]
        if self.test != 1 and found.size:
            found = found[self.values(self.test, points[found]) != 0]
        return np.bincount(found, minlength=len(points)) > 0

    def bears(self, points: Array, normals: Array) -> Array:
        """Which of some points of the domain's boundary, with their outward normals, are in it."""
        low, high = np.array(self.bounds.low), np.array(self.bounds.high)
        rows = np.arange(len(points))
        for axis in np.argsort((high - low) / self._reach):
            column = points[rows, axis] if len(rows) < len(points) else points[:, axis]
            rows = rows[(column >= low[axis] - self._reach[axis]) & (column <= high[axis] + self._reach[axis])]
        if len(rows):
            rows = rows[self._lies_on(points[rows], normals[rows])]
        if len(rows) and self.test != 1:
            with np.errstate(all="ignore"):
                passed = evaluate(self.test, leaves(points[rows], normals[rows])) != 0
            rows = rows[np.broadcast_to(passed, rows.shape)]
        found = np.zeros(len(points), bool)
        found[rows] = True
        return found

    @functools.cached_property
    def _reach(self) -> Array:
        """How far from it, along each axis, rounding may leave a point."""
        return _ROUNDING * np.maximum(np.abs([self.box.low, self.box.high]).max(axis=0), 1e-280)

    def _lies_on(self, points: Array, normals: Array) -> Array:
        """For boundary points within its bounds. Along an edge, the normal tells which face is meant."""
        if self.face is None:
            return np.ones(len(points), bool)
        return self.face[1] * normals[:, self.face[0]] > 0.5

    def keep(self, points: Array) -> Array:
        return points if type(self) is Patch and self.test == 1 else points[self.holds(points)]

    def onto(self, points: Array) -> Array:
        return self.keep(self.projected(points))

    @functools.cached_property
    def share(self) -> float:
        """Of the candidates, the share that is in it. It is 0 for a patch that is empty."""
        rng = np.random.default_rng(0)
        for count in (600, 30_000):
            candidates = self.candidates(count, rng, 0.3)
            if (found := len(self.keep(candidates))) > 20 or not self.box.dimension:
                break
        return found / len(candidates)

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        """About `count` even points, or fewer if it is only a sliver. A share `edges` crowds towards its rim."""
        tried = min(round(count / max(self.share, 1e-4)), _MOST)
        points = self.keep(self.candidates(tried, rng, edges))
        if len(points) < count / 2 and self.box.dimension:  # the share counts crowded candidates too
            points = self.keep(self.candidates(min(tried * count // max(len(points), 1), _MOST), rng, edges))
        return points[:: max(1, len(points) // max(count, 1))]

    def within(self, box: Box) -> Self | None:
        """The part inside `box`, unless that is empty or only touches it."""
        overlap = self.box.overlap(box)
        if overlap is None or overlap.dimension < self.box.dimension:
            return None
        part = self if overlap == self.box else replace(self, box=overlap)
        return part if part.share else None


@dataclass(frozen=True, kw_only=True)
class Filled(Patch):
    """The part of a box, or of a slice of it, that a shape fills."""

    shape: Shape
    axes: tuple[int, ...]  # the shape's
    rims: tuple["Bounding", ...] = ()  # its outlines

    def _belongs(self, points: Array) -> Array:
        sliced = not self.box.width[list(self.axes)].all()  # so that it may run along the outline
        return (self.shape.covers if sliced else self.shape.contains)(points[:, self.axes])

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        if not (edges and self.rims and self.box.width[list(self.axes)].all()):
            return super().sample(count, rng, edges)
        # Going in from the outlines also finds every thin feature, and the surroundings of every small hole.
        found, extents = [super().sample(count - int(edges * count), rng)], sum(rim.extent for rim in self.rims)
        for rim in self.rims:
            points = rim.sample(int(edges * count * rim.extent / extents) + 1, rng, 0.3)
            others = np.setdiff1d(range(points.shape[1]), self.axes)
            points[:, others] = self.box.sample(len(points), rng, edges)[:, others]
            size = min(rim.length, self.box.width[list(self.axes)].min())
            found.append(self.onto(points - 0.2 * size * rng.random((len(points), 1)) ** 3 * rim.normals(points)))
        return np.vstack(found)


@dataclass(frozen=True, kw_only=True)
class Wide(Patch):
    """The part of a box in which a vector coordinate is in its cube or ball or, if `rim`, on the boundary of that."""

    bulk: Bulk
    rim: bool = False

    @property
    def dimension(self) -> int:
        return self.box.dimension - self.rim

    @property
    def oriented(self) -> bool:
        return self.rim or self.face is not None

    def normals(self, points: Array) -> Array:
        if not self.rim:
            return super().normals(points)
        return self._with(np.zeros(points.shape), self.bulk.normals(points[:, self.bulk.span]))

    def _belongs(self, points: Array) -> Array:
        return self.bulk.covers(points[:, self.bulk.span]) if self.bulk.round else slice(None)

    def _with(self, points: Array, vectors: Array) -> Array:
        points[:, self.bulk.span] = vectors
        return points

    def _around(self, vectors: Array, rng: Rng, edges: float) -> Array:
        """With values for the other coordinates."""
        low, high = (np.delete(ends, self.bulk.span) for ends in (self.box.low, self.box.high))
        others = rng.permutation(Box((0, *low), (0, *high)).sample(len(vectors), rng, edges)[:, 1:])
        others, start = np.resize(others, (len(vectors), len(low))), self.bulk.axes.start
        return np.hstack([others[:, :start], vectors, others[:, start:]]).clip(self.box.low, self.box.high)

    def candidates(self, count: int, rng: Rng, edges: float) -> Array:
        return self._around(self.bulk.sample(count if self.box.dimension else 1, rng, self.rim), rng, edges)

    def remote(self, count: int, rng: Rng, free: list[int], diagonal: Array) -> Array:
        """See `Bulk.remote`."""
        return self.keep(self._around(self.bulk.remote(count, rng, self.rim, free, diagonal), rng, 0.3))

    def projected(self, points: Array) -> Array:
        moved = super().projected(points)
        return self._with(moved, self.bulk.projected(moved[:, self.bulk.span], self.rim))


class _Sheet(Patch):
    """A curved patch, with one dimension fewer than its box."""

    @property
    def dimension(self) -> int:
        return self.box.dimension - 1

    @property
    def oriented(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Bounding(_Sheet):
    """A part of a shape's outline, over the range of the other coordinates."""

    outline: Outline
    axes: tuple[int, ...]

    @functools.cached_property
    def bounds(self) -> Box:
        """A box that fits it more closely than `box`."""
        box = self.box
        for own, axis in enumerate(self.axes):
            box = box.between(axis, *self.outline.surface.bounds.ends(own))
        return box

    @property
    def length(self) -> float:
        """The side of a square as large, or a quarter of a curve's length."""
        return self.outline.surface.measure / 4 if len(self.axes) == 2 else self.outline.surface.measure**0.5

    @property
    def extent(self) -> float:
        side = np.prod(self.box.width[list(self.axes)]) ** (1 / len(self.axes))
        return float(np.clip(self.outline.surface.measure * self.share / side ** (len(self.axes) - 1), 0.6, 10))

    def normals(self, points: Array) -> Array:
        normals = np.zeros(points.shape)
        normals[:, self.axes] = self.outline.normals(points[:, self.axes])
        return normals

    def candidates(self, count: int, rng: Rng, edges: float) -> Array:
        first = self.axes[0]
        numbers = functools.reduce(lambda box, axis: box.between(axis, 0, axis != first), self.axes, self.box)
        points = numbers.sample(count, rng)
        points[:, self.axes] = self.outline.surface.at(points[:, self.axes[1:]], int(edges * count))
        return points

    def _belongs(self, points: Array) -> Array:
        return self.outline.holds(points[:, self.axes])

    @functools.cached_property
    def _reach(self) -> Array:
        return np.where(np.isin(range(len(self.box.low)), self.axes), 10 * self.outline.shape.margin, super()._reach)

    def _lies_on(self, points: Array, normals: Array) -> Array:
        return self.outline.bears(points[:, self.axes], normals[:, self.axes])

    def projected(self, points: Array) -> Array:
        moved = super().projected(points)
        moved[:, self.axes] = self.outline.surface.nearest(points[:, self.axes])[0]
        return moved


@dataclass(frozen=True, kw_only=True)
class Level(_Sheet):
    """Where an expression of the coordinates is zero."""

    level: Expr

    @functools.cached_property
    def _slopes(self) -> list[Expr]:
        return [diff(self.level, axis, piecewise=True) for axis in range(len(self.box.low))]

    def _linearised(self, points: Array) -> tuple[Array, Array]:
        known, zero = leaves(points), np.zeros(len(points))
        with np.errstate(all="ignore"):
            height, *slopes = (evaluate(part, known) + zero for part in (self.level, *self._slopes))
        return height, np.stack(slopes, axis=1)

    def normals(self, points: Array) -> Array:
        return unit(self._linearised(points)[1])

    def candidates(self, count: int, rng: Rng, edges: float) -> Array:
        return self.projected(self.box.sample(count, rng, edges))

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        if self.dimension:
            return super().sample(count, rng, edges)
        roots = self.keep(self.candidates(4000, rng, 0.3))
        return roots[np.unique(np.round(roots / self.box.width, 9), return_index=True)[1]]

    def projected(self, points: Array) -> Array:
        """By Newton's method, in coordinates mapped to the unit box."""
        width, moved, done = self.box.width, super().projected(points), np.zeros(len(points), bool)
        rounding = 1e-13 + 1e-15 * np.max(np.abs(self.box.centre[width > 0]) / width[width > 0])
        for _ in range(60):
            if not (busy := np.flatnonzero(~done & ~np.isnan(moved[:, 0]))).size:
                break
            height, slopes = self._linearised(moved[busy])
            with np.errstate(all="ignore"):
                lengths = height / np.linalg.norm(slopes * width, axis=1)
            moved[busy] = super().projected(
                moved[busy] - lengths.clip(-0.3, 0.3)[:, None] * unit(slopes * width) * width
            )
            done[busy] = np.abs(lengths) < rounding
        return np.where(done[:, None], moved, np.nan)
