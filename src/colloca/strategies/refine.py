"""Solve one system to a goal with trained networks: train, finish, examine, and grow when that is not enough."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats
from colloca.assess.estimate import FREE, Evidence, Legacy, examine
from colloca.assess.symptoms import readings_band, residual_band
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import Scales
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.trial import Trial, values
from colloca.strategies.guesses import fitted
from colloca.strategies.inverse import approached, with_constants
from colloca.strategies.race import RACE, Job, Runner
from colloca.strategies.remedies import widened, with_faster_waves
from colloca.strategies.state import State
from colloca.training.loop import GuidedFeed
from colloca.training.tangent import enrich

NOISE = 1e-6  # the least share of its natural scale that an unknown is rescaled to, so that rounding is not chased
_TINY = 1e-300

# The error that each unknown may have, in its own units, given its mean, its deviation and its present error.
Goal = Callable[[Floats, Floats, Floats], Floats]


@dataclass(frozen=True)
class Policy:
    """Empirical thresholds. An *excess* is an error as a multiple of the goal."""

    # Validation residuals.
    no_grip: float = 0.3
    examinable: float = 0.05
    rough: float = 0.02  # above it, the band of the waves may be the obstacle, and scales mean little
    settled: float = 0.01  # below it, a fit to readings is a guide, and its constants are kept
    rounding: float = 1e-13
    # When a candidate is examined.
    near: float = 3.0  # the expected excess below which it is
    near_if_stalled: float = 400.0  # two more tangent spaces usually cut the error by about this much
    far: float = 10.0  # after this excess, the same network has first to lower its residual by `improved`
    improved: float = 0.5
    worsened: float = 3.0  # any other may have this many times the best's residual
    transformed: float = 30.0  # before growth, it is examined anyway if its residual is this many times smaller
    # When a reference solution becomes the next candidate, by the excess that it promises.
    promising: float = 1.5
    sure: float = 0.6  # the largest references take many seconds, so they have to be nearly sure to succeed
    size_if_unsure: float = 2 / 3  # of the largest
    # Growth and rescaling.
    grow_after: float = 60.0  # effort; before that, more training is the cheaper remedy for a deep network
    sample: int = 500  # points, for a field's mean and deviation
    rescale: float = 5.0  # the factor by which a deviation may differ from its scale
    bend: float = 0.2  # an inferred field's least scale, over its size: it may be flat, yet has to be able to bend
    # Remote points of a vector coordinate.
    remote_factor: float = 3.0  # by which their allowance falls at a stall, and their error must in a round
    most_remote_factor: float = 100.0
    remote_steps: int = 10


POLICY = Policy()


class _Guide(NamedTuple):
    """In a fit to readings, the best solution so far, once it is good enough for Newton's method to start from."""

    trial: Trial
    validation_residual: float


class _Candidate(NamedTuple):
    trial: Trial
    validation_residual: float
    runner: int  # the place of the one that it came from


