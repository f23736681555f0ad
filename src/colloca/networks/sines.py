"""The network of one cell: a layer of slow sines for each coordinate, and products of those layers' outputs.

Neuron j of a layer is cos(jωx) for even j and sin(jωx) for odd j, on x in [-1, 1]. The first p + 1 of them span the
polynomials of degree p in s = sin(ωx)/sin(ω), so Legendre's Pⱼ(s) is a fixed linear layer on top of them that has no
cancellation. Only the output weights are fitted, as in a local extreme learning machine.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from colloca.arrays import Floats, Ints
from colloca.language.nodes import Orders

# ω. It is part of the run format. So slow a layer converges under splitting as polynomials do, down to rounding.
FREQUENCY = 0.1
# Further Legendre terms that hold an output to rounding: they fall off as (jω²/24)ᵏ/k! for every two degrees.
_SERIES_TAIL = 14
_ROUNDING = 2e-15


@dataclass(frozen=True)
class SineLayer:
    """Outputs 0 to `degree`, orthonormal under the mean over [-1, 1].

    Those up to `skip` are a skip connection: exact powers of x. In space they hold rigid motions and constant
    curvature, without which splitting a cell stops converging.
    """

    degree: int
    skip: int

    def outputs(self, x: Floats, order: int = 0) -> Floats:
        """Their derivatives of that order, shaped (*x.shape, degree + 1)."""
        series = _series(self, order)
        return legendre.legvander(x, len(series) - 1) @ series


@functools.cache
def _series(layer: SineLayer, order: int) -> Floats:
    """The Legendre series of each output's derivative, a column each, which is the fastest way to evaluate them."""
    if order:
        return np.asarray(legendre.legder(_series(layer, 0), order), float)
    terms = layer.degree + _SERIES_TAIL + 1
    x, _ = legendre.leggauss(terms)
    neurons = legendre.legvander(np.sin(FREQUENCY * x) / np.sin(FREQUENCY), layer.degree)
    series = np.linalg.solve(legendre.legvander(x, terms - 1), neurons)
    series[np.abs(series) < _ROUNDING] = 0
    exact = min(layer.skip, layer.degree) + 1
    series[:, :exact] = np.eye(terms, exact)
    norms = 1 / np.sqrt(2 * np.arange(terms) + 1)[:, None]
    lower = np.linalg.cholesky((norms * series).T @ (norms * series))
    return series @ np.triu(np.linalg.inv(lower).T)


@dataclass(frozen=True)
class CellNetwork:
    """The products φᵢ(x)φⱼ(y)… of the layers' outputs with i + j + … ≤ `degree`, in rising order of that sum."""

    dimension: int
    degree: int

    @property
    def layer(self) -> SineLayer:
        return SineLayer(self.degree, skip=2)

    @property
    def indices(self) -> Ints:
        """The i, j, … of each output, shaped (outputs, dimension)."""
        return _indices(self.dimension, self.degree)

    @property
    def size(self) -> int:
        return len(self.indices)

    def table(self, points: Floats, derivatives: Sequence[Orders]) -> Floats:
        """The outputs' derivatives at points shaped (..., m, dimension), as (..., derivatives, m, outputs)."""
        *batch, count, _ = points.shape
        table = np.ones((*batch, len(derivatives), count, self.size))
        for axis in range(self.dimension):
            for order in {orders[axis] for orders in derivatives}:
                factor = self.layer.outputs(points[..., axis], order).take(self.indices[:, axis], axis=-1)
                for row, orders in enumerate(derivatives):
                    if orders[axis] == order:
                        table[..., row, :, :] *= factor
        return table


@functools.cache
def _indices(dimension: int, degree: int) -> Ints:
    every = itertools.product(range(degree + 1), repeat=dimension)
    kept = sorted((each for each in every if sum(each) <= degree), key=sum)
    return np.array(kept, int).reshape(len(kept), dimension)


def time_layer(degree: int) -> SineLayer:
    """With no skip, so that collocation at Radau's points in s keeps its superconvergence."""
    return SineLayer(degree, skip=0)
