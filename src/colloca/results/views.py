"""What a picture shows: which axes, which cuts, the values on a grid, and their range of colours."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from colloca.arrays import Array, Bools, Floats, Ints
from colloca.language.nodes import Expr
from colloca.problem.division import tests_for
from colloca.problem.problem import Problem

# Values at points shaped (points, coordinates).
Sampled = Callable[[Array], Array]

_USUAL_ORDER = ("r", "theta", "x", "y", "z")
_PRIME = 2**31 - 1  # keeps the materials' numbers from overflowing
_SPREAD = 4
_PROBE, _COARSEST = 24, 41  # points along each side of a map


def display_order(problem: Problem) -> list[int]:
    """The space axes with x before y, and r before theta or z, however they were declared."""
    space, names = list(problem.scope.space_axes), problem.coordinates
    if all(names[axis] in _USUAL_ORDER for axis in space):
        return sorted(space, key=lambda axis: _USUAL_ORDER.index(names[axis]))
    return space


def material_tests(problem: Problem) -> tuple[Expr, ...]:
    """The comparisons whose outcomes tell the materials apart."""
    return tests_for(problem.equations, problem.scope, sources=False, cuts=())


def _materials(problem: Problem, points: Floats) -> Ints:
    """A number for each point's material, and -1 outside the domain."""
    numbers = np.zeros(len(points), np.int64)
    for test in material_tests(problem):
        passed = problem.domain.interior.values(test, points) != 0
        numbers = (3 * numbers + passed) % _PRIME
    return np.where(problem.domain.contains(points), numbers, -1)


def panel_title(problem: Problem, name: str, cut: Mapping[int, float]) -> str:
    return f"{problem.labelled(name)} at {problem.listed(cut, '.4g')}" if cut else problem.labelled(name)


def resolution(problem: Problem, shown: Sequence[int]) -> int:
    """The points along each side of a panel."""
    if len(shown) == 1:
        return 4001
    if problem.domain.shape:
        return 301
    return 81 if problem.domain.bulk else 181


def affordable(problem: Problem, field: Sampled, shown: Sequence[int], cut: Mapping[int, float], seconds: float) -> int:
    """The `resolution`, or a lower one if a panel would take longer than `seconds`, judging by a coarse trial."""
    usual = resolution(problem, shown)
    if len(shown) == 1 or seconds == np.inf:
        return usual
    heights_of(problem, field, shown, cut, 4)  # what is done only once must not count
    started = time.perf_counter()
    heights_of(problem, field, shown, cut, _PROBE)
    return int(np.clip(_PROBE * np.sqrt(seconds / (time.perf_counter() - started)), _COARSEST, usual))


def views(problem: Problem) -> tuple[list[int], list[dict[int, float]]]:
    """The axes to draw, and the values of the others in each panel."""
    clock, space = problem.scope.time, sorted(display_order(problem), key=lambda axis: axis not in problem.singled)
    shown = space[:2] if clock is None or len(space) > 1 else [clock, *space]
    others = [axis for axis in range(len(problem.coordinates)) if axis not in shown]
    if not others:
        return shown, [{}]
    box, bulk, centre = problem.box, problem.domain.bulk, problem.box.centre
    stepped = [axis for axis in (*problem.scope.parameters[:1], clock) if axis in others][:1]
    offsets = np.array([-0.5, 0, 0.5] if stepped else [-0.25, 0, 0.25])
    if not stepped:  # a vector's other components move together, along the diagonal
        stepped = [axis for axis in others if bulk and axis in bulk.axes] or others[:1]
        offsets /= len(stepped) ** 0.5 if bulk and bulk.round else 1
    return shown, [
        {axis: centre[axis] + (axis in stepped) * offset * box.width[axis] for axis in others} for offset in offsets
    ]


def grid(problem: Problem, shown: Sequence[int], cut: Mapping[int, float], count: int | Sequence[int]) -> Array:
    """Points shaped (rows, columns, coordinates), or (columns, coordinates) for one axis."""
    lines = [
        np.linspace(*problem.box.ends(axis), each) for axis, each in zip(shown, np.broadcast_to(count, len(shown)))
    ]
    columns = dict(zip(shown, np.meshgrid(*lines))) | dict(cut)
    return np.stack(np.broadcast_arrays(*(columns[axis] for axis in range(len(problem.coordinates)))), axis=-1)


def heights_of(problem: Problem, field: Sampled, shown: Sequence[int], cut: Mapping[int, float], count: int) -> Array:
    """On a grid, with NaN outside the domain."""
    points = grid(problem, shown, cut, count)
    flat = points.reshape(-1, points.shape[-1])
    inside = problem.domain.interior.holds(flat)
    heights = np.full(len(flat), np.nan)
    heights[inside] = field(flat[inside]) if inside.any() else 0
    return heights.reshape(points.shape[:-1])


def colours_for(heights: Array, signed: bool = True) -> dict[str, Any]:
    """Unless `signed` is off, a field that takes both signs is coloured about zero."""
    finite = heights[np.isfinite(heights)]
    low, most, least, high = np.quantile(finite, [0, 0.002, 0.998, 1]) if finite.size else np.zeros(4)
    if high - low > 3 * (least - most) > 0:  # a singular point would take up the whole scale
        low, high = most, least
    if signed and min(-low, high) > 0.2 * max(-low, high):
        return dict(cmap="RdBu_r", vmin=-max(-low, high), vmax=max(-low, high))
    return dict(cmap="viridis", vmin=low, vmax=high)


def spread(heights: Floats) -> Floats:
    """With the values carried a few points outward over NaN, so that the colours reach right up to an outline."""
    for _ in range(_SPREAD):
        padded = np.pad(heights, 1, constant_values=np.nan)
        for beside in padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]:
            heights = np.where(np.isnan(heights), beside, heights)
    return heights


def outlines(
    problem: Problem, shown: Sequence[int], cut: Mapping[int, float], count: int | Sequence[int]
) -> tuple[Bools, Bools]:
    """On a grid, which points are outside the domain, and which are next to another material or to the outside."""
    box = problem.box
    fine = grid(problem, shown, cut, count)
    points = fine.reshape(-1, len(box.low)).clip(box.low + 1e-9 * box.width, box.high - 1e-9 * box.width)
    labels = _materials(problem, points).reshape(fine.shape[:2])
    edges = (np.diff(labels, axis=0, prepend=labels[:1]) != 0) | (np.diff(labels, prepend=labels[:, :1]) != 0)
    return labels < 0, edges


def has_outlines(problem: Problem) -> bool:
    return bool(problem.domain.shape or material_tests(problem))


def is_to_scale(problem: Problem, shown: Sequence[int]) -> bool:
    """Whether a map's two axes have the same scale: a shape's do, unless it is very slender."""
    return bool(problem.domain.shape) and 1 / 12 < problem.box.width[shown[0]] / problem.box.width[shown[1]] < 12


def is_wide(problem: Problem, shown: Sequence[int]) -> bool:
    """Whether its panels go one below another."""
    return bool(problem.domain.shape) and problem.box.width[shown[0]] > 2.5 * problem.box.width[shown[1]]
