"""Time marching: one window after another, each as long as its network can manage."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array
from colloca.assess.estimate import Evidence, Legacy, yardstick
from colloca.assess.verdict import Outcome, pool, pooled
from colloca.discretise.landmarks import breaks
from colloca.discretise.scales import Scales, expected_scales
from colloca.discretise.system import PREVIOUS
from colloca.geometry.box import Box
from colloca.networks.trial import Windows
from colloca.problem.evolution import Evolution
from colloca.strategies import handover
from colloca.strategies.race import Job
from colloca.strategies.refine import NOISE, Refiner
from colloca.strategies.state import UNFINISHED, State


@dataclass(frozen=True)
class Windowing:
    """Empirical settings. Residuals are those on held-out points."""

    rough: float = 0.01  # a larger residual shows a window too long to get a grip on
    no_grip: float = 0.1
    share: float = 0.4  # of the tolerance, for the error that one of several windows adds
    carried_share: float = 0.2  # of the error carried in, below which a window's own need not fall
    same_time: float = 1e-12  # of the whole range
    # The first window.
    shortening: float = 3.0  # from one probe to the next
    plateau: float = 0.5  # probing stops if two shortenings leave more than this share of the residual
    as_good: float = 1.5  # a longer window is preferred while its residual is within this factor of the least
    # Later ones.
    ceiling: float = 0.7  # on their length, over that of one which had to be halved
    recovery: float = 1.2  # of that ceiling, with each window that did not
    evened: int = 4  # the last windows get equal lengths, rather than leave a sliver
    stretch: float = 1.08  # by which they may be longer for that
    # When a window is not solved within its effort.
    more_effort: int = 3
    gain_to_halve: float = 10.0  # after more effort, the residual has to fall by this before halving is tried again
    rippled: float = 0.1  # the share of the candidate's residual that a reference keeps if the fit ripples
    crowding: int = 5  # the factor on the initial points then


WINDOWING = Windowing()


class March:
    """One pass through time."""

    def __init__(self, job: Job, moving: Evolution, tol: Callable[[float], float], loosest: float) -> None:
        """`tol` gives the tolerance for the error that is added at each time. `loosest` is that of the whole solve."""
        self.job = job
        self.moving = moving
        self.tol = tol
        self.loosest = loosest
        self.system = job.system
        self.natural = job.natural
        self.rng = job.rng
        self.monitor = job.monitor
        self.now = moving.start
        self.span = abs(moving.end - moving.start)
        self.parts: list[Evidence] = []
        self.current: Refiner  # of the latest window
        found = [
            time for block in job.system.blocks for time in breaks(block.formula, block.patch, moving.axis, job.rng)
        ]
        self.breaks = [time for time in found if abs(time - moving.end) > WINDOWING.same_time * self.span]

    def so_far(self) -> Outcome:
        pieces = [*(part.candidate for part in self.parts), self.current.latest]
        state = self.current.state(parts=self.parts)
        return Outcome(Windows.of(pieces, self.moving.axis), UNFINISHED, state=state)

    def run(self, state: State | None) -> list[Evidence]:
        """The evidence on each window in turn. The windows stop short of the end if one cannot be solved."""
        refiner = (self._resumed(state) if state else None) or self._opening()
        ceiling = math.inf
        while True:
            tried = self._length(refiner)
            refiner = self._solve(refiner)
            length = self._length(refiner)
            self.parts.append(refiner.conclude())
            self._watch_ripples(self.parts[-1])
            self.now = self._far_end(refiner.system.box)
            self.current = refiner
            if self.now == self.moving.end or not self.parts[-1].trusted:
                return self.parts
            if self.now in self.breaks:  # what came before says nothing of what comes next
                refiner = self._opening()
                ceiling = math.inf
            elif length < self._shortest():
                return self.parts
            else:
                ceiling = WINDOWING.ceiling * tried if length < tried else WINDOWING.recovery * ceiling
                length = min(handover.ease(refiner) * length, max(ceiling, length))
                lesson = handover.lesson_from(refiner)
                if len(self.parts) == 1:
                    lesson, factor = handover.with_band_in_time(lesson, refiner, self.moving.axis)
                    length *= factor
                refiner = self._window(self.span if self.monitor.expired else length, lesson)

    def _resumed(self, state: State) -> Refiner | None:
        """Take over the accurate windows of an earlier solve, and the one that it was working on if that is next."""
        self.parts = state.within(self.tol(self.now), self.natural)
        self.parts = [part for part in self.parts if self._far_end(part.candidate.box) != self.moving.end]
        self.now = self._far_end(self.parts[-1].candidate.box) if self.parts else self.now
        trained = any(record["effort"] and record["validation_residual"] < WINDOWING.rough for record in state.records)
        if not trained or len(self.parts) < len(state.parts):
            return None
        refiner = self._window(float(state.trials[0].box.width[self.moving.axis]))
        if not np.allclose(refiner.system.box.width, state.trials[0].box.width, 1e-9, 0):
            return None
        refiner.restore(replace(state, trials=[replace(trial, box=refiner.system.box) for trial in state.trials]))
        return refiner

    def _watch_ripples(self, evidence: Evidence) -> None:
        """A fit can ripple between its initial points at a front, and every later window would have to follow that."""
        rippled = evidence.worst[0] == PREVIOUS and evidence.remaining > WINDOWING.rippled * evidence.misfit
        if rippled and self.system.crowding == 1 and self.system.box.dimension == 2:
            self.monitor.decide("took more initial points", "the fit rippled between them")
            self.system = replace(self.system, crowding=WINDOWING.crowding)

    def _far_end(self, box: Box) -> float:
        return box.ends(self.moving.axis)[self.moving.direction > 0]

    def _length(self, refiner: Refiner) -> float:
        return float(refiner.system.box.width[self.moving.axis])

    def _shortest(self) -> float:
        return 1e-7 * max(abs(self.now - self.moving.start), 1e-5 * self.span, 1e-3 * abs(self.now))

    def _stop(self) -> float:
        """The next time at which a window must end, because a source switches there or the range is over."""
        ahead = [
            time for time in self.breaks if self.moving.direction * (time - self.now) > WINDOWING.same_time * self.span
        ]
        return min([self.moving.end, *([] if self.monitor.expired else ahead)], key=lambda time: abs(time - self.now))

    def _opening(self) -> Refiner:
        """The longest window on which a quick fit gets a grip, or does about as well as on any."""
        tried: list[Refiner] = []
        length = abs(self._stop() - self.now)
        while not tried or (length > 10 * self._shortest() and not self.monitor.expired):
            tried.append(refiner := self._window(length))
            refiner.probe()
            least = min(each.validation_residual for each in tried)
            may_level_off = len(tried) > 3 and self.system.box.dimension > 1
            plateau = may_level_off and least > WINDOWING.plateau * tried[-3].validation_residual
            # Over a vector coordinate an untrained network has no grip on any window.
            if least < WINDOWING.rough or plateau or refiner.done or self.system.problem.domain.bulk:
                break
            length /= WINDOWING.shortening
        good_enough = max(WINDOWING.rough, WINDOWING.as_good * least)
        refiner = next(each for each in tried if each.done or each.validation_residual <= good_enough)
        # With no grip on any, something in space is the obstacle, and a short window leaves the network free for it.
        return tried[min(2, len(tried) - 1)] if least > WINDOWING.no_grip and refiner is tried[0] else refiner

    def _solve(self, refiner: Refiner) -> Refiner:
        """Shorten the window while that helps, and work harder on it when it does not."""
        self.current = refiner
        effort = handover.EFFORT
        before = math.inf
        remedies = False
        while not (refiner.run(effort, remedies) or refiner.stuck or self.monitor.expired):
            length = self._length(refiner)
            residual = refiner.validation_residual
            if length <= self._shortest() or (self._behind(length) and refiner.conclude().trusted):
                break
            # The first window was chosen by trying shorter ones, so a poor start is no reason to shorten it.
            if residual < before / 2 or (residual > WINDOWING.rough and self.parts):
                self.monitor.decide("halved the window", f"its residual stayed at {residual:.0e}")
                refiner = self._window(length / 2, handover.lesson_from(refiner))
                before = residual
                remedies = False
            else:
                effort *= WINDOWING.more_effort
                before = residual / WINDOWING.gain_to_halve
                remedies = True
        return refiner

    def _behind(self, length: float) -> bool:
        """Whether the time limit calls for settling for less, so that the whole range gets a solution."""
        done = (abs(self.now - self.moving.start) + length) / self.span
        return self.monitor.seconds > self.monitor.limit * (0.25 + 0.7 * done)

    def _window(self, length: float, lesson: handover.Lesson | None = None) -> Refiner:
        """A window from now on, whose networks start from the `lesson` of an earlier one."""
        axis = self.moving.axis
        left = abs(self._stop() - self.now)
        if left < WINDOWING.evened * length:
            length = left / math.ceil(left / length / WINDOWING.stretch)
        end = self._stop() if length == left else self.now + self.moving.direction * length
        box = self.system.box.between(axis, *sorted((self.now, end)))
        self.monitor.tell(stage=f"{self.system.problem.coordinates[axis]} from {self.now:.4g} to {end:.4g}")
        system = self.system.within(box)
        legacy = None
        floor = NOISE * self.natural
        tol = self.tol(self.now) * (1 if length == self.span else WINDOWING.share)
        if self.parts:
            system, legacy = Legacy.after(self.parts[-1], system, self.moving)
            # Once a field has died away, what is left of it is the error of earlier windows, and not worth fitting.
            floor = np.maximum(floor, min(100 * tol, 1) * np.atleast_2d(pooled(self.parts)[1]).min(axis=0))
        moments = [(part.mean, part.deviation, part.error) for part in self.parts]
        carried = self.parts[-1].error if self.parts else 0.0
        boxes = [*(part.candidate.box for part in self.parts), box]

        def goal(mean: Array, deviation: Array, error: Array) -> Array:
            size = yardstick(*pool(boxes, [*moments, (mean, deviation, error)])[:2], error, self.natural)
            # A field that has barely stirred yet would otherwise ask for more digits than there are.
            size = size if end == self.moving.end else np.maximum(size, 100 * NOISE * self.natural)
            # Nor is there any gain in adding far less error than has been carried in, some of which is too fine to fit.
            return np.maximum(
                tol * size, np.minimum(WINDOWING.carried_share * carried, WINDOWING.share * self.loosest * size)
            )

        expected = expected_scales(system, self.rng, self.natural)
        scales = Scales(expected.offset, np.maximum(expected.scale, floor))
        refiner = Refiner(self.job, system, scales, goal, floor, legacy)
        self.current = refiner
        if lesson:
            refiner.start_from(handover.taught(refiner.runners, lesson), lesson.error_rate)
        return refiner
