"""Slopes at a table's rows, for the cubics that join them: a spline's, but held back where it would overshoot.

A cubic with the secant δ is monotone if its two end slopes lie between 0 and 3δ (the Fritsch–Carlson condition).
Imposing that everywhere flattens every peak and costs two orders of accuracy. Here it is imposed only where the spline
leaves the range of two readings and the readings are not smooth there. Such a slope is *pinned*, and the spline is
solved again between the pins, so that a step does not ring into the smooth parts.

`y` is shaped (lines, rows): many lines share the rising abscissae `x`.
"""

import numpy as np

from colloca.arrays import Bools, Floats

_MONOTONE = 3.0  # the largest slope, in secants
_PEAK_ROOM = 2.0  # how far a smooth peak may rise, in heights of the parabola with the readings' curvature
_DECAY = 0.3  # of the fourth differences against the lower ones: a sine wave's, with 11 rows to its period
_GOES_ON = 0.2  # the least share of a curvature or a secant that the next one keeps on a smooth peak's flank
_HOLD = 1.5  # in widths of the intervals beside it
_RETREAT = 0.01  # how far a cubic may run backwards between its two readings, as a share of their difference
_ROUNDING = 1e-13  # relative to the readings
_SLIGHT = 0.1  # in secants: a slope that is this close to the monotone ones is accurate, and need only be clipped
_CAREFUL_ROUNDS = 12  # in which only the worst slope of each neighbourhood is pinned; after them, all bad ones are


