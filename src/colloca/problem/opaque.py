"""Nodes for JAX functions that have no counterpart in the language. They can be evaluated, but not looked into."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError
from colloca.language.nodes import Expr, Orders, supplied

BLOCK = 1024  # points in one call: each new shape would be compiled anew
SCAN_POINTS = 32 * BLOCK  # shared among the boxes whose bounds are asked for at once
LEAST_SCAN = 32  # for each box


def opaque_node(name: str, function: Callable[..., Any], arguments: Sequence[Expr]) -> Expr:
    """function(*arguments), for a scalar function of scalars. Its bounds over a box come from a fine scan."""

    @functools.cache
    def compiled(orders: Orders) -> Callable[..., Any]:
        import jax

        derived = function
        for place, order in enumerate(orders):
            for _ in range(order):
                derived = jax.jacfwd(derived, place)
        return jax.jit(jax.vmap(derived))

    def call(orders: Orders, *columns: Floats) -> Floats:
        import jax

        columns = np.broadcast_arrays(*columns)
        count = columns[0].size
        padded = np.pad(np.reshape(columns, (len(columns), count)), ((0, 0), (0, -count % BLOCK)), "wrap")
        blocks = padded.reshape(len(columns), -1, BLOCK).swapaxes(0, 1)
        try:
            with jax.enable_x64(True):
                values = np.array([compiled(orders)(*block) for block in blocks], float)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"definition '{name}': write the function with jax.numpy, and jnp.where for 'if'."
            ) from error
        return values.reshape(-1)[:count].reshape(columns[0].shape)

    values = (0,) * len(arguments)
    enclosure = functools.partial(_scanned_bounds, functools.partial(call, values))
    return supplied(name, call, values, enclosure=staticmethod(enclosure))(*arguments)


def _scanned_bounds(function: Callable[..., Floats], lows: list[Floats], highs: list[Floats]) -> tuple[Floats, Floats]:
    """The least and greatest values on a grid over each box, its sides included."""
    low = np.array(lows)
    width = np.array(highs) - low
    is_finite = np.all(np.isfinite(width), axis=0)
    if not is_finite.any():
        return np.full(len(is_finite), -np.inf), np.full(len(is_finite), np.inf)
    per_box = max(SCAN_POINTS / len(is_finite), LEAST_SCAN)
    per_side = max(2, round(per_box ** (1 / len(low)))) if width.any() else 1
    grid = np.stack(np.meshgrid(*itertools.repeat(np.linspace(0, 1, per_side), len(low)))).reshape(len(low), -1)
    values = function(*(low[:, :, None] + width[:, :, None] * grid[:, None, :]))
    least = np.where(is_finite, np.fmin.reduce(values, axis=1), -np.inf)
    greatest = np.where(is_finite, np.fmax.reduce(values, axis=1), np.inf)
    return least, greatest
