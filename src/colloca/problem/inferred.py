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


def bounds(entry: Inferred, reader: Reader) -> list[float | None]:
    return [None if end is None else constant(reader.expression(end)) for end in (entry.min, entry.max)]


def transform(name: str, entry: Inferred, reader: Reader, control: bool) -> Callable[[Expr], Expr]:
    low, high = bounds(entry, reader)
    guess: Value = reader.expression(entry.guess)
    own = set(reader.scope.axes(reader.scope.owners.index(name)))
    if isinstance(guess, tuple) or find((Jet, Held), guess) or reader.scope.free_axes(guess) - own:
        raise InputError("the guess must be a number or, for a field, an expression of its own coordinates.")
    if low is not None and high is not None and not low < high:
        raise InputError(f"min is {low:g} and max is {high:g}. Make min the smaller.")
    if guess.is_number and not (-math.inf if low is None else low) <= guess <= (math.inf if high is None else high):
        raise InputError(f"the guess, {float(guess):g}, is outside the bounds. Move it between them.")
    guess = regular(guess)
    if control and own:  # it often rests on a bound, which the forms below never reach, so the cost keeps it inside
        return lambda raw: guess + raw
    if low is not None and high is not None:
        share = (guess - low) / (high - low)
        share = {0.0: 0.05, 1.0: 0.95}.get(float(share), share) if share.is_number else share
        return lambda raw: low + (high - low) / (1 + (1 / share - 1) * Exp(-raw))
    if (end := low if high is None else high) is not None:
        gap = (
            guess - end
            if (guess - end).is_zero is not True
            else number((abs(end) or 1.0) * (1 if high is None else -1))
        )
        return lambda raw: end + gap * Exp(raw)
    if own:
        return lambda raw: guess + raw
    size = abs(float(guess)) or 1.0
    return lambda raw: size * sp.sinh(raw + math.asinh(float(guess) / size))
