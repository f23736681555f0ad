"""Pictures of fields over the domain."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colloca.arrays import Array
from colloca.problem.problem import Problem
from colloca.results import solid_figures
from colloca.results.views import (
    Sampled,
    affordable,
    colours_for,
    has_outlines,
    heights_of,
    is_to_scale,
    is_wide,
    outlines,
    panel_title,
    resolution,
    spread,
    views,
)

_COLUMNS = 3
_OUTLINE_DETAIL = 7 / 3  # the points along an outline's grid, for each along the field's


def picture(
    problem: Problem, fields: Mapping[str, Sampled], caption: str, signed: bool = True, seconds: float = math.inf
) -> Figure:
    """A curve or a map of each field. A solid shows its surface and cuts; anything larger, maps at three places.

    Maps are made coarser where evaluating them would take longer than about `seconds` in all.
    """
    if len(problem.scope.space_axes) == 3 and not problem.scope.vector:
        return _solid_picture(problem, fields, caption, signed, seconds)
    shown, cuts = views(problem)
    panels = [(name, field, cut) for name, field in fields.items() for cut in cuts]
    wide = is_wide(problem, shown)
    columns = 1 if wide else 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
    rows = -(-len(panels) // columns)
    figure = _figure(problem, caption, (10, 2.5 * rows + 1.2) if wide else (max(4.6 * columns, 6.4), 3.7 * rows + 0.7))
    for place, (name, field, cut) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        draw(axes, problem, field, shown, cut, signed, affordable(problem, field, shown, cut, seconds / len(panels)))
        axes.set_title(panel_title(problem, name, cut), parse_math=False)
    return figure


def _figure(problem: Problem, caption: str, size: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size)
    # Fixed margins, in inches: a layout engine would draw everything twice.
    margins = dict(left=0.9 / size[0], right=1 - 0.45 / size[0], bottom=0.55 / size[1], top=1 - 1.0 / size[1])
    figure.subplots_adjust(**margins, wspace=0.38, hspace=0.4)
    figure.suptitle(f"{problem.title}\n{caption}".strip(), parse_math=False, y=1 - 0.12 / size[1])
    return figure


def _solid_picture(
    problem: Problem, fields: Mapping[str, Sampled], caption: str, signed: bool, seconds: float
) -> Figure:
    """A row for each field, on one scale of colours: its surface, and three cuts."""
    planes = solid_figures.cuts(problem)
    surface = solid_figures.Surface.of(problem, planes[-1][1])
    figure = _figure(problem, caption, (17, 3.7 * len(fields) + 0.7))
    panels = figure.subplots(len(fields), 1 + len(planes), squeeze=False)
    for row, (name, field) in zip(panels, fields.items()):
        count = min(affordable(problem, field, *planes[0], seconds / panels.size), solid_figures.CUT_POINTS)
        outside = field(surface.points)
        maps = [heights_of(problem, field, shown, cut, count) for shown, cut in planes]
        colours = colours_for(np.concatenate([outside, *(heights.ravel() for heights in maps)]), signed)
        surface.draw(row[0], outside, colours)
        fixed = {axis: value for axis, value in planes[-1][1].items() if axis not in problem.scope.space_axes}
        row[0].set_title(f"{panel_title(problem, name, fixed)}, on the surface", parse_math=False)
        for axes, (shown, cut), heights in zip(row[1:], planes, maps):
            draw_map(axes, problem, heights, shown, cut, colours, colour_bar=axes is row[-1])
            axes.set_title(panel_title(problem, name, cut), parse_math=False)
    return figure


def label_axes(axes: Any, problem: Problem, shown: Sequence[int]) -> None:
    """With the coordinates' names and units. An unbounded or a moving range has ticks of its own."""
    axes.locator_params(nbins=5)
    for line, axis in zip((axes.xaxis, axes.yaxis), shown):
        line.set_label_text(problem.labelled(problem.coordinates[axis]))
        if ticks := problem.ticks(axis):
            line.set_ticks(list(ticks), list(ticks.values()), parse_math=False)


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
    heights = heights_of(problem, field, shown, cut, count or resolution(problem, shown))
    if len(shown) == 1:
        axes.plot(np.linspace(*problem.box.ends(shown[0]), len(heights)), heights)
        axes.set_xlim(problem.box.ends(shown[0]))
        label_axes(axes, problem, shown)
        axes.grid(alpha=0.3)
    else:
        draw_map(axes, problem, heights, shown, cut, colours_for(heights, signed))


