"""One pass through time. Each slab is tried, and shortened or given finer cells until its local error is allowed."""

import math
from dataclasses import replace

import numpy as np

from colloca.arrays import Floats
from colloca.assess import diagnosis
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.unseen import passing, unseen_cells
from colloca.discretise.space import Transfer
from colloca.geometry.tree import Tree
from colloca.networks.cellwise import Slab
from colloca.strategies.coarsening import coarsened
from colloca.strategies.course import CONTROL, Course, Marched, Progress, Stuck
from colloca.strategies.degrees import REFERENCE_DEGREES
from colloca.strategies.outset import at_start, refined_for, require_room
from colloca.strategies.slab_control import (
    Trial,
    expected_allowance,
    length_factor,
    leniency_at,
    measured,
    noting_start,
)
from colloca.strategies.tracks import Step, Track, has_pole_at_start, inner_defect, pole_defect, start_defect, take_step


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
        monitor.pause()
        remaining = abs(stop - marched.time)
        count = math.ceil(remaining / length - 0.05)
        length = remaining / max(count, 1) if count < 12 else length
        end = stop if count <= 1 else marched.time + course.moving.direction * length
        if length < CONTROL.shortest * max(abs(marched.time), CONTROL.shortest * course.span):
            raise Stuck(_why_stuck(course, marched, track))
        monitor.tell(stage=f"{name} from {marched.time:.4g} to {end:.4g}")
        if not track.suits(end - marched.time):
            track = replace(track, linearisation=None)
        step = take_step(
            track, marched.time, end - marched.time, CONTROL.newton * expected_allowance(marched, track), monitor.pause
        )
        if step is None and on_trial:
            track, on_trial = unmerged, False
            continue
        if step is None:
            length /= 3
            track = replace(track, linearisation=None)
            continue
        marched = noting_start(course, marched, track, step)
        trial = measured(course, marched, step, leniency_at(course, marched, end))
        between = passing(step.fit.equations, step.vectors)
        if between.switching > trial.negligible:
            trial = trial.with_jump(start_defect(track, step) + inner_defect(step))
        if not (marched.slabs or course.task.formulation.axes) and has_pole_at_start(step):
            trial = trial.with_jump(pole_defect(step))
        factor = length_factor(course, trial, between, length)
        tree = track.discretisation.mesh.tree
        unseen = between.cells
        if factor > CONTROL.most_shrinking or np.linalg.norm(trial.spatial) > trial.temporal:
            unseen = unseen | unseen_cells(step.fit.equations, step.vectors, trial.negligible)
            tree = refined_for(step.fit, trial.spatial, unseen)
        if on_trial and (unseen.any() or _was_merged(unmerged, track, trial.spatial)):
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
            marched = replace(marched, extent=marched.extent.glimpsing(trial.extent))
        if factor < CONTROL.safety:
            length *= factor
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
    require_room(discretisation)
    if marched.slabs:
        return track.moved_to(discretisation)
    return at_start(course, discretisation, len(track.scheme.nodes))[1]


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
    allowed = expected_allowance(marched, track) * leniency_at(course, marched, marched.time)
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


def _followed(course: Course, progress: Progress, trial: Trial, end: float) -> Progress:
    """With the reference taken through the same slab on the same cells, and its distance added to the totals."""
    marched = progress.marched
    reference = progress.reference
    transfer = progress.transfer
    discretisation = trial.step.fit.equations.discretisation
    tree = discretisation.mesh.tree
    if not marched.slabs:
        richer = course.discretised(tree, discretisation.degree + REFERENCE_DEGREES[tree.dimension], marched.time)
        reference = at_start(course, richer, len(trial.step.vectors) + 1)[1]
    if reference is None:
        return progress
    if not (transfer and transfer.source is discretisation.space):
        if marched.slabs:
            reference = reference.moved_to(course.discretised(tree, reference.discretisation.degree, marched.time))
        transfer = Transfer(discretisation.space, reference.discretisation.space)
    reference = reference.nudged(course.task.rng)
    outputs = np.vstack([transfer(trial.step.outputs), np.zeros(reference.discretisation.space.size)])
    allowed = CONTROL.newton / 3 * trial.allowed
    step = take_step(reference, marched.time, end - marched.time, allowed, course.task.monitor.pause, outputs)
    if step is None:
        return replace(progress, reference=None)
    own = measured(course, marched, step, leniency_at(course, marched, end))
    length = abs(end - marched.time)
    totals = marched.totals.including(
        reference.discretisation, length, step.outputs, step.outputs - outputs, own.natural, (trial.local, own.local)
    )
    totals = replace(totals, unshown=np.hypot(totals.unshown, trial.unshown))
    marched = replace(marched, totals=totals, reference_slabs=(*marched.reference_slabs, _slab(course, step)))
    reference = step.advanced()
    if not discretisation.formulation.couples_points:  # past the next jump, an error that both share may be far larger
        reference = reference.shifted(CONTROL.jump_safety * trial.unshown)
    return replace(progress, marched=marched, reference=reference, transfer=transfer)


def _hurried(course: Course, marched: Marched, seconds: float) -> Marched:
    """With more allowance if, at that cost for a slab, the time limit would come before the end."""
    monitor = course.task.monitor
    needed = seconds * abs(course.moving.end - marched.time) / marched.length
    if monitor.seconds < 0.3 * monitor.limit or needed < monitor.left or marched.allowance.tol > 0.01:
        return marched
    return replace(marched, allowance=replace(marched.allowance, tol=1.5 * marched.allowance.tol))


def _why_stuck(course: Course, marched: Marched, track: Track) -> Diagnosis:
    problem = course.task.formulation.problem
    peaks = np.array(marched.peaks or [marched.extent.peak])[:, : len(problem.unknowns)]
    return (*diagnosis.blow_up(problem, peaks, marched.time), diagnosis.stuck(problem, marched.time))[0]
