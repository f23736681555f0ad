"""How closely readings fix the inferred constants, and what they leave free. It linearises about the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from colloca.arrays import Array, Floats
from colloca.assess.diagnosis import Diagnosis
from colloca.problem.data import Readings

MODES = 80  # changes in the solution that are kept, whose squared effects sum to the variance of any quantity
_NO_EFFECT = 1e-5  # of the readings' size, for a unit of a raw unknown
_WEAK = 1e-3  # of the strongest effect


class Noise(NamedTuple):
    level: float  # against that which the weights assume; NaN if the readings cannot tell
    reach: float  # of a 95% interval, in standard errors


@dataclass(frozen=True)
class Posterior:
    errors: dict[str, dict[str, Any]]  # by constant: its standard error and its 95% interval
    correlations: dict[str, dict[str, float]]
    free: tuple[Diagnosis, ...]


def noise_level(series: Sequence[Readings], squares: Sequence[float], taken: Sequence[float]) -> Noise:
    """From each series' sum of squared weighted misfits, and the freedoms that the fit takes from it."""
    estimated = [place for place, readings in enumerate(series) if readings.sigma is None]
    if not estimated:
        return Noise(1.0 if any(readings.sigma for readings in series) else np.nan, 1.96)
    from scipy.special import stdtrit

    spare = sum(len(series[place].values) - taken[place] for place in estimated)
    level = np.sqrt(sum(squares[place] for place in estimated) / spare) if spare > 0.5 else np.nan
    return Noise(float(level), float(stdtrit(max(spare, 1), 0.975)))


def posterior_of(
    names: list[str], values: Floats, slopes: Floats, seen: Floats, size: float, noise: Noise
) -> Posterior:
    """`slopes` and `seen` are the derivatives of the constants and of the weighted rows by the raw unknowns.

    `size` is the norm of the rows' own terms.
    """
    padded = np.vstack([seen, np.zeros((len(names), len(names)))])  # there may be fewer readings than constants
    _, gains, directions = np.linalg.svd(padded, full_matrices=False)
    root = slopes[:, None] * directions.T / gains
    errors = np.linalg.norm(root, axis=1)
    correlations = (root @ root.T / np.outer(errors, errors)).clip(-1, 1)
    loose = (gains < _NO_EFFECT * size) | ((gains < _WEAK * gains[0]) & (gains < noise.level))
    return Posterior(
        {
            name: {"stderr": error, "interval": [value - noise.reach * error, value + noise.reach * error]}
            for name, value, error in zip(names, values.tolist(), (noise.level * errors).tolist())
        },
        {name: dict(zip(names, row)) for name, row in zip(names, correlations.tolist())},
        (_not_identifiable(names, values, slopes, directions[loose]),) if loose.any() else (),
    )


def _not_identifiable(names: list[str], values: Array, slopes: Array, free: Array) -> Diagnosis:
    involved = np.flatnonzero(np.linalg.norm(free, axis=0) > 0.02)
    listed = " and ".join(names[index] for index in involved)
    if len(involved) == len(free):
        message = (
            f"The readings do not fix {listed}: there is next to no effect on them, or they push the value to its "
            "bound. Move it to [define], or add readings that depend on it."
        )
        return Diagnosis("not-identifiable", message)
    # A combination is written as a product or as a sum, whichever has the simpler numbers.
    changes, own, tried = (free * slopes)[:, involved], values[involved], []
    for product in (True, False):
        rows = np.linalg.svd(np.nan_to_num(changes / own if product else changes))[2][len(free) :]
        for place in range(len(rows)):  # to reduced echelon form
            pivot = np.argmax(np.abs(rows[place]) > 0.02 * np.abs(rows[place]).max())
            lead = rows[place] / rows[place, pivot]
            rows = np.where(np.arange(len(rows))[:, None] == place, lead, rows - np.outer(rows[:, pivot], lead))
        tried.append((np.abs(2 * rows - np.round(2 * rows)).max() - 1e-3 * product, product, np.round(rows, 2)))
    _, product, rows = min(tried, key=lambda each: each[0])
    fixed = " and ".join(_combination([names[index] for index in involved], own, row, product) for row in rows)
    return Diagnosis(
        "not-identifiable",
        f"The readings cannot tell {listed} apart. They fix only the {'product' if product else 'sum'} {fixed}. "
        "Give one of them a value in [define], or add readings of another kind.",
    )


def _combination(names: list[str], values: Array, row: Array, product: bool) -> str:
    pairs = [(name, factor) for name, factor in zip(names, row.tolist()) if factor]
    if product:
        parts = [f"{'*' if power > 0 else '/'}{name}{f'^{abs(power):g}' * (abs(power) != 1)}" for name, power in pairs]
        return f"{''.join(parts)[1:]} = {np.prod(values.astype(complex) ** row).real:.4g}"
    parts = [
        f" {'+' if factor > 0 else '-'} {f'{abs(factor):g}*' * (abs(factor) != 1)}{name}" for name, factor in pairs
    ]
    return f"{''.join(parts)[3:]} = {values @ row:.4g}"
