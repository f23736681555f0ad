"""Expressions to numbers, by walking the tree. No source code is generated."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from colloca.arrays import Array, product, total
from colloca.errors import InputError
from colloca.language.nodes import Coordinate, Expr, Held, Normal, Supplied
from colloca.language.vectors import Total, Unit

_RENAMED = {"Magnitude": "abs", "Larger": "maximum", "Pow": "power"}
_RECIPROCALS = {"sech": "cosh", "cot": "tan"}  # SymPy rewrites tan(pi/2 - x) to the latter
_MAX_PRODUCT = 6  # factors, up to which multiplying is many times faster than a power
_MAX_EXACT = 2**20

Operation = Callable[[list[Array]], Array]  # from the values of a node's arguments to its own


def evaluate(node: Expr, known: dict[Expr, Array], xp: ModuleType = np) -> Array:
    """The value of `node`. `known` gives the leaves, and gains every inner node so that none is computed twice.

    Under the keys Coordinate and Normal it may hold all of those, a row each. A value that differs by component has
    the components as its first axis.
    """
    if node not in known:
        if isinstance(node, Coordinate | Normal):
            known[node] = known[Normal if isinstance(node, Normal) else Coordinate][node.place]
        else:
            known[node] = _operation(node, xp)([evaluate(argument, known, xp) for argument in node.args])
    return known[node]


def _operation(node: Expr, xp: ModuleType) -> Operation:
    if node.is_Add:
        return total
    if node.is_Mul:
        return product
    if isinstance(node, Unit):
        return lambda _: 1.0 * (np.array(node.axes) == node.axis)[:, None]
    if isinstance(node, Total):
        return lambda arguments: arguments[0].sum(axis=0)
    if not node.args:
        value = np.float64(node if node.is_extended_real else math.nan)
        return lambda _: value
    if node.is_Pow and node.exp.is_Integer and 0 < (count := abs(int(node.exp))) <= _MAX_PRODUCT:
        if int(node.exp) > 0:
            return lambda arguments: product(arguments[:1] * count)
        return lambda arguments: 1 / product(arguments[:1] * count)
    if isinstance(node, Supplied):
        return lambda arguments: type(node).call(node.orders, *arguments)
    name = type(node).__name__
    if name == "Positive":
        return lambda arguments: 1.0 * (arguments[0] > 0)
    if name in _RECIPROCALS:
        return lambda arguments: 1 / getattr(xp, _RECIPROCALS[name])(*arguments)
    function = getattr(_special(xp) if name in ("erf", "erfc") else xp, _RENAMED.get(name, name.lower()))
    return lambda arguments: function(*arguments)


def _special(xp: ModuleType) -> Any:
    """The special functions that go with an array module, imported only for the problems that need them."""
    import importlib

    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


def constant(expression: Expr) -> float:
    """The value of an expression that must be a finite number."""
    if isinstance(expression, tuple) or expression.free_symbols or expression.has(sp.I, Held):
        raise InputError("this must be a real constant. Use only numbers and definitions of numbers.")
    with np.errstate(all="ignore"):
        value = float(evaluate(expression, {}))
    if not math.isfinite(value):
        raise InputError("this is not a finite real number. Look for a division by zero, an overflow or a bad root.")
    return value


def number(value: float) -> Expr:
    """Small whole numbers stay exact, so that u^2 is a square and not a power with a logarithm in its derivative."""
    return sp.Integer(int(value)) if value == int(value) and abs(value) <= _MAX_EXACT else sp.Float(value)
