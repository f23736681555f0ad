"""A Gauss–Newton step by conjugate gradients, for networks whose matrices would not fit. No matrix is formed."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.networks.trial import Trial
from colloca.training.traced import data_of, residual_of, signature

_ITERATIONS = 150  # a step need not be exact, and each of them costs as much as one of Adam's


class IterativeEquations:
    def __init__(self, trial: Trial, batch: Batch, compiled: dict[Hashable, Any]) -> None:
        """`compiled` carries compilations from step to step."""
        if (key := signature(trial, batch)) not in compiled:
            compiled[key] = _programs(residual_of(trial, batch))
        self._solve, self._times = compiled[key]
        self.at, self.damping = (trial.weights, data_of(trial, batch)), 0.0

    def factor(self, damping: float) -> bool:
        self.damping = damping
        return True

    def solve(self, residual: Array) -> Array:
        with jax.enable_x64(True):
            return np.asarray(self._solve(*self.at, residual, np.float64(self.damping)))

    def times(self, step: Array) -> Array:
        with jax.enable_x64(True):
            return np.asarray(self._times(*self.at, step))


def _programs(rows: Callable[..., list[Array]]) -> tuple[Any, Any]:
    def linear(weights: Array, data: Any) -> Any:
        return jax.linearize(lambda moved: jnp.concatenate(rows(moved, data)), weights)[1]

    def solve(weights: Array, data: Any, residual: Array, damping: Array) -> Array:
        forward = linear(weights, data)
        back = jax.linear_transpose(forward, weights)
        return -jax.scipy.sparse.linalg.cg(
            lambda step: back(forward(step))[0] + damping**2 * step, back(residual)[0], tol=1e-3, maxiter=_ITERATIONS
        )[0]

    return jax.jit(solve), jax.jit(lambda weights, data, step: linear(weights, data)(step))
