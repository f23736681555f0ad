"""Which cells the error comes from, read from the residual.

A residual r in a cell causes an error of about ℓ·r there. Its effect elsewhere on a quantity Q is z·r, where the dual
solution z = J(JᵀJ)⁻¹∇Q costs one back-solve. That is large at singular corners, which ℓ·r alone would underrate.
"""

import numpy as np

from colloca.arrays import Floats, total
from colloca.discretise.collocation import Discretisation
from colloca.discretise.jacobian import MOMENT_WEIGHT, Rows
from colloca.discretise.magnitudes import sizes_of
from colloca.training.newton import Fit

_VANISHING = 2e-3  # of its scale: a field below this may be zero by symmetry


def squares_by_cell(discretisation: Discretisation, rows: Rows) -> Floats:
    """The sum of squares of each cell's rows, shaped (vectors, cells). A seam's goes mostly to its larger cell."""
    mesh = discretisation.mesh
    volumes = mesh.widths.prod(axis=1)
    found = np.zeros((rows[0].shape[1], len(mesh.cells)))
    for block, own in zip(discretisation.blocks, rows):
        if not block.term.is_global:
            squares = block.site.by_group(np.sum(own**2, axis=0))
            shares = volumes[block.site.cells] / volumes[block.site.cells].sum(axis=1, keepdims=True)
            for by_cell, by_group in zip(found, squares):
                by_cell += np.bincount(block.site.cells.ravel(), (by_group[:, None] * shares).ravel(), len(by_cell))
    return found


def residual_centres(discretisation: Discretisation, rows: Rows) -> Floats:
    """The centroid of the squared residual in each cell, in its coordinates. A smooth solution's is near 0."""
    cells = discretisation.mesh.cells
    sums = np.zeros((1 + cells.tree.dimension, len(cells)))
    for block, own in zip(discretisation.blocks, rows):
        points = block.site.points
        squares = np.sum(own**2, axis=(0, 1))
        for side, owners in enumerate(points.cells.T) if not block.term.is_global else ():
            local = cells.local(points.points + side * points.wrap, owners)
            for by_cell, factor in zip(sums, [1.0, *local.T]):
                by_cell += np.bincount(owners, squares * factor, len(cells))
    return (sums[1:] / np.maximum(sums[0], 1e-300)).T


def local_errors(discretisation: Discretisation, rows: Rows) -> Floats:
    """ℓ‖r‖ for each cell, on average over the stages. Their squares add up, in units of the unknowns' scales."""
    return _lengths(discretisation) * np.sqrt(squares_by_cell(discretisation, rows).mean(axis=0))


def _lengths(discretisation: Discretisation) -> Floats:
    """Each cell's ℓ, as a share of the domain."""
    relative = discretisation.mesh.widths / discretisation.formulation.units
    return 2 * relative.min(axis=1, initial=1) / max(discretisation.degree, 2)


def remote_errors(fit: Fit, gradients: Floats) -> Floats:
    """‖z‖‖r‖ for each of some quantities and each cell. They add up, in the quantities' own units."""
    discretisation = fit.equations.discretisation
    jacobian = fit.linearisation.jacobian
    solve = fit.linearisation.factors[0].solve
    # As the solution's low moments are held by multipliers, so are the dual's.
    multipliers = jacobian.moment_parts(jacobian.times(solve(gradients)[None]))
    duals = jacobian.times(solve(gradients - jacobian.transposed(multipliers)[0])[None])
    moments = jacobian.moment_parts(fit.rows)
    rest = [rows - own for rows, own in zip(fit.rows, moments)]
    detail = [rows - own for rows, own in zip(duals, jacobian.moment_parts(duals))]
    return total(
        np.sqrt(squares_by_cell(discretisation, dual) * squares_by_cell(discretisation, residual))
        for dual, residual in ((multipliers, moments), (detail, rest))
    )


def own_shape(fit: Fit) -> Floats:
    """The gradient of the fields' component along their own shape, of norm 1 and shaped (1, size).

    It stands for the RMS error, whose own shape is unknown. It shares the solution's symmetries, and so the cells do:
    a slender part would bend sideways on lopsided ones.
    """
    space = fit.equations.discretisation.space
    metric = fit.linearisation.metric
    shape = fit.vectors[:1] * metric
    weights, lumped = space.split(shape)
    lumped[:] = 0
    roots = np.sqrt(space.shares)
    means = roots @ weights[0, :, :, 0]
    weights[0, :, :, 0] -= np.outer(roots, means - np.clip(means, -1, 1))  # an offset counts only as far as a variation
    return shape / max(float(np.linalg.norm(shape)), 1e-300) * metric


def field_indicators(fit: Fit) -> Floats:
    """Each cell's share of the RMS error, in units of the unknowns' scales. They add up to a rough estimate."""
    local = _smallness(fit) * local_errors(fit.equations.discretisation, fit.rows)
    return local**2 / max(float(np.linalg.norm(local)), 1e-300) + remote_errors(fit, own_shape(fit))[0]


def _smallness(fit: Fit) -> float:
    """The most by which a field is smaller than its scale. A local error hits all alike."""
    discretisation = fit.equations.discretisation
    fields = list(discretisation.formulation.fields)
    shares = (sizes_of(discretisation, fit.vectors) / fit.linearisation.scales)[fields]
    return 1 / float(shares[shares > _VANISHING].min(initial=1))


def imbalance(fit: Fit) -> tuple[float, float]:
    """How far the fit is from conserving, and what share of the weighted residual that is.

    The first is the low moments as a source spread over the domain, in units of the equations' terms. A row holds ℓ
    times such a source, so it would seem to vanish as the cells shrink.
    """
    discretisation = fit.equations.discretisation
    moments = sum(float(np.sum(own**2)) for own in fit.linearisation.jacobian.moment_parts(fit.rows))
    length = np.sqrt(discretisation.space.shares @ _lengths(discretisation) ** 2)
    return moments**0.5 / MOMENT_WEIGHT / length, (moments / max(sum(fit.losses().values()), 1e-300)) ** 0.5


def worst_place(fit: Fit, indicators: Floats) -> tuple[str, Floats]:
    """The equation or condition with the largest residual in the worst cell, and where."""
    discretisation = fit.equations.discretisation
    cell = int(np.argmax(np.nan_to_num(indicators, nan=np.inf)))
    largest = -1.0
    found = discretisation.blocks[0].term.names[0], discretisation.mesh.cells.anchors[cell]
    for block, rows in zip(discretisation.blocks, fit.rows):
        if not block.term.is_global and block.term.kind != "interface":
            own = np.abs(rows).max(axis=1) * (block.site.points.cells[:, 0] == cell)
            if own.max() > largest:
                row, point = np.unravel_index(own.argmax(), own.shape)
                largest = own.max()
                found = block.term.names[row], block.site.points.points[point]
    return found
