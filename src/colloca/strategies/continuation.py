"""Reach a strongly nonlinear steady solution through weaker ones, each the start for Newton's method on the next."""

from collections.abc import Callable

import numpy as np

from colloca.strategies.refine import Refiner
from colloca.training.tangent import enrich

_FIRST, _RATIO, _STAGES = 0.01, 3.2, 16
_COARSE = 0.01  # the misfit beyond which a stage is a poor start for the next


def continue_to(refiner: Refiner, grow: Callable[[], bool]) -> bool:
    """Give the refiner a guide that solves its system, if there is a path to one. `grow` adds waves."""
    system, sampler, runner, monitor = refiner.system, refiner.sampler, refiner.runners[0], refiner.monitor
    offset = runner.trial.offset
    base = np.where(np.abs(offset) > 2 * runner.trial.scale, offset, 0.0)
    guide, reached, misfit, ratio, stage = None, 0.0, np.inf, _RATIO, monitor.progress.stage
    for _ in range(_STAGES):
        strength = min(1.0, ratio * reached or _FIRST)
        monitor.tell(stage=f"{strength:.0%} of the nonlinear terms")
        sampler.system = system.weakened(strength, base)
        fit = enrich(runner.trial, sampler, guide)
        monitor.record(fit.trial, fit.held_out, fit.held_out.residual(fit.trial), 1)
        if fit.validation_residual < max(5 * _COARSE, min(2 * misfit, 0.1)):
            guide, reached, misfit = fit.trial, strength, fit.validation_residual
        elif guide:
            ratio **= 0.5
        failed = guide is not fit.trial
        del fit
        if (
            reached == 1
            or monitor.expired
            or ratio < 1.2
            or ((failed or misfit > _COARSE) and not grow() and not guide)
        ):
            break
    sampler.system = system
    monitor.tell(stage=stage)
    if reached == 1:
        refiner.guide, refiner.guide_misfit = guide, misfit
        for other in refiner.runners[1:]:
            other.misfit = max(other.misfit, 1.0)
    return reached == 1
