"""Values with one component for each of a vector coordinate's, held as one expression however many there are."""

from dataclasses import dataclass

import sympy as sp

from colloca.language.nodes import Coordinate, Expr, Jet, Normal, Orders, bound, raised_orders, walk


@dataclass(frozen=True)
class Vector:
    """A vector coordinate. Its components are coordinates of their own too: x1, x2 and so on."""

    name: str
    axes: range


class Each:
    """Marks a leaf with one value for each component of a vector coordinate. Its name ends with their axes."""

    name: str

    @property
    def axes(self) -> range:
        return range(*map(int, self.name.split(":")[-2:]))

    @property
    def place(self) -> slice:
        return slice(self.axes.start, self.axes.stop)

    def at(self, axis: int) -> Expr:
        """The value for one component."""
        raise NotImplementedError


class EachCoordinate(Each, Coordinate):
    @classmethod
    def over(cls, axes: range) -> Expr:
        return cls(f"EachCoordinate:{axes.start}:{axes.stop}")

    def at(self, axis: int) -> Expr:
        return Coordinate.of(axis)


class EachNormal(Each, Normal):
    @classmethod
    def over(cls, axes: range) -> Expr:
        return cls(f"EachNormal:{axes.start}:{axes.stop}")

    def at(self, axis: int) -> Expr:
        return Normal.of(axis)


class Unit(Each, sp.Symbol):
    """1 for one component, and 0 for the others."""

    @classmethod
    def over(cls, axes: range, axis: int) -> Expr:
        return cls(f"Unit:{axis}:{axes.start}:{axes.stop}")

    @property
    def axis(self) -> int:
        return int(self.name.split(":")[1])

    def at(self, axis: int) -> Expr:
        return sp.Integer(axis == self.axis)


class EachJet(Each, Jet):
    """A jet's derivative of some order along each component. Its own `orders` are the first component's."""

    @classmethod
    def over(cls, axes: range, base: Jet, order: int) -> Expr:
        return cls(f"{base.name}:{order}:{axes.start}:{axes.stop}")

    @property
    def base(self) -> Jet:
        return Jet(self.name.rsplit(":", 3)[0])

    @property
    def order(self) -> int:
        return int(self.name.rsplit(":", 3)[1])

    @property
    def orders(self) -> Orders:
        return self.at(self.axes.start).orders

    def every(self) -> list[Orders]:
        """The orders of each component."""
        base, order = self.base.orders, self.order
        return [raised_orders(base, axis, order) for axis in self.axes]

    def raised(self, axis: int) -> Jet:
        return EachJet.over(self.axes, self.base.raised(axis), self.order)

    def at(self, axis: int) -> Expr:
        return Jet.of(self.unknown, raised_orders(self.base.orders, axis, self.order))


class Total(sp.Function):
    """Total(e, count) is e's sum over that many components."""


class Spread(tuple[Expr, range]):
    """A vector as the expression for its components, and their axes."""

    @classmethod
    def of(cls, expression: Expr, axes: range) -> "Spread":
        return cls((sp.S(expression), axes))

    @property
    def component(self) -> Expr:
        return self[0]

    @property
    def axes(self) -> range:
        return self[1]

    def at(self, axis: int) -> Expr:
        """One component. A sum over the components stays as it is."""
        nodes = list(walk(self.component, stop=Total))
        sums = {node: node for node in nodes if isinstance(node, Total)}
        return self.component.xreplace(sums | {node: node.at(axis) for node in nodes if isinstance(node, Each)})

    def expanded(self) -> tuple[Expr, ...]:
        bound([self.component], {}, len(self.axes))
        return tuple(map(self.at, self.axes))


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
    shared = [factor for factor in factors if not varies(factor)]
    own = [factor for factor in factors if varies(factor)]
    return sp.Mul(*shared) * Total(sp.Mul(*own), count)


def shared_parts(expression: Expr) -> list[Expr]:
    """The largest parts of a component's expression that are the same for all, other than numbers."""
    if not varies(expression):
        return [] if expression.is_number else [expression]
    return list(dict.fromkeys(part for argument in expression.args for part in shared_parts(argument)))
