"""The domain: a box, or a shape with ranges for any further coordinates."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.errors import InputError, suggest
from colloca.geometry.box import SLACK, Box
from colloca.geometry.bulk import Bulk
from colloca.geometry.outlines import Outline, shared_surfaces, volume_rule
from colloca.geometry.search import corners_of, overlapping
from colloca.geometry.shapes import Shape
from colloca.language.nodes import Coordinate, Expr, Positive, summed, supplied
from colloca.problem.patches import Bounding, Filled, Patch, Wide, sided

_RULES = 5  # of quadrature over a shape: they are slow to make, so a few take turns
# The words for the two sides across each axis, by the number of axes.
_SIDES = {
    1: [("left", "right")],
    2: [("left", "right"), ("bottom", "top")],
    3: [("left", "right"), ("front", "back"), ("bottom", "top")],
}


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

    def may_lie_in(self, rim: Bounding, axis: int, value: float) -> bool:
        """False where no part of an outline can lie in the plane at which a coordinate has that value."""
        low, high = rim.bounds.ends(axis)
        reach = 10 * rim.outline.shape.margin
        return rim.outline.surface.flat and low - reach <= value <= high + reach

    def boundary(self, periodic: set[int]) -> list[Patch]:
        """The space boundary, less the ends of the periodic axes and the axis or centre at r = 0."""
        return list(self._boundaries(frozenset(periodic)))

    @functools.cached_property
    def _boundaries(self) -> Callable[[frozenset[int]], list[Patch]]:
        return functools.cache(self._boundary)

    def _boundary(self, periodic: frozenset[int]) -> list[Patch]:
        patches: list[Patch] = []
        open_ends = []
        if self.bulk and self.bulk.axes.start not in periodic:
            patches.append(Wide(self.box, bulk=self.bulk, rim=True))
        for axis in (axis for axis in self.space if not self.bulk or axis not in self.bulk.axes):
            for side, end in zip((-1, 1), self.box.ends(axis)):
                wall = axis not in periodic and (axis, end) != (self.radius, 0)
                if self.shape and axis in self.axes:
                    open_ends += [] if wall else [(axis, end)]
                elif wall:
                    patches.append(self.part(self.box.at(axis, end), face=(axis, side)))
        rims = []
        for rim in self.rims:
            tests = [1 - self.plane(*end) for end in open_ends if self.may_lie_in(rim, *end)]
            rims.append(replace(rim, test=sp.Mul(*tests)) if tests else rim)
        return [*rims, *patches]

    def boundary_on(self, names: Sequence[str], periodic: set[int]) -> list[Patch]:
        """The parts of the boundary that lie on any of the named shapes, sides or groups of a mesh."""
        faces = self.boundary(periodic)
        missed: dict[int, Expr] = {}
        for name in names:
            for place in (*self._rims_near(name), *range(len(self.rims), len(faces))):
                missed[place] = missed.get(place, 1) * (1 - self.lying_on(name, faces[place]))
        tests = {place: faces[place].test * (1 - missed[place]) for place in sorted(missed) if missed[place] != 1}
        return [faces[place] if test == 1 else replace(faces[place], test=test) for place, test in tests.items()]

    def _rims_near(self, name: str) -> Sequence[int]:
        if name in self._groups or name not in self.named or not self.rims:
            return range(len(self.rims))
        shape = self.named[name]
        return overlapping(*self._rim_bounds, shape.bounds, self._reach(shape)).tolist()

    @functools.cached_property
    def _rim_bounds(self) -> tuple[Array, Array]:
        return corners_of(outline.surface.bounds for outline in self.outlines)

    @functools.cached_property
    def _groups(self) -> frozenset[str]:
        """Those on the boundary, in mesh files."""
        return frozenset().union(*(outline.surface.names for outline in self.outlines))

    def _reach(self, shape: Shape) -> float:
        return 10 * max(shape.margin, (self.shape or shape).margin)

    @property
    def sides(self) -> dict[str, tuple[int, int]]:
        """The words for the sides of a box, each with its axis and the sign of its outward normal."""
        words = _SIDES.get(0 if self.bulk else len(self.axes), ())
        return {word: (axis, sign) for axis, pair in zip(self.axes, words) for word, sign in zip(pair, (-1, 1))}

    def lying_on(self, name: str, patch: Patch) -> Expr:
        """The test of a boundary patch's points for lying in a mesh's group, on a shape's outline or on a side."""
        if name in self._groups:
            return sp.S(int(isinstance(patch, Bounding) and name in patch.outline.surface.names))
        if name.lower() == "boundary":
            return sp.S.One
        if name in self.named:
            return self._on_outline(self.named[name], patch)
        owner, _, word = name.rpartition("_")
        if word in self.sides and (owner in self.named or name == word):
            return self._on_side(self.named.get(owner), *self.sides[word], patch)
        sides = [f"{owner}_{word}" if owner in self.named else word for word in self.sides]
        hint = suggest(name, ["boundary", *self.named, *sorted(self._groups), *sides])
        raise InputError(f"'{name}' is not a shape, nor a group on the boundary. {hint} A face is 'at x = 0'.")

    def _on_outline(self, shape: Shape, patch: Patch) -> Expr:
        axes, reach = self.axes, self._reach(shape)
        surfaces = shape.surfaces
        if isinstance(patch, Bounding):
            surfaces = shared_surfaces(shape, patch.outline.surface, reach)
            if not surfaces:
                return sp.S.Zero
            shape = shape.near(patch.outline.surface.bounds)
            if shape.leaves == [shape] and patch.outline.surface in surfaces:
                return sp.S.One

        def test(points: Array, normals: Array) -> Array:
            points, normals = points[:, axes], normals[:, axes]
            borne = np.logical_or.reduce([surface.bears(points, normals, reach) for surface in surfaces])
            borne[borne] = shape.sides(points[borne], normals[borne], reach) != 0
            return borne

        return sided("on", test, len(self.box.low), outline_of=shape)

    def _on_side(self, shape: Shape | None, axis: int, sign: int, patch: Patch) -> Expr:
        """The test for lying on a flat side of a shape's bounding box or, without a shape, of the domain's."""
        ends = shape.bounds.ends(self.axes.index(axis)) if shape else self.box.ends(axis)
        value = ends[sign > 0]
        if isinstance(patch, Bounding):
            in_plane = self.plane(axis, value) if self.may_lie_in(patch, axis, value) else sp.S.Zero
        else:
            in_plane = sp.S(int(np.allclose(patch.box.ends(axis), value, rtol=0, atol=1e-9 * self.box.width[axis])))
        return in_plane * self._on_outline(shape, patch) if shape and in_plane != 0 else in_plane

    def integral(self, integrand: Expr, name: str | None) -> Expr:
        """Over the shape or, given a name, over that part of its outline."""
        if name is None:
            return self._volume(integrand)
        tests = {self.rims[place]: self.lying_on(name, self.rims[place]) for place in self._rims_near(name)}
        parts = [part for rim, test in tests.items() if test != 0 and (part := replace(rim, test=test)).share]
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
