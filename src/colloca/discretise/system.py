"""A problem, or one time window of it, as blocks of residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array
from colloca.discretise.formula import Formula
from colloca.geometry.box import Box
from colloca.language.nodes import Coordinate, Expr, Jet, supplied
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Field
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint, Patch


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
    # Where a steady problem's conditions clash, by axis in [-1, 1]. A field such as a pressure may be infinite there.
    clashes: tuple[dict[int, float], ...] = ()

    @classmethod
    def of(cls, problem: Problem) -> "System":
        sharing: dict[tuple[str, Patch], list[Constraint]] = {}
        for constraint in (*problem.equations, *problem.conditions):
            for patch in constraint.patches:
                sharing.setdefault((constraint.kind, patch), []).append(constraint)
        blocks = []
        for (kind, patch), constraints in sharing.items():
            names, residuals = zip(*((each.name, residual) for each in constraints for residual in each.residuals))
            blocks.append(Block(kind, names, formula_in(problem, residuals), patch))
        return cls(problem, problem.box, tuple(blocks))

    @property
    def linear(self) -> bool:
        return all(block.formula.linear for block in self.blocks)

    def within(self, box: Box) -> "System":
        parts = [(block, block.patch.within(box)) for block in self.blocks]
        return System(self.problem, box, tuple(replace(block, patch=patch) for block, patch in parts if patch))

    def continuing(self, earlier: Field, face: Box, state: Sequence[Jet]) -> "System":
        """The system whose initial conditions are that the jets `state` equal those of `earlier` on `face`."""
        start = self._agreeing("initial", "the previous window", earlier, face, state)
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
        return Block(kind, (name,) * len(gaps), formula_in(self.problem, gaps), Patch(box))

    def clearance(self, points: Array) -> Array:
        """1, falling to 0 within 1% of the domain's size from a clash, where neither error nor residual counts."""
        unit, result = (points - self.box.centre) / (self.box.width / 2), np.ones(len(points))
        for clash in self.clashes:
            result = np.minimum(result, np.linalg.norm(unit[:, list(clash)] - list(clash.values()), axis=1) / 0.02)
        return result

    def counts(self, rows: int) -> list[int]:
        """Points for each block, when the equations have `rows` residuals."""
        interior = max(rows // len(self.blocks[0].names), 50)
        lower = [block.patch.box.dimension / self.box.dimension for block in self.blocks[1:]]
        spacing = 3.0 if self.box.dimension == 2 else 1.5
        return [interior, *(int(spacing * interior**power) if power else 1 for power in lower)]


def formula_in(problem: Problem, expressions: Sequence[Expr]) -> Formula:
    return Formula(expressions, problem.box, len(problem.unknowns))