def spline_slopes(x: Floats, y: Floats) -> Floats:
    """Those of the not-a-knot cubic spline; through two or three rows, of the line or the parabola."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(x, y, axis=1)(x, 1)


def shape_slopes(x: Floats, y: Floats) -> tuple[Floats, Bools]:
    """The slopes, and which of them are pinned."""
    secants = np.diff(y) / np.diff(x)
    slopes = spline_slopes(x, y)
    pinned = np.zeros(y.shape, bool)
    if len(x) < 3:
        return slopes, pinned
    curvatures = 2 * np.diff(secants) / (x[2:] - x[:-2])
    room = _room_for_peaks(x, secants, curvatures)
    local = _least_curved_slopes(x, secants, curvatures)
    before, after = _beside_rows(secants, "edge")
    limit = _MONOTONE * _minmod(before, after)
    doubtful = ~_resolved(x, secants, curvatures)
    # The spline is solved through the pins' best estimates, so that clipping one spoils only the intervals beside it.
    estimates = slopes.copy()
    rounds = 0
    while True:
        excess = _excess(slopes, secants, doubtful & _overshooting(x, y, slopes, room)) * ~pinned
        if not excess.any():
            return slopes, pinned
        chosen = excess > 0
        if rounds < _CAREFUL_ROUNDS:
            neighbours = np.pad(excess, ((0, 0), (1, 1)))
            chosen &= excess >= np.maximum(neighbours[:, :-2], neighbours[:, 2:])
        clipped = _minmod(slopes, limit)
        accurate = np.abs(clipped - slopes) <= _SLIGHT * np.minimum(np.abs(before), np.abs(after))
        estimates = np.where(chosen & ~accurate, local, estimates)
        pinned |= chosen
        changed = chosen.any(axis=1)
        estimates[changed] = _between_pins(x, secants[changed], estimates[changed], pinned[changed])
        slopes = np.where(pinned, _minmod(estimates, limit), estimates)
        rounds += 1


def _minmod(a: Floats, b: Floats) -> Floats:
    """The one nearer zero, or zero where their signs differ."""
    return np.clip(a, np.minimum(b, 0), np.maximum(b, 0))


def _beside_rows(by_interval: Floats, ends: str = "constant") -> tuple[Floats, Floats]:
    """For each row, the entry of the interval before it, and of that after it."""
    padded = np.pad(by_interval, ((0, 0), (1, 1)), ends)  # type: ignore[call-overload]
    return padded[:, :-1], padded[:, 1:]


def _resolved(x: Floats, secants: Floats, curvatures: Floats) -> Bools:
    """By interval, whether the differences of the six rows around it fall with their order. At a step they grow."""
    if len(x) < 6:
        return np.zeros(secants.shape, bool)
    thirds = 3 * np.diff(curvatures) / (x[3:] - x[:-3])
    fourths = 4 * np.diff(thirds) / (x[4:] - x[:-4])
    h = (x[5:] - x[:-5]) / 5
    second, third, fourth = (
        np.lib.stride_tricks.sliding_window_view(np.abs(derivative), 6 - order, axis=1).max(axis=2) * h**order
        for order, derivative in enumerate([curvatures, thirds, fourths], 2)
    )
    falling = fourth < _DECAY * np.maximum(second, third)
    return np.pad(falling, ((0, 0), (2, 2)), "edge") & (secants != 0)


def _room_for_peaks(x: Floats, secants: Floats, curvatures: Floats) -> Floats:
    """By interval, how far the curve may pass above its readings (if positive) or below them.

    A peak is smooth if both its rows curve the same way, and on each side the readings either go on curving so or go
    on falling away. Beside a step they level off at once.
    """
    if len(x) < 5:  # too few rows to tell a peak from a plateau
        return np.zeros(secants.shape)
    h = np.diff(x)
    bends = np.pad(curvatures, ((0, 0), (2, 2)), "reflect")
    slopes = np.pad(secants, ((0, 0), (2, 2)), "edge")
    inner = _minmod(bends[:, 1:-2], bends[:, 2:-1])
    smooth = np.ones(secants.shape, bool)
    sides = [(bends[:, :-3], slopes[:, 1:-3], slopes[:, :-4]), (bends[:, 3:], -slopes[:, 3:-1], -slopes[:, 4:])]
    for bend, near, far in sides:
        curving = bend * inner > _GOES_ON * inner**2
        falling = (near * inner < 0) & (far * near > _GOES_ON * near**2)
        smooth &= curving | falling
    # Two equal readings that are far apart are a hold between ramps.
    widths = np.pad(h, 1, "edge")
    smooth &= (secants != 0) | (h < _HOLD * np.minimum(widths[:-2], widths[2:]))
    return -_PEAK_ROOM * smooth * inner * h**2 / 8


def _least_curved_slopes(x: Floats, secants: Floats, curvatures: Floats) -> Floats:
    """At each row, the slope of the least curved parabola through it and two rows nearby: one that spans no step."""
    first = np.clip(np.arange(len(x)) + np.array([[-1], [-2], [0]]), 0, len(x) - 3)  # of each parabola's three rows
    slopes = secants[:, first] + curvatures[:, first] * (x - (x[first] + x[first + 1]) / 2)
    best = np.abs(curvatures[:, first]).argmin(axis=1)
    return np.take_along_axis(slopes, best[:, None], axis=1)[:, 0]


def _overshooting(x: Floats, y: Floats, slopes: Floats, room: Floats) -> Bools:
    """By interval, whether the cubic leaves the range of its readings by more than `room`, or doubles back."""
    rise = np.diff(y)
    start = slopes[:, :-1] * np.diff(x)
    end = slopes[:, 1:] * np.diff(x)
    # The cubic is y₀ + start·s + b·s² + c·s³ for s in [0, 1].
    b = 3 * rise - 2 * start - end
    c = start + end - 2 * rise
    with np.errstate(all="ignore"):
        q = -(b + np.copysign(np.sqrt(b * b - 3 * c * start), b))
        turns = np.sort(np.nan_to_num([q / (3 * c), start / q]).clip(0, 1), axis=0)
    first, second = turns * (start + turns * (b + turns * c))
    rounding = _ROUNDING * (np.abs(y[:, :-1]) + np.abs(y[:, 1:]))
    above = np.maximum(first, second) - np.maximum(rise, 0) > np.maximum(room, 0) + rounding
    below = np.minimum(rise, 0) - np.minimum(first, second) > np.maximum(-room, 0) + rounding
    retreat = (np.abs(first) + np.abs(second - first) + np.abs(rise - second) - np.abs(rise)) / 2
    return above | below | (retreat > np.abs(room) + _RETREAT * np.abs(rise) + rounding)


def _excess(slopes: Floats, secants: Floats, overshooting: Bools) -> Floats:
    """By row, how far its slope is from those with which the overshooting intervals beside it would be monotone."""
    at_start = np.where(overshooting, np.abs(slopes[:, :-1] - _minmod(slopes[:, :-1], _MONOTONE * secants)), 0)
    at_end = np.where(overshooting, np.abs(slopes[:, 1:] - _minmod(slopes[:, 1:], _MONOTONE * secants)), 0)
    return np.maximum(_beside_rows(at_end)[0], _beside_rows(at_start)[1])


def _between_pins(x: Floats, secants: Floats, slopes: Floats, pinned: Bools) -> Floats:
    """The slopes m of the spline that keeps the pinned ones. All lines are solved as one tridiagonal system.

    A free row has a continuous second derivative: hᵢmᵢ₋₁ + 2(hᵢ₋₁ + hᵢ)mᵢ + hᵢ₋₁mᵢ₊₁ = 3(hᵢδᵢ₋₁ + hᵢ₋₁δᵢ).
    """
    from scipy.linalg import solve_banded

    h = np.diff(x)
    lower, diagonal, upper, rhs = np.zeros((4, *slopes.shape))
    lower[:, 1:-1] = h[1:]
    diagonal[:, 1:-1] = 2 * (h[:-1] + h[1:])
    upper[:, 1:-1] = h[:-1]
    rhs[:, 1:-1] = 3 * (h[1:] * secants[:, :-1] + h[:-1] * secants[:, 1:])
    for end, next_in, inward in (0, 1, upper), (-1, -2, lower):
        # Not-a-knot; but beside a pin, or with only three rows, the last piece is a parabola: m₀ + m₁ = 2δ₀.
        parabola = pinned[:, next_in] | (len(x) == 3)
        span = h[end] + h[next_in]
        smooth = ((h[end] + 2 * span) * h[next_in] * secants[:, end] + h[end] ** 2 * secants[:, next_in]) / span
        diagonal[:, end] = np.where(parabola, 1, h[next_in])
        inward[:, end] = np.where(parabola, 1, span)
        rhs[:, end] = np.where(parabola, 2 * secants[:, end], smooth)
    free = ~pinned
    bands = [np.roll(upper * free, 1), np.where(free, diagonal, 1), np.roll(lower * free, -1)]
    solved = solve_banded((1, 1), np.reshape(bands, (3, -1)), np.where(free, rhs, slopes).ravel())
    return np.where(free, solved.reshape(slopes.shape), slopes)
