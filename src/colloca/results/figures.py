"""Pictures of fields over a box."""

from collections.abc import Callable, Mapping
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
    columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    size = (max(4.6 * columns, 6.4), 3.7 * rows + 0.7)
    figure = Figure(figsize=size)
    # Fixed margins, in inches: a layout engine would draw everything twice.
    margins = dict(left=0.9 / size[0], right=1 - 0.45 / size[0], bottom=0.55 / size[1], top=1 - 1.0 / size[1])
    figure.subplots_adjust(**margins, wspace=0.38, hspace=0.4)
    figure.suptitle(f"{problem.title}\n{caption}".strip(), parse_math=False, y=1 - 0.12 / size[1])
    for place, (name, field, cut) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        draw(axes, problem, field, shown, cut, signed)
        at = ", ".join(f"{problem.coordinates[axis]} = {value:g}" for axis, value in cut.items())
        axes.set_title(f"{name} at {at}" if at else name, parse_math=False)
    return figure


def views(problem: Problem) -> tuple[list[int], list[dict[int, float]]]:
    """The axes to draw, and the values of the others in each panel."""
    time, space = problem.scope.time, list(problem.scope.space_axes)
    shown = space[:2] if time is None or len(space) > 1 else [time, *space]
    others = [axis for axis in range(len(problem.coordinates)) if axis not in shown]
    if not others:
        return shown, [{}]
    stepped = time if time in others else others[0]
    box, shares = problem.box, (0.0, 0.5, 1.0) if stepped == time else (0.25, 0.5, 0.75)
    centre = {axis: box.centre[axis] for axis in others}
    return shown, [centre | {stepped: box.low[stepped] + share * box.width[stepped]} for share in shares]


def draw(
    axes: Any, problem: Problem, field: Sampled, shown: list[int], cut: Mapping[int, float], signed: bool = True
) -> None:
    """A curve or a map. Unless `signed` is off, a field that takes both signs is coloured about zero."""
    box = problem.box
    lines = [np.linspace(*box.ends(axis), 4001 if len(shown) == 1 else 181) for axis in shown]
    grid = dict(zip(shown, np.meshgrid(*lines))) | dict(cut)
    points = np.stack(np.broadcast_arrays(*(grid[axis] for axis in range(len(box.low)))), axis=-1)
    heights = field(points.reshape(-1, len(box.low))).reshape(points.shape[:-1])
    axes.set_xlabel(problem.coordinates[shown[0]])
    axes.locator_params(nbins=5)
    if len(shown) == 1:
        axes.plot(lines[0], heights)
        axes.set_xlim(box.ends(shown[0]))
        axes.grid(alpha=0.3)
        return
    finite = heights[np.isfinite(heights)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    signed &= min(-low, high) > 0.2 * max(-low, high)
    colours = dict(cmap="RdBu_r", vmin=-max(-low, high), vmax=max(-low, high)) if signed else dict(cmap="viridis")
    extent = [*box.ends(shown[0]), *box.ends(shown[1])]
    image = axes.imshow(heights, origin="lower", extent=extent, aspect="auto", interpolation="bilinear", **colours)
    axes.set_ylabel(problem.coordinates[shown[1]])
    axes.figure.colorbar(image, ax=axes, pad=0.03)
