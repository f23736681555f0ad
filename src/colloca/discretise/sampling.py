"""Fresh points, half of them where the residual is large, each weighted by the size of its equation's terms."""

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.landmarks import landmarks
from colloca.discretise.system import Block, System
from colloca.networks.trial import Trial

_EDGES = 0.4  # high-order fits swing at the faces unless points crowd there


class GuidedSampler:
    """Each draw also looks near the points chosen last time, so it closes in on layers that even points would miss."""

    def __init__(self, system: System, rng: Rng) -> None:
        self.system, self.rng = system, rng
        self.marks = [landmarks(block.formula, block.patch, rng) for block in system.blocks]
        self.chosen = [marks[:0] for marks in self.marks]

    def consider(self, points: Array) -> None:
        """Keep these interior points among the candidates from now on."""
        self.marks[0] = np.concatenate([self.marks[0], points])

    def draw(self, trial: Trial, rows: int) -> Batch:
        counts = self.system.counts(rows)
        return Batch(tuple(self._group(place, trial, count) for place, count in enumerate(counts)))

    def _group(self, place: int, trial: Trial, count: int) -> Group:
        block, rng = self.system.blocks[place], self.rng
        patch = block.patch
        even = patch.sample(count if place else count // 2, rng, _EDGES)
        pool = [even]
        if patch.box.dimension:
            parents = np.tile(self.chosen[place], (2, 1))
            reach = 10 ** rng.uniform(-3.5, -0.7, parents.shape)  # by axis, to run along a layer as well as across
            marks = rng.permutation(self.marks[place])[:count]
            pool += [patch.sample(count, rng, _EDGES), patch.keep(patch.box.near(parents, rng, reach)), marks]
        points = np.concatenate(pool)
        residuals, sizes = term_sizes(block, trial, points)
        # A source may be undefined on a set of no size, such as sin(x)/x at 0, and the search aims at those.
        usable = np.isfinite(residuals + sizes).all(axis=0)
        typical = _quantile(sizes[:, : len(even)], 0.5)
        counted = self.system.clearance(points) ** 2
        misfit = np.where(usable, counted * np.linalg.norm(residuals / typical, axis=0), 0.0)[len(even) :]
        # A race of exponential clocks draws in proportion to the misfit, without replacement.
        guided = len(even) + np.argsort(rng.exponential(size=len(misfit)) / misfit)[: count // 2]
        kept = np.concatenate([np.arange(len(even)), guided])
        kept = kept[usable[kept]] if usable[kept].any() else kept
        self.chosen[place] = points[guided]
        # Where the terms are far larger than usual, as in a shock or at 1/r, so may the residual be.
        weights = np.maximum(sizes[:, kept] / typical, 1) ** -0.75
        # Nor may a crowd of points, as at a singular corner, count for much more than its volume.
        weights = np.minimum(weights, np.sqrt(4 * len(kept) * patch.box.shares(points[kept])).clip(1e-6, 1)) / typical
        return Group.at(block, points[kept], weights * counted[kept] / np.sqrt(len(kept)))


def term_sizes(block: Block, trial: Trial, points: Array) -> tuple[Array, Array]:
    """A block's residuals, and how large their terms are or could be for unknowns of the trial function's scale."""
    residuals, linear = block.formula.linearise(trial, block.formula.site(points, block.patch))
    sizes = np.zeros_like(residuals)
    for probe in linear:
        possible = trial.factors(probe.plan) * trial.network.steepness(trial.unit(probe.points), probe.plan)
        jets = np.maximum(np.abs(probe.jets), possible)
        jets[0] = trial.scale
        terms = (np.abs(probe.cotangents) * jets).sum(axis=(1, 3))
        sizes += [abs(mix) @ terms[0] for mix in probe.mixing] if probe.mixing else terms
    # Terms that all vanish somewhere, as in a degenerate equation, must not give a residual there unbounded weight.
    floor = 1e-3 * _quantile(sizes, 0.75)
    return residuals, np.maximum(sizes, np.where(floor > 0, floor, 1.0))


def _quantile(rows: Array, share: float) -> Array:
    """Of each row, with NaN counted as large. NumPy's own takes ten times as long on rows this short."""
    return np.sort(rows, axis=1)[:, int(share * rows.shape[1]), None]
