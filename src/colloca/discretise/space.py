"""The functions that the cells' networks can give, and their jets at a mesh's points, many cells at a time.

A function is one vector: every cell's output weights by field, and then the lumped unknowns. Each cell's outputs are
orthonormal under the mean over that cell, so a sliver is as well conditioned as a whole box.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from colloca.arrays import Floats, Ints, Numbers
from colloca.language.nodes import Orders
from colloca.linalg.machine import in_use
from colloca.networks.sines import CellNetwork
from colloca.partition.mesh import Mesh, Points

# Outputs of a cut cell that are smaller than this on its points, against their size on its frame, are not resolved.
_RIDGE = 1e-10
_SAME_PLACE = 7  # decimals of the local coordinates on which two groups share their table
_TABLE_NUMBERS = 1 << 21  # in one table, so that its temporaries stay small
_TABLE_SHARE = 0.1  # of the memory, up to which a site keeps its tables


@dataclass(frozen=True, eq=False)
class Space:
    mesh: Mesh
    network: CellNetwork
    fields: int
    lumped: int

    @property
    def cell_size(self) -> int:
        """The weights of one cell."""
        return self.fields * self.network.size

    @property
    def size(self) -> int:
        return len(self.mesh.cells) * self.cell_size + self.lumped

    def split(self, vectors: Numbers) -> tuple[Numbers, Numbers]:
        """Views of the weights, shaped (..., cells, fields, outputs), and of the lumped unknowns."""
        end = len(self.mesh.cells) * self.cell_size
        shape = (*vectors.shape[:-1], len(self.mesh.cells), self.fields, self.network.size)
        return vectors[..., :end].reshape(shape), vectors[..., end:]

    def joined(self, weights: Numbers, lumped: Numbers) -> Numbers:
        return np.concatenate([weights.reshape(*weights.shape[:-3], -1), lumped], axis=-1)

    @functools.cached_property
    def shares(self) -> Floats:
        """Of the domain's volume, by cell."""
        return self.mesh.volumes / self.mesh.volumes.sum()

    @functools.cached_property
    def mixing(self) -> dict[int, Floats]:
        """For each cut cell R⁻¹, where QR is the network's outputs at the cell's points, weighted for their mean."""
        interior = self.mesh.interior[self.mesh.cut[self.mesh.interior.cells[:, 0]]]
        order = np.argsort(interior.cells[:, 0], kind="stable")
        ridge = _RIDGE * np.eye(self.network.size)
        ridge[0, 0] = 0
        found = {}
        for rows in np.split(order, np.flatnonzero(np.diff(interior.cells[order, 0])) + 1) if len(order) else ():
            cell = int(interior.cells[rows[0], 0])
            local = self.mesh.cells.local(interior.points[rows], np.array([cell]))
            outputs = self.network.table(local, [(0,) * self.network.dimension])[0]
            roots = np.sqrt(interior.weights[rows] / self.mesh.volumes[cell])
            stacked = np.asfortranarray(np.vstack([roots[:, None] * outputs, ridge]))
            upper = np.triu(lapack.dgeqrt(min(16, len(ridge)), stacked, overwrite_a=True)[0][: len(ridge)])
            found[cell] = lapack.dtrtri(upper * np.sign(upper.diagonal())[:, None])[0]
        return found

    def network_weights(self, weights: Floats) -> Floats:
        """The weights of the networks' own outputs, from those of the orthonormal ones."""
        weights = weights.copy()
        for cell, mixing in self.mixing.items():
            weights[..., cell, :, :] = weights[..., cell, :, :] @ mixing.T
        return weights

    @functools.cached_property
    def inside(self) -> "Site":
        """For values at the interior points."""
        return Site(self, self.mesh.interior, [(0,) * self.network.dimension])

    def values(self, vectors: Floats) -> Floats:
        """At the points of `inside`, shaped (vectors, fields, points)."""
        return self.inside.jets(self.split(vectors)[0], 0)[:, :, 0]

    def projected(self, values: Floats) -> Floats:
        """The weights that fit values shaped (vectors, fields, points of `inside`) best in the mean square."""
        points = self.inside.points
        shares = points.weights / self.mesh.volumes[points.cells[:, 0]]
        weights = self.inside.pull_back((values * shares)[:, :, None], 0)
        # A Gauss rule does not make the sines orthonormal to rounding, so fit what is left once more.
        left = values - self.inside.jets(weights, 0)[:, :, 0]
        return weights + self.inside.pull_back((left * shares)[:, :, None], 0)


