"""The axis-aligned planes at which a problem's conditions and data begin, end or have a kink."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints
from colloca.geometry.box import Box
from colloca.language.nodes import Expr, Supplied, find
from colloca.partition.levels import roots_along, smooth_levels, table_knots
from colloca.problem.division import switches
from colloca.problem.interfaces import axes_of
from colloca.problem.patches import Bounding, Patch
from colloca.problem.problem import Problem


class Flats(NamedTuple):
    """Flat pieces: the axis that each lies across, and its corners, which agree along that axis."""

    axis: Ints
    low: Floats
    high: Floats


def data_planes(problem: Problem, axes: tuple[int, ...]) -> list[tuple[int, Box]]:
    """Each plane's axis, and the part of it that matters, in all the problem's coordinates."""
    found = []
    for condition in problem.conditions:
        for patch in () if condition.is_global else condition.patches:
            # A place on a face changes along a line, which is drawn out into the domain.
            box = patch.bounds
            for axis in np.flatnonzero(box.width == 0).tolist():
                box = box.between(axis, *problem.box.ends(axis))
            levels = _levels(patch, condition.residuals, problem.domain.axes)
            found += [(axis, box.at(axis, value)) for axis, value in levels if axis in axes]
    residuals = [part for each in (*problem.equations, *problem.conditions) for part in each.residuals]
    for table in find(Supplied, *residuals):
        found += [(axis, problem.box.at(axis, knot)) for axis, knot in table_knots(table) if axis in axes]
    return list(dict.fromkeys(found))


def _levels(patch: Patch, residuals: Sequence[Expr], drawn_in: tuple[int, ...]) -> list[tuple[int, float]]:
    """The axes and values at which a place lies, begins or ends, or at which its data switch."""
    bounds = patch.bounds
    found = [(axis, low) for axis, low in enumerate(patch.box.low) if low == patch.box.high[axis]]
    if isinstance(patch, Bounding) and patch.outline.surface.names and not patch.outline.surface.bounds.width.all():
        found += [(axis, end) for axis in drawn_in for end in bounds.ends(axis)]  # a flat group of a mesh
    for level in smooth_levels([patch.test, *switches(residuals, kinks=True)]):
        if len(own := axes_of(level)) == 1 and bounds.width[axis := own.pop()]:
            found += [(axis, root) for root in roots_along(level, axis, *bounds.ends(axis))]
    nodes = find(Supplied, patch.test, *residuals)
    shapes = [getattr(node, key) for node in nodes for key in ("shape", "outline_of") if hasattr(node, key)]
    for leaf in (leaf for shape in shapes for leaf in shape.leaves if all(each.flat for each in leaf.surfaces)):
        ends = [(axis, end) for column, axis in enumerate(drawn_in) for end in leaf.bounds.ends(column)]
        found += [(axis, end) for axis, end in ends if bounds.low[axis] < end < bounds.high[axis]]
    return found
