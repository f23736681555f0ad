"""The thin layers that form at a wall, or that a sudden change starts.

No smooth network fits them. The first kind gets a network of its own. The second has no one thickness, but given the
right few functions as inputs, the solution is smooth in those.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.foci import Focus
from colloca.discretise.formula import Formula
from colloca.discretise.landmarks import breaks
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.networks.trial import Trial
from colloca.problem.evolution import Evolution

_THIN = 25  # the decay rate, over half the width, beyond which a layer is too thin for a network to find


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str
    at: dict[int, float]  # by axis
    region: int
    inputs: Callable[[Box], list[str]]  # expressions in the coordinates of a box mapped to [-1, 1]: s0, s1, ...


def _offset(box: Box, axis: int, value: float) -> str:
    return f"(s{axis} - {float(2 * (value - box.centre[axis]) / box.width[axis]):.15g})"


def _beside(system: System, box: Box, axis: int, value: float, rng: Rng) -> Iterator[tuple[int, Array]]:
    """Each region that touches a plane, with some of its points next to that."""
    step = 1e-9 * system.box.width[axis]
    points = np.vstack([box.at(axis, value + side * step).sample(60, rng) for side in (-1, 1)])
    points = points[system.problem.domain.contains(points)]
    regions = system.regions(points)
    return ((region, points[regions == region]) for region in np.unique(regions).tolist())


def wall_layers(system: System, rough: Trial, rng: Rng) -> Iterator[Focus]:
    """At the faces where a field's value is set, and its equation's coefficients allow a fast decay into the domain."""
    plan = system.blocks[0].formula.plan
    for axis, side in itertools.product(system.problem.domain.space, (-1, 1)):
        if not system.blocks[0].formula.jets or any(axis in axes for axes in system.problem.periodic):
            continue
        wall, width = system.box.ends(axis)[side > 0], float(system.box.width[axis])
        rows = [row for row, orders in enumerate(plan) if orders[axis] == sum(orders)][::-1]
        for region, points in _beside(system, system.box, axis, wall, rng):
            rates = []
            for field in _held_at(system, points, axis):
                # exp(rate * s) solves the equation, frozen at the wall, where the rate is a root of its coefficients.
                coefficients = np.median(_slopes(system, rough, points)[..., field][:, rows], axis=2)
                roots = np.roots(np.nan_to_num(coefficients[np.abs(coefficients[:, 0]).argmax()]))
                rates += [side * root.real for root in roots if abs(root.imag) < 2 * abs(root.real)]
            if rates and max(rates) * width / 2 > _THIN:
                yield Focus("a thin layer at a wall", (axis,), np.array([wall]), width, region, 2 / float(max(rates)))


def _held_at(system: System, points: Array, axis: int) -> list[int]:
    """The fields with a condition next to these points that leaves them no slope of their own."""
    found = set()
    for block in system.blocks:
        moved = block.patch.onto(points) if block.kind == "boundary" and block.patch.oriented else points[:0]
        if (np.abs(moved[:, axis] - points[0, axis]) < 1e-6 * system.box.width[axis]).sum() > len(points) / 4:
            found |= {jet.unknown for jet in block.formula.jets if not any(jet.orders)}
    return sorted(found)


def _slopes(system: System, rough: Trial, points: Array) -> Array:
    """The equations' coefficients, shaped (equations, derivatives, points, unknowns)."""
    equations = system.blocks[0]
    return equations.formula.linearise(rough, equations.formula.site(points, equations.patch))[1][0].cotangents


def onset_layers(system: System, moving: Evolution, rough: Trial, rng: Rng) -> Iterator[Layer]:
    """Those that diffusion starts at a face, at an interface, or at a jump or a kink in the initial values."""
    given = [block for block in system.blocks if block.kind == "initial"]
    tests = system.division.regions.tests if system.division else ()
    start = system.box.at(moving.axis, moving.start)
    for axis in system.problem.scope.space_axes:
        periodic = any(axis in axes for axes in system.problem.periodic)
        (low, high), found = system.box.ends(axis), []
        for block in given:
            switching = Formula(
                [*block.formula.expressions, block.patch.test, *tests], system.box, block.formula.unknowns
            )
            found += breaks(switching, block.patch, axis, rng)
        inner = {round((place - low) / (high - low), 13): place for place in found}
        for place in [*(low, high)[periodic:], *(place for share, place in inner.items() if 0 < share < 1)]:
            for region, points in _beside(system, start, axis, place, rng):
                if diffusivity := _diffusivity(system, moving, rough, axis, points):
                    yield _onset(moving, axis, place, periodic, diffusivity, region)


def _onset(moving: Evolution, axis: int, place: float, periodic: bool, diffusivity: float, region: int) -> Layer:
    """Such layers are polynomials in the coordinates, √t, and the erfc and the Gaussian of distance/√(4κt)."""

    def inputs(box: Box) -> list[str]:
        root = f"sqrt((1.000000000000001 + {moving.direction}*s{moving.axis})/2)"  # of the time, never quite 0
        depth = f"({4 * np.sqrt(diffusivity * box.width[moving.axis]) / box.width[axis]:.17g}*{root})"
        distance = _offset(box, axis, place)
        if periodic:  # a rounded kink and a rounded step, each of the right period
            chord = f"(2/pi*sin(pi*{distance}/2))"
            kink = f"{chord}*erf({chord}/{depth}) + {depth}/sqrt(pi)*exp(-({chord}/{depth})^2)"
            return [f"2*{root} - 1", kink, f"cos(pi*{distance}/2)*erf({chord}/{depth})"]
        ratio = f"({-1 if place > box.centre[axis] else 1}*{distance}/{depth})"
        return [f"2*{root} - 1", f"erfc{ratio}", f"{root}*exp(-{ratio}^2)"]

    return Layer("a layer that a sudden change starts", {moving.axis: moving.start, axis: place}, region, inputs)


def _diffusivity(system: System, moving: Evolution, rough: Trial, axis: int, points: Array) -> float | None:
    """Minus the ratio of the coefficients of u_xx and u_t, where the equations are of first order in time."""
    plan, steps = system.blocks[0].formula.plan, np.eye(points.shape[1], dtype=int)
    rate, spread = tuple(steps[moving.axis]), tuple(2 * steps[axis])
    if rate not in plan or spread not in plan or tuple(2 * steps[moving.axis]) in plan:
        return None
    slopes = _slopes(system, rough, points)
    ratios = -moving.direction * slopes[:, plan.index(spread)] / slopes[:, plan.index(rate)]
    usable = ratios[np.isfinite(ratios) & (ratios > 0)]
    return float(np.median(usable)) if usable.size else None
