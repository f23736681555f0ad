"""Solid shapes in two or three dimensions, and their unions, differences and intersections."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from colloca.arrays import Array, total
from colloca.geometry.box import Box
from colloca.geometry.facets import Facets
from colloca.geometry.search import corners_of, members, overlapping
from colloca.geometry.sheets import Panels, Quadric, Sheet
from colloca.geometry.surfaces import Cap, Oval, Sphere, Surface, Tube, unit

_NEAR = 100  # margins around a box, further than any test for the side of an outline reaches


class Shape(ABC):
    bounds: Box  # that hold it, perhaps loosely
    surfaces: Sequence[Surface]  # whose parts make up its outline
    precision = 1e-12  # of its coordinates, as a share of its size

    @abstractmethod
    def contains(self, points: Array) -> Array:
        """For points on the outline the answer may go either way."""

    @abstractmethod
    def sheets(self) -> list[Sheet]:
        """Surfaces that between them hold its outline."""

    @abstractmethod
    def extent(self, direction: Array) -> float:
        """A bound on direction·x over its points. For a plain shape it is the least one."""

    def near(self, box: Box) -> "Shape":
        """A shape that is the same in and just around a box, and perhaps of fewer parts."""
        return self

    @functools.cached_property
    def surface_bounds(self) -> tuple[Array, Array]:
        return corners_of(surface.bounds for surface in self.surfaces)

    @property
    def leaves(self) -> list["Shape"]:
        """The plain shapes that it is made of."""
        return [self]

    @property
    def dimension(self) -> int:
        return len(self.bounds.low)

    @functools.cached_property
    def margin(self) -> float:
        """A distance too small to matter, yet enough to tell the two sides of an outline apart."""
        far = np.abs([self.bounds.low, self.bounds.high]).max()
        return float(self.precision * max(self.bounds.width.max(), far / 50))

    def sides(self, points: Array, normals: Array, reach: float) -> Array:
        """1 where a normal leaves the shape, -1 where it enters it, and 0 where the point is not on the outline."""
        behind, ahead = np.split(self.contains(np.vstack([points - reach * normals, points + reach * normals])), 2)
        return behind.astype(int) - ahead

    def entered(self, points: Array, reach: float) -> Array:
        """The points, with those on the outline or just outside it moved in by `reach`. The rest outside are NaN."""
        moved = np.where(self.contains(points)[:, None], points, np.nan)
        low, high = self.surface_bounds
        beside = np.zeros(len(points), bool)
        for place, rows in members(points, low - 2 * reach, high + 2 * reach):
            beside[rows] |= (
                np.linalg.norm(self.surfaces[place].nearest(points[rows])[0] - points[rows], axis=1) < 2 * reach
            )
        close = np.flatnonzero(beside)
        moved[close] = np.nan  # where two outlines coincide, `contains` can be true far from any material
        for directions in _directions(self.dimension):
            if not close.size:
                break
            tried = points[close, None] + reach * directions
            inside = self.contains(tried.reshape(-1, self.dimension)).reshape(len(close), -1)
            found = inside.any(axis=1)
            moved[close[found]], close = tried[found, inside[found].argmax(axis=1)], close[~found]
        return moved

    def covers(self, points: Array) -> Array:
        """Like `contains`, with the outline counted as inside."""
        return ~np.isnan(self.entered(points, self.margin)[:, 0])


@functools.cache
def _directions(dimension: int) -> list[Array]:
    """One pair, which serves on a smooth outline, and then ever more, for ever sharper corners."""
    rays = unit(np.random.default_rng(0).standard_normal((150, dimension)))
    return [np.vstack([part, -part]) for part in np.split(rays, [1, 5, 25])]


class Polytope(Shape):
    """The inside of closed facets. `groups` splits them by the names that they have."""

    surfaces: Sequence[Facets]

    def __init__(self, corners: Array, groups: Sequence[Facets] = (), precision: float = Shape.precision) -> None:
        self.facets, self.bounds = Facets(corners), Box.around(corners.reshape(-1, corners.shape[2]))
        self.surfaces, self.precision = groups or [self.facets], precision

    def contains(self, points: Array) -> Array:
        return self.facets.encloses(points)

    def sheets(self) -> list[Sheet]:
        counts = [len(group.corners) for group in self.surfaces]
        return [Panels(np.vstack([group.corners for group in self.surfaces]), np.repeat(range(len(counts)), counts))]

    def extent(self, direction: Array) -> float:
        return float((self.facets.corners @ direction).max())


class Block(Polytope):
    """A rectangle or a box."""

    def __init__(self, low: Array, high: Array) -> None:
        # Each corner as the bits that say, by axis, whether it is high.
        bits = [(0, 1), (1, 3), (3, 2), (2, 0)]
        if len(low) == 3:
            faces = [(0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 4, 5), (2, 3, 6, 7), (0, 2, 4, 6), (1, 3, 5, 7)]
            bits = [face[first : first + 3] for face in faces for first in (0, 1)]  # type: ignore[misc]
        super().__init__(np.where(np.array(bits)[..., None] >> np.arange(len(low)) & 1, high, low))

    def contains(self, points: Array) -> Array:
        return self.bounds.holds(points)


class Round(Shape):
    """A disk, an ellipse or a ball. The rows of `axes` are its half axes."""

    def __init__(self, centre: Array, axes: Array) -> None:
        self.centre, self.inverse, reach = centre, np.linalg.inv(axes), np.linalg.norm(axes, axis=0)
        self.bounds = Box.around([centre - reach, centre + reach])
        self.axes = axes
        self.surfaces = [Oval(centre, axes) if len(centre) == 2 else Sphere(centre, float(reach[0]))]

    def contains(self, points: Array) -> Array:
        return total(((points - self.centre) @ self.inverse).T ** 2) < 1

    def sheets(self) -> list[Sheet]:
        return [Quadric(self.centre, self.inverse @ self.inverse.T, np.zeros(self.dimension), -1.0, self.bounds)]

    def extent(self, direction: Array) -> float:
        return float(self.centre @ direction + np.linalg.norm(self.axes @ direction))


class Cylinder(Shape):
    def __init__(self, start: Array, end: Array, radius: float) -> None:
        frame = np.vstack([radius * np.linalg.svd([end - start])[2][1:], end - start])
        self.start, self.inverse, reach = start, np.linalg.inv(frame), np.linalg.norm(frame[:2], axis=0)
        self.bounds = Box.around([start - reach, start + reach, end - reach, end + reach])
        self.frame = frame
        self.surfaces = [Tube(start, frame), Cap(start, frame), Cap(end, frame)]

    def contains(self, points: Array) -> Array:
        local = (points - self.start) @ self.inverse
        return (np.sum(local[:, :2] ** 2, axis=1) < 1) & (np.abs(local[:, 2] - 0.5) < 0.5)

    def sheets(self) -> list[Sheet]:
        across, along = self.inverse[:, :2], self.inverse[:, 2]
        ends = self.start, self.start + self.frame[2]
        caps = [Quadric.plane(centre, along, cap.bounds) for centre, cap in zip(ends, self.surfaces[1:])]
        return [Quadric(self.start, across @ across.T, np.zeros(3), -1.0, self.bounds), *caps]

    def extent(self, direction: Array) -> float:
        *across, along = self.frame @ direction
        return float(self.start @ direction + np.linalg.norm(across) + max(along, 0))


class Combined(Shape):
    """`first`, with each of `rest` in turn added ('+'), taken away ('-') or intersected ('&')."""

    def __init__(self, first: Shape, rest: Sequence[tuple[str, Shape]]) -> None:
        self.first, self.rest, self.bounds = first, rest, first.bounds
        for symbol, other in rest:
            if symbol == "+":
                self.bounds = Box.around([self.bounds.low, self.bounds.high, other.bounds.low, other.bounds.high])
            elif symbol == "&":
                self.bounds = self.bounds.overlap(other.bounds) or self.bounds
        self._leaves = list(dict.fromkeys(leaf for _, part in [("", first), *rest] for leaf in part.leaves))
        self.surfaces = [surface for leaf in self.leaves for surface in leaf.surfaces]
        self.precision = max(leaf.precision for leaf in self.leaves)

    @property
    def leaves(self) -> list[Shape]:
        return self._leaves

    def sheets(self) -> list[Sheet]:
        return [sheet for leaf in self.leaves for sheet in leaf.sheets()]

    def extent(self, direction: Array) -> float:
        return max(leaf.extent(direction) for leaf in self.leaves)

    def near(self, box: Box) -> Shape:
        rest = []
        for symbol, parts, low, high in self._steps:
            kept = range(len(parts)) if symbol == "&" else overlapping(low, high, box, _NEAR * self.margin)
            rest += [(symbol, parts[place].near(box)) for place in kept]
        first, symbols = self.first.near(box), [symbol for symbol, _ in rest]
        if "+" in symbols and not len(overlapping(*corners_of([first.bounds]), box, _NEAR * self.margin)):
            (_, first), *rest = rest[symbols.index("+") :]
        return Combined(first, rest) if rest else first

    @functools.cached_property
    def _steps(self) -> list[tuple[str, list[Shape], Array, Array]]:
        """Runs of parts with the same operation, and their bounds."""
        steps = []
        for symbol, run in itertools.groupby(self.rest, key=lambda step: step[0]):
            parts = [part for _, part in run]
            steps.append((symbol, parts, *corners_of(part.bounds for part in parts)))
        return steps

    def contains(self, points: Array) -> Array:
        points = np.ascontiguousarray(points)  # or each `take` would copy them all
        inside = self.first.contains(points)
        for symbol, parts, low, high in self._steps:
            if symbol == "&":
                for part in parts:
                    inside[inside] = part.contains(points[inside])
                continue
            for place, rows in members(points, low, high):
                inside[rows[parts[place].contains(points.take(rows, 0))]] = symbol == "+"
        return inside
