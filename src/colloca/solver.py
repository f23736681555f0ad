"""One solve from start to finish: the machine, the strategy, the report, and the run folder as it goes."""

import dataclasses
import functools
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colloca.assess.diagnosis import Diagnosis
from colloca.assess.judgement import relative_error, with_outputs
from colloca.assess.outputs import reported
from colloca.assess.verdict import Outcome, Verdict
from colloca.errors import PeerLost
from colloca.linalg.machine import Machine, tuned
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Windows
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of
from colloca.results import storage
from colloca.results.solution import Solution
from colloca.strategies.auto import solve_auto
from colloca.strategies.recipe import recipe_for
from colloca.strategies.state import UNFINISHED, State
from colloca.training.monitor import Monitor, Progress

_STOPPED = Diagnosis("interrupted", "The solve was stopped before the tolerance was met. Go on with 'colloca resume'.")
_LOOSEST = 0.1  # a rougher answer than this is not told apart from a wrong one
# The reasons for a miss that are no fault of the problem, and so leave an earlier estimate standing.
_OF_EFFORT = ("interrupted", "out-of-time", "out-of-memory", "under-resolved")


@dataclass
class Solver:
    problem: Problem
    tol: float
    seed: int
    settings: dict[str, Any]  # over the problem's [method] table
    machine: Machine
    folder: Path | None  # already claimed
    earlier: Solution | None = None  # the run that this one goes on from
    start: Solution | None = None  # the solution of a neighbouring problem, as a starting guess

    def run(self, time: float, progress: Callable[[Progress], None] | None, stop: threading.Event | None) -> Solution:
        self.recipe = recipe_for(self.problem, self.settings)
        self.monitor = monitor = Monitor(time, progress, stop)
        self.best = self.earlier
        state = None
        if self.earlier and self.earlier.unfinished:
            state = State(**self.earlier.unfinished["state"])
            monitor.history = self.earlier.history
            monitor.decisions = list(self.earlier.report["decisions"])
            monitor.progress = Progress(steps=self.earlier.report["steps"])
        monitor.keep = self._checkpoint if self.folder else None
        with tuned(self.machine):
            try:
                outcome = self._outcome(state)
                outcome = with_outputs(self.problem, outcome, min(self.tol, _LOOSEST))
                monitor.tell()
            except PeerLost:
                monitor.save()
                raise
        reasons = [
            _STOPPED if monitor.stopped and each.kind == "out-of-time" else each for each in outcome.verdict.diagnosis
        ]
        if outcome.verdict.status != "failed" and (message := self._vanished_range(outcome)):
            reasons = [Diagnosis("no-solution", message)]
            outcome = dataclasses.replace(outcome, verdict=Verdict("failed", None))
        return self._kept(outcome, reasons)

    def _vanished_range(self, outcome: Outcome) -> str | None:
        """The mapped equations go on solving when a moving range has shrunk through nothing."""
        problem = outcome.problem or self.problem
        solution = Solution(problem, outcome.field, {"tolerance": self.tol}, self.monitor.history)
        return problem.collapse(solution.evaluate)

    def _outcome(self, state: State | None) -> Outcome:
        goal = min(self.tol, _LOOSEST)
        rng = np.random.default_rng(self.seed)
        recipe = self.recipe
        if recipe.name != "auto":
            from colloca.strategies.named import Run

            return Run(self.problem, recipe, goal, rng, self.monitor).solve(state)
        network = None
        if recipe.network or recipe.width or recipe.depth:
            from colloca.strategies import parts

            network = functools.partial(parts.network, recipe=recipe)
        start = self.earlier or self.start
        return solve_auto(self.problem, goal, rng, self.monitor, network, state, start.field if start else None)

    def _checkpoint(self, outcome: Outcome) -> None:
        verdict = outcome.verdict
        if verdict.status == "converged" and self.problem.outputs and outcome.outputs is None:
            outcome = dataclasses.replace(outcome, verdict=dataclasses.replace(verdict, status="inaccurate"))
        try:
            self._kept(outcome, [] if outcome.verdict.status == "converged" else list(UNFINISHED.diagnosis))
        except OSError as error:  # there may be room again by the end
            warnings.warn(f"No checkpoint could be written to '{self.folder}': {error.strerror}.", stacklevel=1)

    def _kept(self, outcome: Outcome, reasons: list[Diagnosis]) -> Solution:
        """Save the latest state, with the best solution so far: one that has an estimate never gives way to a worse."""
        solution = self._solution(outcome, reasons)
        sound = all(each.kind in _OF_EFFORT for each in reasons) and not self.problem.design
        if self.best and sound and solution.status != "converged" and _errors(self.best) < _errors(solution):
            running = {key: solution.report[key] for key in ("tolerance", "seconds", "steps", "decisions", "diagnosis")}
            met = _errors(self.best)[0] <= self.tol
            running |= {"status": "converged", "diagnosis": []} if met else {"status": "inaccurate"}
            solution = dataclasses.replace(
                self.best, report=self.best.report | running, history=solution.history, unfinished=solution.unfinished
            )
        self.best = solution
        if self.folder:
            storage.save(self.folder, storage.Stored(**vars(solution)))
        return solution

    def _solution(self, outcome: Outcome, reasons: list[Diagnosis]) -> Solution:
        problem, monitor, verdict = outcome.problem or self.problem, self.monitor, outcome.verdict
        report: dict[str, Any] = {
            "status": verdict.status,
            "error_estimate": verdict.error_estimate,
            "tolerance": float(self.tol),
            "seconds": monitor.seconds + (self.earlier.report["seconds"] if self.earlier else 0),
            "diagnosis": [dataclasses.asdict(each) for each in reasons],
            **verdict.slices,
            **self._outputs(outcome),
            "inferred": {},
            **{key: found for key, found in outcome.findings.items() if key != "errors"},
            "decisions": list(monitor.decisions),
            "title": problem.title,
            "method": self.recipe.label,
            "seed": int(self.seed),
            "steps": monitor.progress.steps,
            **_sizes(outcome.field),
        }
        unfinished = None  # a folder holds no code, so a method with parts written in Python cannot go on from one
        if not any(map(callable, [*self.settings.values(), *problem.statement.method.values()])):
            unfinished = {"settings": self.settings, "state": vars(outcome.state or State())}
        solution = Solution(
            problem, outcome.field, report, monitor.history, unfinished, outcome.reference, outcome.modes
        )
        constants = [name for name in problem.unknowns if name not in problem.varying]
        anchor = anchor_of(problem.domain)[None] if constants or problem.costs else None
        for name in constants:
            value = float(solution.evaluate([name], anchor)[0, 0])
            found = outcome.findings.get("errors", {}).get(name, {})
            report["inferred"][name] = {"value": value, "stderr": None} | found
        if problem.costs:
            report["minimum"] = float(solution.evaluate([problem.statement.minimize], anchor)[0, 0])
        return solution

    def _outputs(self, outcome: Outcome) -> dict[str, Any]:
        """The report's entries. `output_error` is the worst of the outputs' relative errors."""
        if not self.problem.outputs:
            return {}
        if outcome.outputs is None or outcome.verdict.status == "failed":
            return {
                "outputs": {name: {"value": None, "error": None} for name in self.problem.outputs},
                "output_error": None,
            }
        worst = max(math.inf if each.unbounded else relative_error(each) for each in outcome.outputs.values())
        return {"outputs": reported(self.problem, outcome.outputs), "output_error": worst if worst < math.inf else None}


def _errors(solution: Solution) -> tuple[float, float]:
    """The worst relative error of the fields and the outputs, and that of the fields. What is not known is infinite."""
    errors = [solution.error_estimate, solution.report.get("output_error", 0.0)]
    fields, outputs = (math.inf if error is None else error for error in errors)
    return max(fields, outputs), fields


def _sizes(field: Windows | CellField) -> dict[str, int]:
    if isinstance(field, CellField):
        cells = max(len(slab.cells) for slab in field.slabs)
        return {"windows": len(field.slabs), "cells": cells, "parameters": field.size}
    return {"windows": len(field.pieces), "parameters": sum(piece.size for piece in field.pieces)}