def draw_map(
    axes: Any,
    problem: Problem,
    heights: Array,
    shown: list[int],
    cut: Mapping[int, float],
    colours: dict[str, Any],
    colour_bar: bool = True,
) -> Any:
    box, domain = problem.box, problem.domain
    frame = dict(origin="lower", extent=[*box.ends(shown[0]), *box.ends(shown[1])], aspect="auto")
    image = axes.imshow(spread(heights) if domain.shape else heights, interpolation="bilinear", **frame, **colours)
    label_axes(axes, problem, shown)
    if colour_bar:
        axes.figure.colorbar(image, ax=axes, pad=0.05)
    if has_outlines(problem):
        # They come from a finer grid than the field needs.
        count = round(_OUTLINE_DETAIL * max(len(heights), solid_figures.CUT_POINTS))
        outside, edges = outlines(problem, shown, cut, count)
        axes.imshow(np.where(outside, 1.0, np.nan), cmap="gray", vmin=0, vmax=1, **frame)
        axes.imshow(np.where(edges, 0.0, np.nan), cmap="gray", vmin=0, vmax=1, interpolation_stage="rgba", **frame)
    if is_to_scale(problem, shown):
        axes.set_aspect("equal")
    return image


def cells_picture(problem: Problem, field: Any) -> Figure:
    """The cells that a field is made of, at the last time. Those of a solid are shown where they meet its cuts."""
    from matplotlib.collections import PolyCollection

    divided = list(field.axes)  # the space axes, and time where it is treated as one of them
    low, high = field.boxes(None)
    if len(problem.scope.space_axes) == 3:
        planes = solid_figures.cuts(problem, across_each=True)
    else:
        shown = [axis for axis in views(problem)[0] if axis in divided]
        planes = [(shown, {axis: problem.box.centre[axis] for axis in divided if axis not in shown})]
    figure = _figure(problem, f"{len(low):,} cells", (max(4.6 * len(planes), 7), 5 if divided[1:] else 2.4))
    for axes, (shown, cut) in zip(figure.subplots(1, len(planes), squeeze=False)[0], planes):
        cut = {axis: cut.get(axis, problem.box.centre[axis]) for axis in divided if axis not in shown}
        met = np.ones(len(low), bool)
        for axis, value in cut.items():
            met &= (low[:, divided.index(axis)] <= value) & (value < high[:, divided.index(axis)])
        columns = [divided.index(axis) for axis in shown]
        if len(shown) == 1:
            axes.vlines(np.union1d(low[met, columns[0]], high[met, columns[0]]), 0, 1, "k", linewidths=0.5)
            label_axes(axes, problem, shown)
            axes.set_yticks([])
            continue
        place = {axis: problem.box.high[axis] for axis in range(len(problem.coordinates)) if axis not in shown} | cut
        grey = dict(cmap="gray", vmin=-4, vmax=1)
        draw_map(axes, problem, np.zeros((resolution(problem, shown),) * 2), shown, place, grey, colour_bar=False)
        (left, bottom), (right, top) = low[met][:, columns].T, high[met][:, columns].T
        corners = np.transpose([[left, bottom], [right, bottom], [right, top], [left, top]], (2, 0, 1))
        outlines = PolyCollection(list(corners), facecolors="none", edgecolors="tab:blue", linewidths=0.5)
        axes.add_collection(outlines, autolim=False)
        axes.set_title(problem.listed(cut))
    return figure
