"""Surfaces in the form that lines can be crossed with: flat facets, quadrics and other zero sets.

A shape's sheets hold its outline, and may reach beyond it. Which of their parts count is left to `Shape.contains`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from colloca.arrays import Floats, Ints, total
from colloca.geometry.box import Box

Field: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]  # from points to a function's values and gradients


@dataclass(frozen=True, eq=False)
class Panels:
    """Segments in the plane or triangles in space, shaped (facets, corners, d). Neighbours share corners exactly."""

    corners: Floats
    groups: Ints  # facets of different groups never count as one face

    def mapped(self, matrix: Floats, shift: Floats) -> "Panels":
        # Term by term, since a matrix product may round two copies of one corner differently.
        return Panels(total(self.corners[..., [axis]] * row for axis, row in enumerate(matrix)) + shift, self.groups)

    def extruded(self, low: float, high: float) -> "Panels":
        bottom = np.pad(self.corners, ((0, 0), (0, 0), (0, 1)), constant_values=low)
        top = np.pad(self.corners, ((0, 0), (0, 0), (0, 1)), constant_values=high)
        quads = np.hstack([bottom, top])
        return Panels(np.vstack([quads[:, :3], quads[:, 1:]]), np.tile(self.groups, 2))


@dataclass(frozen=True, eq=False)
class Quadric:
    """Where u·Au + g·u + c = 0 within `bounds`, with u = x - origin. With A = 0 it is a plane."""

    origin: Floats
    quadratic: Floats  # A, symmetric
    linear: Floats  # g
    constant: float  # c
    bounds: Box

    @classmethod
    def plane(cls, origin: Floats, normal: Floats, bounds: Box) -> "Quadric":
        return cls(origin, np.zeros((len(origin),) * 2), normal / np.linalg.norm(normal), 0.0, bounds)

    @classmethod
    def level(cls, axis: int, value: float, bounds: Box) -> "Quadric":
        """The plane in which one coordinate has a value."""
        flat = bounds.at(axis, value)
        return cls.plane(flat.centre, np.eye(len(flat.low))[axis], flat)

    def mapped(self, matrix: Floats, shift: Floats) -> "Quadric":
        """Its image under x -> x @ matrix + shift."""
        inverse = np.linalg.inv(matrix)
        quadratic = inverse @ self.quadratic @ inverse.T
        bounds = self.bounds.mapped(matrix, shift)
        return Quadric(self.origin @ matrix + shift, quadratic, inverse @ self.linear, self.constant, bounds)

    def extruded(self, low: float, high: float) -> "Quadric":
        """Drawn out along a further, last axis."""
        origin, linear = np.append(self.origin, low), np.append(self.linear, 0.0)
        return Quadric(origin, np.pad(self.quadratic, (0, 1)), linear, self.constant, self.bounds.extruded(low, high))


@dataclass(frozen=True, eq=False)
class ZeroSet:
    """Where a smooth function vanishes within `bounds`."""

    field: Field
    bounds: Box

    def mapped(self, matrix: Floats, shift: Floats) -> "ZeroSet":
        inverse = np.linalg.inv(matrix)

        def field(points: Floats) -> tuple[Floats, Floats]:
            values, gradients = self.field((points - shift) @ inverse)
            return values, gradients @ inverse.T

        return ZeroSet(field, self.bounds.mapped(matrix, shift))

    def extruded(self, low: float, high: float) -> "ZeroSet":
        def field(points: Floats) -> tuple[Floats, Floats]:
            values, gradients = self.field(points[:, :-1])
            return values, np.pad(gradients, ((0, 0), (0, 1)))

        return ZeroSet(field, self.bounds.extruded(low, high))


Sheet: TypeAlias = Panels | Quadric | ZeroSet
