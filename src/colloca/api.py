"""`solve`, `compare` and `load`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from colloca.errors import InputError, located
from colloca.linalg.machine import tuned
from colloca.problem.checks import check
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of
from colloca.results import storage
from colloca.results.comparison import Comparison
from colloca.results.solution import Solution
from colloca.strategies import parts
from colloca.strategies.auto import solve_auto
from colloca.strategies.named import Run
from colloca.strategies.recipe import METHODS, entry_settings, recipe_for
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
    method: str | None = None,
    progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> Solution:
    """Solve until the estimated error is within `tol`, or raise NotConverged with the best solution found.

    After `time` seconds the solver stops and judges what it has. `progress` is called as the work goes on.
    `method` and `settings`, such as `network="cnn"` or `optimizer="adam"`, override the problem's [method] table.
    """
    _validate(problem, tol, time, seed)
    recipe = recipe_for(problem, {"name": method} | settings)
    monitor, rng = Monitor(time, progress), np.random.default_rng(seed)
    goal = min(tol, 0.1)  # a rougher answer than this is not told apart from a wrong one
    with tuned():
        if recipe.name != "auto":
            outcome = Run(problem, recipe, goal, rng, monitor).solve()
        else:
            chosen = recipe.network or recipe.width or recipe.depth
            outcome = solve_auto(
                problem, goal, rng, monitor, functools.partial(parts.network, recipe=recipe) if chosen else None
            )
    verdict = outcome.verdict
    report: dict[str, Any] = {
        "status": verdict.status,
        "error_estimate": verdict.error_estimate,
        "tolerance": float(tol),
        "seconds": monitor.seconds,
        "diagnosis": [dataclasses.asdict(each) for each in verdict.diagnosis],
        **verdict.slices,
        "inferred": {},
        **{key: found for key, found in outcome.findings.items() if key != "errors"},
        "decisions": monitor.decisions,
        "title": problem.title,
        "method": recipe.label,
        "seed": int(seed),
        "steps": monitor.progress.steps,
        "windows": len(outcome.field.pieces),
        "parameters": sum(piece.size for piece in outcome.field.pieces),
    }
    solution = Solution(problem, outcome.field, report, monitor.history)
    for name in (name for name in problem.unknowns if name not in problem.varying):
        value = float(solution.evaluate([name], anchor_of(problem.domain)[None])[0, 0])
        report["inferred"][name] = {"value": value, "stderr": None} | outcome.findings.get("errors", {}).get(name, {})
    if problem.costs:
        report["minimum"] = float(
            solution.evaluate([problem.statement.minimize], anchor_of(problem.domain)[None])[0, 0]
        )
    if verdict.status != "converged":
        raise NotConverged(solution)
    return solution


def attempt(problem: Problem, **options: Any) -> Solution:
    """`solve`, returning the solution whatever its status."""
    try:
        return solve(problem, **options)
    except NotConverged as miss:
        return miss.solution


def compare(
    problem: Problem,
    methods: Sequence[str] = tuple(METHODS),
    *,
    tol: float = 1e-3,
    time: float = 60.0,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> Comparison:
    """Solve with each method, for up to `time` seconds each.

    An entry joins a method, a network and an optimiser, or any of them, with colons: "r3", "cnn", "plain:adam".
    """
    _validate(problem, tol, time, seed)
    with located("the methods to compare"):
        entries = {entry: entry_settings(entry) for entry in ([methods] if isinstance(methods, str) else methods)}
    options: dict[str, Any] = {"time": time, "seed": seed, "progress": progress}
    solutions, refusals = {}, {}
    for entry, settings in entries.items():
        try:
            solutions[entry] = attempt(problem, tol=tol, **options, **settings)
        except InputError as error:
            refusals[entry] = str(error).removeprefix("[method]: ")
    if not solutions:
        raise InputError(" ".join(["no method applies.", *(f"{name}: {why}" for name, why in refusals.items())]))
    reference = None
    if not problem.statement.exact:
        tight = attempt(problem, tol=tol / 100, method="auto", **options)
        reference = tight if (tight.error_estimate or math.inf) <= tol / 3 else None
    return Comparison(problem, solutions, refusals, reference)


def load(folder: str | PathLike[str]) -> Solution:
    """Open a run folder."""
    return Solution(*storage.load(Path(folder)))


def _validate(problem: Problem, tol: float, time: float, seed: int) -> None:
    if not isinstance(problem, Problem):
        raise InputError("a Problem is needed. Build one, or read a file with Problem.load(path).")
    if not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(f"the tolerance is {tol!r}. Give a relative error between 0 and 1, such as 1e-4.")
    if not (isinstance(time, Real) and 0 < time < math.inf):
        raise InputError(f"the time limit is {time!r}. Give a positive number of seconds.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed is {seed!r}. Give a whole number, 0 or more.")
    check(problem)
