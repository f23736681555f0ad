"""Marking cells, and splitting them."""

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Discretisation
from colloca.geometry.tree import Tree

# An axis is halved if that would remove at least this share of what halving the best one would.
_ANISOTROPY = 0.3
_CUT_ASPECT = 1.9  # a cut cell is not halved along an axis that is this much shorter than its longest
_FINEST = 1e-10  # of the domain's width or of the distance from 0, below which points have too few digits


def dorfler(indicators: Floats, left: float) -> Bools:
    """The fewest cells outside which the indicators sum to no more than `left`, and any that equal the last."""
    ordered = np.sort(indicators)
    kept = np.searchsorted(np.cumsum(ordered), left, "right")
    return indicators >= 0.99 * ordered[min(kept, len(ordered) - 1)]


def split_axes(discretisation: Discretisation, vectors: Floats, scales: Floats) -> Bools:
    """For each cell, the axes across which its solution has its finest detail.

    Halving an axis divides the weight of an output of degree k along it by 2ᵏ.
    """
    space = discretisation.space
    indices = space.network.indices
    highest = indices.sum(axis=1) >= discretisation.degree - 1
    weights = space.split(vectors)[0][..., highest] / scales[list(discretisation.formulation.fields), None]
    gains = np.sum(weights**2, axis=(0, 2)) @ (indices[highest] / discretisation.degree) ** 2
    along = gains >= _ANISOTROPY**2 * gains.max(axis=1, keepdims=True)
    relative = space.mesh.widths / discretisation.formulation.units
    longest = relative * _CUT_ASPECT > relative.max(axis=1, keepdims=True)
    return np.where(space.mesh.cut[:, None], longest, along)


def refined(discretisation: Discretisation, marked: Bools, along: Bools) -> Tree:
    """The tree with the marked cells' leaves halved along their axes, as far as the coordinates' digits allow."""
    mesh = discretisation.mesh
    tree = mesh.tree
    by_node = np.zeros(tree.low.shape, bool)
    np.logical_or.at(by_node, mesh.cells.leaf[marked], along[marked])
    reach = np.maximum(tree.high[0] - tree.low[0], np.maximum(np.abs(tree.low), np.abs(tree.high)))
    by_node &= tree.high - tree.low > np.maximum(_FINEST * reach, 100 * discretisation.formulation.layout.margin)
    leaves = np.flatnonzero(by_node.any(axis=1))
    return tree.halved(leaves, by_node[leaves])
