"""The symbolic factorisation of a matrix of dense blocks: which are eliminated together, and in which order."""

import functools
import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints

# A front joins its parent's if that has at most this many times its rim, or if both are small. Some zeros are then
# stored, and fewer updates are copied.
_AMALGAMATION = 1.2
_SMALL = 100  # rows, below which a front costs more in Python than in arithmetic
_DISSECTED_FROM = 1e7  # operations for each block, from which a better order pays for its search
_UNDISSECTED = 40  # blocks, among which minimum degree does as well
_PLANES = np.linspace(0.3, 0.7, 11)  # the quantiles at which a plane is tried


class Front(NamedTuple):
    pivots: list[int]  # the blocks that it eliminates
    rim: list[int]  # those that it updates, in the order of their own elimination
    children: tuple[int, ...]  # the earlier fronts whose updates it takes


@dataclass(frozen=True, eq=False)
class Elimination:
    sizes: list[int]  # of the diagonal blocks
    pairs: Ints  # (i, j) with i > j, for each block below the diagonal
    fronts: tuple[Front, ...]

    @classmethod
    def of(cls, sizes: list[int], pairs: Ints, places: Floats) -> "Elimination":
        """By minimum degree or, where that leaves much work and nested dissection leaves less, by that.

        `places` are the blocks' positions in space.
        """
        greedy = cls(sizes, pairs, _fronts(sizes, *_minimum_degree(sizes, pairs, [0] * len(sizes))))
        if greedy.operations < _DISSECTED_FROM * len(sizes):
            return greedy
        stages = _dissection(np.array(sizes), pairs, places)
        dissected = cls(sizes, pairs, _fronts(sizes, *_minimum_degree(sizes, pairs, stages.tolist())))
        return min(greedy, dissected, key=lambda each: each.operations)

    @functools.cached_property
    def rows(self) -> list[tuple[Ints, Ints]]:
        """For each front, the matrix's rows in its pivots and in its rim."""
        ends = np.cumsum(self.sizes).tolist()
        ranges = [np.arange(end - size, end) for end, size in zip(ends, self.sizes)]

        def rows_of(blocks: list[int]) -> Ints:
            return np.concatenate([ranges[block] for block in blocks]) if blocks else np.arange(0)

        return [(rows_of(front.pivots), rows_of(front.rim)) for front in self.fronts]

    @functools.cached_property
    def links(self) -> list[list[tuple[int, int]]]:
        """For each block, its neighbours, each with the number of their pair."""
        links: list[list[tuple[int, int]]] = [[] for _ in self.sizes]
        for number, (i, j) in enumerate(self.pairs.tolist()):
            links[i].append((j, number))
            links[j].append((i, number))
        return links

    @property
    def _shapes(self) -> Floats:
        return np.array([(len(pivots), len(rim)) for pivots, rim in self.rows], float).T

    @property
    def entries(self) -> float:
        """The numbers held at the peak: the matrix, its factor, and the largest front with its children's updates."""
        k, r = self._shapes
        sizes = np.array(self.sizes, float)
        return float(sizes @ sizes + sizes[self.pairs].prod(axis=1).sum() + k @ (k + r) + 2 * np.max(k + r) ** 2)

    @property
    def operations(self) -> float:
        """k³/3 + k²r + kr² for each front of k pivots and a rim of r."""
        k, r = self._shapes
        return float(np.sum(k**3 / 3 + k**2 * r + k * r**2))


def _dissection(sizes: Ints, pairs: Ints, places: Floats) -> Ints:
    """Each block's stage: the separator of the whole has the highest, then those of its halves, and so on."""
    stages = np.full(len(sizes), -len(sizes))
    pending = [(np.arange(len(sizes)), pairs, 0)]
    while pending:
        blocks, inner, stage = pending.pop()
        if len(blocks) < _UNDISSECTED or not len(inner):
            continue
        sides = _bisected(sizes, blocks, inner, places)
        stages[blocks[sides[blocks] == 0]] = stage
        for side in (-1, 1):
            if 0 < np.sum(sides == side) < len(blocks):
                pending.append((np.flatnonzero(sides == side), inner[(sides[inner] == side).all(axis=1)], stage - 1))
    return stages


