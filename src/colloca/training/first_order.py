"""Adam, SOAP, L-BFGS and SSBroyden, with the step loop compiled. None forms a Jacobian."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.networks.base import Network
from colloca.networks.trial import Trial
from colloca.training.broyden import scale_by_ssbroyden
from colloca.training.soap import scale_by_soap, weight_shapes
from colloca.training.traced import data_of, residual_of, signature


class FirstOrder:
    def __init__(self, rule: optax.GradientTransformationExtraArgs, searches: bool) -> None:
        """A rule that `searches` along a line leaves the next value and gradient in its state."""
        self.rule, self.searches = rule, searches
        self.state: Any = None
        self._compiled: dict[Hashable, Callable[..., Any]] = {}

    def restart(self) -> None:
        self.state = None

    def advance(self, trial: Trial, batch: Batch, steps: int) -> tuple[Trial, Array]:
        key = signature(trial, batch)
        if key not in self._compiled:
            self._compiled[key] = jax.jit(self._loop(trial, batch))
        with jax.enable_x64(True):
            if self.state is None:  # as NumPy arrays, whose types are those that the loop gives back
                self.state = jax.tree.map(np.asarray, self.rule.init(trial.weights))
            weights, self.state, residual = self._compiled[key](trial.weights, self.state, steps, data_of(trial, batch))
        if not np.isfinite(weights := np.array(weights)).all():
            self.restart()
            return trial, batch.residual(trial)
        return replace(trial, weights=weights), np.asarray(residual)

    def _loop(self, trial: Trial, batch: Batch) -> Callable[..., Any]:
        rows = residual_of(trial, batch)

        def run(weights: Array, state: Any, steps: Array, data: Any) -> Any:
            def loss(weights: Array) -> tuple[Array, Array]:
                parts = rows(weights, data)
                return sum(jnp.sum(part * part) for part in parts), jnp.concatenate(parts)

            def scalar(weights: Array) -> Array:
                return loss(weights)[0]

            def step(_: Array, carry: Any) -> Any:
                weights, state, residual = carry
                if self.searches:
                    value, gradient = optax.value_and_grad_from_state(scalar)(weights, state=state)
                else:
                    (value, residual), gradient = jax.value_and_grad(loss, has_aux=True)(weights)
                change, state = self.rule.update(gradient, state, weights, value=value, grad=gradient, value_fn=scalar)
                return weights + change, state, residual

            weights, state, residual = jax.lax.fori_loop(
                0, steps, step, (weights, state, jnp.zeros(sum(w.size for _, w, _ in data[1])))
            )
            return weights, state, loss(weights)[1] if self.searches else residual

        return run


def _descent(direction: optax.GradientTransformation, rate: float, steps: int) -> FirstOrder:
    """The rate falls tenfold over `steps`."""
    schedule = optax.exponential_decay(rate, steps, 0.1)
    return FirstOrder(optax.chain(direction, optax.scale_by_learning_rate(schedule)), searches=False)


def adam(rate: float, steps: int) -> FirstOrder:
    return _descent(optax.scale_by_adam(), rate, steps)


def soap(rate: float, steps: int, network: Network) -> FirstOrder:
    return _descent(scale_by_soap(weight_shapes(network)), rate, steps)


def lbfgs() -> FirstOrder:
    return FirstOrder(optax.lbfgs(memory_size=50), searches=True)


def ssbroyden() -> FirstOrder:
    """With the same strong Wolfe search as L-BFGS."""
    search = optax.scale_by_zoom_linesearch(max_linesearch_steps=20, initial_guess_strategy="one")
    return FirstOrder(optax.chain(scale_by_ssbroyden(), optax.scale(-1.0), search), searches=True)
