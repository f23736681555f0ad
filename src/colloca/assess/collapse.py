"""Collapse: the conditions' information never reached part of the domain, where the network settled for a constant.

A constant solves many equations exactly, so the loss there is tiny however wrong the answer is.
"""

import numpy as np

from colloca.arrays import Array
from colloca.assess.diagnosis import Diagnosis
from colloca.discretise.system import System
from colloca.networks.taylor import plan_for
from colloca.networks.trial import Field
from colloca.problem.evolution import evolution

_SLICES = 40
_FLAT = 0.15  # of the steepest slopes


def collapse(system: System, field: Field) -> tuple[Diagnosis, ...]:
    """For a solution that is already known to be untrustworthy."""
    problem, box = system.problem, system.box
    points = system.interior.sample(8000, np.random.default_rng(0))
    plan = plan_for(map(tuple, np.eye(len(box.low), dtype=int).tolist()), len(box.low))
    slopes = np.linalg.norm(field.jets(points, plan)[1:] * (np.array(plan[1:]) @ box.width)[:, None, None], axis=0)
    squares = np.sum(system.blocks[0].values(field, points) ** 2, axis=0)
    moving = evolution(problem)
    for name, slope in zip(problem.unknowns, slopes.T):
        flat = slope < _FLAT * np.quantile(slope, 0.98)
        if moving:
            elapsed = (points[:, moving.axis] - moving.start) / (moving.end - moving.start)
            since = _flat_since(flat, elapsed)
            flat, time = elapsed > since, problem.coordinates[moving.axis]
            where = f"after {time} ≈ {moving.start + since * (moving.end - moving.start):.2g}"
            source, remedies = "initial", "marching, curriculum, causal or msffn"
        else:
            where = f"around {problem.spell(np.median(points[flat], axis=0))}" if flat.any() else ""
            source, remedies = "boundary", "curriculum, msffn or r3"
        # The mark of it: the equations hold far better where nothing happens than where the signal is lost.
        if 0.3 < flat.mean() < 1 and squares[flat].mean() < 0.2 * squares[~flat].mean():
            message = (
                f"{name} is nearly constant {where}: the {source} conditions did not reach there, and a constant "
                f"keeps the residual small. Use the default method, auto, or try {remedies}."
            )
            return (Diagnosis("collapse", message),)
    return ()


def _flat_since(flat: Array, elapsed: Array) -> float:
    """The share of time after which every slice is almost wholly flat."""
    slices = np.minimum((_SLICES * elapsed).astype(int), _SLICES - 1)
    lively = np.flatnonzero(np.bincount(slices, flat, _SLICES) < 0.9 * np.bincount(slices, minlength=_SLICES))
    return (lively.max(initial=-1) + 1) / _SLICES
