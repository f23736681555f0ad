"""Composite Gauss rules, on panels cut at random.

No two draws share a rule, so its error shows in the residual on held-out points like any other.
"""

import itertools

import numpy as np

from colloca.arrays import Array, Rng

_ORDER = 12


def panels(knots: Array, nodes: float, rng: Rng, graded: bool = False) -> tuple[Array, Array]:
    """About that many nodes, and their weights, for a function that is smooth between the rising `knots`.

    If `graded`, it may also go as the root of the distance to a knot, as a circle's chord does.
    """
    gauss, factors = np.polynomial.legendre.leggauss(_ORDER if len(knots) < 60 else 4)
    found = []
    for low, high in itertools.pairwise(knots):
        count = int(np.clip(nodes * (high - low) / (knots[-1] - knots[0]) // _ORDER, 1 + (nodes > _ORDER), 64))
        cuts = np.linspace(0, 1, count + 1)
        cuts[1:-1] += rng.uniform(-0.25, 0.25, count - 1) / count
        halves = np.diff(cuts)[:, None] / 2
        places, weights = (cuts[:-1, None] + halves * (1 + gauss)).ravel(), (halves * factors).ravel()
        if graded:
            places, weights = np.sin(np.pi / 2 * places) ** 2, weights * np.pi / 2 * np.sin(np.pi * places)
        found.append([low + (high - low) * places, (high - low) * weights])
    places, weights = np.hstack(found)
    return places, weights
