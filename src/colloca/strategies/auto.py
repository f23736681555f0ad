"""The default method: march if the problem evolves, refine until the estimate meets the tolerance, and judge."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.estimate import FREE, Evidence, yardstick
from colloca.assess.verdict import Diagnosis, Verdict, estimate, judge
from colloca.discretise.sampling import probes
from colloca.discretise.scales import expected_scales
from colloca.discretise.system import System
from colloca.networks.trial import Windows
from colloca.problem.evolution import Evolution, evolution
from colloca.problem.problem import Problem
from colloca.strategies.marching import March
from colloca.strategies.refine import Refiner, fresh_runners
from colloca.training.monitor import Monitor

_PASSES = 4


@dataclass(frozen=True)
class Outcome:
    field: Windows
    verdict: Verdict


def solve_auto(problem: Problem, tol: float, rng: Rng, monitor: Monitor) -> Outcome:
    system = System.of(problem)
    scales = expected_scales(system, probes(system, rng))
    natural = scales.scale
    if moving := evolution(problem):
        return _march(system, moving, natural, tol, rng, monitor)

    def goal(mean: Array, deviation: Array, error: Array) -> Array:
        return tol * yardstick(mean, deviation, error, natural)

    monitor.tell(stage="the whole domain")
    refiner = Refiner(system, fresh_runners(system, scales, rng), goal, 1e-6 * natural, rng, monitor, whole=True)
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
        complete = march.now == moving.end
        error = estimate(parts, natural) if complete else None
        if not best or (error or np.inf) < least:
            best, reached = parts, march.now
        if monitor.expired or parts[-1].stability >= FREE or (error is not None and not tol < error < least / 2) or (error is None and (not complete or least < np.inf)):
            break
        least = error or np.inf
        local = max(local * min(0.3 * tol / (error or 1.0), 0.2), 1e-12)
    field = Windows(tuple(sorted((part.candidate for part in best), key=lambda piece: piece.box.low)), moving.axis)
    verdict = judge(system.problem, best, natural, tol if reached == moving.end else 0.0, monitor.expired)
    if reached != moving.end:
        verdict = Verdict("failed", None, (*_stopped(system.problem, moving, best, reached), *verdict.diagnosis))
    return Outcome(field, verdict)


def _stopped(problem: Problem, moving: Evolution, parts: list[Evidence], reached: float) -> list[Diagnosis]:
    """Blow-up, where the windows shrank to nothing while an unknown grew without bound."""
    sizes = np.array([np.abs(part.mean) + part.deviation for part in parts])
    growth = sizes[-1] / np.maximum(sizes[: max(1, len(sizes) // 3)].max(axis=0), 1e-300)
    if growth.max() < 100 or parts[-1].candidate.box.width[moving.axis] > 1e-3 * abs(reached - moving.start):
        return []
    name, time = problem.unknowns[int(growth.argmax())], problem.coordinates[moving.axis]
    message = (
        f"{name} grows without bound as {time} nears {reached:.4g}, so there is no solution beyond. "
        f"End the range of {time} before that, or check the signs in the equations."
    )
    return [Diagnosis("blow-up", message)]
