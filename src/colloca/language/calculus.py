"""Derivatives of expressions: by a coordinate, by a jet, and the vector operators."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import sympy as sp

from colloca.errors import InputError
from colloca.language.nodes import Coordinate, Delta, Derived, Expr, Held, Jet, Positive, Where, find

MAX_ORDER = 8

# A scalar expression, or a tuple of values: a vector, or the rows of a tensor.
Value: TypeAlias = Any


def _derive(expression: Expr, of_leaf: Callable[[Expr], Expr]) -> Expr:
    @functools.cache
    def derive(node: Expr) -> Expr:
        if isinstance(node, Positive):
            return sp.S.Zero
        if not node.args or isinstance(node, Held | Derived | Delta):
            return sp.sympify(of_leaf(node), strict=True)
        if isinstance(node, Where):
            then, otherwise = map(derive, node.args[1:])
            return then if then == otherwise else Where(node.args[0], then, otherwise)
        inner = [(place, derive(argument)) for place, argument in enumerate(node.args)]
        return sp.Add(*(_outer(node, place) * change for place, change in inner if change != 0))

    return derive(expression)


def _outer(node: Expr, place: int) -> Expr:
    if node.is_Add:
        return sp.S.One
    if node.is_Mul:
        return sp.Mul(*node.args[:place], *node.args[place + 1 :])
    if node.is_Pow:
        return node * sp.log(node.base) if place else node.exp * node.base ** (node.exp - 1)
    return node.fdiff(place + 1)


def partial(expression: Expr, leaf: Expr) -> Expr:
    """The derivative by one jet or held value, with all the others fixed."""
    return _derive(expression, lambda node: int(node == leaf))


def jumps(expression: Expr, axis: int) -> bool:
    """Whether the expression can jump as the point moves along `axis`."""
    moving = find((Jet, Coordinate), *find(Positive, expression))
    return any(isinstance(leaf, Jet) or leaf.axis == axis for leaf in moving)


def regular(expression: Expr) -> Expr:
    """The expression away from interfaces and point loads."""
    if not find((Derived, Delta), expression):
        return expression
    if isinstance(expression, Delta):
        return sp.S.Zero
    parts = [regular(part) for part in expression.args]
    return diff(parts[0], int(parts[1]), piecewise=True) if isinstance(expression, Derived) else expression.func(*parts)


def diff(expression: Expr, axis: int, piecewise: bool = False) -> Expr:
    """The total derivative along a coordinate. `piecewise` vouches that the expression itself has no jump."""
    if find(Delta, expression):
        raise InputError("delta has no derivative here. For a point moment, make the bending moment an unknown.")
    if not piecewise and (jumps(expression, axis) or find(Derived, expression)):
        if find(Jet, *find(Positive, expression)):
            raise InputError(
                "this differentiates a quantity that jumps where an unknown passes a value, which makes a free "
                "boundary. Smooth the jump, for example with tanh."
            )
        return Derived(expression, axis)

    def of_leaf(node: Expr) -> Expr:
        if isinstance(node, Jet):
            if sum(node.orders) == MAX_ORDER:
                raise InputError(f"derivatives go up to order {MAX_ORDER}. Name a lower one as a further unknown.")
            return Jet.of(node.unknown, tuple(order + (place == axis) for place, order in enumerate(node.orders)))
        if isinstance(node, Held):
            inner = 0 if axis in node.axes else diff(node.args[0], axis)
            return 0 if inner == 0 else type(node)(inner, *node.args[1:])
        return int(node == Coordinate.of(axis))

    return _derive(expression, of_leaf)


def componentwise(function: Callable[..., Expr], *values: Value) -> Value:
    """Apply a scalar function to every component, repeating scalars."""
    lengths = {len(value) for value in values if isinstance(value, tuple)}
    if not lengths:
        return function(*values)
    if len(lengths) > 1:
        raise InputError(f"vectors of lengths {min(lengths)} and {max(lengths)} cannot be combined. Make them equal.")
    columns = [value if isinstance(value, tuple) else (value,) * max(lengths) for value in values]
    return tuple(componentwise(function, *row) for row in zip(*columns))


def components(value: Value) -> list[Expr]:
    return [leaf for part in value for leaf in components(part)] if isinstance(value, tuple) else [value]


def dot(left: Value, right: Value) -> Value:
    """Contract the last index of `left` with the first of `right`."""
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        raise InputError("dot needs two vectors, such as dot([a, b], grad(u)). Multiply scalars with '*'.")
    if isinstance(left[0], tuple):
        return tuple(dot(row, right) for row in left)
    return componentwise(sp.Add, *componentwise(sp.Mul, left, right))
