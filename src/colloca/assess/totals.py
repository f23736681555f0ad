"""The error of a march, summed slab by slab from the distance to the reference solution that marches beside it.

The reference starts each slab from its own last state, so the distance is the error that has built up, with whatever
growth or decay the equations give it. A sum of local errors would miss the growth in unstable and chaotic problems.
"""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.assess.accuracy import Accuracy, error_scale, safety_factor
from colloca.discretise.collocation import Discretisation
from colloca.discretise.magnitudes import judged_shares, moments_of, norms_of

_MOST_CONTRACTION = 0.8  # local errors near rounding, or near Newton's tolerance, do not contract at all
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Totals:
    """Means over the time so far, with an entry for each unknown."""

    duration: float = 0.0
    mean: Floats | float = 0.0
    variance: Floats | float = 0.0
    squared_distance: Floats | float = 0.0
    natural: Floats | float = 0.0  # the largest size that the equations gave it
    local: float = 0.0  # the candidate's squared local errors, over their allowance
    reference_local: float = 0.0
    unshown: Floats | float = 0.0  # the errors that the reference shares, added in quadrature
    farthest: Floats | float = 0.0  # without space, the largest distance: both may go on to damp an oscillation away

    def including(
        self,
        discretisation: Discretisation,
        length: float,
        outputs: Floats,
        differences: Floats,
        natural: Floats,
        locals_: tuple[float, float],
    ) -> "Totals":
        """With one more slab: the reference's output weights in time, and their differences from the candidate's."""
        shares = judged_shares(discretisation)
        means, deviations = moments_of(discretisation, outputs, shares)
        # The outputs in time are orthonormal, and the first is 1.
        variance = np.sum(deviations**2, axis=0) + np.sum(means[1:] ** 2, axis=0)
        squared_distance = np.sum(norms_of(discretisation, differences, shares) ** 2, axis=0)
        new = length / (self.duration + length)
        old = 1 - new
        return Totals(
            self.duration + length,
            old * self.mean + new * means[0],
            old * self.variance + new * variance + old * new * (means[0] - self.mean) ** 2,
            old * self.squared_distance + new * squared_distance,
            np.maximum(self.natural, natural),
            old * self.local + new * locals_[0] ** 2,
            old * self.reference_local + new * locals_[1] ** 2,
            self.unshown,
            self.farthest
            if discretisation.formulation.couples_points
            else np.maximum(self.farthest, np.sqrt(squared_distance)),
        )

    def accuracy(self, count: int) -> Accuracy:
        """Of the first `count` unknowns."""
        contraction = (self.reference_local / max(self.local, 1e-300)) ** 0.5
        factor = safety_factor(min(contraction, _MOST_CONTRACTION))
        mean, deviation = np.asarray(self.mean), np.sqrt(self.variance)
        distance = np.maximum(factor * np.sqrt(self.squared_distance), self.farthest)
        error = distance + self.unshown + _ROUNDING * np.hypot(mean, deviation)
        scale = error_scale(mean, deviation, error, np.asarray(self.natural))
        return Accuracy(error[:count], scale[:count], factor, contraction)
