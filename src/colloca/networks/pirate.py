"""PirateNet: gated residual blocks on Fourier features, which start as the identity."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Floats, Ints, Rng
from colloca.networks.pointwise import Pointwise

_SPREAD = 2.0  # of the frequencies; the authors use 1 to 2
_LOG_SCALE = 1.0, 0.1  # the mean and deviation of log s in the authors' weight factorisation


@dataclass(frozen=True)
class Pirate(Pointwise):
    """With Φ = (cos Bx, sin Bx), U = tanh(L_U Φ) and V = tanh(L_V Φ), each block takes x, which starts as Φ, to

        f = tanh(L₁x),  g = tanh(L₂(fU + (1 - f)V)),  h = tanh(L₃(gU + (1 - g)V)),  αh + (1 - α)x.

    Every α starts at 0, so the network starts linear in Φ. Each L is affine, with its matrix factorised as V·diag(s).
    """

    width: int  # even
    blocks: int

    def parameters(self, rng: Rng) -> Any:
        features = len(self.periodic) + sum(self.periodic)
        return {
            "frequencies": _SPREAD * rng.standard_normal((features, self.width // 2)),
            "gates": [_factorised(rng, self.width) for _ in range(2)],
            "blocks": [[_factorised(rng, self.width) for _ in range(3)] for _ in range(self.blocks)],
            "alphas": np.zeros(self.blocks),
            "output": 0.1 * rng.standard_normal((self.width, self.outputs)) / np.sqrt(self.width),
        }

    @property
    def output_weights(self) -> Ints:
        """The places of the last layer's weights among all."""
        marks = jax.tree.map(np.zeros_like, self._example) | {"output": np.ones((self.width, self.outputs))}
        return np.flatnonzero(np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(marks)]))

    def at(self, context: Any, point: Array) -> Array:
        phases = self.features(point) @ context["frequencies"]
        state = jnp.concatenate([jnp.cos(phases), jnp.sin(phases)])
        u, v = (_activated(layer, state) for layer in context["gates"])
        for (first, second, third), alpha in zip(context["blocks"], context["alphas"]):
            f = _activated(first, state)
            g = _activated(second, f * u + (1 - f) * v)
            h = _activated(third, g * u + (1 - g) * v)
            state = alpha * h + (1 - alpha) * state
        return state @ context["output"]


def _factorised(rng: Rng, width: int) -> tuple[Floats, Floats, Floats]:
    """V, s and the bias, such that V·diag(s) has Glorot's variance."""
    scales = np.exp(rng.normal(*_LOG_SCALE, width))
    return rng.standard_normal((width, width)) / np.sqrt(width) / scales, scales, np.zeros(width)


def _activated(layer: tuple[Array, Array, Array], state: Array) -> Array:
    matrix, scales, bias = layer
    return jnp.tanh(state @ matrix * scales + bias)
