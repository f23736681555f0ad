"""The start of a march: what the equations allow at all, and the cells that resolve the initial state."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess import diagnosis
from colloca.assess.growth import frozen_roots, is_ill_posed, pattern_waves
from colloca.assess.indicators import local_errors, residual_centres
from colloca.assess.posedness import missing_condition
from colloca.assess.unseen import unseen_cells
from colloca.discretise.collocation import Discretisation
from colloca.discretise.equations import Equations
from colloca.discretise.factoring import bytes_needed
from colloca.discretise.formulation import Unsuited
from colloca.discretise.stages import Stages, radau
from colloca.geometry.tree import Tree
from colloca.linalg.machine import in_use
from colloca.strategies.allowance import Allowance, Extent
from colloca.strategies.course import CONTROL, Course, Halt, Marched, Progress
from colloca.strategies.degrees import degree_for, stages_for
from colloca.strategies.refinement import dorfler, refined, where_to_cut, with_unseen
from colloca.strategies.tracks import Track, initial_fit
from colloca.training.newton import Fit

# Of one factorisation's memory: the reference has about twice the outputs, and both have a few complex ones.
_COPIES = 20


def surveyed(course: Course) -> Course:
    """With first cells that resolve the fastest growing wave. Raises `Halt` if the problem is ill-posed.

    A pattern grows from a seed of any size, which cells that merely fit the state would lose.
    """
    formulation = course.task.formulation
    if not formulation.axes:
        return course
    degree = degree_for(formulation, course.task.tol)
    discretisation = course.discretised(course.first, degree, course.moving.start)
    in_use().require(bytes_needed(discretisation, _COPIES), "the coarsest set of cells", "Simplify the shape")
    track = at_start(course, discretisation, stages_for(formulation, course.task.tol))[1]
    slopes = _slopes_at_start(course, track)
    span = course.moving.end - course.moving.start
    if is_ill_posed(discretisation, slopes, span):
        raise Halt(diagnosis.backward_diffusion())
    if fault := missing_condition(discretisation, track.state, course.moving, course.task.rng):
        raise Halt(fault)
    waves = pattern_waves(discretisation, slopes, span)
    while (coarse := discretisation.mesh.widths * waves > CONTROL.phase * degree).any():
        tree = refined(discretisation, np.asarray(coarse.any(axis=1)), coarse / 2)
        discretisation = course.discretised(tree, degree, course.moving.start)
        require_room(discretisation)
    pattern = waves * (np.arange(len(waves)) == waves.argmax())
    return replace(course, first=discretisation.mesh.tree, pattern=pattern if waves.any() else None)


def _slopes_at_start(course: Course, track: Track) -> list[Floats]:
    span = course.moving.end - course.moving.start
    stages = Stages(track.scheme, course.moving.start, CONTROL.shortest * span, track.state)
    return Equations(track.discretisation, stages).slopes(track.predicted(span))


def set_out(course: Course, allowance: Allowance) -> Progress:
    """Refine until the initial conditions are resolved."""
    formulation = course.task.formulation
    tree = course.first
    while True:
        discretisation = course.discretised(tree, degree_for(formulation, allowance.tol * 4), course.moving.start)
        require_room(discretisation)
        fit, track = at_start(course, discretisation, stages_for(formulation, allowance.tol * 4))
        if not formulation.axes:
            break
        errors = local_errors(fit.equations.discretisation, fit.rows) / allowance.tol
        tree = refined_for(fit, errors, unseen_cells(fit.equations, fit.vectors))
        if len(tree.axis) == len(discretisation.mesh.tree.axis):
            break
    length = CONTROL.first * course.span
    if not formulation.axes:  # a longer slab would step over a transient that is small in all but the rates
        fastest = np.abs(frozen_roots(discretisation, _slopes_at_start(course, track), np.zeros(0))).max()
        length = max(length / max(length * fastest, 1), CONTROL.finest_first * course.span)
    extent = Extent.at_start(discretisation, track.state[0])
    return Progress(Marched(allowance, (course.moving.start,), length, extent), track, None)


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
    track, reference = tracks
    return Progress(marched, track, reference)


def at_start(course: Course, discretisation: Discretisation, stages: int) -> tuple[Fit, Track]:
    found = initial_fit(course.initial, discretisation, course.moving.start, course.task.monitor.pause)
    if found is None:
        raise Unsuited("initial conditions that cannot be solved for the state")
    return found[0], Track(discretisation, radau(stages), found[1])


def require_room(discretisation: Discretisation) -> None:
    if bytes_needed(discretisation, _COPIES) > in_use().memory:
        raise Halt(diagnosis.OUT_OF_MEMORY)


def refined_for(fit: Fit, errors: Floats, unseen: Bools) -> Tree:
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
