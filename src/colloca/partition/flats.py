"""The axis-aligned planes at which a problem's conditions and data begin, end or have a kink."""

from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints
from colloca.geometry.box import Box
from colloca.language.nodes import Coordinate, Expr, Supplied, find
from colloca.partition.levels import roots_along, smooth_levels
from colloca.problem.division import switches
from colloca.problem.interfaces import axes_of
from colloca.problem.problem import Problem

_MOST_KNOTS = 32  # of a table along one axis. More would make more cells than following the error does


class Flats(NamedTuple):
    """Flat pieces: the axis that each lies across, and its corners, which agree along that axis."""

    axis: Ints
    low: Floats
    high: Floats


def data_planes(problem: Problem, axes: tuple[int, ...]) -> list[tuple[int, Box]]:
    """Each plane's axis, and the part of it that matters, in all the problem's coordinates."""
    found = []
    for condition in problem.conditions:
        for patch in condition.patches:
            box = patch.bounds
            found += [(axis, box) for axis in axes if not patch.box.width[axis]]
            tests = switches([patch.test, *condition.residuals], kinks=True)
            for level in smooth_levels(tests):
                if len(own := axes_of(level)) == 1 and (axis := own.pop()) in axes and box.width[axis]:
                    found += [(axis, box.at(axis, root)) for root in roots_along(level, axis, *box.ends(axis))]
    residuals = [part for each in (*problem.equations, *problem.conditions) for part in each.residuals]
    for table in find(Supplied, *residuals):
        found += [(axis, problem.box.at(axis, knot)) for axis, knot in _knots(table) if axis in axes]
    return list(dict.fromkeys(found))


def _knots(table: Expr) -> list[tuple[int, float]]:
    """A table's `knots` hold, for each of its arguments, the values at which it is not smooth."""
    found = []
    for argument, knots in zip(table.args, getattr(table, "knots", ())):
        if isinstance(argument, Coordinate) and np.size(knots) <= _MOST_KNOTS:
            found += [(argument.axis, float(knot)) for knot in knots]
    return found