class Transfer:
    """From one space to the nearest functions in another, on the same domain."""

    def __init__(self, source: Space, target: Space) -> None:
        self.source = source
        self.target = target
        points = target.inside.points
        cells = source.mesh.cells.locate(points.points, source.mesh.layout.regions)
        pairs = replace(points, cells=cells[:, None], group=points.cells[:, 0] * len(source.mesh.cells) + cells)
        self.site = Site(source, pairs, target.inside.derivatives)

    def __call__(self, vectors: Floats) -> Floats:
        weights, lumped = self.source.split(vectors)
        values = np.empty((len(vectors), self.source.fields, len(self.site)))
        values[..., self.site.order] = self.site.jets(weights, 0)[:, :, 0]
        return self.target.joined(self.target.projected(values), lumped)


class Batch:
    """Groups with equally many points, which lie one after another in their site."""

    def __init__(self, site: "Site", groups: slice, shared: bool) -> None:
        """If `shared`, the groups have the same local coordinates and one table serves them all."""
        self.groups = groups
        self.points = slice(int(site.starts[groups.start]), int(site.starts[groups.stop]))
        self.count = groups.stop - groups.start
        self.shared = shared
        self.tables: dict[int, Floats] = {}


class Site:
    """Points with what it takes to evaluate some derivatives there, on each side. The points are put in a new order."""

    def __init__(self, space: Space, points: Points, derivatives: Sequence[Orders]) -> None:
        self.network = space.network
        self.frames = space.mesh.cells
        self.mixing = space.mixing
        self.derivatives = list(derivatives)
        order, sizes, runs = _batched(space, points, len(self.derivatives))
        self.order = order
        self.points = points[order]
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.sizes = sizes
        self.cells = self.points.cells[self.starts[:-1]]  # (groups, sides)
        self.batches = [Batch(self, groups, shared) for groups, shared in runs]
        own = sum(batch.points.stop - batch.points.start for batch in self.batches if not batch.shared)
        self._keeps = 8 * own * len(self.derivatives) * self.network.size < _TABLE_SHARE * in_use().memory
        orders = np.array(self.derivatives, int).reshape(len(self.derivatives), self.network.dimension)
        slopes = 2 / (self.frames.high - self.frames.low)[self.cells]
        self.stretch = np.prod(slopes[:, :, None] ** orders, axis=-1)  # (groups, sides, derivatives)

    def __len__(self) -> int:
        return len(self.points)

    def by_group(self, values: Numbers) -> Numbers:
        """Sums along the last axis, which runs over the points."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def by_point(self, values: Numbers) -> Numbers:
        """Each group's value, repeated along the last axis for its points."""
        return np.repeat(values, self.sizes, axis=-1)

    def table(self, batch: Batch, side: int) -> Floats:
        """The outputs' derivatives by the local coordinates, shaped (groups or 1, derivatives, points, outputs)."""
        if side in batch.tables:
            return batch.tables[side]
        cells = self.cells[batch.groups, side]
        places = self.points.points[batch.points] + side * self.points.wrap[batch.points]
        places = places.reshape(batch.count, len(places) // batch.count, self.network.dimension)
        if batch.shared:  # the largest cell's coordinates have the least rounding
            largest = [np.argmax((self.frames.high - self.frames.low)[cells].min(axis=1, initial=np.inf))]
            cells = cells[largest]
            places = places[largest]
        table = self.network.table(self.frames.local(places, cells[:, None]), self.derivatives)
        for place, cell in enumerate(cells.tolist()):
            if cell in self.mixing:
                table[place] = table[place] @ self.mixing[cell]
        if batch.shared or self._keeps:
            batch.tables[side] = table
        return table

    def jets(self, weights: Floats, side: int) -> Floats:
        """From weights shaped (vectors, cells, fields, outputs) to (vectors, fields, derivatives, points)."""
        vectors, _, fields, outputs = weights.shape
        by_cell = weights.swapaxes(0, 1).reshape(-1, vectors * fields, outputs)
        jets = np.empty((vectors * fields, len(self.derivatives), len(self)))
        for batch in self.batches:
            table = self.table(batch, side)
            own = by_cell[self.cells[batch.groups, side]]
            flat = table.reshape(len(table), -1, outputs).swapaxes(1, 2)
            values = own.reshape(-1, outputs) @ flat[0] if batch.shared else own @ flat
            values = values.reshape(batch.count, vectors * fields, *table.shape[1:3])
            target = jets[:, :, batch.points].reshape(*jets.shape[:2], batch.count, -1)
            np.multiply(values.transpose(1, 2, 0, 3), self.stretch[batch.groups, side].T[:, :, None], out=target)
        return jets.reshape(vectors, fields, *jets.shape[1:])

    def pull_back(self, cotangents: Floats, side: int) -> Floats:
        """The transpose of `jets`."""
        vectors, fields, derivatives, _ = cotangents.shape
        outputs = self.network.size
        by_group = np.empty((len(self.cells), vectors * fields, outputs))
        for batch in self.batches:
            table = self.table(batch, side)
            own = cotangents[..., batch.points].reshape(vectors * fields, derivatives, batch.count, -1)
            stretch = self.stretch[batch.groups, side][:, None, :, None]
            own = np.multiply(own.transpose(2, 0, 1, 3), stretch, order="C").reshape(batch.count, vectors * fields, -1)
            flat = table.reshape(len(table), -1, outputs)
            summed = own.reshape(-1, own.shape[2]) @ flat[0] if batch.shared else own @ flat
            by_group[batch.groups] = summed.reshape(batch.count, -1, outputs)
        weights = np.zeros((len(self.frames), vectors * fields, outputs))
        for groups in self._rounds[side]:
            weights[self.cells[groups, side]] += by_group[groups]
        return weights.reshape(len(self.frames), vectors, fields, outputs).swapaxes(0, 1)

    @functools.cached_property
    def _rounds(self) -> list[list[Ints]]:
        """For each side, the groups dealt into rounds in which no cell comes twice, so that each is one plain sum."""
        found = []
        for cells in self.cells.T:
            order = np.argsort(cells, kind="stable")
            turn = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
            found.append([order[turn == each] for each in range(turn.max() + 1)])
        return found


def _batched(space: Space, points: Points, derivatives: int) -> tuple[Ints, Ints, list[tuple[slice, bool]]]:
    """An order for the points, the groups' sizes in that order, and the batches: their groups, and whether shared."""
    order = np.argsort(points.group, kind="stable")
    starts = np.flatnonzero(np.diff(points.group[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    local = [
        space.mesh.cells.local(points.points + side * points.wrap, cells)[order]
        for side, cells in enumerate(points.cells.T)
    ]
    rounded = np.round(np.hstack(local), _SAME_PLACE) + 0.0
    is_cut = np.asarray(space.mesh.cut[points.cells[order[starts]]].any(axis=1))
    alike: dict[bytes | int, list[int]] = {}
    for group, (start, size, cut) in enumerate(zip(starts.tolist(), sizes.tolist(), is_cut.tolist())):
        alike.setdefault(size if cut else rounded[start : start + size].tobytes(), []).append(group)
    for single in [key for key, groups in alike.items() if isinstance(key, bytes) and len(groups) == 1]:
        alike.setdefault(int(sizes[alike[single][0]]), []).extend(alike.pop(single))
    sequence: list[int] = []
    runs = []
    for key, groups in alike.items():
        step = _TABLE_NUMBERS // (int(sizes[groups[0]]) * derivatives * space.network.size) + 1
        step = len(groups) if isinstance(key, bytes) else step
        for first in range(0, len(groups), step):
            taken = groups[first : first + step]
            runs.append((slice(len(sequence), len(sequence) + len(taken)), isinstance(key, bytes)))
            sequence += taken
    sizes = sizes[sequence]
    shifts = starts[sequence] - (np.cumsum(sizes) - sizes)
    return order[np.arange(len(order)) + np.repeat(shifts, sizes)], sizes, runs
