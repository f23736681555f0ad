"""A picture of the domain with each condition's place marked, so that a slip shows before training."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colloca.arrays import Floats
from colloca.partition.layout import Layout
from colloca.problem.checks import bare_boundary
from colloca.problem.division import tests_for
from colloca.problem.interfaces import axes_of
from colloca.problem.patches import Patch
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint

_COLUMNS = 4
_MOST_PANELS = 16
_FEW_DOTS = 20  # below which a place is a set of points, drawn large
_GRID = {1: 1, 2: 61, 3: 13}  # boxes along each axis in which interfaces are drawn, by dimension


def places(problem: Problem) -> Figure:
    """A panel for each place, so that none hides another. With two or more space coordinates, time is left out."""
    space, box, rng = list(problem.scope.space_axes), problem.box, np.random.default_rng(0)
    if set(space) == set(problem.domain.axes):
        space = list(problem.domain.axes)  # x across and y up, whatever their order in [domain]
    shown = space[:3] if len(space) > 1 else list(range(len(box.low)))
    marks = [(title, patches, "tab:blue") for title, patches in _panels(problem.conditions)]
    if len(interfaces := _interface_points(problem, tuple(sorted(shown)))):
        marks.append(("interfaces", (), "tab:green"))
    if bare := bare_boundary(problem):
        marks.append(("no condition", tuple(bare), "tab:red"))
    marks = marks or [("the domain", (), "")]
    columns = min(len(marks), _COLUMNS if len(marks) > 6 else 3)
    rows, lines = -(-len(marks) // columns), max(title.count("\n") for title, _, _ in marks)
    figure = Figure(figsize=(3.9 * columns + 0.5, (3.3 + 0.17 * lines) * rows + 0.6), layout="constrained")
    figure.suptitle(problem.title, parse_math=False)
    ground = problem.domain.boundary(set()) if len(shown) == 3 else [problem.domain.interior]
    backdrop = np.vstack([patch.sample(int(12_000 / len(ground)) + 1, rng, 0.15) for patch in ground])
    for place, (title, patches, colour) in enumerate(marks, 1):
        axes: Any = figure.add_subplot(rows, columns, place, projection="3d" if len(shown) == 3 else None)
        _dots(axes, backdrop[:, shown], color="0.85", markersize=1.2 if len(shown) == 3 else 3)
        crowd = max(1, len(patches) // _COLUMNS)
        dots = [patch.sample(int(1000 * patch.extent / crowd) + 24, rng, 0.2)[:, shown] for patch in patches]
        if title == "interfaces" and not patches:
            dots = [interfaces[:, np.argsort(np.argsort(shown))]]
        dots = [np.unique(points, axis=0) for points in dots]
        for points in (points for points in dots if len(points) < _FEW_DOTS):
            _dots(axes, points, color=colour, markersize=8)
        if many := [points for points in dots if len(points) >= _FEW_DOTS]:
            _dots(axes, np.vstack(many), color=colour, markersize=1.5 if len(shown) == 3 or crowd > 4 else 2.5)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set(**{f"{key}label": problem.coordinates[axis] for key, axis in zip("xyz", shown)})
        axes.locator_params(nbins=4)
        for key, axis in zip("xyz", shown):
            if ticks := problem.ticks(axis):
                getattr(axes, f"set_{key}ticks")(list(ticks), list(ticks.values()), parse_math=False)
        if len(shown) == 1:
            axes.set_yticks([])
        elif problem.scope.time not in shown and np.ptp(np.log(box.width[shown])) < np.log(30):
            axes.set_aspect("equal")
    return figure


def _panels(conditions: Sequence[Constraint]) -> list[tuple[str, tuple[Patch, ...]]]:
    """A title and patches for each place. Among very many, those whose texts differ only in digits share a panel."""
    by_place: dict[tuple[Patch, ...], list[str]] = {}
    for condition in conditions:
        if not condition.is_global:
            by_place.setdefault(condition.patches, []).append(_short(condition.text))
    groups = [[("\n".join(texts), patches)] for patches, texts in by_place.items()]
    if len(groups) > _MOST_PANELS:
        by_form = defaultdict(list)
        for (panel,) in groups:
            by_form[re.sub(r"-?[0-9.]+", "", panel[0])].append(panel)
        groups = list(by_form.values())
    if len(groups) > _MOST_PANELS:
        groups[_MOST_PANELS - 1 :] = [[panel for group in groups[_MOST_PANELS - 1 :] for panel in group]]
    return [
        (
            group[0][0] + (f"\nand {len(group) - 1} more" if len(group) > 1 else ""),
            tuple(patch for _, patches in group for patch in patches),
        )
        for group in groups
    ]


def _interface_points(problem: Problem, axes: tuple[int, ...]) -> Floats:
    """Points on the interfaces between materials, in the coordinates `axes`."""
    tests = tests_for(problem.equations, problem.scope, sources=False, cuts=())
    if not tests or len(axes) > 3 or not set(problem.domain.axes) <= set(axes):
        return np.zeros((0, len(axes)))
    layout = replace(Layout.of(problem, axes), tests=tuple(test for test in tests if axes_of(test) <= set(axes)))
    # An odd grid, set off from the domain's, has no side in which a drawn interface would lie.
    count, width = _GRID[len(axes)], layout.high - layout.low
    lines = np.linspace(layout.low - 0.00137 * width, layout.high + 0.00291 * width, count + 1)
    indices = np.indices((count,) * len(axes)).reshape(len(axes), -1).T
    rule = layout.surface_rule(np.take_along_axis(lines, indices, 0), np.take_along_axis(lines, indices + 1, 0), 4)
    sides = [layout.regions(rule.points + side * layout.margin * rule.normals) for side in (-1, 1)]
    return rule.points[np.minimum(*sides) >= 0]


def _dots(axes: Any, points: Any, **style: Any) -> None:
    axes.plot(*points.T, *[np.zeros(len(points))] * (points.shape[1] == 1), "o", markeredgewidth=0, **style)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) < 48 else f"{text[:22]} … {text[-22:]}"
