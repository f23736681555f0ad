"""Linear least squares over the inferred weights: the step within a trust region, and the evidence for the noise.

The objective is Σ‖rᵢ + Jᵢδ‖²/σᵢ² over some parts: series of readings, costs, and each field's roughness.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Bools, Floats

_EVIDENCE_STEPS = 25
_MOST_CHANGE = 30.0  # of a σ on one linearisation
_LEAST_CHANGE = 0.1  # in its logarithm, below which it stays, so that the objective settles
_BISECTIONS = 50


@dataclass(frozen=True, eq=False)
class Part:
    """Rows, reduced by a QR factorisation to no more than there are weights, and one."""

    jacobian: Floats
    residual: Floats
    count: int  # of independent rows before that

    @classmethod
    def of(cls, residual: Floats, jacobian: Floats, count: int | None = None) -> "Part":
        upper = np.asarray(np.linalg.qr(np.column_stack([jacobian, residual]), mode="r"))
        return cls(upper[:, :-1], upper[:, -1], len(residual) if count is None else count)


def squares(parts: Sequence[Part], sigmas: Floats) -> float:
    return float(sum(part.residual @ part.residual / sigma**2 for part, sigma in zip(parts, sigmas)))


class LeastSquares:
    """Over the `free` weights. Directions in which the columns are dependent to within `rank_error` are left alone."""

    def __init__(self, parts: Sequence[Part], sigmas: Floats, free: Bools, rank_error: float) -> None:
        self.parts = parts
        self.sigmas = sigmas
        self.jacobian = np.vstack([part.jacobian / sigma for part, sigma in zip(parts, sigmas)])
        self.residual = np.concatenate([part.residual / sigma for part, sigma in zip(parts, sigmas)])
        norms = np.linalg.norm(self.jacobian, axis=0)
        used = free & (norms > 1e-150)
        left, gains, right = np.linalg.svd(self.jacobian[:, used] / norms[used], full_matrices=False)
        kept = gains > rank_error
        self.root = np.zeros((len(free), kept.sum()))  # C, with CCᵀ = (JᵀJ)⁻¹
        self.root[used] = right[kept].T / gains[kept] / norms[used, None]
        self._target = -left[:, kept].T @ self.residual

    @property
    def step(self) -> Floats:
        """Gauss–Newton's."""
        return self.root @ self._target

    @property
    def gain(self) -> float:
        """By how much that step would lower the objective."""
        return float(self._target @ self._target)

    def step_within(self, radius: float, limited: Bools) -> Floats:
        """Levenberg–Marquardt's, for which the `limited` weights move by no more than `radius`."""
        if np.linalg.norm(self.step[limited]) <= radius:
            return self.step
        _, reach, directions = np.linalg.svd(self.root[limited], full_matrices=False)
        wanted = directions @ self._target
        low, high = -700.0, 700.0  # the logarithm of the damping
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if np.linalg.norm(reach * wanted / (1 + np.exp(middle) * reach**2)) > radius:
                low = middle
            else:
                high = middle
        damped = wanted / (1 + np.exp(high) * reach**2)
        rest = self._target - wanted @ directions if len(directions) < len(self._target) else 0 * self._target
        return self.root @ (damped @ directions + rest)

    def freedoms(self) -> Floats:
        """How many numbers the fit takes from each part: the trace of its block of the hat matrix."""
        return np.array(
            [np.sum((part.jacobian @ self.root / sigma) ** 2) for part, sigma in zip(self.parts, self.sigmas)]
        )


def most_evident(
    parts: Sequence[Part], sigmas: Floats, floors: Floats, free: Bools, rank_error: float, measured: int
) -> Floats:
    """The σ that maximise the evidence, by MacKay's σ² = ‖r‖²/(count - freedoms). A floor of NaN fixes one.

    The first `measured` parts are the evidence. What conditions alone force on a roughness is taken off both terms.
    """
    if np.isnan(floors).all():
        return sigmas
    forced = np.zeros((2, len(parts)))
    if np.isnan(floors[measured:]).any() and not np.isnan(floors[measured:]).all():
        forced[:, measured:] = _left(LeastSquares(parts[measured:], sigmas[measured:], free, rank_error))
    tuned = sigmas
    for _ in range(_EVIDENCE_STEPS):
        left, spare = _left(LeastSquares(parts, tuned, free, rank_error)) - forced
        wanted = np.maximum(np.sqrt(np.maximum(left, 0) / np.maximum(spare, 0.5)), floors)
        wanted = np.clip(wanted, sigmas / _MOST_CHANGE, sigmas * _MOST_CHANGE)
        tuned, before = np.where(np.isnan(floors), sigmas, wanted), tuned
        if np.abs(np.log(tuned / before)).max() < _LEAST_CHANGE / 10:
            break
    return np.where(np.abs(np.log(tuned / sigmas)) > _LEAST_CHANGE, tuned, sigmas)


def _left(fit: LeastSquares) -> Floats:
    """Each part's sum of squares after the step, and its count less its freedoms."""
    sums = [np.sum((part.residual + part.jacobian @ fit.step) ** 2) for part in fit.parts]
    return np.array([sums, [part.count for part in fit.parts] - fit.freedoms()])
