"""The network for a vector coordinate: an MLP fed with sums, over the components, of functions that they share.

Each first-layer unit so applies one learned function to every component and adds up the results. Such sums can
express any function that is symmetric in the components, with a number of weights that does not depend on theirs.
Coordinates that are not like the others are fed in directly as well.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.base import Affine
from colloca.networks.curvature import Operator, Pass
from colloca.networks.inputs import embed
from colloca.networks.mlp import MLP
from colloca.networks.taylor import Plan, table

MOST_SUMS = 16
_STEP = 1e-40  # imaginary, so that it gives a derivative with no cancellation


def series(columns: Array, periodic: bool, count: int) -> Array:
    """1 and the next `count` Chebyshev polynomials, or cosines and sines, shaped (points, terms, components)."""
    xp = columns.__array_namespace__()
    if periodic:
        waves = [wave(np.pi * turns * columns) for turns in range(1, count // 2 + 1) for wave in (xp.cos, xp.sin)]
        return xp.stack([xp.ones_like(columns), *waves], axis=1)
    terms, twice = [xp.ones_like(columns), columns], 2 * columns
    while len(terms) <= count:
        terms.append(twice * terms[-1] - terms[-2])
    return xp.stack(terms[: count + 1], axis=1)


def _differentiation(periodic: bool, count: int) -> Array:
    """From a function's factors on the series to its derivative's."""
    if periodic:
        return np.pad(np.kron(np.diag(np.pi * np.arange(1, count // 2 + 1)), [[0, 1], [-1, 0]]), (1, 0))
    return np.pad(np.polynomial.chebyshev.chebder(np.eye(count + 1)), ((0, 1), (0, 0)))[: count + 1]


class _Rows(NamedTuple):
    """Where a plan's first and second derivatives lie."""

    rows: Array
    orders: Array  # less 1
    axes: Array


@functools.lru_cache(maxsize=64)
def _pure(plan: Plan) -> _Rows | None:
    """None if it has mixed or higher derivatives, or none at all."""
    orders = table(plan)[1:]
    if not len(orders) or orders.max() > 2 or (np.count_nonzero(orders, axis=1) > 1).any():
        return None
    return _Rows(np.arange(1, len(plan)), orders.max(axis=1).astype(int) - 1, orders.argmax(axis=1))


