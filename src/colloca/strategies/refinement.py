"""Marking cells, and splitting them."""

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Discretisation
from colloca.geometry.tree import Tree

# An axis is halved if that would remove at least this share of what halving the best one would.
_ANISOTROPY = 0.4
_ASPECT = 2.5  # nor is it halved if it is this much shorter than another that is
_GATHERED = 0.35  # a residual's centroid this far from the middle, of 1, has gathered at one end
_GRADING = 0.25  # the share of the width that is then cut off
_CUT_ASPECT = 1.9  # a cut cell is not halved along an axis that is this much shorter than its longest
_FINEST = 1e-10  # of the domain's width or of the distance from 0, below which points have too few digits


def dorfler(indicators: Floats, left: float) -> Bools:
    """The fewest cells outside which the indicators sum to no more than `left`, and any that equal the last."""
    ordered = np.sort(indicators)
    kept = int(np.searchsorted(np.cumsum(ordered), left, "right"))
    return indicators >= 0.99 * ordered[min(kept, len(ordered) - 1)]


def where_to_cut(discretisation: Discretisation, vectors: Floats, scales: Floats, centres: Floats) -> Floats:
    """For each cell and axis, the share of the width at which to cut, or 0 for no cut.

    Halving an axis divides the weight of an output of degree k along it by 2ᵏ, so the highest outputs show across which
    axes the detail lies. A residual that gathers at one end shows a singularity or a layer there, and the cut is made
    near it: cells that shrink geometrically toward such a place converge fastest.
    """
    space = discretisation.space
    indices = space.network.indices
    highest = indices.sum(axis=1) >= discretisation.degree - 1
    weights = space.split(vectors)[0][..., highest] / scales[list(discretisation.formulation.fields), None]
    gains = np.sqrt(np.sum(weights**2, axis=(0, 2)) @ (indices[highest] / discretisation.degree) ** 2)
    along = gains >= _ANISOTROPY * gains.max(axis=1, keepdims=True)
    relative = space.mesh.widths / discretisation.formulation.units
    along &= relative * _ASPECT > np.max(relative * along, axis=1, keepdims=True)
    graded = (np.abs(centres) > _GATHERED) & _at_flats(discretisation, centres > 0)
    shares = np.where(graded, 0.5 + np.sign(centres) * (0.5 - _GRADING), 0.5)
    longest = relative * _CUT_ASPECT > relative.max(axis=1, keepdims=True)
    return np.where(space.mesh.cut[:, None], 0.5 * longest, shares * along)


def _at_flats(discretisation: Discretisation, upper: Bools) -> Bools:
    """Whether that end of each cell is in the plane of a wall or an interface. Elsewhere, halves keep faces whole."""
    layout = discretisation.formulation.layout
    mesh = discretisation.mesh
    ends = np.where(upper, mesh.tree.high[mesh.cells.leaf], mesh.tree.low[mesh.cells.leaf])
    found = np.zeros(ends.shape, bool)
    for axis, periodic in enumerate(discretisation.formulation.periodic):
        walls = [] if periodic else [layout.low[axis], layout.high[axis]]
        found[:, axis] = np.isin(ends[:, axis], [*walls, *layout.flats.low[layout.flats.axis == axis, axis]])
    return found


def with_unseen(marked: Bools, shares: Floats, unseen: Bools) -> tuple[Bools, Floats]:
    """The cells to split and where, once those with something unseen are halved along the axes that hide it."""
    return marked | unseen.any(axis=1), np.where(unseen, 0.5, shares * marked[:, None])


def refined(discretisation: Discretisation, marked: Bools, shares: Floats) -> Tree:
    """The tree with the marked cells' leaves cut, as far as the coordinates' digits allow."""
    mesh = discretisation.mesh
    tree = mesh.tree
    by_node = np.zeros(tree.low.shape)
    by_node[mesh.cells.leaf[marked]] = shares[marked]
    reach = np.maximum(tree.high[0] - tree.low[0], np.maximum(np.abs(tree.low), np.abs(tree.high)))
    by_node *= tree.high - tree.low > np.maximum(_FINEST * reach, 100 * discretisation.formulation.layout.margin)
    leaves = np.flatnonzero(by_node.any(axis=1))
    return tree.divided(leaves, by_node[leaves])
