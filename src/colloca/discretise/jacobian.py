"""The weighted Jacobian of a discretisation, as an operator and as the blocks of its normal equations.

A row is σ(I + γQQᵀ)√w·r for the residuals r of one group of points with quadrature weights w. Q spans the group's
constant and linear moments. A residual with such a moment is a source whose effect reaches the whole domain, while one
without acts only nearby, so plain least squares would not conserve. σ gives every row the units of a gradient.

With time there is a Jacobian J_q for each order q of the time derivative. A step's matrix is J(λ) = Σ λ^q J_q.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.collocation import LUMPED, Block, Discretisation
from colloca.discretise.space import Batch

# γ. At 30 the multipliers are slow to stop a heat sink's leak, and a larger one only costs the normal equations digits.
MOMENT_WEIGHT = 100.0
_CONSTRAINT_WEIGHT = 10.0  # on an equation such as continuity. It halves the error of a cavity flow
_ROW_NUMBERS = 1 << 20  # in the rows that are formed at a time

# Weighted residuals for each block, shaped (rows, times, points), or with one point if the block is averaged.
Rows = list[Floats]


@dataclass(frozen=True, eq=False)
class Linearised:
    """One block's slopes, shaped (slopes, points), and its σ, shaped (rows, points)."""

    block: Block
    slopes: Floats
    factors: Floats

    def weigh(self, residuals: Floats) -> Floats:
        site = self.block.site
        if self.block.term.is_global:
            return self.factors[:, None] * (residuals @ self._shares)[..., None]
        return self._with_moments(residuals * (self.factors * np.sqrt(site.points.weights))[:, None])

    def weigh_transposed(self, rows: Floats) -> Floats:
        site = self.block.site
        if self.block.term.is_global:
            return self.factors[:, None] * rows * self._shares
        return self._with_moments(rows) * (self.factors * np.sqrt(site.points.weights))[:, None]

    @property
    def _shares(self) -> Floats:
        weights = self.block.site.points.weights
        return weights / weights.sum()

    def _with_moments(self, rows: Floats) -> Floats:
        return rows + MOMENT_WEIGHT * self.block.moment_part(rows)

    def add_transposed(self, rows: Floats, out: Floats) -> None:
        """Add J_qᵀ·rows to out[q]."""
        block = self.block
        cotangents = self.weigh_transposed(rows)
        times = rows.shape[1]
        weights, lumped = block.space.split(out)
        shape = (block.rates, times, block.space.fields, len(block.site.derivatives), len(block.site))
        by_side = {side: np.zeros(shape) for side in block.sides}
        for slope, values in zip(block.term.slopes, self.slopes):
            side, rate, column, derivative = block.slots[slope.jet]
            if side == LUMPED:
                lumped[rate, :, column] += cotangents[slope.row] @ values
            else:
                by_side[side][rate, :, column, derivative] += cotangents[slope.row] * values
        for side, jets in by_side.items():
            pulled = block.site.pull_back(jets.reshape(-1, *shape[2:]), side)
            weights[: block.rates] += pulled.reshape(block.rates, times, *pulled.shape[1:])

    def chunks(self) -> Iterator[tuple[slice, dict[int, Floats]]]:
        """Some groups at a time: their rows on each side, shaped (groups, rows, rates × cell's weights)."""
        block = self.block
        for batch in block.site.batches:
            size = int(block.site.sizes[batch.groups.start])
            step = _ROW_NUMBERS // (size * len(self.factors) * block.rates * block.space.cell_size) + 1
            tables = {side: block.site.table(batch, side) for side in block.sides}
            for first in range(0, batch.count, step):
                groups = slice(batch.groups.start + first, min(batch.groups.start + first + step, batch.groups.stop))
                yield groups, {side: self._rows(batch, groups, side, table) for side, table in tables.items()}

    def _rows(self, batch: Batch, groups: slice, side: int, table: Floats) -> Floats:
        block = self.block
        site = block.site
        points = slice(site.starts[groups.start], site.starts[groups.stop])
        count = groups.stop - groups.start
        size = int(site.sizes[groups.start])
        factors = self.factors[:, points] * np.sqrt(site.points.weights[points])
        shape = (len(factors), block.rates, block.space.fields, len(site.derivatives))
        coefficients = np.zeros((count, size, *shape))
        for slope, values in zip(block.term.slopes, self.slopes):
            own, rate, column, derivative = block.slots[slope.jet]
            if own == side:
                weighted = (values[points] * factors[slope.row]).reshape(count, size)
                weighted *= site.stretch[groups, side, derivative, None]
                coefficients[:, :, slope.row, rate, column, derivative] = weighted
        if not batch.shared:
            table = table[groups.start - batch.groups.start : groups.stop - batch.groups.start]
        rows = coefficients.reshape(count, size, -1, shape[-1]) @ table.swapaxes(1, 2)
        rows = rows.reshape(count, size, -1)
        moments = block.moments[:, points].reshape(-1, count, size).swapaxes(0, 1)
        rows += moments.swapaxes(1, 2) @ (MOMENT_WEIGHT * (moments @ rows))
        return rows.reshape(count, size * len(factors), -1)