@dataclass(frozen=True)
class Pooled(MLP):
    direct: tuple[int, ...] = ()  # the coordinates that are inputs themselves
    span: tuple[int, int] = (0, 0)  # the vector's axes
    basis: tuple[tuple[float, ...], ...] = ()  # each shared function's factors on the series up to its own place
    sums: int = 0  # how many of those are in use

    @functools.cached_property
    def _head(self) -> MLP:
        count = len(self.direct) + sum(self.periodic[axis] for axis in self.direct) + self.sums
        return MLP((False,) * count, self.outputs, self.widths, self.activation, self.sharpness)

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return self._head._shapes

    def _factors(self, order: int) -> Array:
        """Of the shared functions' derivatives on the series, shaped (sums, terms)."""
        factors = np.array([np.pad(row, (0, self.sums + 1 - len(row))) for row in self.basis[: self.sums]])
        change = np.linalg.matrix_power(_differentiation(self.periodic[self.span[0]], self.sums), order)
        return factors.reshape(self.sums, self.sums + 1) @ change.T

    @functools.cached_property
    def _low_factors(self) -> list[Array]:
        return list(map(self._factors, range(3)))

    def _series(self, points: Array) -> Array:
        return series(points[:, slice(*self.span)], self.periodic[self.span[0]], self.sums)

    def initial(self, rng: Rng) -> Array:
        weights = self._head.initial(rng)
        # With many inputs a ball's volume lies at its rim, yet slow units matter most.
        self.layers(weights)[0][0][:] *= rng.random(self.widths[0]) ** 0.7
        return weights

    def widened(self, weights: Array, factor: float, rng: Rng) -> tuple[MLP, Array]:
        richer = replace(self, sums=min(self.sums + 2, len(self.basis)))
        (matrix, _), *_ = self.layers(weights)
        weights = np.insert(weights, matrix.size, np.zeros(richer.size - self.size))
        wide, weights = MLP.widened(richer, weights, max(factor * self.size / richer.size, 1), rng)
        return wide, weights

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        """Only time is ever reframed, and that is a direct input."""
        axes = np.repeat(np.array(self.direct, int), [1 + self.periodic[axis] for axis in self.direct])
        slope, shift = (np.append(each[axes], [rest] * self.sums) for each, rest in zip(inputs, (1.0, 0.0)))
        return self._head.reframed(weights, (slope, shift), outputs)

    def steepness(self, points: Array, plan: Plan) -> Array:
        """A function that varies by about 1 changes by only this much along each of many components."""
        return np.where(table(plan)[:, slice(*self.span)].any(axis=1), np.diff(self.span) ** -0.5, 1.0)[:, None, None]

    def _inputs(self, points: Array, plan: Plan) -> Array:
        xp, terms, (start, stop) = points.__array_namespace__(), self._series(points), self.span
        rows = [terms.sum(axis=2) @ self._low_factors[0].T]
        for orders in table(plan)[1:]:
            axis = int(orders.argmax())
            alone = start <= axis < stop and orders[axis] == orders.sum()
            rows.append(terms[..., axis - start] @ self._factors(int(orders[axis])).T if alone else 0 * rows[0])
        own = {axis: self.periodic[axis] for axis in self.direct}
        return xp.concat([*([embed(own, points, plan)] if own else []), xp.stack(rows)], axis=-1)

    def _rows(self, weights: Array, plan: Plan) -> _Rows | None:
        """None where plain Taylor mode has to serve."""
        wraps = any(self.periodic[axis] for axis in self.direct)
        return None if wraps or not isinstance(weights, np.ndarray) else _pure(plan)

    def _pass(self, weights: Array, points: Array) -> tuple[Pass, Array, Array]:
        """With the series, and the shared functions' slopes shaped (points, sums, components)."""
        terms = self._series(points)
        inputs = np.hstack([points[:, self.direct], terms.sum(axis=2) @ self._low_factors[0].T])
        return Pass(self._head, weights, inputs), terms, self._low_factors[1] @ terms

    @functools.cached_property
    def _both(self) -> tuple[Array, Array]:
        """The components that are direct inputs too: their places among those, and in the vector."""
        places = np.flatnonzero([self.span[0] <= axis < self.span[1] for axis in self.direct])
        return places, np.array(self.direct, int)[places] - self.span[0]

    def _jets(self, run: Pass, terms: Array, slopes: Array, wanted: _Rows) -> Array:
        plain, span, (places, components) = len(self.direct), slice(*self.span), self._both
        jets = np.empty((len(wanted.rows) + 1, len(terms), self.outputs))
        finish: Any = np.imag if np.iscomplexobj(run.values) else np.real  # the imaginary part is the change
        jets[0] = finish(run.values)
        for output in range(self.outputs):
            gradient, diagonal, columns = map(finish, run.derivatives(output, plain))
            both = np.zeros((2, len(terms), len(self.periodic)))
            both[:, :, span] = (
                np.stack([gradient[:, plain:] @ each for each in self._low_factors[1:]], 1) @ terms
            ).swapaxes(0, 1)
            both[1, :, span] += np.einsum("nkd,nkd->nd", slopes, columns[:, plain:] @ slopes)
            both[0][:, self.direct] += gradient[:, :plain]
            both[1][:, self.direct] += diagonal
            both[1][:, components + self.span[0]] += 2 * np.einsum(
                "nak,nka->na", columns[:, places], slopes[..., components]
            )
            jets[wanted.rows, :, output] = both[wanted.orders, :, wanted.axes]
        return jets

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        if not (wanted := self._rows(weights, plan)):
            return super().jets(weights, points, plan)
        return self._jets(*self._pass(weights, points), wanted)

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        if not (wanted := self._rows(weights, plan)):
            return super().tangent(weights, direction, points, plan)
        run, terms, slopes = self._pass(weights, points)
        moved = Pass(self._head, weights + 1j * _STEP * direction, run.entering[0])
        return self._jets(run, terms, slopes, wanted), self._jets(moved, terms, slopes, wanted) / _STEP

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        if not (wanted := self._rows(weights, plan)):
            return super().pull_back(weights, points, plan, cotangents, out)
        (run, terms, slopes), (places, components), plain = self._pass(weights, points), self._both, len(self.direct)
        out[:] = 0
        for expression, output in np.argwhere(cotangents.any(axis=(1, 2))):
            cotangent, both = cotangents[expression, :, :, output], np.zeros((2, *points.shape))
            both[wanted.orders, :, wanted.axes] = cotangent[wanted.rows]
            wide = both[:, :, slice(*self.span)]
            by_terms = terms @ wide.transpose(1, 2, 0)
            first = by_terms[..., 0] @ self._low_factors[1].T + by_terms[..., 1] @ self._low_factors[2].T
            weighted, columns = slopes * wide[1][:, None], np.zeros((len(points), plain + self.sums, self.sums))
            columns[:, places], columns[:, plain:] = (
                weighted[..., components].swapaxes(1, 2),
                weighted @ slopes.swapaxes(1, 2),
            )
            operator = Operator(
                cotangent[0], np.hstack([both[0][:, self.direct], first]), both[1][:, self.direct], columns
            )
            run.pull_back(output, operator, out[expression])
