"""The forward problem of a fit, solved on cells at given weights, with its sensitivities to them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess.accuracy import Level
from colloca.assess.judgement import Judgement
from colloca.assess.sensitivities import Run
from colloca.discretise.collocation import Discretisation, whole_coordinates
from colloca.discretise.equations import Equations
from colloca.discretise.initial import as_state
from colloca.discretise.parametrisation import Parametrisation
from colloca.discretise.responses import responses
from colloca.discretise.stages import Stages
from colloca.discretise.starting import starting_vector, with_held_values
from colloca.discretise.tangents import TangentEquations, forcing, stage_slopes
from colloca.language.nodes import Expr
from colloca.networks.cellwise import CellField, Slab
from colloca.networks.sines import time_layer
from colloca.partition.meshing import first_tree
from colloca.problem.restating import EDGE
from colloca.strategies.adaptive import solve_adaptively
from colloca.strategies.allowance import Allowance
from colloca.strategies.course import Course, Halt
from colloca.strategies.degrees import degree_for
from colloca.strategies.outset import set_out, surveyed
from colloca.strategies.passes import advance
from colloca.strategies.refinement import dorfler
from colloca.strategies.steady import Forward, NoGrip, Task, level_of, solve_equations
from colloca.strategies.tracks import Track, evolving_entries, initial_fit
from colloca.training.newton import Effort, Fit, gauss_newton

_TANGENT_ERROR = 1e-5  # relative, that a slab's iteration may leave, or a tenth of the accuracy if that is less
_LEAST_WORK = 60  # slabs that any trial may take
_MORE_WORK = 10  # times those of the solution that it starts from
_FLOOR = 0.1  # see Allowance


@dataclass(frozen=True)
class Request:
    accuracy: float  # relative, of the fields
    judged: bool = False  # whether a reference solution is needed
    horizon: float | None = None  # a time at which a march may stop


@dataclass(frozen=True, eq=False)
class Simulation:
    candidate: Run
    reference: Run | None
    error: float  # relative, of the forward problem's fields; without a reference, what was asked for
    factor: float  # on the distance to the reference


class Simulator(Protocol):
    def __call__(
        self, parametrisation: Parametrisation, weights: Floats, request: Request, near: Simulation | None
    ) -> Simulation | None:
        """None where the forward problem has no usable solution. `near` is one at similar weights."""


@dataclass(frozen=True)
class SteadySimulator:
    task: Task  # of the template

    def __call__(
        self, parametrisation: Parametrisation, weights: Floats, request: Request, near: Simulation | None
    ) -> Simulation | None:
        formulation = parametrisation.formulation_at(self.task.formulation, weights, with_outputs=request.judged)
        task = replace(self.task, formulation=formulation, tol=request.accuracy)
        tree = first_tree(formulation.layout, formulation.periodic)
        degree = degree_for(formulation, request.accuracy)
        guess = None
        if near:
            slab = near.candidate.field.slabs[0]
            tree, degree = slab.cells.tree, max(degree, slab.degree)
            own = replace(slab, weights=slab.weights[:, :, : len(formulation.problem.unknowns)])
            guess = replace(near.candidate.field, slabs=(own,))
        try:
            outcome = solve_adaptively(task, _Sensitive(Forward(task, guess), parametrisation, weights), tree, degree)
        except NoGrip:
            return None
        self.task.monitor.pause()
        if outcome.verdict.error_estimate is None:
            return None
        candidate, reference = outcome.state()
        return Simulation(candidate, reference, outcome.verdict.error_estimate, outcome.findings["error_factor"])


@dataclass(frozen=True, eq=False, kw_only=True)
class _SensitiveLevel(Level):
    fit: Fit


@dataclass(frozen=True)
class _Sensitive:
    """The method for a forward problem whose levels keep what their sensitivities need."""

    forward: Forward
    parametrisation: Parametrisation
    weights: Floats

    def solve(self, discretisation: Discretisation, previous: Level | None, outputs: Mapping[str, Expr]) -> Level:
        task = self.forward.task
        if previous:
            start = discretisation.transferred(previous.vectors, previous.discretisation)[0]
        elif self.forward.guess:
            start = with_held_values(discretisation, discretisation.sampled(self.forward.guess))
        else:
            start = starting_vector(discretisation)
        fit = solve_equations(task, discretisation, start[None])
        level = level_of(task, fit, outputs)
        level = replace(level, unseen=level.unseen | self._too_coarse(level.discretisation)[:, None])
        return _SensitiveLevel(**vars(level), fit=fit)

    def judge(self, candidate: Level, reference: Level) -> Judgement:
        """The sensitivities cost many solves, so the outcome's state is a function that works them out."""
        judgement = self.forward.judge(candidate, reference)
        runs = functools.partial(map, self._run, (candidate, reference))
        return replace(judgement, outcome=replace(judgement.outcome, state=runs))

    def _run(self, level: Level) -> Run:
        assert isinstance(level, _SensitiveLevel)
        tangents = _steady_tangents(self.forward.task, level.fit, self.parametrisation)
        field = level.discretisation.field(level.vectors[0])
        inferred = self._outputs(level.discretisation)
        changes = np.concatenate([level.discretisation.slab(tangents).weights, inferred], axis=2)
        own = np.concatenate([field.slabs[0].weights, np.tensordot(self.weights, inferred, 1)[None]], axis=2)
        return Run(replace(field, slabs=(replace(field.slabs[0], weights=own),)), (changes[:, None],))

    def _outputs(self, discretisation: Discretisation) -> Floats:
        """Each weight's own output on the cells, shaped (weights, cells, inferred, outputs)."""
        space = discretisation.space
        points = whole_coordinates(discretisation.formulation, space.inside.points.points, 0.0)
        found = _constant_outputs(self.parametrisation, len(space.mesh.cells), space.network.size)
        for place, quantity in enumerate(self.parametrisation.quantities.values()):
            if quantity.axes:
                projected = space.projected(quantity.table_at(points).T[:, None])
                found[quantity.columns, :, place] = space.network_weights(projected)[:, :, 0]
        return found

    def _too_coarse(self, discretisation: Discretisation) -> Bools:
        """The cells that cannot hold the inferred fields to the tolerance."""
        space = discretisation.space
        inside = space.inside.points
        points = whole_coordinates(discretisation.formulation, inside.points, 0.0)
        shares = inside.weights / inside.weights.sum()
        squares = np.zeros(len(space.mesh.cells))
        for quantity in self.parametrisation.fields:
            own = self.weights[quantity.columns]
            if own.any() and self.parametrisation.template.problem.unknowns[quantity.unknown] != EDGE:
                values = quantity.table_at(points) @ own
                missed = space.inside.jets(space.projected(values[None, None]), 0).ravel() - values
                allowed = np.linalg.norm(own) * max(self.forward.task.tol, 1e-12)
                squares += np.bincount(inside.cells[:, 0], shares * (missed / allowed) ** 2)
        return dorfler(squares, max(0.5, 0.1 * squares.sum())) & (squares.sum() > 1)


