"""Places with a network of their own, and the coordinates in which the solution is smooth around them.

Towards a corner a solution goes as powers of the distance, whichever the equations, so it is smooth in a root of the
distance and the angle. Around a hole or a narrow source it is smooth once space is turned inside out.
"""

import math
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.geometry.box import Box
from colloca.geometry.surfaces import unit
from colloca.geometry.wedges import Wedge
from colloca.networks.trial import Core
from colloca.problem.patches import Patch

_REACH = 1.5  # of the region's size: the farthest that a corner's cut runs
_NEAREST = 1e-7  # of that size, for points
_GATE = 0.02


@dataclass(frozen=True, eq=False)
class Focus:
    kind: str
    axes: tuple[int, ...]  # it runs all along the others
    centre: Array
    size: float  # of its region
    region: int
    radius: float = 0.0  # of a hole or a spot
    hollow: bool = False
    wedge: Wedge | None = None
    unbounded: tuple[int, ...] = ()  # the fields that may be infinite at it

    def distance(self, points: Array) -> Array:
        return np.linalg.norm(points[:, self.axes] - self.centre, axis=1)

    @property
    def demand(self) -> float:
        """The share of a local network that it needs. Across a narrow angle, bounded fields vary little."""
        return 0.55 if self.wedge and self.wedge.opening < 2 and not self.unbounded else 1.0

    @property
    def _reach(self) -> float:
        assert self.wedge is not None
        return min(self.wedge.reach, _REACH * self.size)

    @property
    def _root(self) -> float:
        """That of the distance, in which the Laplacian's singular solutions are polynomials, or logarithms are mild."""
        assert self.wedge is not None
        turns = round(self.wedge.opening / math.pi, 4)
        return 2 * turns if turns > 0.85 else max(4 * turns, 3.0)

    @property
    def core(self) -> Core:
        assert self.wedge is not None
        inward = 1e-3 * self.size * np.array([np.cos(self.wedge.middle), np.sin(self.wedge.middle)])
        return Core(list(self.axes), self.centre.tolist(), inward.tolist(), list(self.unbounded))

    def clear(self, points: Array, crowded: bool) -> Array:
        """Which points count for the error: not those within 1% of the size from where a field is unbounded."""
        return self.distance(points) >= self.size * (0.01 if self.unbounded else 0.001 * crowded * bool(self.wedge))

    def influence(self, points: Array) -> Array:
        """How much a residual at these points counts.

        Between a flow's walls, one deep in the corner changes little outside it. That is not so in general: between
        insulated walls it would act as a source.
        """
        return np.minimum(self.distance(points) / (0.1 * self.size), 1) ** 0.4 if self.unbounded else 1.0

    def points(self, patch: Patch, count: int, rng: Rng) -> Array:
        """Up to `count` points of the patch, spread evenly in this place's own coordinates."""
        points = patch.box.sample(count, rng)
        spread = Box((0, 0), (1, 1)).sample(count, rng, 0.8 if self.wedge else 0.3)
        if self.wedge:  # only these points come near it, so a fit swings there unless they crowd in
            radii = min(2 * self._reach, 0.7 * self.size) * np.maximum(spread[:, 0] ** (1.5 * self._root), _NEAREST)
            angles = self.wedge.middle + self.wedge.opening * (spread[:, 1] - 0.5)
            rays = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        else:
            radii = self.radius * (self.size / self.radius) ** spread[:, 0] ** 2 - self.radius * (not self.hollow)
            rays = unit(rng.standard_normal((count, len(self.axes))))
        points[:, self.axes] = self.centre + radii[:, None] * rays
        moved = patch.projected(points)
        # A point from beyond the patch's ends, or one that moves as far as its radius, may land right on a corner.
        # Conditions can clash there.
        within = ((np.abs(points - patch.box.centre) <= patch.box.width / 2) | (patch.box.width == 0)).all(axis=1)
        return patch.keep(moved[within & (np.linalg.norm((moved - points)[:, self.axes], axis=1) <= 0.99 * radii)])

    def chart(self, box: Box, periodic: tuple[bool, ...]) -> tuple[list[str], str]:
        """Its own coordinates, in those of `box` mapped to [-1, 1], and the gate for unbounded fields."""
        offsets, chords = [], []
        for axis, value in zip(self.axes, self.centre):
            half = float(box.width[axis] / 2)
            gap = f"(s{axis} - {float((value - box.centre[axis]) / half)!r})"
            offsets.append(f"({half / np.pi!r}*sin(pi*{gap}))" if periodic[axis] else f"({half!r}*{gap})")
            chords.append(f"({2 * half / np.pi!r}*sin(pi*{gap}/2))" if periodic[axis] else offsets[-1])
        squared = " + ".join(f"{chord}^2" for chord in chords)
        if self.wedge:
            return self._polar(self.wedge, offsets, squared)
        squared = f"(({squared})/{self.radius**2!r} + {int(not self.hollow)})"
        inverted = [f"{(2 - self.hollow) / self.radius!r}*{offset}/{squared}" for offset in offsets]
        if len(offsets) == 1:  # the angle that a point subtends, which unlike the inversion turns only one way
            inverted = [f"atan({chords[0]}/{self.radius!r})/1.6"] if not periodic[self.axes[0]] else inverted
        far = 2 * float(np.log(self.size / self.radius + 1))
        return [*inverted, f"2/sqrt{squared} - 1" if len(offsets) == 3 else f"{2 / far!r}*log{squared} - 1"], "1"

    def _polar(self, wedge: Wedge, offsets: list[str], squared: str) -> tuple[list[str], str]:
        """The modulus and the argument of z/(z + reach), with z along the cut, so that the angle jumps only on that."""
        cos, sin, reach = float(-np.cos(wedge.cut)), float(-np.sin(wedge.cut)), self._reach
        middle = float((wedge.middle - wedge.cut) % (2 * np.pi) - np.pi)
        # The corner itself counts as a hair inside it, where it has an angle.
        along = f"(({cos!r}*{offsets[0]} + {sin!r}*{offsets[1]})/{reach!r} + {1e-14 * math.cos(middle)!r})"
        across = f"(({cos!r}*{offsets[1]} - {sin!r}*{offsets[0]})/{reach!r} + {1e-14 * math.sin(middle)!r})"
        squared = f"(({squared})/{reach**2!r} + 1e-28)"
        ratio = f"({squared}/({squared} + 2*{along} + 1))"
        angle = f"(atan2({across}, {squared} + {along}) - {middle!r})"
        return [f"1.9*{ratio}^{0.5 / self._root!r} - 1", f"{2 / wedge.opening!r}*{angle}"], f"{_GATE}/sqrt({ratio})"


