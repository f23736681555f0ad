"""The smooth pieces that a shape's outline is made of. In the plane they are curves."""

from abc import ABC, abstractmethod

import numpy as np

from colloca.arrays import Array
from colloca.geometry.box import Box


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


class Surface(ABC):
    measure: float  # its length or area
    bounds: Box  # that hold it
    flat, curved = False, True  # whether it may have pieces of each kind
    closed = False  # whether it is the whole of one smooth, closed surface, with the tightest bounds
    names: frozenset[str] = frozenset()  # the groups that a mesh file puts it in

    @abstractmethod
    def at(self, spread: Array, crowded: int = 0) -> Array:
        """Points from numbers in [0, 1], one fewer a point than space has dimensions. Even numbers give even points.

        The first `crowded` points may instead gather at small features.
        """

    @abstractmethod
    def nearest(self, points: Array) -> tuple[Array, Array]:
        """Points of the surface near the given ones, NaN where none is found, and a unit normal of either sign."""

    def bears(self, points: Array, normals: Array, reach: float) -> Array:
        """Which points are within `reach` of it, and have about its normal: along an edge, that tells the face."""
        feet, own = self.nearest(points)
        return (np.abs(feet - points).max(axis=1) <= reach) & (np.abs(np.vecdot(own, normals)) > 0.5)

    def may_share(self, other: "Surface", reach: float) -> bool:
        """False where the two surely have no part in common, apart from lines and points."""
        if not (self.flat and other.flat) and not (self.curved and other.curved):
            return False
        ends = np.array([[each.bounds.low, each.bounds.high] for each in (self, other)])
        if self.closed and other.closed:
            return bool(np.ptp(ends, axis=0).max() <= reach)
        return bool((ends[:, 0].max(axis=0) <= ends[:, 1].min(axis=0) + reach).all())

    @property
    def knots(self) -> Array:
        """For a curve, the numbers between which `at` is smooth."""
        return np.array([0.0, 1.0])

    @property
    def centres(self) -> Array:
        """The points that it curves round. A coordinate is NaN where it curves round a line along that axis."""
        return np.empty((0, len(self.bounds.low)))


class Oval(Surface):
    """An ellipse or a circle. The rows of `axes` are its half axes."""

    closed = True

    def __init__(self, centre: Array, axes: Array) -> None:
        self.centre, self.axes, self.inverse = centre, axes, np.linalg.inv(axes)
        self.bounds = _around([centre], axes)
        self.a, self.b = np.linalg.norm(axes, axis=1)
        self.measure = float(self._length(np.array(2 * np.pi)))

    @property
    def centres(self) -> Array:
        longest = self.axes[int(self.b > self.a)]
        focus = np.sqrt(1 - (min(self.a, self.b) / max(self.a, self.b)) ** 2)
        return self.centre + np.outer([0, -focus, focus] if focus > 0.7 else [0], longest)

    def _length(self, angles: Array) -> Array:
        if self.a == self.b:
            return self.a * angles
        from scipy.special import ellipeinc

        return self.b * ellipeinc(angles, 1 - (self.a / self.b) ** 2)

    def at(self, spread: Array, crowded: int = 0) -> Array:
        angles = 2 * np.pi * spread[:, 0]
        if self.a != self.b:
            lengths, table = self.measure * spread[:, 0], np.linspace(0, 2 * np.pi, 1025)
            angles = np.interp(lengths, self._length(table), table)
            for _ in range(3):
                angles -= (self._length(angles) - lengths) / np.hypot(self.a * np.sin(angles), self.b * np.cos(angles))
        angles[:crowded] = 2 * np.pi * spread[:crowded, 0]  # which gathers them at the tips
        return self.centre + np.stack([np.cos(angles), np.sin(angles)], axis=1) @ self.axes

    def nearest(self, points: Array) -> tuple[Array, Array]:
        rays = unit((points - self.centre) @ self.inverse)
        return self.centre + rays @ self.axes, unit(rays @ self.inverse.T)


class Sphere(Surface):
    closed = True

    def __init__(self, centre: Array, radius: float) -> None:
        self.centre, self.radius, self.measure = centre, radius, 4 * np.pi * radius**2
        self.bounds = Box.around([centre - radius, centre + radius])

    @property
    def centres(self) -> Array:
        return self.centre[None]

    def at(self, spread: Array, crowded: int = 0) -> Array:
        heights = 2 * spread[:, :1] - 1
        return self.centre + self.radius * np.hstack([np.sqrt(1 - heights**2) * ring(spread[:, 1]), heights])

    def nearest(self, points: Array) -> tuple[Array, Array]:
        rays = unit(points - self.centre)
        return self.centre + self.radius * rays, rays


class Tube(Surface):
    """A cylinder's side. The rows of `frame` are two radii at right angles, and the axis from end to end."""

    def __init__(self, start: Array, frame: Array) -> None:
        self.start, self.frame, self.inverse = start, frame, np.linalg.inv(frame)
        self.bounds = _around([start, start + frame[2]], frame[:2])
        self.measure = float(2 * np.pi * np.linalg.norm(frame[0]) * np.linalg.norm(frame[2]))

    @property
    def centres(self) -> Array:
        along = self.frame[2] != 0
        return np.where(along, np.nan, self.start)[None][: int(along.sum() == 1)]

    def at(self, spread: Array, crowded: int = 0) -> Array:
        return self.start + np.hstack([ring(spread[:, 1]), spread[:, :1]]) @ self.frame

    def nearest(self, points: Array) -> tuple[Array, Array]:
        local = (points - self.start) @ self.inverse
        rays = unit(local[:, :2])
        return self.start + np.hstack([rays, local[:, 2:].clip(0, 1)]) @ self.frame, unit(rays @ self.frame[:2])


class Cap(Surface):
    """A cylinder's end, in the same `frame`."""

    flat, curved = True, False

    def __init__(self, centre: Array, frame: Array) -> None:
        self.centre, self.radii, self.normal = centre, frame[:2], unit(frame[2])
        self.bounds = _around([centre], frame[:2])
        self.measure = float(np.pi * frame[0] @ frame[0])

    def at(self, spread: Array, crowded: int = 0) -> Array:
        return self.centre + (np.sqrt(spread[:, :1]) * ring(spread[:, 1])) @ self.radii

    def nearest(self, points: Array) -> tuple[Array, Array]:
        local = (points - self.centre) @ self.radii.T * (np.pi / self.measure)
        local /= np.maximum(np.linalg.norm(local, axis=1, keepdims=True), 1)
        return self.centre + local @ self.radii, np.broadcast_to(self.normal, points.shape)


def _around(centres: list[Array], radii: Array) -> Box:
    """The bounds of ellipses with these centres, whose half axes are the rows of `radii`."""
    reach = np.linalg.norm(radii, axis=0)
    return Box.around([centre + sign * reach for centre in centres for sign in (-1, 1)])


def ring(turns: Array) -> Array:
    """Points of the unit circle, at these shares of a turn."""
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=1)
