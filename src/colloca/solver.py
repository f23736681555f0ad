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
from colloca.assess.verdict import Outcome
from colloca.errors import PeerLost
from colloca.linalg.machine import Machine, tuned
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of
from colloca.results import storage
from colloca.results.solution import Solution
from colloca.strategies import parts
from colloca.strategies.auto import solve_auto
from colloca.strategies.named import Run
from colloca.strategies.recipe import recipe_for
from colloca.strategies.state import UNFINISHED, State
from colloca.training.monitor import Monitor, Progress

_STOPPED = Diagnosis("interrupted", "The solve was stopped before the tolerance was met. Go on with 'colloca resume'.")


@dataclass
class Solver:
    problem: Problem
    tol: float
    seed: int
    settings: dict[str, Any]  # over the problem's [method] table
    machine: Machine
    folder: Path | None  # already claimed
    earlier: Solution | None = None  # the run that this one goes on from

    def run(self, time: float, progress: Callable[[Progress], None] | None, stop: threading.Event | None) -> Solution:
        self.recipe = recipe = recipe_for(self.problem, self.settings)
        self.monitor = monitor = Monitor(time, progress, stop)
        self.best, rng, state = self.earlier, np.random.default_rng(self.seed), None
        if self.earlier and self.earlier.unfinished:
            state = State(**self.earlier.unfinished["state"])
            monitor.history, monitor.decisions = self.earlier.history, list(self.earlier.report["decisions"])
            monitor.progress = Progress(steps=self.earlier.report["steps"])
        monitor.keep = self._checkpoint if self.folder else None
        goal = min(self.tol, 0.1)  # a rougher answer than this is not told apart from a wrong one
        chosen = (
            functools.partial(parts.network, recipe=recipe) if recipe.network or recipe.width or recipe.depth else None
        )
        with tuned(self.machine):
            try:
                if recipe.name == "auto":
                    outcome = solve_auto(self.problem, goal, rng, monitor, chosen, state)
                else:
                    outcome = Run(self.problem, recipe, goal, rng, monitor).solve(state)
                monitor.tell()
            except PeerLost:
                monitor.save()
                raise
        reasons = [
            _STOPPED if monitor.stopped and each.kind == "out-of-time" else each for each in outcome.verdict.diagnosis
        ]
        return self._kept(outcome, reasons)

    def _checkpoint(self, outcome: Outcome) -> None:
        try:
            self._kept(outcome, [] if outcome.verdict.status == "converged" else list(UNFINISHED.diagnosis))
        except OSError as error:  # there may be room again by the end
            warnings.warn(f"No checkpoint could be written to '{self.folder}': {error.strerror}.", stacklevel=1)

    def _kept(self, outcome: Outcome, reasons: list[Diagnosis]) -> Solution:
        """Save the latest state, with the best solution so far: one that has an estimate never gives way to a worse."""
        solution = self._solution(outcome, reasons)
        known = (self.best and self.best.error_estimate) or math.inf
        # A fault in the problem itself voids every earlier estimate.
        sound = all(each.kind in ("interrupted", "out-of-time", "under-resolved") for each in reasons)
        if self.best and sound and solution.status != "converged" and known < (solution.error_estimate or math.inf):
            running = {key: solution.report[key] for key in ("tolerance", "seconds", "steps", "decisions", "diagnosis")}
            running |= {"status": "inaccurate"} if known > self.tol else {"status": "converged", "diagnosis": []}
            solution = dataclasses.replace(solution, field=self.best.field, report=self.best.report | running)
        self.best = solution
        if self.folder:
            storage.save(self.folder, storage.Stored(**vars(solution)))
        return solution

    def _solution(self, outcome: Outcome, reasons: list[Diagnosis]) -> Solution:
        problem, monitor, verdict = self.problem, self.monitor, outcome.verdict
        report: dict[str, Any] = {
            "status": verdict.status,
            "error_estimate": verdict.error_estimate,
            "tolerance": float(self.tol),
            "seconds": monitor.seconds + (self.earlier.report["seconds"] if self.earlier else 0),
            "diagnosis": [dataclasses.asdict(each) for each in reasons],
            **verdict.slices,
            "inferred": {},
            **{key: found for key, found in outcome.findings.items() if key != "errors"},
            "decisions": list(monitor.decisions),
            "title": problem.title,
            "method": self.recipe.label,
            "seed": int(self.seed),
            "steps": monitor.progress.steps,
            "windows": len(outcome.field.pieces),
            "parameters": sum(piece.size for piece in outcome.field.pieces),
        }
        unfinished = None  # a folder holds no code, so a method with parts written in Python cannot go on from one
        if not any(map(callable, [*self.settings.values(), *problem.statement.method.values()])):
            unfinished = {"settings": self.settings, "state": vars(outcome.state)}
        solution, anchor = (
            Solution(problem, outcome.field, report, monitor.history, unfinished),
            anchor_of(problem.domain)[None],
        )
        for name in (name for name in problem.unknowns if name not in problem.varying):
            value = float(solution.evaluate([name], anchor)[0, 0])
            report["inferred"][name] = {"value": value, "stderr": None} | outcome.findings.get("errors", {}).get(
                name, {}
            )
        if problem.costs:
            report["minimum"] = float(solution.evaluate([problem.statement.minimize], anchor)[0, 0])
        return solution
