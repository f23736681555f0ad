"""Interpolation through scattered points: by a polyharmonic spline, or linearly within Delaunay's simplices.

Both work in coordinates divided by the points' extent, so that the axes' units do not matter.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.language.nodes import Orders, raised_orders

MOST_POINTS = 3000  # beyond which the dense solve for a spline is slow
_PAIRS = 1_000_000  # of a query and a point or a simplex, at a time
# A spline rings if it passes the readings around a place by this share of their range, plus this of the whole range.
# A parabola's peak between evenly spaced readings passes them by an eighth.
_LOCAL_ROOM, _GLOBAL_ROOM = 0.5, 0.01


def interpolant(points: Floats, values: Floats, interpolation: str, box: Box) -> "Polyharmonic | Simplicial":
    """`box` is the part of the domain that has to be covered. To keep the shape, a spline that rings is given up."""
    if interpolation == "previous":
        raise InputError(
            '"previous" needs rows along one coordinate or on a full grid. Use "linear", or fill the grid.'
        )
    if len(points) > MOST_POINTS:
        raise InputError(f"a table that is not a full grid takes up to {MOST_POINTS} rows. Thin it, or fill the grid.")
    spread = np.linalg.svd((points - points.mean(axis=0)) / np.ptp(points, axis=0), compute_uv=False)
    if len(points) <= points.shape[1] or spread[-1] < 1e-9 * spread[0]:
        raise InputError("the table's points lie in a line or a plane. Give it only the coordinates that it varies in.")
    if interpolation != "linear":
        spline = Polyharmonic(points, values)
        if interpolation == "spline" or not _rings(spline, points, values):
            return spline
    return Simplicial(points, values, box)


def _rings(spline: "Polyharmonic", points: Floats, values: Floats) -> bool:
    """Whether, in the middle of some simplex, the spline is well outside the readings at and around its corners."""
    from scipy.spatial import Delaunay

    simplices = Delaunay((points - spline.origin) / spline.size).simplices
    least, greatest = values.copy(), values.copy()
    np.minimum.at(least, simplices, values[simplices].min(axis=1, keepdims=True))
    np.maximum.at(greatest, simplices, values[simplices].max(axis=1, keepdims=True))
    low = least[simplices].min(axis=1)
    high = greatest[simplices].max(axis=1)
    middles = spline((0,) * points.shape[1], points[simplices].mean(axis=1))
    room = _LOCAL_ROOM * (high - low) + _GLOBAL_ROOM * np.ptp(values) + 1e-9 * np.abs(values).max()
    return bool(np.any((middles < low - room) | (middles > high + room)))


def _chunks(count: int, partners: int) -> Iterator[slice]:
    step = max(_PAIRS // partners, 1)
    return (slice(start, start + step) for start in range(0, count, step))


class Polyharmonic:
    """f(x) = Σ wⱼ|x − xⱼ|³ + a + b·x, with Σ wⱼ = 0 and Σ wⱼxⱼ = 0. It has two continuous derivatives."""

    def __init__(self, points: Floats, values: Floats) -> None:
        from scipy.linalg import solve
        from scipy.spatial.distance import cdist

        count, dimension = points.shape
        self.origin = points.mean(axis=0)
        self.size = np.ptp(points, axis=0)
        self.centres = (points - self.origin) / self.size
        self.knots = (np.zeros(0),) * dimension
        affine = np.column_stack([np.ones(count), self.centres])
        matrix = np.block(
            [[cdist(self.centres, self.centres) ** 3, affine], [affine.T, np.zeros((dimension + 1,) * 2)]]
        )
        self.weights, self.affine = np.split(solve(matrix, np.pad(values, (0, dimension + 1))), [count])

    def has(self, orders: Orders) -> bool:
        return sum(orders) <= 2

    def __call__(self, orders: Orders, points: Floats) -> Floats:
        unit = (points - self.origin) / self.size
        axes = np.repeat(range(len(orders)), orders)
        result = np.empty(len(unit))
        for chunk in _chunks(len(unit), len(self.centres)):
            result[chunk] = self._kernel(unit[chunk], axes.tolist()) @ self.weights
        if len(axes) == 0:
            result += self.affine[0] + unit @ self.affine[1:]
        elif len(axes) == 1:
            result += self.affine[1 + axes[0]]
        return result / np.prod(self.size[axes])

    def _kernel(self, unit: Floats, axes: list[int]) -> Floats:
        """r³, ∂ᵢr³ = 3r·dᵢ or ∂ᵢ∂ⱼr³ = 3(δᵢⱼr + dᵢdⱼ/r), where d is the step from each centre and r its length."""
        from scipy.spatial.distance import cdist

        r = cdist(unit, self.centres)
        d = [unit[:, axis, None] - self.centres[:, axis] for axis in axes]
        if not axes:
            return r * r * r
        if len(axes) == 1:
            return 3 * r * d[0]
        return 3 * ((axes[0] == axes[1]) * r + d[0] * d[1] / np.maximum(r, 1e-300))

    def enclosure(self, orders: Orders, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Taylor's series about each box's centre, up to the second derivatives. No third one of r³ exceeds 6."""
        centres = (lows + highs) / 2
        radii = (highs - lows) / 2
        left = 3 - sum(orders)
        remainder = 6 * np.abs(self.weights).sum() / np.prod(self.size**orders)
        reach = remainder * np.linalg.norm(radii / self.size, axis=1) ** left / math.factorial(left)
        for count in range(1, left):
            for axes in itertools.product(range(len(orders)), repeat=count):
                raised = orders
                for axis in axes:
                    raised = raised_orders(raised, axis)
                reach += np.abs(self(raised, centres)) * radii[:, axes].prod(axis=1) / math.factorial(count)
        middle = self(orders, centres)
        return middle - reach, middle + reach


