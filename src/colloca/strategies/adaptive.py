"""A steady problem on cells: solve, estimate, mark, refine, until the tolerance is met or the budget is spent.

The indicators come free with each solve and say where to refine. The reference solution costs several solves, so it is
made when they predict success, and otherwise only now and then, so that there is always a verdict to fall back on.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from colloca.arrays import Floats
from colloca.assess import diagnosis
from colloca.assess.accuracy import Level
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.judgement import Judgement, is_free
from colloca.assess.outputs import localised
from colloca.assess.verdict import Outcome, Verdict
from colloca.discretise.collocation import Discretisation, whole_coordinates
from colloca.discretise.factoring import bytes_needed
from colloca.discretise.starting import starting_vector
from colloca.geometry.tree import Tree
from colloca.language.nodes import Expr
from colloca.linalg.machine import in_use
from colloca.strategies.degrees import MOST_DEGREE, REFERENCE_DEGREES
from colloca.strategies.refinement import dorfler, refined, where_to_cut, with_unseen
from colloca.strategies.state import UNFINISHED
from colloca.strategies.steady import Task
from colloca.training.monitor import OutOfTime


@dataclass(frozen=True)
class Policy:
    left: float = 0.3  # the share of the error that stays in unmarked cells
    # By the number of coordinates, in units of the tolerance: the least error that marking aims at, and the predicted
    # one that is worth a judgement. In a solid a level too many costs several times a judgement in vain.
    aim: tuple[float, ...] = (0.4, 0.4, 0.4, 0.6)
    hopeful: tuple[float, ...] = (1.0, 1.0, 1.0, 1.4)
    first_rate: float = 0.3  # the error for a unit of the indicators, until it has been measured
    measured_below: float = 0.03  # a larger error says little of that rate
    reference_left: float = 0.5  # the share of the error in cells that the reference does not split
    reference_cells: tuple[float, ...] = (0.12, 0.12, 0.12, 0.05)  # but it splits at most this share, and at least one
    smooth: float = 0.04  # a contraction below which more outputs serve better than more cells
    unsplit: float = 0.12  # and one below which a solid's reference saves itself the splitting
    growth: float = 5.0  # in the weights, after which the solution is judged in any case
    first_judged: int = 5000  # weights
    levels: int = 7  # likewise
    reference_cost: float = 5.0  # in solves, until it has been measured
    reference_size: float = 4.0  # in the memory of its candidate
    level_growth: float = 2.0  # in the cost from one level to the next
    patience: int = 4  # judgements without a gain
    rounding: float = 1e-10  # an error below which one such judgement is enough
    overtime: float = 5.0  # seconds after a stop, for a first judgement


class Method(Protocol):
    def solve(self, discretisation: Discretisation, previous: Level | None, outputs: Mapping[str, Expr]) -> Level:
        """Starting from the previous level, if any. `outputs` are to get indicators."""

    def judge(self, candidate: Level, reference: Level) -> Judgement: ...


@dataclass(frozen=True)
class Forecast:
    """What the last judgement taught about the indicators."""

    rate: float  # the fields' relative error for a unit of their indicators
    outputs: Mapping[str, Expr]  # those that are finite, with their extremes pinned down
    output_rates: Mapping[str, float] = field(default_factory=dict)

    def errors(self, level: Level) -> list[Floats]:
        """The relative error that each cell causes in the fields, and in each output."""
        found = [self.rate * level.indicators]
        return found + [rate * level.by_output.get(name, level.indicators) for name, rate in self.output_rates.items()]


@dataclass(frozen=True)
class Standing:
    """Where the loop stands between two levels."""

    forecast: Forecast
    best: Judgement | None = None
    judged_size: int = 0  # the weights at the last judgement
    unjudged: int = 0  # levels since
    stalls: int = 0
    reference_cost: float = Policy.reference_cost


class _NoRoom(Exception):
    def __init__(self, reason: Diagnosis) -> None:
        self.reason = reason


def solve_adaptively(task: Task, method: Method, tree: Tree, degree: int, policy: Policy = Policy()) -> Outcome:
    monitor = task.monitor
    discretisation = Discretisation.of(task.formulation, tree, degree)
    in_use().require(bytes_needed(discretisation), "the coarsest set of cells", "Simplify the shape")
    standing = Standing(Forecast(policy.first_rate, {}))
    level = None
    try:
        level, seconds = _solved(task, method, discretisation, None, {})
        standing = Standing(Forecast(policy.first_rate, _pinned(task, level, task.formulation.problem.outputs)))
        while True:
            _offer(task, standing.best, level)
            mode_residuals = None
            hurried = monitor.left < seconds * policy.level_growth * (1 + standing.reference_cost)
            crowded = bytes_needed(level.discretisation) * policy.level_growth * policy.reference_size > in_use().memory
            if hurried or crowded or _is_due(task, standing, level, policy):
                monitor.tell(stage=f"judging {len(level.discretisation.mesh.cells)} cells")
                reference, cost = _solved(
                    task, method, _richer(task, level, standing, policy), level, standing.forecast.outputs
                )
                judgement = method.judge(level, reference)
                standing = _learnt(task, standing, level, judgement, cost / max(seconds, 1e-3), policy)
                if judgement.fault or judgement.worst <= task.tol:
                    return judgement.concluded(task.tol, diagnosis.OUT_OF_TIME)
                if reason := _stalled(task, standing, reference, policy):
                    raise _NoRoom(reason)
                if _should_adopt(judgement, reference, policy):
                    level, seconds = reference, cost
                    continue
                if judgement.unsettled and level.stability:
                    mode_residuals = level.stability.residuals
            tree = _next_tree(task, level, standing.forecast, mode_residuals, policy)
            discretisation = Discretisation.of(task.formulation, tree, level.discretisation.degree)
            monitor.tell(stage=f"{len(discretisation.mesh.cells)} cells")
            level, seconds = _solved(task, method, discretisation, level, standing.forecast.outputs)
            standing = replace(standing, unjudged=standing.unjudged + 1)
    except OutOfTime:
        reason = diagnosis.OUT_OF_TIME
        if monitor.stopped and level and not standing.best:
            standing = replace(standing, best=_judged_after_a_stop(task, method, level, standing, policy))
    except _NoRoom as stop:
        reason = stop.reason
    if standing.best:
        return standing.best.concluded(task.tol, reason)
    vector = level.vectors[0] if level else starting_vector(discretisation)  # `resume` starts from it
    return Outcome(
        (level.discretisation if level else discretisation).field(vector), Verdict("failed", None, (reason,))
    )


def _solved(
    task: Task, method: Method, discretisation: Discretisation, previous: Level | None, outputs: Mapping[str, Expr]
) -> tuple[Level, float]:
    """The level, and the seconds that it took."""
    task.monitor.pause()
    if bytes_needed(discretisation) > in_use().memory:
        raise _NoRoom(diagnosis.OUT_OF_MEMORY)
    before = task.monitor.seconds
    level = method.solve(discretisation, previous, outputs)
    task.monitor.tell()
    return level, task.monitor.seconds - before


def _judged_after_a_stop(
    task: Task, method: Method, level: Level, standing: Standing, policy: Policy
) -> Judgement | None:
    """A time limit is seen coming, and a judgement is made before it. A stop is not."""
    with task.monitor.overtime(policy.overtime), contextlib.suppress(OutOfTime, _NoRoom):
        reference, _ = _solved(task, method, _richer(task, level, standing, policy), level, standing.forecast.outputs)
        return method.judge(level, reference)
    return None


def _offer(task: Task, best: Judgement | None, level: Level) -> None:
    """Give the monitor what a checkpoint would hold."""

    def so_far() -> Outcome:
        if best and np.isfinite(best.fields):
            return best.concluded(task.tol, diagnosis.OUT_OF_TIME)
        return Outcome(level.discretisation.field(level.vectors[0]), UNFINISHED)

    task.monitor.snapshot = so_far
    task.monitor.save_if_due()


def _is_due(task: Task, standing: Standing, level: Level, policy: Policy) -> bool:
    predicted = max(float(errors.sum()) for errors in standing.forecast.errors(level))
    grown = level.discretisation.space.size > max(policy.growth * standing.judged_size, policy.first_judged)
    suspect = is_free(level) and standing.unjudged > 0
    hopeful = predicted <= policy.hopeful[len(task.formulation.axes)] * task.tol and not level.unseen.any()
    return hopeful or suspect or grown or standing.unjudged >= policy.levels


def _richer(task: Task, level: Level, standing: Standing, policy: Policy) -> Discretisation:
    """More outputs in every cell, and the worst cells split: at a singular point more outputs alone gain little."""
    discretisation = level.discretisation
    marked = np.zeros(len(level.indicators), bool)
    is_smooth = len(task.formulation.axes) == 3 and standing.best and standing.best.contraction < policy.unsplit
    for errors in () if is_smooth else standing.forecast.errors(level):
        unmarked = np.sort(errors)[: int((1 - policy.reference_cells[len(task.formulation.axes)]) * len(errors))].sum()
        marked |= dorfler(errors, max(policy.reference_left * errors.sum(), unmarked))
    shares = where_to_cut(discretisation, level.vectors, level.scales, level.centres)
    degree = discretisation.degree + REFERENCE_DEGREES[len(task.formulation.axes)]
    return Discretisation.of(
        task.formulation, refined(discretisation, *with_unseen(marked, shares, level.unseen)), degree
    )


def _pinned(task: Task, level: Level, outputs: Mapping[str, Expr]) -> dict[str, Expr]:
    solution = level.discretisation.field(level.vectors[0])
    return {name: localised(task.formulation.problem, solution, each) for name, each in outputs.items()}


def _learnt(
    task: Task, standing: Standing, level: Level, judgement: Judgement, cost: float, policy: Policy
) -> Standing:
    forecast = standing.forecast
    if judgement.worst > task.tol and judgement.fields < policy.measured_below:
        outputs = task.formulation.problem.outputs
        sums = {name: level.by_output.get(name, level.indicators).sum() for name in judgement.outputs}
        forecast = Forecast(
            judgement.fields / max(level.indicators.sum(), 1e-300),
            _pinned(task, level, {name: outputs[name] for name in judgement.outputs}),
            {name: min(error, 1.0) / max(sums[name], 1e-300) for name, error in judgement.outputs.items()},
        )
    best = standing.best
    gained = not best or not np.isfinite(best.worst) or judgement.worst < 0.7 * best.worst
    if not best or (judgement.worst, judgement.fields) <= (best.worst, best.fields):
        best = judgement
    stalls = 0 if gained else standing.stalls + 1
    return Standing(forecast, best, level.discretisation.space.size, 0, stalls, float(np.clip(cost, 2, 15)))


def _stalled(task: Task, standing: Standing, level: Level, policy: Policy) -> Diagnosis | None:
    assert standing.best is not None
    if standing.stalls and standing.best.worst < policy.rounding:
        return diagnosis.ROUNDING
    return _under_resolved(task, level) if standing.stalls >= policy.patience else None


def _under_resolved(task: Task, level: Level) -> Diagnosis:
    name, point = level.worst
    return diagnosis.under_resolved(
        task.formulation.problem, name, whole_coordinates(task.formulation, point[None], 0)[0]
    )


def _should_adopt(judgement: Judgement, reference: Level, policy: Policy) -> bool:
    """Whether the reference becomes the next candidate."""
    room = reference.discretisation.degree <= MOST_DEGREE[reference.discretisation.mesh.tree.dimension]
    return room and (judgement.contraction < policy.smooth or judgement.unsettled)


def _next_tree(task: Task, level: Level, forecast: Forecast, mode_residuals: Floats | None, policy: Policy) -> Tree:
    """Marking takes the fewest cells that hold most of the error, in the fields and in each output that misses."""
    marked = np.zeros(len(level.indicators), bool)
    predicted = [np.nan_to_num(errors) for errors in forecast.errors(level)]
    worst = max(float(errors.sum()) for errors in predicted)
    for errors in predicted:
        left = max(policy.left * worst, min(policy.aim[len(task.formulation.axes)] * task.tol, 0.7 * worst))
        if errors.sum() > left and not (level.unseen.any() and worst < task.tol):
            marked |= dorfler(errors, left)
    if mode_residuals is not None:
        marked |= dorfler(mode_residuals, policy.left)
    shares = where_to_cut(level.discretisation, level.vectors, level.scales, level.centres)
    tree = refined(level.discretisation, *with_unseen(marked, shares, level.unseen))
    if len(tree.axis) == len(level.discretisation.mesh.tree.axis):
        raise _NoRoom(_under_resolved(task, level))
    return tree
