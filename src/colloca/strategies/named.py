"""Run a recipe as it stands, with no help from `auto`: the network that it trains is the solution."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from colloca.arrays import Rng
from colloca.assess.collapse import collapse
from colloca.assess.estimate import Evidence, Legacy, examine, yardstick
from colloca.assess.verdict import Outcome, Verdict, judge
from colloca.discretise.couplings import with_seams, with_soft_periodicity
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import expected_scales
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.trial import Trial, Windows
from colloca.problem.data import as_constraint
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem
from colloca.strategies import parts
from colloca.strategies.guesses import fitted, starting_point
from colloca.strategies.recipe import Recipe, ramps
from colloca.strategies.state import UNFINISHED, State
from colloca.training.loop import train
from colloca.training.monitor import Monitor

_STAGE_MISFIT = 2e-2  # at which a curriculum moves on
_LAST_SHARES = 8  # of a stage's steps, for its last


class Run:
    def __init__(self, problem: Problem, recipe: Recipe, tol: float, rng: Rng, monitor: Monitor) -> None:
        self.problem, self.recipe, self.tol, self.rng, self.monitor = problem, recipe, tol, rng, monitor
        self.system = self._system(problem)
        guess, self.scales = starting_point(self.system, expected_scales(self.system, rng), rng)
        shares = {"curriculum": recipe.stages, "marching": recipe.windows}.get(recipe.strategy, 1)
        network = parts.network(self.system, recipe)
        self.phases = parts.phases(recipe, network, shares)
        parts.plan_memory(self.system, network.size, recipe)
        self.trial = self.system.trial(network, network.initial(rng), self.scales.offset, self.scales.scale)
        self.trial = parts.started(self.system, self.trial, rng)
        if guess:
            self.trial = fitted(self.trial, guess, self.system, rng, monitor)

    def solve(self, state: State | None) -> Outcome:
        """From an earlier solve it takes the weights and the accurate windows. The optimiser starts anew."""
        self.parts, self.ramped = state.within(self.tol, self.scales.scale) if state else [], False
        if state and len(self.parts) == len(state.parts):
            self.trial, self.ramped = state.trials[0], state.records[0]["ramped"]
        elif self.parts:
            self.trial = replace(self.parts[-1].candidate, tangents=(), active=None)
        self.monitor.snapshot = lambda: self._outcome(
            [*(part.candidate for part in self.parts), self.trial], UNFINISHED
        )
        steps_before = self.monitor.progress.steps
        if self.recipe.strategy == "curriculum" and not self.ramped:
            self._ramp()
            self.ramped = not self.monitor.expired
        if self.recipe.strategy == "marching":
            evidence = self._march()
        else:
            self.monitor.tell(stage=self.recipe.name)
            evidence = [self._fit(self.system, self.tol, self._last_shares(self.monitor.progress.steps - steps_before))]
        verdict = judge(self.problem, evidence, self.scales.scale, self.tol, self.monitor.expired)
        outcome = self._outcome([part.candidate for part in evidence], verdict)
        if verdict.status == "failed" and verdict.diagnosis[-1].kind in ("under-resolved", "out-of-time"):
            verdict = replace(verdict, diagnosis=(*collapse(self.system, outcome.field), *verdict.diagnosis))
        return replace(outcome, verdict=verdict)

    def _last_shares(self, spent: int) -> int:
        """How many shares of the steps the last stage may take. Steps that were asked for are never exceeded."""
        if self.recipe.strategy != "curriculum":
            return 1
        if self.recipe.steps is None:
            return _LAST_SHARES
        return max(1, self.recipe.stages - math.ceil(spent / sum(steps for _, steps in self.phases)))

    def _outcome(self, trials: list[Trial], verdict: Verdict) -> Outcome:
        field = Windows.of([replace(trial, tangents=(), active=None) for trial in trials], self.problem.scope.time)
        return Outcome(field, verdict, state=State(self.parts, [self.trial], [{"ramped": self.ramped}]))

    def _system(self, problem: Problem) -> System:
        system = System.of(problem, more=[as_constraint(each, problem.box) for each in problem.readings])
        if self.recipe.periodicity == "soft":
            system = with_soft_periodicity(system)
        return with_seams(system, parts.subdomains(problem, self.recipe)) if self.recipe.strategy == "xpinn" else system

    def _ramp(self) -> None:
        """Every stage but the last, each starting from the one before."""
        steps = {
            # A constant that falls, as a viscosity does, gets harder by ratios and not by differences.
            name: (np.geomspace if 0 < last < first else np.linspace)(first, last, self.recipe.stages)[:-1].tolist()
            for name, (first, last) in ramps(self.problem, self.recipe).items()
        }
        for stage in (dict(zip(steps, row)) for row in zip(*steps.values())):
            self.monitor.tell(stage=", ".join(f"{name} = {value:.4g}" for name, value in stage.items()))
            system = self._system(self.problem.with_definitions(stage))
            sampler = GuidedSampler(system, self.rng)
            for _ in self._training(system):
                if sampler.draw(self.trial, 500).norm(self.trial) < _STAGE_MISFIT:
                    break

    def _march(self) -> list[Evidence]:
        moving, evidence = evolution(self.problem), self.parts
        assert moving is not None
        times = np.linspace(moving.start, moving.end, self.recipe.windows + 1).tolist()
        for start, end in list(itertools.pairwise(times))[len(evidence) :]:
            self.monitor.tell(stage=f"{self.problem.coordinates[moving.axis]} from {start:.4g} to {end:.4g}")
            box = self.problem.box.between(moving.axis, *sorted((start, end)))
            system, legacy, self.trial = self.system.within(box), None, replace(self.trial, box=box)
            if evidence:
                system, legacy = Legacy.after(evidence[-1], system, moving)
            evidence.append(self._fit(system, self.tol / len(times) ** 0.75, legacy=legacy))
        return evidence

    def _training(self, system: System, patience: int = 1) -> Iterator[None]:
        """Train through every phase, pausing now and then for the caller to look."""
        feed, newton = parts.feed(system, self.trial, self.recipe, self.rng), self.recipe.optimizer == "gauss-newton"
        for place, (optimiser, steps) in enumerate(self.phases):
            optimiser.restart()
            if place:  # a quasi-Newton method needs a loss that holds still
                feed.freeze()
            stride = 4 if newton else 500
            for taken in range(0, steps * patience, stride):
                if self.monitor.expired:
                    return
                self.trial = train(self.trial, optimiser, feed, min(stride, steps * patience - taken), self.monitor)
                yield

    def _fit(self, system: System, tol: float, patience: int = 1, legacy: Legacy | None = None) -> Evidence:
        """Train until the estimate meets `tol` or the steps run out. Examining costs, so the residual says when."""
        sampler, threshold, examined = GuidedSampler(system, self.rng), 2 * tol, None
        for _ in self._training(system, patience):
            misfit = sampler.draw(self.trial, 500).norm(self.trial)
            if misfit < threshold:
                evidence, examined = self._examine(sampler, legacy), self.trial
                allowed = tol * yardstick(evidence.mean, evidence.deviation, evidence.error, self.scales.scale)
                excess = float(np.max(evidence.added / allowed)) if evidence.trusted else 5.0
                if excess <= 1:
                    break
                threshold = misfit / np.clip(1.2 * excess, 1.5, 10)
        return evidence if examined is self.trial else self._examine(sampler, legacy)

    def _examine(self, sampler: GuidedSampler, legacy: Legacy | None) -> Evidence:
        trial = self.trial
        most = min(2500, in_use().largest)
        if trial.size > most:  # a part of a large network's tangent space is rich enough, and fits in memory
            trial = replace(trial, active=np.sort(self.rng.choice(trial.size, most, replace=False)))
        elif trial.size < 0.4 * most:  # a small one's has been used up by training, so a sibling's joins it
            trial = trial.enriched(self.rng)
        return examine(trial, sampler, legacy)[0]
