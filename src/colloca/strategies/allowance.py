"""How much error a slab may add to each unknown."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import Discretisation
from colloca.discretise.magnitudes import SMALLEST, moments_of

_NEGLIGIBLE = 1e-4  # of the size that its equations give it: a field that is zero by symmetry is held to this
_GLIMPSE = 1e-4
_DIGITS = 2e-14  # of its magnitude, below which an error is rounding
# After a sudden start the layer is thin for a short time only. An allowance that grows as this power of 1/t has a mean
# square of 1/(1 - 2·power) over the whole range.
_SUDDEN_POWER = 0.42


@dataclass(frozen=True, eq=False)
class Extent:
    """What each unknown has done so far."""

    lowest: Floats  # of its mean over space
    highest: Floats
    deviation: Floats  # the largest in space
    peak: Floats  # of its RMS
    hoped: Floats  # its variation in the first long slab that was tried, where it started from nothing

    @classmethod
    def at_start(cls, discretisation: Discretisation, vector: Floats) -> "Extent":
        mean, deviation = (each[0] for each in moments_of(discretisation, vector[None]))
        evolves = np.array(discretisation.formulation.rates) > 0
        lowest, highest = np.where(evolves, mean, np.inf), np.where(evolves, mean, -np.inf)
        peak = np.hypot(mean, deviation) * evolves
        return cls(lowest, highest, deviation * evolves, peak, np.full(len(mean), np.nan))

    @property
    def variation(self) -> Floats:
        return np.maximum(self.deviation, (self.highest - self.lowest) / 3)  # a range is about three deviations

    def including(self, mean: Floats, deviation: Floats) -> "Extent":
        """For arrays shaped (stages, unknowns)."""
        norms = np.hypot(mean, deviation)
        return Extent(
            np.minimum(self.lowest, mean.min(axis=0)),
            np.maximum(self.highest, mean.max(axis=0)),
            np.maximum(self.deviation, deviation.max(axis=0)),
            np.maximum(self.peak, norms.max(axis=0)),
            self.hoped,
        )

    def hoping(self, mean: Floats, deviation: Floats) -> "Extent":
        """After the first slab that is solved, accepted or not."""
        if not np.isnan(self.hoped).any():
            return self
        return replace(self, hoped=self.including(mean, deviation).variation)

    def glimpsing(self, ahead: "Extent") -> "Extent":
        """After a slab that was too long. The far tail of a pulse that it met need not be held to its own size."""
        return replace(self, hoped=np.maximum(self.hoped, _GLIMPSE * ahead.variation))


@dataclass(frozen=True)
class Allowance:
    tol: float  # for one slab
    floor: float  # the share of its peak down to which a decaying unknown is held to its own size

    def sizes(self, extent: Extent, norms: Floats, natural: Floats) -> Floats:
        """What each unknown's error is measured against, when its RMS at the stages is `norms`.

        One that has dipped far below its peak is held to its present size, for it may grow again.
        """
        hoped = np.nan_to_num(extent.hoped)
        present = np.maximum(norms.max(axis=0), np.where(extent.peak < hoped, hoped, 0))
        decaying = norms[-1] <= norms[0]
        present = np.maximum(present, self.floor * extent.peak * decaying)
        sizes = np.minimum(np.maximum(extent.variation, hoped), present)
        return (
            np.maximum(sizes, np.maximum(_NEGLIGIBLE * natural, _DIGITS * norms.max(axis=0) / self.tol))
            + SMALLEST / self.tol
        )


def leniency(elapsed: float, span: float) -> float:
    """The factor on the allowance at that time after a sudden start."""
    return max((0.3 * span / elapsed) ** _SUDDEN_POWER, 1.0)
