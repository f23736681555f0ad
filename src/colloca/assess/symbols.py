"""The equations frozen at a point, as a polynomial in the wave number along one axis."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from colloca.arrays import Bools, Floats, Numbers, total
from colloca.discretise.collocation import LUMPED, Discretisation

_SHIFT = 1.37  # over the domain's width: any number that is not a root
_DAMPED = 10.0  # e-folds across the domain, beyond which a wave cannot resonate
_FINEST = 3e4  # radians across the domain. A root that is really infinite comes out of rounding at about 1e5
_RESOLVED = 1.5  # radians across a cell for each degree. Two points a wave would be π
_E_FOLDS = 1.0  # across a cell for each degree, up to which its network follows a mode's growth


def unresolved_waves(discretisation: Discretisation, slopes: Sequence[Floats]) -> Bools:
    """For each cell and axis, whether the steady equations have free waves that are too short for its network.

    A solution may look smooth without them, and its reference too, while it sits at one of their resonances.
    """
    site = discretisation.blocks[0].site
    flags = np.zeros(discretisation.mesh.widths.shape, bool)
    for axis, roots, shares in _roots_by_axis(discretisation, site.by_group(slopes[0]) / site.sizes):
        waves = np.where(np.abs(roots.real) < _DAMPED, np.abs(roots.imag), 0)
        flags[site.cells[:, 0], axis] = waves.max(axis=1) * shares > _RESOLVED * discretisation.degree
    return flags


def unresolved_growth(discretisation: Discretisation, slopes: Sequence[Floats]) -> Bools:
    """For each cell and axis, whether a mode grows too fast for its network, toward an end that does not hold it down.

    Each fast mode needs a condition at the end that it grows toward: that is the dichotomy of a well-conditioned
    problem. Without one, a cell that cannot follow the mode drops it, and loses what has dipped and should return.
    """
    formulation = discretisation.formulation
    site = discretisation.blocks[0].site
    flags = np.zeros(discretisation.mesh.widths.shape, bool)
    if len(formulation.axes) > 1 and max(formulation.orders) > 1:  # elliptic, with conditions all round
        return flags
    # At the middle point, since a coefficient such as 1/r has no useful mean beside r = 0.
    for axis, roots, shares in _roots_by_axis(discretisation, slopes[0][:, site.starts[:-1] + site.sizes // 2]):
        for side in () if formulation.periodic[axis] else (-1, 1):
            fast = side * roots.real * shares[:, None] > _E_FOLDS * discretisation.degree
            flags[site.cells[:, 0], axis] |= fast.sum(axis=1) > _conditions_toward(discretisation, axis, side)
    return flags


def _conditions_toward(discretisation: Discretisation, axis: int, side: int) -> int:
    """The rows of the conditions that can hold a mode at that end: all but those on other walls or at the other end."""
    layout = discretisation.formulation.layout
    other_end = layout.low[axis] if side > 0 else layout.high[axis]
    count = 0
    for block in discretisation.blocks:
        term = block.term
        if term.kind in ("boundary", "initial"):
            if term.place.kind == "wall":
                holds = bool((side * block.site.points.normals[:, axis] > 0).any())
            else:
                holds = term.place.fixed.get(layout.axes[axis]) != other_end
            count += holds * len(term.expressions)
    return count


def _roots_by_axis(discretisation: Discretisation, slopes: Floats) -> Iterator[tuple[int, Numbers, Floats]]:
    """Each axis, the λ of each cell's modes e^(λx), and its width. Lengths are over the domain's, and infinite λ are 0.

    `slopes` are the equations', with a column for each cell.
    """
    formulation = discretisation.formulation
    block = discretisation.blocks[0]
    fields = len(formulation.fields)
    if block.term.is_global or len(block.term.expressions) != fields:
        return
    cells = block.site.cells[:, 0]
    for axis, width in enumerate(formulation.layout.high - formulation.layout.low):
        symbol = np.zeros((max(formulation.orders) + 1, len(cells), fields, fields))
        for slope, values in zip(block.term.slopes, slopes):
            side, _, column, derivative = block.slots[slope.jet]
            order = block.site.derivatives[derivative][axis]
            if side != LUMPED and order == sum(block.site.derivatives[derivative]):
                symbol[order, :, slope.row, column] += values / width**order
        if len(symbol) > 1 and symbol[0].any():
            roots = _roots(symbol)
            yield axis, np.where(np.abs(roots) < _FINEST, roots, 0), discretisation.mesh.widths[cells, axis] / width


def _roots(symbol: Floats) -> Numbers:
    """The λ for which Σ λᵏAₖ is singular, at each point. They are found as 1/(λ - shift), since the last Aₖ may be."""
    order = len(symbol) - 1
    points, size = symbol.shape[1:3]
    shifted = [
        total(math.comb(k, j) * _SHIFT ** (k - j) * symbol[k] for k in range(j, order + 1)) for j in range(order + 1)
    ]
    regular = np.isfinite(symbol).all(axis=(0, 2, 3)) & (np.linalg.slogdet(shifted[0])[0] != 0)
    companion = np.tile(np.eye(order * size, k=-size), (points, 1, 1))
    companion[regular, :size] = -np.linalg.solve(shifted[0][regular], np.concatenate(shifted[1:], axis=2)[regular])
    return _SHIFT + 1 / np.linalg.eigvals(np.nan_to_num(companion)).astype(complex)
