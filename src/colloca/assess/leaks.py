"""Parts of a vector coordinate's boundary that need a condition and have none.

In a few dimensions such a gap shows as a free mode. A network that shares its structure across components holds too
few of those, so here the equations' coefficients are read instead.
"""

import numpy as np

from colloca.arrays import Array
from colloca.discretise.system import System
from colloca.networks.taylor import table
from colloca.networks.trial import Trial
from colloca.problem.regions import uncovered


def leak(system: System, trial: Trial) -> tuple[int, Array] | None:
    """An unknown and a point of the boundary at which nothing fixes it, though the equations carry it inwards."""
    problem, formula, rng = system.problem, system.blocks[0].formula, np.random.default_rng(0)
    if not problem.domain.bulk or problem.readings or problem.costs or not formula.jets:
        return None
    orders, time = table(formula.plan), problem.scope.time
    across = orders[:, problem.scope.space_axes]
    for unknown, periodic in enumerate(problem.periodic):
        conditions = [each for each in problem.conditions if unknown in each.unknowns]
        for face in problem.domain.boundary(set(periodic)):
            # Sampling a face that is wholly covered would be a long search for nothing.
            if (left := uncovered(face, conditions)).test == 0 or not (bare := left.within(system.box)):
                continue
            points = bare.sample(200, rng)
            slopes = formula.linearise(trial, formula.site(points, bare))[1][0].cotangents[..., unknown]
            normals = bare.normals(points)[:, problem.scope.space_axes]
            pure = (across.max(axis=1) == orders.sum(axis=1)) * np.ones((len(points), 1))
            diffusion = np.einsum("ern,nr->en", slopes, pure * (normals**2 @ (across == 2).T))
            inward = np.abs(diffusion) > 1e-9 * np.abs(slopes[:, across.max(axis=1) == 2]).sum(axis=1)
            if time is not None and (rate := (orders[:, time] == 1) & (orders.sum(axis=1) == 1)).any():
                speed = np.einsum("ern,nr->en", slopes, pure * (normals @ (across == 1).T)) * slopes[:, rate][:, 0]
                backward = any(
                    each.patches[0].box.low[time] == problem.box.high[time]
                    for each in conditions
                    if each.kind == "initial"
                )
                inward |= (-speed if backward else speed) < -1e-3 * np.abs(speed).max()
            if inward.any():
                return unknown, points[inward.any(axis=0).argmax()]
    return None
