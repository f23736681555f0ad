"""The separable network of SPINN: a sum of products of functions of one coordinate each."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng, product
from colloca.networks.layers import affine, dense, stack, through
from colloca.networks.pointwise import Pointwise

_FIRST_GAIN = 2.0  # as for the plain MLP
_START_SIZE = 0.1  # of the outputs


@dataclass(frozen=True)
class Separable(Pointwise):
    """Each output is Σⱼ Π_d f_dj(x_d) for j up to `rank`, where one tanh MLP for each coordinate gives all its f_dj."""

    widths: tuple[int, ...]
    rank: int

    def parameters(self, rng: Rng) -> Any:
        gain = (_START_SIZE / np.sqrt(self.rank)) ** (1 / len(self.periodic))
        return [
            (
                stack(rng, [1 + wraps, *self.widths], first=np.full(1 + wraps, _FIRST_GAIN)),
                dense(rng, self.widths[-1], self.rank * self.outputs, gain),
            )
            for wraps in self.periodic
        ]

    def at(self, context: Any, point: Array) -> Array:
        by_axis = jnp.split(self.features(point), np.cumsum(np.add(self.periodic, 1))[:-1])
        factors = [affine(last, through(hidden, own)) for (hidden, last), own in zip(context, by_axis)]
        return product(factors).reshape(self.rank, self.outputs).sum(axis=0)
