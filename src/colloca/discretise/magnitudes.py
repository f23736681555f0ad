"""How large each unknown is, so that the rows can be weighted in any units."""

from collections.abc import Sequence

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Discretisation
from colloca.discretise.jacobian import term_sizes

# An unknown counts as at least this share of the size at which its terms would match the others in its equations.
# Otherwise one that is zero by symmetry would have rows of unbounded weight.
_LEAST_SHARE = 0.5
SMALLEST = 1e-100  # a size that can still be squared, with room for the coefficients
_ROUNDING = 1e-12  # of its mean: a variation below this is none
_NOISE = 1e-9  # of its terms: a residual below this may be rounding in high derivatives
_LEFT_OUT = np.pi * 0.01**2
_PASSES = 4  # in which sizes spread from unknown to unknown


def moments_of(discretisation: Discretisation, vectors: Floats, shares: Floats | None = None) -> tuple[Floats, Floats]:
    """Each unknown's mean over the domain and its RMS deviation from that, shaped (vectors, unknowns).

    `shares`, shaped (cells, fields), replace the cells' shares of the volume.
    """
    formulation = discretisation.formulation
    shares = discretisation.space.shares[:, None] if shares is None else shares
    weights, lumped = discretisation.space.split(vectors)
    levels = weights[..., 0]  # the first output is 1, and the others have no mean
    level = np.sum(shares * levels, axis=1)
    squares = (levels - level[:, None]) ** 2 + np.sum(weights[..., 1:] ** 2, axis=-1)
    mean = np.zeros((len(vectors), formulation.count))
    deviation = np.zeros_like(mean)
    mean[:, formulation.fields] = level
    mean[:, formulation.lumped] = lumped
    deviation[:, formulation.fields] = np.sqrt(np.sum(shares * squares, axis=1))
    return mean, deviation


def norms_of(discretisation: Discretisation, vectors: Floats, shares: Floats | None = None) -> Floats:
    """Each unknown's RMS, shaped (vectors, unknowns)."""
    return np.hypot(*moments_of(discretisation, vectors, shares))


def judged_shares(discretisation: Discretisation) -> Floats:
    """Each cell's share in each field's error.

    A field of lower order than the others goes as their derivatives do. So a pressure can be infinite at a corner, with
    no RMS at all, and the smallest cells are left out for it, up to the area of a disk of 1% of the domain's size.
    """
    formulation = discretisation.formulation
    shares = discretisation.space.shares
    order = np.argsort(discretisation.mesh.widths.prod(axis=1), kind="stable")
    kept = np.ones(len(shares))
    kept[order[np.cumsum(shares[order]) < _LEFT_OUT]] = 0
    orders = np.array([formulation.orders[k] for k in formulation.fields])
    unbounded = (orders > 0) & (orders < orders.max()) & (len(formulation.axes) > 1)
    judged = shares[:, None] * np.where(unbounded, kept[:, None], 1)
    return judged / judged.sum(axis=0)


def sizes_of(discretisation: Discretisation, vectors: Floats) -> Floats:
    """The largest variation of each field in space and between the vectors, or the size of what has no space."""
    mean, deviation = moments_of(discretisation, vectors)
    level = np.abs(mean).max(axis=0)
    sizes = np.maximum(deviation.max(axis=0), np.ptp(mean, axis=0))
    sizes[sizes < _ROUNDING * level] = 0
    spaceless = list(discretisation.formulation.lumped) if discretisation.formulation.axes else slice(None)
    sizes[spaceless] = level[spaceless]
    return sizes


class Balance:
    """The size of each unknown's terms in each row, for an unknown of size 1 that varies across the whole domain."""

    def __init__(self, discretisation: Discretisation, vectors: Floats, slopes: Sequence[Floats], rate: float) -> None:
        self.levels = norms_of(discretisation, vectors).max(axis=0)
        layout = discretisation.formulation.layout
        self.blocks = discretisation.blocks
        self.owners = np.array(discretisation.formulation.problem.scope.owners)
        terms = []
        for block, own in zip(discretisation.blocks, slopes):
            if block.term.kind != "interface":
                sizes = term_sizes(block, own, (layout.high - layout.low)[None] / 2, rate)
                terms.append(np.average(sizes, axis=2, weights=block.site.by_group(block.site.points.weights)))
        self.terms = np.vstack(terms)  # (rows, unknowns)
        kinds = [block.term.kind for block in self.blocks if block.term.kind != "interface" for _ in block.term.names]
        self.equations = self.terms[np.isin(kinds, ("equation", "integral"))]

    def natural(self, sizes: Floats) -> Floats:
        """The least size at which each unknown's terms match the other unknowns' in one of its equations, or 0."""
        others = (self.equations * sizes) @ (1 - np.eye(len(sizes)))
        return _least(others, self.equations, self.equations > 0)

    def driven(self, residuals: Sequence[Floats]) -> Floats:
        """The least size at which each unknown could remove one of the blocks' residuals, or 0."""
        squares = [
            np.average(np.mean(own**2, axis=1), axis=1, weights=block.site.points.weights)
            for block, own in zip(self.blocks, residuals)
            if block.term.kind != "interface"
        ]
        left = np.nan_to_num(np.sqrt(np.concatenate(squares)), posinf=0)[:, None]
        noise = _NOISE * (self.terms @ self.levels)[:, None]
        return _least(left, self.terms, (self.terms > 0) & (left > noise))

    def scales(self, sizes: Floats, residuals: Sequence[Floats] | None = None) -> Floats:
        """What to weight by, from the sizes that the unknowns have. Those with none get what would drive them."""
        scales = sizes if residuals is None or sizes.all() else np.where(sizes > 0, sizes, self.driven(residuals))
        scales = self._shared(scales)
        for _ in range(_PASSES):
            others = (self.equations * scales) @ (1 - np.eye(len(sizes)))
            scales = np.where(scales > 0, scales, _least(others, self.equations, (self.equations > 0) & (others > 0)))
        scales = np.where(scales > 0, np.maximum(scales, SMALLEST), 1.0)
        return np.maximum(scales, _LEAST_SHARE * self.natural(scales))

    def _shared(self, sizes: Floats) -> Floats:
        """The parts of a complex unknown get the larger of their sizes, since a phase turns one into the other."""
        own = len(self.owners)
        largest = np.max((self.owners[:, None] == self.owners) * sizes[:own], axis=1)
        return np.concatenate([largest, sizes[own:]])


def _least(numerators: Floats, denominators: Floats, where: Bools) -> Floats:
    ratios = np.where(where, numerators / np.where(where, denominators, 1), np.inf).min(axis=0, initial=np.inf)
    return np.where(np.isfinite(ratios), ratios, 0.0)
