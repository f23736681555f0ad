"""The default method: march if the problem evolves, refine until the estimate meets the tolerance, and judge."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.diagnosis import blow_up, diagnose
from colloca.assess.estimate import Evidence, yardstick
from colloca.assess.verdict import Verdict, judge, relative_error
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.singularities import inputs_for
from colloca.discretise.system import System
from colloca.networks.trial import Windows
from colloca.problem.evolution import Evolution, evolution
from colloca.problem.problem import Problem
from colloca.strategies.marching import March
from colloca.strategies.refine import NOISE, Refiner, fresh_runners
from colloca.training.monitor import Monitor

_PASSES = 4


@dataclass(frozen=True)
class Outcome:
    field: Windows
    verdict: Verdict


def solve_auto(problem: Problem, tol: float, rng: Rng, monitor: Monitor) -> Outcome:
    system = System.of(problem)
    scales = expected_scales(system, rng)
    natural = scales.scale
    if moving := evolution(problem):
        return _march(system, moving, natural, tol, rng, monitor)

    def goal(mean: Array, deviation: Array, error: Array) -> Array:
        return tol * yardstick(mean, deviation, error, natural)

    monitor.tell(stage="the whole domain")
    refiner = Refiner(system, fresh_runners(system, scales, rng), goal, NOISE * natural, rng, monitor)
    refiner.round(refiner.runners[0])
    if extras := inputs_for(refiner.singularities(None), problem.box.width):
        scales = Scales(refiner.runners[0].trial.offset, refiner.runners[0].trial.scale)
        refiner = Refiner(system, fresh_runners(system, scales, rng, extras), goal, NOISE * natural, rng, monitor)
    refiner.growing = True
    refiner.run()
    evidence = refiner.conclude()
    return Outcome(Windows((evidence.candidate,)), judge(problem, [evidence], natural, tol, monitor.expired))


def _march(system: System, moving: Evolution, natural: Array, tol: float, rng: Rng, monitor: Monitor) -> Outcome:
    """March, and again with tighter windows if their errors have grown past the tolerance."""
    best: list[Evidence] = []
    least, local = np.inf, tol
    for _ in range(_PASSES):
        march = March(system, moving, natural, local, rng, monitor)
        parts = march.run()
        error = relative_error(parts, natural) if march.now == moving.end else np.inf
        if not best or error < least:
            best, reached = parts, march.now
        if monitor.expired or not tol < error < least / 2:
            break
        least, local = error, max(local * min(0.3 * tol / error, 0.2), 1e-12)
    field = Windows(tuple(sorted((part.candidate for part in best), key=lambda piece: piece.box.low)), moving.axis)
    if reached == moving.end:
        return Outcome(field, judge(system.problem, best, natural, tol, monitor.expired))
    reasons = blow_up(system.problem, moving, best, reached) or diagnose(system.problem, best, natural, monitor.expired)
    return Outcome(field, Verdict("failed", None, reasons))
