"""Whether an evolving problem has all the boundary conditions that it needs.

Where one is missing, least squares still finds a solution, the smoothest, and so does the reference. But a step of
backward Euler then has a free mode. That mode is as thin as the step is short, so the step is given the length at
which the terms in time balance those in space across the whole domain.
"""

import numpy as np

from colloca.arrays import Floats, Rng
from colloca.assess import diagnosis
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.growth import frozen_roots
from colloca.assess.stability import stability
from colloca.discretise.collocation import Discretisation, whole_coordinates
from colloca.discretise.equations import Equations
from colloca.discretise.stages import Stages, backward_euler
from colloca.linalg.multifrontal import NotPositiveDefinite
from colloca.networks.trial import values
from colloca.problem.evolution import Evolution

_FREE = 1e5  # a stability constant beyond this, where that of a well-posed step is near 1
_POINTS = 5000  # at which a free mode is looked at
_WAVE = 1.37  # across the domain; not a number at which an equation would resonate


def missing_condition(discretisation: Discretisation, state: Floats, moving: Evolution, rng: Rng) -> Diagnosis | None:
    formulation = discretisation.formulation
    if formulation.periodic.all():
        return None
    span = moving.end - moving.start
    slopes = Equations(discretisation, Stages(backward_euler(), moving.start, span, state)).slopes(state[:1])
    wave = _WAVE / (formulation.layout.high - formulation.layout.low)
    at_rest, waving = (np.sort(np.abs(frozen_roots(discretisation, slopes, each))) for each in (0 * wave, wave))
    rate = max(float(np.median(waving.max(axis=1))), 1e-300)
    if np.median(np.abs(waving - at_rest).max(axis=1)) < 1e-3 * rate or rate * abs(span) < 1e-9:
        return None  # space plays no part, or no smooth mode would show it
    equations = Equations(discretisation, Stages(backward_euler(), moving.start, moving.direction / rate, state))
    try:
        linearisation = equations.linearise(state[:1], equations.residuals(state[:1]), lambda: None)
    except NotPositiveDefinite:
        return None
    found = stability(linearisation, rng)
    return free_mode(discretisation, found.mode, linearisation.scales, moving.start) if found.constant > _FREE else None


def free_mode(
    discretisation: Discretisation, mode: Floats, scales: Floats, time: float = 0.0, unsolvable: bool = False
) -> Diagnosis:
    """The diagnosis for a vector that costs no residual."""
    formulation = discretisation.formulation
    points = whole_coordinates(formulation, discretisation.space.inside.points.points, time)
    points = points[:: len(points) // _POINTS + 1]
    change = values(discretisation.field(mode), points)
    return diagnosis.free_mode(formulation.problem, points, change / scales[: change.shape[1]], unsolvable)
