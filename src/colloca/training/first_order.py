"""Adam and L-BFGS, with the step loop compiled. Neither forms a Jacobian."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.networks.base import Network
from colloca.networks.taylor import Plan, stretch
from colloca.networks.trial import Trial


class _Traced(NamedTuple):
    """A trial function whose frame is data, so that a new window needs no new compilation."""

    network: Network
    regions: Callable[[Array], Array] | None
    weights: Array
    centre: Array
    half_width: Array
    offset: Array
    scale: Array

    def jets(self, points: Array, plan: Plan) -> Array:
        inputs = ((points - self.centre) / self.half_width).clip(-1, 1)
        if regions := self.regions:
            labels = jax.ShapeDtypeStruct((len(points),), jnp.int32)
            found = jax.pure_callback(
                lambda at: regions(np.asarray(at).view(float)).astype(np.int32), labels, _bits(points)
            )
            inputs = jnp.column_stack([inputs, found])
        jets = self.network.jets(self.weights, inputs, plan)
        factors = stretch(plan, 1 / self.half_width) * self.scale
        return jets * factors + np.eye(len(plan), 1)[:, :, None] * self.offset


def _bits(points: Array) -> Array:
    """A callback may run in a thread without 64-bit mode, which would round the points across an interface."""
    return jax.lax.bitcast_convert_type(points, jnp.uint32).reshape(len(points), -1)


class FirstOrder:
    def __init__(self, rule: optax.GradientTransformationExtraArgs, searches: bool) -> None:
        """A rule that `searches` along a line leaves the next value and gradient in its state."""
        self.rule, self.searches = rule, searches
        self.state: Any = None
        self._compiled: dict[Hashable, Callable[..., Any]] = {}

    def restart(self) -> None:
        self.state = None

    def advance(self, trial: Trial, batch: Batch, steps: int) -> tuple[Trial, Array]:
        key = trial.network, tuple(group.block.formula.signature for group in batch.groups)
        if key not in self._compiled:
            self._compiled[key] = jax.jit(self._loop(trial, batch))
        frame = trial.box.centre, trial.box.width / 2, trial.offset, trial.scale
        data = [(group.site, group.weights) for group in batch.groups]
        with jax.enable_x64(True):
            if self.state is None:  # as NumPy arrays, whose types are those that the loop gives back
                self.state = jax.tree.map(np.asarray, self.rule.init(trial.weights))
            weights, self.state, residual = self._compiled[key](trial.weights, self.state, steps, frame, data)
        if not np.isfinite(weights := np.array(weights)).all():
            self.restart()
            return trial, batch.residual(trial)
        return replace(trial, weights=weights), np.asarray(residual)

    def _loop(self, trial: Trial, batch: Batch) -> Callable[..., Any]:
        formulas = [group.block.formula for group in batch.groups]

        def run(weights: Array, state: Any, steps: Array, frame: Any, data: Any) -> Any:
            def loss(weights: Array) -> tuple[Array, Array]:
                field = _Traced(trial.network, trial.regions, weights, *frame)
                parts = [(w * formula.values(field, site, jnp)).ravel() for formula, (site, w) in zip(formulas, data)]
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
                0, steps, step, (weights, state, jnp.zeros(sum(w.size for _, w in data)))
            )
            return weights, state, loss(weights)[1] if self.searches else residual

        return run


def adam(rate: float, steps: int) -> FirstOrder:
    """The rate falls tenfold over `steps`."""
    return FirstOrder(optax.with_extra_args_support(optax.adam(optax.exponential_decay(rate, steps, 0.1))), False)


def lbfgs() -> FirstOrder:
    return FirstOrder(optax.lbfgs(memory_size=50), True)
