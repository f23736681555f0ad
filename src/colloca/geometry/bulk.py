"""The cube or the ball that a vector coordinate ranges over, in any number of dimensions."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.geometry.box import SLACK
from colloca.geometry.surfaces import unit


@dataclass(frozen=True)
class Bulk:
    """Its methods take and give the vector's own columns."""

    axes: range
    centre: float  # of every component
    half: float  # the radius, or half the side
    round: bool

    @property
    def span(self) -> slice:
        return slice(self.axes.start, self.axes.stop)

    def reach(self, points: Array) -> Array:
        """0 at the centre, and 1 on the boundary."""
        return np.linalg.norm(points - self.centre, 2 if self.round else np.inf, axis=1) / self.half

    def covers(self, points: Array) -> Array:
        """Which are in it, counting those that rounding left just outside."""
        return self.reach(points) <= 1 + 10 * SLACK

    def normals(self, points: Array) -> Array:
        offsets = points - self.centre
        if self.round:
            return unit(offsets)
        return np.sign(offsets) * (np.arange(len(self.axes)) == np.abs(offsets).argmax(axis=1)[:, None])

    def projected(self, points: Array, rim: bool) -> Array:
        """The nearest points of it or, if `rim`, of its boundary."""
        if self.round:
            reach = np.maximum(self.reach(points), 1e-300 if rim else 1)
            return self.centre + (points - self.centre) / reach[:, None]
        inside = points.clip(self.centre - self.half, self.centre + self.half)
        return np.where(facing := self.normals(points) * rim, self.centre + self.half * facing, inside)

    def sample(self, count: int, rng: Rng, rim: bool) -> Array:
        """Uniform points."""
        size = count, len(self.axes)
        if self.round:
            return self._placed(rng.standard_normal(size), rng.random(count) ** (1 / size[1]), rng, rim)
        return self._placed(rng.uniform(-1, 1, size), None, rng, rim)

    def remote(self, count: int, rng: Rng, rim: bool, free: list[int], diagonal: Array) -> Array:
        """Points that uniform ones never come near, yet that people ask about: around the centre and the diagonal.

        All components but those in `free` lie in one random part of their range. That is about its middle, unless
        `diagonal` is set, for all the points or in a column for each.
        """
        spread = rng.random((count, 1))
        points = diagonal * (1 - spread) * rng.uniform(-1, 1, (count, 1)) + spread * rng.uniform(
            -1, 1, (count, len(self.axes))
        )
        lengths = len(self.axes) ** rng.uniform(0, 0.8 * self.round, (count, 1))
        points[:, free] = lengths * rng.uniform(-1, 1, (count, len(free)))
        return self._placed(points, rng.random(count), rng, rim)

    def _placed(self, points: Array, radii: Array, rng: Rng, rim: bool) -> Array:
        if self.round:
            points = unit(points) * (1 if rim else radii[:, None])
        elif rim:
            points[np.arange(len(points)), rng.integers(len(self.axes), size=len(points))] = rng.choice(
                [-1, 1], len(points)
            )
        return self.centre + self.half * points
