"""A transformer over a short sequence of tokens that are built from the point."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.layers import affine, dense, through
from colloca.networks.pointwise import Pointwise

_TOKENS, _HEADS = 3, 2
_SHIFT = 0.1  # between tokens: 5% of the range


@dataclass(frozen=True)
class Transformer(Pointwise):
    """Tokens are the point shifted a few times `along` an axis or, without one, its coordinates.

    The output is read from the first. Derivatives go through the tokens' construction, so they are that output's.
    """

    width: int
    depth: int
    along: int | None

    def parameters(self, rng: Rng) -> Any:
        width, features = self.width, len(self.periodic) + sum(self.periodic)
        blocks = [
            {
                "attention": 0.7 * rng.standard_normal((3, _HEADS, width, width // _HEADS)) / np.sqrt(width),
                "feed": dense(rng, width, width),
            }
            for _ in range(self.depth)
        ]
        return {
            "embedding": dense(rng, features, width, gain=2.0),
            "position": 0.3 * rng.standard_normal((len(self.periodic) if self.along is None else _TOKENS, width)),
            "blocks": blocks,
            "head": [dense(rng, width, width)],
            "output": dense(rng, width, self.outputs, gain=0.1),
        }

    def _tokens(self, point: Array) -> Array:
        axes = np.eye(len(self.periodic))
        if self.along is None:
            return self.features(point) * np.repeat(axes, np.add(self.periodic, 1), axis=1)
        return jax.vmap(self.features)(point + _SHIFT * np.arange(_TOKENS)[:, None] * axes[self.along])

    def at(self, context: Any, point: Array) -> Array:
        state = jnp.tanh(affine(context["embedding"], self._tokens(point)) + context["position"])
        for block in context["blocks"]:
            queries, keys, values = state @ block["attention"]
            scores = jnp.sum(queries[:, :, None] * keys[:, None], axis=-1) / np.sqrt(keys.shape[-1])
            attended = jnp.sum(jax.nn.softmax(scores)[..., None] * values[:, None], axis=2)
            state = state + jnp.concatenate(list(attended), axis=-1)
            state = state + through([block["feed"]], state)
        return affine(context["output"], through(context["head"], state[0]))
