"""The finish: Newton's method in a frozen network's tangent space.

There the trial function is linear in its parameters, so the step needs almost no damping, and a QR factorisation
reaches directions that ordinary training cannot.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import Block
from colloca.linalg.damped import Orthogonal, orthogonal
from colloca.networks.trial import Trial
from colloca.training.constrained import settle

_DAMPINGS = (1e-11, 1e-8, 1e-6, 1e-4)
_ROWS_PER_PARAMETER = 3
_FACTORISATIONS = 4


@dataclass(frozen=True, eq=False)
class Fit:
    trial: Trial
    batch: Batch
    factors: Orthogonal | None  # of the Jacobian on `batch`; None if that was not finite
    loosest: Orthogonal | None  # the same with the least damping, which hides no free mode
    held_out: Batch
    misfit: float  # the residual on `held_out`
    unsettled: Array = 0.0  # how far one more step would move each unknown


def enrich(trial: Trial, sampler: GuidedSampler, guide: Trial | None = None) -> Fit:
    """The best fit once the trial function has one more tangent space. Newton's method starts from any `guide`."""
    origin = trial = trial.enriched(sampler.rng)
    batch = sampler.draw(guide or trial, _ROWS_PER_PARAMETER * trial.size)
    if sampler.objective:
        trial, batch, factors, unsettled = settle(origin, batch, sampler, guide)
        held_out = sampler.draw(trial, trial.size)
        return Fit(trial, batch, factors, factors, held_out, held_out.norm(trial) if factors else np.inf, unsettled)
    # The networks of regions overlap or leave room, so that many combinations are barely seen on any sample.
    slack = bool(sampler.system.division)
    loosest: Any = None
    for _ in range(_FACTORISATIONS):
        residual, jacobian = batch.linearise(trial, guide)
        before = batch.norm(guide) if guide else float(np.linalg.norm(residual))
        if not np.isfinite(before + jacobian.sum()):
            return Fit(trial, batch, None, None, batch, np.inf)
        # From the origin, so that damping holds back the whole change and not only its last step.
        start, residual = origin, residual - jacobian @ trial.since(origin)
        del loosest  # these are the largest arrays of a solve: never hold two
        loosest = orthogonal(jacobian, _DAMPINGS[0])
        del jacobian
        if guide or not (sampler.system.linear or trial is origin):
            start = origin.moved(loosest.solve(residual)[0])
        trial, norm, reachable = chord(start, batch, loosest)
        if norm < 1.5 * reachable or (norm > 0.7 * before and not guide) or sampler.system.linear:
            break
        guide = None
    factors, held_out = loosest, sampler.draw(trial, trial.size)
    misfit = held_out.norm(trial)
    # A fit that is far worse on held-out points than promised has swung between its own points, or has taken too
    # long a step for the nonlinear terms. More damping cures both.
    for damping in _DAMPINGS[1:]:
        if misfit < (2.5 if slack else 5) * reachable or (misfit < 0.1 * before and not slack):
            break
        firmer = loosest.damped(damping)
        other, _, reachable = chord(origin.moved(firmer.solve(residual)[0]), batch, firmer)
        fresh = sampler.draw(other, trial.size)
        if (other_misfit := fresh.norm(other)) < misfit:
            trial, factors, held_out, misfit = other, firmer, fresh, other_misfit
    return Fit(trial, batch, factors, loosest, held_out, misfit)


def refitted(fit: Fit, blocks: tuple[Block, ...]) -> tuple[Trial, Batch, float]:
    """A fit moved to blocks that differ a little in their data, with its held-out points and its residual on them.

    New data may hold detail that the fit can follow only by swinging between its points. More damping leaves that out.
    """
    assert fit.factors is not None
    batch, held_out = (each.for_blocks(blocks) for each in (fit.batch, fit.held_out))
    best, least = fit.trial, np.inf
    for factors in itertools.chain([fit.factors], map(fit.factors.damped, _DAMPINGS[1:])):
        trial, norm, _ = chord(fit.trial, batch, factors)
        if (misfit := held_out.norm(trial)) < least:
            best, least = trial, misfit
        if least < 5 * max(norm, fit.misfit):
            break
    return best, held_out, least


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
