"""Time marching: one window after another, each as long as its network can manage.

The witnesses march too, each from the one before. So the distance to them is the error that has built up, with
whatever growth or decay the equations give it, and not a sum of local errors.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.estimate import Evidence, compare, yardstick
from colloca.assess.verdict import pool
from colloca.discretise.sampling import probes
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.system import System
from colloca.networks.trial import Field
from colloca.problem.evolution import Evolution
from colloca.strategies.refine import Refiner, Runner, fresh_runners, dbg
from colloca.training.gauss_newton import GaussNewton
from colloca.training.monitor import Monitor
from colloca.training.tangent import chord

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
            self.parts.append(self._carried(refiner))
            length = self._length(refiner)
            self.now = self._end(length)
            if self.now == self.evolution.end or not self.parts[-1].trusted or length < 2 * self._shortest():
                return self.parts
            ceiling = 0.7 * tried if length < tried else 1.25 * ceiling
            ease = 2.0 if refiner.effort < 0.45 * _EFFORT else 1.4 if refiner.effort < _EFFORT else 1.0
            length = max(length, min(ease * length, ceiling))
            runners = [_restarted(runner, runner is refiner.leader) for runner in refiner.runners]
            rate = refiner.rate
            refiner = self._window(self.span if self.monitor.expired else length, runners)
            refiner.rate = rate

    def _length(self, refiner: Refiner) -> float:
        return float(refiner.sampler.system.box.width[self.evolution.axis])

    def _shortest(self) -> float:
        return 1e-7 * max(abs(self.now - self.evolution.start), 1e-5 * self.span, 1e-3 * abs(self.now))

    def _end(self, length: float) -> float:
        left = self.evolution.end - self.now
        return self.evolution.end if length > 0.999 * abs(left) else self.now + math.copysign(length, left)

    def _continuing(self, system: System, earlier: Field) -> System:
        return system.continuing(earlier, system.box.at(self.evolution.axis, self.now), self.evolution.state)

    def _window(self, length: float, runners: list[Runner] | None = None) -> Refiner:
        left = abs(self.evolution.end - self.now)
        if left < 3 * length:  # even the last windows out, rather than leave a sliver
            length = left / max(1, math.ceil(left / length - 0.2))
        box = self.system.box.between(self.evolution.axis, *sorted((self.now, self._end(length))))
        system = self.system.within(box)
        if self.parts:
            system = self._continuing(system, self.parts[-1].candidate)
        expected, floor = expected_scales(system, probes(system, self.rng), self.natural), 1e-6 * self.natural
        scales = Scales(expected.offset, np.maximum(expected.scale, floor))
        tol = self.tol * (1 if length == self.span else 0.5 * max(length / self.span, 1e-3) ** 0.5)
        earlier = [(part.mean, part.deviation, part.error) for part in self.parts]
        volumes = [np.prod(each.width) for each in (*(part.candidate.box for part in self.parts), box)]

        def goal(mean: Array, deviation: Array, error: Array) -> Array:
            mean, deviation, _ = pool(volumes, [*earlier, (mean, deviation, error)])
            size = yardstick(mean, deviation, error, self.natural)
            return tol * (size if length == self.span else np.maximum(size, 100 * floor))

        name = self.system.problem.coordinates[self.evolution.axis]
        dbg("window",self.now,self._end(length))
        self.monitor.tell(stage=f"{name} from {self.now:.4g} to {self._end(length):.4g}")
        started = [runner.reframed(box, scales) for runner in runners] if runners else fresh_runners(system, scales, self.rng)
        if runners and not runners[0].effort:
            started[0].trial = fresh_runners(system, scales, self.rng)[0].trial if runners[0].misfit>1e-3 else replace(started[0].trial, weights=runners[0].trial.weights)
        return Refiner(system, started, goal, floor, self.rng, self.monitor)

    def _first_window(self) -> Refiner:
        """The longest window on which a quick fit gets a grip, or does about as well as on any."""
        tried: list[Refiner] = []
        length = self.span
        while length > 10 * self._shortest() and not (tried and self.monitor.expired):
            tried.append(refiner := self._window(length))
            refiner.round(refiner.runners[0], examining=False)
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
                leader = min(refiner.runners, key=lambda runner: runner.misfit)
                refiner = self._window(length / 2, [_restarted(runner, runner is leader) for runner in refiner.runners])
            else:
                effort, before = 3 * effort, misfit * 1.5
        return refiner

    def _behind(self) -> bool:
        """Whether the time limit calls for settling for less, so that the whole range gets a solution."""
        done = abs(self.now - self.evolution.start) / self.span
        return self.monitor.seconds > self.monitor.limit * (0.2 + 0.7 * done)

    def _carried(self, refiner: Refiner) -> Evidence:
        """The evidence on a window, with a witness that starts from the previous witness."""
        local = refiner.conclude()
        fit, sampler = refiner.fit, refiner.sampler
        if not self.parts or not local.trusted or fit is None or fit.factors is None:
            return local
        previous = self.parts[-1]
        blocks = self._continuing(sampler.system, previous.witness).blocks
        witness = chord(local.witness, fit.batch.for_blocks(blocks), fit.factors)[0]
        distance, mean, deviation = compare(local.candidate, witness, sampler)
        remaining = float(np.linalg.norm(fit.held_out.for_blocks(blocks).residual(witness)))
        # What earlier witnesses got wrong grows as the carried error does, and dies away if that does.
        carried = compare(local.witness, witness, sampler)[0]
        growth = np.linalg.norm(carried / self.natural) / max(np.linalg.norm(previous.distance / self.natural), 1e-300)
        doubt = np.hypot(local.doubt * max(1, remaining / max(local.remaining, 1e-300)) ** 0.5, min(growth, 1e3) * previous.doubt)
        dbg("  carried",distance/self.natural,doubt/self.natural,growth,remaining)
        return replace(local, witness=witness, distance=distance, doubt=doubt, mean=mean, deviation=deviation, remaining=remaining)


def _restarted(runner: Runner, leads: bool) -> Runner:
    """A runner for a new window. The leader goes first, and the other gets its turn if the leader falters."""
    steps = 10 if not runner.shallow else 0
    return Runner(runner.trial, steps, runner.misfit if leads else max(runner.misfit / 3, 1e-5), GaussNewton(1e-2)) if not leads else Runner(runner.trial, steps, 0.0, GaussNewton(1e-2))