def _bisected(sizes: Ints, blocks: Ints, pairs: Ints, places: Floats) -> Ints:
    """-1 and 1 for the blocks on the two sides of the best plane, and 0 for its separator and for all others."""
    best = np.zeros(len(sizes), int)
    least = np.inf
    smaller_first = np.where((sizes[pairs[:, 0]] <= sizes[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    alike = sizes[pairs[:, 0]] == sizes[pairs[:, 1]]
    for along in places.T:
        for cut in np.unique(np.quantile(along[blocks], _PLANES, method="lower")):
            for taken in (-1, 1):
                sides = np.zeros(len(sizes), int)
                sides[blocks] = np.where(along[blocks] <= cut, -1, 1)
                crossing = sides[pairs[:, 0]] != sides[pairs[:, 1]]
                ends = smaller_first[crossing]
                # Of each pair that the plane parts, the smaller block joins the separator, or else the one on one side.
                separator = np.unique(np.where(alike[crossing] & (sides[ends[:, 0]] != taken), ends[:, 1], ends[:, 0]))
                sides[separator] = 0
                halves = sizes[sides < 0].sum() * float(sizes[sides > 0].sum())
                if halves and sizes[separator].sum() / halves < least:
                    least = sizes[separator].sum() / halves
                    best = sides
    return best


def _minimum_degree(sizes: list[int], pairs: Ints, stages: list[int]) -> tuple[list[int], list[set[int]]]:
    """Within each stage, eliminate next the block whose neighbours have the fewest rows.

    Returns the order, and each block's neighbours when its turn came.
    """
    neighbours: list[set[int]] = [set() for _ in sizes]
    for i, j in pairs.tolist():
        neighbours[i].add(j)
        neighbours[j].add(i)
    size_of = sizes.__getitem__
    degrees = [sum(map(size_of, near)) for near in neighbours]
    queue = [(stages[block], degree, block) for block, degree in enumerate(degrees)]
    heapq.heapify(queue)
    order: list[int] = []
    while queue:
        _, degree, block = heapq.heappop(queue)
        if degree != degrees[block]:
            continue
        degrees[block] = -1
        order.append(block)
        for other in neighbours[block]:
            gained = neighbours[block] - neighbours[other]
            gained.remove(other)
            neighbours[other] |= gained
            neighbours[other].remove(block)
            degrees[other] += sum(map(size_of, gained)) - sizes[block]
            heapq.heappush(queue, (stages[other], degrees[other], other))
    return order, neighbours


def _fronts(sizes: list[int], order: list[int], rims: list[set[int]]) -> tuple[Front, ...]:
    """Merge chains of the elimination tree, and list the fronts with each subtree together, so few updates wait."""
    position = {block: place for place, block in enumerate(order)}
    pivots = {block: [block] for block in order}
    widths = list(sizes)
    rim_widths = [sum(sizes[other] for other in rim) for rim in rims]
    children: dict[int, list[int]] = {block: [] for block in order}
    roots = []
    for block in order:
        for child in sorted(children[block], key=lambda each: -rim_widths[each]):
            own = widths[block] + rim_widths[block]
            if own <= _AMALGAMATION * rim_widths[child] or own + widths[child] <= _SMALL:
                pivots[block] = pivots.pop(child) + pivots[block]
                widths[block] += widths[child]
                children[block].remove(child)
                children[block] += children.pop(child)
        if rims[block]:
            children[min(rims[block], key=position.__getitem__)].append(block)
        else:
            roots.append(block)
    parents_first = []
    while roots:
        parents_first.append(roots.pop())
        roots += children[parents_first[-1]]
    sequence = parents_first[::-1]
    number = {block: place for place, block in enumerate(sequence)}
    final = {block: place for place, block in enumerate(each for top in sequence for each in pivots[top])}
    return tuple(
        Front(pivots[top], sorted(rims[top], key=final.__getitem__), tuple(number[child] for child in children[top]))
        for top in sequence
    )
