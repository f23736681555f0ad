"""Residuals that tie two places together: soft periodicity, and the seams between subdomains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from colloca.discretise.system import Block, System, formula_in
from colloca.language.evaluate import number
from colloca.language.nodes import Expr, Held
from colloca.problem.evolution import state_jets

_NUDGE = 1e-11  # of the width: enough to land on one side of a seam


def _matching(
    system: System, kind: str, name: str, parts: Sequence[Expr], axis: int, here: float, there: float
) -> Block:
    gaps = [part - Held(part, axis, number(there)) for part in parts]
    return Block(
        kind,
        (name,) * len(gaps),
        formula_in(system.problem, gaps),
        system.problem.domain.part(system.box.at(axis, here)),
    )


def with_soft_periodicity(system: System) -> System:
    """Each periodic unknown, and its derivatives below the equations' order, must match on opposite faces."""
    problem, added = system.problem, []
    for axis in sorted(set().union(*problem.periodic)):
        jets = state_jets(problem, axis, list(system.blocks[0].formula.expressions))
        jets += problem.scope.values()
        matched = [jet for jet in dict.fromkeys(jets) if axis in problem.periodic[jet.unknown]]
        name = f"the periodicity in {problem.coordinates[axis]}"
        added.append(_matching(system, "boundary", name, matched, axis, *system.box.ends(axis)))
    return replace(system, blocks=(*system.blocks, *added))


def with_seams(system: System, counts: Sequence[int]) -> System:
    """Across each cut of an even grid, the values, the fluxes and the equations' residuals must match.

    The coefficients are continuous, so a flux matches when the normal derivatives below the equations' order do.
    """
    problem, equations, added = system.problem, list(system.blocks[0].formula.expressions), []
    for axis, count in enumerate(counts):
        parts = dict.fromkeys([*problem.scope.values(), *state_jets(problem, axis, equations), *equations])
        nudge = _NUDGE * system.box.width[axis]
        for cut in np.linspace(*system.box.ends(axis), count + 1)[1:-1].tolist():
            name = f"the seam at {problem.coordinates[axis]} = {cut:.4g}"
            added.append(_matching(system, "interface", name, list(parts), axis, cut + nudge, cut - nudge))
    return replace(system, blocks=(*system.blocks, *(block for block in added if block.patch.share)))
