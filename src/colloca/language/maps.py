"""Ranges that are unbounded or that move, as maps of a fixed one.

Texts are read in the physical coordinate x. `in_box` then writes an expression in the box's coordinate η, where
x = X(η), so that a solver sees an ordinary problem on a box. Both go by the same Coordinate node, before and after.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import sympy as sp

from colloca.arrays import Floats
from colloca.errors import InputError
from colloca.language.calculus import diff, partial
from colloca.language.evaluate import constant, number
from colloca.language.nodes import Coordinate, Delta, Derived, Expr, Extreme, Held, Integrated, Jet, Positive, find

# The pole of an unbounded map lies just outside the box, so that no formula meets an infinity. The box then ends 10¹²
# scales away, where a field that decays as 1/x has lost twelve digits.
_POLE = 1 + 1e-12


@dataclass(frozen=True)
class Unbounded:
    """x = origin + scale·η/(1 − |η|ᵏ), where k is the number of infinite ends.

    η runs over [0, 1], [−1, 0] or [−1, 1]. The map is algebraic, so fields that decay as powers of 1/x stay smooth.
    A field with a `decay` of m is (1 − |η|ᵏ)ᵐ times the one that is solved for.
    """

    axis: int
    low: float
    high: float
    scale: float = 1.0
    decay: Mapping[int, int] = field(default_factory=dict)  # by field

    @property
    def sides(self) -> tuple[int, ...]:
        """The values of η at infinity."""
        return tuple(side for side, end in ((-1, self.low), (1, self.high)) if math.isinf(end))

    @property
    def ends(self) -> tuple[float, float]:
        """Those of η."""
        return float(min(0, *self.sides)), float(max(0, *self.sides))

    @property
    def origin(self) -> float:
        return next((end for end in (self.low, self.high) if math.isfinite(end)), 0.0)

    @property
    def gap(self) -> Expr:
        """1 − |η|ᵏ, which falls as 1/x."""
        eta = Coordinate.of(self.axis)
        return _POLE - (eta**2 if len(self.sides) == 2 else self.sides[0] * eta)

    @property
    def physical(self) -> Expr:
        """X(η)."""
        return number(self.origin) + self.scale * Coordinate.of(self.axis) / self.gap

    @property
    def stretch(self) -> Expr:
        """dX/dη."""
        numerator = _POLE + Coordinate.of(self.axis) ** 2 if len(self.sides) == 2 else _POLE
        return self.scale * numerator / self.gap**2

    def to_box(self, values: Floats) -> Floats:
        """η at values of x. Beyond the finite end it is outside the box."""
        farthest = 1 / (_POLE - 1)
        distance = np.clip((values - self.origin) / self.scale, -farthest, farthest)
        if len(self.sides) == 2:
            return 2 * _POLE * distance / (1 + np.sqrt(1 + 4 * _POLE * distance**2))
        return _POLE * distance / (1 + np.abs(distance))

    def to_physical(self, values: Floats) -> Floats:
        """x at values of η."""
        sizes = np.abs(values)
        finite = self.origin + self.scale * values / (_POLE - sizes ** len(self.sides))
        return np.where(sizes < 1, finite, np.copysign(np.inf, values))

    def place(self, value: Expr) -> float:
        """η at the place x = value."""
        place = float(value) if value in (sp.oo, -sp.oo) else constant(value)
        if not self.low <= place <= self.high:
            raise InputError(f"{place:g} is outside the range, which runs from {self.low:g} to {self.high:g}. Move it.")
        return math.copysign(1, place) if math.isinf(place) else float(self.to_box(np.array(place)))


@dataclass(frozen=True)
class Moving:
    """x = low + (high − low)·η, for η in [0, 1]. The ends depend on time, parameters, and unknowns of those alone."""

    axis: int
    low: Expr
    high: Expr

    ends = (0.0, 1.0)

    @property
    def physical(self) -> Expr:
        """X(η)."""
        return self.low + self.stretch * Coordinate.of(self.axis)

    @property
    def stretch(self) -> Expr:
        """dX/dη."""
        return self.high - self.low

    def place(self, value: Expr) -> float:
        """η at the place x = value, which must keep its share of the range."""
        share = sp.nan if isinstance(value, tuple) else (value - self.low) / self.stretch
        if not share.is_number:
            share = sp.cancel(share)
        if not share.is_Number or not share.is_finite or not 0 <= share <= 1:
            raise InputError(
                "in a range that moves, a place is one of its ends or a fixed share of the way between them, such as "
                "x = s/2. Evaluate the solution at other places afterwards."
            )
        return float(share)


Map: TypeAlias = Unbounded | Moving


def in_box(expression: Expr, maps: Mapping[int, Map], free_axes: Callable[[Expr], set[int]]) -> Expr:
    """A physical expression in the box's coordinates. `free_axes` gives those along which an expression varies.

    By the chain rule, ∂/∂x = (∂/∂η)/X_η, and at a fixed x, ∂/∂t = ∂/∂t − X_t·∂/∂x.
    """

    def along(value: Expr, axis: int) -> Expr:
        """The derivative along an axis of the box."""
        slope = diff(value, axis, piecewise=True)
        return slope.xreplace({jet: sp.S.Zero for jet in find(Jet, slope) if _is_zero(jet, free_axes(jet))})

    def physical_derivative(value: Expr, axis: int) -> Expr:
        if axis in maps:
            return along(value, axis) / maps[axis].stretch
        drifts = [along(each.physical, axis) * physical_derivative(value, each.axis) for each in maps.values()]
        return along(value, axis) - sp.Add(*drifts)

    @functools.cache
    def mapped(node: Expr) -> Expr:
        if isinstance(node, Coordinate) and node.axis in maps:
            return maps[node.axis].physical
        if isinstance(node, Jet):
            axes = [axis for axis, order in enumerate(node.orders) for _ in range(order)]
            value = envelope(maps, node.unknown) * Jet.of(node.unknown, (0,) * len(node.orders))
            return functools.reduce(physical_derivative, axes, value)
        if not node.args:
            return node
        _refuse_if_it_cannot_move(node, maps, free_axes)
        if isinstance(node, Positive | Delta) and (switch := _switch(node, maps)) is not None:
            return switch
        first, *rest = map(mapped, node.args)
        if isinstance(node, Integrated) and node.axes[0] in maps:
            return Integrated(first * maps[node.axes[0]].stretch, *rest)
        if isinstance(node, Derived) and int(rest[0]) in maps:
            return Derived(first, *rest) / maps[int(rest[0])].stretch
        return node.func(first, *rest)

    return mapped(expression) if maps else expression


def envelope(maps: Mapping[int, Map], unknown: int) -> Expr:
    """A field over the one that is solved for in its place."""
    return sp.Mul(*(each.gap ** each.decay.get(unknown, 0) for each in maps.values() if isinstance(each, Unbounded)))


def moves_along(maps: Mapping[int, Map], axes: set[int], free_axes: Callable[[Expr], set[int]]) -> set[int]:
    """The mapped axes whose ranges change along any of `axes`."""
    return {axis for axis, each in maps.items() if (free_axes(each.physical) - {axis}) & axes}


def _is_zero(jet: Jet, own_axes: set[int]) -> bool:
    return any(order and axis not in own_axes for axis, order in enumerate(jet.orders))


def _switch(node: Expr, maps: Mapping[int, Map]) -> Expr | None:
    """A step or a point load at x = c, as one at a value of η, so that it is still seen to be a plane."""
    level = node.args[0]
    coordinate, *others = level.free_symbols or [None]
    if others or not isinstance(coordinate, Coordinate) or find(Held, level):
        return None
    unbounded, slope = maps.get(coordinate.axis), partial(level, coordinate)
    if not isinstance(unbounded, Unbounded) or not slope.is_Number or slope == 0 or find(Positive, level):
        return None
    place = -constant(level.xreplace({coordinate: sp.S.Zero})) / float(slope)
    eta = number(float(unbounded.to_box(np.array(place))))
    if isinstance(node, Positive):
        return Positive(sp.sign(slope) * (coordinate - eta))
    return Delta(coordinate - eta) / (abs(slope) * unbounded.stretch.xreplace({coordinate: eta}))


def _refuse_if_it_cannot_move(node: Expr, maps: Mapping[int, Map], free_axes: Callable[[Expr], set[int]]) -> None:
    if isinstance(node, Derived | Delta) and any(isinstance(each, Moving) for each in maps.values()):
        raise InputError("interfaces and point loads cannot be combined with a range that moves. Smooth them.")
    is_held = isinstance(node, Held) and not isinstance(node, Extreme)
    if is_held and moves_along(maps, set(node.axes), free_axes) & free_axes(node):
        raise InputError(
            "the range moves, so a fixed point need not be in it at other times. Hold or integrate over the moving "
            "coordinate first, as in integral(value(T, x = 0), t)."
        )
