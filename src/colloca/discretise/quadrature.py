"""Quadrature rules for integrals in equations."""

import numpy as np

from colloca.arrays import Array, Rng

_ORDER = 12
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(_ORDER)


def rule(low: float, high: float, nodes: float, rng: Rng) -> tuple[Array, Array]:
    """About that many Gauss nodes and their weights, on panels cut at random.

    No two draws share a rule, so its error shows in the residual on held-out points like any other.
    """
    panels = int(np.clip(nodes // _ORDER, 2, 64))
    cuts = np.linspace(low, high, panels + 1)
    cuts[1:-1] += rng.uniform(-0.25, 0.25, panels - 1) * (high - low) / panels
    halves = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + halves * (1 + _NODES)).ravel(), (halves * _WEIGHTS).ravel()