def _constant_outputs(parametrisation: Parametrisation, cells: int, outputs: int) -> Floats:
    """Shaped (weights, cells, inferred, outputs): a constant's weight gives the first output, which is 1."""
    found = np.zeros((parametrisation.size, cells, len(parametrisation.quantities), outputs))
    for place, quantity in enumerate(parametrisation.quantities.values()):
        found[quantity.columns.start, :, place, 0] = 1
    return found


def _steady_tangents(task: Task, fit: Fit, parametrisation: Parametrisation) -> Floats:
    equations, linearisation = fit.equations, fit.linearisation
    if not equations.linear:  # Newton's method ended on an old Jacobian
        linearisation = equations.linearise(fit.vectors, equations.residuals(fit.vectors), task.monitor.pause)
    sources = [own[:, :, 0] for own in forcing(equations, fit.vectors, parametrisation)]
    return responses(linearisation, linearisation.jacobian.weigh(sources), task.monitor.pause)[0]


@dataclass(frozen=True, eq=False)
class _Carried:
    """The sensitivities of one track so far."""

    track: Track | None = None  # the solution's, after its last slab
    states: Floats | None = None  # shaped (weights, order, size)
    slabs: tuple[Floats, ...] = ()  # shaped (weights, outputs in time, cells, unknowns, outputs in space)


@dataclass(frozen=True)
class MarchingSimulator:
    """For constants. Their sensitivities go through each slab after the solution, on its cells."""

    course: Course  # of the template

    def __call__(
        self, parametrisation: Parametrisation, weights: Floats, request: Request, near: Simulation | None
    ) -> Simulation | None:
        template = self.course
        formulation = parametrisation.formulation_at(template.task.formulation, weights)
        task = replace(template.task, formulation=formulation, tol=request.accuracy)
        course = replace(template, task=task, initial=parametrisation.formulation_at(template.initial, weights))
        most = max(_LEAST_WORK, _MORE_WORK * len(near.candidate.field.slabs)) if near and not request.judged else np.inf
        horizon = course.moving.end if request.horizon is None else request.horizon
        carried = [_Carried(), _Carried()]
        try:
            course = surveyed(course) if request.judged else course
            progress = set_out(course, Allowance(request.accuracy, 0.0 if request.judged else _FLOOR))
            while course.moving.direction * (horizon - progress.marched.time) > 0:
                time = progress.marched.time
                progress = advance(course, progress)
                if not request.judged:
                    progress = replace(progress, reference=None)
                if len(progress.marched.slabs) > most or (request.judged and not progress.reference):
                    return None
                tracks = filter(None, (progress.track, progress.reference))
                carried = [_through_slab(course, parametrisation, *each, time) for each in zip(carried, tracks)]
        except Halt:
            return None
        marched = progress.marched
        runs = [
            _whole_run(course, parametrisation, weights, slabs, marched.breaks, own.slabs)
            for slabs, own in zip((marched.slabs, marched.reference_slabs), carried)
        ]
        if not request.judged:
            return Simulation(runs[0], None, request.accuracy, 1.0)
        accuracy = marched.totals.accuracy(len(formulation.problem.unknowns))
        return Simulation(runs[0], runs[1], accuracy.relative, accuracy.factor)


