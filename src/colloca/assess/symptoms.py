"""The frequencies at which a residual or a series of readings lies, which a network's waves have to reach."""

import numpy as np

from colloca.arrays import Array, Rng, rms
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.linalg.damped import Orthogonal
from colloca.networks.trial import Trial

_ROWS = 2000  # on which the blocks' residuals are compared
_POINTS = 1500  # at which the frequency is measured
_STEP = 1e-6  # of the finite difference, over the width of the box
_LEAST_MEDIAN = 0.25  # of |r| over its RMS, for a wave. That of a sine is 1; below this, r lies in a few places


def residual_band(trial: Trial, sampler: GuidedSampler) -> Array:
    """By axis, median|∂r/∂s| / median|r| over coordinates s in [-1, 1], for the block with the largest residual r."""
    groups = sampler.draw(trial, _ROWS).groups
    block = max(groups, key=lambda group: np.nansum(group.residuals(trial) ** 2)).block
    points = block.patch.sample(_POINTS, sampler.rng)
    residuals = block.values(trial, points)
    sizes = np.maximum(rms(residuals, axis=1)[:, None], 1e-300)
    median = np.median(np.abs(residuals) / sizes)
    band = np.zeros(points.shape[1])
    if median < _LEAST_MEDIAN or block.patch.dimension < block.patch.box.dimension:
        return band
    for axis in np.flatnonzero(block.patch.box.width):
        moved = points.copy()
        moved[:, axis] += _STEP * sampler.system.box.width[axis]
        slopes = np.abs(block.values(trial, moved) - residuals) / (2 * _STEP)
        band[axis] = np.median(slopes / sizes) / median
    return np.nan_to_num(band)


def readings_band(system: System, rng: Rng) -> Array:
    """The frequency by axis that the readings mostly lie below, where that is more than a plain network follows."""
    band, box = np.zeros(len(system.box.low)), system.box
    for readings in system.problem.readings:
        step = len(readings.values) // 3000 + 1
        unit, values = 2 * (readings.points[::step] - box.centre) / box.width, readings.values[::step]
        varying, held = np.ptp(unit, axis=0) > 0, rng.random(len(values)) < 0.25
        errors: dict[float, float] = {}
        for frequency in 8 * 1.5 ** np.arange(12):
            count = int(12 + 0.9 * frequency ** varying.sum())
            if count > min(0.7 * len(values), 1200) or not held.any() or min(errors.values(), default=1) < 0.1:
                break
            waves = frequency * rng.uniform(-1, 1, (len(varying), count)) * varying[:, None]
            features = np.cos(unit @ waves + rng.uniform(0, 2 * np.pi, count))
            weights = Orthogonal(features[~held], 1e-2).solve(values.mean() - values[~held])[0]
            errors[frequency] = float(
                rms(features[held] @ weights + values.mean() - values[held]) / (values.std() or 1)
            )
            if errors[8] < 0.5:
                break
        if errors and (least := min(errors.values())) < 0.6 * errors[8]:
            band = np.maximum(band, varying * next(key for key, error in errors.items() if error < 1.5 * least + 0.05))
    return band
