"""Networks with their weights, in the user's coordinates and units."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from colloca.arrays import Array, Rng
from colloca.geometry.box import Box
from colloca.networks.base import Network
from colloca.networks.taylor import Plan, stretch

_CHUNK = 512  # points at a time: a layer's jets then stay in the cache


class Field(Protocol):
    def jets(self, points: Array, plan: Plan) -> Array:
        """The unknowns and their derivatives, shaped (derivatives, points, unknowns)."""


def values(field: Field, points: Array) -> Array:
    """The unknowns, shaped (points, unknowns)."""
    return field.jets(points, ((0,) * points.shape[1],))[0]


def _chunks(count: int, usual: int = _CHUNK) -> Iterator[slice]:
    step = -(-count // max(1, round(count / usual))) or 1
    return (slice(start, start + step) for start in range(0, count, step))


@dataclass(frozen=True, eq=False)
class Trial:
    """offset + scale * network, over `box` mapped to [-1, 1].

    Each of `tangents` is (weights, direction) and adds the network's derivative there along that direction. The
    first is at the network's own weights. With any tangents the network is frozen and the directions are the
    parameters, so the function is linear in them.
    """

    network: Network
    weights: Array
    box: Box
    offset: Array
    scale: Array
    tangents: tuple[tuple[Array, Array], ...] = ()
    active: Array = None  # the indices of the parameters that may move, where that is not all of them
    regions: Callable[[Array], Array] | None = None  # of points, for a network that is piecewise

    @property
    def size(self) -> int:
        return self.network.size * max(1, len(self.tangents)) if self.active is None else len(self.active)

    def moved(self, step: Array) -> "Trial":
        if self.active is not None:
            step = np.bincount(self.active, step, replace(self, active=None).size)
        if not self.tangents:
            return replace(self, weights=self.weights + step)
        parts = np.split(step, len(self.tangents))
        return replace(self, tangents=tuple((at, old + part) for (at, old), part in zip(self.tangents, parts)))

    def since(self, earlier: "Trial") -> Array:
        """The step from an earlier trial function with the same tangent spaces."""
        step = np.concatenate([now - before for (_, now), (_, before) in zip(self.tangents, earlier.tangents)])
        return step if self.active is None else step[self.active]

    def enriched(self, rng: Rng) -> "Trial":
        """The same function, free to move in one more tangent space: first its own, then its siblings'."""
        at = self.network.sibling(self.tangents[-1][0], rng) if self.tangents else self.weights
        return replace(self, tangents=(*self.tangents, (at, np.zeros(self.network.size))))

    def reframed(self, box: Box, offset: Array, scale: Array) -> "Trial":
        """The bare network over another box and with other scales: the same function, if the network allows."""
        inputs = box.width / self.box.width, (box.centre - self.box.centre) / (self.box.width / 2)
        weights = self.network.reframed(self.weights, inputs, (self.scale / scale, (self.offset - offset) / scale))
        return Trial(
            self.network, self.weights if weights is None else weights, box, offset, scale, regions=self.regions
        )

    def unit(self, points: Array) -> Array:
        unit = (points - self.box.centre) / (self.box.width / 2)
        return np.where(np.abs(unit) < 1 + 1e-6, unit.clip(-1, 1), unit)  # rounding may put a point past a face

    def inputs(self, points: Array) -> Array:
        """The points as the network takes them."""
        return np.column_stack([self.unit(points), self.regions(points)]) if self.regions else self.unit(points)

    def factors(self, plan: Plan) -> Array:
        """What turns the network's jets into the user's units."""
        return stretch(plan, 2 / self.box.width) * self.scale

    def jets(self, points: Array, plan: Plan) -> Array:
        unit = self.inputs(points)
        jets = np.empty((len(plan), len(points), self.network.outputs))
        moving = self.tangents if not self.tangents or self.tangents[-1][1].any() else self.tangents[:-1]
        for chunk in _chunks(len(points)):
            if moving:
                value, change = self.network.tangent(self.weights, moving[0][1], unit[chunk], plan)
                jets[:, chunk] = value + change
            else:
                jets[:, chunk] = self.network.jets(self.weights, unit[chunk], plan)
            for at, direction in moving[1:]:
                jets[:, chunk] += self.network.tangent(at, direction, unit[chunk], plan)[1]
        jets *= self.factors(plan)
        jets[0] += self.offset
        return jets

    def value_rows(self, points: Array, units: Array) -> Array:
        """The Jacobian of the values over `units`, with a row for each unknown at each point."""
        count = len(units)
        rows = np.empty((count, len(points), self.size))
        cotangents = np.broadcast_to(np.diag(1 / units)[:, None, None], (count, 1, len(points), count))
        self.pull_back(points, ((0,) * points.shape[1],), cotangents, rows)
        return rows.reshape(-1, self.size)

    def pull_back(self, points: Array, plan: Plan, cotangents: Array, out: Array) -> None:
        """As `Network.pull_back`, by this trial function's parameters."""
        if self.active is not None:
            whole = replace(self, active=None)
            for chunk in _chunks(len(points), min(_CHUNK, 4_000_000 // whole.size + 1)):
                rows = np.empty((*out[:, chunk].shape[:2], whole.size))
                whole.pull_back(points[chunk], plan, cotangents[:, :, chunk], rows)
                out[:, chunk] = rows[..., self.active]
            return
        unit, cotangents, size = self.inputs(points), cotangents * self.factors(plan), self.network.size
        for place, at in enumerate([at for at, _ in self.tangents] or [self.weights]):
            for chunk in _chunks(len(points)):
                rows = out[:, chunk, place * size : (place + 1) * size]
                self.network.pull_back(at, unit[chunk], plan, cotangents[:, :, chunk], rows)


@dataclass(frozen=True)
class Windows:
    """Trial functions whose boxes follow one another, in rising order, along one axis."""

    pieces: tuple[Trial, ...]
    axis: int = 0
    # For a fit, which has one piece: steps whose squared effects on any quantity sum to its variance from the noise.
    modes: Array = None

    @classmethod
    def of(cls, pieces: Iterable[Trial], axis: int | None) -> "Windows":
        return cls(tuple(sorted(pieces, key=lambda piece: piece.box.low)), axis or 0)

    def jets(self, points: Array, plan: Plan) -> Array:
        owner = np.searchsorted([piece.box.low[self.axis] for piece in self.pieces[1:]], points[:, self.axis])
        jets = np.empty((len(plan), len(points), self.pieces[0].network.outputs))
        for place in np.unique(owner):
            jets[:, owner == place] = self.pieces[place].jets(points[owner == place], plan)
        return jets
