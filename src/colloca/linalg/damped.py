"""min |J d + r|² + damping² |d|², by Cholesky when speed matters and by QR when accuracy does."""

import copy
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack

from colloca.arrays import Array, Numbers, Rng
from colloca.linalg.machine import in_use

_MODES = 12
# OpenBLAS's threaded dsyrk, which dpotrf calls too, overruns its buffer on very wide matrices: with two threads it
# crashes at 29,000 columns. Wider matrices than this are taken in tiles.
_TILE = 8192


class Equations(Protocol):
    """A Jacobian J, ready for a step's several dampings and right sides."""

    def factor(self, damping: float) -> bool:
        """Whether the damped matrix is positive definite in floating point."""

    def solve(self, residual: Array) -> Array:
        """The step d."""

    def times(self, step: Array) -> Array:
        """J d."""


def _tiles(size: int) -> list[slice]:
    return [slice(start, min(start + _TILE, size)) for start in range(0, size, _TILE)]


def add_gram(gram: Numbers, columns: Numbers, factor: float = 1.0) -> None:
    """Add factor·AAᴴ to the lower triangle of `gram`, where A is `columns`. Complex ones are in Fortran's order."""
    if gram.dtype == complex:
        blas.zherk(factor, columns, 1.0, gram, lower=True, overwrite_c=True)
        return
    if len(gram) <= _TILE and gram.flags.f_contiguous:
        transposed = not columns.flags.f_contiguous
        given = columns.T if transposed else columns
        blas.dsyrk(factor, given, 1.0, gram, trans=transposed, lower=True, overwrite_c=True)
        return
    tiles = _tiles(len(gram))
    for place, across in enumerate(tiles):
        gram[across, across] += blas.dsyrk(factor, columns[across], lower=True)
        for down in tiles[place + 1 :]:
            gram[down, across] += blas.dgemm(factor, columns[down], columns[across], trans_b=True)


def cholesky(matrix: Numbers) -> bool:
    """Overwrite the lower triangle with L, where LLᴴ is the matrix. False if that is not positive definite."""
    if matrix.dtype == complex:
        return not lapack.zpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]
    if len(matrix) <= _TILE and matrix.flags.f_contiguous:
        return not lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]
    for tile in _tiles(len(matrix)):
        matrix[tile, tile], failed = lapack.dpotrf(matrix[tile, tile], lower=True, clean=False)
        if failed:
            return False
        rest = slice(tile.stop, None)
        if tile.stop < len(matrix):
            matrix[rest, tile] = blas.dtrsm(1.0, matrix[tile, tile], matrix[rest, tile], side=1, lower=1, trans_a=1)
            add_gram(matrix[rest, rest], matrix[rest, tile], -1.0)
    return True


class _Gram:
    gram: Array

    def factor(self, damping: float) -> bool:
        self.lower = self.gram.copy(order="F")
        self.lower[np.diag_indices_from(self.lower)] += damping**2
        return cholesky(self.lower)

    def _inverse(self, vector: Array) -> Array:
        return blas.dtrsv(self.lower, blas.dtrsv(self.lower, vector, lower=True), lower=True, trans=True)


class NormalEquations(_Gram):
    """By the smaller of JᵀJ and JJᵀ."""

    def __init__(self, jacobian: Array) -> None:
        self.jacobian = jacobian
        self.dual = jacobian.shape[0] < jacobian.shape[1]
        self.gram = np.zeros((min(jacobian.shape),) * 2, order="F")
        add_gram(self.gram, jacobian if self.dual else jacobian.T)

    def solve(self, residual: Array) -> Array:
        if self.dual:
            return -self._inverse(residual) @ self.jacobian
        return -self._inverse(residual @ self.jacobian)

    def times(self, step: Array) -> Array:
        return self.jacobian @ step


