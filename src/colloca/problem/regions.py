"""Where an equation or a condition holds."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from colloca.arrays import Array, Bools, Floats
from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.language.conditions import Placed
from colloca.language.nodes import Expr, Jet, Normal, Positive, find, free_normals
from colloca.language.scope import Scope
from colloca.problem.domain import Domain
from colloca.problem.patches import Patch, Wide, sided


@dataclass(frozen=True)
class Constraint:
    """An equation or a condition: residuals that must vanish on some patches."""

    name: str
    text: str
    kind: str  # "equation", "boundary", "initial", "interface" or "data"
    residuals: tuple[Expr, ...]
    patches: tuple[Patch, ...]
    written: tuple[Expr, ...] = ()  # an equation's residuals, with what they hold at interfaces and point loads

    @functools.cached_property
    def unknowns(self) -> set[int]:
        return {jet.unknown for jet in find(Jet, *self.residuals)}

    @property
    def is_global(self) -> bool:
        """Whether it was written without a place, as a condition on an integral is."""
        return any(patch.anchored for patch in self.patches)

    def __str__(self) -> str:
        return f"{self.name} ('{self.text}')"


def holding(constraint: Constraint, points: Floats, normals: Floats) -> Bools:
    """On which of some points of the domain's boundary, with their outward unit normals, a condition holds.

    Places inside the domain, and edges and points of the boundary, hold on none.
    """
    found = np.zeros(len(points), bool)
    for patch in constraint.patches:
        if patch.oriented:
            found |= patch.bears(points, normals)
    return found


def uncovered(face: Patch, others: Sequence[Constraint]) -> Patch:
    """What is left of a face where none of `others` holds. Edges, points and initial conditions cover nothing."""
    tests = [patch.test for other in others for patch in other.patches if patch.whole == face.whole]
    if isinstance(face, Wide) and face.rim:  # all the faces of a cube at once, of which some may have conditions
        sides = [
            patch for other in others for patch in other.patches if patch.face and patch.dimension == face.dimension
        ]
        tests += [patch.test * Positive(patch.face[1] * Normal.of(patch.face[0])) for patch in sides if patch.face]
    return replace(face, test=face.test * sp.Mul(*(1 - test for test in tests)))


def all_uncovered(faces: Sequence[Patch], others: Sequence[Constraint]) -> list[Patch]:
    """`uncovered` for each face, in a time that grows with the sum of the two counts and not with their product."""
    on_face = defaultdict(list)
    for other in others:
        for whole in {patch.whole for patch in other.patches}:
            on_face[whole].append(other)
    return [uncovered(face, others if isinstance(face, Wide) else on_face[face.whole]) for face in faces]


def locate(
    placed: Placed, domain: Domain, scope: Scope, periodic: set[int], others: list[Constraint]
) -> tuple[Patch, ...]:
    """The patches of a condition's place. `others` are the conditions that 'elsewhere' leaves out."""
    if placed.place == "global":  # it is the same all along the other axes, so one value of each will do
        free = set().union(*map(scope.free_axes, (*placed.residuals, placed.test)))
        anchor = anchor_of(domain)
        fixed = {axis: float(value) for axis, value in enumerate(anchor) if axis not in free}
        patches = [replace(patch, anchored=True) for patch in _fixed(replace(placed, fixed=fixed), domain, scope)]
    elif placed.place == "at":
        patches = _fixed(placed, domain, scope)
    else:
        if placed.names:
            parts = domain.boundary_on(placed.names, periodic)
        else:
            parts = all_uncovered(domain.boundary(periodic), others)
        patches = [part if placed.test == 1 else replace(part, test=part.test * placed.test) for part in parts]
    patches = [_simplified(patch) for patch in patches if patch.test != 0 and patch.share]
    if not patches:
        raise InputError(
            "the place selects nothing: no point of the domain is in it. Correct it or drop the condition."
        )
    if free_normals(*placed.residuals) and not all(patch.oriented for patch in patches):
        raise InputError(
            "dn and normal exist only on the boundary, and this place lies partly or wholly inside the domain. "
            "Narrow it with 'where', or write a plain derivative, such as u_x."
        )
    return tuple(patches)


def anchor_of(domain: Domain) -> Array:
    """A point of the domain: its centre, where that is one."""
    centre = domain.box.centre[None]
    return (centre if domain.contains(centre)[0] else domain.interior.sample(50, np.random.default_rng(0)))[0]


def _simplified(patch: Patch) -> Patch:
    """Without a test that holds all over it. Conditions on one outline then share their points."""
    if not find(sp.Function, patch.test) or type(patch) is Patch:
        return patch
    whole, rng = patch.whole, np.random.default_rng(0)
    return whole if all(patch.holds(whole.sample(count, rng, 0.4)).all() for count in (200, 20_000)) else patch


def _fixed(placed: Placed, domain: Domain, scope: Scope) -> list[Patch]:
    box, sides = domain.box, []
    for axis, value in placed.fixed.items():
        value = inside_range(value, domain.box, scope, axis, domain.shape.precision if domain.shape else 0)
        box = box.at(axis, value)
        if axis in domain.space and value in domain.box.ends(axis):
            sides.append((axis, 1 if value == domain.box.high[axis] else -1))
    if (bulk := domain.bulk) and bulk.round and (fixed := placed.fixed.keys() & bulk.axes):
        if len(fixed) < len(bulk.axes):
            raise InputError("in a ball, a place fixes all of the vector or none. Write 'on boundary where x[1] > 0'.")
        if bulk.reach(box.centre[None, bulk.span])[0] > 1 + 1e-9:
            return []
    cut = [axis for axis in placed.fixed if axis in scope.shape_axes]
    if len(cut) != 1:
        return [domain.part(box, placed.test, sides[0] if len(sides) == 1 and not cut else None)]
    # A plane may run along a shape's outline, through its inside, or both.
    axis, shape = cut[0], domain.shape
    assert shape is not None
    across = 10 * shape.margin * np.eye(shape.dimension)[domain.axes.index(axis)]

    def inner(points: Array, _: Array) -> Array:
        return shape.contains(points[:, domain.axes] - across) & shape.contains(points[:, domain.axes] + across)

    whole, test = box.between(axis, *domain.box.ends(axis)), placed.test * domain.plane(axis, box.low[axis])
    through = Patch(box, placed.test * sided("inner", inner, len(box.low)))
    rims = [rim for rim in domain.rims if domain.may_lie_in(rim, axis, box.low[axis])]
    return [*(replace(rim, box=whole, test=test) for rim in rims), through]


def inside_range(value: float, box: Box, scope: Scope, axis: int, precision: float = 0) -> float:
    """A coordinate's value, moved onto the bound that it equals up to rounding."""
    low, high = box.ends(axis)
    value = next((end for end in (low, high) if abs(value - end) <= max(precision, 1e-9) * (high - low)), value)
    if not low <= value <= high:
        name = scope.coordinates[axis]
        raise InputError(
            f"{name}={value:.10g} is outside the domain, where {name} runs from {low:.10g} to {high:.10g}. "
            "Move the place or widen [domain]."
        )
    return value
