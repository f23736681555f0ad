"""Reach a strongly nonlinear steady solution through weaker ones, each the start for Newton's method on the next."""

import math
from dataclasses import dataclass

import numpy as np

from colloca.discretise.sampling import GuidedSampler
from colloca.networks.trial import Trial
from colloca.strategies.race import Job, Runner
from colloca.strategies.remedies import widened
from colloca.training.tangent import enrich


@dataclass(frozen=True)
class Stages:
    """Empirical settings. The *strength* is the share of the nonlinear terms that a stage keeps."""

    first_strength: float = 0.01
    ratio: float = 3.2  # of one strength to the last: four steps reach 1. A failed stage takes its root
    least_ratio: float = 1.2
    most: int = 16
    coarse: float = 0.01  # a stage with a larger validation residual is a poor start for the next, so the waves grow
    accepted: float = 0.05  # one with a smaller residual is kept
    tolerated: float = 0.1  # and so is one below this, if it is less than twice as rough as the last


STAGES = Stages()


@dataclass(frozen=True)
class Guide:
    """A solution that is good enough for Newton's method to start from."""

    trial: Trial
    validation_residual: float


def continued(waves: Runner, sampler: GuidedSampler, job: Job) -> tuple[Runner, Guide] | None:
    """The waves, grown as the path needed, and a solution of the sampler's system. None if no path leads there."""
    monitor = job.monitor
    offset = waves.trial.offset
    base = np.where(np.abs(offset) > 2 * waves.trial.scale, offset, 0.0)  # about which the equations are linearised
    stage = monitor.progress.stage
    guide: Guide | None = None
    reached = 0.0
    ratio = STAGES.ratio
    for _ in range(STAGES.most):
        strength = min(1.0, ratio * reached) if reached else STAGES.first_strength
        monitor.tell(stage=f"{strength:.0%} of the nonlinear terms")
        found = _solved(waves, sampler.for_system(sampler.system.weakened(strength, base)), guide, job)
        last_residual = guide.validation_residual if guide else math.inf
        accepted = found.validation_residual < max(STAGES.accepted, min(2 * last_residual, STAGES.tolerated))
        if accepted:
            guide = found
            reached = strength
        elif guide:
            ratio **= 0.5
        if reached == 1 or monitor.expired or ratio < STAGES.least_ratio:
            break
        if not accepted or found.validation_residual > STAGES.coarse:
            wider = widened(waves, sampler.system, job)
            if not (wider or guide):
                break
            waves = wider or waves
    monitor.tell(stage=stage)
    return (waves, guide) if guide and reached == 1 else None


def _solved(waves: Runner, sampler: GuidedSampler, guide: Guide | None, job: Job) -> Guide:
    fit = enrich(waves.trial, sampler, guide.trial if guide else None)
    job.monitor.record(fit.trial, fit.held_out, fit.held_out.residual(fit.trial), 1)
    return Guide(fit.trial, fit.validation_residual)