@dataclass(frozen=True, eq=False, kw_only=True)
class Graded(Focus):
    """The low ends of ranges that span many orders of magnitude, as around a well. Its coordinates are logarithms."""

    finest: Array  # by axis, the distance below which they turn linear
    widths: Array
    unseen: Array  # by axis, the distance within which nothing is observed

    def distance(self, points: Array) -> Array:
        return self.size * np.linalg.norm((points[:, self.axes] - self.centre) / self.widths, axis=1)

    def clear(self, points: Array, crowded: bool) -> Array:
        return self.influence(points) >= crowded

    def influence(self, points: Array) -> Array:
        """A start that clashes with a wall there has no finest scale, and is long forgotten by the first reading."""
        reach = ((points[:, self.axes] - self.centre) / self.unseen).max(axis=1)
        return np.clip(reach, 1e-3, 1) ** 2 if len(self.axes) > 1 else 1.0

    def points(self, patch: Patch, count: int, rng: Rng) -> Array:
        points, spread = patch.box.sample(count, rng), Box((0,) * len(self.axes), (1,) * len(self.axes))
        shares = rng.permutation(spread.sample(count, rng, 0.3))
        points[:, self.axes] = self.centre + self.finest * np.expm1(shares * np.log1p(self.widths / self.finest))
        return patch.onto(points)

    def chart(self, box: Box, periodic: tuple[bool, ...]) -> tuple[list[str], str]:
        inputs = []
        for axis, low, finest, width in zip(self.axes, self.centre, self.finest, self.widths):
            slope, start = float(box.width[axis] / 2 / finest), float(1 + (box.low[axis] - low) / finest)
            inputs.append(f"{float(2 / np.log1p(width / finest))!r}*log({start!r} + {slope!r}*(s{axis} + 1)) - 1")
        return inputs, "1"
