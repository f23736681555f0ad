"""Resonances in the cube of a vector coordinate.

Its modes are products of a wave in each component. A network that shares its structure across components holds none of
them, so its stability constant misses them, and they are read from the equation's coefficients instead.
"""

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.system import System
from colloca.language.nodes import Jet, find
from colloca.networks.taylor import table
from colloca.networks.trial import Trial
from colloca.problem.problem import Problem

_POINTS = 50
_ALIKE = 1e-6  # coefficients that differ by less than this share are the same
_MOST_SQUARES = 1e4  # the eigenvalue's Σkᵢ², beyond which there are too many modes to list


def amplification(system: System, trial: Trial) -> float:
    """c/|c - λ| for an equation that linearises to Δv + cv, where λ is the nearest eigenvalue of -Δ. Otherwise 0.

    In a cube of side L the eigenvalues are (π/L)² Σkᵢ², for whole kᵢ that depend on the kind of the conditions.
    """
    problem = system.problem
    bulk = problem.domain.bulk
    if not bulk or bulk.round or len(problem.unknowns) > 1 or len(bulk.axes) < len(problem.coordinates):
        return 0.0
    if problem.readings or not system.blocks[0].formula.jets:
        return 0.0
    target = _helmholtz_constant(system, trial) * (2 * bulk.half / np.pi) ** 2
    if not 0 < target < _MOST_SQUARES:
        return 0.0
    squares = _wave_numbers(problem, int(np.sqrt(2 * target)) + 2) ** 2
    sums = np.zeros(1)
    for _ in bulk.axes:
        sums = np.unique(np.add.outer(sums, squares))
        sums = sums[sums < 2 * target]
    gap = np.abs(sums - target).min(initial=np.inf)
    return float(target / max(gap, np.finfo(float).eps * target))


def _helmholtz_constant(system: System, trial: Trial) -> float:
    """The c in Δv + cv, or NaN if the equation does not linearise to that."""
    formula = system.blocks[0].formula
    points = system.interior.sample(_POINTS, np.random.default_rng(0))
    slopes = formula.linearise(trial, formula.site(points, system.interior))[1][0].cotangents[0, :, :, 0]
    orders = table(formula.plan)
    total = orders.sum(axis=1)
    pure = (total == 2) & (orders.max(axis=1) == 2)
    if pure.sum() < points.shape[1]:
        return np.nan
    ratios = slopes / slopes[pure][0]
    constant = ratios[total == 0].mean()
    expected = np.where(total == 0, constant, pure)[:, None]
    return float(constant) if np.allclose(ratios, expected, rtol=_ALIKE, atol=0) else np.nan


def _wave_numbers(problem: Problem, most: int) -> Floats:
    """The kᵢ for periodic faces, or for values or fluxes on all of them. For other conditions, none."""
    if not all(patch.oriented for condition in problem.conditions for patch in condition.patches):
        return np.zeros(0)
    if problem.periodic[0]:
        return np.arange(0.0, most, 2)
    jets = find(Jet, *(residual for condition in problem.conditions for residual in condition.residuals))
    are_values = {jet in problem.scope.values() for jet in jets}
    if len(are_values) != 1:
        return np.zeros(0)
    return np.arange(1.0 if True in are_values else 0.0, most)