def _through_slab(
    course: Course, parametrisation: Parametrisation, carried: _Carried, track: Track, time: float
) -> _Carried:
    """`track` has just come through the slab that starts at `time`."""
    assert track.last is not None
    assert track.linearisation is not None
    discretisation, scheme, linearisation = track.discretisation, track.scheme, track.linearisation
    length, outputs = track.last
    state, states = _starting_states(course, parametrisation, carried, discretisation)
    at_nodes = time_layer(len(outputs) - 1).outputs(2 * np.append(0, scheme.nodes) - 1) @ outputs
    equations = Equations(discretisation, Stages(scheme, time, length, np.vstack([at_nodes[:1], state[1:]])))
    coefficients = stage_slopes(equations, at_nodes[1:])
    sources = forcing(equations, at_nodes[1:], parametrisation)
    error = min(_TANGENT_ERROR, 0.1 * course.task.tol)
    ends, slabs = [], []
    for weight, start in enumerate(states):
        stages = replace(equations.stages, start=start)
        own = [each[:, weight] for each in sources]
        tangent = TangentEquations(
            discretisation, stages, coefficients=coefficients, sources=own, linearisation=linearisation
        )
        vectors = np.tile(start[0], (len(scheme.nodes), 1))
        vectors += linearisation.step(linearisation.jacobian.weigh(tangent.residuals(vectors)))
        size = np.linalg.norm(vectors * linearisation.metric) / np.sqrt(len(vectors))
        fit = gauss_newton(tangent, vectors, Effort(error * size), course.task.monitor.pause)
        vectors = fit.vectors + fit.step if fit else np.nan * vectors
        first = np.where(evolving_entries(discretisation), start[0], scheme.to_start @ vectors)
        signs = float(course.moving.direction) ** np.arange(len(outputs))
        slabs.append(discretisation.slab(signs[:, None] * (scheme.to_outputs @ np.vstack([first, vectors]))).weights)
        ends.append(stages.rates(vectors)[:-1, -1])
    return _Carried(replace(track, linearisation=None), np.array(ends), (*carried.slabs, np.array(slabs)))


def _starting_states(
    course: Course, parametrisation: Parametrisation, carried: _Carried, discretisation: Discretisation
) -> tuple[Floats, Floats]:
    """The solution's state and the sensitivities', on the cells of the next slab."""
    if carried.track is None or carried.states is None:
        found = initial_fit(course.initial, discretisation, course.moving.start, course.task.monitor.pause)
        assert found is not None
        tangents = _steady_tangents(course.task, found[0], parametrisation)
        return found[1], np.array(
            [as_state(found[0].equations.discretisation, each, discretisation) for each in tangents]
        )
    if carried.track.discretisation.space is discretisation.space:
        return carried.track.state, carried.states
    every = np.vstack([carried.track.state, *carried.states])
    moved = discretisation.transferred(every, carried.track.discretisation).reshape(
        -1, len(carried.track.state), discretisation.space.size
    )
    return moved[0], moved[1:]


def _whole_run(
    course: Course,
    parametrisation: Parametrisation,
    weights: Floats,
    slabs: tuple[Slab, ...],
    breaks: tuple[float, ...],
    tangents: tuple[Floats, ...],
) -> Run:
    """With the constants as further unknowns."""
    whole, changes = [], []
    for slab, own in zip(slabs, tangents):
        inferred = np.zeros((*own.shape[:3], len(weights), own.shape[4]))
        inferred[:, 0] = _constant_outputs(parametrisation, len(slab.cells), own.shape[4])
        whole.append(replace(slab, weights=np.concatenate([slab.weights, np.tensordot(weights, inferred, 1)], axis=2)))
        changes.append(np.concatenate([own, inferred], axis=3))
    field: CellField = course.field(whole, breaks)
    return Run(field, tuple(changes[:: course.moving.direction]))
