"""The one hook through which a method chooses its points and their weights."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from colloca.arrays import Array, Floats, Rng, product
from colloca.discretise.batch import Batch, Group
from colloca.discretise.sizes import term_sizes
from colloca.discretise.system import Block, System
from colloca.errors import InputError
from colloca.networks.trial import Trial
from colloca.problem.evolution import evolution

_LONGEST = 100  # first-order steps on one batch, between looks at the clock
_JACOBIAN_ENTRIES = 4_000_000  # at a time


@dataclass(frozen=True, eq=False)
class Term:
    """The points of one equation or condition. Change `points` or `weights` with `dataclasses.replace`."""

    kind: str  # "equation", "boundary", "initial", "interface" or "data"
    points: Array  # shaped (points, coordinates)
    weights: Array  # multiplying each point's residual
    draw: Callable[[int], Array] = field(repr=False)  # that many uniformly random points of the same place
    misfit_at: Callable[[Array], Array] = field(repr=False)  # the size of the unweighted residual at any points
    time_of: Callable[[Array], Array] = field(repr=False)  # how far through time points lie, from 0 to 1
    # The unweighted residuals at any points, with their Jacobian by the network's weights, some rows at a time.
    linearised_at: Callable[[Array], Iterator[tuple[Floats, Floats]]] = field(repr=False)

    @functools.cached_property
    def misfit(self) -> Array:
        return self.misfit_at(self.points)


class Adapter(ABC):
    """A weighting or a sampler. It is called between steps, never while one is being accepted or rejected."""

    every: int = 100  # first-order steps between calls; Gauss–Newton calls it before each of its own

    @abstractmethod
    def adapt(self, terms: list[Term]) -> list[Term]:
        """The terms to train on next. The equations come first. Points persist; weights start at 1 in each call.

        The weights hold until the next call, and multiply those of the other adapter.
        """


def _period(adapter: Adapter) -> int:
    if not isinstance(adapter.every, Integral) or adapter.every < 1:
        raise InputError(
            f"{type(adapter).__name__}.every is {adapter.every!r}. Give a whole number of steps, 1 or more."
        )
    return int(adapter.every)


@dataclass
class _Turn:
    """When an adapter is next called, and what it gave last."""

    adapter: Adapter
    period: int
    wait: int = 0  # steps
    given: Sequence[Term] = ()

    def take(self, terms: list[Term]) -> list[Term]:
        """The terms with its points. Weights that belong to single points are renewed as soon as those have moved."""
        stale = any(np.ndim(old.weights) and old.points is not new.points for old, new in zip(self.given, terms))
        if self.wait > 0 and not stale:
            return terms
        self.given = self.adapter.adapt(terms)
        self.wait = self.period
        return [
            old if new.points is old.points else replace(new, weights=1.0)
            for old, new in zip(terms, self.given, strict=True)
        ]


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
        each_step: bool = False,
    ) -> None:
        """With `each_step`, every adapter is called before every step, whatever its own `every`."""
        self.system = system
        self.rng = rng
        self.longest = 1 if each_step else _LONGEST
        self.turns = [_Turn(adapter, 1 if each_step else _period(adapter)) for adapter in adapters]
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

    @property
    def every(self) -> int:
        """The steps until an adapter is next due."""
        return min([self.longest, *(turn.wait for turn in self.turns)])

    def spend(self, steps: int) -> None:
        for turn in self.turns:
            turn.wait -= steps

    def freeze(self) -> None:
        """Keep the present points and weights from now on."""
        self.turns = []

    def __call__(self, trial: Trial) -> Batch:
        if self.batch and all(turn.wait > 0 for turn in self.turns):
            return self.batch
        terms = [self._term(trial, *each) for each in zip(self.system.blocks, self.points, self.units)]
        for turn in self.turns:
            terms = turn.take(terms)
        groups = []
        for place, (block, term) in enumerate(zip(self.system.blocks, terms)):
            plain = self.units[place] / np.sqrt(self.totals[block.kind])
            adapted = [turn.given[place].weights for turn in self.turns]
            weights = product([plain, np.sqrt(self.factors[block.kind]), *adapted])
            if self.batch and term.points is self.points[place]:
                group = self.batch.groups[place]
            else:
                group = Group.at(block, term.points, weights)
            groups.append(replace(group, weights=np.broadcast_to(weights, group.weights.shape), plain=plain))
        self.batch = Batch(tuple(groups))
        self.points = [term.points for term in terms]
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

        def linearised_at(where: Array) -> Iterator[tuple[Floats, Floats]]:
            count = _JACOBIAN_ENTRIES // (trial.size * len(block.names)) + 1
            for start in range(0, len(where), count):
                yield Batch((Group.at(block, where[start : start + count], unit),)).linearise(trial)

        return Term(
            block.kind,
            points,
            1.0,
            draw,
            lambda where: np.linalg.norm(unit * block.values(trial, where), axis=0),
            time_of,
            linearised_at,
        )
