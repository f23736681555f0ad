"""The finish: Newton's method in a frozen network's tangent space.

There the trial function is linear in its parameters, so the step needs almost no damping, and a QR factorisation
reaches directions that ordinary training cannot.
"""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.batch import Batch
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import Block
from colloca.linalg.damped import Orthogonal, orthogonal
from colloca.networks.trial import Trial
from colloca.training.constrained import settle
from colloca.training.damping import Attempt, search_damping


@dataclass(frozen=True)
class Finish:
    """Empirical limits. The *predicted* residual is the one that the linearised equations would leave."""

    dampings: tuple[float, ...] = (1e-11, 1e-8, 1e-6, 1e-4)  # λ in min ‖Jδ + r‖² + λ²‖δ‖², for unit columns
    rows_per_weight: int = 3
    factorisations: int = 4
    linearised: float = 1.5  # a residual within this factor of the predicted one needs no new Jacobian
    progress: float = 0.7  # nor does one that stays above this share of the last
    overfit: float = 5.0  # the validation residual over the predicted one, beyond which more damping is tried
    overfit_in_regions: float = 2.5  # their networks have many combinations that are barely seen on any sample
    gain: float = 0.1  # on one network, a validation residual below this share of the start's is enough anyway
    chord_steps: int = 12
    chord_reached: float = 1.2  # as `linearised`, for steps on one factorisation
    chord_progress: float = 0.6


FINISH = Finish()


@dataclass(frozen=True, eq=False)
class Fit:
    trial: Trial
    batch: Batch
    factors: Orthogonal | None  # of the Jacobian on `batch`; None if that was not finite
    loosest: Orthogonal | None  # the same with the least damping, which hides no free mode
    held_out: Batch
    validation_residual: float  # on `held_out`
    unsettled: Floats | float = 0.0  # how far one more step would move each unknown


@dataclass(frozen=True, eq=False)
class _Newton:
    """The last iteration of Newton's method, with the least damping."""

    trial: Trial
    factors: Orthogonal
    residual_at_origin: Floats  # of its linearisation
    before: float  # the norm of the residual where it started
    predicted: float


def enrich(trial: Trial, sampler: GuidedSampler, guide: Trial | None = None) -> Fit:
    """The best fit once the trial function has one more tangent space. Newton's method starts from any `guide`."""
    origin = trial.enriched(sampler.rng)
    batch = sampler.draw(guide or origin, FINISH.rows_per_weight * origin.size)
    if sampler.objective:
        trial, batch, factors, unsettled = settle(origin, batch, sampler, guide)
        held_out = sampler.draw(trial, trial.size)
        return Fit(trial, batch, factors, factors, held_out, held_out.norm(trial) if factors else np.inf, unsettled)
    newton = _newton(origin, batch, guide, sampler.system.linear)
    if newton is None:
        return Fit(origin, batch, None, None, batch, np.inf)
    return _validated(newton, origin, batch, sampler)


def _newton(origin: Trial, batch: Batch, guide: Trial | None, linear: bool) -> _Newton | None:
    """None where the Jacobian is not finite."""
    trial = origin
    for _ in range(FINISH.factorisations):
        residual, jacobian = batch.linearise(trial, guide)
        before = batch.norm(guide) if guide else float(np.linalg.norm(residual))
        if not np.isfinite(before + jacobian.sum()):
            return None
        # From the origin, so that damping holds back the whole change and not only its last step.
        residual = residual - jacobian @ trial.since(origin)
        factors = None  # these are the largest arrays of a solve: never hold two
        factors = orthogonal(jacobian, FINISH.dampings[0])
        del jacobian
        start = origin
        if guide or not (linear or trial is origin):
            start = origin.moved(factors.solve(residual)[0])
        trial, norm, predicted = chord(start, batch, factors)
        stalled = norm > FINISH.progress * before and not guide
        if linear or stalled or norm < FINISH.linearised * predicted:
            break
        guide = None
    assert factors is not None
    return _Newton(trial, factors, residual, before, predicted)


def _validated(newton: _Newton, origin: Trial, batch: Batch, sampler: GuidedSampler) -> Fit:
    """Newton's fit, or a more damped one where that does better on held-out points.

    A fit that is far worse there than predicted has swung between its own points, or has taken too long a step for the
    nonlinear terms. More damping cures both.
    """

    def attempt(damping: float) -> Attempt[Fit]:
        if damping == FINISH.dampings[0]:
            trial, factors, predicted = newton.trial, newton.factors, newton.predicted
        else:
            factors = newton.factors.damped(damping)
            start = origin.moved(factors.solve(newton.residual_at_origin)[0])
            trial, _, predicted = chord(start, batch, factors)
        held_out = sampler.draw(trial, trial.size)
        residual = held_out.norm(trial)
        if sampler.system.division:
            target = FINISH.overfit_in_regions * predicted
        else:
            target = max(FINISH.overfit * predicted, FINISH.gain * newton.before)
        return Attempt(Fit(trial, batch, factors, newton.factors, held_out, residual), residual, target)

    return search_damping(attempt, FINISH.dampings).result


def refitted(fit: Fit, blocks: tuple[Block, ...]) -> tuple[Trial, Batch, float]:
    """A fit moved to blocks that differ a little in their data, with its held-out points and its residual on them.

    New data may hold detail that the fit can follow only by swinging between its points. More damping leaves that out.
    """
    own = fit.factors
    assert own is not None
    batch = fit.batch.for_blocks(blocks)
    held_out = fit.held_out.for_blocks(blocks)

    def attempt(damping: float) -> Attempt[Trial]:
        factors = own if damping == FINISH.dampings[0] else own.damped(damping)
        trial, norm, _ = chord(fit.trial, batch, factors)
        return Attempt(trial, held_out.norm(trial), FINISH.overfit * max(norm, fit.validation_residual))

    best = search_damping(attempt, FINISH.dampings)
    return best.result, held_out, best.merit


def chord(trial: Trial, batch: Batch, factors: Orthogonal) -> tuple[Trial, float, float]:
    """Newton steps on one factorisation: the best trial function, its residual, and the predicted residual."""
    residual = batch.residual(trial)
    best = trial
    least = float(np.linalg.norm(residual))
    last = np.inf
    for _ in range(FINISH.chord_steps):
        step, predicted = factors.solve(residual)
        trial = trial.moved(step)
        residual = batch.residual(trial)
        norm = float(np.linalg.norm(residual))
        if norm < least:
            best, least = trial, norm
        # The first step may raise the residual through the nonlinear terms, which the second then removes.
        if norm < FINISH.chord_reached * predicted or not norm < FINISH.chord_progress * last:
            break
        last = norm
    return best, least, predicted
