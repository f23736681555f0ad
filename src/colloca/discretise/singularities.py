"""Singular functions for a network's inputs.

Where data jump or conditions clash, the solution has a known kind of singularity that no smooth network fits. Given
the right few functions as inputs, it is smooth in them. Which places need them is read from the residual.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.formula import Formula
from colloca.discretise.landmarks import breaks
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import Block, System
from colloca.networks.trial import Trial
from colloca.problem.evolution import Evolution
from colloca.problem.regions import faces

_NEAR = 0.3  # in coordinates mapped to [-1, 1]
CORNER = "a corner or a change of condition"
_MOST = 6
_THIN = 25  # the decay rate, over half the width, beyond which a layer is too thin for a network to find


@dataclass(frozen=True, eq=False)
class Singularity:
    kind: str
    at: dict[int, float]  # by axis, in [-1, 1]
    inputs: Callable[[Array], list[str]]  # from the box's widths, to expressions in s0, s1, ... in [-1, 1]


def inputs_for(singularities: list[Singularity], width: Array) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for each in singularities for text in each.inputs(width)))


def suspects(sampler: GuidedSampler, rough: Trial, moving: Evolution | None) -> list[Singularity]:
    """The possible singularities, if the residual of a rough solution gathers at them."""
    system, rng = sampler.system, sampler.rng
    possible = list(
        _onsets(system, moving, rough, rng)
        if moving
        else [*_jumps(system, rng), *_walls(system, rough, rng), *_corners(system, rng)]
    )
    batch = sampler.draw(rough, 2000)
    squares = np.concatenate([np.sum(group.residuals(rough) ** 2, axis=0) for group in batch.groups])
    unit = rough.unit(np.concatenate([group.site.points for group in batch.groups]))
    wraps = np.array([any(axis in axes for axes in system.problem.periodic) for axis in range(unit.shape[1])])
    shares = []
    for each in possible:
        gap = np.abs(unit[:, list(each.at)] - list(each.at.values()))
        near = (np.where(wraps[list(each.at)], np.minimum(gap, 2 - gap), gap) < _NEAR).all(axis=1)
        shares.append(squares[near].sum() / squares.sum())
    if not sum(shares) > 0.3:
        return []
    return [each for each, share in zip(possible, shares) if share > 0.1 / len(shares)][:_MOST]


def _breaks(system: System, blocks: list[Block], axis: int, rng: Rng) -> list[float]:
    """Where the blocks' data or places change abruptly along an axis, in [-1, 1]. One found twice counts once."""
    found = []
    for block in blocks:
        both = Formula([*block.formula.expressions, block.patch.test], system.box, block.formula.unknowns)
        found += breaks(both, block.patch, axis, rng)
    units = {round(float(2 * (place - system.box.centre[axis]) / system.box.width[axis]), 13) for place in found}
    return sorted(unit for unit in units if abs(unit) < 1)


def _jumps(system: System, rng: Rng) -> Iterator[Singularity]:
    """Where a source jumps, so does the highest derivative across it."""
    equations = system.blocks[0]
    for axis in range(len(system.box.low)):
        order = max(orders[axis] for orders in equations.formula.plan)
        if not any(axis in axes for axes in system.problem.periodic):
            for place in _breaks(system, [equations], axis, rng):
                ramp = f"where(s{axis} > {place}, (s{axis} - {place})^{order}, 0)"
                yield Singularity("a jump in a source", {axis: place}, lambda width, ramp=ramp: [ramp])  # type: ignore[misc]


def _walls(system: System, rough: Trial, rng: Rng) -> Iterator[Singularity]:
    """Thin layers at the faces: where the equations' coefficients there allow a fast decay into the domain."""
    for face in faces(system.box, system.problem.scope, set().union(*system.problem.periodic)):
        axis, side = face.face or (0, 0)
        if not system.blocks[0].formula.jets:
            return
        slopes = _slopes(system, rough, face.box.sample(20, rng))
        plan = system.blocks[0].formula.plan
        rows = [row for row, orders in enumerate(plan) if orders[axis] == sum(orders)][::-1]
        for field in range(slopes.shape[-1]):
            # exp(rate * s) solves the equation, frozen at the wall, where the rate is a root of its coefficients.
            coefficients = np.median(slopes[..., field][:, rows], axis=2)
            own = coefficients[np.abs(coefficients[:, 0]).argmax()]
            for rate in np.roots(np.nan_to_num(own)) * system.box.width[axis] / 2:
                if side * rate.real > _THIN and abs(rate.imag) < abs(rate.real) / 10:
                    layer = f"exp({rate.real:.17g}*(s{axis} - {side}))"
                    # Missing such a layer spoils the fit everywhere, so it has no place for the residual to gather at.
                    yield Singularity("a thin layer at a wall", {}, lambda width, layer=layer: [layer])  # type: ignore[misc]


