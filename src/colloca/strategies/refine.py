"""Solve one system to a goal: train, finish, examine, and grow when that is not enough.

Two kinds of network race. One wide layer of sines converges like a spectral method on smooth solutions, often with no
training at all. A deep tanh network is slower to start, but moves its detail to fronts and near-singularities.
Effort is counted in steps of a network of the starting size, not in seconds, so that a seed fixes the result.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.estimate import FREE, Evidence, Legacy, examine
from colloca.discretise.objective import Objective
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import Scales
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.base import Network
from colloca.networks.trial import Field, Trial, values
from colloca.strategies.guesses import fitted
from colloca.strategies.inverse import approached, with_constants
from colloca.strategies.starts import starting_networks
from colloca.strategies.state import State
from colloca.training.gauss_newton import GaussNewton
from colloca.training.loop import GuidedFeed, train
from colloca.training.monitor import Monitor
from colloca.training.tangent import enrich

NOISE = 1e-6  # the least share of its natural scale that an unknown is rescaled to, so that rounding is not chased
CHANCES = 3  # rounds in a row without any gain, for a network that is too large to grow
_GROW_AFTER = 60  # effort; before that, more training is the cheaper remedy
_REACH = 400  # two more tangent spaces usually cut the error by about this much

# The error that each unknown may have, in its own units, given its mean, its deviation and its present error.
Goal = Callable[[Array, Array, Array], Array]


@dataclass
class Runner:
    """One network in the race."""

    trial: Trial
    steps: int  # of its next round
    misfit: float  # on held-out points after its last finish; before any, a guess
    optimiser: GaussNewton = field(default_factory=GaussNewton)
    effort: float = 0.0
    stalls: int = 0  # rounds in a row without real progress; -1 when the last cannot be compared with the next
    chances: int = CHANCES
    least: float = math.inf  # of its misfits
    gaining: bool = False  # its last round lowered that by a fair share, if not by enough to count as progress
    grown: bool = False
    untried: bool = False  # it has new parts, and trying them takes no training
    band: Array = 9.0  # about the highest frequency of its waves, by axis

    @property
    def spectral(self) -> bool:
        return self.trial.network.spectral

    @property
    def handicap(self) -> float:
        """The lowest runs next. A network that is 100 times closer gets about 5 times the effort."""
        if self.untried:
            return 0.0
        return min(self.misfit, 1e3) * (self.effort + 10) ** 3 * 10.0 ** min(max(self.stalls, 0), 6)


@dataclass(frozen=True)
class Job:
    """What stays the same through a solve."""

    system: System  # of the whole problem
    natural: Array  # the scale that the equations give each unknown
    rng: Rng
    monitor: Monitor
    network: Callable[[System], Network] | None  # one that the user chose, which then runs alone
    guess: Field | None
    objective: Objective | None = None

    def networks(self, system: System) -> Sequence[Network]:
        return [self.network(system)] if self.network else starting_networks(system)

    def runner(self, network: Network, system: System, scales: Scales) -> Runner:
        trial = system.trial(network, network.initial(self.rng), scales.offset, scales.scale)
        return Runner(trial, 0 if system.linear else 6, 1e-3) if network.spectral else Runner(trial, 16, 1e-2)


class Refiner:
    def __init__(
        self,
        job: Job,
        system: System,
        scales: Scales,
        goal: Goal,
        floor: Array,
        legacy: Legacy | None = None,
    ) -> None:
        """`floor` is the least scale that each unknown may be given."""
        self.job, self.system, self.goal, self.floor, self.legacy = job, system, goal, floor, legacy
        self.monitor, self.sampler = job.monitor, GuidedSampler(system, job.rng, job.objective)
        self.tol = self.sampler.allowance = float(
            np.min(goal(scales.offset, scales.scale, 0 * scales.scale) / scales.scale)
        )
        self.runners = [job.runner(network, system, scales) for network in job.networks(system)]
        self.unit = max(network.size for network in job.networks(system))
        self.remedy: Callable[[Refiner, Runner], None] | None = None  # for a runner that has stalled
        # The best solution so far of a nonlinear system, once there is one that Newton's method can start from.
        self.guide: Trial | None = None
        self.guide_misfit = math.inf
        self.rate = 1.0  # error for a unit of misfit, in units of the unknowns' scales
        self.best: Evidence | None = None
        self.leader, self.latest = self.runners[0], self.runners[0].trial
        self._unexamined: tuple[float, Trial, Runner] | None = None

    @property
    def effort(self) -> float:
        return sum(runner.effort for runner in self.runners)

    @property
    def misfit(self) -> float:
        return min(runner.misfit for runner in self.runners if runner.effort)

    @property
    def done(self) -> bool:
        """The goal is met, or a free mode shows that no effort would meet it."""
        return self.best is not None and (self.excess(self.best) <= 1 or self.best.stability >= FREE)

    @property
    def stuck(self) -> bool:
        """No network can grow any more, or rounding is all that is left."""
        return not any(runner.chances for runner in self.runners) or (
            self.best is not None and self.best.misfit < 1e-13
        )

    def excess(self, evidence: Evidence | None) -> float:
        """The error that arises here, as a multiple of the goal."""
        if evidence is None or not evidence.trusted:
            return math.inf
        return float(np.max(evidence.added / self.goal(evidence.mean, evidence.deviation, evidence.error)))

    def run(self, effort: float = math.inf) -> bool:
        """Work until done, or until the effort, the time or the room to grow is used up. Returns whether done."""
        while not (self.done or self.stuck or self.effort >= effort or (self.monitor.expired and self.effort)):
            if self.legacy and not self.remedy and all(runner.effort for runner in self.runners) and self.misfit > 0.3:
                break  # neither has any grip, and a shorter window is the cheaper remedy
            self.round(min((runner for runner in self.runners if runner.chances), key=lambda runner: runner.handicap))
        if self.done:
            self._reach_remote()
        return self.done

    def _reach_remote(self) -> None:
        """Spend the margin on a vector coordinate's centre and diagonal, for as long as that pays."""

        def left(evidence: Evidence) -> float:
            return math.prod(max(error / self.tol, 1) for error in evidence.remote)

        while (best := self.best) and left(best) > 1 and self.excess(best) <= 1 and not self.monitor.expired:
            self.sampler.allowance *= float(np.clip(1 / self.excess(best), 3, 100))
            runner = self.leader
            runner.trial = train(runner.trial, runner.optimiser, GuidedFeed(self.sampler), 10, self.monitor)
            evidence = examine(enrich(runner.trial, self.sampler).trial, self.sampler, self.legacy)[0]
            if self.excess(evidence) <= 1 and left(evidence) < left(best):
                self.best = evidence
            if not left(evidence) < left(best) / 3:
                return

    def conclude(self) -> Evidence:
        """The best evidence, after examining the most promising candidate if that has not been done."""
        if not (self.best or self._unexamined):  # the networks were restored, and the time ran out at once
            self.round(min(self.runners, key=lambda runner: runner.handicap))
        if self._unexamined and not self.done and (not self.best or self._unexamined[0] < self.best.misfit / 2):
            self._examine(*self._unexamined[1:])
        assert self.best is not None
        return self.best

    def state(self, **more: Any) -> State:
        keys = "steps", "misfit", "effort", "band"
        records = [{key: getattr(runner, key) for key in keys} for runner in self.runners]
        return State(trials=[runner.trial for runner in self.runners], records=records, guide=self.guide, **more)

    def restore(self, state: State) -> None:
        """Go on with the networks of an earlier solve of the same system."""
        for runner, trial, record in zip(self.runners, state.trials, state.records):
            vars(runner).update(record, trial=trial, optimiser=GaussNewton(0.01), stalls=-1)
            runner.effort = min(runner.effort, _GROW_AFTER / 2)  # a window is given up by its effort
        self.guide, self.latest = state.guide, min(self.runners, key=lambda runner: runner.misfit).trial

    def changed(self, runner: Runner) -> None:
        """Take note that a runner has a new network, which on a linear problem deserves a try before any training."""
        runner.optimiser.restart()
        if runner.spectral and self.system.linear:
            runner.steps, runner.untried = 0, True

    def round(self, runner: Runner) -> None:
        if self.job.guess and not runner.effort and not self.guide:
            runner.trial = fitted(runner.trial, self.job.guess, self.system, self.job.rng, self.monitor)
        if guide := self.guide if runner.spectral else None:
            runner.steps = 0
        elif self.job.objective and not runner.effort:
            runner.trial = approached(runner.trial, self.sampler, self.monitor)
        elif self.guide and not runner.effort:
            runner.trial = fitted(runner.trial, self.guide, self.system, self.job.rng, self.monitor)
        runner.trial = train(runner.trial, runner.optimiser, GuidedFeed(self.sampler), runner.steps, self.monitor)
        fit = enrich(runner.trial, self.sampler, guide)
        if (
            self.guide or (self.job.objective and fit.validation_residual < 0.01)
        ) and fit.validation_residual < self.guide_misfit:
            self.guide, self.guide_misfit = fit.trial, fit.validation_residual
        self.latest, misfit = fit.trial, fit.validation_residual
        if self.job.objective and misfit < 0.01:
            runner.trial = with_constants(runner.trial, fit.trial, self.job.objective)
        self.monitor.record(fit.trial, fit.held_out, fit.held_out.residual(fit.trial), 1)
        del fit  # its factors are large
        stalled = runner.effort > 0 and runner.stalls >= 0 and not misfit < runner.misfit / 3
        stalled |= bool(self.remedy and guide)  # waves that start from a guide are not trained
        runner.effort += (runner.steps + 4) * max(runner.trial.size / self.unit, 0.8) ** 2
        runner.misfit, runner.stalls, runner.untried = misfit, (runner.stalls + 1) * stalled, False
        runner.gaining, runner.least = misfit < 0.8 * runner.least, min(misfit, runner.least)
        runner.steps = 8 if runner.spectral else min(int(1.3 * runner.steps) + 2, 40)
        if self._unexamined is None or misfit < self._unexamined[0]:
            self._unexamined = misfit, self.latest, runner

        points = self.system.interior.sample(500, self.sampler.rng)
        sample = values(self.latest, points)
        shown = self.system.shown(sample, points, sample)
        mean, deviation, expected = shown.mean(axis=0), shown.std(axis=0), self.rate * misfit * self.latest.scale
        # Once training has stalled, tangent spaces are the better buy even far from the goal.
        near = misfit < 0.05 and np.max(expected / self.goal(mean, deviation, expected)) < (_REACH if stalled else 3)
        if best := self.best:
            # A witness is costly, and where the last one was far from the goal, so will be one of much the same fit.
            repeated = best.candidate.network == self.latest.network and self.excess(best) > 10
            near &= misfit < (0.5 if repeated else 3) * best.misfit
        should_grow = stalled and self.remedy and (runner.spectral or runner.effort > _GROW_AFTER)
        # Only the evidence can tell a hard problem from an ill-posed one.
        if near or (should_grow and runner.effort > _GROW_AFTER and (not self.best or misfit < self.best.misfit / 30)):
            self._examine(self.latest, runner)
        if not self.done:
            if misfit < 0.02:
                self._rescale(sample.mean(axis=0), np.maximum(sample.std(axis=0), self.floor))
            self.sampler.allowance /= 3 if stalled else 1
            if should_grow and self.remedy:
                self.remedy(self, runner)

    def _rescale(self, mean: Array, deviation: Array) -> None:
        constants = [not self.system.problem.scope.axes(index) for index in range(len(mean))]
        # An inferred field may well be flat, yet has to be able to bend.
        least = 0.2 * np.abs(mean) + 0.2 * self.job.natural * bool(self.system.problem.readings)
        deviation = np.where(
            np.isin(range(len(mean)), self.system.problem.inferred), np.maximum(deviation, least), deviation
        )
        deviation = np.where(constants, self.latest.scale, deviation)
        if (np.abs(np.log(deviation / self.latest.scale)) > np.log(5)).any():
            for runner in self.runners:
                runner.trial = runner.trial.reframed(runner.trial.box, mean, deviation)
                runner.stalls, runner.least = -1, math.inf  # the next misfit will be in other units
            self.guide_misfit = math.inf

    def _examine(self, candidate: Trial, runner: Runner) -> None:
        """Examine a candidate, and then each witness in its turn while that promises to meet the goal."""
        self._unexamined = None
        while True:
            evidence, better = examine(candidate, self.sampler, self.legacy)
            self.monitor.tell()
            runner.effort += 4 * (better.size / self.unit) ** 2
            excess, best = self.excess(evidence), self.best
            if (
                not best
                or evidence.stability >= FREE
                or (excess, evidence.remaining) < (self.excess(best), best.remaining)
            ):
                self.best, self.leader = evidence, runner
            if evidence.trusted:
                self.rate = float(np.max(evidence.added / candidate.scale)) / max(evidence.misfit, 1e-300)
            promised = excess * evidence.remaining / max(evidence.misfit, 1e-300)
            # The largest witnesses take many seconds, so they have to be nearly sure to succeed.
            too_large = better.size + better.network.size > in_use().largest * (1 if promised < 0.6 else 2 / 3)
            if self.done or self.monitor.expired or too_large or not promised < min(1.5, excess / 2):
                return
            candidate = better
