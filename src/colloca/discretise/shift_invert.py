"""The shift-and-invert operator of an eigenproblem on cells, with the coordinates in which it acts.

For A(σ + μ) = Σ μʲAⱼ and a length s in z, T maps (v₁, …, v_d) to (-A₀⁺ Σ sʲAⱼvⱼ, v₁, …, v_{d-1}). A mode u gives it the
eigenvalue s/μ, with vⱼ = (μ/s)ʲ⁻¹u. So the eigenvalues nearest the shift σ become the largest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Ints, Numbers
from colloca.discretise.collocation import Discretisation
from colloca.discretise.eigenproblem import Eigenproblem, Normalisation
from colloca.discretise.equations import Linearisation
from colloca.discretise.factoring import factorise
from colloca.discretise.formulation import Unsuited
from colloca.discretise.jacobian import Jacobian, Rows
from colloca.discretise.magnitudes import Balance
from colloca.discretise.responses import responses
from colloca.discretise.stages import Stages

_SAME_NORM = 1e-6  # between the residuals of u and of iu


@dataclass(frozen=True, eq=False)
class Packing:
    """Between vectors and the numbers of a mode: without the eigenvalue, complex if it is, and of length its RMS."""

    size: int
    places: Ints  # in a vector: one row, or those of the real and of the imaginary parts
    metric: Floats

    @classmethod
    def of(cls, eigenproblem: Eigenproblem, discretisation: Discretisation, scales: Floats) -> "Packing":
        formulation, space = eigenproblem.formulation, discretisation.space
        weights, lumped = space.split(np.arange(space.size))
        by_field = np.outer(np.sqrt(space.shares), 1 / scales[list(formulation.fields)])
        metric = space.joined(by_field[:, :, None] + 0.0 * weights, 1 / scales[list(formulation.lumped)])
        held = lumped[~np.isin(formulation.lumped, formulation.problem.inferred)]
        scope = formulation.problem.scope
        is_complex = [scope.owners[k] in scope.complex for k in formulation.fields]
        if not scope.complex:
            places = np.concatenate([weights.ravel(), held])[None]
        elif all(is_complex) and not len(held):
            places = np.array([weights[:, 0::2].ravel(), weights[:, 1::2].ravel()])
        else:
            raise Unsuited("modes with both real and complex unknowns")
        return cls(space.size, places, metric[places[0]])

    def packed(self, vectors: Floats) -> Numbers:
        parts = vectors[:, self.places] * self.metric
        return parts[:, 0] if len(self.places) == 1 else parts[:, 0] + 1j * parts[:, 1]

    def unpacked(self, modes: Numbers) -> Floats:
        vectors = np.zeros((len(modes), self.size))
        for places, part in zip(self.places, (modes.real, modes.imag)):
            vectors[:, places] = part / self.metric
        return vectors


class ShiftInvert:
    def __init__(
        self,
        eigenproblem: Eigenproblem,
        discretisation: Discretisation,
        shift: complex,
        length: float,
        sizes: Floats,
        pause: Callable[[], None],
    ) -> None:
        """`sizes` are those of the unknowns in a mode, as far as they are known."""
        self.shift = shift
        self.length = length
        self.degree = eigenproblem.degree
        self._blocks = discretisation.blocks
        self._pause = pause
        slopes, *self._higher = (eigenproblem.slopes(discretisation, shift, j) for j in range(self.degree + 1))
        balance = _balance(discretisation, slopes)
        scales = balance.scales(sizes)
        if eigenproblem.formulation.problem.scope.complex:
            parts = np.reshape(eigenproblem.formulation.fields[: discretisation.space.fields // 2 * 2], (-1, 2))
            scales[parts] = scales[parts].max(axis=1, keepdims=True)
        self.packing = Packing.of(eigenproblem, discretisation, scales)
        jacobian = Jacobian.of(discretisation, slopes, scales, 0.0)
        self._check_linear(jacobian)
        self.linearisation = Linearisation(
            jacobian, factorise(jacobian, [0.0], pause), Stages.steady(), scales, balance
        )

    def _check_linear(self, jacobian: Jacobian) -> None:
        if len(self.packing.places) == 2:
            mode = np.exp(1j * np.arange(len(self.packing.metric)) ** 2.0)
            rows = jacobian.times(self.packing.unpacked(np.array([mode, 1j * mode]))[None])
            plain, turned = np.sum([np.sum(own**2, axis=(0, 2)) for own in rows], axis=0)
            if abs(plain - turned) > _SAME_NORM * plain:
                raise Unsuited("complex modes whose equations change with their phase")

    def __call__(self, stacked: Numbers) -> Numbers:
        modes = self.packing.packed(responses(self.linearisation, self.sources(stacked), self._pause)[0])
        return np.hstack([modes, stacked[:, : stacked.shape[1] - modes.shape[1]]])

    def sources(self, stacked: Numbers) -> Rows:
        """Σ sʲAⱼvⱼ, weighted."""
        parts = [self.packing.unpacked(part)[None] * self.length**j for j, part in enumerate(self.split(stacked), 1)]
        changes = [
            sum(block.change(slopes[place], part) for slopes, part in zip(self._higher, parts) if slopes[place].any())
            + np.zeros((len(block.term.expressions), len(stacked), len(block.site)))
            for place, block in enumerate(self._blocks)
        ]
        return self.linearisation.jacobian.weigh(changes)

    def split(self, stacked: Numbers) -> list[Numbers]:
        return np.hsplit(stacked, self.degree)


def _balance(discretisation: Discretisation, slopes: list[Floats]) -> Balance:
    return Balance(discretisation, np.zeros((1, discretisation.space.size)), slopes, 0.0)


def spectral_length(eigenproblem: Eigenproblem, discretisation: Discretisation) -> float:
    """The z at which its highest power matches the other terms, for a mode that varies across the whole domain."""
    without, highest = (
        _balance(discretisation, eigenproblem.slopes(discretisation, 0.0, order)).terms.sum(axis=1)
        for order in (0, eigenproblem.degree)
    )
    both = (without > 0) & (highest > 0)
    return float(np.min(without[both] / highest[both])) ** (1 / eigenproblem.degree) if both.any() else 1.0


def sizing_factor(normalisation: Normalisation, packing: Packing, mode: Numbers, eigenvalue: Floats) -> complex:
    """The c for which c·mode meets the normalising conditions; NaN if there is none. `eigenvalue` is a vector.

    A condition usually goes as a power of c, and then three values of it give c. Otherwise that starts a search.
    """

    def residuals(factor: complex) -> Floats:
        return normalisation.residuals(packing.unpacked(factor * mode[None])[0] + eigenvalue)

    rest = residuals(0.0)
    target = np.linalg.norm(rest)
    size = 1.0
    for _ in range(2):  # the first pass may lose the mode in the rounding of the target
        once, twice = (np.linalg.norm(residuals(each * size) - rest) for each in (1, 2))
        size *= (target / once) ** (1 / np.log2(twice / once)) if twice > once > 0 else 1e12
    for factor in (size, -size):
        if np.linalg.norm(residuals(factor)) <= 1e-12 * target:
            return factor
    from scipy.optimize import least_squares

    for first in (1.0, -1.0) if np.isfinite(residuals(size)).all() else ():
        start = [first, 0.1] if np.iscomplexobj(mode) else [first]
        found = least_squares(lambda c: residuals(size * complex(*c)) / target, start, xtol=1e-14, gtol=1e-14)
        if np.linalg.norm(found.fun) < 1e-9:
            return size * (complex(*found.x) if len(start) == 2 else found.x[0])
    return np.nan
