"""The SymPy nodes that expressions are made of, beyond arithmetic and the elementary functions.

SymPy's own Abs, Max and Piecewise reason about complex values and simplify as they are built, which is slow and
can change the meaning. These do nothing but hold their arguments.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import sympy as sp

from colloca.errors import InputError

MAX_NODES = 200_000

Expr: TypeAlias = Any
Orders: TypeAlias = tuple[int, ...]


class Jet(sp.Symbol):
    """An unknown, or one of its derivatives. Its name holds the unknown's index and the order in each coordinate."""

    @classmethod
    def of(cls, unknown: int, orders: Orders) -> "Jet":
        return cls(":".join(map(str, (unknown, *orders))))

    @property
    def unknown(self) -> int:
        return int(self.name.split(":")[0])

    @property
    def orders(self) -> Orders:
        return tuple(map(int, self.name.split(":")[1:]))

    def raised(self, axis: int) -> "Jet":
        """Its derivative along an axis."""
        return Jet.of(self.unknown, raised_orders(self.orders, axis))


def raised_orders(orders: Orders, axis: int, count: int = 1) -> Orders:
    return (*orders[:axis], orders[axis] + count, *orders[axis + 1 :])


class _OnAxis(sp.Symbol):
    @classmethod
    def of(cls, axis: int) -> Any:
        return cls(f"{cls.__name__}:{axis}")

    @property
    def axis(self) -> int:
        return int(self.name.split(":")[1])

    @property
    def axes(self) -> Sequence[int]:
        return (self.axis,)

    @property
    def place(self) -> int | slice:
        """Its column or columns in an array of points."""
        return self.axis


class Coordinate(_OnAxis):
    """One coordinate of the point."""


class Normal(_OnAxis):
    """One component of the outward unit normal."""


class Positive(sp.Function):
    """1 where the argument is above zero, else 0. Every jump in the language is made of these."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.S.Zero


class Where(sp.Function):
    """The second argument where the first is not zero, else the third."""


class Exp(sp.Function):
    """SymPy's own splits exp(900.5*(x - 1)) into a factor that underflows and one that overflows."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self


class Magnitude(sp.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sign(self.args[0])


class Larger(sp.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        first = Positive(self.args[0] - self.args[1])
        return first if argindex == 1 else 1 - first


class Held(sp.Function):
    """Held(e, axis, value) is e with one coordinate held at a value."""

    @property
    def axes(self) -> tuple[int, ...]:
        """Those that it no longer depends on."""
        return (int(self.args[1]),)


class Integrated(Held):
    """Integrated(e, axis) is e's integral over one coordinate's range: a sum of values held along it."""


class Summed(Held):
    """Summed(e) is e's integral over a shape or a part of its outline. Subclasses made by `summed` carry the rule."""

    over: tuple[int, ...]
    rule: Callable[..., tuple[Any, Any, Any]]  # from a random generator to nodes, their weights and their normals
    on_outline: bool
    part: str | None = None  # the name given to integral(e, name)

    @property
    def axes(self) -> tuple[int, ...]:
        return self.over


def summed(over: tuple[int, ...], rule: Callable[..., Any], on_outline: bool) -> Any:
    return type("Summed", (Summed,), {"over": over, "rule": staticmethod(rule), "on_outline": on_outline})


def on_part(integral: Summed, part: str) -> Summed:
    """The same integral, marked with the name of the part of the boundary that it runs over."""
    return type("Summed", (type(integral),), {"part": part})(*integral.args)


class Extreme(Held):
    """Extreme(e) is e's maximum or minimum. Subclasses made by `extreme` say which, and where."""

    over: tuple[int, ...]  # every axis but the parameters'
    sign: int  # 1 for the maximum, -1 for the minimum
    part: str | None  # of the boundary; None for the whole domain

    @property
    def axes(self) -> tuple[int, ...]:
        return self.over


@functools.cache
def extreme(over: tuple[int, ...], sign: int, part: str | None) -> Any:
    return type("Extreme", (Extreme,), {"over": over, "sign": sign, "part": part})


class Shifted(Held):
    """Shifted(e, distance) is e that far along the normal: on one side of an interface."""

    @property
    def axes(self) -> tuple[int, ...]:
        return ()


class Derived(sp.Function):
    """Derived(e, axis) is the derivative of an e that jumps: its slope on either side, and a spike at the jump."""


class Delta(sp.Function):
    """Dirac's."""


class Supplied(sp.Function):
    """A function of the coordinates that the caller supplies. Subclasses made by `supplied` carry it."""

    call: Callable[..., Any]
    orders: Orders

    def fdiff(self, argindex: int = 1) -> Expr:
        orders = raised_orders(self.orders, argindex - 1)
        return supplied(type(self).__name__, type(self).call, orders)(*self.args)


def supplied(name: str, call: Callable[..., Any], orders: Orders, **more: Any) -> Any:
    """A node type whose values are `call(orders, *arguments)`."""
    return type(name, (Supplied,), {"call": staticmethod(call), "orders": orders, **more})


def sign(argument: Expr) -> Expr:
    return Positive(argument) - Positive(-argument)


def bound(expressions: Sequence[Expr], sizes: dict[Expr, int], factor: int = 1) -> None:
    """Refuse expressions that are too large to be written out `factor` times. `sizes` keeps what has been counted."""

    def size(node: Expr) -> int:
        if node not in sizes:
            sizes[node] = 1 + sum(map(size, node.args))
        return sizes[node]

    if factor * sum(map(size, expressions)) > MAX_NODES:
        raise InputError(f"written out, this has more than {MAX_NODES} terms. Simplify the definitions.")


def walk(*expressions: Expr, stop: type | tuple[type, ...] = ()) -> Iterator[Expr]:
    """Every distinct node, once, without entering nodes of the `stop` types."""
    seen, stack = set(), list(expressions)
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            yield node
            if not isinstance(node, stop):
                stack.extend(node.args)


def free_normals(*expressions: Expr) -> bool:
    """Whether they use the normal, other than under an integral or extreme over an outline, which brings its own."""
    nodes = list(walk(*expressions, stop=(Summed, Extreme)))
    inner = [node.args[0] for node in nodes if isinstance(node, Summed) and not node.on_outline]
    inner += [node.args[0] for node in nodes if isinstance(node, Extreme) and node.part is None]
    return any(isinstance(node, Normal) for node in nodes) or (bool(inner) and free_normals(*inner))


def find(kind: type | tuple[type, ...], *expressions: Expr) -> list[Expr]:
    return [node for node in walk(*expressions) if isinstance(node, kind)]
