"""A batch's residual as a function that JAX can compile and differentiate, on whichever device it finds."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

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


def signature(trial: Trial, batch: Batch) -> Hashable:
    """Equal where one compilation serves."""
    return trial.network, tuple(group.block.formula.signature for group in batch.groups + batch.goals)


def data_of(trial: Trial, batch: Batch) -> Any:
    frame = trial.box.centre, trial.box.width / 2, trial.offset, trial.scale
    return frame, [(group.site, group.weights, group.targets) for group in batch.groups + batch.goals]


def residual_of(trial: Trial, batch: Batch) -> Callable[[Array, Any], list[Array]]:
    """Each group's rows, from the weights and from the `data_of` any batch with the same signature."""
    network, regions, formulas = (
        trial.network,
        trial.regions,
        [group.block.formula for group in batch.groups + batch.goals],
    )

    def residual(weights: Array, data: Any) -> list[Array]:
        field = _Traced(network, regions, weights, *data[0])
        return [
            (factors * (formula.values(field, site, jnp) - targets)).ravel()
            for formula, (site, factors, targets) in zip(formulas, data[1])
        ]

    return residual
