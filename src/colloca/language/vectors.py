"""Values with one component for each of a vector coordinate's, held as one expression however many there are."""

from dataclasses import dataclass

import sympy as sp

from colloca.language.nodes import Each, Expr, Total, bound, walk


@dataclass(frozen=True)
class Vector:
    """A vector coordinate. Its components are coordinates of their own too: x1, x2 and so on."""

    name: str
    axes: range


class Spread(tuple[Expr, range]):
    """A vector as the expression for its components, and their axes."""

    @classmethod
    def of(cls, expression: Expr, axes: range) -> "Spread":
        return cls((sp.S(expression), axes))

    def at(self, axis: int) -> Expr:
        expression = self[0]
        nodes = list(walk(expression, stop=Total))
        kept = {node: node for node in nodes if isinstance(node, Total)}
        return expression.xreplace(kept | {node: node.at(axis) for node in nodes if isinstance(node, Each)})

    def expanded(self) -> tuple[Expr, ...]:
        bound(self[:1], len(self[1]))
        return tuple(map(self.at, self[1]))


def varies(expression: Expr) -> bool:
    """Whether it differs from component to component."""
    return any(isinstance(node, Each) for node in walk(expression, stop=Total))


def summed_over(expression: Expr, count: int) -> Expr:
    """The sum over the components, with whatever they share kept outside it."""
    expression = sp.S(expression)
    if not varies(expression):
        return count * expression
    if expression.is_Add:
        return sp.Add(*(summed_over(term, count) for term in expression.args))
    factors = sp.Mul.make_args(expression)
    shared, own = ([factor for factor in factors if varies(factor) == wanted] for wanted in (False, True))
    return sp.Mul(*shared) * Total(sp.Mul(*own), count)


def shared_parts(expression: Expr) -> list[Expr]:
    """The largest parts of a component's expression that are the same for all, other than numbers."""
    if not varies(expression):
        return [] if expression.is_number else [expression]
    return list(dict.fromkeys(part for argument in expression.args for part in shared_parts(argument)))
