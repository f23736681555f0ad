"""Multi-scale and spatio-temporal Fourier feature networks (MSFFN)."""

import functools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.layers import affine, dense, stack, through
from colloca.networks.pointwise import Pointwise


@dataclass(frozen=True)
class Fourier(Pointwise):
    """Each scale's features pass through one shared MLP, and a linear layer joins the results.

    With time and space, each has features of its own, and every pair of scales is multiplied before the join.
    """

    widths: tuple[int, ...]
    scales: tuple[float, ...]  # standard deviations of the frequencies in space
    time_scales: tuple[float, ...]
    time: int | None

    @functools.cached_property
    def _groups(self) -> list[tuple[Array, tuple[float, ...]]]:
        """The features that are embedded together, and their scales."""
        axes = np.repeat(range(len(self.periodic)), np.add(self.periodic, 1))
        groups = [
            (np.flatnonzero(axes != self.time), self.scales),
            (np.flatnonzero(axes == self.time), self.time_scales),
        ]
        return [group for group in groups if group[0].size]

    def parameters(self, rng: Rng) -> Any:
        joined = self.widths[-1] * np.prod([len(scales) for _, scales in self._groups])
        return {
            "frequencies": [
                np.reshape(scales, (-1, 1, 1)) * rng.standard_normal((len(scales), len(rows), self.widths[0] // 2))
                for rows, scales in self._groups
            ],
            "shared": stack(rng, [self.widths[0] // 2 * 2, *self.widths]),
            "join": dense(rng, int(joined), self.outputs, gain=0.1),
        }

    def at(self, context: Any, point: Array) -> Array:
        features, joined = self.features(point), jnp.ones((1, self.widths[-1]))
        for (rows, _), frequencies in zip(self._groups, context["frequencies"]):
            phases = features[rows] @ frequencies
            hidden = through(context["shared"], jnp.concatenate([jnp.sin(phases), jnp.cos(phases)], axis=-1))
            joined = (joined[:, None] * hidden).reshape(-1, self.widths[-1])
        return affine(context["join"], joined.ravel())
