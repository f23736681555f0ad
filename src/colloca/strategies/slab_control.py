"""A slab's errors against its allowance, and the length that they call for."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats
from colloca.assess.growth import frozen_roots, growth_rates
from colloca.assess.indicators import local_errors
from colloca.assess.unseen import Passing
from colloca.discretise.equations import Equations
from colloca.discretise.jacobian import MOMENT_WEIGHT
from colloca.discretise.magnitudes import moments_of, sizes_of
from colloca.strategies.allowance import Extent, leniency
from colloca.strategies.course import CONTROL, Course, Marched
from colloca.strategies.tracks import Step, Track


@dataclass(frozen=True, eq=False)
class Trial:
    """A slab, with its errors over the allowance."""

    step: Step
    extent: Extent  # with this slab
    allowed: Floats  # each unknown's error
    natural: Floats
    temporal: float
    spatial: Floats  # by cell
    unshown: Floats | float = 0.0  # each unknown's error that the reference shares, so that their distance hides it

    def with_jump(self, defect: Floats) -> "Trial":
        """Where a rate jumps within the slab. Both solutions may place that jump alike, and wrongly."""
        temporal = max(self.temporal, float(np.max(defect / self.allowed)))
        return replace(self, temporal=temporal, unshown=np.maximum(defect, self.step.temporal))

    @property
    def negligible(self) -> float:
        """The share of the volume in which a feature in the unknowns may pass unseen."""
        return CONTROL.unseen_volume * min(float(np.min(self.allowed / np.maximum(self.extent.variation, 1e-300))), 1)

    @property
    def local(self) -> float:
        return float(np.hypot(self.temporal, np.linalg.norm(self.spatial)))


def expected_allowance(marched: Marched, track: Track) -> Floats:
    """The error allowed in each unknown, as far as it is known before the slab is solved. Where not, infinite."""
    norms = np.hypot(*moments_of(track.discretisation, track.state[:1]))
    sizes = marched.allowance.sizes(marched.extent, norms, 0 * norms[0])
    return marched.allowance.tol * np.where(marched.extent.peak > 0, sizes, np.inf)


def leniency_at(course: Course, marched: Marched, time: float) -> float:
    if marched.sudden_at is None or time == marched.sudden_at:
        return 1.0
    return leniency(abs(time - marched.sudden_at), course.span)


def noting_start(course: Course, marched: Marched, track: Track, step: Step) -> Marched:
    """At the start or a stop: with the sizes to be hoped for, and whether the state clashes with the boundary."""
    if marched.slabs and marched.time not in course.stops:
        return marched
    discretisation = track.discretisation
    marched = replace(marched, extent=marched.extent.hoping(*moments_of(discretisation, step.vectors)))
    if not discretisation.formulation.axes:
        return marched
    equations = step.fit.equations
    still = Equations(discretisation, replace(equations.stages, length=equations.stages.length * CONTROL.shortest))
    residuals = still.residuals(np.tile(track.state[0], (len(step.vectors), 1)))
    rows = step.fit.linearisation.jacobian.weigh(residuals)
    at_edges = [own * (block.term.kind != "equation") for block, own in zip(discretisation.blocks, rows)]
    moments = step.fit.linearisation.jacobian.moment_parts(at_edges)
    mismatch = np.linalg.norm(local_errors(discretisation, moments)) / MOMENT_WEIGHT
    if mismatch > CONTROL.sudden * marched.allowance.tol:
        return replace(marched, sudden_at=marched.time)
    return marched


def measured(course: Course, marched: Marched, step: Step, lenient: float) -> Trial:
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
    return Trial(step, extent, allowed, natural, float(np.max((step.temporal / allowed)[:own])), spatial)


def length_factor(course: Course, trial: Trial, between: Passing, length: float) -> float:
    """What to multiply the length by. Below the safety factor, the slab is rejected."""
    equations = trial.step.fit.equations
    stages = len(equations.stages.times)
    factor = CONTROL.safety * max(trial.temporal, 1e-30) ** (-1 / (stages + (trial.temporal < 1)))
    factor = float(np.clip(factor, CONTROL.most_shrinking, CONTROL.most_growth))
    if factor < CONTROL.safety:
        return min(factor, 0.7)
    can_shrink = length > 100 * CONTROL.shortest * max(abs(equations.stages.time), course.span)
    if can_shrink and (between.of_sources or between.of_unknowns > trial.negligible):
        return 0.4
    if factor * length > CONTROL.finest_for_growth * course.span or not course.task.formulation.couples_points:
        longest = _longest_for_growth(course, trial.step)
        factor = min(factor, max(longest / length, CONTROL.most_shrinking))
        factor = max(factor, CONTROL.safety) if factor > 0.5 else factor
    return factor


def _longest_for_growth(course: Course, step: Step) -> float:
    """A slab much longer than 1/|σ| damps a disturbance exp(σt), even one that should grow, and in both solutions."""
    equations = step.fit.equations
    dimension = len(course.task.formulation.axes)
    slopes = equations.slopes(step.vectors, stage=-1)
    roots = course.moving.direction * frozen_roots(equations.discretisation, slopes, np.zeros(dimension))
    reach = CONTROL.e_folds * len(step.vectors)
    finest = CONTROL.finest_for_growth * course.span
    if not course.task.formulation.couples_points:
        grows = roots.real * course.span > 1
        rings = (roots.real * course.span > -1) & (np.abs(roots) * finest < reach)  # and may be pumped
        return float(reach / np.abs(roots[grows | rings]).max(initial=1e-300))
    rate = growth_rates(roots).max(initial=1e-300)
    if course.pattern is not None:
        roots = course.moving.direction * frozen_roots(equations.discretisation, slopes, course.pattern)
        rate = max(rate, np.median(growth_rates(roots)))
    return max(float(reach / rate), finest)  # diffusion may hold a front whose frozen equations would explode
