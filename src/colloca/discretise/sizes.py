"""How large the terms of a residual are, which is what the residual is measured against."""

import numpy as np

from colloca.arrays import Array
from colloca.discretise.system import Block
from colloca.networks.trial import Trial


def term_sizes(block: Block, trial: Trial, points: Array) -> tuple[Array, Array]:
    """A block's residuals, and how large their terms are or could be for unknowns of the trial function's scale."""
    residuals, linear = block.formula.linearise(trial, block.formula.site(points, block.patch))
    sizes = np.zeros_like(residuals)
    for probe in linear:
        possible = trial.factors(probe.plan) * trial.network.steepness(trial.inputs(probe.points), probe.plan)
        jets = np.maximum(np.abs(probe.jets), possible)
        jets[0] = trial.scale
        terms = (np.abs(probe.cotangents) * jets).sum(axis=(1, 3))
        sizes += [abs(mix) @ terms[0] for mix in probe.mixing] if probe.mixing else terms
    # Terms that all vanish somewhere, as in a degenerate equation, must not give a residual there unbounded weight.
    # Materials make sizes differ by far more than that for good reason.
    floor = 1e-7 * quantile(sizes, 0.3) if trial.regions else 1e-3 * quantile(sizes, 0.75)
    return residuals, np.maximum(sizes, np.where(floor > 0, floor, 1.0))


def quantile(rows: Array, share: float) -> Array:
    """Of each row, with NaN counted as large. NumPy's own takes ten times as long on rows this short."""
    return np.sort(rows, axis=1)[:, int(share * rows.shape[1]), None]
