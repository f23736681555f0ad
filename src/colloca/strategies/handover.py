"""What one time window teaches the next: which network leads, with what weights, and how long the window can be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng, rms
from colloca.discretise.system import System
from colloca.networks.mlp import MLP, PERIODIC_SHARE
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Trial
from colloca.strategies.race import Runner
from colloca.strategies.refine import Refiner
from colloca.training.gauss_newton import SCHEDULE

# All are empirical.
EFFORT = 70  # on one window, before it is shortened
_AMPLE = 0.03  # of the goal: a network with a smaller error is larger than it need be
_HOPE = 3.0  # the factor by which a network that did not lead is expected to do better on the next window
_LEAST_EXPECTED = 1e-5  # of its residual
_WARM_STEPS = 10
_LEAST_BAND = 0.4  # the share of its frequencies that an axis of space keeps


@dataclass(frozen=True)
class Lesson:
    runners: tuple[Runner, ...]
    leader: int  # its place among them
    needs_size: bool  # a network that grew for one hard window need not slow down all the rest
    error_rate: float


def lesson_from(refiner: Refiner) -> Lesson:
    runners = tuple(refiner.runners)
    closest = min(range(len(runners)), key=lambda place: runners[place].expected_residual)
    leader = refiner.leader if refiner.done else closest
    needs_size = refiner.excess(refiner.best) > _AMPLE and not runners[leader].spectral
    return Lesson(runners, leader, needs_size, refiner.error_rate)


def taught(fresh: Sequence[Runner], lesson: Lesson) -> list[Runner]:
    """The next window's runners. The last leader goes first, and the others get their turn if it falters."""
    runners = []
    for place, (old, new) in enumerate(zip(lesson.runners, fresh)):
        leads = place == lesson.leader
        reusable = old.effort and (old.trial.size == new.trial.size or (leads and lesson.needs_size))
        expected = 0.0 if leads else max(old.expected_residual / _HOPE, _LEAST_EXPECTED)
        runners.append(replace(_warmed(new, old, leads) if reusable else new, expected_residual=expected))
    return runners


def _warmed(new: Runner, old: Runner, leads: bool) -> Runner:
    if old.spectral and leads:  # waves that fitted one window suit the next
        return replace(new, trial=replace(new.trial, weights=old.trial.weights))
    if not old.spectral and old.trial.box.dimension > 1:  # fronts keep their places and speeds
        trial = old.trial.reframed(new.trial.box, new.trial.offset, new.trial.scale)
        return replace(new, trial=trial, steps=_WARM_STEPS, damping=SCHEDULE.restart)
    return new


def ease(refiner: Refiner) -> float:
    """How much longer the next window can be, from the margin in digits and the effort of this one."""
    evidence = refiner.conclude()
    leader = refiner.runners[refiner.leader]
    margin = -math.log10(min(max(refiner.excess(evidence), 1e-6), 1)) - 2 * (len(evidence.candidate.tangents) > 1)
    # A band of waves runs out abruptly, whereas a deep network only slows down.
    if leader.spectral:
        return 1 + 0.08 * (margin - 0.5) * (1 if refiner.effort < EFFORT / 2 else 0.3)
    return min(2.0, 1 + 0.15 * margin + 0.5 * (1 - min(leader.effort / EFFORT, 1)))


def with_band_in_time(lesson: Lesson, refiner: Refiner, time: int) -> tuple[Lesson, float]:
    """Trade the frequencies that the waves do not need in space for more in time. Also returns the factor on those."""
    runners = list(lesson.runners)
    trial = runners[refiner.leader].trial
    network = trial.network
    if type(network) is not MLP or not network.spectral or network.stretch or refiner.job.network:
        return lesson, 1.0
    band = network.sharpness * np.where(network.periodic, PERIODIC_SHARE * np.pi, 1.0)
    needed = _frequencies(refiner.conclude().witness, refiner.system, refiner.job.rng) + 1
    factors = np.clip(needed / band, _LEAST_BAND, 1)
    factors[time] = 1 / np.prod(np.delete(factors, time))
    quickened = replace(trial, weights=network.quickened(trial.weights, factors))
    runners[refiner.leader] = replace(runners[refiner.leader], trial=quickened)
    return replace(lesson, runners=tuple(runners)), float(factors[time])


def _frequencies(trial: Trial, system: System, rng: Rng) -> Array:
    """By axis, over coordinates mapped to [-1, 1], the frequency at which a function's finer detail lies."""
    steps, points = np.eye(len(trial.box.low), dtype=int), system.interior.sample(400, rng)
    plan = plan_for(map(tuple, (3 * steps).tolist()), len(steps))
    sizes = rms(trial.jets(points, plan) / trial.factors(plan), axis=1).max(axis=1)
    return np.array(
        [sizes[plan.index(tuple(3 * step))] / (sizes[plan.index(tuple(2 * step))] + 1e-3) for step in steps]
    )
