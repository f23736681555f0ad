"""Fits and controls on cells, by the reduced-space method: only the inferred weights are sought, and the forward
problem is solved for each trial of them.

Rough solves find the minimum. Then the fit is polished: each round steps toward the minimum, tightens the forward
solve or enlarges the fields' networks, according to which of the three causes most of the error.
"""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats, Rng, rms
from colloca.assess import diagnosis
from colloca.assess.accuracy import Accuracy
from colloca.assess.goals import Goals
from colloca.assess.judgement import Judgement, judge_fields
from colloca.assess.refit import Effects, Findings, findings_of
from colloca.assess.verdict import Outcome, Verdict
from colloca.discretise.formulation import MOST_AXES, Unsuited, formulate
from colloca.discretise.parametrisation import Parametrisation, Template
from colloca.discretise.series import spread
from colloca.networks.cellwise import CellField, Cells, Slab
from colloca.networks.trial import Field, values
from colloca.partition.layout import Layout
from colloca.partition.meshing import first_tree
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of
from colloca.problem.restating import changed, needs_readings, with_missing_values
from colloca.strategies.course import Course
from colloca.strategies.descent import Descent, Point
from colloca.strategies.nesting import checkpoints_of
from colloca.strategies.simulation import MarchingSimulator, Request, Simulator, SteadySimulator
from colloca.strategies.state import UNFINISHED
from colloca.strategies.steady import Task
from colloca.training.monitor import Monitor, OutOfTime
from colloca.training.reduced import LeastSquares


@dataclass(frozen=True)
class Polish:
    rough: float = 1e-3  # the accuracy of the solves that find the minimum
    calibration: float = 0.03  # the factor on that, each time that it is not enough at the readings
    calibrations: int = 3
    share: float = 0.2  # of the tolerance, for the forward solve at first
    aim: float = 0.25  # of the tolerance, for each cause of error
    most_tightening: float = 1e-3
    tightest: float = 1e-13
    rounds: int = 25
    patience: int = 5  # rounds without a gain
    at_minimum: float = 0.01  # the share of the objective that a step may still promise, when the model is blamed
    blameless: float = 1e-2  # no larger error of the solver's excuses a misfit
    most_levels: int = 6  # of the fields' networks
    most_weights: int = 1000


POLISH = Polish()


@dataclass(frozen=True, eq=False)
class _Round:
    """A judged point, with the relative errors that each cause gives the fields and the inferred quantities."""

    judgement: Judgement
    unsettled: float
    discretisation: float
    networks: float


@dataclass
class _Record:
    """What there is to show so far."""

    monitor: Monitor
    field: CellField | None = None
    best: Judgement | None = None

    def reached(self, point: Point) -> None:
        self.field = point.simulation.candidate.field
        self.monitor.save_if_due()


def solve_fit(problem: Problem, tol: float, rng: Rng, monitor: Monitor, start: Field | None) -> Outcome:
    """Raises Unsuited where the problem with the guesses put in is not a well-posed forward problem."""
    template = _template(problem)
    goals = Goals(Parametrisation(template, 1), template.problem.readings, tol)
    descent = Descent(_simulator(template, tol, rng, monitor), goals, Request(POLISH.rough))
    record = _Record(monitor)
    reason = diagnosis.OUT_OF_TIME

    def so_far(verdict: Verdict) -> Outcome:
        outcome = (
            record.best.concluded(tol, reason) if record.best else Outcome(record.field or _blank(problem), verdict)
        )
        return _own_unknowns(outcome, len(problem.unknowns))

    decisions = list(monitor.decisions)
    monitor.snapshot = lambda: so_far(UNFINISHED)
    with checkpoints_of(monitor, lambda _: so_far(UNFINISHED)), contextlib.suppress(OutOfTime):
        try:
            weights = _first_weights(goals.parametrisation, start)
            descent = _calibrated(descent, weights)
            point = _rough_minimum(descent, weights, record)
            reason = _polished(descent, point, tol, record)
        finally:
            monitor.decisions = decisions  # the forward solves' own are of no interest
    return so_far(Verdict("failed", None, (reason,)))


def _template(problem: Problem) -> Template:
    if problem.scope.vector or problem.scope.parameters or len(problem.coordinates) > MOST_AXES + 1:
        raise Unsuited("a fit in so many coordinates")
    template = Template(problem)
    if not (problem.readings and needs_readings(template.forward)):
        return template
    completed = with_missing_values(changed(problem, conditions=template.forward.conditions))
    if completed is None or len(problem.coordinates) > MOST_AXES:
        raise Unsuited("readings that stand in for a condition")
    return Template(completed)


