"""Pictures of fields over the domain."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colloca.arrays import Array
from colloca.problem.problem import Problem

# Values at points shaped (points, coordinates).
Sampled = Callable[[Array], Array]

_COLUMNS = 3


def picture(problem: Problem, fields: Mapping[str, Sampled], caption: str, signed: bool = True) -> Figure:
    """A curve or a map of each field. Beyond two coordinates, maps at three values of the others."""
    shown, cuts = views(problem)
    panels = [(name, field, cut) for name, field in fields.items() for cut in cuts]
    wide = problem.domain.shape and problem.box.width[shown[0]] > 2.5 * problem.box.width[shown[1]]
    columns = 1 if wide else 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    size = (10, 2.5 * rows + 1.2) if wide else (max(4.6 * columns, 6.4), 3.7 * rows + 0.7)
    figure = Figure(figsize=size)
    # Fixed margins, in inches: a layout engine would draw everything twice.
    margins = dict(left=0.9 / size[0], right=1 - 0.45 / size[0], bottom=0.55 / size[1], top=1 - 1.0 / size[1])
    figure.subplots_adjust(**margins, wspace=0.38, hspace=0.4)
    figure.suptitle(f"{problem.title}\n{caption}".strip(), parse_math=False, y=1 - 0.12 / size[1])
    for place, (name, field, cut) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        draw(axes, problem, field, shown, cut, signed)
        at = problem.listed(cut)
        axes.set_title(f"{name} at {at}" if at else name, parse_math=False)
    return figure


def views(problem: Problem) -> tuple[list[int], list[dict[int, float]]]:
    """The axes to draw, and the values of the others in each panel."""
    time, space = problem.scope.time, sorted(problem.scope.space_axes, key=lambda axis: axis not in problem.singled)
    shown = space[:2] if time is None or len(space) > 1 else [time, *space]
    others = [axis for axis in range(len(problem.coordinates)) if axis not in shown]
    if not others:
        return shown, [{}]
    box, bulk, centre = problem.box, problem.domain.bulk, problem.box.centre
    stepped = [axis for axis in (*problem.scope.parameters[:1], time) if axis in others][:1]
    offsets = np.array([-0.5, 0, 0.5] if stepped else [-0.25, 0, 0.25])
    if not stepped:  # a vector's other components move together, along the diagonal
        stepped = [axis for axis in others if bulk and axis in bulk.axes] or others[:1]
        offsets /= len(stepped) ** 0.5 if bulk and bulk.round else 1
    return shown, [
        {axis: centre[axis] + (axis in stepped) * offset * box.width[axis] for axis in others} for offset in offsets
    ]


def grid(problem: Problem, shown: Sequence[int], cut: Mapping[int, float], count: int) -> Array:
    """Points shaped (rows, columns, coordinates), or (columns, coordinates) for one axis."""
    lines = [np.linspace(*problem.box.ends(axis), count) for axis in shown]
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


def draw(
    axes: Any,
    problem: Problem,
    field: Sampled,
    shown: list[int],
    cut: Mapping[int, float],
    signed: bool = True,
    count: int = 0,
) -> None:
    """A curve or a map."""
    heights = heights_of(
        problem,
        field,
        shown,
        cut,
        count or (4001 if len(shown) == 1 else 301 if problem.domain.shape else 81 if problem.domain.bulk else 181),
    )
    if len(shown) == 1:
        axes.plot(np.linspace(*problem.box.ends(shown[0]), len(heights)), heights)
        axes.set(xlabel=problem.coordinates[shown[0]], xlim=problem.box.ends(shown[0]))
        axes.locator_params(nbins=5)
        axes.grid(alpha=0.3)
    else:
        draw_map(axes, problem, heights, shown, cut, colours_for(heights, signed))


def draw_map(
    axes: Any, problem: Problem, heights: Array, shown: list[int], cut: Mapping[int, float], colours: dict[str, Any]
) -> Any:
    box, domain = problem.box, problem.domain
    frame = dict(origin="lower", extent=[*box.ends(shown[0]), *box.ends(shown[1])], aspect="auto")
    image = axes.imshow(spread(heights) if domain.shape else heights, interpolation="bilinear", **frame, **colours)
    axes.set(xlabel=problem.coordinates[shown[0]], ylabel=problem.coordinates[shown[1]])
    axes.locator_params(nbins=5)
    axes.figure.colorbar(image, ax=axes, pad=0.03)
    if domain.shape or problem.division:
        # The outline and the interfaces come from a far finer grid than the field needs.
        fine = grid(problem, shown, cut, 700)
        points = fine.reshape(-1, len(box.low)).clip(box.low + 1e-9 * box.width, box.high - 1e-9 * box.width)
        regions = problem.division.regions(points) if problem.division else 0
        labels = np.where(domain.contains(points), regions, -1).reshape(fine.shape[:2])
        axes.imshow(np.where(labels < 0, 1.0, np.nan), cmap="gray", vmin=0, vmax=1, **frame)
        for label in np.unique(labels)[1:]:
            axes.contour(fine[..., shown[0]], fine[..., shown[1]], labels == label, [0.5], colors="k", linewidths=0.7)
        if domain.shape and 1 / 12 < box.width[shown[0]] / box.width[shown[1]] < 12:
            axes.set_aspect("equal")
    return image


def spread(heights: Array) -> Array:
    """With each NaN replaced by the nearest value, so that the colours reach right up to an outline."""
    from scipy.ndimage import distance_transform_edt

    return heights[tuple(distance_transform_edt(np.isnan(heights), return_distances=False, return_indices=True))]
