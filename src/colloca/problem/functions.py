"""Definitions that are Python functions, written with jax.numpy so that they can be differentiated."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError
from colloca.language.nodes import Coordinate, Expr, Orders, supplied

_BLOCK = 1024


def parameters_of(function: Callable[..., Any], coordinates: tuple[str, ...]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty or each.name in coordinates]


def function_node(name: str, function: Callable[..., Any], coordinates: tuple[str, ...]) -> Expr:
    """An expression for `function`, whose parameters are named after the coordinates that it takes."""
    taken = parameters_of(function, coordinates)
    if not taken or not set(taken) <= set(coordinates):
        raise InputError(
            f"definition '{name}': name the function's parameters after coordinates: {', '.join(coordinates)}."
        )

    @functools.cache
    def compiled(orders: Orders) -> Callable[..., Any]:
        import jax

        def derived(inner: Callable[..., Any], place: int) -> Callable[..., Any]:
            return jax.jacfwd(inner, place)

        places = [place for place, order in enumerate(orders) for _ in range(order)]
        scalar = functools.reduce(derived, places, lambda *point: 1.0 * function(**dict(zip(taken, point))))
        return jax.jit(jax.vmap(scalar))

    def call(orders: Orders, *columns: Array) -> Array:
        import jax

        count = len(columns[0])
        # In blocks of one size, since each new shape would be compiled anew.
        blocks = np.pad(np.array(columns), ((0, 0), (0, -count % _BLOCK)), "wrap").reshape(len(columns), -1, _BLOCK)
        try:
            with jax.enable_x64(True):
                return np.array([compiled(orders)(*block) for block in blocks.swapaxes(0, 1)], float).reshape(-1)[
                    :count
                ]
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"definition '{name}': write the function with jax.numpy, and jnp.where for 'if'."
            ) from error

    return supplied(name, call, (0,) * len(taken))(*(Coordinate.of(coordinates.index(p)) for p in taken))


def absent(name: str, coordinates: list[str]) -> Callable[..., Any]:
    """A stand-in for a function that a saved run cannot hold, as a run holds no code."""

    def function(**point: Any) -> Any:
        raise InputError(
            f"'{name}' was a Python function, which a saved run does not hold. Apply it to the values yourself."
        )

    parameters = [inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY) for each in coordinates]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function