@dataclass(frozen=True, eq=False)
class Jacobian:
    discretisation: Discretisation
    parts: tuple[Linearised, ...]

    @classmethod
    def of(cls, discretisation: Discretisation, slopes: Sequence[Floats], scales: Floats, rate: float) -> "Jacobian":
        """`scales` are the unknowns' sizes, and `rate` is |λ|."""
        parts = [
            Linearised(block, own, _row_factors(block, own, scales, rate))
            for block, own in zip(discretisation.blocks, slopes)
        ]
        return cls(discretisation, tuple(parts))

    @property
    def rates(self) -> int:
        return 1 + max(self.discretisation.formulation.rates)

    def weigh(self, residuals: Sequence[Floats]) -> Rows:
        return [part.weigh(own) for part, own in zip(self.parts, residuals)]

    def moment_parts(self, rows: Rows) -> Rows:
        return [part.block.moment_part(own) for part, own in zip(self.parts, rows)]

    def times(self, rates: Floats) -> Rows:
        """Σ J_q·rates[q], for `rates` shaped (rates, vectors, size)."""
        return [part.weigh(part.block.change(part.slopes, rates)) for part in self.parts]

    def transposed(self, rows: Sequence[Floats | None]) -> Floats:
        """J_qᵀ·rows for each q, shaped (rates, vectors, size). A block's rows may be None for zero."""
        vectors = next(own.shape[1] for own in rows if own is not None)
        out = np.zeros((self.rates, vectors, self.discretisation.space.size))
        for part, own in zip(self.parts, rows):
            if own is not None:
                part.add_transposed(own, out)
        return out


def resolution(block: Block) -> Floats:
    """ℓ, the finest length that each group's networks resolve along each axis: half a wave of the highest output."""
    widths = block.space.mesh.widths[block.site.cells].min(axis=1)
    return 2 * widths / max(block.space.network.degree, 2)


def term_sizes(block: Block, slopes: Floats, lengths: Floats, rate: float) -> Floats:
    """Σ|∂F/∂jet|·λ^q/ℓ^k over each unknown's jets, on average in each group. Shaped (rows, unknowns, groups)."""
    site = block.site
    means = site.by_group(np.abs(slopes) * site.points.weights) / site.by_group(site.points.weights)
    sizes = np.zeros((len(block.term.expressions), block.formulation.count, len(site.cells)))
    steepness = [np.prod(lengths ** -np.array(orders, float), axis=1) for orders in site.derivatives]
    for slope, mean in zip(block.term.slopes, means):
        side, order, _, derivative = block.slots[slope.jet]
        size = mean * rate**order if side == LUMPED else mean * rate**order * steepness[derivative]
        sizes[slope.row, block.term.jets[slope.jet].unknown] += size
    return sizes


def _row_factors(block: Block, slopes: Floats, scales: Floats, rate: float) -> Floats:
    """σ: one over the size of the row's terms, times 1/ℓ inside a cell and 1/√ℓ on a face."""
    site = block.site
    lengths = resolution(block)
    sizes = scales @ term_sizes(block, slopes, lengths, rate)
    if block.term.is_global:
        whole = np.average(sizes, axis=1, weights=site.by_group(site.points.weights))[:, None]
        return MOMENT_WEIGHT / np.where(whole > 0, whole, 1.0)
    sizes = np.where(sizes > 0, sizes, np.where(sizes.any(axis=1), sizes.max(axis=1), 1.0)[:, None])
    sizes[block.formulation.constraints(block.term)] /= _CONSTRAINT_WEIGHT
    factors = site.by_point(1 / sizes) / np.sqrt(block.space.mesh.volumes.sum())
    lengths = site.by_point(lengths.T).T
    relative = lengths / block.formulation.units
    place = block.term.place
    if place.kind in ("seam", "wall"):
        across = site.points.normals**2
        # In a short slab a jump reaches as far into the cell as the networks resolve, however thin the cell is.
        reach = np.sum(across * relative, axis=1) if block.formulation.time is None else relative.min(axis=1)
        return factors * np.sqrt(np.sum(across * lengths, axis=1)) / reach
    fixed = [block.formulation.axes.index(axis) for axis in place.fixed]
    return factors * np.sqrt(lengths[:, fixed].prod(axis=1)) / relative[:, fixed or slice(None)].min(axis=1, initial=1)
