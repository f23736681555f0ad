"""An evolving problem on cells: one slab of time after another, and again with less allowance if the error grew."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from colloca.assess import diagnosis
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.judgement import Judgement, judge_fields
from colloca.assess.verdict import Outcome, Verdict
from colloca.problem.evolution import Evolution
from colloca.strategies.allowance import Allowance
from colloca.strategies.course import Course, Halt, Marched, Progress, Stuck
from colloca.strategies.outset import set_out, surveyed, taken_up
from colloca.strategies.passes import advance
from colloca.strategies.state import UNFINISHED, State
from colloca.strategies.steady import Task
from colloca.training.monitor import OutOfTime


@dataclass(frozen=True)
class Passes:
    share: float = 0.25  # of the tolerance, that a slab may add in the first pass
    floor: float = 0.1  # see Allowance. Later passes have none, in case a dip was the cause
    aim: float = 0.3  # of the tolerance
    most_tightening: float = 1e-3  # when the error is too large to tell how much is needed
    tightest: float = 1e-14
    count: int = 6
    least_gain: float = 0.7
    after_stuck: float = 0.03  # on the allowance
    same_time: float = 0.003  # of the range


def march(task: Task, moving: Evolution, state: State | None, policy: Passes = Passes()) -> Outcome:
    course = Course.of(task, moving)
    allowance = Allowance(max(policy.share * task.tol, policy.tightest), policy.floor)
    earlier = state.marched if state else None
    if earlier and earlier.error is not None and earlier.error > task.tol:
        allowance = _tightened(earlier.allowance, earlier.error, task.tol, policy)
    resumable = earlier and earlier.error is None and earlier.allowance.tol <= allowance.tol
    best: Judgement | None = None
    progress: Progress | None = None
    reason = diagnosis.ROUNDING
    stuck_at = None
    try:
        course = surveyed(course)
        for count in range(policy.count):
            progress = taken_up(course, earlier) if earlier and resumable and not count else set_out(course, allowance)
            try:
                while progress.marched.time != moving.end:
                    task.monitor.snapshot = functools.partial(_so_far, course, progress.marched, best, None)
                    task.monitor.save_if_due()
                    progress = advance(course, progress)
            except Stuck as halt:  # a sign lost in a dip or a far tail does that too, but not twice at one time
                if stuck_at is not None and abs(progress.marched.time - stuck_at) < policy.same_time * course.span:
                    raise
                reason = halt.reason if stuck_at is None else diagnosis.sensitive()
                stuck_at = progress.marched.time
                allowance = Allowance(max(policy.after_stuck * allowance.tol, policy.tightest), 0.0)
                task.monitor.decide("marched again with less allowance", "it had come to a halt")
                continue
            judgement = _judged(course, progress.marched)
            is_erratic = not (task.formulation.smooth or task.formulation.axes)  # by where its jumps fall
            gained = not best or not judgement.worst > policy.least_gain * best.worst or best.worst > 1 or is_erratic
            used = progress.marched.allowance
            if not best or used.tol <= allowance.tol or judgement.worst < best.worst:
                best = judgement  # even if it looks worse: then the looser pass had a lucky estimate
            if best.worst <= task.tol or used.tol <= policy.tightest:
                break
            if used.tol > allowance.tol:  # it had to settle for less
                raise OutOfTime
            if not gained:
                reason = diagnosis.ROUNDING if best.worst < 1e-9 else diagnosis.sensitive()
                break
            allowance = _tightened(used, judgement.worst, task.tol, policy)
            task.monitor.decide("marched again with less allowance", f"the error had grown to {judgement.worst:.0e}")
    except OutOfTime:
        reason = diagnosis.OUT_OF_TIME
    except Halt as halt:
        reason = halt.reason
    return _so_far(course, progress.marched if progress else None, best, reason)


def _tightened(allowance: Allowance, error: float, tol: float, policy: Passes) -> Allowance:
    factor = max(policy.aim * tol / error, policy.most_tightening)
    return Allowance(max(factor * allowance.tol, policy.tightest), 0.0)


def _judged(course: Course, marched: Marched) -> Judgement:
    problem = course.task.formulation.problem
    accuracy = marched.totals.accuracy(len(problem.unknowns))
    if len(marched.reference_slabs) < len(marched.slabs):
        accuracy = replace(accuracy, error=np.inf + accuracy.error)
    field = course.field(marched.slabs, marched.breaks)
    reference = course.field(marched.reference_slabs, marched.breaks)
    judgement = judge_fields(problem, field, reference, accuracy, course.task.tol)
    state = State(marched=replace(marched, error=min(judgement.worst, 1e300)))
    return replace(judgement, outcome=replace(judgement.outcome, state=state))


def _so_far(course: Course, marched: Marched | None, best: Judgement | None, reason: Diagnosis | None) -> Outcome:
    """The best whole solution or else the slabs so far, with the state to go on from. A checkpoint has no reason."""
    under_way = marched is not None and marched.time != course.moving.end
    if best:
        outcome = best.concluded(course.task.tol, reason or diagnosis.OUT_OF_TIME)
        return replace(outcome, state=State(marched=marched)) if under_way else outcome
    field = course.field(marched.slabs, marched.breaks) if marched else course.field((), ())
    return Outcome(field, Verdict("failed", None, (reason,)) if reason else UNFINISHED, state=State(marched=marched))
