"""Networks made of networks: each for some unknowns, or in a region of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from colloca.arrays import Array, Rng, total
from colloca.networks.base import Affine, Network
from colloca.networks.taylor import Plan, stretch


@dataclass(frozen=True)
class Composite(Network):
    """Its weights are those of its parts, one after another."""

    parts: tuple[Network, ...]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def spectral(self) -> bool:
        return max(self.parts, key=lambda part: len(part.periodic)).spectral

    def _spans(self) -> Iterator[tuple[Network, slice]]:
        start = 0
        for part in self.parts:
            yield part, slice(start, start := start + part.size)

    def split(self, weights: Array) -> list[tuple[Network, Array]]:
        return [(part, weights[span]) for part, span in self._spans()]

    def rebuilt(self, parts: list[tuple[Network, Array]]) -> tuple[Self, Array]:
        networks, weights = zip(*parts)
        return replace(self, parts=networks), np.concatenate(weights)

    def initial(self, rng: Rng) -> Array:
        return np.concatenate([part.initial(rng) for part in self.parts])

    def sibling(self, weights: Array, rng: Rng) -> Array:
        return np.concatenate([part.sibling(own, rng) for part, own in self.split(weights)])

    def widened(self, weights: Array, factor: float, rng: Rng) -> tuple[Self, Array]:
        return self.rebuilt([part.widened(own, factor, rng) for part, own in self.split(weights)])


@dataclass(frozen=True)
class Piecewise(Composite):
    """A network for each region. Points come with one more column, which is their region."""

    frames: tuple[tuple[tuple[float, ...], tuple[float, ...]], ...]  # the centre and half widths of each part's box

    def _views(self, points: Array, plan: Plan) -> Iterator[tuple[Network, slice, Array, Array, Array]]:
        """Each part that owns any points: its span, those points' rows and own coordinates, and its jets' factors."""
        for region, ((part, span), (centre, half)) in enumerate(zip(self._spans(), self.frames)):
            factors = stretch(plan, 1 / np.array(half))
            own = (points[:, :-1] - np.array(centre)) / np.array(half)
            if not isinstance(points, np.ndarray):  # in a compiled step shapes are fixed, so each part sees all
                yield part, span, slice(None), own, factors * (points[:, -1:] == region)
            elif (rows := np.flatnonzero(points[:, -1] == region)).size:
                yield part, span, rows, own[rows], factors

    def steepness(self, points: Array, plan: Plan) -> Array:
        steepness = np.ones((len(plan), len(points), self.outputs))
        for part, _, rows, own, factors in self._views(points, plan):
            # A thin region's network can bend by all of its factors, though the solution seldom does.
            steepness[:, rows] = part.steepness(own, plan) * np.sqrt(factors)
        return steepness

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        # Only time is ever reframed, and regions that marching passes through do not divide it.
        parts: list[Array] = [part.reframed(own, inputs, outputs) for part, own in self.split(weights)]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        views = self._views(points, plan)
        if not isinstance(points, np.ndarray):
            return total(factors * part.jets(weights[span], own, plan) for part, span, _, own, factors in views)
        jets = np.empty((len(plan), len(points), self.outputs))
        for part, span, rows, own, factors in views:
            jets[:, rows] = factors * part.jets(weights[span], own, plan)
        return jets

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        both = np.empty((2, len(plan), len(points), self.outputs))
        for part, span, rows, own, factors in self._views(points, plan):
            both[:, :, rows] = factors * np.array(part.tangent(weights[span], direction[span], own, plan))
        return both[0], both[1]

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        out[:] = 0
        for part, span, rows, own, factors in self._views(points, plan):
            inner = np.empty((len(out), len(rows), part.size))
            part.pull_back(weights[span], own, plan, factors * cotangents[:, :, rows], inner)
            out[:, rows, span] = inner
