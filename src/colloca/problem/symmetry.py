"""Which components of a vector coordinate a problem tells apart. Its solution is symmetric in the rest."""

from collections.abc import Iterable, Sequence

import numpy as np

from colloca.language.nodes import Coordinate, Expr, Jet, Normal, find
from colloca.language.vectors import EachJet, Unit
from colloca.problem.regions import Constraint


def singled_axes(axes: range, constraints: Sequence[Constraint], guesses: Iterable[Expr]) -> tuple[int, ...]:
    """Those of `axes` that an expression names, that a derivative is taken along, or that a place fixes."""
    patches = [patch for constraint in constraints for patch in constraint.patches]
    residuals = [residual for constraint in constraints for residual in constraint.residuals]
    expressions = [*residuals, *(patch.test for patch in patches), *guesses]
    found = set()
    for node in find((Coordinate, Normal, Unit, Jet), *expressions):
        if isinstance(node, Jet):
            orders = node.base.orders if isinstance(node, EachJet) else node.orders
            found.update(np.flatnonzero(orders).tolist())
        elif type(node) in (Coordinate, Normal, Unit):  # their subclasses stand for all the components at once
            found.add(node.axis)
    for patch in patches:
        is_off_diagonal = np.ptp(np.array(patch.box.low)[axes]) > 0
        if is_off_diagonal or patch.face:
            found.update(np.flatnonzero(patch.box.width == 0).tolist())
    return tuple(axis for axis in axes if axis in found)
