"""A tree that was refined for one shape, carried over to a like shape whose flat walls have moved."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Floats
from colloca.geometry.tree import Tree
from colloca.partition.layout import Layout

_ROUNDING = 1e-9  # of the domain


def carried(earlier: Tree, first: Tree, layout: Layout) -> Tree | None:
    """The earlier tree, stretched so that it follows the flats that the first tree of this layout follows.

    Splitting never renumbers, so the earlier tree's oldest planes are those of its own flats. Along each axis they are
    taken in order to the new ones, and the cuts between them move linearly. If the planes do not pair up, or a flat
    then runs through a leaf, the shapes are not alike and the result is None.
    """
    if earlier.refines(first):
        return earlier
    if earlier.dimension != first.dimension:
        return None
    low = np.empty_like(earlier.low)
    high = np.empty_like(earlier.high)
    for axis in range(first.dimension):
        new = np.sort(_planes(first, axis))
        old = np.sort(_planes(earlier, axis)[: len(new)])
        if len(old) != len(new):
            return None
        low[:, axis] = np.interp(earlier.low[:, axis], old, new)
        high[:, axis] = np.interp(earlier.high[:, axis], old, new)
    tree = replace(earlier, low=low, high=high)
    return tree if _follows_flats(tree, layout) else None


def _planes(tree: Tree, axis: int) -> Floats:
    """Where the nodes begin and end along an axis, each place once, in the order in which the cuts were made."""
    ends = np.column_stack([tree.low[:, axis], tree.high[:, axis]]).ravel()
    return ends[np.sort(np.unique(ends, return_index=True)[1])]


def _follows_flats(tree: Tree, layout: Layout) -> bool:
    """Whether no leaf is a mere sliver, and none has a flat running through it."""
    gap = _ROUNDING * (layout.high - layout.low)
    inner_low = tree.low[tree.leaves] + gap
    inner_high = tree.high[tree.leaves] - gap
    flats = zip(layout.flats.low, layout.flats.high, strict=True)
    crossed = any(((low < inner_high) & (high > inner_low)).all(axis=1).any() for low, high in flats)
    return bool((inner_low < inner_high).all()) and not crossed
