"""Shapes that are moved, turned or mirrored."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Floats
from colloca.geometry.box import Box
from colloca.geometry.shapes import Shape
from colloca.geometry.sheets import Sheet
from colloca.geometry.surfaces import Surface, unit


@dataclass(frozen=True, eq=False)
class Motion:
    """x -> x @ matrix + shift, with an orthogonal matrix."""

    matrix: Floats
    shift: Floats

    @classmethod
    def translation(cls, shift: Floats) -> "Motion":
        return cls(np.eye(len(shift)), shift)

    @classmethod
    def rotation(cls, angle: float, axis: Floats, centre: Floats) -> "Motion":
        """Anticlockwise as seen from the tip of `axis`, which has three components also in the plane.

        By Rodrigues' formula, x -> x cos a + (k × x) sin a + k (k·x)(1 - cos a).
        """
        k = unit(axis)
        matrix = (
            np.cos(angle) * np.eye(3) + np.sin(angle) * np.cross(k, np.eye(3)) + (1 - np.cos(angle)) * np.outer(k, k)
        )
        return cls._about(matrix[: len(centre), : len(centre)], centre)

    @classmethod
    def reflection(cls, normal: Floats, point: Floats) -> "Motion":
        return cls._about(np.eye(len(normal)) - 2 * np.outer(unit(normal), unit(normal)), point)

    @classmethod
    def _about(cls, matrix: Floats, fixed: Floats) -> "Motion":
        """With whole numbers in place of those that rounding spoilt, so that a quarter turn keeps faces on the axes."""
        matrix = np.where(np.abs(matrix - matrix.round()) < 1e-14, matrix.round(), matrix)
        return cls(matrix, fixed - fixed @ matrix)

    def forward(self, points: Floats) -> Floats:
        return points @ self.matrix + self.shift

    def back(self, points: Floats) -> Floats:
        return (points - self.shift) @ self.matrix.T


@dataclass(unsafe_hash=True)
class MovedSurface(Surface):
    """Two are equal if they come from the same surface by the same motion."""

    surface: Surface
    motion: Motion

    def __post_init__(self) -> None:
        source = self.surface
        self.measure, self.names, self.flat, self.curved = source.measure, source.names, source.flat, source.curved
        self.bounds = source.bounds.mapped(self.motion.matrix, self.motion.shift)

    @property
    def knots(self) -> Array:
        return self.surface.knots

    def at(self, spread: Array, crowded: int = 0) -> Array:
        return self.motion.forward(self.surface.at(spread, crowded))

    def nearest(self, points: Array) -> tuple[Array, Array]:
        feet, normals = self.surface.nearest(self.motion.back(points))
        return self.motion.forward(feet), normals @ self.motion.matrix


class Moved(Shape):
    """The image of a plain shape."""

    def __init__(self, shape: Shape, motion: Motion) -> None:
        self.shape, self.motion, self.precision = shape, motion, shape.precision
        self.surfaces = [MovedSurface(surface, motion) for surface in shape.surfaces]
        axes = np.eye(shape.dimension)
        self.bounds = Box(tuple(-self.extent(-axis) + 0.0 for axis in axes), tuple(self.extent(axis) for axis in axes))

    def contains(self, points: Array) -> Array:
        return self.shape.contains(self.motion.back(points))

    def sheets(self) -> list[Sheet]:
        return [sheet.mapped(self.motion.matrix, self.motion.shift) for sheet in self.shape.sheets()]

    def extent(self, direction: Array) -> float:
        return self.shape.extent(self.motion.matrix @ direction) + float(self.motion.shift @ direction)
