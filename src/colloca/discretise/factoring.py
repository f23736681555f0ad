"""The normal equations of a Jacobian, block by block, and their factorisation.

A seam's rows are a + b, from the cells on its two sides, and ‖a + b‖² is the least of 2‖a - m‖² + 2‖b + m‖² over a
trace m. Where a seam has far fewer rows than a cell has weights, its trace joins the unknowns. The cells are then
eliminated first, and what fills in is several times smaller: static condensation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Ints, Numbers
from colloca.discretise.collocation import Discretisation
from colloca.discretise.jacobian import Jacobian
from colloca.linalg.bordered import Bordered, Factorisation
from colloca.linalg.dense import DenseQR
from colloca.linalg.elimination import Elimination
from colloca.linalg.multifrontal import BlockCholesky, NotPositiveDefinite

# Shares of the diagonal that are added to it, until Cholesky's method succeeds. The first is a few roundings. What
# they spoil, the iteration on the true residual wins back.
_RIDGES = (4e-15, 1e-13, 1e-11, 1e-8, 1e-4)
DENSE_SIZE = 3000  # weights, for which a dense QR takes a few seconds
_COLUMNS = 200  # formed at a time


@dataclass(frozen=True, eq=False)
class _Normal:
    """The blocks of J(λ)ᴴJ(λ) without the border, as they are summed."""

    shift: complex
    diagonal: list[Numbers]
    below: list[Numbers]

    @classmethod
    def empty(cls, discretisation: Discretisation, shift: complex) -> "_Normal":
        elimination = discretisation.elimination
        cells = len(discretisation.mesh.cells)
        size = discretisation.space.cell_size
        identities = {each: 4 * np.eye(each) for each in set(elimination.sizes[cells:])}
        own = np.zeros((cells, size, size), complex if shift.imag else float)
        traces = [identities[each] for each in elimination.sizes[cells:]]
        return cls(shift, [*own, *traces], [np.zeros(())] * len(elimination.pairs))

    def add_own(self, cells: Ints, products: Floats) -> None:
        for cell, block in zip(cells.tolist(), self._shifted(products)):
            self.diagonal[cell] += block

    def add_between(self, links: Ints, sides: Ints, products: Floats) -> None:
        for link, (behind, ahead), block in zip(links.tolist(), sides.tolist(), self._shifted(products)):
            self.below[link] = self.below[link] + (block if behind > ahead else block.conj().T)

    def add_traces(self, links: Ints, rows: Floats) -> None:
        """`rows` are 2a or -2b, with a block of columns for each order in time."""
        size = len(self.diagonal[0])
        shifted = rows[..., :size]
        for rate in range(1, rows.shape[2] // size):
            shifted = shifted + self.shift**rate * rows[..., rate * size : (rate + 1) * size]
        for link, block in zip(links.tolist(), shifted):
            self.below[link] = block

    def _shifted(self, products: Floats) -> Numbers:
        """Σ conj(λ)^q λ^r J_qᵀJ_r, from the products of the rows for all the orders in time."""
        size = len(self.diagonal[0])
        rates = products.shape[1] // size
        if rates == 1:
            return products
        powers = self.shift ** np.arange(rates)
        factors = np.outer(powers.conj(), powers).ravel()
        parts = products.reshape(-1, rates, size, rates, size).transpose(0, 2, 4, 1, 3).reshape(-1, rates**2)
        if not self.shift.imag:
            return (parts @ factors).reshape(-1, size, size)
        return (parts @ factors.view(float).reshape(-1, 2)).view(complex).reshape(-1, size, size)


def bytes_needed(discretisation: Discretisation, copies: int = 1) -> float:
    """For the normal equations and their factor, in that many real copies."""
    return 8.0 * copies * discretisation.elimination.entries


def factorise(jacobian: Jacobian, shifts: Sequence[complex], pause: Callable[[], None]) -> list[Factorisation]:
    """Of J(λ)ᴴJ(λ) for each λ. Raises NotPositiveDefinite where the matrix is not finite."""
    elimination = jacobian.discretisation.elimination
    matrices = _normal_equations(jacobian, shifts, pause)[::-1]
    sparse: list[Factorisation] = [_cholesky(elimination, matrices.pop(), pause) for _ in shifts]
    if not jacobian.discretisation.space.lumped and not any(part.block.term.is_global for part in jacobian.parts):
        return sparse
    columns = _lumped_columns(jacobian)
    rows = _global_rows(jacobian)
    found: list[Factorisation] = []
    for shift, factors in zip(shifts, sparse):
        powers = shift ** np.arange(jacobian.rates)
        shifted = np.einsum("q,r,qrbs->bs", powers.conj(), powers, columns)
        found.append(Bordered(factors, shifted, np.tensordot(powers, rows, 1)))
    return found


def factorise_precisely(jacobian: Jacobian) -> Factorisation:
    """A steady Jacobian as one dense matrix, by QR. It is for up to DENSE_SIZE weights."""
    size = jacobian.discretisation.space.size
    columns = []
    for start in range(0, size, _COLUMNS):
        rows = jacobian.times(np.eye(min(_COLUMNS, size - start), size, start)[None])
        columns.append(np.hstack([own.swapaxes(0, 1).reshape(own.shape[1], -1) for own in rows]))
    matrix = np.vstack(columns)
    if not np.isfinite(matrix.sum()):
        raise NotPositiveDefinite
    return DenseQR(matrix)


def _normal_equations(jacobian: Jacobian, shifts: Sequence[complex], pause: Callable[[], None]) -> list[_Normal]:
    discretisation = jacobian.discretisation
    elimination = discretisation.elimination
    count = len(elimination.sizes)
    keys = elimination.pairs @ [count, 1]
    matrices = [_Normal.empty(discretisation, shift) for shift in shifts]
    for part in jacobian.parts:
        for groups, rows in () if part.block.term.is_global else part.chunks():
            pause()
            cells = part.block.site.cells[groups]
            traces = discretisation.traces[groups] if len(rows) == 2 else None
            condensed = traces is not None and traces[0] >= 0  # alike for a chunk, whose groups are of one size
            for side, own in rows.items():
                products = own.swapaxes(1, 2) @ own
                for matrix in matrices:
                    matrix.add_own(cells[:, side], 2 * products if condensed else products)
            if traces is not None and condensed:
                for side, own in rows.items():
                    links = np.searchsorted(keys, traces * count + cells[:, side])
                    scaled = (-2 if side else 2) * own
                    for matrix in matrices:
                        matrix.add_traces(links, scaled)
            elif traces is not None:
                links = np.searchsorted(keys, cells.max(axis=1) * count + cells.min(axis=1))
                products = rows[0].swapaxes(1, 2) @ rows[1]
                for matrix in matrices:
                    matrix.add_between(links, cells, products)
    return matrices


def _cholesky(elimination: Elimination, matrix: _Normal, pause: Callable[[], None]) -> BlockCholesky:
    for ridge in _RIDGES if np.isfinite(sum(block.trace() for block in matrix.diagonal)) else ():
        try:
            return BlockCholesky(elimination, matrix.diagonal, matrix.below, ridge, pause)
        except NotPositiveDefinite:
            continue
    raise NotPositiveDefinite


def _lumped_columns(jacobian: Jacobian) -> Floats:
    """J_qᵀ J_r e over the local rows, for each lumped unknown's unit vector e. Shaped (q, r, lumped, size)."""
    space = jacobian.discretisation.space
    columns = np.zeros((jacobian.rates, jacobian.rates, space.lumped, space.size))
    if not space.lumped or all(part.block.term.is_global for part in jacobian.parts):
        return columns
    for rate in range(jacobian.rates):
        units = np.zeros(columns.shape[1:])
        units[rate, :, space.size - space.lumped :] = np.eye(space.lumped)
        rows = jacobian.times(units)
        local = [None if part.block.term.is_global else own for part, own in zip(jacobian.parts, rows)]
        columns[:, rate] = jacobian.transposed(local)
    return columns


def _global_rows(jacobian: Jacobian) -> Floats:
    """Shaped (rates, rows, size)."""
    size = jacobian.discretisation.space.size
    found = [np.empty((jacobian.rates, 0, size))]
    for part in jacobian.parts:
        if part.block.term.is_global:
            count = len(part.factors)
            found.append(np.zeros((jacobian.rates, count, size)))
            part.add_transposed(np.eye(count)[:, :, None], found[-1])
    return np.concatenate(found, axis=1)
