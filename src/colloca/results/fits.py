"""Pictures of a fit: readings against the solution, their misfits, and inferred fields with their bands."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colloca.problem.data import Readings
from colloca.problem.regions import anchor_of
from colloca.results.figures import draw, label_axes
from colloca.results.solution import Solution
from colloca.results.views import grid, views

_SHOWN = 4000  # readings of a series


def readings_figure(solution: Solution) -> Figure:
    series = solution.problem.readings[:8]
    figure = Figure(figsize=(9.6, 3.1 * len(series)), layout="constrained")
    for readings, (left, right) in zip(series, figure.subplots(len(series), 2, squeeze=False)):
        _compare(solution, readings, left, right)
    return figure


def _compare(solution: Solution, readings: Readings, left: Any, right: Any) -> None:
    """Along the one coordinate that the readings vary in, or else against the solution's values."""
    step = len(readings.values) // _SHOWN + 1
    points, values = readings.points[::step], readings.values[::step]
    fitted, varying = solution.sampled(readings.expression)(points), np.flatnonzero(np.ptp(points, axis=0))
    along, label = fitted, f"{readings.text}, solved"
    if len(varying) == 1:
        along, label = points[:, varying[0]], solution.problem.labelled(solution.problem.coordinates[varying[0]])
        logarithmic = along.min() > 0 and np.median(along) < along.max() / 10
        line = np.tile(points[0], (500, 1))
        line[:, varying[0]] = (np.geomspace if logarithmic else np.linspace)(along.min(), along.max(), len(line))
        line = line[solution.problem.domain.interior.holds(line)]
        left.plot(line[:, varying[0]], solution.sampled(readings.expression)(line), color="k", linewidth=1, zorder=3)
        for axes in (left, right) if logarithmic else ():
            axes.set_xscale("log")
    else:
        left.axline((fitted[0], fitted[0]), slope=1, color="k", linewidth=1)
    right.axhline(0, color="k", linewidth=1)
    for axes, heights, title in (left, values, "readings and solution"), (right, values - fitted, "misfit"):
        axes.plot(along, heights, ".", markersize=4)
        axes.set_title(f"{readings.text} in {readings.name}: {title}", parse_math=False)
        axes.set_xlabel(label, parse_math=False)
        if len(varying) == 1 and varying[0] in solution.problem.scope.maps:
            label_axes(axes, solution.problem, varying.tolist())
        axes.grid(alpha=0.3)


def bands_figure(solution: Solution, names: list[str]) -> Figure:
    """A curve with its 95% band, or a map beside a map of its standard error."""
    problem = solution.problem
    figure = Figure(figsize=(9.6, 3.6 * len(names)), layout="constrained")
    for row, name in enumerate(names):
        own = list(problem.scope.axes(problem.unknowns.index(name)))
        shown = own if len(own) < 3 else views(problem)[0]
        cut = {axis: float(value) for axis, value in enumerate(anchor_of(problem.domain)) if axis not in shown}
        if len(own) == 1:
            points = grid(problem, shown, cut, 300)
            points = points[problem.domain.interior.holds(points)]
            middle, error = solution.evaluate([name, f"stderr({name})"], points)
            axes = figure.add_subplot(len(names), 1, row + 1)
            label_axes(axes, problem, own)
            axes.fill_between(points[:, own[0]], middle - 1.96 * error, middle + 1.96 * error, alpha=0.3)
            axes.plot(points[:, own[0]], middle)
            axes.set_title(f"{name}, with its 95% band")
            continue
        for column, text in enumerate([name, f"stderr({name})"], 1):
            draw(
                axes := figure.add_subplot(len(names), 2, 2 * row + column),
                problem,
                solution.sampled(text),
                shown,
                cut,
                count=41,
            )
            axes.set_title(text)
    return figure