class Simplicial:
    """Linear in each simplex. Where the box reaches beyond the points, its faces take the nearest reading."""

    def __init__(self, points: Floats, values: Floats, box: Box) -> None:
        from scipy.spatial import Delaunay, KDTree

        dimension = points.shape[1]
        self.origin = points.mean(axis=0)
        self.size = np.ptp(points, axis=0)
        self.knots = (np.zeros(0),) * dimension  # its kinks do not follow the axes
        self.frame = np.array([box.low, box.high])
        unit = self._unit(points)
        across = math.ceil(len(points) ** (1 / dimension)) + 1
        steps = np.array(list(itertools.product(np.linspace(0, 1, across), repeat=dimension)))
        faces = self._unit(self.frame[0] + box.width * steps[(steps % 1 == 0).any(axis=1)])
        beyond = faces[Delaunay(unit).find_simplex(faces, tol=1e-9) < 0]
        self.values = np.append(values, values[KDTree(unit).query(beyond)[1]])
        self.mesh = Delaunay(np.vstack([unit, beyond]))
        corners = self.values[self.mesh.simplices]
        # A simplex without volume has no transform, and no point is ever found in it.
        inverses = np.nan_to_num(self.mesh.transform[:, :dimension])
        self.gradients = np.einsum("sk,ski->si", corners[:, :-1] - corners[:, -1:], inverses)

    def _unit(self, points: Floats) -> Floats:
        return (points - self.origin) / self.size

    def has(self, orders: Orders) -> bool:
        return sum(orders) <= 1

    def __call__(self, orders: Orders, points: Floats) -> Floats:
        unit = self._unit(points.clip(*self.frame))
        owners = self.mesh.find_simplex(unit, tol=1e-8)
        if any(orders):
            result = (self.gradients / self.size)[owners, orders.index(1)]
        else:
            anchors = self.mesh.simplices[owners, -1]
            result = self.values[anchors] + np.sum(self.gradients[owners] * (unit - self.mesh.points[anchors]), axis=1)
        return np.where(owners < 0, np.nan, result)

    def enclosure(self, orders: Orders, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """From the simplices whose own boxes meet each box; for values, narrowed by the mean-value form."""
        lows = lows.clip(*self.frame)
        highs = highs.clip(*self.frame)
        if any(orders):
            slopes = (self.gradients / self.size)[:, orders.index(1)]
            return self._range_met(slopes, slopes, lows, highs)
        corners = self.values[self.mesh.simplices]
        low, high = self._range_met(corners.min(axis=1), corners.max(axis=1), lows, highs)
        steepness = np.linalg.norm(self.gradients, axis=1)
        reach = self._range_met(steepness, steepness, lows, highs)[1]
        reach *= np.linalg.norm((highs - lows) / 2 / self.size, axis=1)
        middle = self(orders, (lows + highs) / 2)
        return np.fmax(low, middle - reach), np.fmin(high, middle + reach)

    def _range_met(self, least: Floats, greatest: Floats, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        corners = self.mesh.points[self.mesh.simplices]
        starts = corners.min(axis=1) - 1e-8
        ends = corners.max(axis=1) + 1e-8
        low, high = np.empty((2, len(lows)))
        for chunk in _chunks(len(lows), len(corners)):
            met = ((self._unit(lows[chunk])[:, None] <= ends) & (self._unit(highs[chunk])[:, None] >= starts)).all(
                axis=2
            )
            low[chunk] = np.where(met, least, np.inf).min(axis=1)
            high[chunk] = np.where(met, greatest, -np.inf).max(axis=1)
        return low, high
