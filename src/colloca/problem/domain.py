"""The domain: a box, or a shape with ranges for any further coordinates."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.errors import InputError, suggest
from colloca.geometry.box import SLACK, Box
from colloca.geometry.bulk import Bulk
from colloca.geometry.outlines import Outline, volume_rule
from colloca.geometry.shapes import Shape
from colloca.language.nodes import Coordinate, Expr, Positive, summed, supplied
from colloca.problem.patches import Bounding, Filled, Patch, Wide, sided

_RULES = 5  # of quadrature over a shape: they are slow to make, so a few take turns


def indicator(shape: Shape, axes: tuple[int, ...]) -> Expr:
    """The expression that is 1 inside a shape and on its outline."""

    def values(_: Any, *columns: Array) -> Array:
        return 1.0 * shape.covers(np.stack(np.broadcast_arrays(*columns), axis=1))

    return Positive(supplied("inside", values, (), shape=shape, kept=True)(*map(Coordinate.of, axes)))


@dataclass(frozen=True, eq=False)
class Domain:
    box: Box
    space: tuple[int, ...]  # the axes other than time and the parameters
    radius: int | None  # the axis at whose zero there is no boundary
    axes: tuple[int, ...]  # those that shapes are drawn in
    named: Mapping[str, Shape]
    outlines: tuple[Outline, ...] = ()  # of the domain's own shape
    bulk: Bulk | None = None  # of a vector coordinate

    @property
    def shape(self) -> Shape | None:
        return self.outlines[0].shape if self.outlines else None

    @functools.cached_property
    def rims(self) -> tuple[Bounding, ...]:
        return tuple(Bounding(self.box, outline=outline, axes=self.axes) for outline in self.outlines)

    @functools.cached_property
    def interior(self) -> Patch:
        return self.part(self.box)

    def part(self, box: Box, test: Expr = sp.S.One, face: tuple[int, int] | None = None) -> Patch:
        """What lies in the domain of a smaller box or a slice."""
        if self.bulk:
            return Wide(box, test, face, bulk=self.bulk)
        if self.shape is None:
            return Patch(box, test, face)
        return Filled(box, test, face, shape=self.shape, axes=self.axes, rims=self.rims)

    def contains(self, points: Array) -> Array:
        """For points on the boundary the answer may go either way."""
        inside = self.box.holds(points)
        if self.bulk:
            return inside & (self.bulk.reach(points[:, self.bulk.span]) <= 1)
        return inside & self.shape.contains(points[:, self.axes]) if self.shape else inside

    def admitted(self, points: Array) -> Array:
        """The points, with those that rounding left just outside moved in, and the others outside made NaN."""
        moved = np.where(self.box.contains(points)[:, None], points.clip(self.box.low, self.box.high), np.nan)
        if self.bulk:
            moved[~self.bulk.covers(moved[:, self.bulk.span])] = np.nan
        if self.shape:
            outside = np.flatnonzero(~self.shape.covers(moved[:, self.axes]) & ~np.isnan(moved[:, 0]))
            start = moved[outside][:, self.axes]
            moved[outside] = np.nan
            for share in (3 * SLACK, 1e-8, 1e-10):  # the least move that will do comes last
                entered = self.shape.entered(start, share * self.box.width[list(self.axes)].max())
                found = ~np.isnan(entered[:, 0])
                moved[outside[found]] = points[outside[found]].clip(self.box.low, self.box.high)
                moved[outside[found, None], self.axes] = entered[found]
        return moved

    @functools.cached_property
    def plane(self) -> Callable[[int, float], Expr]:
        """From an axis and a value to the test of the boundary's points for lying in that plane.

        Asked twice it gives the same test, so that conditions on one place share their points.
        """
        return functools.cache(self._plane)

    def _plane(self, axis: int, value: float) -> Expr:
        reach = 10 * self.shape.margin if self.shape else 0.0

        def test(points: Array, normals: Array) -> Array:
            return (np.abs(points[:, axis] - value) <= reach) & (np.abs(normals[:, axis]) > 1 - 1e-6)

        return sided("plane", test, len(self.box.low))

    def boundary(self, periodic: set[int]) -> list[Patch]:
        """The space boundary, less the ends of the periodic axes and the axis or centre at r = 0."""
        patches: list[Patch] = []
        test = sp.S.One
        if self.bulk and self.bulk.axes.start not in periodic:
            patches.append(Wide(self.box, bulk=self.bulk, rim=True))
        for axis in (axis for axis in self.space if not self.bulk or axis not in self.bulk.axes):
            for side, end in zip((-1, 1), self.box.ends(axis)):
                wall = axis not in periodic and (axis, end) != (self.radius, 0)
                if self.shape and axis in self.axes:
                    test *= 1 if wall else 1 - self.plane(axis, end)
                elif wall:
                    patches.append(self.part(self.box.at(axis, end), face=(axis, side)))
        return [*(rim if test == 1 else replace(rim, test=test) for rim in self.rims), *patches]

    def lying_on(self, name: str, patch: Patch) -> Expr:
        """The test of a boundary patch's points for lying on a named shape's outline, or in a mesh's group."""
        groups = sorted(set().union(*(outline.surface.names for outline in self.outlines)))
        if name.lower() == "boundary" and name not in groups:
            return sp.S.One
        if name not in self.named:
            if name not in groups:
                hint = suggest(name, ["boundary", *self.named, *groups])
                raise InputError(f"'{name}' is not a shape, nor a group on the boundary. {hint} A face is 'at x = 0'.")
            return sp.S(int(isinstance(patch, Bounding) and name in patch.outline.surface.names))
        shape, axes = self.named[name], self.axes
        reach = 10 * max(shape.margin, (self.shape or shape).margin)

        def test(points: Array, normals: Array) -> Array:
            return shape.sides(points[:, axes], normals[:, axes], reach) != 0

        return sided("on", test, len(self.box.low))

    def integral(self, integrand: Expr, name: str | None) -> Expr:
        """Over the shape or, given a name, over that part of its outline."""
        if name is None:
            return self._volume(integrand)
        parts = [part for rim in self.rims if (part := replace(rim, test=self.lying_on(name, rim))).share]
        if not parts:
            raise InputError(f"no part of the boundary lies on '{name}'. Correct the shape, or name another.")

        def rule(rng: Rng) -> tuple[Array, Array, Array]:
            found = []
            for part in parts:
                nodes, weights = part.outline.rule(rng, functools.partial(self._tested, part))
                found.append((nodes, weights, part.outline.normals(nodes)))
            nodes, weights, normals = map(np.concatenate, zip(*found))
            return nodes, weights, normals

        return summed(self.axes, _rotating(rule), True)(integrand)

    def _tested(self, patch: Patch, nodes: Array) -> Array:
        points = np.tile(self.box.centre, (len(nodes), 1))
        points[:, self.axes] = nodes
        return patch.values(patch.test, points) != 0

    @functools.cached_property
    def _volume(self) -> Any:
        bounds = Box.around(np.array([self.box.low, self.box.high])[:, self.axes])
        return summed(self.axes, _rotating(lambda rng: (*volume_rule(self.outlines, bounds, rng), None)), False)


def _rotating(rule: Any) -> Any:
    made = functools.cache(lambda seed: rule(np.random.default_rng(seed)))
    return lambda rng: made(int(rng.integers(_RULES)))
