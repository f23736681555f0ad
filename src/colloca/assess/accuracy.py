"""The error of a solution on cells, from its distance to a reference solution in a richer space."""

from dataclasses import dataclass, field

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess.estimate import yardstick
from colloca.assess.stability import Stability
from colloca.discretise.collocation import Discretisation
from colloca.discretise.magnitudes import judged_shares, moments_of, norms_of

# If the reference's error is ρ times the candidate's, the candidate's is at most their distance over 1 - ρ.
SAFETY = 1.25
_MOST_CONTRACTION = 0.95
_SLOW = 0.8  # a ρ beyond which the reference vouches for little, and its residual is charged in full
_DOMINANT = 0.4  # of the reference's indicators
_LEAST_CHARGE = 0.01  # of the reference's own indicators, against a chance agreement of the two
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Level:
    """A steady solution on one discretisation, with what was read from its factorisation before that was freed."""

    discretisation: Discretisation
    vectors: Floats  # one, or the modes of an eigenproblem
    scales: Floats  # of the unknowns
    natural: Floats  # the sizes that their equations give them
    unsettled: Floats  # how far one more Newton step would move each
    indicators: Floats  # by cell, of the fields' error in units of their scales
    centres: Floats  # of the residual in each cell
    unseen: Bools  # by cell and axis, where a narrow feature or a short wave lies between the points
    worst: tuple[str, Floats]  # the equation or condition with the largest residual, and where
    stability: Stability | None = None
    imbalance: tuple[float, float] = (0.0, 0.0)
    driven: Floats | float = np.inf  # the sizes that the sources and the conditions' data alone would give them
    by_output: dict[str, Floats] = field(default_factory=dict)  # the indicators of each output, in its own units


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Arrays have an entry for each of the problem's unknowns."""

    error: Floats
    scale: Floats  # what the error is measured against
    factor: float  # on the distance to the reference, for any quantity
    contraction: float

    @property
    def relative(self) -> float:
        worst = float(np.max(self.error / self.scale))
        return max(worst, 1e-15) if np.isfinite(worst) else np.inf


def compare(candidate: Level, reference: Level, differences: Floats) -> Accuracy:
    """`differences` are between their vectors, in the reference's space. The worst vector counts."""
    discretisation = reference.discretisation
    count = len(discretisation.formulation.problem.unknowns)
    shares = judged_shares(discretisation)
    left = float(reference.indicators.sum())
    contraction = _contraction(candidate, reference)
    factor = safety_factor(contraction)
    charge = _LEAST_CHARGE if contraction < _SLOW else 1.0
    mean, deviation = moments_of(discretisation, reference.vectors, shares)
    amplification = 1 + (reference.stability.constant if reference.stability else 0)
    error = factor * norms_of(discretisation, differences, shares) + reference.unsettled
    imbalance, share = reference.imbalance
    error += (charge * left + share**2 * imbalance) * reference.scales
    error += _ROUNDING * amplification * np.hypot(mean, deviation)
    scale = error_scale(mean, deviation, error, reference.natural)
    worst = np.argmax(np.nan_to_num(error / scale, nan=np.inf)[:, :count].max(axis=1))
    return Accuracy(error[worst, :count], scale[worst, :count], factor, contraction)


def _contraction(candidate: Level, reference: Level) -> float:
    """ρ, from the indicators. One cell that converges slowly, at a strong singularity, is not lost among the others."""
    cells = candidate.discretisation.mesh.cells
    owners = cells.locate(
        reference.discretisation.mesh.cells.anchors, candidate.discretisation.formulation.layout.regions
    )
    left = np.bincount(owners, reference.indicators, len(cells))
    whole = left.sum() / max(candidate.indicators.sum(), 1e-300)
    worst = np.argmax(left)
    dominant = left[worst] > _DOMINANT * left.sum()
    return float(max(whole, dominant * left[worst] / max(candidate.indicators[worst], 1e-300)))


def safety_factor(contraction: float) -> float:
    return SAFETY / (1 - min(contraction, _MOST_CONTRACTION))


def error_scale(mean: Floats, deviation: Floats, error: Floats, natural: Floats) -> Floats:
    """A field's own variation, unless that is lost in the error and negligible by its equations."""
    natural = np.maximum(natural, np.hypot(mean, deviation))
    return yardstick(mean, deviation, error, np.where(natural > 0, natural, 1.0))
