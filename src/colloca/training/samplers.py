"""Samplers: fresh points, residual-based adaptive distribution, and R3."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.training.adapters import Adapter, Term


class Uniform(Adapter):
    """New random points each time."""

    def adapt(self, terms: list[Term]) -> list[Term]:
        return [term if term.kind == "data" else replace(term, points=term.draw(len(term.points))) for term in terms]


class ResidualBased(Adapter):
    """RAD: interior points drawn from a larger pool with probability proportional to |r|/mean|r| + 1."""

    every = 1000

    def __init__(self, rng: Rng) -> None:
        self.rng = rng

    def adapt(self, terms: list[Term]) -> list[Term]:
        equations, *others = terms
        pool = equations.draw(10 * len(equations.points))
        misfit = equations.misfit_at(pool)
        odds = np.nan_to_num(misfit / misfit.mean()) + 1
        return [
            replace(equations, points=self.rng.choice(pool, len(equations.points), False, odds / odds.sum())),
            *others,
        ]


class R3(Adapter):
    """Retain the points whose residual is above the mean, release the rest, and resample those uniformly.

    In time, a gate hides the points beyond a front from both the choice and the loss, and moves on as the loss falls.
    """

    every = 1

    def __init__(self, gated: bool, rate: float, strictness: float) -> None:
        self.gated, self.rate, self.strictness = gated, rate, strictness  # η and ε
        self.front = -0.5  # γ

    def _gate(self, term: Term, points: Array) -> Array:
        return (1 - np.tanh(5 * (term.time_of(points) - self.front))) / 2 if self.gated else 1.0

    def adapt(self, terms: list[Term]) -> list[Term]:
        equations, *others = terms
        fitness = equations.misfit * self._gate(equations, equations.points)
        self.front = min(self.front + self.rate * min(np.exp(-self.strictness * np.mean(fitness**2)), 0.1), 2.0)
        kept = equations.points[fitness > fitness.mean()]
        points = np.concatenate([kept, equations.draw(len(fitness) - len(kept))])
        return [replace(equations, points=points, weights=self._gate(equations, points)), *others]
