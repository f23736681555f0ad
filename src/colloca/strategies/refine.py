"""Solve one system to a goal: train, finish, examine, and grow when that is not enough.

Two kinds of network race. One wide layer of sines converges like a spectral method on smooth solutions, often with no
training at all. A deep tanh network is slower to start, but moves its detail to fronts and near-singularities.
Effort is counted in steps of a network of the starting size, not in seconds, so that a seed fixes the result.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.estimate import FREE, Evidence, Legacy, examine
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import Scales
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.networks.base import Network
from colloca.networks.trial import Trial, values
from colloca.strategies.starts import starting_networks
from colloca.training.gauss_newton import GaussNewton
from colloca.training.loop import train
from colloca.training.monitor import Monitor
from colloca.training.tangent import enrich
import os
def dbg(*a):
    if os.environ.get("DBG"): print(*a,flush=True)

MAX_PARAMETERS = 4400  # of a witness, whose Jacobian then takes about 500 MB
_GROWTH = 1.5
_GROW_AFTER = 60  # effort; before that, more training is the cheaper remedy
_REACH = 20  # one more tangent space usually cuts the error by about this much

# The error that each unknown may have, in its own units, given the evidence on a candidate.
Goal = Callable[[Array, Array, Array], Array]


@dataclass
class Runner:
    """One network in the race."""

    trial: Trial
    steps: int  # of its next round
    misfit: float  # on held-out points after its last finish; before any, a guess
    optimiser: GaussNewton = field(default_factory=GaussNewton)
    effort: float = 0.0
    stalls: int = 0  # rounds in a row without real progress
    stuck: int = 0  # times that it should have grown and could not

    @property
    def shallow(self) -> bool:
        return self.trial.network.spectral

    def reframed(self, box: Box, scales: Scales) -> "Runner":
        return replace(self, trial=self.trial.reframed(box, scales.offset, scales.scale))


def fresh_runners(system: System, scales: Scales, rng: Rng) -> list[Runner]:
    def runner(network: Network, steps: int, misfit: float) -> Runner:
        return Runner(Trial(network, network.initial(rng), system.box, scales.offset, scales.scale), steps, misfit)

    waves, deep = starting_networks(system.problem)
    return [runner(waves, 0 if system.linear else 6, 1e-3), runner(deep, 16, 1e-2)]


class Refiner:
    def __init__(self, system: System, runners: list[Runner], goal: Goal, floor: Array, rng: Rng, monitor: Monitor, legacy: Legacy | None = None, whole: bool = False) -> None:
        """`floor` is the least scale that an unknown may be given, so that rounding noise is never chased."""
        self.runners, self.goal, self.floor, self.monitor = runners, goal, floor, monitor
        self.sampler = GuidedSampler(system, rng)
        self.unit = max(network.size for network in starting_networks(system.problem))
        self.rate = 1.0  # error for a unit of misfit, in units of the unknowns' scales
        self.best: Evidence | None = None
        self.legacy, self.whole = legacy, whole
        self.unexamined: tuple[float, Trial] | None = None
        self.leader = runners[0]

    @property
    def effort(self) -> float:
        return sum(runner.effort for runner in self.runners)

    @property
    def misfit(self) -> float:
        return min(runner.misfit for runner in self.runners if runner.effort)

    def excess(self, evidence: Evidence | None) -> float:
        """The error as a multiple of the goal."""
        if evidence is None or not evidence.trusted:
            return math.inf
        return float(np.max(evidence.added / self.goal(evidence.mean, evidence.deviation, evidence.error)))

    @property
    def done(self) -> bool:
        """The goal is met, or a free mode shows that no effort would meet it."""
        return self.best is not None and (self.excess(self.best) <= 1 or self.best.stability >= FREE)

    def run(self, effort: float = math.inf) -> bool:
        """Work until done, or until the effort, the time or the room to grow is used up. Returns whether done."""
        while not self.done and self.effort < effort and not (self.monitor.expired and self.effort):
            racing = [runner for runner in self.runners if runner.stuck < 3]
            if not racing:
                break
            # A network that is 100 times closer gets about 5 times the effort.
            self.round(min(racing, key=lambda runner: runner.misfit * (runner.effort + 10) ** 3 * 10**runner.stalls))
        return self.done

    def conclude(self) -> Evidence:
        """The best evidence, examining the most promising candidate if it has not been."""
        if self.unexamined and not self.done and (not self.best or self.unexamined[0] < self.best.misfit / 2):
            self._examine(self.unexamined[1], self.leader)
        assert self.best is not None
        return self.best

    def round(self, runner: Runner) -> None:
        runner.trial = train(runner.trial, runner.optimiser, self.sampler, runner.steps, self.monitor)
        fit = enrich(runner.trial, self.sampler)
        candidate, misfit, first = fit.trial, fit.misfit, not runner.effort
        del fit
        runner.effort += (runner.steps + 4) * max(runner.trial.size / self.unit, 0.8) ** 2
        stalled = not first and not misfit < runner.misfit / 3
        runner.misfit, runner.stalls = misfit, (runner.stalls + 1) * stalled
        dbg(f"  {self.monitor.seconds:.2f} {'sin ' if runner.shallow else 'tanh'} P{runner.trial.size} steps {runner.steps} r {self.monitor.progress.residual or 0:.1e} misfit {misfit:.1e} eff {runner.effort:.0f} scale {runner.trial.scale}")
        self.monitor.tell(weights=candidate.size, residual=misfit)
        if self.unexamined is None or misfit < self.unexamined[0]:
            self.unexamined = misfit, candidate
        sample = values(candidate, self.sampler.system.blocks[0].patch.sample(500, self.sampler.rng))
        mean, deviation = sample.mean(axis=0), sample.std(axis=0)
        expected = self.rate * misfit * candidate.scale
        excess = np.max(expected / self.goal(mean, deviation, expected))
        # Once training has stalled, tangent spaces are the better buy even far from the goal.
        if misfit < 0.05 and excess < (_REACH**2 if stalled else 3):
            self._examine(candidate, runner)
        elif stalled and runner.effort > _GROW_AFTER and not self.best:
            self._examine(candidate, runner)  # only the evidence can tell a hard problem from an ill-posed one
        if self.done:
            return
        if misfit < 0.02:
            self._rescale(mean, np.maximum(deviation, self.floor), candidate.scale)
        if stalled and (runner.effort > _GROW_AFTER or (runner.shallow and self.whole)):
            self._grow(runner)
        runner.steps = 8 if runner.shallow else min(int(1.3 * runner.steps) + 2, 40)

    def _grow(self, runner: Runner) -> None:
        trial = runner.trial
        network, weights = trial.network.widened(trial.weights, _GROWTH, self.sampler.rng)
        if trial.size < network.size <= MAX_PARAMETERS / 2:
            runner.trial = replace(trial, network=network, weights=weights)
        else:
            runner.stuck += 1

    def _rescale(self, mean: Array, deviation: Array, scale: Array) -> None:
        if (np.abs(np.log(deviation / scale)) > np.log(5)).any():
            for runner in self.runners:
                runner.trial = runner.trial.reframed(runner.trial.box, mean, deviation)

    def _examine(self, candidate: Trial, runner: Runner) -> None:
        """Examine a candidate, and then each witness in its turn while that promises to meet the goal."""
        self.unexamined = None
        while True:
            evidence, better = examine(candidate, self.sampler, self.legacy)
            runner.effort += 4 * (better.size / self.unit) ** 2
            excess = self.excess(evidence)
            dbg(f"    {self.monitor.seconds:.2f} exam {better.size} misfit {evidence.misfit:.1e} > {evidence.remaining:.1e} C {evidence.stability:.1e} d {max(evidence.distance/candidate.scale):.1e} doubt {max(evidence.doubt/candidate.scale):.1e} excess {excess:.2g}")
            if self.best is None or (excess, evidence.remaining) <= (self.excess(self.best), self.best.remaining) or evidence.stability >= FREE:
                self.best, self.leader = evidence, runner
            if evidence.trusted:
                self.rate = float(np.max(evidence.added / candidate.scale)) / max(evidence.misfit, 1e-300)
            candidate = better
            promised = excess * evidence.remaining / max(evidence.misfit, 1e-300)
            too_large = candidate.size + candidate.network.size > MAX_PARAMETERS
            if self.done or self.monitor.expired or too_large or not promised < min(1.5, excess / 2):
                return
