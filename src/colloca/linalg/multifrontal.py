"""Cholesky's factorisation of a Hermitian matrix made of dense square blocks, by the multifrontal method.

SciPy's sparse solvers work entry by entry, and the wrappers of CHOLMOD need a system library. With a block for each
pair of neighbouring cells the graph is small, and all the arithmetic is in LAPACK's dense kernels.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from colloca.arrays import Ints, Numbers

# A front joins its parent's if that has at most this many times its rim. Some zeros are then stored, and fewer
# updates are copied.
_AMALGAMATION = 1.25


class NotPositiveDefinite(ArithmeticError):
    """In floating point."""


class Front(NamedTuple):
    pivots: Ints  # the blocks that it eliminates
    rim: Ints  # those that it updates, in the order of their own elimination
    children: tuple[int, ...]  # the earlier fronts whose updates it takes


@dataclass(frozen=True, eq=False)
class Elimination:
    """The symbolic factorisation: which blocks are eliminated together, and in which order."""

    pairs: Ints  # (i, j) with i > j, for each block below the diagonal
    fronts: tuple[Front, ...]

    @classmethod
    def of(cls, count: int, pairs: Ints) -> "Elimination":
        order, rims = _minimum_degree(count, pairs)
        return cls(pairs, _fronts(order, rims))

    def entries(self, block: int) -> float:
        """How many numbers are held at the peak: the factor, and the largest front with its children's updates."""
        factor = sum(len(front.pivots) * (len(front.pivots) + len(front.rim)) for front in self.fronts)
        largest = max(len(front.pivots) + len(front.rim) for front in self.fronts)
        return float(block**2 * (factor + 2 * largest**2))

    def operations(self, block: int) -> float:
        """k³/3 + k²r + kr² for each front of k pivots and a rim of r."""
        k = np.array([len(front.pivots) for front in self.fronts], float)
        r = np.array([len(front.rim) for front in self.fronts], float)
        return float(block**3 * np.sum(k**3 / 3 + k**2 * r + k * r**2))


