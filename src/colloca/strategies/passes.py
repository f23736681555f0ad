"""One pass through time. Each slab is tried, and shortened or given finer cells until its local error is allowed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess import diagnosis
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.growth import growth_rates, is_ill_posed
from colloca.assess.indicators import local_errors, residual_centres
from colloca.assess.totals import Totals
from colloca.assess.unseen import unseen_cells, unseen_in_time
from colloca.discretise.collocation import Discretisation
from colloca.discretise.equations import Equations
from colloca.discretise.factoring import bytes_needed
from colloca.discretise.formulation import Formulation, Unsuited
from colloca.discretise.initial import initial_formulation
from colloca.discretise.jacobian import MOMENT_WEIGHT
from colloca.discretise.magnitudes import moments_of, sizes_of
from colloca.discretise.space import Transfer
from colloca.discretise.stages import Stages, radau
from colloca.discretise.switching import switching_times
from colloca.geometry.tree import Tree
from colloca.language.features import switch_arguments
from colloca.language.nodes import walk
from colloca.linalg.machine import in_use
from colloca.networks.cellwise import CellField, Slab
from colloca.partition.meshing import first_tree
from colloca.problem.evolution import Evolution
from colloca.problem.interfaces import axes_of
from colloca.strategies.allowance import Allowance, Extent, leniency
from colloca.strategies.coarsening import coarsened
from colloca.strategies.degrees import REFERENCE_DEGREES, degree_for, stages_for
from colloca.strategies.refinement import dorfler, refined, where_to_cut, with_unseen
from colloca.strategies.steady import Task
from colloca.strategies.tracks import Step, Track, initial_fit, take_step
from colloca.training.newton import Fit


@dataclass(frozen=True)
class Control:
    first: float = 1 / 16  # of the range: the first slab that is tried
    safety: float = 0.8  # on the length that the error predicts
    most_growth: float = 4.0
    most_shrinking: float = 0.1
    # By the number of space coordinates, the least growth that is worth a new factorisation.
    worthwhile: tuple[float, ...] = (1.0, 1.2, 1.6, 1.8)
    newton: float = 0.03  # of the allowance, for Newton's last step; the reference gets a third of that
    left: float = 0.45  # of the allowance: the error that stays in unmarked cells
    e_folds: float = 0.6  # of growth in a slab, for each stage. A much longer one would damp what should grow
    finest_for_growth: float = 1 / 400  # of the range
    shortest: float = 1e-13  # of the time itself
    unseen_volume: float = 0.03  # times the allowance: a feature in the unknowns may pass unseen in that much of space
    reference_retries: int = 6  # with shorter slabs, before the pass goes on without a reference
    merge_every: int = 8  # slabs
    merge_gain: tuple[float, float] = (0.75, 0.95)  # the most that is left of the tree: at a cost, and for free
    sudden: float = 30.0  # a mismatch of start and boundary, over the allowance, beyond which a layer forms


CONTROL = Control()


class Halt(Exception):
    """The march cannot go on."""

    def __init__(self, reason: Diagnosis) -> None:
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Course:
    """What stays the same through a march."""

    task: Task
    moving: Evolution
    initial: Formulation
    first: Tree
    stops: tuple[float, ...]  # where a source or a condition switches, and the end

    @classmethod
    def of(cls, task: Task, moving: Evolution) -> "Course":
        formulation = task.formulation
        stops = tuple(switching_times(formulation.problem, moving))
        return cls(
            task, moving, initial_formulation(formulation), first_tree(formulation.layout, formulation.periodic), stops
        )

    @property
    def span(self) -> float:
        return abs(self.moving.end - self.moving.start)

    @property
    def has_changing_places(self) -> bool:
        tests = [patch.test for condition in self.task.formulation.problem.conditions for patch in condition.patches]
        return self.moving.axis in axes_of(*switch_arguments(walk(*tests)))

    def stop_after(self, time: float) -> float:
        return next(stop for stop in self.stops if self.moving.direction * (stop - time) > 0)

    def discretised(self, tree: Tree, degree: int, time: float) -> Discretisation:
        """With the conditions' places as they are until the next stop."""
        return Discretisation.of(self.task.formulation, tree, degree, (time + self.stop_after(time)) / 2)

    def field(self, slabs: Sequence[Slab], breaks: Sequence[float]) -> CellField:
        formulation = self.task.formulation
        if not slabs:
            empty = self.discretised(self.first, degree_for(formulation, 1.0), self.moving.start)
            slabs = [empty.slab(np.zeros((1, empty.space.size)))]
            breaks = [self.moving.start, self.moving.end]
        rising = slice(None, None, self.moving.direction)
        ends = np.array(breaks[: len(slabs) + 1])[rising]
        return CellField(tuple(slabs[rising]), formulation.axes, formulation.layout.regions, formulation.time, ends)