class Refiner:
    """The race on one system. Its attributes are for others to read: only its own methods change them."""

    def __init__(
        self, job: Job, system: System, scales: Scales, goal: Goal, floor: Floats, legacy: Legacy | None = None
    ) -> None:
        """`floor` is the least scale that each unknown may be given."""
        self.job = job
        self.system = system
        self.goal = goal
        self.floor = floor
        self.legacy = legacy
        self.monitor = job.monitor
        self.tol = float(np.min(goal(scales.offset, scales.scale, 0 * scales.scale) / scales.scale))
        self.sampler = GuidedSampler(system, job.rng, job.objective)
        self.sampler.allowance = self.tol
        self.runners = [job.runner(network, system, scales) for network in job.networks(system)]
        self.error_rate = 1.0  # the error, in units of the unknowns' scales, for a unit of validation residual
        self.best: Evidence | None = None
        self.leader = 0  # the place of the runner behind `best`
        self.latest = self.runners[0].trial
        self._usual_size = max(runner.trial.size for runner in self.runners)
        self._guide: _Guide | None = None
        self._unexamined: _Candidate | None = None
        # Among many dimensions no layer of waves covers a band.
        self._has_waves = not (job.network or system.problem.domain.bulk)

    @property
    def effort(self) -> float:
        return sum(runner.effort for runner in self.runners)

    @property
    def validation_residual(self) -> float:
        return min(runner.validation_residual for runner in self.runners if runner.effort)

    @property
    def done(self) -> bool:
        """The goal is met, or a free mode shows that no effort would meet it."""
        return self.best is not None and (self.excess(self.best) <= 1 or self.best.stability >= FREE)

    @property
    def stuck(self) -> bool:
        """No network can grow any more, or rounding is all that is left."""
        at_rounding = self.best is not None and self.best.misfit < POLICY.rounding
        return at_rounding or not any(runner.chances for runner in self.runners)

    def excess(self, evidence: Evidence | None) -> float:
        """The error that arises here, as a multiple of the goal."""
        if evidence is None or not evidence.trusted:
            return math.inf
        return float(np.max(evidence.added / self.goal(evidence.mean, evidence.deviation, evidence.error)))

    def state(self, parts: Sequence[Evidence] = ()) -> State:
        """`parts` are the time windows that are finished."""
        trials = [runner.trial for runner in self.runners]
        records = [runner.record() for runner in self.runners]
        return State(parts, trials, records, self._guide.trial if self._guide else None)

    def restore(self, state: State) -> None:
        """Go on with the networks of an earlier solve of the same system."""
        most_effort = POLICY.grow_after / 2  # a window is given up by its effort
        for place, (trial, record) in enumerate(zip(state.trials[: len(self.runners)], state.records)):
            self.runners[place] = Runner.restored(trial, record, most_effort)
        self._guide = _Guide(state.guide, math.inf) if state.guide else None
        self.latest = min(self.runners, key=lambda runner: runner.expected_residual).trial

    def start_from(self, runners: Sequence[Runner], error_rate: float) -> None:
        """Take these in place of the fresh runners, before any round."""
        self.runners = list(runners)
        self.error_rate = error_rate

    def match_readings(self) -> None:
        """Give the waves the frequencies that the readings of a fit show."""
        if not (self.job.objective and self._has_waves):
            return
        band = readings_band(self.system, self.job.rng)
        waves, deep = self.runners
        if faster := with_faster_waves(waves, band, "the readings lie", self.system, self.job):
            # A deep network would settle for their mean.
            self.runners = [faster, replace(deep, expected_residual=RACE.hopeless)]

    def probe(self) -> None:
        """A quick fit by the first network."""
        self._round(0, remedies=False)

    def prepare(self) -> None:
        """After a probe, add faster waves if the residual lies beyond their band, which no training would overcome."""
        if not (self.done or self.monitor.expired) and self._add_waves(0):
            self.runners[0] = self.runners[0].afresh()
            self.probe()

    def run(self, effort: float = math.inf, remedies: bool = True) -> bool:
        """Work until done, or until the effort, the time or the room to grow is used up. Returns whether done."""
        while not (self.done or self.stuck or self.effort >= effort or (self.monitor.expired and self.effort)):
            all_tried = all(runner.effort for runner in self.runners)
            if self.legacy and not remedies and all_tried and self.validation_residual > POLICY.no_grip:
                break  # a shorter window is the cheaper remedy
            self._round(self._next_turn(), remedies)
        if self.done:
            self._reach_remote()
        return self.done

    def conclude(self) -> Evidence:
        """The best evidence, after examining the most promising candidate if that has not been done."""
        if not (self.best or self._unexamined):  # the networks were restored, and the time ran out at once
            self._round(self._next_turn(), remedies=False)
        candidate = None if self.done else self._unexamined
        if candidate and (not self.best or candidate.validation_residual < POLICY.improved * self.best.misfit):
            self._examine(candidate)
        assert self.best is not None
        return self.best

    def _next_turn(self) -> int:
        places = [place for place, runner in enumerate(self.runners) if runner.chances]
        return min(places, key=lambda place: self.runners[place].handicap)

    def _round(self, place: int, remedies: bool) -> None:
        """Train and finish one network, examine it if it may meet the goal, and enlarge it if it has stalled."""
        runner = self._started(self.runners[place])
        from_guide = runner.spectral and self._guide is not None
        if from_guide:  # Newton's method then needs no training
            runner = replace(runner, steps=0)
        runner = runner.trained(GuidedFeed(self.sampler), runner.steps, self.monitor)
        runner, residual = self._finished(runner)
        stalled = runner.has_stalled(residual) or (remedies and from_guide)
        runner = self.runners[place] = runner.scored(residual, stalled, self._usual_size)
        candidate = _Candidate(self.latest, residual, place)
        if self._unexamined is None or residual < self._unexamined.validation_residual:
            self._unexamined = candidate

        points = self.system.interior.sample(POLICY.sample, self.job.rng)
        sample = values(self.latest, points)
        seasoned = runner.effort > POLICY.grow_after
        should_grow = remedies and stalled and (runner.spectral or seasoned)
        # Only the evidence can tell a hard problem from an ill-posed one.
        unfamiliar = not self.best or residual < self.best.misfit / POLICY.transformed
        shown = self.system.shown(sample, points, sample)
        if self._is_near_goal(candidate, shown, stalled) or (should_grow and seasoned and unfamiliar):
            self._examine(candidate)
        if self.done:
            return
        if residual < POLICY.rough:
            self._rescale(sample)
        if stalled:
            self.sampler.allowance /= POLICY.remote_factor
        if should_grow:
            self._remedy(place)

    def _started(self, runner: Runner) -> Runner:
        """Before its first round, a network is fitted to whatever is known of the solution."""
        job = self.job
        if runner.effort or (runner.spectral and self._guide):
            return runner
        trial = runner.trial
        if job.guess and not self._guide:
            trial = fitted(trial, job.guess, self.system, job.rng, self.monitor)
        if job.objective:
            trial = approached(trial, self.sampler, self.monitor)
        return replace(runner, trial=trial)

    def _finished(self, runner: Runner) -> tuple[Runner, float]:
        """Make the fit in its tangent space the `latest`. Returns the runner, and that fit's validation residual."""
        guide = self._guide
        objective = self.job.objective
        fit = enrich(runner.trial, self.sampler, guide.trial if guide and runner.spectral else None)
        residual = fit.validation_residual
        self.latest = fit.trial
        settled = objective is not None and residual < POLICY.settled
        if residual < guide.validation_residual if guide else settled:
            self._guide = _Guide(fit.trial, residual)
        if objective and settled:
            runner = replace(runner, trial=with_constants(runner.trial, fit.trial, objective))
        self.monitor.record(fit.trial, fit.held_out, fit.held_out.residual(fit.trial), 1)
        return runner, residual

    def _is_near_goal(self, candidate: _Candidate, shown: Floats, stalled: bool) -> bool:
        """Whether the error that its residual suggests is worth a reference solution. `shown` samples its values."""
        residual = candidate.validation_residual
        expected = self.error_rate * residual * candidate.trial.scale
        excess = np.max(expected / self.goal(shown.mean(axis=0), shown.std(axis=0), expected))
        # Once training has stalled, tangent spaces are the better buy even far from the goal.
        if not (residual < POLICY.examinable and excess < (POLICY.near_if_stalled if stalled else POLICY.near)):
            return False
        if self.best is None:
            return True
        repeated = self.best.candidate.network == candidate.trial.network and self.excess(self.best) > POLICY.far
        return residual < (POLICY.improved if repeated else POLICY.worsened) * self.best.misfit

    def _examine(self, candidate: _Candidate) -> None:
        """Examine a candidate, and then each reference solution in its turn while that promises to meet the goal."""
        self._unexamined = None
        trial = candidate.trial
        place = candidate.runner
        while True:
            evidence, better = examine(trial, self.sampler, self.legacy)
            self.monitor.tell()
            cost = RACE.finish_cost * (better.size / self._usual_size) ** 2
            self.runners[place] = replace(self.runners[place], effort=self.runners[place].effort + cost)
            if self._is_best(evidence):
                self.best = evidence
                self.leader = place
            residual = max(evidence.misfit, _TINY)
            if evidence.trusted:
                self.error_rate = float(np.max(evidence.added / trial.scale)) / residual
            excess = self.excess(evidence)
            promised = excess * evidence.remaining / residual
            largest = in_use().largest * (1 if promised < POLICY.sure else POLICY.size_if_unsure)
            too_large = better.size + better.network.size > largest
            promising = promised < min(POLICY.promising, POLICY.improved * excess)
            if self.done or self.monitor.expired or too_large or not promising:
                return
            trial = better

    def _is_best(self, evidence: Evidence) -> bool:
        if self.best is None or evidence.stability >= FREE:
            return True
        return (self.excess(evidence), evidence.remaining) < (self.excess(self.best), self.best.remaining)

    def _rescale(self, sample: Floats) -> None:
        """Give every network the mean and the deviation of these values, if its scales are far from them."""
        problem = self.system.problem
        mean = sample.mean(axis=0)
        deviation = np.maximum(sample.std(axis=0), self.floor)
        least = POLICY.bend * (np.abs(mean) + (self.job.natural if problem.readings else 0))
        for unknown in range(len(mean)):
            if not problem.scope.axes(unknown):
                deviation[unknown] = self.latest.scale[unknown]
            elif unknown in problem.inferred:
                deviation[unknown] = np.maximum(deviation[unknown], least[unknown])
        if not (np.abs(np.log(deviation / self.latest.scale)) > np.log(POLICY.rescale)).any():
            return
        for place, runner in enumerate(self.runners):
            trial = runner.trial.reframed(runner.trial.box, mean, deviation)
            self.runners[place] = replace(runner.afresh(), trial=trial, least_residual=math.inf)
        if self._guide:  # the next residual will be in other units
            self._guide = _Guide(self._guide.trial, math.inf)

    def _remedy(self, place: int) -> None:
        """The first remedy that applies to a stalled runner. If none does, it loses a chance."""
        if self._add_waves(place):
            return
        runner = self.runners[place]
        chances = RACE.chances if runner.gaining else runner.chances - 1
        self.runners[place] = widened(runner, self.system, self.job) or replace(runner, chances=chances)

    def _add_waves(self, place: int) -> bool:
        runner = self.runners[place]
        if not (self._has_waves and runner.spectral and runner.validation_residual > POLICY.rough):
            return False
        trial = self.latest
        # A reference solution has removed what is merely rough, so what it leaves shows the obstacle best.
        if self.best and self.best.candidate.network == trial.network:
            trial = self.best.witness
        band = residual_band(trial, self.sampler)
        faster = with_faster_waves(runner, band, "the residual lies", self.system, self.job)
        self.runners[place] = faster or runner
        return faster is not None

    def _reach_remote(self) -> None:
        """Spend the margin on a vector coordinate's centre and diagonal, for as long as that pays."""

        def remote_excess(evidence: Evidence) -> float:
            return math.prod(max(error / self.tol, 1) for error in evidence.remote)

        while (best := self.best) and remote_excess(best) > 1 and self.excess(best) <= 1 and not self.monitor.expired:
            margin = 1 / self.excess(best)
            self.sampler.allowance *= float(np.clip(margin, POLICY.remote_factor, POLICY.most_remote_factor))
            runner = self.runners[self.leader].trained(GuidedFeed(self.sampler), POLICY.remote_steps, self.monitor)
            self.runners[self.leader] = runner
            evidence = examine(enrich(runner.trial, self.sampler).trial, self.sampler, self.legacy)[0]
            if self.excess(evidence) <= 1 and remote_excess(evidence) < remote_excess(best):
                self.best = evidence
            if not remote_excess(evidence) < remote_excess(best) / POLICY.remote_factor:
                return
