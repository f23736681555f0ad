"""The times at which a slab must end."""

import numpy as np

from colloca.language.features import switch_arguments
from colloca.language.nodes import Coordinate, Held, Supplied, find, walk
from colloca.partition.levels import roots_along
from colloca.problem.evolution import Evolution
from colloca.problem.problem import Problem

_APART = 1e-12  # of the range: times nearer to each other are one


def switching_times(problem: Problem, moving: Evolution) -> list[float]:
    """Where a source, a coefficient or a condition has a jump or a kink, in the order of the march, and its end."""
    constraints = (*problem.equations, *problem.conditions)
    written = [part for each in constraints for part in (*each.residuals, *(patch.test for patch in each.patches))]
    low, high = problem.box.ends(moving.axis)
    time = Coordinate.of(moving.axis)
    found = [low, high]
    for argument in switch_arguments(walk(*written)):
        if argument.free_symbols == {time} and not find(Held, argument):
            found += roots_along(argument, moving.axis, low, high)
    for table in find(Supplied, *written):
        for argument, knots in zip(table.args, getattr(table, "knots", ())):
            found += list(knots) if argument == time else []
    times = np.unique(found)
    gap = _APART * (high - low)
    inner = times[(np.diff(times, prepend=-np.inf) > gap) & (times > low + gap) & (times < high - gap)]
    return [*inner[:: moving.direction].tolist(), moving.end]