def _slopes(system: System, rough: Trial, points: Array) -> Array:
    """The equations' coefficients, shaped (equations, derivatives, points, unknowns)."""
    equations = system.blocks[0]
    return equations.formula.linearise(rough, equations.formula.site(points, equations.patch))[1][0].cotangents


def _corners(system: System, rng: Rng) -> Iterator[Singularity]:
    """The box's corners in each plane, and the places on a face where its condition changes."""
    walled = [
        axis for axis in system.problem.scope.space_axes if not any(axis in axes for axes in system.problem.periodic)
    ]
    for (across, along), side in itertools.product(itertools.permutations(walled, 2), (-1, 1)):
        on_face = [block for block in system.blocks if block.patch.face == (across, side)]
        for place in [*_breaks(system, on_face, along, rng), *(-1.0, 1.0) * (across < along)]:
            yield _corner(across, side, along, place)


def _corner(across: int, side: int, along: int, place: float) -> Singularity:
    def inputs(width: Array) -> list[str]:
        a, b = width[[across, along]] / (2 * width[[across, along]].max())
        depth, offset = f"({a:.17g}*(1.000000000000001 - {side}*s{across}))", f"({b:.17g}*(s{along} - {place}))"
        angle, squared = f"atan2({offset}, {depth})", f"({depth}^2 + {offset}^2)"
        # A jump in value turns with the angle, and one in slope or curvature adds a logarithm. A change from a value
        # to a flux along a straight face goes as the root of the distance.
        roots = [f"{squared}^0.25*{wave}({angle}/2)" for wave in ("sin", "cos")] * (abs(place) < 1)
        return [angle, f"{depth}*log{squared}", f"{offset}*log{squared}", *roots]

    return Singularity(CORNER, {across: side, along: place}, inputs)


def _onsets(system: System, moving: Evolution, rough: Trial, rng: Rng) -> Iterator[Singularity]:
    """The layers that diffusion starts at a face, or at a jump or a kink in the initial values."""
    initial = [block for block in system.blocks if block.kind == "initial"]
    for axis in system.problem.scope.space_axes:
        periodic = any(axis in axes for axes in system.problem.periodic)
        for place in [*(-1.0, 1.0)[periodic:], *_breaks(system, initial, axis, rng)]:
            origin = system.box.at(axis, system.box.centre[axis] + place * system.box.width[axis] / 2)
            if diffusivity := _diffusivity(
                system, moving, rough, axis, origin.at(moving.axis, moving.start).sample(20, rng)
            ):
                yield _onset(moving, axis, place, periodic, diffusivity)


def _onset(moving: Evolution, axis: int, place: float, periodic: bool, diffusivity: float) -> Singularity:
    """Such layers are polynomials in the coordinates, √t, and the erfc and the Gaussian of distance/√(4κt)."""

    def inputs(width: Array) -> list[str]:
        root = f"sqrt((1.000000000000001 + {moving.direction}*s{moving.axis})/2)"  # of the time, never quite 0
        depth = f"({4 * np.sqrt(diffusivity * width[moving.axis]) / width[axis]:.17g}*{root})"
        distance = f"(s{axis} - {place})"
        if periodic:  # a rounded kink and a rounded step, each of the right period
            chord = f"(2/pi*sin(pi*{distance}/2))"
            kink = f"{chord}*erf({chord}/{depth}) + {depth}/sqrt(pi)*exp(-({chord}/{depth})^2)"
            return [f"2*{root} - 1", kink, f"cos(pi*{distance}/2)*erf({chord}/{depth})"]
        ratio = f"({-1 if place > 0 else 1}*{distance}/{depth})"
        return [f"2*{root} - 1", f"erfc{ratio}", f"{root}*exp(-{ratio}^2)"]

    return Singularity("a layer that a sudden change starts", {moving.axis: -moving.direction, axis: place}, inputs)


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
