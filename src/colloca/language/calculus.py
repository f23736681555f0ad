"""Derivatives of expressions: by a coordinate, by a jet, and the vector operators."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import sympy as sp

from colloca.errors import InputError
from colloca.language.nodes import Coordinate, Delta, Derived, Expr, Extreme, Held, Jet, Positive, Where, find
from colloca.language.vectors import Each, EachCoordinate, EachJet, Spread, Total, Unit, shared_parts, summed_over

MAX_ORDER = 8

# A scalar expression, a Spread, or a tuple of values: a vector, or the rows of a tensor.
Value: TypeAlias = Any


def _derive(expression: Expr, of_leaf: Callable[[Expr], Expr], each: bool = False) -> Expr:
    """With `each`, the result is a vector: the derivative by each component of something."""

    @functools.cache
    def derive(node: Expr) -> Expr:
        if isinstance(node, Positive):
            return sp.S.Zero
        if not node.args or isinstance(node, Held | Derived | Delta):
            return sp.sympify(of_leaf(node), strict=True)
        if isinstance(node, Total):
            return by_component(*node.args) if each else summed_over(derive(node.args[0]), node.args[1])
        if isinstance(node, Where):
            then, otherwise = map(derive, node.args[1:])
            return then if then == otherwise else Where(node.args[0], then, otherwise)
        inner = [(place, derive(argument)) for place, argument in enumerate(node.args)]
        return sp.Add(*(_outer(node, place) * change for place, change in inner if change != 0))

    def by_component(term: Expr, count: int) -> Expr:
        """One component changes its own term, and every term through the parts that they share."""
        parts = {sp.Dummy(): part for part in shared_parts(term)}
        bare = term.xreplace({part: name for name, part in parts.items()})
        shared = [
            summed_over(partial(bare, name).xreplace(parts), count) * derive(part) for name, part in parts.items()
        ]
        return sp.Add(derive(bare).xreplace(parts), *shared)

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
    return _derive(expression, lambda node: int(node == leaf), isinstance(leaf, Each))


def jumps(expression: Expr, axis: int) -> bool:
    """Whether the expression can jump as the point moves along `axis`."""
    moving = find((Jet, Coordinate), *find(Positive, expression))
    return any(isinstance(leaf, Jet) or axis in leaf.axes for leaf in moving)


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
            return _below_limit(node).raised(axis)
        if isinstance(node, EachCoordinate):
            return Unit.over(node.axes, axis) if axis in node.axes else 0
        if isinstance(node, Held):
            inner = 0 if axis in node.axes else diff(node.args[0], axis)
            if inner != 0 and isinstance(node, Extreme):
                raise InputError("a maximum or a minimum cannot be differentiated. Compare two of its values.")
            return 0 if inner == 0 else type(node)(inner, *node.args[1:])
        return int(node == Coordinate.of(axis))

    return _derive(expression, of_leaf)


def diff_each(expression: Expr, axes: range) -> Expr:
    """The derivative along each component of a vector coordinate. Of a vector, that of each component along its own."""
    if find(EachJet, *find(Total, expression)):
        raise InputError(
            "this needs every mixed derivative of an unknown over a vector coordinate, which are too many. Name the "
            "inner sum as a further unknown, as in v = laplace(u)."
        )
    switching = find((Jet, Coordinate), *find(Positive, expression))
    if find((Held, Derived, Delta), expression) or any(isinstance(n, Jet) or n.axis in axes for n in switching):
        raise InputError(
            "a jump, a value(...) or an integral has no derivative along a vector coordinate. Smooth the jump, or "
            "name the quantity as a further unknown."
        )

    def of_leaf(node: Expr) -> Expr:
        if isinstance(node, EachJet):
            return EachJet.over(axes, _below_limit(node).base, node.order + 1)
        if isinstance(node, Jet):
            return EachJet.over(axes, _below_limit(node), 1)
        if isinstance(node, EachCoordinate):
            return 1
        return Unit.over(axes, node.axis) if isinstance(node, Coordinate) and node.axis in axes else 0

    return _derive(expression, of_leaf, each=True)


def along_each(value: Value, axes: range) -> Spread:
    if isinstance(value, tuple) and not isinstance(value, Spread):
        if len(value) != len(axes) or any(isinstance(part, tuple) for part in value):
            raise InputError(f"a scalar is needed here, or a vector with {len(axes)} components.")
        return Spread.of(sp.Add(*(Unit.over(axes, axis) * diff(part, axis) for axis, part in zip(axes, value))), axes)
    return Spread.of(diff_each(value.component if isinstance(value, Spread) else value, axes), axes)


def _below_limit(jet: Expr) -> Expr:
    if sum(jet.orders) == MAX_ORDER:
        raise InputError(f"derivatives go up to order {MAX_ORDER}. Name a lower one as a further unknown.")
    return jet


def componentwise(function: Callable[..., Expr], *values: Value) -> Value:
    """Apply a scalar function to every component, repeating scalars."""
    vectors = [value for value in values if isinstance(value, tuple)]
    if any(isinstance(vector, Spread) for vector in vectors):
        if all(isinstance(vector, Spread) for vector in vectors):
            arguments = [value.component if isinstance(value, Spread) else value for value in values]
            return Spread.of(function(*arguments), vectors[0][1])
        values = tuple(value.expanded() if isinstance(value, Spread) else value for value in values)
    lengths = {len(value) for value in values if isinstance(value, tuple)}
    if not lengths:
        return function(*values)
    if len(lengths) > 1:
        raise InputError(f"vectors of lengths {min(lengths)} and {max(lengths)} cannot be combined. Make them equal.")
    columns = [value if isinstance(value, tuple) else (value,) * max(lengths) for value in values]
    return tuple(componentwise(function, *row) for row in zip(*columns))


def components(value: Value, expand: bool = True) -> list[Expr]:
    """Unless `expand`, a Spread counts as its one expression."""
    if isinstance(value, Spread):
        return list(value.expanded()) if expand else [value.component]
    return [leaf for part in value for leaf in components(part, expand)] if isinstance(value, tuple) else [value]


def length(vector: Value) -> int:
    return len(vector.axes) if isinstance(vector, Spread) else len(vector)


def summed(vector: Value) -> Value:
    if isinstance(vector, Spread):
        return summed_over(vector.component, len(vector.axes))
    return componentwise(sp.Add, *vector)


def _rows(matrix: Value, name: str) -> Value:
    """The matrix itself, once it is known to be one."""
    if type(matrix) is not tuple or any(type(row) is not tuple or len(row) != len(matrix[0]) for row in matrix):
        raise InputError(f"{name} needs a matrix, such as grad([u, v]) or [[a, b], [c, d]].")
    return matrix


def transpose(matrix: Value) -> Value:
    return tuple(zip(*_rows(matrix, "transpose")))


def trace(matrix: Value) -> Value:
    rows = _rows(matrix, "trace")
    if len(rows) != len(rows[0]):
        raise InputError(f"trace needs a square matrix, and this has {len(rows)} rows of {len(rows[0])}.")
    return componentwise(sp.Add, *(row[place] for place, row in enumerate(rows)))


def dot(left: Value, right: Value) -> Value:
    """Contract the last index of `left` with the first of `right`."""
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        raise InputError("dot needs two vectors, such as dot([a, b], grad(u)). Multiply scalars with '*'.")
    if isinstance(left[0], tuple):
        return tuple(dot(row, right) for row in left)
    return summed(componentwise(sp.Mul, left, right))
