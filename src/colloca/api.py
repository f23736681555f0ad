"""`solve` and `load`."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

import numpy as np

from colloca.errors import InputError
from colloca.linalg.machine import tuned
from colloca.problem.checks import check
from colloca.problem.problem import Problem
from colloca.results import storage
from colloca.results.solution import Solution
from colloca.strategies.auto import solve_auto
from colloca.training.monitor import Monitor, Progress


class NotConverged(RuntimeError):
    """The tolerance was not met. `solution` is the best one found, with its verdict."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.solution = solution

    def __str__(self) -> str:
        return self.solution.summary()


def solve(
    problem: Problem,
    *,
    tol: float = 1e-4,
    time: float = 300.0,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> Solution:
    """Solve until the estimated error is within `tol`, or raise NotConverged with the best solution found.

    After `time` seconds the solver stops and judges what it has. `progress` is called as the work goes on.
    """
    if not isinstance(problem, Problem):
        raise InputError("solve needs a Problem. Build one, or read a file with Problem.load(path).")
    if not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(
            f"the tolerance is {tol!r}, but it is a relative error. Give a number between 0 and 1, such as 1e-4."
        )
    if not (isinstance(time, Real) and 0 < time < math.inf):
        raise InputError(f"the time limit is {time!r}. Give a positive number of seconds.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed is {seed!r}. Give a whole number, 0 or more.")
    monitor = Monitor(time, progress)
    with tuned():
        check(problem)
        outcome = solve_auto(problem, min(tol, 0.1), np.random.default_rng(seed), monitor)
    verdict = outcome.verdict
    report = {
        "status": verdict.status,
        "error_estimate": verdict.error_estimate,
        "tolerance": float(tol),
        "seconds": monitor.seconds,
        "diagnosis": [dataclasses.asdict(each) for each in verdict.diagnosis],
        "inferred": {},
        "title": problem.title,
        "seed": int(seed),
        "steps": monitor.progress.steps,
        "windows": len(outcome.field.pieces),
        "parameters": sum(piece.size for piece in outcome.field.pieces),
    }
    solution = Solution(problem, outcome.field, report)
    if verdict.status != "converged":
        raise NotConverged(solution)
    return solution


def load(folder: str | PathLike[str]) -> Solution:
    """Open a run folder."""
    return Solution(*storage.load(Path(folder)))
