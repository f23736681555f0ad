"""The one hook through which a method chooses its points and their weights."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.sizes import term_sizes
from colloca.discretise.system import Block, System
from colloca.networks.trial import Trial
from colloca.problem.evolution import evolution


@dataclass(frozen=True, eq=False)
class Term:
    """The points of one equation or condition. Change `points` or `weights` with `dataclasses.replace`."""

    kind: str  # "equation", "boundary", "initial", "interface" or "data"
    points: Array  # shaped (points, coordinates)
    weights: Array  # multiplying each point's residual
    draw: Callable[[int], Array] = field(repr=False)  # that many uniformly random points of the same place
    misfit_at: Callable[[Array], Array] = field(repr=False)  # the size of the unweighted residual at any points
    time_of: Callable[[Array], Array] = field(repr=False)  # how far through time points lie, from 0 to 1

    @functools.cached_property
    def misfit(self) -> Array:
        return self.misfit_at(self.points)


class Adapter(ABC):
    """A weighting or a sampler. It is called between steps, never while one is being accepted or rejected."""

    every: int = 100  # first-order steps between calls; Gauss–Newton calls it before each of its own

    @abstractmethod
    def adapt(self, terms: list[Term]) -> list[Term]:
        """The terms to train on next. The equations come first. Points persist; weights start at 1 in each call."""


class AdaptedFeed:
    """The classic loss, the sum over kinds of term of λ times the mean square, as some adapters change it."""

    def __init__(
        self,
        system: System,
        trial: Trial,
        counts: Mapping[str, int],
        factors: Mapping[str, float],
        scaled: bool,
        adapters: Sequence[Adapter],
        rng: Rng,
    ) -> None:
        self.system, self.adapters, self.rng = system, list(adapters), rng
        self.every = min([100, *(adapter.every for adapter in adapters)])
        kinds = [block.kind for block in system.blocks]
        self.points = [
            block.patch.sample(max(counts[block.kind] // kinds.count(block.kind), 20), rng) for block in system.blocks
        ]
        self.units = [
            1 / np.nanmedian(term_sizes(block, trial, points)[1], axis=1, keepdims=True) if scaled else 1.0
            for block, points in zip(system.blocks, self.points)
        ]
        self.totals = Counter[str]()
        for kind, points in zip(kinds, self.points):
            self.totals[kind] += len(points)
        self.factors, self.moving = factors, evolution(system.problem)
        self.batch: Batch | None = None

    def __call__(self, trial: Trial) -> Batch:
        if self.batch is None or self.adapters:
            terms = [self._term(trial, *each) for each in zip(self.system.blocks, self.points, self.units)]
            for adapter in self.adapters:
                terms = adapter.adapt(terms)
            groups = []
            for place, (block, term) in enumerate(zip(self.system.blocks, terms, strict=True)):
                plain = self.units[place] / np.sqrt(self.totals[block.kind])
                weights = plain * np.sqrt(self.factors[block.kind]) * term.weights
                same = self.batch and term.points is self.points[place]
                group = self.batch.groups[place] if self.batch and same else Group.at(block, term.points, weights)
                groups.append(replace(group, weights=np.broadcast_to(weights, group.weights.shape), plain=plain))
            self.batch, self.points = Batch(tuple(groups)), [term.points for term in terms]
        return self.batch

    def _term(self, trial: Trial, block: Block, points: Array, unit: Array) -> Term:
        def draw(count: int) -> Array:
            # Padded from the present points, where the place has fewer to give: shapes must not change under Adam.
            pool = self.rng.permutation(block.patch.sample(2 * count + 1, self.rng))
            return np.concatenate([pool, points])[:count]

        def time_of(where: Array) -> Array:
            if self.moving is None:
                return np.zeros(len(where))
            return (1 + self.moving.direction * trial.unit(where)[:, self.moving.axis]) / 2

        return Term(
            block.kind,
            points,
            1.0,
            draw,
            lambda where: np.linalg.norm(unit * block.values(trial, where), axis=0),
            time_of,
        )
