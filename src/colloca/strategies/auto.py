"""The default method: march if the problem evolves, refine until the estimate meets the tolerance, and judge."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.diagnosis import blow_up, diagnose
from colloca.assess.estimate import Evidence, yardstick
from colloca.assess.verdict import Outcome, Verdict, judge, pooled, relative_error
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.singularities import CORNER, inputs_for
from colloca.discretise.system import System
from colloca.networks.base import Network
from colloca.networks.trial import Windows
from colloca.problem.evolution import Evolution, evolution
from colloca.problem.problem import Problem
from colloca.strategies.guesses import starting_point
from colloca.strategies.marching import March
from colloca.strategies.refine import NOISE, Job, Refiner
from colloca.training.monitor import Monitor

_PASSES = 4


def solve_auto(problem: Problem, tol: float, rng: Rng, monitor: Monitor, network: Network | None = None) -> Outcome:
    system = System.of(problem)
    scales = expected_scales(system, rng)
    moving = evolution(problem)
    guess, scales = (None, scales) if moving else starting_point(system, scales, rng)
    job = Job(system, scales.scale, rng, monitor, network, guess)
    return _march(job, moving, tol) if moving else _whole(job, scales, tol)


def _whole(job: Job, scales: Scales, tol: float) -> Outcome:
    def goal(mean: Array, deviation: Array, error: Array) -> Array:
        return tol * yardstick(mean, deviation, error, job.natural)

    job.monitor.tell(stage="the whole domain")
    refiner = Refiner(job, job.system, scales, goal, NOISE * job.natural)
    refiner.round(refiner.runners[0])
    if found := refiner.singularities(None):
        system = replace(job.system, clashes=tuple(each.at for each in found if each.kind == CORNER))
        scales = Scales(refiner.runners[0].trial.offset, refiner.runners[0].trial.scale)
        refiner = Refiner(job, system, scales, goal, refiner.floor, inputs_for(found, system.box.width))
    refiner.growing = True
    refiner.run()
    evidence = refiner.conclude()
    verdict = judge(job.system.problem, [evidence], job.natural, tol, job.monitor.expired)
    return Outcome(Windows((evidence.candidate,)), verdict)


def _march(job: Job, moving: Evolution, tol: float) -> Outcome:
    """March, and again with tighter windows if their errors have grown past the tolerance."""
    best: list[Evidence] = []
    least, local = np.inf, functools.partial(np.interp, xp=[0.0], fp=[tol])
    for _ in range(_PASSES):
        march = March(job, moving, local)
        parts = march.run()
        error = relative_error(parts, job.natural) if march.now == moving.end else np.inf
        if not best or error < least:
            best, reached = parts, march.now
        if job.monitor.expired or not tol < error < least / 2:
            break
        job.monitor.decide("marched again with tighter windows", f"their errors had grown to {error:.0e}")
        least, local = error, _tightened(local, parts, job, moving, tol / error)
    problem, expired = job.system.problem, job.monitor.expired
    field = Windows.of((part.candidate for part in best), moving.axis)
    if reached == moving.end:
        return Outcome(field, judge(problem, best, job.natural, tol, expired))
    reasons = blow_up(problem, moving, best, reached) or diagnose(problem, best, job.natural, expired)
    return Outcome(field, Verdict("failed", None, reasons))


def _tightened(local: Callable[[float], Any], parts: list[Evidence], job: Job, moving: Evolution, ratio: float) -> Any:
    """The tolerance by time for another pass. Early errors have the longest to grow, so they tighten the most."""
    size = yardstick(*pooled(parts), job.natural)
    times = np.array([part.candidate.box.centre[moving.axis] for part in parts])
    reached = np.maximum.accumulate([np.max(part.error / size) for part in parts])
    before = np.array([local(time) for time in times])
    after = np.clip(0.3 * ratio * np.maximum(reached, before), 1e-12, 0.2 * before)
    return functools.partial(np.interp, xp=times[:: moving.direction], fp=after[:: moving.direction])
