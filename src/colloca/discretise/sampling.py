"""Fresh points, half of them where the residual is large, each weighted by the size of its equation's terms."""

import math

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.landmarks import landmarks
from colloca.discretise.objective import Objective
from colloca.discretise.sizes import quantile, term_sizes
from colloca.discretise.system import Block, System
from colloca.networks.trial import Trial
from colloca.problem.patches import Wide

_EDGES = 0.4  # high-order fits swing at the faces unless points crowd there

_HEAVIEST = 6.0  # a point's weighted terms, against the usual ones
_REMOTE = 0.3  # points, for each of the others
_CROWD = 0.1  # the weight that crowded points keep where each region has a network of its own


def has_remote(block: Block) -> bool:
    return isinstance(block.patch, Wide) and bool(block.patch.box.width[block.patch.bulk.span].any())


class GuidedSampler:
    """Each draw also looks near the points chosen last time, so it closes in on layers that even points would miss."""

    def __init__(self, system: System, rng: Rng, objective: Objective | None = None) -> None:
        self.system, self.rng, self.objective = system, rng, objective
        self.marks = [landmarks(block.formula, block.patch, rng) for block in system.blocks]
        self.chosen = [marks[:0] for marks in self.marks]
        self.allowance = 1e-4  # the most misfit that remote points may add

    def consider(self, points: Array) -> None:
        """Keep these interior points among the candidates from now on."""
        self.marks[0] = np.concatenate([self.marks[0], self.system.interior.keep(points)])

    def draw(self, trial: Trial, rows: int) -> Batch:
        counts = self.system.counts(rows)
        groups, misfits = zip(*(self._group(place, trial, count) for place, count in enumerate(counts)))
        if self.objective:
            return self.objective.weighed(Batch(groups), trial)
        wide = [group for group in groups if has_remote(group.block)]
        return Batch(groups, tuple(self._remote_group(trial, group, math.hypot(*misfits)) for group in wide))

    def _even(self, block: Block, count: int) -> Array:
        """Each region has a network, so it gets its share however small it is."""
        system, patch, rng = self.system, block.patch, self.rng
        if not (patch.dimension and system.division):
            return patch.sample(count, rng, _EDGES)
        whole = patch.dimension == system.box.dimension
        found = [patch.sample(count * (2 + 2 * (not whole)) // 5 + 1, rng, _EDGES)]
        for region, part in enumerate(system.parts):
            points = patch.onto(part.sample(2 * count // 5 // len(system.parts) + 20, rng, _EDGES))
            found.append(points[system.regions(points) == region])
        seams = [other.patch for other in system.blocks if other.kind == "interface"] * whole
        for seam in seams:
            points = seam.sample(count // 5 // len(seams) + 1, rng, _EDGES)
            points = np.resize(points, (max(len(points), count // 5 // len(seams)), points.shape[1]))
            normals = seam.normals(points) * rng.choice([-1, 1], (len(points), 1))
            widths = np.array([part.box.width for part in system.parts])
            depths = np.abs(normals) * widths[system.regions(points + 1e-9 * normals * system.box.width)]
            found.append(
                patch.onto(
                    points + 0.1 * rng.random((len(points), 1)) ** 3 * normals * depths.max(axis=1, keepdims=True)
                )
            )
        return np.vstack(found)

    def _group(self, place: int, trial: Trial, count: int) -> tuple[Group, float]:
        """A block's points and weights, and its misfit on them."""
        block, rng = self.system.blocks[place], self.rng
        patch, fixed = block.patch, count if place else count // 2
        even = self._even(block, fixed)
        pool = [even]
        fixed = len(even)
        if patch.dimension:
            parents = np.tile(self.chosen[place], (2, 1))
            reach = 10 ** rng.uniform(-3.5, -0.7, parents.shape)  # by axis, to run along a layer as well as across
            marks = rng.permutation(self.marks[place])[:count]
            pool += [self._even(block, count), patch.onto(patch.box.near(parents, rng, reach)), marks]
        points = np.concatenate(pool)
        residuals, sizes = term_sizes(block, trial, points)
        # A source may be undefined on a set of no size, such as sin(x)/x at 0, and the search aims at those.
        usable = np.isfinite(residuals + sizes).all(axis=0)
        typical = self._typical(block, points, sizes, len(even))
        # Where the terms are far larger than usual, as in a shock or at 1/r, so may the residual be.
        ratios = np.maximum(sizes / typical, 1)
        weights = np.minimum(ratios**-0.75, _HEAVIEST / ratios)
        misfit = np.where(usable, np.linalg.norm(residuals / typical, axis=0), 0.0)[fixed:]
        # A race of exponential clocks draws in proportion to the misfit, without replacement.
        guided = fixed + np.argsort(rng.exponential(size=len(misfit)) / misfit)[: count // 2]
        kept = np.concatenate([np.arange(fixed), guided])
        kept = kept[usable[kept]] if usable[kept].any() else kept
        self.chosen[place] = points[guided]
        # Nor may a crowd of points count for much more than its volume, unless it has a network of its own.
        most = np.sqrt(4 * len(kept) * patch.box.shares(points[kept], patch.dimension)).clip(1e-6, 1)
        most = np.maximum(most, _CROWD * bool(self.system.division))
        weights = np.minimum(weights[:, kept], most) / typical[:, kept]
        weights /= np.sqrt(len(kept))
        return Group.at(block, points[kept], weights), float(np.linalg.norm(weights * residuals[:, kept]))

    def _remote_group(self, trial: Trial, group: Group, misfit: float) -> Group:
        """Remote points have no volume, so they count for no more than the others do, nor than the allowance."""
        count = int(_REMOTE * len(group.site.points)) + 4
        points, residuals, weights = self.remote(group.block, trial, count, np.arange(count)[:, None] % 2)
        sizes = np.maximum(np.linalg.norm(weights * residuals, axis=0), 1e-300)
        weights *= np.minimum(1, min(misfit, self.allowance) / sizes) / np.sqrt(len(group.site.points))
        return Group.at(group.block, points, weights)

    def remote(self, block: Block, trial: Trial, count: int, diagonal: Array) -> tuple[Array, Array, Array]:
        """Points around a vector coordinate's centre and diagonal, their residuals, and 1 over their terms' sizes."""
        assert isinstance(block.patch, Wide)
        axes = block.patch.bulk.axes
        free = [axis - axes.start for axis in {*axes[:2], *self.system.problem.singled[:6]}]
        points = block.patch.remote(count, self.rng, sorted(free), diagonal)
        if not len(points):
            return points, np.empty((len(block.names), 0)), np.empty((len(block.names), 0))
        residuals, sizes = term_sizes(block, trial, points)
        usable = np.isfinite(residuals + sizes).all(axis=0)
        return points[usable], residuals[:, usable], 1 / sizes[:, usable]

    def _typical(self, block: Block, points: Array, sizes: Array, even: int) -> Array:
        """The usual size of the terms at each point: the median over the first `even` points of its region."""
        typical = np.repeat(quantile(sizes[:, :even], 0.5), len(points), axis=1)
        if self.system.division and block.kind != "interface":
            regions = self.system.regions(points)
            for region in np.unique(regions[:even]):
                typical[:, regions == region] = quantile(sizes[:, :even][:, regions[:even] == region], 0.5)
        return typical
