"""A binary tree of boxes, each node cut in two along one axis. Its leaves tile the root."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats, Ints

LEAF = -1


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry for each node. Node 0 is the root, and splitting never renumbers a node."""

    low: Floats  # (nodes, axes)
    high: Floats
    axis: Ints  # along which the node is cut, or LEAF
    child: Ints  # the one below the cut; the one above is the next node

    @classmethod
    def root(cls, low: Floats, high: Floats) -> "Tree":
        return cls(np.array([low], float), np.array([high], float), np.array([LEAF]), np.array([0]))

    @property
    def dimension(self) -> int:
        return self.low.shape[1]

    @property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.axis == LEAF)

    @property
    def twigs(self) -> Ints:
        """The nodes whose children are both leaves."""
        inner = np.flatnonzero(self.axis != LEAF)
        first = self.child[inner]
        return inner[(self.axis[first] == LEAF) & (self.axis[first + 1] == LEAF)]

    def split(self, leaves: Ints, axes: Ints, cuts: Floats) -> "Tree":
        """With each of these leaves cut at a value along an axis. The children are appended, pair after pair."""
        pairs = 2 * np.arange(len(leaves))
        low = np.repeat(self.low[leaves], 2, axis=0)
        high = np.repeat(self.high[leaves], 2, axis=0)
        high[pairs, axes] = cuts
        low[pairs + 1, axes] = cuts
        axis = np.concatenate([self.axis, np.full(len(low), LEAF)])
        child = np.concatenate([self.child, np.zeros(len(low), int)])
        axis[leaves] = axes
        child[leaves] = len(self.axis) + pairs
        return Tree(np.vstack([self.low, low]), np.vstack([self.high, high]), axis, child)

    def divided(self, leaves: Ints, shares: Floats) -> "Tree":
        """With each of these leaves cut along every axis at that share of its width. A share of 0 is no cut."""
        tree = self
        for axis in range(self.dimension):
            chosen = shares[:, axis] > 0
            parents = leaves[chosen]
            children = len(tree.axis) + np.arange(2 * len(parents))
            low = tree.low[parents, axis]
            cuts = low + shares[chosen, axis] * (tree.high[parents, axis] - low)
            tree = tree.split(parents, np.full(len(parents), axis), cuts)
            leaves = np.concatenate([leaves[~chosen], children])
            shares = np.vstack([shares[~chosen], np.repeat(shares[chosen], 2, axis=0)])
        return tree

    def merged(self, twigs: Ints) -> "Tree":
        """With these nodes made leaves again. The nodes are renumbered."""
        kept = np.ones(len(self.axis), bool)
        kept[self.child[twigs]] = False
        kept[self.child[twigs] + 1] = False
        axis = self.axis.copy()
        axis[twigs] = LEAF
        renumbered = np.cumsum(kept) - 1
        child = np.where(axis == LEAF, 0, renumbered[self.child])
        return replace(self, low=self.low[kept], high=self.high[kept], axis=axis[kept], child=child[kept])

    def refines(self, other: "Tree") -> bool:
        """Whether it was made from the other by splitting."""
        count = len(other.axis)
        return np.array_equal(self.low[:count], other.low) and np.array_equal(self.high[:count], other.high)

    def locate(self, points: Floats) -> Ints:
        """The leaf of each point. One that lies on a cut belongs above it."""
        nodes = np.zeros(len(points), int)
        descending = np.flatnonzero(self.axis[nodes] != LEAF)
        while descending.size:
            axis = self.axis[nodes[descending]]
            first = self.child[nodes[descending]]
            nodes[descending] = first + (points[descending, axis] >= self.high[first, axis])
            descending = descending[self.axis[nodes[descending]] != LEAF]
        return nodes

    def overlaps(self, low: Floats, high: Floats) -> tuple[Ints, Ints]:
        """Every pair of a box and a leaf that share some of the box's own measure, as two arrays.

        A box may be flat along any axes. If it then lies on a cut, it belongs above it.
        """
        boxes = np.arange(len(low))
        nodes = np.zeros(len(low), int)
        found_boxes = [boxes[:0]]
        found_leaves = [nodes[:0]]
        while boxes.size:
            done = self.axis[nodes] == LEAF
            found_boxes.append(boxes[done])
            found_leaves.append(nodes[done])
            boxes = boxes[~done]
            axis = self.axis[nodes[~done]]
            first = self.child[nodes[~done]]
            cut = self.high[first, axis]
            below = low[boxes, axis] < cut
            above = (high[boxes, axis] > cut) | ~below
            boxes = np.concatenate([boxes[below], boxes[above]])
            nodes = np.concatenate([first[below], first[above] + 1])
        return np.concatenate(found_boxes), np.concatenate(found_leaves)
