"""The normal equations' factor from a QR factorisation of J itself, which keeps the digits that squaring loses."""

import numpy as np
from scipy.linalg import blas, lapack

from colloca.arrays import Floats

_RIDGE = 1e-15  # on unit columns, so that R can be inverted whatever J is
_BLOCK = 32


class DenseQR:
    """R is the triangular factor of [J D⁻¹; ridge·I], where D holds J's column norms. Then JᵀJ = D RᵀR D."""

    def __init__(self, columns: Floats) -> None:
        """`columns` is Jᵀ, and is overwritten."""
        size = len(columns)
        norms = np.linalg.norm(columns, axis=1)
        self.norms = np.where(norms > 0, norms, 1.0)
        columns /= self.norms[:, None]
        ridge = np.diag(np.where(norms > 0, _RIDGE, 1.0)).T
        self.upper = lapack.dtpqrt(0, min(_BLOCK, size), ridge, columns.T, overwrite_a=True, overwrite_b=True)[0]

    def solve(self, rhs: Floats) -> Floats:
        """D⁻¹R⁻¹R⁻ᵀD⁻¹b for each row b of `rhs`."""
        half = blas.dtrsm(1.0, self.upper, (rhs / self.norms).T, trans_a=True)
        return blas.dtrsm(1.0, self.upper, half).T / self.norms
