"""The sensitivities of a solution on cells to the weights of the inferred quantities.

Each solves the linearised equations J·δ = -∂F/∂w, with the factorisation that the solution itself was found with.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.equations import Equations, Linearisation
from colloca.discretise.parametrisation import ForcedTerm, Parametrisation


def forcing(equations: Equations, vectors: Floats, parametrisation: Parametrisation) -> list[Floats]:
    """∂F/∂w for each block, shaped (rows, weights, stages, points)."""
    rates = equations.stages.rates(vectors)
    times = equations.stages.times
    found = []
    for block in equations.discretisation.blocks:
        sources = np.zeros((len(block.term.expressions), parametrisation.size, len(times), len(block.site)))
        if isinstance(block.term, ForcedTerm):
            known = {
                leaf: np.reshape(values, (len(times), -1)) if np.ndim(values) else values
                for leaf, values in block.coordinates(times).items()
            }
            slopes = block.evaluate(
                [each.expression for each in block.term.forcings], known, block.jets(rates), len(times)
            )
            for each, slope in zip(block.term.forcings, np.nan_to_num(slopes, posinf=0, neginf=0)):
                columns, table = parametrisation.table(each.stand_in, known)
                sources[each.row, columns] += np.moveaxis(slope[..., None] * table, -1, 0)
        found.append(sources)
    return found


def stage_slopes(equations: Equations, vectors: Floats) -> list[Floats]:
    """For each block, shaped (slopes, stages, points)."""
    rates = equations.stages.rates(vectors)
    found = []
    for block in equations.discretisation.blocks:
        expressions = [slope.expression for slope in block.term.slopes]
        slopes = block.evaluate(expressions, block.given(equations.stages.times), block.jets(rates), len(vectors))
        found.append(np.nan_to_num(slopes, posinf=0, neginf=0))
    return found


@dataclass(frozen=True, eq=False, kw_only=True)
class TangentEquations(Equations):
    """Those of one sensitivity in one slab. The stages start from the sensitivity's own state."""

    coefficients: list[Floats]  # the solution's `stage_slopes`
    sources: list[Floats]
    linearisation: Linearisation  # the solution's, which is of one stage and perhaps of an earlier slab

    @property
    def linear(self) -> bool:
        return True

    def residuals(self, vectors: Floats) -> list[Floats]:
        rates = self.stages.rates(vectors)
        blocks = self.discretisation.blocks
        return [
            block.change(own, rates) + source for block, own, source in zip(blocks, self.coefficients, self.sources)
        ]

    def linearise(self, vectors: Floats, residuals: object, pause: Callable[[], None]) -> Linearisation:
        return self.linearisation
