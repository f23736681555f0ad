"""The eigenvalues of largest modulus of a linear operator T, by a block Krylov method with thick restarts.

Vectors are rows. The basis grows by the residuals Tx - θx of the Ritz pairs that have not converged, so a good start
costs little, and an eigenvalue is found as often as it is repeated, up to the size of the starting block.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Numbers

_ITERATIONS = 40
_EXPLORING = 5  # iterations in which the explorers' images join the basis, whatever has converged
_DEPENDENT = 1e-7  # a unit vector of which less is left outside the basis adds nothing to it
_BASIS_PER_PAIR = 8  # beyond this many vectors for each pair, the basis is cut to the best


@dataclass(frozen=True, eq=False)
class RitzPairs:
    """By falling modulus."""

    values: Numbers  # θ
    vectors: Numbers  # x, of length 1
    images: Numbers  # Tx
    residuals: Floats  # ‖Tx - θx‖/|θ|


def dominant_pairs(
    operator: Callable[[Numbers], Numbers], start: Numbers, explorers: Numbers, targets: Callable[[Numbers], Floats]
) -> RitzPairs:
    """As many pairs as `start` has rows. `targets` gives the residual that each of some Ritz values must reach.

    `explorers` are random vectors, whose Krylov spaces bring in any eigenvector that a converged start lacks.
    """
    basis = images = start[:0]
    block = start
    for iteration in range(_ITERATIONS):
        block = _orthonormal(block, basis)
        explorers = _orthonormal(explorers if iteration < _EXPLORING else start[:0], np.vstack([basis, block]))
        if not len(block) + len(explorers):
            break
        added = np.vstack([block, explorers])
        basis = np.vstack([basis, added])
        images = np.vstack([images, operator(added)])
        explorers = images[len(images) - len(explorers) :]
        values, mixing = np.linalg.eig(basis.conj() @ images.T)
        order = np.argsort(-np.abs(values), kind="stable")
        values, mixing = values[order[: len(start)]], mixing.T[order]
        vectors, mapped = (_combined(mixing[: len(start)], each) for each in (basis, images))
        remainders = mapped - values[:, None] * vectors
        residuals = np.linalg.norm(remainders, axis=1) / np.maximum(np.abs(values), 1e-300)
        block = _in_field_of(basis, remainders[residuals > targets(values)])
        if len(basis) > _BASIS_PER_PAIR * (len(start) + len(explorers)):
            kept = _orthonormal(_in_field_of(basis, mixing[: 3 * len(start)]), mixing[:0].real)
            basis, images = kept @ basis, kept @ images
    return RitzPairs(values, vectors, mapped, residuals)


def _combined(mixing: Numbers, vectors: Numbers) -> Numbers:
    """The product, without a complex copy of real vectors."""
    if np.iscomplexobj(vectors) or not np.iscomplexobj(mixing):
        return mixing @ vectors
    return mixing.real @ vectors + 1j * (mixing.imag @ vectors)


def _in_field_of(basis: Numbers, vectors: Numbers) -> Numbers:
    """For a real basis, real vectors with the same span."""
    return vectors if np.iscomplexobj(basis) else np.vstack([vectors.real, vectors.imag[vectors.imag.any(axis=1)]])


def _orthonormal(block: Numbers, basis: Numbers) -> Numbers:
    """A basis of what the block adds to an orthonormal basis. The second pass removes the rounding of the first."""
    block = block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-300)
    for _ in range(2):
        if not len(block):
            break
        block = block - (block @ basis.conj().T) @ basis
        squares, directions = np.linalg.eigh(block @ block.conj().T)
        new = squares > _DEPENDENT**2
        block = (directions[:, new] / np.sqrt(squares[new])).conj().T @ block
    return block
