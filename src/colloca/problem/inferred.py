"""Inferred quantities, as expressions of the raw unknowns that the networks give.

A raw unknown is 0 at the guess, and a step of 1 in it is a moderate change wherever it stands. So bounds hold by
construction, and a constant can move by orders of magnitude in a few steps.
"""

import math
from collections.abc import Callable

import sympy as sp

from colloca.errors import InputError
from colloca.language.calculus import Value, regular
from colloca.language.evaluate import constant, number
from colloca.language.expressions import Reader
from colloca.language.nodes import Exp, Expr, Held, Jet, find
from colloca.problem.schema import Inferred

Transform = Callable[[Expr], Expr]

_OFF_BOUND = 0.05  # of the way between two bounds, for a guess that lies on one of them


def bounds(entry: Inferred, reader: Reader) -> list[float | None]:
    return [None if end is None else constant(reader.expression(end)) for end in (entry.min, entry.max)]


def check_bounds(guess: float | None, low: float | None, high: float | None) -> None:
    if low is not None and high is not None and not low < high:
        raise InputError(f"min is {low:g} and max is {high:g}. Make min the smaller.")
    if guess is not None and not (-math.inf if low is None else low) <= guess <= (math.inf if high is None else high):
        raise InputError(f"the guess, {guess:g}, is outside the bounds. Move it between them.")


def transform(name: str, entry: Inferred, reader: Reader, control: bool) -> Transform:
    """The quantity as a function of its raw unknown. `control` says that it minimises a cost."""
    low, high = bounds(entry, reader)
    scope = reader.scope
    own_axes = set(scope.axes(scope.owners.index(name)))
    guess: Value = reader.expression(entry.guess)
    if isinstance(guess, tuple) or find((Jet, Held), guess) or scope.free_axes(guess) - own_axes:
        raise InputError("the guess must be a number or, for a field, an expression of its own coordinates.")
    check_bounds(float(guess) if guess.is_number else None, low, high)
    guess = regular(guess)
    # A control often rests on a bound, which the bounded forms never reach, so the cost keeps it inside instead.
    if own_axes and (control or (low is None and high is None)):
        return lambda raw: guess + raw
    if low is not None and high is not None:
        return _logistic(guess, low, high)
    if low is not None:
        return _exponential(guess, low, 1)
    if high is not None:
        return _exponential(guess, high, -1)
    return _hyperbolic(float(guess))


def _logistic(guess: Expr, low: float, high: float) -> Transform:
    """low + (high − low)/(1 + (1/p − 1)·exp(−raw)), where p is the guess's share of the way from low to high."""
    share = (guess - low) / (high - low)
    if share.is_number:
        share = {0.0: _OFF_BOUND, 1.0: 1 - _OFF_BOUND}.get(float(share), share)
    return lambda raw: low + (high - low) / (1 + (1 / share - 1) * Exp(-raw))


def _exponential(guess: Expr, bound: float, direction: int) -> Transform:
    """bound + (guess − bound)·exp(raw). A guess on the bound is moved off it, in this direction."""
    distance = guess - bound
    if distance.is_zero:
        distance = number(direction * (abs(bound) or 1.0))
    return lambda raw: bound + distance * Exp(raw)


def _hyperbolic(guess: float) -> Transform:
    """|guess|·sinh(raw ± asinh 1): linear through zero, and exponential far from it."""
    size = abs(guess) or 1.0
    return lambda raw: size * sp.sinh(raw + math.asinh(guess / size))
