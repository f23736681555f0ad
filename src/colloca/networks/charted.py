"""A network for the surroundings of a corner, a hole or a narrow spot, in coordinates in which they look smooth."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.networks import taylor
from colloca.networks.base import Affine
from colloca.networks.inputs import embed
from colloca.networks.mlp import MLP
from colloca.networks.taylor import Plan


@dataclass(frozen=True)
class Charted(MLP):
    """Its only inputs are its `extras`, each within about [-1, 1].

    The outputs in `gated` are multiplied by the expression `gate`, so that they can be unbounded, as a pressure is.
    """

    gate: str = "1"
    gated: tuple[int, ...] = ()

    @functools.cached_property
    def _bare(self) -> MLP:
        """The same network with plain inputs."""
        return MLP(
            (False,) * len(self.extras), self.outputs, self.widths, self.activation, self.sharpness, self.stretch
        )

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return self._bare._shapes

    def initial(self, rng: Rng) -> Array:
        return self._bare.initial(rng)

    def reframed(self, weights: Array, inputs: Affine, outputs: Affine) -> Array | None:
        """Only the outputs' map is absorbed, which is close enough for a start."""
        return self._bare.reframed(weights, (np.ones(len(self.extras)), np.zeros(len(self.extras))), outputs)

    @functools.cached_property
    def _chart(self) -> Callable[[bytes, Plan], Array]:
        """The jets of the inputs and the gate. They cost the most, and a step visits its points many times."""

        @functools.lru_cache(maxsize=64)
        def chart(points: bytes, plan: Plan) -> Array:
            return embed({}, (*self.extras, self.gate), np.frombuffer(points).reshape(-1, len(self.periodic)), plan)

        return chart

    def _inputs(self, points: Array, plan: Plan) -> Array:
        return self._chart(points.tobytes(), plan)[..., :-1]

    def _gates(self, points: Array, plan: Plan) -> Array:
        ones = np.eye(len(plan), 1)[:, :, None]
        return np.where(np.isin(range(self.outputs), self.gated), self._chart(points.tobytes(), plan)[..., -1:], ones)

    def _opened(self, jets: Array, points: Array, plan: Plan) -> Array:
        return np.array(taylor.multiply(plan, self._gates(points, plan), jets)) if self.gated else jets

    def steepness(self, points: Array, plan: Plan) -> Array:
        plain = super().steepness(points, plan)
        return np.maximum(plain, np.abs(self._gates(points, plan))) if self.gated else plain

    def jets(self, weights: Array, points: Array, plan: Plan) -> Array:
        return self._opened(super().jets(weights, points, plan), points, plan)

    def tangent(self, weights: Array, direction: Array, points: Array, plan: Plan) -> tuple[Array, Array]:
        jets, change = super().tangent(weights, direction, points, plan)
        return self._opened(jets, points, plan), self._opened(change, points, plan)

    def pull_back(self, weights: Array, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        if self.gated:
            passed = taylor.multiply_transposed(plan, self._gates(points, plan), cotangents.swapaxes(0, 1))
            cotangents = np.stack(passed, axis=1)
        super().pull_back(weights, points, plan, cotangents, out)
