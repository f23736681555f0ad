"""The stability constant of a steady problem on cells: the largest change in the fields for a unit of residual."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Rng
from colloca.assess.indicators import squares_by_cell
from colloca.discretise.equations import Linearisation

_ITERATIONS = 3  # a free mode gains six or more digits in each
_VECTORS = 2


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
    modes = metric * rng.standard_normal((_VECTORS, space.size))
    for _ in range(_ITERATIONS):
        modes = linearisation.factors[0].solve(modes)
        modes /= np.maximum(np.linalg.norm(modes * metric, axis=1, keepdims=True), 1e-300)
        found = modes
        modes = modes * metric**2
    rows = linearisation.jacobian.times(found[None])
    norms = np.sqrt(sum(np.sum(own**2, axis=(0, 2)) for own in rows))
    weakest = int(np.argmin(norms))
    squares = squares_by_cell(discretisation, rows)[weakest]
    mode = found[weakest]
    recovered = -linearisation.step([own[:, [weakest]] for own in rows])[0]
    lost = float(np.linalg.norm((mode - recovered) * metric))
    return Stability(float(1 / max(norms[weakest], 1e-300)), mode, squares / max(squares.sum(), 1e-300), lost)
