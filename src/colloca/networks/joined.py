"""Several networks side by side, for unknowns that cannot share inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks.base import Affine, Network
from colloca.networks.composite import Composite
from colloca.networks.taylor import Plan


@dataclass(frozen=True)
class Joined(Composite):
    columns: tuple[tuple[int, ...], ...]  # the outputs that each part gives
    axes: tuple[tuple[int, ...], ...]  # the coordinates that each part sees

    def _views(self, points: Array, plan: Plan) -> Iterator[tuple[Network, slice, Array, Plan, Array]]:
        """Each part with its weights' span, its points and its plan, and which rows of the whole plan those are."""
        for (part, span), axes in zip(self._spans(), self.axes):
            rows = [row for row, orders in enumerate(plan) if sum(orders) == sum(orders[axis] for axis in axes)]
            own = tuple(tuple(plan[row][axis] for axis in axes) for row in rows)
            seen = points if len(axes) == len(self.periodic) else points[:, np.array(axes, int)]
            yield part, span, seen, own, np.eye(len(plan))[:, rows]

    def _gather(self, jets: Sequence[Array], rows: Sequence[Array]) -> Array:
        xp = jets[0].__array_namespace__()
        placed = [xp.tensordot(where, part, 1) for where, part in zip(rows, jets)]
        return xp.concat(placed, axis=-1)[..., np.argsort(np.concatenate(self.columns))]

    def steepness(self, points: Array, plan: Plan) -> Array:
        steepness = np.ones((len(plan), len(points), self.outputs))
        for part, columns, axes in zip(self.parts, self.columns, self.axes):
            if len(axes) == len(self.periodic):
                steepness[..., columns] = part.steepness(points, plan)
        return steepness

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        def pick(affine: Affine, places: tuple[int, ...]) -> Affine:
            return affine[0][list(places)], affine[1][list(places)]

        parts: list[Array] = [
            part.reframed(weights[span], pick(inputs, axes), pick(outputs, columns))
            for (part, span), columns, axes in zip(self._spans(), self.columns, self.axes)
        ]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        views = self._views(points, plan)
        return self._gather(*zip(*((part.jets(weights[span], at, own), rows) for part, span, at, own, rows in views)))

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        views = self._views(points, plan)
        jets, changes, places = zip(
            *((*part.tangent(weights[span], direction[span], at, own), rows) for part, span, at, own, rows in views)
        )
        return self._gather(jets, places), self._gather(changes, places)

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        for (part, span, at, own, rows), columns in zip(self._views(points, plan), self.columns):
            part.pull_back(
                weights[span], at, own, cotangents[:, rows.argmax(axis=0)][..., list(columns)], out[..., span]
            )


@dataclass(frozen=True)
class Constant(Network):
    """The network of no coordinates, for inferred constants: its weights are its outputs."""

    @property
    def size(self) -> int:
        return self.outputs

    def initial(self, rng: Rng) -> Array:
        return np.zeros(self.outputs)

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array:
        return weights * outputs[0] + outputs[1]

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        return weights + np.zeros((1, len(points), 1))

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        return self.jets(weights, points, plan), self.jets(direction, points, plan)

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        out[:] = cotangents[:, 0]
