"""Several networks side by side, for unknowns that cannot share inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.base import Affine, Network
from colloca.networks.taylor import Plan


@dataclass(frozen=True)
class Joined(Network):
    parts: tuple[Network, ...]
    columns: tuple[tuple[int, ...], ...]  # the outputs that each part gives

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def spectral(self) -> bool:
        return all(part.spectral for part in self.parts)

    def spans(self) -> Iterator[tuple[Network, slice]]:
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.size)

    def _gather(self, jets: Sequence[Array]) -> Array:
        return jets[0].__array_namespace__().concat(jets, axis=-1)[..., np.argsort(np.concatenate(self.columns))]

    def initial(self, rng: Rng) -> Array:
        return np.concatenate([part.initial(rng) for part in self.parts])

    def steepness(self, points: Array, plan: Plan) -> Array:
        return self.parts[0].steepness(points, plan)

    def sibling(self, weights: Array, rng: Rng) -> Array:
        return np.concatenate([part.sibling(weights[span], rng) for part, span in self.spans()])

    def widened(self, weights: Array, factor: float, rng: Rng) -> tuple["Joined", Array]:
        parts, grown = zip(*(part.widened(weights[span], factor, rng) for part, span in self.spans()))
        return replace(self, parts=parts), np.concatenate(grown)

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        parts: list[Array] = [
            part.reframed(weights[span], inputs, (outputs[0][list(columns)], outputs[1][list(columns)]))
            for (part, span), columns in zip(self.spans(), self.columns)
        ]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        return self._gather([part.jets(weights[span], points, plan) for part, span in self.spans()])

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        jets, changes = zip(
            *(part.tangent(weights[span], direction[span], points, plan) for part, span in self.spans())
        )
        return self._gather(jets), self._gather(changes)

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        for (part, span), columns in zip(self.spans(), self.columns):
            part.pull_back(weights[span], points, plan, cotangents[..., list(columns)], out[..., span])