@dataclass(frozen=True, eq=False)
class Marched:
    """All of a pass that a checkpoint holds."""

    allowance: Allowance
    breaks: tuple[float, ...]  # the slabs' ends so far, from the start
    length: float  # of the next slab, without its sign
    extent: Extent
    sudden_at: float | None = None  # the last time at which the state did not meet the boundary conditions
    slabs: tuple[Slab, ...] = ()
    reference_slabs: tuple[Slab, ...] = ()  # fewer, if the reference solution failed
    totals: Totals = Totals()  # noqa: RUF009 (it is frozen)
    peaks: tuple[Floats, ...] = ()  # the extent's, after each slab
    error: float | None = None  # once the pass is finished and judged

    @property
    def time(self) -> float:
        return self.breaks[-1]


@dataclass(frozen=True, eq=False)
class Progress:
    marched: Marched
    track: Track
    reference: Track | None  # None before the first slab, and after it has failed
    transfer: Transfer | None = None  # from the track's space to the reference's
    errors: Floats | None = None  # each cell's in the last slab, over the allowance
    seconds: float = 0.0  # that the last slab took


def set_out(course: Course, allowance: Allowance) -> Progress:
    """Refine until the initial conditions are resolved."""
    formulation = course.task.formulation
    tree = course.first
    while True:
        discretisation = course.discretised(tree, degree_for(formulation, allowance.tol * 4), course.moving.start)
        _require_room(discretisation)
        fit, track = _at_start(course, discretisation, stages_for(formulation, allowance.tol * 4))
        if not formulation.axes:
            break
        errors = local_errors(fit.equations.discretisation, fit.rows) / allowance.tol
        tree = _refined(fit, errors, unseen_cells(fit.equations, fit.vectors))
        if len(tree.axis) == len(discretisation.mesh.tree.axis):
            break
    span = course.moving.end - course.moving.start
    stages = Stages(track.scheme, course.moving.start, CONTROL.shortest * span, track.state)
    if is_ill_posed(discretisation, Equations(discretisation, stages).slopes(track.predicted(span)), span):
        raise Halt(diagnosis.backward_diffusion())
    extent = Extent.at_start(discretisation, track.state[0])
    return Progress(Marched(allowance, (course.moving.start,), CONTROL.first * course.span, extent), track, None)


def taken_up(course: Course, marched: Marched) -> Progress:
    """From a checkpoint."""
    if not marched.slabs or len(marched.reference_slabs) < len(marched.slabs):
        return set_out(course, marched.allowance)
    tracks = []
    for slabs in marched.slabs, marched.reference_slabs:
        discretisation = course.discretised(slabs[-1].cells.tree, slabs[-1].degree, marched.time)
        field = course.field(slabs, marched.breaks)
        state = [
            discretisation.sampled(field, marched.time, rate) for rate in range(max(discretisation.formulation.rates))
        ]
        tracks.append(Track(discretisation, radau(len(slabs[-1].weights) - 1), np.array(state)))
    return Progress(marched, *tracks)


def _at_start(course: Course, discretisation: Discretisation, stages: int) -> tuple[Fit, Track]:
    found = initial_fit(course.initial, discretisation, course.moving.start, course.task.monitor.pause)
    if found is None:
        raise Unsuited("initial conditions that cannot be solved for the state")
    return found[0], Track(discretisation, radau(stages), found[1])


def _require_room(discretisation: Discretisation) -> None:
    """The reference has about twice the outputs, and both have a few complex factorisations."""
    if bytes_needed(discretisation, copies=20) > in_use().memory:
        raise Halt(diagnosis.OUT_OF_MEMORY)


def _refined(fit: Fit, errors: Floats, unseen: Bools) -> Tree:
    """`errors` are over the allowance."""
    discretisation = fit.equations.discretisation
    squares = np.nan_to_num(errors) ** 2
    if squares.sum() <= 1 and not unseen.any():
        return discretisation.mesh.tree
    marked = dorfler(squares, max(CONTROL.left**2, 0.01 * squares.sum())) & (squares.sum() > 1)
    shares = where_to_cut(
        discretisation, fit.vectors, fit.linearisation.scales, residual_centres(discretisation, fit.rows)
    )
    return refined(discretisation, *with_unseen(marked, shares, unseen))


