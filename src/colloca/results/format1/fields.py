"""The networks and fields that only Colloca 0.1 made. They can be evaluated, but not trained."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, total
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.expressions import Reader
from colloca.language.nodes import Coordinate, Expr, Orders, raised_orders
from colloca.language.scope import Scope
from colloca.networks import taylor
from colloca.networks.composite import Composite
from colloca.networks.mlp import MLP
from colloca.networks.taylor import Plan
from colloca.networks.trial import Windows

_FROZEN = "a network of format 1 cannot be trained"


@dataclass(frozen=True)
class FormulaMLP(MLP):
    """An MLP whose inputs are `formulas` in the unit coordinates s0, s1, …, after those coordinates if it sees them.

    The outputs in `gated` are multiplied by the formula `gate`, which is unbounded at a corner.
    """

    formulas: tuple[str, ...] = ()
    sees_coordinates: bool = False
    gate: str = "1"
    gated: tuple[int, ...] = ()

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        coordinates = len(self.periodic) + sum(self.periodic) if self.sees_coordinates else 0
        sizes = [coordinates + len(self.formulas), *self.widths, self.outputs]
        return list(itertools.pairwise(sizes))

    def _inputs(self, points: Floats, plan: Plan) -> Floats:
        inputs = _formula_jets(self.formulas, points, plan)
        if self.sees_coordinates:
            return np.concatenate([super()._inputs(points, plan), inputs], axis=-1)
        return inputs

    def _times_gate(self, jets: Floats, points: Floats, plan: Plan) -> Floats:
        if not self.gated:
            return jets
        factors = tuple(self.gate if output in self.gated else "1" for output in range(self.outputs))
        return np.array(taylor.multiply(plan, _formula_jets(factors, points, plan), jets))

    def jets(self, weights: Floats, points: Floats, plan: Plan) -> Floats:
        return self._times_gate(super().jets(weights, points, plan), points, plan)

    def tangent(self, weights: Floats, direction: Floats, points: Floats, plan: Plan) -> tuple[Floats, Floats]:
        jets, change = super().tangent(weights, direction, points, plan)
        return self._times_gate(jets, points, plan), self._times_gate(change, points, plan)

    def pull_back(self, weights: Floats, points: Floats, plan: Plan, cotangents: Floats, out: Floats) -> None:
        raise TypeError(_FROZEN)


def _formula_jets(formulas: tuple[str, ...], points: Floats, plan: Plan) -> Floats:
    """Shaped (derivatives, points, formulas)."""
    known = {Coordinate: points.T}
    jets = np.empty((len(plan), len(points), len(formulas)))
    for row, orders in enumerate(plan):
        for column, text in enumerate(formulas):
            jets[row, :, column] = evaluate(_derivative(text, orders), known)
    return jets


@functools.lru_cache(maxsize=2048)
def _derivative(text: str, orders: Orders) -> Expr:
    if not any(orders):
        coordinates = tuple(f"s{axis}" for axis in range(len(orders)))
        return Reader(Scope(coordinates, ())).expression(text)
    axis = int(np.argmax(orders))
    return diff(_derivative(text, raised_orders(orders, axis, -1)), axis, piecewise=True)


@dataclass(frozen=True)
class NetworkSum(Composite):
    """The sum of its parts."""

    def jets(self, weights: Floats, points: Floats, plan: Plan) -> Floats:
        return total(part.jets(own, points, plan) for part, own in self.split(weights))

    def tangent(self, weights: Floats, direction: Floats, points: Floats, plan: Plan) -> tuple[Floats, Floats]:
        pairs = [
            part.tangent(own, step, points, plan)
            for (part, own), (_, step) in zip(self.split(weights), self.split(direction))
        ]
        return total(jets for jets, _ in pairs), total(change for _, change in pairs)

    def pull_back(self, weights: Floats, points: Floats, plan: Plan, cotangents: Floats, out: Floats) -> None:
        raise TypeError(_FROZEN)


@dataclass(frozen=True)
class CappedWindows(Windows):
    """Windows in which some unknowns are infinite at corners. In a tiny disk there, they take a value from its rim."""

    # For each disk: its axes, its centre, the step from there to the point of the rim, and the unknowns.
    caps: tuple[tuple[tuple[int, ...], tuple[float, ...], tuple[float, ...], tuple[int, ...]], ...] = ()

    def jets(self, points: Floats, plan: Plan) -> Floats:
        jets = super().jets(points, plan)
        for axes, centre, to_rim, unknowns in self.caps:
            distances = np.linalg.norm(points[:, axes] - centre, axis=1)
            rows = np.flatnonzero(distances < np.linalg.norm(to_rim))
            on_rim = points[rows]
            on_rim[:, axes] = np.add(centre, to_rim)
            jets[:, rows[:, None], np.array(unknowns)] = super().jets(on_rim, plan)[..., unknowns]
        return jets
