"""SOAP: Adam in the eigenbases of Shampoo's preconditioner, for each weight matrix."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from colloca.arrays import Array
from colloca.networks.base import Network
from colloca.networks.composite import Composite
from colloca.networks.mlp import MLP
from colloca.networks.pointwise import Pointwise

# The defaults of the implementation that its users for PINNs import, SOAP_JAX.
DECAY = 0.95  # of every moving average
REFRESH = 10  # steps between QR iterations
EPSILON = 1e-8

Shape = tuple[int, ...]


class _Moments(NamedTuple):
    """For a stack of matrices with gradients G. A vector has no bases, and so gets plain Adam."""

    first: Array  # of G
    second: Array  # of the squares of Q_Lᵀ G Q_R
    products: tuple[Array, ...]  # of G Gᵀ and Gᵀ G
    bases: tuple[Array, ...]  # their eigenvectors, Q_L and Q_R


def weight_shapes(network: Network) -> list[Shape]:
    """Of the arrays that lie one after another in a network's weights."""
    if isinstance(network, Composite):
        return [shape for part in network.parts for shape in weight_shapes(part)]
    if isinstance(network, MLP):
        return [array.shape for layer in network.layers(np.empty(network.size)) for array in layer]
    if isinstance(network, Pointwise):
        return [np.shape(leaf) for leaf in jax.tree.leaves(network.parameters(np.random.default_rng(0)))]
    return [(network.size,)]


def scale_by_soap(shapes: Sequence[Shape]) -> optax.GradientTransformation:
    """Gives Q_L (Q_Lᵀ M Q_R / (√V + ε)) Q_Rᵀ, with M and V corrected for bias. The first call only finds the bases."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])

    def init(_: Array) -> Any:
        return jnp.zeros((), int), [_start(shape) for shape in shapes]

    def update(gradient: Array, state: Any, weights: Array = None) -> tuple[Array, Any]:
        count, moments = state
        gradients = [part.reshape(shape) for part, shape in zip(jnp.split(gradient, ends[:-1]), shapes)]

        def first_call() -> tuple[Array, list[_Moments]]:
            return jnp.zeros_like(gradient), list(map(_first_bases, moments, gradients))

        def later_call() -> tuple[Array, list[_Moments]]:
            directions, moved = zip(*(_step(own, part, count) for own, part in zip(moments, gradients)))
            kept = jax.lax.cond(count % REFRESH == 0, lambda: list(map(_refreshed, moved)), lambda: list(moved))
            return jnp.concatenate([direction.ravel() for direction in directions]), kept

        direction, updated = jax.lax.cond(count == 0, first_call, later_call)
        return direction, (count + 1, updated)

    return optax.GradientTransformation(init, update)


def _start(shape: Shape) -> _Moments:
    sides = shape[-2:] if len(shape) >= 2 else ()
    squares = tuple(jnp.zeros((*shape[:-2], side, side)) for side in sides)
    return _Moments(jnp.zeros(shape), jnp.zeros(shape), squares, squares)


def _averaged(old: Array, new: Array) -> Array:
    return DECAY * old + (1 - DECAY) * new


def _products(moments: _Moments, gradient: Array) -> tuple[Array, ...]:
    if not moments.products:
        return ()
    return tuple(map(_averaged, moments.products, (gradient @ gradient.mT, gradient.mT @ gradient)))


def _first_bases(moments: _Moments, gradient: Array) -> _Moments:
    products = _products(moments, gradient)
    return moments._replace(products=products, bases=tuple(jnp.linalg.eigh(each)[1][..., ::-1] for each in products))


def _rotated(array: Array, bases: Sequence[Array]) -> Array:
    return bases[0].mT @ array @ bases[1] if bases else array


def _step(moments: _Moments, gradient: Array, count: Array) -> tuple[Array, _Moments]:
    first = _averaged(moments.first, gradient)
    second = _averaged(moments.second, _rotated(gradient, moments.bases) ** 2)
    bias = 1 - DECAY**count
    rotated = _rotated(first / bias, moments.bases) / (jnp.sqrt(second / bias) + EPSILON)
    direction = _rotated(rotated, [basis.mT for basis in moments.bases])
    return direction, _Moments(first, second, _products(moments, gradient), moments.bases)


def _refreshed(moments: _Moments) -> _Moments:
    """After one step of orthogonal iteration, in falling order of the eigenvalues, which the second moment follows."""
    second = moments.second
    bases = []
    for product, basis, axis in zip(moments.products, moments.bases, (-2, -1)):
        image = product @ basis
        order = jnp.argsort(-jnp.sum(basis * image, axis=-2))
        second = jnp.take_along_axis(second, order[..., :, None] if axis == -2 else order[..., None, :], axis)
        bases.append(jnp.linalg.qr(jnp.take_along_axis(image, order[..., None, :], -1))[0])
    return moments._replace(second=second, bases=tuple(bases))
