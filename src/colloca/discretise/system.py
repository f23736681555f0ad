"""A problem, or one time window of it, as blocks of residuals."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, rms
from colloca.discretise.formula import Formula
from colloca.geometry.box import Box
from colloca.language.calculus import partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Jet, supplied
from colloca.networks.base import Network
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Field, Trial
from colloca.problem.division import Division
from colloca.problem.patches import Patch, leaves
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint

PREVIOUS = "the previous window"


@dataclass(frozen=True, eq=False)
class Block:
    """The residuals that share a patch, and so share their points."""

    kind: str  # "equation", "boundary", "initial", "interface" or "data"
    names: tuple[str, ...]  # the equation or condition behind each residual
    formula: Formula
    patch: Patch

    def values(self, field: Field, points: Array) -> Array:
        return self.formula.values(field, self.formula.site(points, self.patch))


@dataclass(frozen=True, eq=False)
class System:
    problem: Problem
    box: Box
    blocks: tuple[Block, ...]  # the equations first
    division: Division | None = None
    crowding: int = 1  # the factor on the number of initial points

    @classmethod
    def of(cls, problem: Problem, division: Division | None = None, more: Sequence[Constraint] = ()) -> "System":
        """`division` replaces the problem's own with a finer one, and `more` are further constraints."""
        division = division or problem.division
        sharing: dict[tuple[str, Patch], list[Constraint]] = {}
        for constraint in (*problem.equations, *problem.conditions, *more, *(division.interfaces if division else ())):
            for patch in constraint.patches:
                sharing.setdefault((constraint.kind, patch), []).append(constraint)
        blocks = []
        for (kind, patch), constraints in sharing.items():
            names, residuals = zip(*((each.name, residual) for each in constraints for residual in each.residuals))
            blocks.append(Block(kind, names, formula_in(problem, residuals), patch))
        return cls(problem, problem.box, tuple(blocks), division)

    @property
    def linear(self) -> bool:
        return all(block.formula.linear for block in self.blocks)

    @property
    def interior(self) -> Patch:
        return self.blocks[0].patch

    @functools.cached_property
    def parts(self) -> list[Patch]:
        """The regions, or the whole interior."""
        if not self.division:
            return [self.interior]
        return [replace(part, box=part.box.overlap(self.box) or self.box) for part in self.division.parts]

    def shown(self, raw: Array, points: Array, usual: Array) -> Array:
        """Values with each inferred quantity in place of its raw unknown, at the size of the changes in that.

        `usual` are the raw values at which that size is taken.
        """
        scope, shown = self.problem.scope, raw.copy()
        for name, transform in scope.transforms.items():
            jet = scope.values()[index := scope.owners.index(name)]
            slope = rms(evaluate(partial(transform(jet), jet), leaves(points) | {jet: usual[:, index]}))
            shown[:, index] = evaluate(transform(jet), leaves(points) | {jet: raw[:, index]}) / (slope or 1.0)
        return shown

    def regions(self, points: Array) -> Array:
        return self.division.regions(points) if self.division else np.zeros(len(points), int)

    def trial(self, network: Network, weights: Array, offset: Array, scale: Array) -> Trial:
        return Trial(
            network, weights, self.box, offset, scale, regions=self.division.regions if self.division else None
        )

    def within(self, box: Box) -> "System":
        parts = [(block, block.patch.within(box)) for block in self.blocks]
        return replace(self, box=box, blocks=tuple(replace(block, patch=patch) for block, patch in parts if patch))

    def continuing(self, earlier: Field, face: Box, state: Sequence[Jet]) -> "System":
        """The system whose initial conditions are that the jets `state` equal those of `earlier` on `face`."""
        start = self._agreeing("initial", PREVIOUS, earlier, face, state)
        return replace(self, blocks=(*(block for block in self.blocks if block.kind != "initial"), start))

    def fitting(self, field: Field) -> "System":
        """The system whose solution is `field`."""
        return replace(
            self, blocks=(self._agreeing("equation", "the guess", field, self.box, self.problem.scope.values()),)
        )

    def _agreeing(self, kind: str, name: str, field: Field, box: Box, jets: Sequence[Jet]) -> Block:
        axes = range(len(box.low))

        def values_of(jet: Jet) -> Callable[..., Array]:
            plan = plan_for([jet.orders], len(axes))
            return lambda _, *columns: field.jets(np.stack(columns, axis=1), plan)[-1, :, jet.unknown]

        gaps = [jet - supplied("given", values_of(jet), ())(*map(Coordinate.of, axes)) for jet in jets]
        return Block(kind, (name,) * len(gaps), formula_in(self.problem, gaps), self.problem.domain.part(box))

    def counts(self, rows: int) -> list[int]:
        """Points for each block, when the equations have `rows` residuals."""
        interior, dimension = max(rows // len(self.blocks[0].names), 50), self.box.dimension
        spacing = 3.0 if dimension == 2 else 1.5
        if self.problem.domain.bulk and dimension > 4:  # the boundary is nearly as large, and says as much
            interior, spacing = interior * 2 // 3, 0.6
        counts = [
            int(spacing * crowding * patch.extent * interior ** (patch.dimension / dimension)) if patch.dimension else 1
            for patch, crowding in ((each.patch, self.crowding ** (each.kind == "initial")) for each in self.blocks[1:])
        ]
        return [interior, *counts]


def formula_in(problem: Problem, expressions: Sequence[Expr]) -> Formula:
    return Formula(expressions, problem.box, len(problem.unknowns))
