"""A convolutional decoder whose output is the coefficients of a tensor B-spline, so that derivatives are exact."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from colloca.arrays import Array, Rng
from colloca.networks.layers import Layer, affine, dense, spline
from colloca.networks.pointwise import Pointwise


@dataclass(frozen=True)
class Convolutional(Pointwise):
    """A learned coarse grid, then for each of `channels[1:]` and the outputs: upsample twice over and convolve."""

    grid: tuple[int, ...]
    channels: tuple[int, ...]
    degree: int

    def parameters(self, rng: Rng) -> Any:
        taps, sizes = 3 ** len(self.grid), [*self.channels, self.outputs]
        gains = [1.0] * (len(sizes) - 2) + [0.1]
        return {
            "grid": 0.1 * rng.standard_normal((*self.grid, self.channels[0])),
            "kernels": [dense(rng, taps * a, b, gain) for (a, b), gain in zip(itertools.pairwise(sizes), gains)],
        }

    def prepare(self, parameters: Any) -> Any:
        state = parameters["grid"]
        for depth, kernel in enumerate(parameters["kernels"]):
            state = self._convolve(kernel, self._upsample(jnp.tanh(state) if depth else state))
        return state

    def _pad(self, state: Array) -> Array:
        """Periodic axes wrap round. The others are not padded: their outer cells are ghosts, which get used up."""
        return jnp.pad(state, [*((wraps, wraps) for wraps in map(int, self.periodic)), (0, 0)], mode="wrap")

    def _upsample(self, state: Array) -> Array:
        state = self._pad(state)
        for axis, wraps in enumerate(self.periodic):
            cells = jnp.moveaxis(state, axis, 0)
            halves = jnp.stack([3 * cells[:-1] + cells[1:], cells[:-1] + 3 * cells[1:]], axis=1) / 4
            finer = halves.reshape(-1, *cells.shape[1:])
            state = jnp.moveaxis(finer[1:-1] if wraps else finer, 0, axis)
        return state

    def _convolve(self, kernel: Layer, state: Array) -> Array:
        # As shifted copies and one product: XLA's own convolution is slow in 64 bits.
        state = self._pad(state)
        shifts = itertools.product(*([slice(at, size - 2 + at) for at in range(3)] for size in state.shape[:-1]))
        return affine(kernel, jnp.concatenate([state[shift] for shift in shifts], axis=-1))

    def at(self, context: Any, point: Array) -> Array:
        bases = [
            spline(value, count, self.degree, wraps) for value, count, wraps in zip(point, context.shape, self.periodic)
        ]
        result = context[jnp.ix_(*(indices for indices, _ in bases))]
        for _, values in bases:
            result = jnp.tensordot(values, result, 1)
        return result