class ChunkedEquations(_Gram):
    """For a J that is too large to keep. Each call of `chunks` makes it anew, as some rows' numbers and those rows."""

    def __init__(self, chunks: Callable[[], Iterator[tuple[Array, Array]]], shape: tuple[int, int]) -> None:
        self.chunks, self.count, self.gram = chunks, shape[0], np.zeros((shape[1],) * 2, order="F")
        for _, rows in chunks():
            add_gram(self.gram, rows.T)

    def solve(self, residual: Array) -> Array:
        return -self._inverse(sum(residual[numbers] @ rows for numbers, rows in self.chunks()))

    def times(self, step: Array) -> Array:
        change = np.empty(self.count)
        for numbers, rows in self.chunks():
            change[numbers] = rows @ step
        return change


def column_norms(jacobian: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->j", jacobian, jacobian))
    # The floor keeps a column that the points barely see from being blown up into one that matters.
    return np.maximum(norms, 1e-3 * np.median(norms) or 1.0)


def orthogonal(jacobian: Array, damping: float) -> "Orthogonal":
    """On the machine in use."""
    devices = in_use().devices
    return devices.orthogonal(jacobian, damping) if devices else Orthogonal(jacobian, damping)


class Orthogonal:
    """A QR factorisation with unit columns. It resolves singular values that squaring them would lose."""

    def __init__(self, jacobian: Array, damping: float) -> None:
        self.rows, size = jacobian.shape
        self.norms = column_norms(jacobian)
        stacked = np.zeros((max(self.rows, size), size), order="F")
        for start in range(0, self.rows, 256):  # transposing in strips stays in the cache
            strip = jacobian[start : start + 256]
            stacked[start : start + len(strip)] = strip / self.norms
        block = min(max(64, size // 12), 256, size)  # a matrix beyond the cache is better read in fewer, wider passes
        self.first, self.first_t, _ = lapack.dgeqrt(block, stacked, overwrite_a=True)
        self._damp(damping)

    def damped(self, damping: float) -> "Orthogonal":
        """The same matrix with another damping, at a fraction of the cost."""
        other = copy.copy(self)
        other._damp(damping)
        return other

    def _damp(self, damping: float) -> None:
        size = len(self.norms)
        ridge = np.diag(np.full(size, damping)).T
        self.upper, self.second, self.second_t, _ = lapack.dtpqrt(
            size, min(32, size), self.first[:size], ridge, overwrite_b=True
        )

    def solve(self, residual: Array) -> tuple[Array, float]:
        """The step, and the norm of the residual that it would leave."""
        size = len(self.norms)
        padded = np.zeros((len(self.first), 1))
        padded[: self.rows, 0] = residual
        rotated = lapack.dgemqrt(self.first, self.first_t, padded, trans="T")[0]
        reached, damped, _ = lapack.dtpmqrt(
            size, self.second, self.second_t, rotated[:size], np.zeros((size, 1)), trans="T"
        )
        left = float(np.hypot(np.linalg.norm(rotated[size:]), np.linalg.norm(damped)))
        return -blas.dtrsv(self.upper, reached[:, 0]) / self.norms, left

    def whitened(self, rows: Array) -> Array:
        """Rows B with B Bᵀ = rows (JᵀJ)⁻¹ rowsᵀ."""
        return blas.dtrsm(1.0, self.upper, (rows / self.norms).T, trans_a=True).T

    def coloured(self, rows: Array) -> Array:
        """The steps for which the rows of J, rotated, would change by `rows`. After `whitened`, this is (JᵀJ)⁻¹."""
        return blas.dtrsm(1.0, self.upper, rows.T).T / self.norms

    def weakest(self, values: Array, check: Array, rng: Rng) -> Array:
        """The direction d with the largest |values · d| for |check · d| = 1, among those that are weakest here."""
        scaled, start = values / self.norms, rng.standard_normal((len(values), _MODES))
        for _ in range(3):  # subspace iteration
            basis = np.linalg.qr(blas.dtrsm(1.0, self.upper, scaled.T @ start, trans_a=True))[0]
            modes = blas.dtrsm(1.0, self.upper, basis)
            start = np.linalg.qr(scaled @ modes)[0]
        modes /= self.norms[:, None]
        _, gains, rotation = np.linalg.svd(np.nan_to_num(check @ modes), full_matrices=False)
        modes = modes @ rotation.T / np.maximum(gains, 1e-15 * gains[0] + 1e-150)
        return modes @ np.linalg.svd(values @ modes, full_matrices=False)[2][0]
