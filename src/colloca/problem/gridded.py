"""Interpolation along a line or on a full grid, by a polynomial in Bézier form in each cell.

In that form a polynomial lies between its least and its greatest control value, and the control values of its
derivative are differences of its own. That gives bounds on the values and on every derivative.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.language.nodes import Orders, raised_orders
from colloca.problem.slopes import shape_slopes, spline_slopes

_DEGREES = {"previous": 0, "linear": 1, "shape": 3, "spline": 3}
# A step is steep if its secant is this many times its neighbour's, and it rises by this share of the table's range.
_STEEP, _TALL = 10.0, 0.02
# Jumps in the slope that count, relative to the largest slope. Between cubics, smaller ones are below the error of
# the interpolation itself.
_ROUNDING, _CUBIC_KINK = 1e-9, 1e-3
_FLAT = 1e-6  # of the readings, from one row to the next: rounding is below _ROUNDING times this
_TAYLOR_DEPTH = 2  # of the mean-value forms within one another; with 2 the bounds tighten as a box's size squared


class Gridded:
    """The interpolant of `values`, which has an axis for each of the rising `lines`."""

    def __init__(self, lines: Sequence[Floats], values: Floats, interpolation: str) -> None:
        from scipy.interpolate import NdBSpline

        self.degree = degree = _DEGREES[interpolation]
        self.net = values
        steps = [np.zeros(len(line), bool) for line in lines]
        if degree == 3:
            for axis, line in enumerate(lines):
                self.net, steps[axis] = _cubic_net(line, self.net, axis, interpolation == "shape")
        if degree == 0:  # the last row gets a cell too
            lines = [np.append(line, 2 * line[-1] - line[-2]) for line in lines]
        self.lines = tuple(lines)
        knots = [np.pad(np.repeat(line, max(degree, 1)), min(degree, 1), "edge") for line in lines]
        self._spline = NdBSpline(tuple(knots), self.net, degree)
        jumps = [self._jumps(axis) for axis in range(len(lines))]
        kinks = [each > (_CUBIC_KINK if degree == 3 else _ROUNDING) for each in jumps]
        # Along each axis, the highest derivative that is continuous, up to the first.
        self._continuous = [min(degree - 1, 0) if each.max() > _ROUNDING else min(degree, 1) for each in jumps]
        self.knots = tuple(line[: len(kink)][kink | step] for line, kink, step in zip(lines, kinks, steps))
        # Along each axis, the highest derivative that has no spike. A cubic's third is only a crude staircase.
        smoothest = {"previous": 0, "linear": 1, "shape": 2, "spline": 3}[interpolation]
        self._highest: list[float] = [min(smoothest, 1) if kink.any() else smoothest for kink in kinks]
        if interpolation != "previous":  # two rows mean a straight line, whose derivatives are all exact
            self._highest = [np.inf if len(line) == 2 else most for line, most in zip(lines, self._highest)]
        self._extremes = functools.cache(self._block_extremes)

    def has(self, orders: Orders) -> bool:
        return all(order <= highest for order, highest in zip(orders, self._highest))

    def __call__(self, orders: Orders, points: Floats) -> Floats:
        return self._spline(points, nu=orders)

    def _jumps(self, axis: int) -> Floats:
        """By row, the largest jump in the slope over the largest slope. For steps, it is 1 where the value jumps."""
        net = np.moveaxis(self.net, axis, -1)
        rises = np.diff(net.reshape(-1, net.shape[-1]))
        if self.degree == 0:
            return np.append(0.0, rises.any(axis=0))
        slopes = rises / np.repeat(np.diff(self.lines[axis]), self.degree)
        jumps = np.abs(np.diff(slopes))[:, self.degree - 1 :: self.degree].max(axis=0)
        # Along an axis in which the table does not vary, the slopes are only rounding.
        least = _FLAT * np.abs(net).max() / np.diff(self.lines[axis]).min()
        return np.pad(jumps / (max(np.abs(slopes).max(), least) or 1.0), 1)

    def enclosure(self, orders: Orders, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Bounds over boxes, whose corners are shaped (boxes, axes). The table covers all that is ever asked for."""
        ends = np.array([[line[0], line[-1]] for line in self.lines]).T
        lows = lows.clip(*ends)
        highs = highs.clip(*ends)
        return self._bounds(orders, (lows + highs) / 2, (highs - lows) / 2, self._cells(lows), self._cells(highs))

    def _cells(self, points: Floats) -> Ints:
        return np.stack([np.searchsorted(line[1:-1], at, "right") for line, at in zip(self.lines, points.T)], axis=1)

    def _bounds(
        self, orders: Orders, centres: Floats, radii: Floats, first: Ints, last: Ints, depth: int = _TAYLOR_DEPTH
    ) -> tuple[Floats, Floats]:
        """The control values' range, narrowed by the mean-value form f(c) ± Σ max|∂f/∂xᵢ|·rᵢ where f is continuous."""
        low, high = self._control_range(orders, first, last)
        if not depth:
            return low, high
        reach = np.zeros(len(centres))
        for axis in range(len(orders)):
            slopes = self._bounds(raised_orders(orders, axis), centres, radii, first, last, depth - 1)
            reach += np.abs(slopes).max(axis=0) * radii[:, axis]
            if orders[axis] > self._continuous[axis]:
                reach[first[:, axis] != last[:, axis]] = np.inf
        middle = self(orders, centres)
        return np.maximum(low, middle - reach), np.minimum(high, middle + reach)

    def _control_range(self, orders: Orders, first: Ints, last: Ints) -> tuple[Floats, Floats]:
        """Over the cells from `first` to `last`. Along each axis, two blocks of 2^level cells cover those."""
        low, high = np.empty((2, len(first)))
        levels = np.ceil(np.log2(np.maximum(last - first, 1))).astype(int)
        for level in np.unique(levels, axis=0):
            boxes = (levels == level).all(axis=1)
            least, greatest = self._extremes(orders, tuple(level.tolist()))
            corners = list(itertools.product(*zip((first[boxes] >> level).T, (last[boxes] >> level).T)))
            low[boxes] = np.min([least[corner] for corner in corners], axis=0)
            high[boxes] = np.max([greatest[corner] for corner in corners], axis=0)
        return low, high

    def _block_extremes(self, orders: Orders, levels: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The least and the greatest control value of a derivative, in each block of 2^level cells."""
        if not any(levels):
            controls = self._controls(orders)
            within = tuple(range(len(orders), controls.ndim))
            return controls.min(axis=within), controls.max(axis=within)
        least, greatest = self._extremes(orders, (0,) * len(levels))
        for axis, level in enumerate(levels):
            starts = np.arange(0, least.shape[axis], 2**level)
            least = np.minimum.reduceat(least, starts, axis)
            greatest = np.maximum.reduceat(greatest, starts, axis)
        return least, greatest

    def _controls(self, orders: Orders) -> Floats:
        """A derivative's control values, with first the axes that pick a cell and then those within it."""
        count = len(orders)
        windows = np.lib.stride_tricks.sliding_window_view(self.net, (self.degree + 1,) * count)
        controls = windows[(slice(None, None, max(self.degree, 1)),) * count]
        if max(orders) > self.degree:
            return np.zeros(controls.shape[:count] + (1,) * count)
        for axis, order in enumerate(orders):
            widths = np.diff(self.lines[axis]).reshape(-1, *[1] * (2 * count - axis - 1))
            for taken in range(order):
                controls = (self.degree - taken) * np.diff(controls, axis=count + axis) / widths
        return controls


def _cubic_net(x: Floats, net: Floats, axis: int, keep_shape: bool) -> tuple[Floats, Bools]:
    """With two control values put between each two entries along `axis`; and the rows at which a steep step ends."""
    moved = np.moveaxis(net, axis, -1)
    y = moved.reshape(-1, len(x))
    slopes, pinned = shape_slopes(x, y) if keep_shape else (spline_slopes(x, y), np.zeros(y.shape, bool))
    controls = np.empty((len(y), 3 * len(x) - 2))
    controls[:, ::3] = y
    controls[:, 1::3] = y[:, :-1] + slopes[:, :-1] * np.diff(x) / 3
    controls[:, 2::3] = y[:, 1:] - slopes[:, 1:] * np.diff(x) / 3
    secants = np.abs(np.diff(y) / np.diff(x))
    tall = np.abs(np.diff(y)) > _TALL * np.ptp(y)
    starts = tall[:, 1:] & (secants[:, 1:] > _STEEP * secants[:, :-1])
    ends = tall[:, :-1] & (secants[:, :-1] > _STEEP * secants[:, 1:])
    steps = np.pad(((starts | ends) & pinned[:, 1:-1]).any(axis=0), 1)
    return np.ascontiguousarray(np.moveaxis(controls.reshape(*moved.shape[:-1], -1), -1, axis)), steps
