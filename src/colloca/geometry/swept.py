"""Solids that a flat shape sweeps out: along the z axis, or around it."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Floats
from colloca.geometry.box import Box
from colloca.geometry.shapes import Shape
from colloca.geometry.sheets import Panels, Quadric, Sheet, ZeroSet
from colloca.geometry.surfaces import Surface, ring

_TABLE = 4097  # numbers along a curve at which the area that it sweeps out is tabulated


@dataclass(unsafe_hash=True)
class Wall(Surface):
    """A curve drawn out from one height to another."""

    curve: Surface
    low: float
    high: float

    def __post_init__(self) -> None:
        self.names, self.flat, self.curved = self.curve.names, self.curve.flat, self.curve.curved
        self.measure = self.curve.measure * (self.high - self.low)
        self.bounds = self.curve.bounds.extruded(self.low, self.high)

    def at(self, spread: Array, crowded: int = 0) -> Array:
        heights = self.low + spread[:, 1:] * (self.high - self.low)
        return np.hstack([self.curve.at(spread[:, :1], crowded), heights])

    def nearest(self, points: Array) -> tuple[Array, Array]:
        feet, normals = self.curve.nearest(points[:, :2])
        return np.hstack([feet, points[:, 2:].clip(self.low, self.high)]), np.pad(normals, ((0, 0), (0, 1)))


@dataclass(unsafe_hash=True)
class Lid(Surface):
    """The rectangle around a flat shape, at a height. It has a normal only over the shape, and so bounds only there."""

    profile: Shape
    height: float
    flat, curved = True, False

    def __post_init__(self) -> None:
        self.measure = float(np.prod(self.profile.bounds.width))
        self.bounds = self.profile.bounds.extruded(self.height, self.height)

    def at(self, spread: Array, crowded: int = 0) -> Array:
        return self.bounds.low + np.pad(spread, ((0, 0), (0, 1))) * self.bounds.width

    def nearest(self, points: Array) -> tuple[Array, Array]:
        over = self.profile.contains(points[:, :2])[:, None]
        return np.where(over, points.clip(self.bounds.low, self.bounds.high), np.nan), over * [0.0, 0.0, 1.0]


class Prism(Shape):
    """A plain flat shape, extruded. Without `lids`, only its sides count as its surfaces, which 'on' selects."""

    def __init__(self, profile: Shape, low: float, high: float, lids: bool = True) -> None:
        self.profile, self.low, self.high, self.precision = profile, low, high, profile.precision
        self.bounds = profile.bounds.extruded(low, high)
        walls = [Wall(curve, low, high) for curve in profile.surfaces]
        self.surfaces = [*walls, Lid(profile, low), Lid(profile, high)] if lids else walls

    def contains(self, points: Array) -> Array:
        return (self.low <= points[:, 2]) & (points[:, 2] <= self.high) & self.profile.contains(points[:, :2])

    def sheets(self) -> list[Sheet]:
        lids = [Quadric.level(2, height, self.bounds) for height in (self.low, self.high)]
        return [*(sheet.extruded(self.low, self.high) for sheet in self.profile.sheets()), *lids]

    def extent(self, direction: Array) -> float:
        return self.profile.extent(direction[:2]) + float(max(self.low * direction[2], self.high * direction[2]))


@dataclass(unsafe_hash=True)
class Spun(Surface):
    """The part with r > 0 of a curve in (r, z), turned about the z axis."""

    curve: Surface

    def __post_init__(self) -> None:
        self.names, self.flat, self.bounds = self.curve.names, self.curve.flat, _spun_bounds(self.curve.bounds)
        # Pappus's theorem, by the trapezoidal rule.
        self._numbers = np.union1d(self.curve.knots, np.linspace(0, 1, _TABLE))
        radii = self.curve.at(self._numbers[:, None])[:, 0].clip(0, None)
        strips = np.pi * (radii[1:] + radii[:-1]) * np.diff(self._numbers) * self.curve.measure
        self._areas = np.concatenate([[0], np.cumsum(strips)])
        self.measure = float(self._areas[-1])

    def at(self, spread: Array, crowded: int = 0) -> Array:
        numbers = np.interp(spread[:, 0] * self.measure, self._areas, self._numbers)
        profile = self.curve.at(numbers[:, None])
        return np.hstack([profile[:, :1].clip(0, None) * ring(spread[:, 1]), profile[:, 1:]])

    def nearest(self, points: Array) -> tuple[Array, Array]:
        feet, normals = self.curve.nearest(_meridian(points))
        feet[feet[:, 0] < -1e-12 * self.bounds.high[0]] = np.nan
        return _around(feet, points), _around(normals, points)


class Lathe(Shape):
    """The part with r > 0 of a plain flat shape in (r, z), turned about the z axis."""

    def __init__(self, profile: Shape) -> None:
        self.profile, self.precision, self.bounds = profile, profile.precision, _spun_bounds(profile.bounds)
        self.surfaces = [Spun(curve) for curve in profile.surfaces]

    def contains(self, points: Array) -> Array:
        meridian = _meridian(points)
        meridian[:, 0] = np.maximum(meridian[:, 0], self.profile.margin)  # a side along the axis is no outline
        return self.profile.contains(meridian)

    def sheets(self) -> list[Sheet]:
        found: list[Sheet] = []
        for sheet in self.profile.sheets():
            if isinstance(sheet, Panels):
                off_axis = sheet.corners[sheet.corners[:, :, 0].max(axis=1) > self.profile.margin]
                found += [_cone(segment, self.profile.margin) for segment in off_axis]
            elif isinstance(sheet, Quadric):
                found.append(_spun_conic(sheet))
        return found

    def extent(self, direction: Array) -> float:
        return self.profile.extent(np.array([np.hypot(*direction[:2]), direction[2]]))


def _meridian(points: Floats) -> Floats:
    """(r, z) from (x, y, z)."""
    return np.stack([np.sqrt(points[:, 0] ** 2 + points[:, 1] ** 2), points[:, 2]], axis=1)


def _around(vectors: Floats, points: Floats) -> Floats:
    """Vectors in (r, z), laid in the meridian planes of points in space."""
    x, y = points[:, 0] + 1e-150, points[:, 1]  # on the axis, any meridian will do
    radial = vectors[:, 0] / np.sqrt(x * x + y * y)
    return np.stack([radial * x, radial * y, vectors[:, 1]], axis=1)


def _spun_bounds(bounds: Box) -> Box:
    radius = max(bounds.high[0], 0.0)
    return Box((-radius, -radius, bounds.low[1]), (radius, radius, bounds.high[1]))


def _cone(segment: Floats, tolerance: float) -> Quadric:
    """x² + y² = (r0 + m (z - z0))² for a segment through (r0, z0) with dr/dz = m, or a plane for a level one."""
    (r0, z0), (r1, z1) = segment
    bounds = _spun_bounds(Box.around(segment))
    if abs(z1 - z0) <= tolerance:
        return Quadric.level(2, z0, bounds)
    slope = (r1 - r0) / (z1 - z0)
    linear = np.array([0, 0, -2 * r0 * slope])
    return Quadric(np.array([0, 0, z0]), np.diag([1, 1, -(slope**2)]), linear, -(r0**2), bounds)


def _spun_conic(conic: Quadric) -> Sheet:
    """A spheroid where the conic is symmetric about the axis, and otherwise a torus."""
    (rr, rz), (_, zz) = conic.quadratic
    bounds = _spun_bounds(conic.bounds)
    if abs(conic.origin[0]) <= 1e-14 * bounds.high[0] and abs(rz) <= 1e-14 * abs(rr) and not conic.linear.any():
        return Quadric(np.array([0, 0, conic.origin[1]]), np.diag([rr, rr, zz]), np.zeros(3), conic.constant, bounds)

    def field(points: Floats) -> tuple[Floats, Floats]:
        offsets = _meridian(points) - conic.origin
        bent = offsets @ conic.quadratic
        return np.vecdot(bent + conic.linear, offsets) + conic.constant, _around(2 * bent + conic.linear, points)

    room = 0.01 * bounds.width  # so that a scan finds the outside all round it
    return ZeroSet(field, Box.around([bounds.low - room, bounds.high + room]))
