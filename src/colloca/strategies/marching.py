"""Time marching: one window after another, each as long as its network can manage."""

import math
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.estimate import Evidence, Legacy, yardstick
from colloca.assess.verdict import pool
from colloca.discretise.sampling import probes
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.system import System
from colloca.networks.trial import Field
from colloca.problem.evolution import Evolution
from colloca.strategies.refine import Refiner, Runner, fresh_runners, dbg
from colloca.training.gauss_newton import GaussNewton
from colloca.training.monitor import Monitor

_EFFORT = 70  # on one window, before it is shortened
_ROUGH = 0.01  # a misfit above this is a window too long to get a grip on


@dataclass
class March:
    """One pass through time."""

    system: System
    evolution: Evolution
    natural: Array
    tol: float  # for the error that each window adds, if the window were all of time
    rng: Rng
    monitor: Monitor

    def run(self) -> list[Evidence]:
        """The evidence on each window in turn. The windows stop short of the end if one cannot be solved."""
        self.parts: list[Evidence] = []
        self.now = self.evolution.start
        self.span = abs(self.evolution.end - self.evolution.start)
        refiner, ceiling = self._first_window(), math.inf
        while True:
            tried = self._length(refiner)
            refiner = self._solve(refiner)
            self.parts.append(refiner.conclude())
            length = self._length(refiner)
            self.now = self._end(length)
            if self.now == self.evolution.end or not self.parts[-1].trusted or length < 2 * self._shortest():
                return self.parts
            ceiling = 0.7 * tried if length < tried else 1.2 * ceiling
            length = min(_ease(refiner) * length, max(ceiling, length))
            refiner = self._window(self.span if self.monitor.expired else length, refiner)

    def _length(self, refiner: Refiner) -> float:
        return float(refiner.sampler.system.box.width[self.evolution.axis])

    def _shortest(self) -> float:
        return 1e-7 * max(abs(self.now - self.evolution.start), 1e-5 * self.span, 1e-3 * abs(self.now))

    def _end(self, length: float) -> float:
        left = self.evolution.end - self.now
        return self.evolution.end if length > 0.999 * abs(left) else self.now + math.copysign(length, left)

    def _continuing(self, system: System, earlier: Field) -> System:
        return system.continuing(earlier, system.box.at(self.evolution.axis, self.now), self.evolution.state)

    def _window(self, length: float, earlier: Refiner | None = None) -> Refiner:
        """A window from now on, whose networks start from those of an `earlier` one."""
        left = abs(self.evolution.end - self.now)
        if left < 4 * length:  # even the last windows out, rather than leave a sliver
            length = left / math.ceil(left / length / 1.08)
        box = self.system.box.between(self.evolution.axis, *sorted((self.now, self._end(length))))
        system = self.system.within(box)
        legacy = None
        if self.parts:
            legacy = Legacy(self.parts[-1], self._continuing(system, self.parts[-1].witness))
            system = self._continuing(system, self.parts[-1].candidate)
        expected, floor = expected_scales(system, probes(system, self.rng), self.natural), 1e-6 * self.natural
        scales = Scales(expected.offset, np.maximum(expected.scale, floor))
        tol = self.tol * (1 if length == self.span else 0.3)
        moments = [(part.mean, part.deviation, part.error) for part in self.parts]
        volumes = [np.prod(each.width) for each in (*(part.candidate.box for part in self.parts), box)]

        def goal(mean: Array, deviation: Array, error: Array) -> Array:
            mean, deviation, _ = pool(volumes, [*moments, (mean, deviation, error)])
            size = yardstick(mean, deviation, error, self.natural)
            return tol * (size if length == self.span else np.maximum(size, 100 * floor))

        name = self.system.problem.coordinates[self.evolution.axis]
        dbg("window",self.now,self._end(length))
        self.monitor.tell(stage=f"{name} from {self.now:.4g} to {self._end(length):.4g}")
        runners = fresh_runners(system, scales, self.rng)
        refiner = Refiner(system, runners, goal, floor, self.rng, self.monitor, legacy)
        if earlier:
            refiner.rate = earlier.rate
            leader = earlier.leader if earlier.done else min(earlier.runners, key=lambda runner: runner.misfit)
            for new, old in zip(runners, earlier.runners):
                self._hand_over(old, new, old is leader)
        return refiner

    def _hand_over(self, old: Runner, new: Runner, leads: bool) -> None:
        """The leader goes first, and the other gets its turn if the leader falters."""
        new.misfit = 0.0 if leads else max(old.misfit / 3, 1e-5)
        if leads and old.shallow and old.trial.size == new.trial.size:
            new.trial = replace(new.trial, weights=old.trial.weights)
        elif old.effort and not old.shallow and self.system.box.dimension > 1:
            # Fronts keep their places and speeds.
            new.trial = old.trial.reframed(new.trial.box, new.trial.offset, new.trial.scale)
            new.steps, new.optimiser = 10, GaussNewton(0.01)

    def _first_window(self) -> Refiner:
        """The longest window on which a quick fit gets a grip, or does about as well as on any."""
        tried: list[Refiner] = []
        length = self.span
        while length > 10 * self._shortest() and not (tried and self.monitor.expired):
            tried.append(refiner := self._window(length))
            refiner.round(refiner.runners[0])
            least = min(each.misfit for each in tried)
            if least < _ROUGH or (len(tried) > 3 and self.system.box.dimension > 1 and least > 0.5 * tried[-3].misfit):
                break
            length /= 3
        return next(each for each in tried if each.misfit <= max(_ROUGH, 1.5 * least))

    def _solve(self, refiner: Refiner) -> Refiner:
        """Shorten the window while that helps, and work harder on it when it does not."""
        effort, before = _EFFORT, math.inf
        while not refiner.run(effort) and refiner.effort >= effort and not self.monitor.expired:
            length, misfit = self._length(refiner), refiner.misfit
            if self._behind() and refiner.excess(refiner.conclude()) < math.inf:
                break
            if length > 2 * self._shortest() and (misfit < before / 2 or misfit > _ROUGH * effort / _EFFORT):
                before = misfit
                refiner = self._window(length / 2, refiner)
            else:
                effort, before = 3 * effort, misfit * 1.5
        return refiner

    def _behind(self) -> bool:
        """Whether the time limit calls for settling for less, so that the whole range gets a solution."""
        done = abs(self.now - self.evolution.start) / self.span
        return self.monitor.seconds > self.monitor.limit * (0.2 + 0.7 * done)


def _ease(refiner: Refiner) -> float:
    """How much longer the next window can be, from the margin and the effort of this one."""
    evidence = refiner.conclude()
    margin = -math.log10(min(max(refiner.excess(evidence), 1e-6), 1))
    if len(evidence.candidate.tangents) > 1:
        margin -= 2
    # A band of waves runs out abruptly, whereas a deep network only slows down.
    if refiner.leader.shallow:
        return 1 + 0.08 * margin * (1 if refiner.effort < _EFFORT / 2 else 0.3)
    return min(2.0, 1 + 0.15 * margin + 0.5 * (1 - min(refiner.leader.effort / _EFFORT, 1)))
