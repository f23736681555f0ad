"""What `minimize` names, as a sum of squares."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy as sp

from colloca.errors import InputError
from colloca.language.nodes import Expr, Held, Jet, Magnitude, Where, find


@dataclass(frozen=True)
class Cost:
    """The sum of weight * residual^2 over the nodes of some integrals and held values."""

    weight: Expr = sp.S.One
    residual: Expr = sp.S.One
    over: tuple[Held, ...] = ()  # from the outermost in


def squares(expression: Expr, outer: Cost = Cost()) -> Iterator[Cost]:
    """The squares in an expression, each times the `outer` weight and under its integrals. Constants are left out."""
    if not find(Jet, expression):
        return
    factors = sp.Mul.make_args(expression)
    varying = [factor for factor in factors if find(Jet, factor)]
    known = sp.Mul(*(factor for factor in factors if factor not in varying))
    outer = replace(outer, weight=outer.weight * known)
    first = varying[0]
    if all(factor.is_Pow and factor.exp.is_even for factor in varying):
        yield replace(outer, residual=sp.Mul(*map(_root, varying)))
    elif len(varying) == 1 and first.is_Add:
        for term in first.args:
            yield from squares(term, outer)
    elif len(varying) == 1 and isinstance(first, Held):
        yield from squares(first.args[0], replace(outer, over=(*outer.over, first)))
    elif len(varying) == 1 and isinstance(first, Where) and not find(Jet, first.args[0]):
        for test, branch in zip((first.args[0], 1 - first.args[0]), first.args[1:]):
            yield from squares(test * branch, outer)
    else:
        raise InputError(
            "it must be a weighted sum or integral of squares, such as integral((u - target)^2 + 0.01*f^2)."
        )


def _root(power: Expr) -> Expr:
    """e^n from e^2n or |e|^2n."""
    base = power.base.args[0] if isinstance(power.base, Magnitude) else power.base
    return base ** (power.exp / 2)
