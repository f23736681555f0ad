"""Where an equation or a condition holds."""

from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.language.conditions import Placed
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Jet, Normal, find
from colloca.language.scope import Scope


@dataclass(frozen=True)
class Patch:
    """The part of a box where `test` is 1."""

    box: Box
    test: Expr = sp.S.One
    face: tuple[int, int] | None = None  # on the space boundary: the axis and the sign of the outward normal

    def leaves(self, points: Array) -> dict[Expr, Array]:
        axis, side = self.face or (0, 0)
        values = {Coordinate.of(place): column for place, column in enumerate(points.T)}
        return values | {Normal.of(place): np.float64(side * (place == axis)) for place in range(points.shape[1])}

    def keep(self, points: Array) -> Array:
        if self.test == 1:
            return points
        return points[np.broadcast_to(evaluate(self.test, self.leaves(points)) != 0, len(points))]

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        """About `count` points, or fewer if the test keeps only a sliver."""
        points = self.keep(self.box.sample(count, rng, edges))
        if len(points) < count / 2 and self.box.dimension:
            points = self.keep(self.box.sample(min(count * count // max(len(points), 1), 200_000), rng, edges))
        return points[:: max(1, len(points) // count)]

    def within(self, box: Box) -> "Patch | None":
        """The part inside `box`, unless that is empty or only touches it."""
        overlap = self.box.overlap(box)
        if overlap is None or overlap.dimension < self.box.dimension:
            return None
        part = replace(self, box=overlap)
        return part if len(part.sample(1 if self.test == 1 else 500, np.random.default_rng(0))) else None


@dataclass(frozen=True)
class Constraint:
    """An equation or a condition: residuals that must vanish on some patches."""

    name: str
    text: str
    kind: str  # "equation", "boundary", "initial" or "data"
    residuals: tuple[Expr, ...]
    patches: tuple[Patch, ...]

    @property
    def unknowns(self) -> set[int]:
        return {jet.unknown for jet in find(Jet, *self.residuals)}

    def __str__(self) -> str:
        return f"{self.name} ('{self.text}')"


def faces(box: Box, scope: Scope, periodic: set[int]) -> list[Patch]:
    """The space boundary, less the faces of the periodic axes and the axis or centre at r = 0."""
    radius = scope.coordinates.index("r") if scope.system not in (None, "cartesian") else None
    return [
        Patch(box.at(axis, end), face=(axis, side))
        for axis in scope.space_axes
        if axis not in periodic
        for side, end in zip((-1, 1), box.ends(axis))
        if (axis, end) != (radius, 0)
    ]


def uncovered(face: Patch, others: list[Constraint]) -> Patch:
    """What is left of a face where none of `others` holds. Edges, points and initial conditions cover nothing."""
    tests = [patch.test for other in others for patch in other.patches if patch.box == face.box]
    return replace(face, test=face.test * sp.Mul(*(1 - test for test in tests)))


def locate(placed: Placed, box: Box, scope: Scope, periodic: set[int], others: list[Constraint]) -> tuple[Patch, ...]:
    """The patches of a condition's place. `others` are the conditions that 'elsewhere' leaves out."""
    if placed.place == "global":  # it is the same all along the other axes, so one value of each will do
        free = set().union(*map(scope.free_axes, (*placed.residuals, placed.test)))
        others_fixed = {axis: float(box.centre[axis]) for axis in range(len(box.low)) if axis not in free}
        patches = [_fixed(replace(placed, fixed=others_fixed), box, scope)]
    elif placed.place == "at":
        patches = [_fixed(placed, box, scope)]
    else:
        patches = [replace(face, test=placed.test) for face in faces(box, scope, periodic)]
        if placed.place == "elsewhere":
            patches = [uncovered(face, others) for face in patches]
    patches = [patch for patch in patches if patch.within(box)]
    if not patches:
        raise InputError(
            "the place selects nothing: no point of the domain is in it. Correct it or drop the condition."
        )
    if find(Normal, *placed.residuals) and not all(patch.face for patch in patches):
        raise InputError("dn and normal exist only on a face of the boundary. Write a plain derivative, such as u_x.")
    return tuple(patches)


def _fixed(placed: Placed, box: Box, scope: Scope) -> Patch:
    part, sides = box, []
    for axis, value in placed.fixed.items():
        value = inside_range(value, box, scope, axis)
        part = part.at(axis, value)
        if axis != scope.time and value in box.ends(axis):
            sides.append((axis, 1 if value == box.high[axis] else -1))
    return Patch(part, placed.test, sides[0] if len(sides) == 1 else None)


def inside_range(value: float, box: Box, scope: Scope, axis: int) -> float:
    """A coordinate's value, moved onto the bound that it equals up to rounding."""
    low, high = box.ends(axis)
    value = next((end for end in (low, high) if abs(value - end) <= 1e-9 * (high - low)), value)
    if not low <= value <= high:
        name = scope.coordinates[axis]
        raise InputError(
            f"{name}={value:.10g} is outside the domain, where {name} runs from {low:.10g} to {high:.10g}. "
            "Move the place or widen [domain]."
        )
    return value