def _minimum_degree(count: int, pairs: Ints) -> tuple[list[int], list[set[int]]]:
    """Eliminate next the block with the fewest neighbours. Returns the order, and each block's neighbours then."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for i, j in pairs.tolist():
        neighbours[i].add(j)
        neighbours[j].add(i)
    queue = [(len(near), block) for block, near in enumerate(neighbours)]
    heapq.heapify(queue)
    order: list[int] = []
    eliminated = [False] * count
    while queue:
        degree, block = heapq.heappop(queue)
        if eliminated[block] or degree != len(neighbours[block]):
            continue
        eliminated[block] = True
        order.append(block)
        for other in neighbours[block]:
            neighbours[other] |= neighbours[block]
            neighbours[other] -= {other, block}
            heapq.heappush(queue, (len(neighbours[other]), other))
    return order, neighbours


def _fronts(order: list[int], rims: list[set[int]]) -> tuple[Front, ...]:
    """Merge chains of the elimination tree, and list the fronts with each subtree together, so few updates wait."""
    position = {block: place for place, block in enumerate(order)}
    pivots = {block: [block] for block in order}
    children: dict[int, list[int]] = {block: [] for block in order}
    roots = []
    for block in order:
        for child in sorted(children[block], key=lambda each: -len(rims[each])):
            if len(pivots[block]) + len(rims[block]) <= _AMALGAMATION * len(rims[child]) + 1:
                pivots[block] = pivots.pop(child) + pivots[block]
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
        Front(
            np.array(pivots[top]),
            np.array(sorted(rims[top], key=final.__getitem__), int),
            tuple(number[child] for child in children[top]),
        )
        for top in sequence
    )


class BlockCholesky:
    """H + shift·diag(H) = L Lᴴ. `diagonal` holds H's blocks (i, i), and `below` those of the elimination's pairs.

    `pause` is called before each front, and may raise to abandon the work.
    """

    def __init__(
        self, elimination: Elimination, diagonal: Numbers, below: Numbers, shift: float, pause: Callable[[], None]
    ) -> None:
        self.fronts = elimination.fronts
        self.block = diagonal.shape[1]
        self._trsm = get_blas_funcs("trsm", [diagonal])
        self._factors: list[tuple[Numbers, Numbers]] = []
        potrf = get_lapack_funcs("potrf", [diagonal])
        rank_update = get_blas_funcs("herk" if np.iscomplexobj(diagonal) else "syrk", [diagonal])
        links = _links(len(diagonal), elimination.pairs)
        updates: dict[int, Numbers] = {}
        for number, front in enumerate(self.fronts):
            pause()
            matrix = _FrontMatrix(front, self.block, diagonal.dtype)
            matrix.add_original(diagonal, below, links, shift)
            for child in front.children:
                matrix.extend_add(self.fronts[child].rim, updates.pop(child))
            lower, failed = potrf(matrix.pivot, lower=True, overwrite_a=True, clean=False)
            if failed:
                raise NotPositiveDefinite
            coupling = matrix.coupling
            if len(front.rim):
                coupling = self._trsm(1.0, lower, coupling, side=1, lower=True, trans_a=2, overwrite_b=True)
                updates[number] = rank_update(-1.0, coupling, 1.0, matrix.update, lower=True, overwrite_c=True)
            self._factors.append((lower, coupling))

    def solve(self, rhs: Numbers) -> Numbers:
        """H⁻¹b for each row b of `rhs`."""
        columns = len(rhs)
        shape = (-1, self.block, columns)
        x = np.array(rhs.T, self._factors[0][0].dtype, order="C").reshape(shape)
        for front, (lower, coupling) in zip(self.fronts, self._factors):
            solved = self._trsm(1.0, lower, x[front.pivots].reshape(-1, columns), lower=True)
            x[front.pivots] = solved.reshape(shape)
            x[front.rim] -= (coupling @ solved).reshape(shape)
        for front, (lower, coupling) in zip(self.fronts[::-1], self._factors[::-1]):
            known = (coupling.T @ x[front.rim].reshape(-1, columns).conj()).conj()
            left = x[front.pivots].reshape(-1, columns) - known
            x[front.pivots] = self._trsm(1.0, lower, left, lower=True, trans_a=2).reshape(shape)
        return x.reshape(-1, columns).T


def _links(count: int, pairs: Ints) -> list[list[tuple[int, int]]]:
    """For each block, its neighbours, each with the number of their pair."""
    links: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for number, (i, j) in enumerate(pairs.tolist()):
        links[i].append((j, number))
        links[j].append((i, number))
    return links


class _FrontMatrix:
    """The lower triangle of [[pivot, ·], [coupling, update]], in three arrays that LAPACK can overwrite."""

    def __init__(self, front: Front, block: int, dtype: np.dtype) -> None:
        self.front = front
        self.block = block
        self.place = {each: place for place, each in enumerate([*front.pivots.tolist(), *front.rim.tolist()])}
        k = block * len(front.pivots)
        r = block * len(front.rim)
        self.pivot = np.zeros((k, k), dtype, order="F")
        self.coupling = np.zeros((r, k), dtype, order="F")
        self.update = np.zeros((r, r), dtype, order="F")

    def _add(self, row: int, column: int, values: Numbers) -> None:
        """At a place counted in blocks, on or below the diagonal. The values lie within one of the three arrays."""
        pivots = len(self.front.pivots)
        if row < pivots:
            target = self.pivot
        elif column < pivots:
            target = self.coupling
            row -= pivots
        else:
            target = self.update
            row -= pivots
            column -= pivots
        top = row * self.block
        left = column * self.block
        target[top : top + values.shape[0], left : left + values.shape[1]] += values

    def add_original(self, diagonal: Numbers, below: Numbers, links: list[list[tuple[int, int]]], shift: float) -> None:
        for column, block in enumerate(self.front.pivots.tolist()):
            self._add(column, column, diagonal[block])
            for other, pair in links[block]:
                row = self.place.get(other, -1)
                if row > column:
                    self._add(row, column, below[pair] if other > block else below[pair].conj().T)
        own = diagonal[self.front.pivots].diagonal(axis1=1, axis2=2).real
        # An output that no row sees at all gets a pivot too, and so a step of zero.
        self.pivot[np.diag_indices(own.size)] += np.where(own > 0, shift * own, 1.0).ravel()

    def extend_add(self, rim: Ints, update: Numbers) -> None:
        """Add a child's update, one run of consecutive blocks at a time."""
        places = [self.place[block] for block in rim.tolist()]
        first_of_rim = len(self.front.pivots)
        starts = [k for k, at in enumerate(places) if not k or at != places[k - 1] + 1 or at == first_of_rim]
        runs = [
            (places[start], slice(start * self.block, end * self.block))
            for start, end in zip(starts, [*starts[1:], len(places)])
        ]
        for count, (column, columns) in enumerate(runs):
            for row, rows in runs[count:]:
                self._add(row, column, update[rows, columns])
