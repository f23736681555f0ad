"""Pieces that the pointwise networks share: dense layers and uniform B-splines."""

import itertools
import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng

Layer = tuple[Array, Array]


def dense(rng: Rng, inputs: int, outputs: int, gain: float = 1.0) -> Layer:
    return gain * rng.standard_normal((inputs, outputs)) / np.sqrt(inputs), 0.2 * gain * rng.standard_normal(outputs)


def stack(rng: Rng, sizes: Sequence[int], first: Array = None) -> list[Layer]:
    """`first` gives each input a gain, for a first layer that turns over all across the domain."""
    layers = [dense(rng, *pair) for pair in itertools.pairwise(sizes)]
    if first is not None:
        layers[0] = layers[0][0] * first[:, None], rng.uniform(-1, 1, sizes[1]) * min(first.max(), np.pi)
    return layers


def affine(layer: Layer, state: Array) -> Array:
    return state @ layer[0] + layer[1]


def through(layers: Sequence[Layer], state: Array) -> Array:
    for layer in layers:
        state = jnp.tanh(affine(layer, state))
    return state


def spline(value: Array, count: int, degree: int, periodic: bool) -> tuple[Array, Array]:
    """Of `count` B-splines spread over [-1, 1], the indices and the values of those that are not zero at `value`."""
    cells = count if periodic else count - degree
    position = (value + 1) / 2 * cells
    cell = jnp.clip(jnp.floor(position), 0, cells - 1)
    # Row k holds the coefficients of position^k within a cell.
    matrix = [
        [
            math.comb(degree, power)
            * sum(
                (-1) ** m * math.comb(degree + 1, m) * (degree - j - m) ** (degree - power)
                for m in range(degree - j + 1)
            )
            / math.factorial(degree)
            for j in range(degree + 1)
        ]
        for power in range(degree + 1)
    ]
    values = jnp.zeros(degree + 1)
    for row in np.array(matrix)[::-1]:
        values = values * (position - cell) + row
    return (cell.astype(int) + np.arange(degree + 1)) % count, values
