"""Normal equations with a dense border: a few columns and rows that touch every cell.

The least-squares matrix is [[A, B], [C, E]], where A is sparse. Forming CᴴC would fill it, so the global rows' residual
y joins the unknowns, and the border is eliminated by its Schur complement:

    | AᴴA  AᴴB  Cᴴ | |u|   |g|
    | BᴴA  BᴴB  Eᴴ | |b| = |h|
    | C    E    -I | |y|   |0|
"""

from typing import Protocol

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from colloca.arrays import Numbers


class Factorisation(Protocol):
    def solve(self, rhs: Numbers) -> Numbers:
        """(JᴴJ)⁻¹b for each row b of `rhs`."""


class Bordered:
    def __init__(self, sparse: Factorisation, columns: Numbers, rows: Numbers) -> None:
        """`sparse` is of AᴴA. `columns` has a row [AᴴB; BᴴB] for each of B's columns, and `rows` is [C, E]."""
        self.sparse = sparse
        self.size = columns.shape[1] - len(columns)
        self.lumped = len(columns)
        self.border = np.vstack([columns[:, : self.size], rows[:, : self.size].conj()])
        self.responses = sparse.solve(self.border)
        ends = rows[:, self.size :]
        corner = np.block([[columns[:, self.size :].T, ends.conj().T], [ends, -np.eye(len(rows))]])
        schur = corner - self.border.conj() @ self.responses.T
        # The unknowns of the border may be in any units.
        seen = np.abs(corner.diagonal()[: self.lumped]) + np.sum(np.abs(ends) ** 2, axis=0)
        self.units = np.concatenate([1 / np.sqrt(np.where(seen > 0, seen, 1.0)), np.ones(len(rows))])
        schur *= np.outer(self.units, self.units)
        schur[np.diag_indices(self.lumped)] += np.where(seen > 0, np.finfo(float).eps, 1.0)
        self.schur = lu_factor(schur, check_finite=False)

    def solve(self, rhs: Numbers) -> Numbers:
        free = self.sparse.solve(rhs[:, : self.size])
        left = -free @ self.border.conj().T
        left[:, : self.lumped] += rhs[:, self.size :]
        border = self.units * lu_solve(self.schur, (left * self.units).T, check_finite=False).T
        return np.hstack([free - border @ self.responses, border[:, : self.lumped]])
