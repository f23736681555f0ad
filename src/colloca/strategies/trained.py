"""One trained network: march if the problem evolves, refine until the estimate meets the tolerance, and judge."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.diagnosis import blow_up
from colloca.assess.estimate import Evidence, yardstick
from colloca.assess.verdict import Outcome, Verdict, diagnose, judge, pooled, relative_error
from colloca.discretise.objective import Objective
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.system import System
from colloca.errors import InputError
from colloca.linalg.machine import WITNESS_BYTES, in_use
from colloca.networks.base import Network
from colloca.networks.trial import Windows
from colloca.problem.evolution import Evolution, evolution
from colloca.problem.problem import Problem
from colloca.strategies.guesses import starting_point
from colloca.strategies.inverse import is_fitted, with_readings
from colloca.strategies.marching import March
from colloca.strategies.race import Job
from colloca.strategies.refine import NOISE, Refiner
from colloca.strategies.state import UNFINISHED, State
from colloca.training.monitor import Monitor

_PASSES = 4


def solve_trained(
    problem: Problem,
    tol: float,
    rng: Rng,
    monitor: Monitor,
    network: Callable[[System], Network] | None,
    state: State | None,
) -> Outcome:
    system = _divided(problem, monitor)
    scales = expected_scales(system, rng)
    fitted = is_fitted(problem)
    moving, objective = (
        None if fitted else evolution(problem),
        Objective(system, scales.scale, tol, rng) if fitted or problem.readings else None,
    )
    guess, scales = (None, scales) if moving else starting_point(system, scales, rng)
    job = Job(system, scales.scale, rng, monitor, network, guess, objective if fitted else None)
    size = max(each.size for each in job.networks(system))
    in_use().require(WITNESS_BYTES * (2 * size) ** 2, f"judging a network of {size:,} weights", "Use a named method")
    if moving:
        outcome, sampler = _march(job, moving, tol, state), None
    else:
        outcome, sampler = _whole(job, scales, tol, state)
    return with_readings(outcome, objective, sampler) if objective else outcome


def _divided(problem: Problem, monitor: Monitor) -> System:
    """With a network for each region in which the sources are smooth."""
    if problem.domain.bulk:
        return System.of(problem)
    try:
        division = problem.divided(sources=True)
    except InputError:  # too many regions
        return System.of(problem)
    materials = len(problem.division.parts) if problem.division else 1
    if division and len(division.parts) > materials:
        monitor.decide(f"divided the domain into {len(division.parts)} regions", "a source or a coefficient switches")
    return System.of(problem, division)


def _whole(job: Job, scales: Scales, tol: float, state: State | None) -> tuple[Outcome, GuidedSampler]:
    def goal(mean: Array, deviation: Array, error: Array) -> Array:
        return tol * yardstick(mean, deviation, error, job.natural)

    problem = job.system.problem
    job.monitor.tell(stage="the whole domain")
    refiner = Refiner(job, job.system, scales, goal, NOISE * job.natural)
    if not state:
        refiner.match_readings()

    def so_far(evidence: Evidence | None) -> Outcome:
        field = Windows.of([evidence.candidate if evidence else refiner.latest], None)
        verdict = judge(problem, [evidence], job.natural, tol, job.monitor.expired) if evidence else UNFINISHED
        reference = Windows.of([evidence.witness], None) if evidence else None
        return Outcome(field, verdict, state=refiner.state(), reference=reference)

    # A fit's verdict waits for its readings to be judged.
    job.monitor.snapshot = lambda: so_far(None if problem.readings else refiner.best)
    if state:
        refiner.restore(state)
    if refiner.runners[0].effort == refiner.effort:  # no other network has had its turn yet
        refiner.probe()
        refiner.prepare()
    refiner.run()
    return so_far(refiner.conclude()), refiner.sampler


def _march(job: Job, moving: Evolution, tol: float, state: State | None) -> Outcome:
    """March, and again with tighter windows if their errors have grown past the tolerance."""
    best: list[Evidence] = []
    least, local = np.inf, functools.partial(np.interp, xp=[0.0], fp=[tol])

    def outcome() -> Outcome:
        problem, expired = job.system.problem, job.monitor.expired
        field = Windows.of((part.candidate for part in best), moving.axis)
        # One window for the whole range is worth going on with. Of several, only the accurate first ones are.
        whole = len(parts) == 1 and best is parts
        state = march.current.state() if whole else State(best)
        if reached == moving.end:
            reference = Windows.of((part.witness for part in best), moving.axis)
            return Outcome(field, judge(problem, best, job.natural, tol, expired), state=state, reference=reference)
        sizes = np.array([np.atleast_2d(np.abs(part.mean) + part.deviation).max(axis=0) for part in best])
        vanishing = best[-1].candidate.box.width[moving.axis] < 1e-4 * abs(reached - moving.start)
        reasons = (blow_up(problem, sizes, reached) if vanishing else ()) or diagnose(
            problem, best, job.natural, expired
        )
        return Outcome(field, Verdict("failed", None, reasons), state=state)

    for _ in range(_PASSES):
        march = March(job, moving, local, tol)
        job.monitor.snapshot = march.so_far
        parts, state = march.run(state), None
        error = relative_error(parts, job.natural) if march.now == moving.end else np.inf
        if not best or error < least:
            best, reached = parts, march.now
        if job.monitor.expired or not tol < error < least / 2:
            break
        job.monitor.snapshot = outcome  # so that a crash in the next pass leaves a whole solution
        job.monitor.save()
        job.monitor.decide("marched again with tighter windows", f"their errors had grown to {error:.0e}")
        least, local = error, _tightened(local, parts, job, moving, tol / error)
    return outcome()


def _tightened(local: Callable[[float], Any], parts: list[Evidence], job: Job, moving: Evolution, ratio: float) -> Any:
    """The tolerance by time for another pass. Early errors have the longest to grow, so they tighten the most."""
    size = yardstick(*pooled(parts), job.natural)
    times = np.array([part.candidate.box.centre[moving.axis] for part in parts])
    reached = np.maximum.accumulate([np.max(part.error / size) for part in parts])
    before = np.array([local(time) for time in times])
    after = np.clip(0.3 * ratio * np.maximum(reached, before), 1e-12, 0.2 * before)
    return functools.partial(np.interp, xp=times[:: moving.direction], fp=after[:: moving.direction])
