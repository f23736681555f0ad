"""How fast a small disturbance grows, by von Neumann's analysis: the equations frozen at a point, and a plane wave."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigvals

from colloca.arrays import Floats, Numbers
from colloca.discretise.collocation import LUMPED, Discretisation

_POINTS = 12
_WAVES = (1e4, 1e6)  # across the domain: finer than any regularisation that a solve could resolve
_PATTERN_WAVES = np.geomspace(4, 4096, 21)
_PATTERN_E_FOLDS = 3.0
_REAL_SHARE = 1e-3  # of a rate's modulus, below which its real part is rounding
_E_FOLDS = 50.0  # over the time range, after which rounding has swamped the solution


def frozen_roots(discretisation: Discretisation, slopes: Sequence[Floats], wave: Floats) -> Numbers:
    """The σ for which exp(σt + i·wave·x) solves the equations frozen at some points, shaped (points, roots).

    Only the unknowns and the equations with a derivative in time take part.
    """
    formulation = discretisation.formulation
    block = discretisation.blocks[0]
    evolving = [column for column, k in enumerate(formulation.fields) if formulation.rates[k]]
    rows = sorted({slope.row for slope in block.term.slopes if block.slots[slope.jet].rate})
    if block.term.is_global or not rows or len(rows) != len(evolving):
        return np.zeros((1, 1))
    points = np.linspace(0, len(block.site) - 1, min(_POINTS, len(block.site))).astype(int)
    order = max(formulation.rates)
    symbols = np.zeros((len(points), order + 1, len(block.term.expressions), len(formulation.fields)), complex)
    for slope, values in zip(block.term.slopes, slopes[0]):
        side, rate, column, derivative = block.slots[slope.jet]
        if side != LUMPED:
            factor = np.prod((1j * wave) ** np.array(block.site.derivatives[derivative], int))
            symbols[:, rate, slope.row, column] += factor * values[points]
    symbols = symbols[:, :, rows][:, :, :, evolving]
    return np.array([_roots(each if wave.any() else each.real) for each in symbols])


def growth_rates(roots: Numbers) -> Floats:
    """At each point, the largest real part that is not rounding, or 0."""
    return np.where(roots.real > _REAL_SHARE * np.abs(roots), roots.real, 0).max(axis=1)


def _roots(symbol: Numbers) -> Numbers:
    """Of det Σ σ^q A_q, by their companion pencil."""
    order, size = len(symbol) - 1, symbol.shape[1]
    symbol = symbol / np.maximum(np.abs(symbol[1:]).max(axis=(0, 2), keepdims=True), 1e-300)
    if not np.isfinite(symbol).all():
        return np.zeros(order * size)
    left = np.eye(order * size, k=size, dtype=symbol.dtype)
    left[-size:] = -np.hstack(list(symbol[:-1]))
    right = np.eye(order * size, dtype=symbol.dtype)
    right[-size:, -size:] = symbol[-1]
    roots = eigvals(left, right, check_finite=False)
    return np.where(np.isfinite(roots), roots, 0)


def is_ill_posed(discretisation: Discretisation, slopes: Sequence[Floats], span: float) -> bool:
    """Whether ever finer ripples grow ever faster at most points, over a time range of that signed length."""
    formulation = discretisation.formulation
    if not all(formulation.rates[k] for k in formulation.fields):  # an algebraic unknown may be what damps them
        return False
    for along in np.diag(1 / (formulation.layout.high - formulation.layout.low)):
        coarse, fine = (_e_folds(discretisation, slopes, waves * along, span) for waves in _WAVES)
        if coarse > _E_FOLDS and fine > 5 * coarse:
            return True
    return False


def pattern_waves(discretisation: Discretisation, slopes: Sequence[Floats], span: float) -> Floats:
    """Along each axis, the wave number that outgrows both longer and shorter waves by far, or 0."""
    formulation = discretisation.formulation
    found = np.zeros(len(formulation.axes))
    is_scalar_diffusion = len(formulation.fields) == 1 and max(formulation.orders) <= 2
    if is_scalar_diffusion or not all(formulation.rates[k] for k in formulation.fields):
        return found
    for axis, along in enumerate(np.diag(1 / (formulation.layout.high - formulation.layout.low))):
        e_folds = np.array([_e_folds(discretisation, slopes, waves * along, span) for waves in _PATTERN_WAVES])
        if e_folds.max() > max(e_folds[0], e_folds[-1]) + _PATTERN_E_FOLDS:
            found[axis] = _PATTERN_WAVES[e_folds.argmax()] * along[axis]
    return found


def _e_folds(discretisation: Discretisation, slopes: Sequence[Floats], wave: Floats, span: float) -> float:
    """Of a wave's growth over that signed length of time, at the median point."""
    return float(np.median(growth_rates(span * frozen_roots(discretisation, slopes, wave))))