def _own_unknowns(outcome: Outcome, count: int) -> Outcome:
    """Without the field that stood for missing conditions."""

    def cut(field: CellField) -> CellField:
        slabs = tuple(replace(slab, weights=slab.weights[:, :, :count]) for slab in field.slabs)
        return replace(field, slabs=slabs, modes=field.modes and tuple(map(cut, field.modes)))

    assert isinstance(outcome.field, CellField)
    reference = cut(outcome.reference) if isinstance(outcome.reference, CellField) else None
    return replace(outcome, field=cut(outcome.field), reference=reference)


def _simulator(template: Template, tol: float, rng: Rng, monitor: Monitor) -> Simulator:
    problem, forward = template.problem, template.forward
    fields = [entry for entry in problem.statement.infer.values() if entry.of]
    if fields and problem.scope.maps:
        raise Unsuited("an inferred field on a range that is unbounded or moves")
    if problem.costs and any(entry.min or entry.max for entry in fields):
        raise Unsuited("a control with bounds")
    moving = evolution(forward)
    if moving and not fields:
        return MarchingSimulator(Course.of(Task(formulate(forward, moving.axis), tol, rng, monitor), moving))
    if problem.scope.time is not None and len(problem.coordinates) > 2:  # hundreds of sensitivities on cells in 3-D
        raise Unsuited("an inferred field in a problem over time and two or more space coordinates")
    return SteadySimulator(Task(formulate(forward, None), tol, rng, monitor))


def _blank(problem: Problem) -> CellField:
    """Zero, with the guesses for what is inferred."""
    layout = Layout.of(problem, ())
    tree = first_tree(layout, np.zeros(0, bool))
    cells = Cells(tree, np.zeros(1, int), tree.low, tree.high, tree.low)
    return CellField((Slab(cells, 0, np.zeros((1, 1, len(problem.unknowns), 1))),), (), layout.regions)


def _first_weights(parametrisation: Parametrisation, start: Field | None) -> Floats:
    """The guesses, or the constants of an earlier solution."""
    weights = np.zeros(parametrisation.size)
    if start is not None:
        earlier = values(start, anchor_of(parametrisation.template.problem.domain)[None])[0]
        for quantity in parametrisation.constants:
            weights[quantity.columns] = np.nan_to_num(earlier[quantity.unknown])
    return weights


def _calibrated(descent: Descent, weights: Floats) -> Descent:
    """With an accuracy at which a rough march is right at the readings, which may lie in a tiny part of the domain."""
    if not isinstance(descent.simulate, MarchingSimulator) or not descent.simulate.course.task.formulation.axes:
        return descent
    for _ in range(POLISH.calibrations):
        point = replace(descent, request=replace(descent.request, judged=True)).point_at(weights, None)
        reference = point.simulation.reference if point else None
        richer = descent.goals.linearised(reference, weights) if reference else None
        if point is None or richer is None:
            break
        series = zip(descent.goals.readings, point.linearised.misfits, richer.misfits)
        if all(
            rms(ours - theirs) <= POLISH.blameless * max(spread(each), rms(theirs)) for each, ours, theirs in series
        ):
            break
        descent = replace(descent, request=Request(descent.request.accuracy * POLISH.calibration))
    return descent


def _rough_minimum(descent: Descent, weights: Floats, record: _Record) -> Point:
    guess = descent.point_at(weights, None)
    if guess is None:
        raise Unsuited("a fit whose guesses give no solution")
    record.reached(guess)
    best = None
    for start in descent.starts(guess):
        found = descent.settled(start, record.reached)
        if best is None or replace(found, sigmas=best.sigmas).objective < best.objective - descent.blur(best):
            best = found
        record.reached(best)
        if not _findings(descent, best, POLISH.rough).is_suspect(descent.goals.readings):
            break
    assert best is not None
    return best


def _findings(descent: Descent, point: Point, error: float) -> Findings:
    simulation = point.simulation
    model = descent.least_squares(point)
    return findings_of(descent.goals, simulation.candidate, point.weights, point.linearised, model, error)


