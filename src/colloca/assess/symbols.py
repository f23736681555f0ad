"""The equations frozen at a point, as a polynomial in the wave number along one axis."""

import math
from collections.abc import Sequence

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import LUMPED, Discretisation

_SHIFT = 1.37  # over the domain's width: any number that is not a root
_DAMPED = 10.0  # e-folds across the domain, beyond which a wave cannot resonate
_FINEST = 3e4  # radians across the domain. A root that is really infinite comes out of rounding at about 1e5
_RESOLVED = 1.5  # radians across a cell for each degree. Two points a wave would be π


def unresolved_waves(discretisation: Discretisation, slopes: Sequence[Floats]) -> Bools:
    """For each cell and axis, whether the steady equations have free waves that are too short for its network.

    A solution may look smooth without them, and its reference too, while it sits at one of their resonances.
    """
    formulation = discretisation.formulation
    block = discretisation.blocks[0]
    mesh = discretisation.mesh
    flags = np.zeros(mesh.widths.shape, bool)
    fields = len(formulation.fields)
    if block.term.is_global or len(block.term.expressions) != fields:
        return flags
    means = block.site.by_group(slopes[0]) / block.site.sizes
    cells = block.site.cells[:, 0]
    for axis, width in enumerate(formulation.layout.high - formulation.layout.low):
        symbol = np.zeros((max(formulation.orders) + 1, len(cells), fields, fields))
        for slope, mean in zip(block.term.slopes, means):
            side, _, column, derivative = block.slots[slope.jet]
            order = block.site.derivatives[derivative][axis]
            if side != LUMPED and order == sum(block.site.derivatives[derivative]):
                symbol[order, :, slope.row, column] += mean / width**order
        if len(symbol) > 1 and symbol[0].any():
            roots = _roots(symbol)
            waves = np.where((np.abs(roots.real) < _DAMPED) & (np.abs(roots) < _FINEST), np.abs(roots.imag), 0)
            flags[cells, axis] = (
                waves.max(axis=1) * mesh.widths[cells, axis] / width > _RESOLVED * discretisation.degree
            )
    return flags


def _roots(symbol: Floats) -> Floats:
    """The λ for which Σ λᵏAₖ is singular, at each point. They are found as 1/(λ - shift), since the last Aₖ may be."""
    order = len(symbol) - 1
    points, size = symbol.shape[1:3]
    shifted = [
        sum(math.comb(k, j) * _SHIFT ** (k - j) * symbol[k] for k in range(j, order + 1)) for j in range(order + 1)
    ]
    regular = np.isfinite(symbol).all(axis=(0, 2, 3)) & (np.linalg.slogdet(shifted[0])[0] != 0)
    companion = np.tile(np.eye(order * size, k=-size), (points, 1, 1))
    companion[regular, :size] = -np.linalg.solve(shifted[0][regular], np.concatenate(shifted[1:], axis=2)[regular])
    return _SHIFT + 1 / np.linalg.eigvals(np.nan_to_num(companion)).astype(complex)
