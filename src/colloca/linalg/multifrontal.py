"""Cholesky's factorisation of a Hermitian matrix made of dense blocks, by the multifrontal method.

SciPy's sparse solvers work entry by entry, and the wrappers of CHOLMOD need a system library. With a block for each
cell and seam the graph is small, and all the arithmetic is in LAPACK's dense kernels.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import get_blas_funcs

from colloca.arrays import Numbers
from colloca.linalg.damped import add_gram, cholesky
from colloca.linalg.elimination import Elimination, Front


class NotPositiveDefinite(ArithmeticError):
    """In floating point."""


class BlockCholesky:
    """H + ridge·diag(H) = L Lᴴ. `diagonal` holds H's blocks (i, i), and `below` those of the elimination's pairs.

    `pause` is called before each front, and may raise to abandon the work.
    """

    def __init__(
        self,
        elimination: Elimination,
        diagonal: Sequence[Numbers],
        below: Sequence[Numbers],
        ridge: float,
        pause: Callable[[], None],
    ) -> None:
        self.size = sum(elimination.sizes)
        self.dtype = diagonal[0].dtype
        self._rows = elimination.rows
        self._factors: list[tuple[Numbers, Numbers]] = []
        self._trsm, self._trsv = get_blas_funcs(("trsm", "trsv"), dtype=self.dtype)
        updates: dict[int, Numbers] = {}
        for number, front in enumerate(elimination.fronts):
            pause()
            matrix = _FrontMatrix(elimination, front, self.dtype)
            matrix.add_original(diagonal, below, ridge)
            for child in front.children:
                matrix.extend_add(elimination.fronts[child].rim, updates.pop(child))
            lower = matrix.pivot
            if not cholesky(lower):
                raise NotPositiveDefinite
            coupling = matrix.coupling
            if front.rim:
                coupling = self._trsm(1.0, lower, coupling, side=1, lower=True, trans_a=2, overwrite_b=True)
                add_gram(matrix.update, coupling, -1.0)
                updates[number] = matrix.update
            self._factors.append((lower, coupling))

    def solve(self, rhs: Numbers) -> Numbers:
        """H⁻¹b for each row b of `rhs`. If those are short, the rest of b is zero and that of the result left out."""
        x = np.zeros((self.size, len(rhs)), self.dtype)
        x[: rhs.shape[1]] = rhs.T
        columns = x[:, 0] if len(rhs) == 1 else x
        for (pivots, rim), (lower, coupling) in zip(self._rows, self._factors):
            solved = self._triangular(lower, columns[pivots], 0)
            columns[pivots] = solved
            columns[rim] -= coupling @ solved
        for (pivots, rim), (lower, coupling) in zip(self._rows[::-1], self._factors[::-1]):
            known = (coupling.T @ columns[rim].conj()).conj()
            columns[pivots] = self._triangular(lower, columns[pivots] - known, 2)
        return x[: rhs.shape[1]].T

    def _triangular(self, lower: Numbers, rhs: Numbers, transpose: int) -> Numbers:
        """L⁻¹b or, for BLAS's `transpose` of 2, L⁻ᴴb."""
        if rhs.ndim == 1:
            return self._trsv(lower, rhs, lower=True, trans=transpose, overwrite_x=True)
        return self._trsm(1.0, lower, rhs, lower=True, trans_a=transpose)


class _FrontMatrix:
    """The lower triangle of [[pivot, ·], [coupling, update]], in three arrays that LAPACK can overwrite."""

    def __init__(self, elimination: Elimination, front: Front, dtype: np.dtype) -> None:
        self.elimination = elimination
        self.front = front
        blocks = front.pivots + front.rim
        starts = [0, *itertools.accumulate(elimination.sizes[block] for block in blocks)]
        self.start = dict(zip(blocks, starts))
        self.width = starts[len(front.pivots)]
        rim = starts[-1] - self.width
        self.pivot = np.zeros((self.width, self.width), dtype, order="F")
        self.coupling = np.zeros((rim, self.width), dtype, order="F")
        self.update = np.zeros((rim, rim), dtype, order="F")

    def _add(self, top: int, left: int, values: Numbers) -> None:
        """On or below the diagonal. The values lie within one of the three arrays."""
        if top < self.width:
            target = self.pivot
        elif left < self.width:
            target = self.coupling
            top -= self.width
        else:
            target = self.update
            top -= self.width
            left -= self.width
        target[top : top + values.shape[0], left : left + values.shape[1]] += values

    def add_original(self, diagonal: Sequence[Numbers], below: Sequence[Numbers], ridge: float) -> None:
        for block in self.front.pivots:
            left = self.start[block]
            self._add(left, left, diagonal[block])
            for other, pair in self.elimination.links[block]:
                top = self.start.get(other, -1)
                if top > left:
                    self._add(top, left, below[pair] if other > block else below[pair].conj().T)
        own = self.pivot.ravel(order="F")[:: self.width + 1]
        # An output that no row sees at all gets a pivot too, and so a step of zero.
        own += np.where(own == 0, 1.0, ridge * own)

    def extend_add(self, rim: list[int], update: Numbers) -> None:
        """Add a child's update, one run of consecutive blocks at a time."""
        runs: list[list[int]] = []  # where each starts here, and where it starts and ends in the update
        end = 0
        for block in rim:
            start = self.start[block]
            size = self.elimination.sizes[block]
            if runs and start == runs[-1][0] + end - runs[-1][1] and start != self.width:
                runs[-1][2] += size
            else:
                runs.append([start, end, end + size])
            end += size
        for count, (left, first, last) in enumerate(runs):
            strip = update[:, first:last]
            for top, upper, lower in runs[count:]:
                self._add(top, left, strip[upper:lower])
