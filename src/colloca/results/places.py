"""A picture of the domain with each condition's place marked, so that a slip shows before training."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from colloca.problem.checks import bare_boundary
from colloca.problem.patches import Patch
from colloca.problem.problem import Problem

_COLUMNS = 4


def places(problem: Problem) -> Figure:
    """A panel for each place, so that none hides another. With two or more space coordinates, time is left out."""
    space, box, rng = list(problem.scope.space_axes), problem.box, np.random.default_rng(0)
    shown = space[:3] if len(space) > 1 else list(range(len(box.low)))
    shared: dict[tuple[Patch, ...], list[str]] = {}
    for condition in problem.conditions:
        shared.setdefault(condition.patches, []).append(condition.text)
    marks = [("\n".join(map(_short, texts)), patches, "tab:blue") for patches, texts in shared.items()]
    if problem.division:
        marks.append(("interfaces", tuple(each.patches[0] for each in problem.division.interfaces), "tab:green"))
    if bare := bare_boundary(problem):
        marks.append(("no condition", tuple(bare), "tab:red"))
    marks = marks or [("the domain", (), "")]
    columns = min(len(marks), _COLUMNS if len(marks) > 6 else 3)
    rows, lines = -(-len(marks) // columns), max(title.count("\n") for title, _, _ in marks)
    figure = Figure(figsize=(3.9 * columns + 0.5, (3.3 + 0.17 * lines) * rows + 0.6), layout="constrained")
    figure.suptitle(problem.title, parse_math=False)
    ground = problem.domain.boundary(set()) if len(shown) == 3 else [problem.domain.interior]
    backdrop = np.vstack([patch.sample(int(12_000 / len(ground)), rng, 0.15) for patch in ground])
    for place, (title, patches, colour) in enumerate(marks, 1):
        axes: Any = figure.add_subplot(rows, columns, place, projection="3d" if len(shown) == 3 else None)
        _dots(axes, backdrop[:, shown], color="0.85", markersize=1.2 if len(shown) == 3 else 3)
        for patch in patches:
            points = np.unique(patch.sample(int(1000 * patch.extent), rng, 0.2)[:, shown], axis=0)
            _dots(axes, points, color=colour, markersize=8 if len(points) < 20 else 1.5 if len(shown) == 3 else 2.5)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set(**{f"{key}label": problem.coordinates[axis] for key, axis in zip("xyz", shown)})
        axes.locator_params(nbins=4)
        if len(shown) == 1:
            axes.set_yticks([])
        elif problem.scope.time not in shown and np.ptp(np.log(box.width[shown])) < np.log(30):
            axes.set_aspect("equal")
    return figure


def _dots(axes: Any, points: Any, **style: Any) -> None:
    axes.plot(*points.T, *[np.zeros(len(points))] * (points.shape[1] == 1), "o", markeredgewidth=0, **style)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) < 48 else f"{text[:22]} … {text[-22:]}"
