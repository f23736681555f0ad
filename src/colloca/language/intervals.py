"""Bounds on an expression over many boxes at once, by interval arithmetic.

Each node's range is bounded from the ranges of its arguments: the natural interval extension. The bounds are exact
where each leaf occurs once, and otherwise too wide by an amount that shrinks with the box. Rounding is not directed.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp

from colloca.arrays import Array
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Exp, Expr, Larger, Magnitude, Positive, Supplied, Where, walk


class Interval(NamedTuple):
    """Lower and upper bounds: numbers, or arrays with an entry for each box."""

    low: Array
    high: Array


UNKNOWN = Interval(-math.inf, math.inf)


def enclose(node: Expr, known: dict[Expr, Interval]) -> Interval:
    """Bounds on `node`. `known` gives the leaves, and gains every inner node so that none is bounded twice.

    A leaf that is not given, and a node without a rule, are `UNKNOWN`. Overflow is expected, so call it under
    `np.errstate(all="ignore")`.
    """
    bounds = known.get(node)
    if bounds is None:
        bounds = known[node] = _enclosed(node, known)
    return bounds


def _enclosed(node: Expr, known: dict[Expr, Interval]) -> Interval:
    if node.is_Number or node.is_NumberSymbol:
        value = np.float64(node)
        return Interval(value, value)
    if not has_rule(node):
        return UNKNOWN
    if node.is_Pow and node.exp.is_Number:
        return _power(enclose(node.base, known), float(node.exp))
    arguments = [enclose(argument, known) for argument in node.args]
    if isinstance(node, Supplied):
        return _supplied(node, arguments)
    return RULES[type(node)](*arguments)


def has_rule(node: Expr) -> bool:
    """Whether bounds on the node follow from bounds on its arguments."""
    if isinstance(node, Supplied):
        return getattr(type(node), "enclosure", None) is not None
    return type(node) in RULES


def is_exact(expression: Expr) -> bool:
    """Whether the bounds are attained: they are when no leaf occurs twice, and nothing jumps or is supplied."""
    for node in walk(expression):
        if isinstance(node, Supplied | Positive | sp.atan2):
            return False
        if sum(len(argument.free_symbols) for argument in node.args) > len(node.free_symbols):
            return False
    return True


def magnitude(x: Interval) -> Interval:
    """|x|."""
    nearest = np.maximum(np.maximum(x.low, -x.high), 0.0)
    return Interval(nearest, np.maximum(-x.low, x.high))


def _sum(*terms: Interval) -> Interval:
    low, high = terms[0]
    for term in terms[1:]:
        low = low + term.low
        high = high + term.high
    return Interval(low, high)


def _times(x: Interval, y: Interval) -> Interval:
    if isinstance(x.low, float) and x.low == x.high:  # a coefficient, which SymPy puts first
        ends = x.low * y.low, x.low * y.high
        return Interval(*ends) if x.low > 0 else Interval(*ends[::-1])
    return _hull(x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high)


def _hull(*values: Array) -> Interval:
    """The least interval that holds the values. A NaN, from 0·∞, is passed over."""
    return Interval(functools.reduce(np.fmin, values), functools.reduce(np.fmax, values))


def _reciprocal(x: Interval) -> Interval:
    has_pole = (x.low < 0) & (x.high > 0)
    low = np.where(has_pole | (x.high == 0), -np.inf, np.divide(1.0, x.high))
    high = np.where(has_pole | (x.low == 0), np.inf, np.divide(1.0, x.low))
    return Interval(low, high)


def _power(x: Interval, exponent: float) -> Interval:
    if exponent < 0:
        return _reciprocal(_power(x, -exponent))
    if exponent % 2 == 0:
        x = magnitude(x)
    elif exponent % 1:
        x = Interval(np.maximum(x.low, 0.0), np.maximum(x.high, 0.0))
    return Interval(np.power(x.low, exponent), np.power(x.high, exponent))


def _general_power(base: Interval, exponent: Interval) -> Interval:
    return RULES[Exp](_times(exponent, RULES[sp.log](base)))


def _monotone(function: Callable[[Array], Array], start: float = -math.inf, end: float = math.inf) -> Callable:
    """The rule of a function that only rises, or only falls, on its domain from `start` to `end`."""

    def rule(x: Interval) -> Interval:
        if math.isfinite(start):
            x = Interval(np.clip(x.low, start, end), np.clip(x.high, start, end))
        return _hull(function(x.low), function(x.high))

    return rule


def _passes(x: Interval, phase: float, period: float) -> Array:
    """Whether the interval holds phase + n·period for some whole n."""
    return np.floor((x.high - phase) / period) >= np.ceil((x.low - phase) / period)


def _wave(function: Callable[[Array], Array], crest: float) -> Callable:
    def rule(x: Interval) -> Interval:
        ends = _hull(function(x.low), function(x.high))
        low = np.where(_passes(x, crest + math.pi, math.tau), -1.0, ends.low)
        high = np.where(_passes(x, crest, math.tau), 1.0, ends.high)
        return Interval(low, high)

    return rule


def _tan(x: Interval) -> Interval:
    has_pole = _passes(x, math.pi / 2, math.pi)
    return Interval(np.where(has_pole, -np.inf, np.tan(x.low)), np.where(has_pole, np.inf, np.tan(x.high)))


def _cosh(x: Interval) -> Interval:
    return _monotone(np.cosh)(magnitude(x))


def _atan2(y: Interval, x: Interval) -> Interval:
    """Off the cut along the negative x axis, the angle is extreme at a corner of the box."""
    corners = _hull(*(np.arctan2(rise, run) for rise in y for run in x))
    on_cut = (x.low < 0) & (y.low < 0) & (y.high >= 0)
    return Interval(np.where(on_cut, -math.pi, corners.low), np.where(on_cut, math.pi, corners.high))


def _where(test: Interval, then: Interval, otherwise: Interval) -> Interval:
    always = (test.low > 0) | (test.high < 0)
    never = (test.low == 0) & (test.high == 0)
    low = np.where(always, then.low, np.where(never, otherwise.low, np.fmin(then.low, otherwise.low)))
    high = np.where(always, then.high, np.where(never, otherwise.high, np.fmax(then.high, otherwise.high)))
    return Interval(low, high)


def _supplied(node: Expr, arguments: list[Interval]) -> Interval:
    ends = np.broadcast_arrays(*(end for argument in arguments for end in argument))
    flat = [np.ravel(end).astype(float) for end in ends]
    low, high = type(node).enclosure(flat[::2], flat[1::2])
    return Interval(np.reshape(low, ends[0].shape), np.reshape(high, ends[0].shape))


def _evaluated(function: type) -> Callable[[Array], Array]:
    """A special function on arrays, without importing SciPy before it is needed."""
    argument = sp.Dummy()
    node = function(argument, evaluate=False)
    return lambda values: evaluate(node, {argument: values})


def _product(*factors: Interval) -> Interval:
    return functools.reduce(_times, factors)


def _cot(x: Interval) -> Interval:
    return _tan(Interval(math.pi / 2 - x.high, math.pi / 2 - x.low))


def _sech(x: Interval) -> Interval:
    return _reciprocal(_cosh(x))


def _larger(x: Interval, y: Interval) -> Interval:
    return Interval(np.maximum(x.low, y.low), np.maximum(x.high, y.high))


def _positive(x: Interval) -> Interval:
    return Interval(1.0 * (x.low > 0), 1.0 * (x.high > 0))


RULES: dict[type, Callable[..., Interval]] = {
    sp.Add: _sum,
    sp.Mul: _product,
    sp.Pow: _general_power,
    Exp: _monotone(np.exp),
    sp.exp: _monotone(np.exp),
    sp.log: _monotone(np.log, 0.0),
    sp.sin: _wave(np.sin, math.pi / 2),
    sp.cos: _wave(np.cos, 0.0),
    sp.tan: _tan,
    sp.cot: _cot,
    sp.asin: _monotone(np.arcsin, -1.0, 1.0),
    sp.acos: _monotone(np.arccos, -1.0, 1.0),
    sp.atan: _monotone(np.arctan),
    sp.atan2: _atan2,
    sp.sinh: _monotone(np.sinh),
    sp.cosh: _cosh,
    sp.tanh: _monotone(np.tanh),
    sp.sech: _sech,
    sp.erf: _monotone(_evaluated(sp.erf)),
    sp.erfc: _monotone(_evaluated(sp.erfc)),
    Magnitude: magnitude,
    Larger: _larger,
    Positive: _positive,
    Where: _where,
}
