"""Weighted residuals at chosen points, and their Jacobian."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array
from colloca.discretise.formula import Site
from colloca.discretise.system import Block
from colloca.networks.trial import Field, Trial

_CHUNK = 4096  # nodes of an integral at a time


@dataclass(frozen=True, eq=False)
class Group:
    block: Block
    site: Site
    weights: Array  # (residuals, points)
    plain: Array = None  # the weights before a method's own, where it has any
    targets: Array = 0.0  # readings, which the formula's values are to equal

    @classmethod
    def at(cls, block: Block, points: Array, weights: Array) -> "Group":
        weights = np.broadcast_to(weights, (len(block.names), len(points)))
        return cls(block, block.formula.site(points, block.patch), weights)

    def residuals(self, field: Field) -> Array:
        return self.weights * (self.block.formula.values(field, self.site) - self.targets)

    def share(self, picked: slice) -> "Group":
        """Some of its points."""
        count = len(self.site.points)

        def cut(values: Array) -> Array:
            return values[..., picked] if np.shape(values)[-1:] == (count,) else values

        held = tuple((site, weights, cut(groups)) for site, weights, groups in self.site.held)
        site = Site(self.site.points[picked], tuple(map(cut, self.site.given)), held)
        return Group(self.block, site, cut(self.weights), cut(self.plain), cut(self.targets))


@dataclass(frozen=True, eq=False)
class Batch:
    groups: tuple[Group, ...]  # whose residuals must vanish
    goals: tuple[Group, ...] = ()  # whose residuals need only be least; their rows come last
    emphasis: float = 0.0  # the factor on the goals' own weights

    @property
    def rows(self) -> int:
        return sum(group.weights.size for group in self.groups + self.goals)

    @property
    def vanishing(self) -> int:
        """The number of rows before the goals'."""
        return sum(group.weights.size for group in self.groups)

    def shares(self, count: int) -> list[tuple[Array, "Batch"]]:
        """That many batches which divide the points evenly, each after the numbers of its rows."""
        groups, found = list(zip(self.groups + self.goals, self.split(np.arange(self.rows)))), []
        for picked in (slice(start, None, count) for start in range(count)):
            kept = [(group.share(picked), rows[:, picked].ravel()) for group, rows in groups if rows[:, picked].size]
            found.append(
                (np.concatenate([np.arange(0), *(rows for _, rows in kept)]), Batch(tuple(group for group, _ in kept)))
            )
        return found

    def residual(self, field: Field) -> Array:
        return np.concatenate([group.residuals(field).ravel() for group in self.groups + self.goals])

    def norm(self, field: Field) -> float:
        """Of the residuals that must vanish; infinite where it is not a number."""
        norm = float(np.linalg.norm(Batch(self.groups).residual(field)))
        return norm if np.isfinite(norm) else np.inf

    def losses(self, residual: Array) -> dict[str, float]:
        """The mean square of each kind of term, without a method's own weights."""
        found: dict[str, float] = {}
        for group, part in zip(self.groups + self.goals, self.split(residual)):
            bare = part if group.plain is None else np.nan_to_num(part / group.weights) * group.plain
            found[group.block.kind] = found.get(group.block.kind, 0.0) + float(np.sum(bare**2))
        return found

    def split(self, residual: Array) -> list[Array]:
        """The rows of each group, shaped like its weights."""
        groups = self.groups + self.goals
        ends = np.cumsum([group.weights.size for group in groups])
        parts = np.split(residual, ends[:-1])
        return [part.reshape(*group.weights.shape, *part.shape[1:]) for part, group in zip(parts, groups)]

    def linearise(self, trial: Trial, about: Field | None = None) -> tuple[Array, Array]:
        """The residual and its Jacobian by the parameters. With `about`, of the equations linearised there."""
        groups = self.groups + self.goals
        residual, jacobian = np.empty(self.rows), np.empty((self.rows, trial.size))
        for group, part, rows in zip(groups, self.split(residual), self.split(jacobian)):
            values, probes = group.block.formula.linearise(about or trial, group.site)
            for points, plan, jets, cotangents, mixing in probes if about else ():
                change = np.sum(cotangents * (trial.jets(points, plan) - jets), axis=(1, 3))
                values += [mix @ change[0] for mix in mixing] if mixing else change
            part[:] = group.weights * (values - group.targets)
            if not probes or probes[0].mixing:
                rows[:] = 0
            for points, plan, _, cotangents, mixing in probes:
                if mixing is None:
                    trial.pull_back(points, plan, cotangents * group.weights[:, None, :, None], rows)
                    continue
                for start in range(0, len(points), _CHUNK):
                    chunk = slice(start, start + _CHUNK)
                    inner = np.empty((1, len(points[chunk]), trial.size))
                    trial.pull_back(points[chunk], plan, cotangents[:, :, chunk], inner)
                    for row, weights, mix in zip(rows, group.weights, mixing):
                        touched = np.unique(mix[:, chunk].indices)
                        row[touched] += weights[touched, None] * (mix[:, chunk].tocsr()[touched] @ inner[0])
        return residual, jacobian

    def for_blocks(self, blocks: tuple[Block, ...]) -> "Batch":
        """The same points and weights, for blocks that differ from the groups' own only in their data."""
        other = {group.block: block for group, block in zip(self.groups, blocks, strict=True)}

        def moved(group: Group) -> Group:
            block = other[group.block]
            return group if block is group.block else Group.at(block, group.site.points, group.weights)

        return Batch(tuple(map(moved, self.groups)), tuple(map(moved, self.goals)))
