"""The stability constant of a steady problem or a one-stage step: the largest change for a unit of residual."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Rng
from colloca.assess.indicators import squares_by_cell
from colloca.discretise.equations import Linearisation

_ITERATIONS = 3  # a free mode gains several digits in each


@dataclass(frozen=True, eq=False)
class Stability:
    constant: float
    mode: Floats  # the change that attains it, with an RMS of 1 in units of the unknowns' scales
    residuals: Floats  # each cell's share of its squared residual
    lost: float  # the share of it that the factorisation cannot recover from that residual: 1 if singular to rounding


def stability(linearisation: Linearisation, rng: Rng) -> Stability:
    """By inverse iteration. The mode's residual is then taken from J itself, which has twice the digits of JᵀJ."""
    discretisation = linearisation.jacobian.discretisation
    space = discretisation.space
    metric = linearisation.metric.copy()
    metric[space.size - space.lumped :] = 0  # a held value may be tiny beside its own error
    rhs = metric * rng.standard_normal((1, space.size))
    for _ in range(_ITERATIONS):
        mode = linearisation.factors[0].solve(rhs)
        mode /= max(float(np.linalg.norm(mode * metric)), 1e-300)
        rhs = mode * metric**2
    powers = linearisation.stages.shifts[0].real ** np.arange(linearisation.jacobian.rates)
    rows = linearisation.jacobian.times(powers[:, None, None] * mode)
    residual = sum(float(np.sum(own**2)) for own in rows) ** 0.5
    squares = squares_by_cell(discretisation, rows)[0]
    lost = float(np.linalg.norm((mode + linearisation.step(rows)) * metric))
    return Stability(1 / max(residual, 1e-300), mode[0], squares / max(squares.sum(), 1e-300), lost)
