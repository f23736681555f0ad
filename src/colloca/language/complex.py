"""Complex expressions as pairs of real ones. Everything after the language works with real numbers only."""

import functools
from collections.abc import Callable

import sympy as sp

from colloca.errors import InputError
from colloca.language.nodes import Derived, Exp, Expr, Held, Where
from colloca.language.vectors import Total, summed_over

Pair = tuple[Expr, Expr]


def split(expression: Expr) -> Pair:
    """The real and the imaginary part."""

    @functools.cache
    def parts(node: Expr) -> Pair:
        if not node.has(sp.I):
            return node, sp.S.Zero
        if node == sp.I:
            return sp.S.Zero, sp.S.One
        if node.is_Add:
            real, imaginary = zip(*map(parts, node.args))
            return sp.Add(*real), sp.Add(*imaginary)
        if node.is_Mul:
            return functools.reduce(_times, map(parts, node.args))
        if isinstance(node, Total):
            real, imaginary = (summed_over(part, node.args[1]) for part in parts(node.args[0]))
            return real, imaginary
        if isinstance(node, Held | Derived):
            real, imaginary = (type(node)(part, *node.args[1:]) for part in parts(node.args[0]))
            return real, imaginary
        if isinstance(node, Where):
            real, imaginary = (Where(node.args[0], *branches) for branches in zip(*map(parts, node.args[1:])))
            return real, imaginary
        a, b = parts(node.args[0])
        if node.is_Pow and node.exp.is_Integer:
            base = (a, b) if node.exp > 0 else _reciprocal(a, b)
            return functools.reduce(_times, [base] * abs(int(node.exp)))
        if node.is_Pow:  # z^w = exp(w·log z)
            return _exp(*_times(parts(node.exp), _log(a, b)))
        if node.func not in _FUNCTIONS:
            raise InputError("a complex value stands where a real one is needed. Apply re, im or abs to it first.")
        return _FUNCTIONS[node.func](a, b)

    return parts(expression)


def _times(left: Pair, right: Pair) -> Pair:
    return left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]


def _exp(a: Expr, b: Expr) -> Pair:
    return Exp(a) * sp.cos(b), Exp(a) * sp.sin(b)


def _log(a: Expr, b: Expr) -> Pair:
    return sp.log(a**2 + b**2) / 2, sp.atan2(b, a, evaluate=False)


def _reciprocal(a: Expr, b: Expr) -> Pair:
    return a / (a**2 + b**2), -b / (a**2 + b**2)


# The parts of f(a + ib).
_FUNCTIONS: dict[type, Callable[[Expr, Expr], Pair]] = {
    Exp: _exp,
    sp.log: _log,
    sp.sin: lambda a, b: (sp.sin(a) * sp.cosh(b), sp.cos(a) * sp.sinh(b)),
    sp.cos: lambda a, b: (sp.cos(a) * sp.cosh(b), -sp.sin(a) * sp.sinh(b)),
    sp.sinh: lambda a, b: (sp.sinh(a) * sp.cos(b), sp.cosh(a) * sp.sin(b)),
    sp.cosh: lambda a, b: (sp.cosh(a) * sp.cos(b), sp.sinh(a) * sp.sin(b)),
}


def real_parts(expression: Expr) -> list[Expr]:
    """The real part, and the imaginary one if there is any."""
    return list(split(expression)) if expression.has(sp.I) else [expression]


def conjugate(expression: Expr) -> Expr:
    real, imaginary = split(expression)
    return real - sp.I * imaginary