@dataclass(frozen=True, eq=False)
class _Trial:
    """A slab, with its errors over the allowance."""

    step: Step
    extent: Extent  # with this slab
    allowed: Floats  # each unknown's error
    natural: Floats
    temporal: float
    spatial: Floats  # by cell

    @property
    def negligible(self) -> float:
        """The share of the volume in which a feature in the unknowns may pass unseen."""
        return CONTROL.unseen_volume * min(float(np.min(self.allowed / np.maximum(self.extent.variation, 1e-300))), 1)

    @property
    def local(self) -> float:
        return float(np.hypot(self.temporal, np.linalg.norm(self.spatial)))


def advance(course: Course, progress: Progress) -> Progress:
    """By one slab."""
    monitor = course.task.monitor
    began = monitor.seconds
    marched = progress.marched
    unmerged = _after_stop(course, progress.track, marched)
    track = _merged(course, unmerged, marched, progress.errors)
    on_trial = track is not unmerged  # merged cells are kept only if the slab goes well on them
    failures = 0  # of the reference
    length = marched.length
    stop = course.stop_after(marched.time)
    name = course.task.formulation.problem.coordinates[course.moving.axis]
    while True:
        remaining = abs(stop - marched.time)
        count = math.ceil(remaining / length - 0.05)
        length = remaining / max(count, 1) if count < 12 else length
        end = stop if count <= 1 else marched.time + course.moving.direction * length
        if length < CONTROL.shortest * max(abs(marched.time), CONTROL.shortest * course.span):
            raise Halt(_why_stuck(course, marched, track))
        monitor.tell(stage=f"{name} from {marched.time:.4g} to {end:.4g}")
        if not track.suits(end - marched.time):
            track = replace(track, linearisation=None)
        step = take_step(
            track, marched.time, end - marched.time, CONTROL.newton * _expected(marched, track), monitor.pause
        )
        if step is None and on_trial:
            track, on_trial = unmerged, False
            continue
        if step is None:
            length /= 3
            track = replace(track, linearisation=None)
            continue
        marched = _noting_start(course, marched, track, step)
        trial = _measured(course, marched, step, _leniency(course, marched, end))
        factor = _length_factor(course, trial, length)
        tree = track.discretisation.mesh.tree
        if factor > CONTROL.most_shrinking or np.linalg.norm(trial.spatial) > trial.temporal:
            tree = _refined(step.fit, trial.spatial, unseen_cells(step.fit.equations, step.vectors, trial.negligible))
        if on_trial and _was_merged(unmerged, track, trial.spatial):
            track, on_trial = unmerged, False
            continue
        on_trial = False
        if len(tree.axis) > len(track.discretisation.mesh.tree.axis):
            track = _moved(course, track, tree, marched)
        elif factor >= CONTROL.safety:
            followed = _followed(course, replace(progress, marched=marched), trial, end)
            failures += followed.reference is None and (progress.reference is not None or not marched.slabs)
            if followed.reference or not 0 < failures <= CONTROL.reference_retries:
                break
            factor = 0.5
        else:
            track = replace(track, linearisation=None)
        length *= min(factor, 1.0) if factor < CONTROL.safety else 1.0
    monitor.record_solve(step.vectors.size, step.fit.losses(), step.fit.steps)
    if factor > CONTROL.worthwhile[len(course.task.formulation.axes)] or not course.task.formulation.axes:
        length *= factor
    if count <= 1:  # a slab that was cut short by a stop says little of the next
        length = max(length, marched.length)
    marched = replace(
        followed.marched,
        breaks=(*marched.breaks, end),
        length=length,
        extent=trial.extent,
        slabs=(*marched.slabs, _slab(course, step)),
        peaks=(*marched.peaks, trial.extent.peak),
    )
    monitor.tell()
    seconds = monitor.seconds - began
    marched = _hurried(course, marched, min(seconds, progress.seconds))
    return replace(followed, marched=marched, track=step.advanced(), errors=trial.spatial, seconds=seconds)


def _slab(course: Course, step: Step) -> Slab:
    """Its layer in time runs forward, whichever way the march does."""
    signs = float(course.moving.direction) ** np.arange(len(step.outputs))
    return step.fit.equations.discretisation.slab(signs[:, None] * step.outputs)


