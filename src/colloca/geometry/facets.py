"""Flat facets: segments in the plane, triangles in space."""

import functools
from collections.abc import Iterator

import numpy as np

from colloca.arrays import Array, total
from colloca.geometry.box import Box
from colloca.geometry.surfaces import Surface, unit

_PAIRS = 500_000  # of a point and a facet, tested at a time
_ENTRIES = 40  # in the grid, for each facet


class Facets(Surface):
    """`corners` is shaped (facets, corners, coordinates)."""

    flat, curved = True, False

    def __init__(self, corners: Array, names: frozenset[str] = frozenset()) -> None:
        edges = corners[:, 1:] - corners[:, :1]
        spans = edges[:, 0, ::-1] * [1, -1] if corners.shape[2] == 2 else np.cross(edges[:, 0], edges[:, 1]) / 2
        sizes = np.linalg.norm(spans, axis=1)
        real = sizes > 1e-14 * np.linalg.norm(edges[:, 0], axis=1) ** (corners.shape[2] - 1)
        self.corners, self.edges, self.normals, self.names = corners[real], edges[real], unit(spans[real]), names
        self.measure, self._origins = float(sizes[real].sum()), self.corners[:, 0].copy()
        self.bounds = Box.around(corners.reshape(-1, corners.shape[2]))
        self._knots = np.concatenate([[0], np.cumsum(sizes[real])]) / self.measure

    @property
    def knots(self) -> Array:
        return self._knots

    @property
    def centres(self) -> Array:
        """Of each connected piece."""
        from scipy import sparse

        vertices, links = np.unique(self.corners.reshape(-1, self.corners.shape[2]), axis=0, return_inverse=True)
        links = links.reshape(len(self.corners), -1)
        pairs = np.repeat(links[:, 0], links.shape[1]), links.ravel()
        graph = sparse.coo_array((np.ones(links.size), pairs), (len(vertices),) * 2)
        count, pieces = sparse.csgraph.connected_components(graph, directed=False)
        return np.array([vertices[pieces == piece].mean(axis=0) for piece in range(min(count, 200))])

    def at(self, spread: Array, crowded: int = 0) -> Array:
        count = len(self.corners)
        places = np.interp(spread[:, 0], self.knots, np.arange(count + 1))
        places[:crowded] = spread[:crowded, 0] * count  # small facets get as many as large ones
        facets = np.minimum(places.astype(int), count - 1)
        shares = (places - facets)[:, None]
        if spread.shape[1] == 1:
            shares[:crowded] = np.sin(np.pi / 2 * shares[:crowded]) ** 2
        else:
            shares = np.sqrt(shares) * np.hstack([1 - spread[:, 1:], spread[:, 1:]])
        return self._point(facets, shares)

    def _point(self, facets: Array, shares: Array) -> Array:
        # On rows this short, `take` is several times faster than an index.
        return self._origins.take(facets, 0) + np.einsum("ne,nec->nc", shares, self.edges.take(facets, 0))

    def nearest(self, points: Array) -> tuple[Array, Array]:
        found, normals = np.full(points.shape, np.nan), np.zeros(points.shape)
        for rows, facets in self._grid.pairs(points):
            starts = points.take(rows, 0)
            shares = self._local(starts, facets, self._upright)[:, :-1].clip(0, None)
            feet = self._point(facets, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1))
            gaps, least = total((feet - starts).T ** 2), np.full(len(points), np.inf)
            np.minimum.at(least, rows, gaps)
            best = np.flatnonzero(gaps == least[rows])
            best = best[np.diff(rows[best], prepend=-1) > 0]
            found[rows[best]], normals[rows[best]] = feet.take(best, 0), self.normals.take(facets[best], 0)
        return found, normals

    def encloses(self, points: Array) -> Array:
        """For closed facets: whether a ray from each point crosses an odd number of them."""
        crossings = np.zeros(len(points), int)
        for rows, facets in self._grid.pairs(points):
            local = self._local(points.take(rows, 0), facets, self._slanted)
            hit = (local[:, :-1] >= 0).all(axis=1) & (local[:, :-1].sum(axis=1) < 1) & (local[:, -1] > 0)
            crossings += np.bincount(rows[hit], minlength=len(points))
        return crossings % 2 == 1

    def _local(self, points: Array, facets: Array, inverses: Array) -> Array:
        return np.einsum("nc,nce->ne", points - self._origins.take(facets, 0), inverses.take(facets, 0))

    def _inverses(self, third: Array) -> Array:
        """What turns an offset into shares of a facet's edges and of a direction out of its plane."""
        return np.linalg.inv(np.hstack([self.edges, np.broadcast_to(third, self.normals.shape)[:, None]]))

    @functools.cached_property
    def _upright(self) -> Array:
        return self._inverses(self.normals)

    @functools.cached_property
    def _slanted(self) -> Array:
        return self._inverses(self._grid.ray)

    @functools.cached_property
    def _grid(self) -> "_Grid":
        return _Grid(self.corners)


