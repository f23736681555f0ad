"""A small network for each cell of a grid of subdomains: abutting for XPINN, overlapping for FBPINN."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.layers import affine, dense, stack, through
from colloca.networks.pointwise import Pointwise


@dataclass(frozen=True)
class Decomposed(Pointwise):
    """Each network sees its own subdomain mapped to [-1, 1]. A periodic axis is never cut."""

    widths: tuple[int, ...]
    counts: tuple[int, ...]  # of subdomains, along each axis
    overlapping: bool
    sharpness: tuple[float, ...] = (2.0,)  # how large the first weights start, by coordinate
    activation: str = "tanh"  # of the first layer

    def parameters(self, rng: Rng) -> Any:
        sizes = [len(self.periodic) + sum(self.periodic), *self.widths]
        gains = np.repeat(np.broadcast_to(self.sharpness, len(self.periodic)), np.add(self.periodic, 1))
        each = [
            (stack(rng, sizes, first=gains), dense(rng, sizes[-1], self.outputs, gain=0.1))
            for _ in range(np.prod(self.counts))
        ]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *each)

    def _covering(self, value: Array, count: int) -> list[tuple[Array, Array, Array]]:
        """Along one axis, the subdomains that hold `value`: their index, the local coordinate and the window."""
        if count == 1:
            return [(0, value, 1.0)]
        cells = count - self.overlapping
        position = (value + 1) / 2 * cells
        cell = jnp.clip(jnp.floor(position), 0, cells - 1)
        index, within = cell.astype(int), position - cell
        if not self.overlapping:
            return [(index, 2 * within - 1, 1.0)]
        # Centred on the grid's nodes, each reaching to the next. The squared cosine windows are divided by their sum.
        left, right = (((1 + sign * jnp.cos(jnp.pi * within)) / 2) ** 2 for sign in (1, -1))
        return [(index, within, left / (left + right)), (index + 1, within - 1, right / (left + right))]

    def at(self, context: Any, point: Array) -> Array:
        result = jnp.zeros(self.outputs)
        for choice in itertools.product(*map(self._covering, point, self.counts)):
            indices, local, windows = zip(*choice)
            owner = jnp.ravel_multi_index(indices, self.counts, mode="clip")
            (first, *hidden), output = jax.tree.map(lambda leaf, owner=owner: leaf[owner], context)
            state = {"tanh": jnp.tanh, "sin": jnp.sin}[self.activation](affine(first, self.features(jnp.array(local))))
            result += jnp.prod(jnp.array(windows)) * affine(output, through(hidden, state))
        return result
