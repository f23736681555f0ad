"""Damped least squares on JAX's devices: one, several, or those of several processes.

Every process runs the same solve from the same seed, and so takes the same decisions. They share out the rows of a
step's Jacobian, and XLA sums the normal equations.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from colloca.arrays import Array
from colloca.errors import InputError, PeerLost
from colloca.linalg.damped import Orthogonal, column_norms

_ROUNDED = 512  # rows are padded to a multiple of this, so that few shapes are compiled


def _on_devices(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def guarded(*arguments: Any) -> Any:
        try:
            with jax.enable_x64(True):
                return method(*arguments)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                raise InputError("the device ran out of memory. Lower --memory, or use --device cpu.") from None
            if jax.process_count() > 1:
                raise PeerLost("another process of this solve has stopped or cannot be reached.") from error
            raise

    return guarded


class Devices:
    def __init__(self) -> None:
        everyone = sorted(jax.devices(), key=lambda device: device.process_index)
        self.accelerated, self.local = everyone[0].platform != "cpu", jax.local_device_count()
        self.process, self.processes = jax.process_index(), jax.process_count()
        mesh = Mesh(np.array(everyone), "rows")
        self.split = NamedSharding(mesh, PartitionSpec("rows"))
        whole = functools.partial(jax.jit, out_shardings=NamedSharding(mesh, PartitionSpec()))
        self.gram, self.times = whole(lambda rows: rows.T @ rows), whole(lambda rows, step: rows @ step)
        self.factor = whole(
            lambda gram, damping: _with_flag(jnp.linalg.cholesky(gram + damping**2 * jnp.eye(len(gram))))
        )
        self.solve = whole(lambda lower, rows, residual: -cho_solve((lower, True), residual @ rows))
        self._total = whole(lambda rows: rows.sum(axis=0))

    def placed(self, rows: Array) -> Array:
        """One array over all the devices, from each process's own rows."""
        return jax.make_array_from_process_local_data(self.split, rows)

    @_on_devices
    def shared(self, values: Sequence[float]) -> Array:
        """Every process's values, a row each."""
        rows = np.zeros((self.local, self.processes, len(values)))
        rows[0, self.process] = values
        return np.asarray(self._total(self.placed(rows))) if self.processes > 1 else rows[0]

    def orthogonal(self, jacobian: Array, damping: float) -> Orthogonal:
        return _DeviceOrthogonal(jacobian, damping)


def _with_flag(lower: Array) -> tuple[Array, Array]:
    return lower, jnp.isfinite(lower[-1, -1])


class ShardedEquations:
    """`NormalEquations`, from this process's rows. `shares` holds the numbers of every process's rows."""

    @_on_devices
    def __init__(self, devices: Devices, rows: Array, shares: Sequence[Array]) -> None:
        self.devices, self.own = devices, shares[devices.process]
        self.height = max(map(len, shares)) + -max(map(len, shares)) % (_ROUNDED * devices.local)
        starts = np.concatenate([place * self.height + np.arange(len(share)) for place, share in enumerate(shares)])
        self.places = starts[np.argsort(np.concatenate(shares))]
        self.rows = devices.placed(_padded(rows, self.height))
        self.gram = devices.gram(self.rows)

    @_on_devices
    def factor(self, damping: float) -> bool:
        self.lower, definite = self.devices.factor(self.gram, np.float64(damping))
        return bool(definite)

    @_on_devices
    def solve(self, residual: Array) -> Array:
        own = self.devices.placed(_padded(residual[self.own], self.height))
        return np.asarray(self.devices.solve(self.lower, self.rows, own))

    @_on_devices
    def times(self, step: Array) -> Array:
        return np.asarray(self.devices.times(self.rows, step))[self.places]


def _padded(rows: Array, height: int) -> Array:
    return np.pad(rows, [(0, height - len(rows))] + [(0, 0)] * (rows.ndim - 1))


class _DeviceOrthogonal(Orthogonal):
    """On one device of each process. With only a few rows for each column, sharing a QR out would save nothing."""

    @_on_devices
    def __init__(self, jacobian: Array, damping: float) -> None:
        self.rows, self.norms = len(jacobian), column_norms(jacobian)
        height = max(jacobian.shape) + -max(jacobian.shape) % _ROUNDED
        self.first, self.triangle = _qr(_padded(jacobian, height), self.norms)
        self._damp(damping)

    @_on_devices
    def _damp(self, damping: float) -> None:
        self.second, self.factor = _damped_qr(self.triangle, np.float64(damping))
        self.upper = np.asfortranarray(self.factor)

    @_on_devices
    def solve(self, residual: Array) -> tuple[Array, float]:
        step, left = _least(self.first, self.second, self.factor, _padded(residual, len(self.first)))
        return np.asarray(step) / self.norms, float(left)


@jax.jit
def _qr(jacobian: Array, norms: Array) -> Array:
    return tuple(jnp.linalg.qr(jacobian / norms))


@jax.jit
def _damped_qr(triangle: Array, damping: Array) -> Array:
    return tuple(jnp.linalg.qr(jnp.vstack([triangle, damping * jnp.eye(len(triangle))])))


@jax.jit
def _least(first: Array, second: Array, upper: Array, residual: Array) -> tuple[Array, Array]:
    rotated = residual @ first
    stacked = jnp.concatenate([rotated, 0 * rotated])
    reached = stacked @ second
    left = jnp.hypot(jnp.linalg.norm(residual - first @ rotated), jnp.linalg.norm(stacked - second @ reached))
    return -jax.scipy.linalg.solve_triangular(upper, reached), left