class _Grid:
    """The facets in each cell of their shadow along one ray, so that a query costs the same for any number of them."""

    def __init__(self, corners: Array) -> None:
        dimension = corners.shape[2]
        # No drawn part has a face along this direction, nor a regular grid of points a ray through an edge.
        basis = np.linalg.qr(np.cos(np.arange(1.0, dimension**2 + 1) ** 2).reshape(dimension, -1))[0]
        self.ray, self.screen = basis[:, 0], np.pad(basis[:, 1:], ((0, 0), (3 - dimension, 0)))
        shadow = corners @ self.screen
        self.size = float(np.ptp(shadow, axis=(0, 1)).max()) * 1.001
        self.origin = shadow.min(axis=(0, 1)) - 5e-4 * self.size
        shadow = (shadow - self.origin) / self.size
        reach = np.ptp(shadow, axis=1).sum()  # a facet touches about as many cells as its outline crosses
        budget = _ENTRIES * len(corners) + 20_000
        self.cells = int(min(8 * len(corners) ** (1 / (dimension - 1)) + 30, budget / reach + 1))
        shadow, pad = shadow * self.cells, 4e-6 * self.cells

        # Row by row, since the rectangle around a long slanting sliver would cover most of the grid.
        facets, rows = _ranges(shadow[..., 0].min(axis=1) - pad, shadow[..., 0].max(axis=1) + pad)
        start = shadow[facets]
        step = np.roll(start, 1, axis=1) - start
        with np.errstate(all="ignore"):
            cuts = [(rows[:, None] + edge - start[..., 0]) / step[..., 0] for edge in (-pad, 1 + pad)]
        first, last = np.minimum(*cuts).clip(0, None), np.maximum(*cuts).clip(None, 1)
        crossing = np.tile(first <= last, 2)
        ends = np.hstack([start[..., 1] + share.clip(0, 1) * step[..., 1] for share in (first, last)])
        low, high = ends.min(axis=1, where=crossing, initial=self.cells), ends.max(axis=1, where=crossing, initial=0)
        strips, columns = _ranges(low - pad, high + pad)
        keys = rows[strips] * self.cells + columns
        order = np.argsort(keys, kind="stable")
        self.keys, self.facets = keys[order], facets[strips][order]

    def pairs(self, points: Array) -> Iterator[tuple[Array, Array]]:
        """Each point's index with each facet that its ray may cross or nearly touch, in chunks."""
        cells = np.nan_to_num((points @ self.screen - self.origin) / self.size, nan=-1).clip(-1, 1) * self.cells
        keys = np.floor(cells).astype(int) @ [self.cells, 1]
        first, last = (np.searchsorted(self.keys, keys, side) for side in ("left", "right"))
        ends = np.flatnonzero(np.diff(np.cumsum(last - first) // _PAIRS)) + 1
        for chunk in np.split(np.arange(len(points)), ends):
            rows, entries = _ranges(first[chunk], last[chunk] - 1)
            yield chunk[rows], self.facets[entries]


def _ranges(low: Array, high: Array) -> tuple[Array, Array]:
    """Every whole number from floor(low[i]) to floor(high[i]), as the arrays of the i and of the numbers."""
    first = np.floor(low).astype(int)
    counts = np.maximum(np.floor(high).astype(int) - first + 1, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (first + counts - np.cumsum(counts))[owners]
