"""A GRU over fixed time knots, blended by B-splines into a smooth function of time."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.layers import affine, dense, spline, stack, through
from colloca.networks.pointwise import Pointwise


@dataclass(frozen=True)
class Recurrent(Pointwise):
    """u(t, x) is the sum over knots k of B_k(t) MLP(h_k, x), where h_k is the GRU's state after k steps."""

    widths: tuple[int, ...]
    state: int
    knots: int
    degree: int
    time: int

    def parameters(self, rng: Rng) -> Any:
        space = len(self.periodic) + sum(self.periodic) - 1 - self.periodic[self.time]
        return {
            "start": 0.3 * rng.standard_normal(self.state),
            "gates": dense(rng, self.state + 1, 2 * self.state),
            "proposal": dense(rng, self.state + 1, self.state),
            "from state": dense(rng, self.state, self.widths[0]),
            "from space": 1.5 * rng.standard_normal((space, self.widths[0])),
            "hidden": stack(rng, self.widths),
            "output": dense(rng, self.widths[-1], self.outputs, gain=0.1),
        }

    def prepare(self, parameters: Any) -> Any:
        def step(state: Array, time: Array) -> tuple[Array, Array]:
            update, reset = jnp.split(jax.nn.sigmoid(affine(parameters["gates"], jnp.append(state, time))), 2)
            proposal = jnp.tanh(affine(parameters["proposal"], jnp.append(reset * state, time)))
            state = (1 - update) * state + update * proposal
            return state, state

        states = jax.lax.scan(step, parameters["start"], np.linspace(-1, 1, self.knots))[1]
        return (
            affine(parameters["from state"], states),
            parameters["from space"],
            parameters["hidden"],
            parameters["output"],
        )

    def at(self, context: Any, point: Array) -> Array:
        by_knot, from_space, hidden, output = context
        knots, blend = spline(point[self.time], self.knots, self.degree, self.periodic[self.time])
        space = self.features(point)[np.repeat(range(len(self.periodic)), np.add(self.periodic, 1)) != self.time]
        return blend @ affine(output, through(hidden, jnp.tanh(by_knot[knots] + space @ from_space)))
