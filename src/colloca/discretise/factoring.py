"""The factorised normal equations of a Jacobian."""

from collections.abc import Callable, Sequence

import numpy as np

from colloca.arrays import Floats, Numbers
from colloca.discretise.collocation import Discretisation
from colloca.discretise.jacobian import Jacobian
from colloca.linalg.bordered import Bordered, Factorisation
from colloca.linalg.multifrontal import BlockCholesky, Elimination, NotPositiveDefinite

# Shares of the diagonal that are added to it, until Cholesky's method succeeds. The first is a few roundings. What
# they spoil, the iteration on the true residual wins back.
_RIDGES = (4e-15, 1e-13, 1e-11, 1e-8, 1e-4)


def bytes_needed(discretisation: Discretisation, copies: int = 1) -> float:
    """For the normal equations and their factor, in that many real copies."""
    elimination = discretisation.elimination
    size = discretisation.space.cell_size
    matrix = (len(discretisation.mesh.cells) + len(elimination.pairs)) * size**2
    return 8.0 * copies * (matrix + elimination.entries(size))


def factorise(jacobian: Jacobian, shifts: Sequence[complex], pause: Callable[[], None]) -> list[Factorisation]:
    """Of J(λ)ᴴJ(λ) for each λ. Raises NotPositiveDefinite where the matrix is not finite."""
    elimination = jacobian.discretisation.elimination
    matrices = jacobian.gram(shifts, pause)[::-1]
    sparse: list[Factorisation] = [_cholesky(elimination, *matrices.pop(), pause) for _ in shifts]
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


def _cholesky(elimination: Elimination, diagonal: Numbers, below: Numbers, pause: Callable[[], None]) -> BlockCholesky:
    for ridge in _RIDGES if np.isfinite(diagonal.sum()) else ():
        try:
            return BlockCholesky(elimination, diagonal, below, ridge, pause)
        except NotPositiveDefinite:
            continue
    raise NotPositiveDefinite


def _lumped_columns(jacobian: Jacobian) -> Floats:
    """J_qᵀ J_r e over the local rows, for each lumped unknown's unit vector e. Shaped (q, r, lumped, size)."""
    space = jacobian.discretisation.space
    columns = np.zeros((jacobian.rates, jacobian.rates, space.lumped, space.size))
    for rate in range(jacobian.rates if space.lumped else 0):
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
