"""What a plane region looks like around a point of its outline."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array
from colloca.geometry.outlines import switches

_RAYS = 48


@dataclass(frozen=True)
class Wedge:
    """The region's angle at the point, and a cut from the point along which the polar angle may jump."""

    opening: float
    middle: float  # the direction that halves the opening
    cut: float  # its direction
    reach: float  # its length: it ends before it would meet the region again


def wedge(contains: Callable[[Array], Array], point: Array, size: float) -> Wedge | None:
    """None unless the point is on the outline. `size` is the region's."""

    def around(angles: Array, radii: Array = 1e-6 * size) -> Array:
        offsets = np.multiply.outer(np.exp(1j * angles), radii)
        return contains(point + np.stack([offsets.real, offsets.imag], axis=-1).reshape(-1, 2)).reshape(offsets.shape)

    edges = switches(around, np.linspace(0.01, 2 * np.pi + 0.01, 721), 12)
    if not edges.size:
        return None
    spans = np.diff(edges, append=edges[0] + 2 * np.pi)
    widest = np.argmax(spans * ~around(edges + spans / 2))
    away = edges[widest] + spans[widest] / 2
    # The way straight out comes first, and another only if it never meets the region.
    turns = np.array([0, *(sign * step / _RAYS for step in range(1, _RAYS // 2 - 2) for sign in (1, -1))])
    radii = size * np.union1d(np.geomspace(1e-5, 1, 150), np.linspace(0.002, 1.5, 600))
    blocked = around(away + spans[widest] * turns, radii)
    free = np.flatnonzero(~blocked.any(axis=1))
    cut, reach = (
        (away + spans[widest] * turns[free[0]], np.inf) if free.size else (away, radii[blocked[0].argmax()] / 2)
    )
    return Wedge(float(2 * np.pi - spans[widest]), float(away + np.pi), float(cut), float(reach))
