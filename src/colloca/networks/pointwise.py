"""Networks written for one point in JAX, which then works out every derivative."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from colloca.arrays import Array, Rng
from colloca.networks.base import Network
from colloca.networks.taylor import Plan

_BLOCK = 256  # points in a compiled call: with one shape, nothing is compiled twice


@dataclass(frozen=True)
class Pointwise(Network):
    """Subclass it as a frozen dataclass with `parameters` and `at`, and `prepare` if there is work to share."""

    @abstractmethod
    def parameters(self, rng: Rng) -> Any:
        """Starting weights, as any nest of lists and dicts of NumPy arrays."""

    def prepare(self, parameters: Any) -> Any:
        """Whatever does not depend on the point, such as a convolution's output."""
        return parameters

    @abstractmethod
    def at(self, context: Any, point: Array) -> Array:
        """The outputs at a point of [-1, 1]^d, as a smooth function of it. `context` is what `prepare` gave."""

    def features(self, point: Array) -> Array:
        """The point with each periodic coordinate as a cosine and a sine. A network must see it in no other form."""
        pairs = [
            [jnp.cos(jnp.pi * value), jnp.sin(jnp.pi * value)] if wraps else [value]
            for value, wraps in zip(point, self.periodic)
        ]
        return jnp.stack([value for pair in pairs for value in pair])

    @property
    def size(self) -> int:
        return sum(np.size(leaf) for leaf in jax.tree.leaves(self._example))

    @functools.cached_property
    def _example(self) -> Any:
        return self.parameters(np.random.default_rng(0))

    def initial(self, rng: Rng) -> Array:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(self.parameters(rng))], dtype=float)

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        if not isinstance(weights, np.ndarray):  # already inside a compiled step
            return _jets(self, plan, weights, points)
        return np.hstack(_in_blocks(lambda block: _jets(self, plan, weights, block), points))[:, : len(points)]

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        blocks = _in_blocks(lambda block: _tangent(self, plan, weights, direction, block), points)
        jets, change = np.concatenate(blocks, axis=2)[:, :, : len(points)]
        return jets, change

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        # Differentiating `prepare` anew at every point would cost far more than chaining through its Jacobian.
        staged = type(self).prepare is not Pointwise.prepare
        for cotangent, rows in zip(cotangents, out):
            blocks = _in_blocks(functools.partial(_rows, self, plan, weights), points, cotangent.swapaxes(0, 1))
            by_context = np.concatenate(blocks)[: len(points)]
            rows[:] = by_context @ _context_jacobian(self, weights.tobytes()) if staged else by_context


def _in_blocks(function: Callable[..., Array], *arrays: Array) -> list[Array]:
    count = len(arrays[0])
    padded = [np.pad(array, [(0, -count % _BLOCK)] + [(0, 0)] * (array.ndim - 1), "edge") for array in arrays]
    with jax.enable_x64(True):
        blocks = [function(*(array[at : at + _BLOCK] for array in padded)) for at in range(0, count, _BLOCK)]
    return [np.asarray(block) for block in blocks]


def _context(network: Pointwise, weights: Array) -> Any:
    return network.prepare(ravel_pytree(network._example)[1](weights))


def _point_jets(network: Pointwise, plan: Plan, context: Any, point: Array) -> Array:
    def along(inner: Callable[[Array], Array], axis: int) -> Callable[[Array], Array]:
        return lambda where: jax.jvp(inner, (where,), (jnp.eye(len(point))[axis],))[1]

    value: Callable[[Array], Array] = functools.partial(network.at, context)
    axes = [[axis for axis, order in enumerate(orders) for _ in range(order)] for orders in plan]
    return jnp.stack([functools.reduce(along, taken, value)(point) for taken in axes])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _jets(network: Pointwise, plan: Plan, weights: Array, points: Array) -> Array:
    return jax.vmap(functools.partial(_point_jets, network, plan, _context(network, weights)), out_axes=1)(points)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _tangent(network: Pointwise, plan: Plan, weights: Array, direction: Array, points: Array) -> Array:
    return jnp.stack(jax.jvp(lambda moved: _jets(network, plan, moved, points), (weights,), (direction,)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _rows(network: Pointwise, plan: Plan, weights: Array, points: Array, cotangents: Array) -> Array:
    def row(point: Array, cotangent: Array) -> Array:
        gradient = jax.grad(lambda context: jnp.sum(cotangent * _point_jets(network, plan, context, point)))
        return ravel_pytree(gradient(context))[0]

    context = _context(network, weights)
    return jax.vmap(row)(points, cotangents)


@functools.partial(jax.jit, static_argnums=0)
def _by_weights(network: Pointwise, weights: Array) -> Array:
    return jax.jacfwd(lambda moved: ravel_pytree(_context(network, moved))[0])(weights)


@functools.lru_cache(maxsize=1)
def _context_jacobian(network: Pointwise, weights: bytes) -> Array:
    with jax.enable_x64(True):
        return np.asarray(_by_weights(network, np.frombuffer(weights)))
