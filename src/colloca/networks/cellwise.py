"""A solution made of a small network in each cell of a box tree, in one slab of time after another."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Ints
from colloca.geometry.tree import Tree
from colloca.language.nodes import Orders
from colloca.networks.sines import CellNetwork, time_layer

# The material or other region of each point, or -1 outside the domain.
Regions = Callable[[Floats], Ints]

_CHUNK = 1 << 18  # numbers gathered at a time, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell is what one region fills of one leaf. Its network sees its frame, the box around it, as [-1, 1]ᵈ."""

    tree: Tree
    leaf: Ints  # of each cell, in rising order
    low: Floats  # of the frames
    high: Floats
    anchors: Floats  # a point inside each cell

    def __len__(self) -> int:
        return len(self.leaf)

    def local(self, points: Floats, cells: Ints) -> Floats:
        """Points in the coordinates of their cells' frames."""
        return 2 * (points - self.low[cells]) / (self.high[cells] - self.low[cells]) - 1

    def locate(self, points: Floats, regions: Regions) -> Ints:
        """The cell of each point. One on the outline, or just outside, gets the nearest."""
        leaves = self.tree.locate(points)
        first = np.searchsorted(self.leaf, leaves, "left")
        count = np.searchsorted(self.leaf, leaves, "right") - first
        found = np.where(count == 1, first, -1)
        shared = np.flatnonzero(count > 1)
        if shared.size:
            wanted = regions(points[shared])
            own = regions(self.anchors)
            for place in range(count.max()):
                cells = first[shared] + np.minimum(place, count[shared] - 1)
                matches = own[cells] == wanted
                found[shared[matches]] = cells[matches]
        lost = np.flatnonzero(found < 0)
        step = _CHUNK // len(self) + 1
        for start in range(0, len(lost), step):
            chunk = lost[start : start + step]
            found[chunk] = self._nearest(points[chunk])
        return found

    def _nearest(self, points: Floats) -> Ints:
        outside = np.maximum(self.low - points[:, None], points[:, None] - self.high).clip(0, None)
        to_frame = np.linalg.norm(outside, axis=2)
        to_anchor = np.linalg.norm(points[:, None] - self.anchors, axis=2)
        return np.argmin(to_frame + 1e-9 * to_anchor, axis=1)  # the anchors only break ties


@dataclass(frozen=True, eq=False)
class Slab:
    """The output weights of every cell. In time they are in turn the outputs of a layer of sines."""

    cells: Cells
    degree: int
    weights: Floats  # (outputs in time, cells, unknowns, outputs in space)

    def jets(self, points: Floats, derivatives: Sequence[Orders], in_time: Floats, regions: Regions) -> Floats:
        """Shaped (derivatives, points, unknowns). `in_time` is (derivatives, points, outputs in time)."""
        network = CellNetwork(points.shape[1], self.degree)
        owners = self.cells.locate(points, regions)
        slopes = 2 / (self.cells.high - self.cells.low)
        jets = np.empty((len(derivatives), len(points), self.weights.shape[2]))
        step = _CHUNK // self.weights[:, 0].size + 1
        for start in range(0, len(points), step):
            chunk = slice(start, start + step)
            cells = owners[chunk]
            table = network.table(self.cells.local(points[chunk], cells), derivatives)
            weights = self.weights.take(cells, axis=1)
            for row, orders in enumerate(derivatives):
                by_time = np.einsum("tpun,pn->tpu", weights, table[row])
                stretch = np.prod(slopes[cells] ** np.array(orders), axis=1, keepdims=True)
                jets[row, chunk] = stretch * np.einsum("tpu,pt->pu", by_time, in_time[row, chunk])
        return jets


@dataclass(frozen=True, eq=False)
class CellField:
    slabs: tuple[Slab, ...]  # in rising order of time
    axes: tuple[int, ...]  # the coordinates that the cells divide
    regions: Regions
    time: int | None = None  # the coordinate that the slabs divide
    breaks: Floats | None = None  # the slabs' ends
    # For a fit: changes in the field whose squared effects on any quantity sum to its variance from the noise.
    modes: tuple["CellField", ...] | None = None

    @functools.cached_property
    def size(self) -> int:
        return sum(slab.weights.size for slab in self.slabs)

    def boxes(self, time: float | None = None) -> tuple[Floats, Floats]:
        """The leaves that hold cells at that time, or else at the end, as their low and high corners."""
        cells = self.slabs[-1 if time is None else int(self._slab_of(np.array([time]))[0])].cells
        leaves = np.unique(cells.leaf)
        return cells.tree.low[leaves], cells.tree.high[leaves]

    def _slab_of(self, times: Floats) -> Ints:
        if self.breaks is None:
            return np.zeros(len(times), int)
        return np.searchsorted(self.breaks[1:-1], times)

    def jets(self, points: Floats, plan: Sequence[Orders]) -> Floats:
        """The unknowns and their derivatives, shaped (derivatives, points, unknowns)."""
        in_space = [tuple(orders[axis] for axis in self.axes) for orders in plan]
        places = points[:, self.axes]
        if self.time is None or self.breaks is None:
            return self.slabs[0].jets(places, in_space, np.ones((len(plan), len(points), 1)), self.regions)
        times = points[:, self.time]
        owners = self._slab_of(times)
        lengths = np.diff(self.breaks)[owners]
        local = np.clip(2 * (times - self.breaks[owners]) / lengths - 1, -1, 1)  # a failed solve may end early
        layer = time_layer(len(self.slabs[0].weights) - 1)
        rates = [orders[self.time] for orders in plan]
        in_time = np.array([layer.outputs(local, rate) * (2 / lengths[:, None]) ** rate for rate in rates])
        jets = np.empty((len(plan), len(points), self.slabs[0].weights.shape[2]))
        order = np.argsort(owners, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            if rows.size:
                slab = self.slabs[owners[rows[0]]]
                jets[:, rows] = slab.jets(places[rows], in_space, in_time[:, rows], self.regions)
        return jets
