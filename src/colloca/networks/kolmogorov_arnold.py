"""A Kolmogorov–Arnold network: a learned function on each edge, and plain sums at the nodes."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.layers import spline
from colloca.networks.pointwise import Pointwise

_SPLINE_SIZE = 0.3  # of the starting coefficients, beside the base weights
_START_SIZE = 0.1  # of the outputs


@dataclass(frozen=True)
class KolmogorovArnold(Pointwise):
    """A layer takes x to yⱼ = Σᵢ φᵢⱼ(xᵢ), where φ(x) = w·silu(x) + Σₖ cₖBₖ(x) with uniform B-splines Bₖ on [-1, 1].

    The grid is fixed, so a tanh between the layers keeps the nodes' values on it.
    """

    widths: tuple[int, ...]
    intervals: int
    degree: int

    def parameters(self, rng: Rng) -> Any:
        sizes = [len(self.periodic) + sum(self.periodic), *self.widths, self.outputs]
        gains = [1.0] * len(self.widths) + [_START_SIZE]
        layers = []
        for (inputs, outputs), gain in zip(itertools.pairwise(sizes), gains):
            deviation = gain / np.sqrt(inputs)
            base = rng.normal(0, deviation, (inputs, outputs))
            coefficients = rng.normal(0, _SPLINE_SIZE * deviation, (inputs * (self.intervals + self.degree), outputs))
            layers.append((base, coefficients))
        return layers

    def _basis(self, value: Array) -> Array:
        """Every Bₖ at a value."""
        count = self.intervals + self.degree
        indices, values = spline(value, count, self.degree, periodic=False)
        return values @ (indices[:, None] == np.arange(count))

    def at(self, context: Any, point: Array) -> Array:
        state = self.features(point)
        for depth, (base, coefficients) in enumerate(context):
            inputs = jnp.tanh(state) if depth else state
            state = jax.nn.silu(inputs) @ base + jax.vmap(self._basis)(inputs).ravel() @ coefficients
        return state
