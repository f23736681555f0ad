"""Pictures of how training went: the loss terms, and snapshots with the residual at each time."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from colloca.arrays import Array
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.networks.trial import Field, Trial, values
from colloca.problem.problem import Problem
from colloca.results.figures import draw
from colloca.results.views import views
from colloca.training.history import History

_LABELS = {"equation": "Lr, equations", "boundary": "Lb, boundary", "initial": "Li, initial"}


def residual(system: System, field: Field, points: Array) -> Array:
    """The sum of the equations' squared residuals, in their own units."""
    return np.sum(system.blocks[0].values(field, points) ** 2, axis=0)


def losses(history: History) -> Figure:
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.add_subplot(yscale="log", xlabel="step", ylabel="mean square, scaled")
    for kind in dict.fromkeys(kind for entry in history.losses for kind in entry):
        heights = [entry.get(kind) or np.nan for entry in history.losses]
        axes.plot(history.steps, heights, marker="." if len(heights) < 60 else "", label=_LABELS.get(kind, kind))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure


def snapshots(problem: Problem, history: History, most: int = 5) -> Figure:
    """The first unknown at some steps, each over Lr(t) where the problem has time."""
    picks = np.unique(np.linspace(0, len(history.snapshots) - 1, most).round().astype(int))
    time = problem.scope.time
    shown, cuts = views(problem)
    figure = Figure(figsize=(max(3.1 * len(picks), 5), 2.9 if time is None else 4.8), layout="constrained")
    grid = figure.subplots(1 if time is None else 2, len(picks), squeeze=False, sharey="row")
    for column, (step, trial) in enumerate(history.snapshots[pick] for pick in picks):
        draw(grid[0, column], problem, functools.partial(_inside, trial), shown, cuts[len(cuts) // 2])
        grid[0, column].set_title(f"{problem.unknowns[0]} at step {step}")
        if time is not None:
            draw_residual_in_time(grid[1, column], problem, trial, trial.box)
        if column:
            for axes in grid[:, column]:
                axes.set_ylabel("")
    return figure


def draw_residual_in_time(axes: Axes, problem: Problem, field: Field, box: Box) -> None:
    """Lr(t), the mean over space of the squared residual, for the times in the box."""
    time = problem.scope.time
    assert time is not None
    times = np.linspace(*box.ends(time), 201)[1:]
    places = problem.domain.part(box.at(time, times[0])).sample(100, np.random.default_rng(0))
    points = np.tile(places, (len(times), 1, 1))
    points[..., time] = times[:, None]
    squares = residual(System.of(problem), field, points.reshape(-1, points.shape[-1])).reshape(len(times), -1)
    axes.semilogy(times, squares.mean(axis=1))
    name = problem.coordinates[time]
    axes.set(xlabel=name, ylabel=f"Lr({name})", xlim=problem.box.ends(time))
    axes.grid(alpha=0.3)


def _inside(trial: Trial, points: Array) -> Array:
    """A snapshot taken while marching covers only its own window."""
    inside, heights = trial.box.contains(points), np.full(len(points), np.nan)
    heights[inside] = values(trial, points[inside])[:, 0]
    return heights
