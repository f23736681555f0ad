"""A field of trained networks as a JAX function of one point."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError
from colloca.networks.base import Network
from colloca.networks.trial import Trial, Windows
from colloca.problem.division import Regions
from colloca.results.portable.places import outcomes, outcomes_at, within_unit

_ON_NUMPY_ONLY = "colloca.results.format1.fields"


def check_trained(field: Windows) -> None:
    """Refuse the fields that are evaluated by NumPy alone."""
    parts = [field, *(part for piece in field.pieces for part in _parts(piece.network))]
    if any(type(part).__module__ == _ON_NUMPY_ONLY for part in parts):
        raise InputError("it was made by an earlier release, with local networks at corners or layers.")


def _parts(network: Network) -> Iterator[Network]:
    yield network
    for part in getattr(network, "parts", ()):
        yield from _parts(part)


def trained_values(field: Windows, point: Array, reach: Array) -> Array:
    """The unknowns at a point whose place is uncertain by `reach`. Shapes are fixed, so every window is evaluated."""
    first, *later = field.pieces
    values = _trial_values(first, point, reach)
    for piece in later:
        values = jnp.where(point[field.axis] > piece.box.low[field.axis], _trial_values(piece, point, reach), values)
    return values


def _trial_values(trial: Trial, point: Array, reach: Array) -> Array:
    inputs = within_unit((point - trial.box.centre) / (trial.box.width / 2))
    if isinstance(trial.regions, Regions):
        inputs = jnp.append(inputs, _region(trial.regions, jax.lax.stop_gradient(point), reach))

    def network(weights: Array) -> Array:
        return trial.network.jets(weights, inputs[None], ((0,) * len(point),))[0, 0]

    values = network(jnp.asarray(trial.weights))
    for weights, direction in trial.tangents:
        values += jax.jvp(network, (jnp.asarray(weights),), (jnp.asarray(direction),))[1]
    return trial.offset + trial.scale * values


def _region(regions: Regions, point: Array, reach: Array) -> Array:
    """That of the anchor which passes most nearly the same tests. One test of a material outweighs all of its parts."""
    tests = (*regions.tests, *regions.parts)
    axes = range(len(point))
    importance = np.where(np.arange(len(tests)) < len(regions.tests), len(regions.parts) + 1, 1)
    agreement = (importance * outcomes_at(tests, axes, regions.anchors)) @ outcomes(tests, axes, reach, point)
    return jnp.asarray(regions.labels)[jnp.argmax(agreement)]
