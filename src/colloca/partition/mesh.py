"""The cells of a tree on a domain, with quadrature inside them, on the seams between them and on the walls."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.tree import Tree
from colloca.networks.cellwise import Cells
from colloca.partition.layout import Layout

OUTSIDE = -1


@dataclass(frozen=True, eq=False)
class Points:
    """Quadrature points in groups, such as a cell's inside or one face. Arrays have an entry for each point."""

    points: Floats
    weights: Floats
    group: Ints  # any numbers, equal within a group
    cells: Ints  # (points, sides): one side, or on a seam the cell behind the normal and the cell ahead
    normals: Floats  # zero inside a cell, and outward on a wall
    wrap: Floats  # what is added to a point to see it from the last side, across a periodic seam

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Bools | Ints) -> "Points":
        return Points(**{name: array[chosen] for name, array in vars(self).items()})

    @classmethod
    def inside(cls, points: Floats, weights: Floats, cells: Ints) -> "Points":
        """A group for each cell."""
        return cls(points, weights, cells, cells[:, None], np.zeros_like(points), np.zeros_like(points))

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        """The parts' groups stay apart."""
        numbered = [replace(part, group=part.group * len(parts) + place) for place, part in enumerate(parts)]
        return cls(**{name: np.concatenate([vars(part)[name] for part in numbered]) for name in vars(parts[0])})


@dataclass(frozen=True, eq=False)
class Mesh:
    layout: Layout
    order: int  # Gauss points along each direction
    cells: Cells
    cut: Bools  # whether each cell is less than its leaf
    interior: Points
    seams: Points
    walls: Points

    @property
    def tree(self) -> Tree:
        return self.cells.tree

    @functools.cached_property
    def widths(self) -> Floats:
        """Of each cell's leaf."""
        return (self.tree.high - self.tree.low)[self.cells.leaf]

    @functools.cached_property
    def volumes(self) -> Floats:
        return np.bincount(self.interior.cells[:, 0], self.interior.weights).astype(float)

    def section(self, fixed: dict[int, float]) -> Points:
        """Where some of the layout's axes have these values: a plane, a line or a point, on the boundary too."""
        low = self.layout.low.copy()
        high = self.layout.high.copy()
        low[list(fixed)] = high[list(fixed)] = list(fixed.values())
        leaves = np.unique(self.cells.leaf)
        touched = leaves[((self.tree.low[leaves] <= high) & (self.tree.high[leaves] >= low)).all(axis=1)]
        ends = np.hstack([np.maximum(self.tree.low[touched], low), np.minimum(self.tree.high[touched], high)])
        # Where it runs along a seam, the leaves of one side are enough.
        _, above = self.tree.overlaps(low[None], high[None])
        if np.isin(above, leaves).all():
            ends = ends[np.isin(touched, above)]
        lows, highs = np.hsplit(np.unique(ends, axis=0), 2)
        box, points, weights = gauss_rule(lows, highs, self.order)
        cells = np.full(len(points), OUTSIDE)
        for signs in itertools.product((1, -1), repeat=len(fixed)):
            moved = points.copy()
            moved[:, list(fixed)] += self.layout.margin * np.array(signs)
            found = (cells == OUTSIDE) & (self.layout.regions(moved) != OUTSIDE)
            cells[found] = self.cells.locate(moved[found], self.layout.regions)
        if len(fixed) == len(low) and cells[0] == OUTSIDE:  # the tip of a sharp corner
            cells = self.cells.locate(points, self.layout.regions)
        section = replace(Points.inside(points, weights, cells), group=box * len(self.cells) + cells)
        return section[cells != OUTSIDE]


def gauss_rule(low: Floats, high: Floats, order: int) -> tuple[Ints, Floats, Floats]:
    """The box, the place and the weight of each point of tensor Gauss rules on boxes that are flat alike."""
    free = np.flatnonzero((high > low).any(axis=0))
    unit, factors = _unit_rule(len(free), order)
    widths = (high - low)[:, free]
    points = np.repeat(low[:, None], len(factors), axis=1)
    points[:, :, free] += widths[:, None] * unit
    weights = np.outer(widths.prod(axis=1), factors)
    return np.repeat(np.arange(len(low)), len(factors)), points.reshape(weights.size, low.shape[1]), weights.ravel()


@functools.cache
def _unit_rule(dimension: int, order: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(order)
    grid = np.array(list(itertools.product(range(order), repeat=dimension)), int).reshape(order**dimension, dimension)
    return (nodes[grid] + 1) / 2, np.prod(weights[grid] / 2, axis=1)