def _polished(descent: Descent, rough: Point, tol: float, record: _Record) -> diagnosis.Diagnosis:
    """Leaves the best in the record, and returns the reason in case that misses the tolerance."""
    descent = replace(descent, request=Request(min(POLISH.share * tol, descent.request.accuracy), judged=True))
    point = descent.stepped(rough) or descent.point_at(rough.weights, rough)
    stalls = 0
    for _ in range(POLISH.rounds):
        if point is None:
            break
        point = descent.retuned(point)
        found = _judged(descent, point, tol)
        judgement = found.judgement
        stalls = stalls + 1 if record.best and judgement.worst > 0.7 * record.best.worst else 0
        if not record.best or judgement.fault or judgement.worst <= record.best.worst:
            record.best = judgement
        record.reached(point)
        if judgement.fault or judgement.worst <= tol or stalls == POLISH.patience:
            break
        aim = POLISH.aim * tol * min(1.0, judgement.fields / judgement.worst if judgement.fields <= tol else 1.0)
        largest = max(found.unsettled, found.discretisation, found.networks)
        if found.discretisation > max(aim, 0.1 * largest):
            factor = np.clip(aim / found.discretisation, POLISH.most_tightening, 0.3)
            accuracy = max(factor * min(descent.request.accuracy, 3 * point.simulation.error), POLISH.tightest)
            descent = replace(descent, request=replace(descent.request, accuracy=accuracy))
        if found.networks > max(aim, 0.3 * largest):
            descent, point = _enlarged(descent, point)
        point = point and descent.stepped(point)
    if not record.best or not (record.best.fault or record.best.worst < np.inf):
        raise Unsuited("a fit that did not settle")
    return diagnosis.ROUNDING if record.best.worst < 1e-9 else _UNSETTLED


_UNSETTLED = diagnosis.Diagnosis(
    "under-resolved",
    "The inferred quantities no longer settle as the solve is refined: they answer too sharply to its error. Ask for a "
    "looser tolerance, infer fewer quantities, or add readings of another kind.",
)


def _enlarged(descent: Descent, point: Point) -> tuple[Descent, Point | None]:
    """The reference's outputs become the candidate's."""
    smaller = descent.goals.parametrisation
    larger = replace(smaller, level=smaller.level + 1)
    if larger.level > POLISH.most_levels or larger.size > POLISH.most_weights:
        raise Unsuited("an inferred field with more detail than one small network holds")
    descent = replace(descent, goals=replace(descent.goals, parametrisation=larger))
    found = descent.point_at(larger.adopted(point.weights, smaller), point)
    return descent, found and descent.retuned(found)


def _judged(descent: Descent, point: Point, tol: float) -> _Round:
    goals, simulation = descent.goals, point.simulation
    assert simulation.reference is not None
    richer = goals.linearised(simulation.reference, point.weights, richer=True) or point.linearised
    model = descent.least_squares(point)
    same = LeastSquares(richer.parts, point.sigmas, descent.free, descent.rank_error).step
    refit = LeastSquares(richer.parts, point.sigmas, np.ones(len(same), bool), descent.rank_error).step
    refit += (max(point.stride, 1.0) - 1) * model.step
    effects = Effects(goals, simulation.reference, point.weights)
    errors = simulation.factor * effects.of(refit) + simulation.error
    gaps = zip(goals.readings, point.linearised.misfits, richer.misfits)
    at_readings = max((rms(ours - theirs) / spread(each) for each, ours, theirs in gaps), default=0.0)
    solved = len(errors) - len(goals.problem.inferred)
    findings = _findings(descent, point, min(max(errors[:solved].max(), at_readings), POLISH.blameless))
    own = Effects(goals, simulation.candidate, point.weights)
    is_at_minimum = model.gain < POLISH.at_minimum * point.objective + descent.blur(point)
    faults = (
        findings.faults if is_at_minimum or any(each.kind == "not-identifiable" for each in findings.faults) else ()
    )
    accuracy = Accuracy(errors + (np.inf if findings.faults else 0), np.ones(len(errors)), simulation.factor, 1.0)
    judgement = judge_fields(goals.problem, findings.with_noise(own), simulation.reference.moved(refit), accuracy, tol)
    outcome = replace(judgement.outcome, findings=judgement.outcome.findings | findings.report)
    return _Round(
        replace(judgement, outcome=outcome, fault=faults[0] if faults else None),
        float(effects.of(model.step).max()),
        float(effects.of(same - model.step).max()) + simulation.error,
        float(effects.of(refit - same).max()) if goals.parametrisation.fields else 0.0,
    )
