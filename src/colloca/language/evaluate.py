"""Expressions to numbers, by walking the tree. No source code is generated."""

import math
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp

from colloca.arrays import Array, product, total
from colloca.errors import InputError
from colloca.language.nodes import Coordinate, Expr, Held, Normal, Supplied
from colloca.language.vectors import Total, Unit

_RENAMED = {"Magnitude": "abs", "Larger": "maximum", "Where": "where"}


def evaluate(node: Expr, known: dict[Expr, Array], xp: ModuleType = np) -> Array:
    """The value of `node`. `known` gives the leaves, and gains every inner node so that none is computed twice.

    Under the keys Coordinate and Normal it may hold all of those, a row each. A value that differs by component has
    the components as its first axis.
    """
    if node not in known:
        if isinstance(node, Coordinate | Normal):
            known[node] = known[Normal if isinstance(node, Normal) else Coordinate][node.place]
        else:
            known[node] = _apply(node, [evaluate(argument, known, xp) for argument in node.args], xp)
    return known[node]


def _apply(node: Expr, arguments: list[Array], xp: ModuleType) -> Array:
    if isinstance(node, Unit):
        return 1.0 * (np.array(node.axes) == node.axis)[:, None]
    if isinstance(node, Total):
        return arguments[0].sum(axis=0)
    if not arguments:
        return np.float64(node if node.is_extended_real else math.nan)
    if node.is_Add:
        return total(arguments)
    if node.is_Mul:
        return product(arguments)
    if node.is_Pow:
        base, exponent = arguments
        if node.exp.is_Integer and 0 < abs(int(node.exp)) <= 6:  # many times faster than pow
            power = product([base] * abs(int(node.exp)))
            return power if int(node.exp) > 0 else 1 / power
        return xp.power(base, exponent)
    if isinstance(node, Supplied):
        return type(node).call(node.orders, *arguments)
    name = type(node).__name__
    if name == "Positive":
        return 1.0 * (arguments[0] > 0)
    if name == "sech":
        return 1 / xp.cosh(*arguments)
    if name == "cot":  # SymPy rewrites tan(pi/2 - x) to this
        return 1 / xp.tan(*arguments)
    if name in ("erf", "erfc"):
        return getattr(_special(xp), name)(*arguments)
    return getattr(xp, _RENAMED.get(name, name.lower()))(*arguments)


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
    return sp.Integer(int(value)) if value == int(value) and abs(value) <= 2**20 else sp.Float(value)
