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


@dataclass(frozen=True)
class MLP(Network):
    widths: tuple[int, ...] = (16, 16, 16)
    activation: str = "tanh"  # of the first layer; the later ones are tanh
    sharpness: float = 1.0  # how large the first layer's weights start
    stretch: tuple[float, ...] = ()  # further factors on them, by coordinate
    extras: tuple[str, ...] = ()  # further inputs; see `embed`

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return list(
            itertools.pairwise([len(self.periodic) + sum(self.periodic) + len(self.extras), *self.widths, self.outputs])
        )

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
        matrix, by_extras = np.split(matrix, [len(matrix) - len(self.extras)])
        # Half the units start smooth, so that a singular input that is not needed does no harm.
        by_extras[:, ::2] = 0.5 * rng.standard_normal(by_extras[:, ::2].shape)
        directions = rng.standard_normal(matrix.shape)
        lengths = self.sharpness * rng.random(len(bias)) ** (1 / len(self.periodic))
        matrix[:] = directions / np.linalg.norm(directions, axis=0) * lengths
        matrix[np.repeat(self.periodic, np.add(self.periodic, 1))] *= 0.4  # a cosine input is π times steeper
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
            sharpness = self.sharpness * factor ** (1 / len(self.periodic))
            wide = replace(self, widths=(round(self.widths[0] * factor),), sharpness=sharpness)
        else:
            wide = replace(self, widths=tuple(round(width * factor**0.5) for width in self.widths))
        grown = wide.initial(rng)
        for (matrix, bias), (old_matrix, old_bias) in zip(wide.layers(grown), self.layers(weights)):
            inputs, outputs = old_matrix.shape
            matrix[:inputs, :outputs], bias[:outputs] = old_matrix, old_bias
            matrix[inputs:, :outputs] *= 1e-4  # at exactly zero, the new units' own weights would have no gradient
        return wide, grown

    def steepness(self, points: Array, plan: Plan) -> Array:
        if not self.extras:
            return 1.0
        singular = embed(self.periodic, self.extras, points, plan)[..., -len(self.extras) :]
        return np.maximum(0.3 * np.abs(singular).max(axis=-1, keepdims=True), 1)

    def sibling(self, weights: Array, rng: Rng) -> Array:
        sibling = weights * (1 + 0.02 * rng.standard_normal(self.size))
        sharper = rng.uniform(1.25, 1.4)
        for part in self.layers(sibling)[0]:
            part *= sharper
        return sibling

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        if self.extras and not (np.all(inputs[0] == 1) and np.all(inputs[1] == 0)):
            return None
        weights = weights.copy()
        (matrix, bias), *_, (last, last_bias) = self.layers(weights)
        for row, wraps, slope, shift in zip(np.cumsum(np.add(self.periodic, 1)) - 1, self.periodic, *inputs):
            if not wraps:
                bias += shift * matrix[row]
                matrix[row] *= slope
        last *= outputs[0]
        last_bias[:] = last_bias * outputs[0] + outputs[1]
        return weights

    def _forward(self, weights: Array, points: Array, plan: Plan, slopes: bool) -> tuple[list[Array], list[Array]]:
        """The jets entering each layer and, if asked for, the jets of each activation's slope."""
        xp = weights.__array_namespace__()
        entering, gains = [embed(self.periodic, self.extras, points, plan)], []
        for depth, (matrix, bias) in enumerate(self.layers(weights)[:-1]):
            inner = entering[-1] @ matrix
            outer = taylor.slopes("tanh" if depth else self.activation, inner[0] + bias, sum(plan[-1]) + slopes)
            entering.append(xp.asarray(taylor.compose(plan, outer, inner)))
            if slopes:
                gains.append(taylor.compose(plan, outer[1:], inner))
        return entering, gains

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        return self._output(weights, self._forward(weights, points, plan, False)[0][-1], plan)

    def _output(self, weights: Array, entering: Array, plan: Plan) -> Array:
        matrix, bias = self.layers(weights)[-1]
        return entering @ matrix + np.eye(len(plan), 1)[:, :, None] * bias  # the bias has no derivatives

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        entering, gains = self._forward(weights, points, plan, True)
        change: Array = None
        for depth, ((matrix, _), (d_matrix, d_bias)) in enumerate(zip(self.layers(weights), self.layers(direction))):
            direct = entering[depth] @ d_matrix
            direct[0] += d_bias
            change = direct + np.asarray(taylor.multiply(plan, gains[depth - 1], change)) @ matrix if depth else direct
        return self._output(weights, entering[-1], plan), change

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        entering, gains = self._forward(weights, points, plan, True)
        layers = self.layers(weights)
        for cotangent, rows in zip(cotangents, out):
            for depth, (by_matrix, by_bias) in reversed(list(enumerate(self.layers(rows)))):
                if len(plan) == 1:
                    np.multiply(entering[depth][0, :, :, None], cotangent[0, :, None, :], out=by_matrix)
                else:
                    np.matmul(entering[depth].transpose(1, 2, 0), cotangent.transpose(1, 0, 2), out=by_matrix)
                by_bias[:] = cotangent[0]
                if depth:
                    cotangent = np.asarray(
                        taylor.multiply_transposed(plan, gains[depth - 1], cotangent @ layers[depth][0].T)
                    )
