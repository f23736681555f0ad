"""The parts of its surfaces that bound a shape, and quadrature over them and over the inside."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.geometry.box import Box
from colloca.geometry.quadrature import panels
from colloca.geometry.search import corners_of, overlapping
from colloca.geometry.shapes import Shape
from colloca.geometry.surfaces import Surface

_SCAN = 4000
_GLANCE = 16  # points that nearly always show that a surface bounds the shape somewhere


@functools.cache
def _spread(dimension: int, count: int) -> Array:
    return Box((0.0,) * dimension, (1.0,) * dimension).sample(count, np.random.default_rng(0))


@dataclass(frozen=True, eq=False)
class Outline:
    """Where `surface` bounds `shape`. What it shares with the outline of an `earlier` shape is left to that."""

    shape: Shape
    surface: Surface
    earlier: tuple[Shape, ...]

    def normals(self, points: Array) -> Array:
        """For points of the surface: the outward unit normal, or zero where they do not bound the shape."""
        normals, reach = self.surface.nearest(points)[1], self.shape.margin
        sides = self._nearby.sides(points, normals, reach)
        for other in self.earlier:
            sides[other.sides(points, normals, reach) != 0] = 0
        return normals * sides[:, None]

    @functools.cached_property
    def _nearby(self) -> Shape:
        return self.shape.near(self.surface.bounds)

    def holds(self, points: Array) -> Array:
        return self.normals(points).any(axis=1)

    def bears(self, points: Array, normals: Array) -> Array:
        """Which of some points of the shape's whole outline, with their normals, lie on this part."""
        borne = self.surface.bears(points, normals, 10 * self.shape.margin)
        for other in self.earlier:
            borne[borne] = other.sides(points[borne], normals[borne], 4 * self.shape.margin) == 0
        return borne

    @functools.cached_property
    def scan(self) -> Array:
        """Many points, some of them gathered at small features."""
        return np.vstack([self._tried(_SCAN), self._tried(_GLANCE)])

    @property
    def exists(self) -> bool:
        return bool(len(self._tried(_GLANCE)) or len(self.scan))

    def _tried(self, count: int) -> Array:
        points = self.surface.at(_spread(self.shape.dimension - 1, 2 * count), count)
        return points[self.holds(points)]

    def changes(self, state: Callable[[Array], Array]) -> Array:
        """Along a curve, the numbers at which it starts or ends, or at which `state` of its points changes."""

        def whole(numbers: Array) -> Array:
            points = self.surface.at(numbers[:, None])
            return np.where(self.holds(points), state(points), -1)

        knots = self.surface.knots
        beside = knots[:-1, None] + np.diff(knots)[:, None] * [1e-7, 0.5, 1 - 1e-7]
        return switches(whole, np.union1d(beside, (np.arange(_SCAN) + 0.37) / _SCAN))

    @functools.cached_property
    def knots(self) -> Array:
        """The numbers between which a curve is smooth, and bounds the shape throughout or not at all."""
        return np.union1d(self.surface.knots, self.changes(lambda points: np.zeros(len(points))))

    def rule(self, rng: Rng, test: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Nodes and weights where `test` holds: of high order on a curve, and evenly spread on a surface."""
        if self.shape.dimension == 2:
            numbers, weights = panels(np.union1d(self.surface.knots, self.changes(test)), 400, rng)
            points = self.surface.at(numbers[:, None])
        else:
            points = self.surface.at(Box((0, 0), (1, 1)).sample(2 * _SCAN, rng))
            weights = np.full(len(points), 1 / len(points))
        kept = self.holds(points) & test(points)
        return points[kept], self.surface.measure * weights[kept]


def switches(state: Callable[[Array], Array], scan: Array, halvings: int = 44) -> Array:
    """The numbers at which `state` changes between neighbours of a rising `scan`, by bisection."""
    states = state(scan)
    flips = np.flatnonzero(states[1:] != states[:-1])
    low, high = scan[flips], scan[flips + 1]
    for _ in range(halvings if flips.size else 0):
        middle = (low + high) / 2
        same = state(middle) == states[flips]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return high


def outlines(shape: Shape) -> list[Outline]:
    found, (low, high) = [], corners_of(leaf.bounds for leaf in shape.leaves)
    for place, leaf in enumerate(shape.leaves):
        touching = [shape.leaves[other] for other in overlapping(low[:place], high[:place], leaf.bounds, shape.margin)]
        for surface in leaf.surfaces:
            sharing = tuple(other for other in touching if shared_surfaces(other, surface, 10 * shape.margin))
            found.append(Outline(shape, surface, sharing))
    return [outline for outline in found if outline.exists]


def shared_surfaces(shape: Shape, surface: Surface, reach: float) -> list[Surface]:
    """Those of a shape's surfaces that may have a part in common with another surface."""
    near = [shape.surfaces[place] for place in overlapping(*shape.surface_bounds, surface.bounds, reach)]
    return [own for own in near if own == surface or own.may_share(surface, reach)]


def tight_bounds(parts: Sequence[Outline]) -> Box:
    """The least box around the outlines, or one larger by the spacing of their scans."""
    shape = parts[0].shape
    first, *others = sorted(parts, key=lambda part: -part.surface.measure)
    seen = Box.around(first.scan)
    for part in others:
        if seen.overlap(part.surface.bounds) != part.surface.bounds:
            seen = Box.around(np.vstack([part.scan, seen.low, seen.high]))
    slack = 0.03 * np.max([part.surface.measure ** (1 / (shape.dimension - 1)) for part in parts])
    # Nearly always each bound is that of one of the plain shapes.
    ends = np.array([end for leaf in shape.leaves for end in (leaf.bounds.low, leaf.bounds.high)])
    low = np.where(ends <= seen.low + 10 * np.array(shape.margin), ends, -np.inf).max(axis=0)
    high = np.where(ends >= seen.high - 10 * np.array(shape.margin), ends, np.inf).min(axis=0)
    return Box.around([np.maximum(seen.low - slack, low), np.minimum(seen.high + slack, high)])


def volume_rule(parts: Sequence[Outline], bounds: Box, rng: Rng) -> tuple[Array, Array]:
    """Gauss nodes and weights on the chords that lines along the first axis cut from the shape.

    In the plane the lines stand at Gauss nodes between the heights of corners and tips. In space they are even.
    """
    shape = parts[0].shape
    if shape.dimension == 2:
        heights = [bounds.ends(1), *(part.surface.at(part.knots[:, None])[:, 1] for part in parts)]
        heights += [leaf.bounds.ends(1) for leaf in shape.leaves]
        cuts = np.unique(np.concatenate(heights).clip(*bounds.ends(1)))
        across, spans = panels(cuts[np.diff(cuts, prepend=-np.inf) > 10 * shape.margin], 120, rng, graded=True)
        lines = np.stack([np.zeros(len(across)), across], axis=1)
    else:
        lines = bounds.at(0, 0.0).sample(1500, rng)
        spans = np.full(len(lines), np.prod(bounds.width[1:]) / len(lines))

    # Laid end to end, with a step outside between them, the lines are one scan.
    def points_at(numbers: Array) -> Array:
        line, along = np.divmod(numbers, 1)
        return lines[line.astype(int)] + np.outer(bounds.low[0] + (1.02 * along - 0.01) * bounds.width[0], first)

    first = np.eye(shape.dimension)[0]
    middles = [(leaf.bounds.centre[0] - bounds.low[0]) / bounds.width[0] for leaf in shape.leaves]  # for short chords
    steps = np.union1d(np.linspace(0.001, 0.999, 200_000 // len(lines) + 100), (np.clip(middles, 0, 1) + 0.01) / 1.02)
    scan = np.add.outer(np.arange(len(lines)), steps).ravel()
    starts, ends = switches(lambda numbers: shape.contains(points_at(numbers)), scan).reshape(-1, 2).T
    along, weights = panels(np.array([0.0, 1.0]), 48 if shape.dimension == 2 else 12, rng)
    numbers = starts[:, None] + np.outer(ends - starts, along)
    areas = spans[starts.astype(int)] * (ends - starts) * 1.02 * bounds.width[0]
    return points_at(numbers.ravel()), np.outer(areas, weights).ravel()
