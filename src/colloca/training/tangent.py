"""The finish: Newton's method in a frozen network's tangent space.

There the trial function is linear in its parameters, so the step needs almost no damping, and a QR factorisation
reaches directions that ordinary training cannot.
"""

from dataclasses import dataclass

import numpy as np

from colloca.discretise.batch import Batch
from colloca.discretise.sampling import GuidedSampler
from colloca.linalg.damped import Orthogonal
from colloca.networks.trial import Trial

_DAMPING = 1e-11
_ROWS_PER_PARAMETER = 3
_FACTORISATIONS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    trial: Trial
    batch: Batch
    factors: Orthogonal | None  # of the Jacobian on `batch`; None if that was not finite
    residual: float  # on `batch`
    held_out: Batch
    misfit: float  # the residual on `held_out`


def enrich(trial: Trial, sampler: GuidedSampler) -> Fit:
    """The best fit once the trial function has one more tangent space: first its own, then its siblings'."""
    at = trial.tangents[-1][0] if trial.tangents else None
    trial = trial.with_tangent(trial.weights if at is None else trial.network.sibling(at, sampler.rng))
    batch = sampler.draw(trial, _ROWS_PER_PARAMETER * trial.size)
    fit = _fit(trial, batch, sampler)
    if trial.tangents[1:] and fit.misfit > max(5 * fit.residual, 0.2 * fit.held_out.norm(trial)):
        # The new detail fell between the points. The held-out ones have found where, so they join in.
        batch = Batch((*batch.groups, *fit.held_out.groups)).reweighted([0.5**0.5] * 2 * len(batch.groups))
        del fit
        fit = _fit(trial, batch, sampler)
    return fit


def _fit(trial: Trial, batch: Batch, sampler: GuidedSampler) -> Fit:
    factors, norm = None, np.inf
    for _ in range(_FACTORISATIONS):
        residual, jacobian = batch.linearise(trial)
        before = float(np.linalg.norm(residual))
        if not np.isfinite(before + jacobian.sum()):
            break
        del factors  # the largest arrays of a solve: never hold two
        factors = Orthogonal(jacobian, _DAMPING)
        del jacobian
        trial, norm, reachable = chord(trial, batch, factors)
        if norm < 1.5 * reachable or norm > 0.7 * before or sampler.system.linear:
            break
    held_out = sampler.draw(trial, trial.size)
    return Fit(trial, batch, factors, norm, held_out, held_out.norm(trial))


def chord(trial: Trial, batch: Batch, factors: Orthogonal) -> tuple[Trial, float, float]:
    """Newton steps on one factorisation: the best trial function, its residual, and what the linear model promises."""
    residual = batch.residual(trial)
    best, least, last = trial, float(np.linalg.norm(residual)), np.inf
    for _ in range(12):
        step, reachable = factors.solve(residual)
        trial = trial.moved(step)
        residual = batch.residual(trial)
        norm = float(np.linalg.norm(residual))
        if norm < least:
            best, least = trial, norm
        # The first step may raise the residual through the nonlinear terms, which the second then removes.
        if norm < 1.2 * reachable or not norm < 0.6 * last:
            break
        last = norm
    return best, least, reachable
