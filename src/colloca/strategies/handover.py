"""What one time window teaches the next: which network leads, with what weights, and how long the window can be."""

import math
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng, rms
from colloca.discretise.system import System
from colloca.networks.mlp import MLP, PERIODIC_SHARE
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Trial
from colloca.strategies.refine import Refiner, Runner
from colloca.training.gauss_newton import GaussNewton

EFFORT = 70  # on one window, before it is shortened


def hand_over(earlier: Refiner, refiner: Refiner) -> None:
    """The last window's leader goes first, and the other network gets its turn if the leader falters."""
    refiner.rate = earlier.rate
    leader = earlier.leader if earlier.done else min(earlier.runners, key=lambda runner: runner.misfit)
    # A network that grew for one hard window need not slow down all the rest.
    needs_size = earlier.excess(earlier.best) > 0.03 and not leader.spectral
    for old, new in zip(earlier.runners, refiner.runners):
        new.misfit = 0.0 if old is leader else max(old.misfit / 3, 1e-5)
        if old.effort and (old.trial.size == new.trial.size or (old is leader and needs_size)):
            _warm(old, new, old is leader)


def _warm(old: Runner, new: Runner, leads: bool) -> None:
    if old.spectral and leads:  # waves that fitted one window suit the next
        new.trial = replace(new.trial, weights=old.trial.weights)
    elif not old.spectral and old.trial.box.dimension > 1:  # fronts keep their places and speeds
        new.trial = old.trial.reframed(new.trial.box, new.trial.offset, new.trial.scale)
        new.steps, new.optimiser = 10, GaussNewton(0.01)


def ease(refiner: Refiner) -> float:
    """How much longer the next window can be, from the margin and the effort of this one."""
    evidence = refiner.conclude()
    margin = -math.log10(min(max(refiner.excess(evidence), 1e-6), 1)) - 2 * (len(evidence.candidate.tangents) > 1)
    # A band of waves runs out abruptly, whereas a deep network only slows down.
    if refiner.leader.spectral:
        return 1 + 0.08 * (margin - 0.5) * (1 if refiner.effort < EFFORT / 2 else 0.3)
    return min(2.0, 1 + 0.15 * margin + 0.5 * (1 - min(refiner.leader.effort / EFFORT, 1)))


def give_band_to_time(refiner: Refiner, time: int) -> float:
    """Trade the frequencies that the waves do not need in space for more in time. Returns the factor on those."""
    trial, network = refiner.leader.trial, refiner.leader.trial.network
    if type(network) is not MLP or not network.spectral or network.stretch or refiner.job.network:
        return 1.0
    band = network.sharpness * np.where(network.periodic, PERIODIC_SHARE * np.pi, 1.0)
    factors = np.clip((_frequencies(refiner.conclude().witness, refiner.system, refiner.job.rng) + 1) / band, 0.4, 1)
    factors[time] = 1 / np.prod(np.delete(factors, time))
    refiner.leader.trial = replace(trial, weights=network.quickened(trial.weights, factors))
    return float(factors[time])


def _frequencies(trial: Trial, system: System, rng: Rng) -> Array:
    """By axis, over coordinates mapped to [-1, 1], the frequency at which a function's finer detail lies."""
    steps, points = np.eye(len(trial.box.low), dtype=int), system.interior.sample(400, rng)
    plan = plan_for(map(tuple, (3 * steps).tolist()), len(steps))
    sizes = rms(trial.jets(points, plan) / trial.factors(plan), axis=1).max(axis=1)
    return np.array(
        [sizes[plan.index(tuple(3 * step))] / (sizes[plan.index(tuple(2 * step))] + 1e-3) for step in steps]
    )
