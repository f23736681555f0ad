"""An axis-aligned box. A face, an edge or a point is a box that is flat in some coordinates."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng, product

# How far outside, as a share of the width, a point may be and still count as inside: bounds get rounded in files.
SLACK = 1e-6
_NEIGHBOURS = 8
_FEW = 8  # dimensions, beyond which lattices are no more even than chance, and all neighbours are about as far


@dataclass(frozen=True)
class Box:
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def around(cls, points: Array) -> "Box":
        return cls(tuple(np.min(points, axis=0).tolist()), tuple(np.max(points, axis=0).tolist()))

    @property
    def centre(self) -> Array:
        return np.add(self.low, self.high) / 2

    @property
    def width(self) -> Array:
        return np.subtract(self.high, self.low)

    @property
    def dimension(self) -> int:
        return int(np.count_nonzero(self.width))

    def between(self, axis: int, low: float, high: float) -> "Box":
        return Box((*self.low[:axis], low, *self.low[axis + 1 :]), (*self.high[:axis], high, *self.high[axis + 1 :]))

    def at(self, axis: int, value: float) -> "Box":
        return self.between(axis, value, value)

    def ends(self, axis: int) -> tuple[float, float]:
        return self.low[axis], self.high[axis]

    def overlap(self, other: "Box") -> "Box | None":
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return Box(tuple(low.tolist()), tuple(high.tolist())) if (low <= high).all() else None

    def mapped(self, matrix: Array, shift: Array) -> "Box":
        """The least box around its image under x -> x @ matrix + shift."""
        ends = np.array([self.low, self.high])[:, :, None] * matrix
        return Box.around([ends.min(axis=0).sum(axis=0) + shift, ends.max(axis=0).sum(axis=0) + shift])

    def extruded(self, low: float, high: float) -> "Box":
        return Box((*self.low, low), (*self.high, high))

    def holds(self, points: Array) -> Array:
        """With no slack. Along so short an axis, NumPy's `all` would take most of the time."""
        return product((low <= column) & (column <= high) for low, high, column in zip(self.low, self.high, points.T))

    def contains(self, points: Array) -> Array:
        return (np.abs(points - self.centre) <= self.width * (0.5 + SLACK)).all(axis=-1)

    def wrapped(self, points: Array) -> Array:
        """The points, with those just beyond one face brought in at the opposite one."""
        return points + self.width * ((points < self.low) * 1.0 - (points > self.high))

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        """Evenly spread points. A share `edges` of them crowds towards the faces, as Chebyshev points do."""
        free = np.flatnonzero(self.width)
        if not free.size:
            return np.array([self.low])
        crowded = int(count * edges)
        unit = np.zeros((count, len(self.low)))
        unit[crowded:, free] = _spread(count - crowded, free.size, rng)
        unit[:crowded, free] = np.sin(np.pi / 2 * _spread(crowded, free.size, rng)) ** 2
        return self.low + unit * self.width

    def near(self, points: Array, rng: Rng, reach: Array) -> Array:
        """Each point moved at random by about `reach` times the width, and mirrored back in at the faces."""
        moved = points + reach * self.width * rng.standard_normal(points.shape)
        moved = self.low + np.abs(moved - self.low)
        return np.clip(self.high - np.abs(self.high - moved), self.low, self.high)

    def shares(self, points: Array, dimension: int) -> Array:
        """Roughly, the share that each point stands for of the curve, surface or volume on which they all lie."""
        from scipy.spatial import KDTree

        if len(points) <= _NEIGHBOURS or not 0 < dimension <= _FEW:
            return np.full(len(points), 1 / max(len(points), 1))
        unit = points[:, self.width > 0] / self.width[self.width > 0]
        volumes = KDTree(unit, balanced_tree=False).query(unit, [_NEIGHBOURS])[0][:, 0] ** dimension
        return volumes / volumes.sum()


def _spread(count: int, dimension: int, rng: Rng) -> Array:
    """A randomly shifted Kronecker sequence on the generalised golden ratio: no gaps, no clumps, any count."""
    if dimension > _FEW:
        return rng.random((count, dimension))
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    steps = rng.permutation(ratio ** -np.arange(1.0, dimension + 1))
    return (rng.random(dimension) + np.arange(count)[:, None] * steps) % 1
