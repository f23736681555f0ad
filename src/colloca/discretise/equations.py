"""The discrete equations of one steady solve or one slab, and their linearisation."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import Discretisation, Known
from colloca.discretise.factoring import factorise, factorise_precisely
from colloca.discretise.jacobian import Jacobian, Rows
from colloca.discretise.magnitudes import Balance, sizes_of
from colloca.discretise.stages import Stages
from colloca.linalg.bordered import Factorisation


@dataclass(frozen=True, eq=False)
class Linearisation:
    jacobian: Jacobian
    factors: Sequence[Factorisation]  # for each of the stages' shifts
    stages: Stages
    scales: Floats  # of the unknowns
    balance: Balance

    @functools.cached_property
    def metric(self) -> Floats:
        """The factors on a vector after which its length is the RMS of the unknowns over their scales."""
        discretisation = self.jacobian.discretisation
        formulation, space = discretisation.formulation, discretisation.space
        by_field = np.outer(np.sqrt(space.shares), 1 / self.scales[list(formulation.fields)])
        weights = np.repeat(by_field[:, :, None], space.network.size, axis=2)
        return space.joined(weights, 1 / self.scales[list(formulation.lumped)])

    def step(self, rows: Rows) -> Floats:
        """The Gauss–Newton step -J⁺r, for each stage. When steady, for each of any number of residuals."""
        gradients = self.jacobian.transposed(rows)
        if not len(self.stages.start):
            return -self.factors[0].solve(gradients[0])
        scheme = self.stages.scheme
        modes = []
        for shift, row, factors in zip(self.stages.shifts, scheme.to_modes, self.factors):
            mixing = np.outer(np.conj(shift) ** np.arange(len(gradients)), row).ravel()
            flat = gradients.reshape(len(mixing), -1)
            gradient = mixing.real @ flat + 1j * (mixing.imag @ flat) if shift.imag else mixing.real @ flat
            modes.append(factors.solve(gradient[None])[0])
        return -(scheme.from_modes @ np.array(modes)).real


@dataclass(frozen=True, eq=False)
class Equations:
    """With `strength` s below 1 they are s·F(x) + (1 - s)·(F(x₀) + F′(x₀)(x - x₀)), where x₀ is `base`."""

    discretisation: Discretisation
    stages: Stages
    strength: float = 1.0
    base: Floats | None = None
    precise: bool = False  # whether steady equations are too ill-conditioned for their normal form

    @property
    def linear(self) -> bool:
        return self.discretisation.formulation.linear or self.strength == 0

    @functools.cached_property
    def _given(self) -> list[Known]:
        return [block.given(self.stages.times) for block in self.discretisation.blocks]

    @functools.cached_property
    def _tangent(self) -> tuple[list[Floats], list[Floats]]:
        """F(x₀) and its slopes."""
        assert self.base is not None
        whole = Equations(self.discretisation, self.stages)
        return whole.residuals(self.base), whole.slopes(self.base)

    def residuals(self, vectors: Floats) -> list[Floats]:
        """Unweighted, for each block."""
        rates = self.stages.rates(vectors)
        blocks = self.discretisation.blocks
        found = [
            block.evaluate(block.term.expressions, given, block.jets(rates), len(vectors))
            for block, given in zip(blocks, self._given)
        ]
        if self.strength == 1 or self.base is None:
            return found
        for block, residual, value, slopes in zip(blocks, found, *self._tangent):
            if not block.term.linear:
                tangent = value + block.change(slopes, (vectors - self.base)[None])
                residual += (1 - self.strength) * (tangent - residual)
        return found

    def slopes(self, vectors: Floats, stage: int | None = None) -> list[Floats]:
        """For each block, by default at the middle stage."""
        chosen = [(len(vectors) - 1) // 2 if stage is None else stage]
        rates = self.stages.rates(vectors)[:, chosen]
        found = [
            block.slopes(block.given(self.stages.times[chosen]), block.jets(rates))
            for block in self.discretisation.blocks
        ]
        if self.strength == 1:
            return found
        return [self.strength * own + (1 - self.strength) * base for own, base in zip(found, self._tangent[1])]

    def linearise(self, vectors: Floats, residuals: Sequence[Floats], pause: Callable[[], None]) -> Linearisation:
        """`residuals` are those of the vectors. They size the unknowns that have no size yet."""
        slopes = self.slopes(vectors)
        rate = self.stages.typical_rate
        balance = Balance(self.discretisation, vectors, slopes, rate)
        scales = balance.scales(sizes_of(self.discretisation, vectors), residuals)
        jacobian = Jacobian.of(self.discretisation, slopes, scales, rate)
        factors = [factorise_precisely(jacobian)] if self.precise else factorise(jacobian, self.stages.shifts, pause)
        return Linearisation(jacobian, factors, self.stages, scales, balance)