def _moved(course: Course, track: Track, tree: Tree, marched: Marched) -> Track:
    """On other cells. At the start, the initial conditions are fitted anew."""
    discretisation = course.discretised(tree, track.discretisation.degree, marched.time)
    _require_room(discretisation)
    if marched.slabs:
        return track.moved_to(discretisation)
    return _at_start(course, discretisation, len(track.scheme.nodes))[1]


def _after_stop(course: Course, track: Track, marched: Marched) -> Track:
    """What came before a stop says nothing of what comes next, and the conditions may have new places."""
    if marched.time not in course.stops:
        return track
    track = replace(track, last=None)
    return _moved(course, track, track.discretisation.mesh.tree, marched) if course.has_changing_places else track


def _merged(course: Course, track: Track, marched: Marched, errors: Floats | None) -> Track:
    """With its idle cells merged, if that is worth a factorisation. `errors` are the last slab's."""
    tree = track.discretisation.mesh.tree
    is_free = not track.suits(course.moving.direction * marched.length)  # it is to be factorised anyway
    if errors is None or not tree.dimension or not (is_free or len(marched.slabs) % CONTROL.merge_every == 0):
        return track
    allowed = _expected(marched, track) * _leniency(course, marched, marched.time)
    fields = list(course.task.formulation.fields)
    coarse = coarsened(track.discretisation, track.state[0], allowed[fields], errors, course.first)
    if len(coarse.axis) < CONTROL.merge_gain[is_free] * len(tree.axis):
        return _moved(course, track, coarse, marched)
    return track


def _was_merged(before: Track, after: Track, errors: Floats) -> bool:
    """Whether the cells that were merged now have too much of the error, which is over its allowance."""
    cells = after.discretisation.mesh.cells
    owners = cells.locate(before.discretisation.mesh.cells.anchors, after.discretisation.formulation.layout.regions)
    return bool(np.linalg.norm(errors[np.bincount(owners, minlength=len(cells)) > 1]) > CONTROL.left)


def _expected(marched: Marched, track: Track) -> Floats:
    """The error allowed in each unknown, as far as it is known before the slab is solved. Where not, infinite."""
    norms = np.hypot(*moments_of(track.discretisation, track.state[:1]))
    sizes = marched.allowance.sizes(marched.extent, norms, 0 * norms[0])
    return marched.allowance.tol * np.where(sizes > 1e-280, sizes, np.inf)


def _leniency(course: Course, marched: Marched, time: float) -> float:
    if marched.sudden_at is None or time == marched.sudden_at:
        return 1.0
    return leniency(abs(time - marched.sudden_at), course.span)


def _noting_start(course: Course, marched: Marched, track: Track, step: Step) -> Marched:
    """At the start or a stop: with the sizes to be hoped for, and whether the state clashes with the boundary."""
    if marched.slabs and marched.time not in course.stops:
        return marched
    discretisation = track.discretisation
    marched = replace(marched, extent=marched.extent.hoping(*moments_of(discretisation, step.vectors)))
    equations = step.fit.equations
    still = Equations(discretisation, replace(equations.stages, length=equations.stages.length * CONTROL.shortest))
    residuals = still.residuals(np.tile(track.state[0], (len(step.vectors), 1)))
    rows = step.fit.linearisation.jacobian.weigh(residuals)
    at_edges = [own * (block.term.kind != "equation") for block, own in zip(discretisation.blocks, rows)]
    moments = step.fit.linearisation.jacobian.moment_parts(at_edges)
    mismatch = np.linalg.norm(local_errors(discretisation, moments)) / MOMENT_WEIGHT
    if discretisation.formulation.axes and mismatch > CONTROL.sudden * marched.allowance.tol:
        return replace(marched, sudden_at=marched.time)
    return marched


def _measured(course: Course, marched: Marched, step: Step, lenient: float) -> _Trial:
    discretisation = step.fit.equations.discretisation
    formulation = discretisation.formulation
    linearisation = step.fit.linearisation
    mean, deviation = moments_of(discretisation, step.vectors)
    extent = marched.extent.including(mean, deviation)
    natural = linearisation.balance.natural(sizes_of(discretisation, step.vectors))
    sizes = marched.allowance.sizes(extent, np.hypot(mean, deviation), natural)
    evolves = np.array(formulation.rates) > 0
    if formulation.axes:  # a pressure answers an error in the velocity the more sharply the shorter the slab is
        sizes = np.where(evolves, sizes, np.maximum(sizes, linearisation.scales))
    allowed = lenient * marched.allowance.tol * sizes
    own = len(formulation.problem.unknowns)
    fields = [k for k in formulation.fields if evolves[k]] or list(formulation.fields)
    spatial = step.spatial * np.max(linearisation.scales[fields] / allowed[fields])
    return _Trial(step, extent, allowed, natural, float(np.max((step.temporal / allowed)[:own])), spatial)


