"""Definitions that are Python functions, written with jax.numpy so that they can be traced and differentiated."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import sympy as sp

from colloca.errors import InputError
from colloca.language.intervals import RULES
from colloca.language.nodes import Coordinate, Expr, Supplied, supplied
from colloca.language.scope import Scope
from colloca.problem.opaque import opaque_node

_NODE_TYPES = {kind.__name__: kind for kind in RULES}


@dataclasses.dataclass(frozen=True)
class Absent:
    """The stand-in for a function in a saved run, which holds no code.

    The traced formula is kept only because a solution may be in pieces, which meet where the function switches.
    """

    name: str
    parameters: Sequence[str]
    formula: Sequence[Any] | None = None  # from `formula_of`

    def __call__(self, *point: Any) -> NoReturn:
        raise InputError(
            f"'{self.name}' was a Python function, which a saved run does not hold. Apply it to the values yourself."
        )


def parameters_of(function: Callable[..., Any], coordinates: tuple[str, ...]) -> list[str]:
    if isinstance(function, Absent):
        return list(function.parameters)
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty or each.name in coordinates]


def function_node(name: str, function: Callable[..., Any], coordinates: tuple[str, ...]) -> Expr:
    """An expression for `function`, whose parameters are named after the coordinates that it takes."""
    taken = parameters_of(function, coordinates)
    if not taken or not set(taken) <= set(coordinates):
        raise InputError(
            f"definition '{name}': name the function's parameters after coordinates: {', '.join(coordinates)}."
        )
    arguments = [Coordinate.of(coordinates.index(parameter)) for parameter in taken]
    if isinstance(function, Absent):
        return _rebuilt(function.formula or ["Supplied", *map(formula_of, arguments)], function)

    from colloca.problem.tracing import Untraceable, traced

    def scalar(*point: Any) -> Any:
        return 1.0 * function(**dict(zip(taken, point)))

    try:
        return traced(name, scalar, arguments)
    except Untraceable:
        return opaque_node(name, scalar, arguments)


def formula_of(node: Expr) -> list[Any]:
    """An expression of the coordinates as nested lists of names and numbers. What is opaque is left without values."""
    if isinstance(node, Coordinate):
        return ["Coordinate", node.axis]
    if node.is_Rational:
        return ["Rational", node.p, node.q]
    if not node.args:
        return ["Float", float(node)]
    return ["Supplied" if isinstance(node, Supplied) else type(node).__name__, *map(formula_of, node.args)]


def _rebuilt(formula: Sequence[Any], function: Absent) -> Expr:
    kind, *parts = formula
    if kind == "Coordinate":
        return Coordinate.of(int(parts[0]))
    if kind == "Rational":
        return sp.Rational(int(parts[0]), int(parts[1]))
    if kind == "Float":
        return sp.Float(float(parts[0]))
    arguments = [_rebuilt(part, function) for part in parts]
    if kind == "Supplied":
        return supplied(function.name, function, (0,) * len(arguments))(*arguments)
    return _NODE_TYPES[kind](*arguments, evaluate=kind != "atan2")


def without_absent(scope: Scope, functions: Mapping[str, Callable[..., Any]]) -> Scope:
    """The scope in which a saved run's expressions are read. Its functions have no values, traced or not."""
    missing = {
        name: function_node(name, dataclasses.replace(function, formula=None), scope.coordinates)
        for name, function in functions.items()
        if isinstance(function, Absent)
    }
    return dataclasses.replace(scope, definitions={**scope.definitions, **missing}) if missing else scope
