"""The multilayer perceptron, with its derivatives written out so that it needs no compiler."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks import taylor
from colloca.networks.base import Affine, Network
from colloca.networks.inputs import embed
from colloca.networks.taylor import Plan

PERIODIC_SHARE = 0.4  # of the usual weights, on a cosine input, which is π times steeper


@dataclass(frozen=True)
class MLP(Network):
    widths: tuple[int, ...] = (16, 16, 16)
    activation: str = "tanh"  # of the first layer; the later ones are tanh
    sharpness: float = 1.0  # how large the first layer's weights start
    stretch: tuple[float, ...] = ()  # further factors on them, by coordinate

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        inputs = len(self.periodic) + sum(self.periodic)
        return list(itertools.pairwise([inputs, *self.widths, self.outputs]))

    @property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self._shapes)

    @property
    def spectral(self) -> bool:
        return len(self.widths) == 1

    def layers(self, weights: Array) -> list[tuple[Array, Array]]:
        """Each layer's matrix and bias, as views of the last axis of `weights`."""
        result, start = [], 0
        for inputs, outputs in self._shapes:
            middle = start + inputs * outputs
            matrix = weights[..., start:middle].reshape(*weights.shape[:-1], inputs, outputs)
            start = middle + outputs
            result.append((matrix, weights[..., middle:start]))
        return result

    def initial(self, rng: Rng) -> Array:
        weights = np.zeros(self.size)
        (matrix, bias), *hidden, (last, _) = self.layers(weights)
        directions = rng.standard_normal(matrix.shape)
        lengths = self.sharpness * rng.random(len(bias)) ** (1 / len(self.periodic))
        matrix[:] = directions / np.linalg.norm(directions, axis=0) * lengths
        matrix[np.repeat(self.periodic, np.add(self.periodic, 1))] *= PERIODIC_SHARE
        matrix *= np.repeat(self.stretch or [1] * len(self.periodic), np.add(self.periodic, 1))[:, None]
        # Every unit turns over somewhere inside the domain.
        bias[:] = rng.uniform(-1, 1, len(bias)) * (np.pi if self.activation == "sin" else lengths)
        for matrix, bias in hidden:
            matrix[:] = rng.standard_normal(matrix.shape) / np.sqrt(len(matrix))
            bias[:] = 0.2 * rng.standard_normal(len(bias))
        last[:] = 0.1 * rng.standard_normal(last.shape) / np.sqrt(len(last))
        return weights

    def widened(self, weights: Array, factor: float, rng: Rng) -> tuple["MLP", Array]:
        if self.spectral:  # more waves need a wider band, or they only repeat each other
            sharpness = self.sharpness * factor ** (1 / min(len(self.periodic), 4))
            wide = replace(self, widths=(round(self.widths[0] * factor),), sharpness=sharpness)
        else:
            wide = replace(self, widths=tuple(round(width * factor**0.5) for width in self.widths))
        return wide, wide._grown_from(self, weights, rng)

    def with_waves(self, weights: Array, band: Array, count: int, rng: Rng) -> tuple["MLP", Array]:
        """One layer of sines with `count` more, whose frequencies by coordinate reach `band`, and nearly its values."""
        wide = replace(self, widths=(self.widths[0] + count,), sharpness=1.0, stretch=tuple(band.tolist()))
        return wide, wide._grown_from(self, weights, rng)

    def _grown_from(self, narrow: "MLP", weights: Array, rng: Rng) -> Array:
        """The `weights` of a narrower network, with fresh units that add next to nothing to its values."""
        grown = self.initial(rng)
        for (matrix, bias), (old_matrix, old_bias) in zip(self.layers(grown), narrow.layers(weights)):
            inputs, outputs = old_matrix.shape
            matrix[:inputs, :outputs] = old_matrix
            bias[:outputs] = old_bias
            matrix[inputs:, :outputs] *= 1e-4  # at exactly zero, the new units' own weights would have no gradient
        return grown

    def quickened(self, weights: Array, factors: Array) -> Array:
        """With the first layer's frequencies multiplied by these factors, by coordinate."""
        weights = weights.copy()
        self.layers(weights)[0][0][:] *= np.repeat(factors, np.add(self.periodic, 1))[:, None]
        return weights

    def sibling(self, weights: Array, rng: Rng) -> Array:
        sibling = weights * (1 + 0.02 * rng.standard_normal(self.size))
        sharper = rng.uniform(1.25, 1.4)
        for part in self.layers(sibling)[0]:
            part *= sharper
        return sibling

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        weights = weights.copy()
        (matrix, bias), *_, (last, last_bias) = self.layers(weights)
        for row, wraps, slope, shift in zip(np.cumsum(np.add(self.periodic, 1)) - 1, self.periodic, *inputs):
            if not wraps:
                bias += shift * matrix[row]
                matrix[row] *= slope
        last *= outputs[0]
        last_bias[:] = last_bias * outputs[0] + outputs[1]
        return weights

    def _inputs(self, points: Array, plan: Plan) -> Array:
        return embed(dict(enumerate(self.periodic)), points, plan)

    def _forward(self, weights: Array, points: Array, plan: Plan, slopes: bool) -> tuple[list[Array], list[Array]]:
        """The jets entering each layer and, if asked for, the jets of each activation's slope.

        Each jet stays a list of matrices: stacking them costs NumPy a copy, and XLA more than half its speed.
        """
        entering, gains = [list(self._inputs(points, plan))], []
        for depth, (matrix, bias) in enumerate(self.layers(weights)[:-1]):
            inner = _affine(entering[-1], matrix, bias)
            outer = taylor.slopes("tanh" if depth else self.activation, inner[0], sum(plan[-1]) + slopes)
            entering.append(taylor.compose(plan, outer, inner))
            if slopes:
                gains.append(taylor.compose(plan, outer[1:], inner))
        return entering, gains

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        entering = self._forward(weights, points, plan, False)[0]
        return weights.__array_namespace__().asarray(_affine(entering[-1], *self.layers(weights)[-1]))

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        entering, gains = self._forward(weights, points, plan, True)
        layers, changes = self.layers(weights), self.layers(direction)
        change = _affine(entering[0], *changes[0])
        for state, gain, (matrix, _), moved in zip(entering[1:], gains, layers[1:], changes[1:]):
            passed = taylor.multiply(plan, gain, change)
            change = [direct + part @ matrix for direct, part in zip(_affine(state, *moved), passed)]
        return np.asarray(_affine(entering[-1], *layers[-1])), np.asarray(change)

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        entering, gains = self._forward(weights, points, plan, True)
        layers, states = self.layers(weights), [np.asarray(state).transpose(1, 2, 0) for state in entering]
        for cotangent, rows in zip(cotangents, out):
            for depth, (by_matrix, by_bias) in reversed(list(enumerate(self.layers(rows)))):
                outer_product = np.multiply if len(plan) == 1 else np.matmul  # which is slow on one term
                outer_product(states[depth], cotangent.transpose(1, 0, 2), out=by_matrix)
                by_bias[:] = cotangent[0]
                if depth:
                    passed = cotangent @ layers[depth][0].T
                    cotangent = np.asarray(taylor.multiply_transposed(plan, gains[depth - 1], passed))


def _affine(jet: list[Array], matrix: Array, bias: Array) -> list[Array]:
    return [jet[0] @ matrix + bias, *(derivative @ matrix for derivative in jet[1:])]
