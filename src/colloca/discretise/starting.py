"""Where Newton's method starts on cells."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import LUMPED, Discretisation
from colloca.discretise.equations import Equations
from colloca.discretise.stages import Stages
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr
from colloca.networks.taylor import Plan
from colloca.problem.patches import leaves


@dataclass(frozen=True)
class _Written:
    """A field of expressions, one for each unknown. It has values only."""

    expressions: list[Expr | float]

    def jets(self, points: Floats, plan: Plan) -> Floats:
        known = leaves(points)
        columns = [each if isinstance(each, float) else evaluate(each, known) for each in self.expressions]
        return np.stack([column + np.zeros(len(points)) for column in columns], axis=1)[None]


def prescribed_levels(discretisation: Discretisation, time: float = 0.0) -> list[list[float]]:
    """For each unknown, the least and the greatest value that each condition sets or draws it toward."""
    formulation = discretisation.formulation
    rest = np.zeros((1 + max(formulation.rates), 1, discretisation.space.size))
    found: list[list[float]] = [[] for _ in range(formulation.count)]
    for block in discretisation.blocks:
        if block.term.kind not in ("boundary", "initial") or block.term.is_global:
            continue
        given = block.given(np.array([time]))
        jets = block.jets(rest)
        values = block.evaluate(block.term.expressions, given, jets, 1)[:, 0]
        for slope, slopes in zip(block.term.slopes, block.slopes(given, jets)):
            jet = block.term.jets[slope.jet]
            others = {block.term.jets[each.jet].unknown for each in block.term.slopes if each.row == slope.row}
            if not any(jet.orders) and others == {jet.unknown} and block.slots[slope.jet].side != LUMPED:
                levels = -values[slope.row] / slopes
                found[jet.unknown] += [float(levels.min()), float(levels.max())] if np.isfinite(levels).all() else []
    return [levels or [0.0] for levels in found]


def starting_vector(discretisation: Discretisation, at_rest: bool = False, time: float = 0.0) -> Floats:
    """The problem's guesses, and the mean prescribed level of each unknown that has none.

    If `at_rest`, it is the level nearest to 0 instead, so that a flow's linearisation there has no advection.
    """
    problem = discretisation.formulation.problem
    prescribed = prescribed_levels(discretisation, time)
    levels = [float(np.clip(0, min(own), max(own)) if at_rest else np.mean(own)) for own in prescribed]
    written = _Written([problem.guesses.get(k, levels[k]) for k in range(len(problem.unknowns))])
    return with_held_values(discretisation, discretisation.sampled(written, time), time)


def with_held_values(discretisation: Discretisation, vector: Floats, time: float = 0.0) -> Floats:
    """With each integral and held value made what its definition gives. Derivatives in time count as zero."""
    formulation = discretisation.formulation
    rates = np.zeros((1 + max(formulation.rates), 1, len(vector)))
    rates[0, 0] = vector
    definitions = [block for block in discretisation.blocks if block.term.kind == "integral"]
    for place, block in enumerate(definitions, len(vector) - len(definitions)):
        gap = block.evaluate(block.term.expressions, block.given(np.array([time])), block.jets(rates), 1)
        rates[0, 0, place] += np.average(gap[0, 0], weights=block.site.points.weights)
    return rates[0, 0]


def other_starts(discretisation: Discretisation, vector: Floats) -> list[Floats]:
    """For equations that are singular at a constant, or whose solution is far from it: with bumps of several sizes."""
    layout = discretisation.formulation.layout
    space = discretisation.space
    unit = (space.inside.points.points - layout.low) / (layout.high - layout.low)
    bump = np.prod(np.sin(0.3 + 2.4 * unit), axis=1)  # nowhere flat at a wall, and not symmetric
    weights = space.projected(np.broadcast_to(bump, (1, space.fields, len(bump))))
    equations = Equations(discretisation, Stages.steady())
    found = []
    for size in (1, -1, 0.03, 30, 1000):
        start = with_held_values(discretisation, vector + size * space.joined(weights, np.zeros((1, space.lumped)))[0])
        if all(np.isfinite(own).all() for own in equations.residuals(start[None])):
            found.append(start)
    return found
