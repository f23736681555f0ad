"""Roots of many small equations at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from colloca.arrays import Floats, Ints

# From the rows of some equations, and a number for each, to their values and slopes.
Along: TypeAlias = Callable[[Ints, Floats], tuple[Floats, Floats]]

_SAMPLES = 9  # along a line through a tile of a zero set
_MOST_STEPS = 60  # of regula falsi, which mostly ends after eight
_NEWTON_STEPS = 20
_SETTLING = 4  # steps after which each must be shorter than the last: an iterate with no root near it jumps about
_DIFFERENCE = 1e-7  # the step for a Jacobian, about the root of the rounding error
_ASTRAY = 4.0  # scaled units from its start at which an iterate is given up


def quadratic_roots(a: Floats, b: Floats, c: Floats) -> tuple[Ints, Floats]:
    """The rows and values of the real roots of a s² + b s + c, as q/a and c/q, q = -(b + sign(b) √(b² - 4ac))/2."""
    with np.errstate(all="ignore"):
        q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        roots = np.concatenate([q / a, c / q])
    found = np.flatnonzero(np.isfinite(roots))
    return found % max(len(a), 1), roots[found]


def sampled_roots(along: Along, low: Floats, high: Floats) -> tuple[Ints, Floats]:
    """The rows and values of the roots between `low` and `high`. Extrema join the samples, to part close roots."""
    rows = np.repeat(np.arange(len(low)), _SAMPLES)
    places = np.linspace(low, high, _SAMPLES, axis=1).ravel()
    values, slopes = along(rows, places)
    turning, extrema = _bracketed(lambda rows, places: along(rows, places)[1], rows, places, slopes)
    values = np.concatenate([values, along(turning, extrema)[0]])
    rows, places = np.concatenate([rows, turning]), np.concatenate([places, extrema])
    order = np.lexsort((places, rows))
    return _bracketed(lambda rows, places: along(rows, places)[0], rows[order], places[order], values[order])


def _bracketed(
    function: Callable[[Ints, Floats], Floats], rows: Ints, places: Floats, values: Floats
) -> tuple[Ints, Floats]:
    """A root between each two neighbouring samples of a row that differ in sign, by the Illinois method."""
    left = np.flatnonzero((rows[1:] == rows[:-1]) & ((values[1:] > 0) != (values[:-1] > 0)))
    rows = rows[left]
    old, old_value = places[left], values[left]
    new, new_value = places[left + 1], values[left + 1]
    busy = np.arange(len(rows))
    for _ in range(_MOST_STEPS):
        if not len(busy):
            break
        with np.errstate(all="ignore"):
            share = new_value[busy] / (new_value[busy] - old_value[busy])
        step = np.where(np.isfinite(share), share, 0.5) * (old[busy] - new[busy])
        value = function(rows[busy], new[busy] + step)
        crossed = (value > 0) != (new_value[busy] > 0)
        old[busy] = np.where(crossed, new[busy], old[busy])
        old_value[busy] = np.where(crossed, new_value[busy], old_value[busy] / 2)
        new[busy] += step
        new_value[busy] = value
        busy = busy[(np.abs(step) > 1e-15) & (value != 0)]
    return rows, new


def newton(
    residuals: Callable[[Ints, Floats], Floats], starts: Floats, axes: tuple[int, ...], scales: Floats
) -> tuple[Ints, Floats]:
    """The rows whose iteration reaches a root, and the roots. Only the coordinates in `axes` move.

    `residuals` takes rows and points, and is of order one over a distance `scales`. The steps are least-squares
    ones, so where the roots form a curve, a point of it is found.
    """
    columns = list(axes)
    points, busy = starts.copy(), np.arange(len(starts))
    solved = np.zeros(len(starts), bool)
    nudges = _DIFFERENCE * np.vstack([np.zeros(starts.shape[1]), np.eye(starts.shape[1])[columns]])
    previous = np.full(len(starts), np.inf)
    for count in range(_NEWTON_STEPS):
        if not len(busy):
            break
        tried = points[busy] + nudges[:, None] * scales[busy]
        values = residuals(np.tile(busy, len(nudges)), tried.reshape(-1, starts.shape[1]))
        values = np.nan_to_num(values, nan=1.0, posinf=1.0, neginf=1.0).reshape(len(nudges), len(busy), -1)
        transposed = (values[1:] - values[0]).transpose(1, 0, 2) / _DIFFERENCE
        normal = transposed @ transposed.mT
        damping = 1e-13 * np.trace(normal, axis1=1, axis2=2) + 1e-30
        normal += damping[:, None, None] * np.eye(len(axes))
        steps = -np.linalg.solve(normal, transposed @ values[0][:, :, None])[:, :, 0]
        lengths = np.abs(steps).max(axis=1)
        points[busy[:, None], columns] += steps / np.maximum(lengths, 1)[:, None] * scales[busy][:, columns]
        solved[busy] = np.abs(values[0]).max(axis=1) < 1e-8
        near = (np.abs(points[busy] - starts[busy]) <= _ASTRAY * scales[busy]).all(axis=1)
        going = near & (lengths > 1e-9) & ((count < _SETTLING) | (lengths < previous))
        busy, previous = busy[going], lengths[going]
    return np.flatnonzero(solved), points[solved]