def _length_factor(course: Course, trial: _Trial, length: float) -> float:
    """What to multiply the length by. Below the safety factor, the slab is rejected."""
    equations = trial.step.fit.equations
    stages = len(equations.stages.times)
    factor = CONTROL.safety * max(trial.temporal, 1e-30) ** (-1 / (stages + (trial.temporal < 1)))
    factor = float(np.clip(factor, CONTROL.most_shrinking, CONTROL.most_growth))
    if factor < CONTROL.safety:
        return min(factor, 0.7)
    of_sources, of_unknowns = unseen_in_time(equations, trial.step.vectors)
    can_shrink = length > 100 * CONTROL.shortest * max(abs(equations.stages.time), course.span)
    if can_shrink and (of_sources > 0 or of_unknowns > trial.negligible):
        return 0.4
    if factor * length > CONTROL.finest_for_growth * course.span:
        slopes = equations.slopes(trial.step.vectors, stage=-1)
        still = np.zeros(len(equations.discretisation.formulation.axes))
        rate = growth_rates(equations.discretisation, slopes, still, course.moving.direction).max()
        longest = max(CONTROL.e_folds * stages / max(rate, 1e-300), CONTROL.finest_for_growth * course.span)
        factor = min(factor, max(longest / length, CONTROL.most_shrinking))
        factor = max(factor, CONTROL.safety) if factor > 0.5 else factor
    return factor


def _followed(course: Course, progress: Progress, trial: _Trial, end: float) -> Progress:
    """With the reference taken through the same slab on the same cells, and its distance added to the totals."""
    marched = progress.marched
    reference = progress.reference
    transfer = progress.transfer
    discretisation = trial.step.fit.equations.discretisation
    tree = discretisation.mesh.tree
    if not marched.slabs:
        richer = course.discretised(tree, discretisation.degree + REFERENCE_DEGREES[tree.dimension], marched.time)
        reference = _at_start(course, richer, len(trial.step.vectors) + 1)[1]
    if reference is None:
        return progress
    if marched.slabs and not (transfer and transfer.source is discretisation.space):
        reference = reference.moved_to(course.discretised(tree, reference.discretisation.degree, marched.time))
    if not (transfer and transfer.source is discretisation.space):
        transfer = Transfer(discretisation.space, reference.discretisation.space)
    # Rounding is the same in both, and would never show in their distance. A nudge of its size shows how it grows.
    reference = replace(reference, state=reference.state * (1 + 4 * np.finfo(float).eps))
    outputs = np.vstack([transfer(trial.step.outputs), np.zeros(reference.discretisation.space.size)])
    allowed = CONTROL.newton / 3 * trial.allowed
    step = take_step(reference, marched.time, end - marched.time, allowed, course.task.monitor.pause, outputs)
    if step is None:
        return replace(progress, reference=None)
    own = _measured(course, marched, step, _leniency(course, marched, end))
    length = abs(end - marched.time)
    totals = marched.totals.including(
        reference.discretisation, length, step.outputs, step.outputs - outputs, own.natural, (trial.local, own.local)
    )
    marched = replace(marched, totals=totals, reference_slabs=(*marched.reference_slabs, _slab(course, step)))
    return replace(progress, marched=marched, reference=step.advanced(), transfer=transfer)


def _hurried(course: Course, marched: Marched, seconds: float) -> Marched:
    """With more allowance if, at that cost for a slab, the time limit would come before the end."""
    monitor = course.task.monitor
    needed = seconds * abs(course.moving.end - marched.time) / marched.length
    if monitor.seconds < 0.3 * monitor.limit or needed < monitor.left or marched.allowance.tol > 0.01:
        return marched
    return replace(marched, allowance=replace(marched.allowance, tol=1.5 * marched.allowance.tol))


def _why_stuck(course: Course, marched: Marched, track: Track) -> Diagnosis:
    problem = course.task.formulation.problem
    peaks = np.array([marched.extent.peak, *marched.peaks][bool(marched.peaks) :])[:, : len(problem.unknowns)]
    return (*diagnosis.blow_up(problem, peaks, marched.time), diagnosis.stuck(problem, marched.time))[0]
