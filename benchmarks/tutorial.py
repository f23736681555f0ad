"""The figures of docs/why-pinns-fail.md and the numbers in it, and the three remedies on equal terms under Adam.

python benchmarks/tutorial.py [FOLDER]
"""

import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import colloca
from colloca.api import attempt
from colloca.examples import catalogue
from colloca.results.comparison import Comparison
from colloca.results.figures import draw
from colloca.results.training_figures import draw_residual_in_time, snapshots
from colloca.results.views import views

SECONDS = 600
# As its authors ran it on Allen–Cahn, with a network and a set of points that a laptop can train.
SELF_ADAPTIVE = dict(method="self-adaptive", optimizer="adam+lbfgs", steps=10_000, learning_rate=5e-3, scaled=False)


def printed(comparison: Comparison) -> Comparison:
    summaries = [solution.summary() for solution in comparison.solutions.values()]
    print(comparison.problem.title, comparison.table(), comparison.note, *summaries, sep="\n", flush=True)
    return comparison


def each_its_own_way(problem: colloca.Problem, runs: dict[str, dict[str, Any]], tol: float) -> Comparison:
    solutions = {name: [attempt(problem, tol=tol, time=SECONDS, **settings)] for name, settings in runs.items()}
    return printed(Comparison(problem, solutions, {}, None, {}))


def with_residuals(comparison: Comparison) -> Figure:
    """Each method's solution over its Lr(t)."""
    problem, count = comparison.problem, len(comparison.solutions)
    shown, cuts = views(problem)
    figure = Figure(figsize=(3.6 * count, 4.8), layout="constrained")
    grid = figure.subplots(2, count, sharey="row", squeeze=False)
    for (above, below), (name, solution) in zip(grid.T, comparison.solutions.items()):
        draw(above, problem, solution.sampled(problem.unknowns[0]), shown, cuts[0])
        above.set_title(f"{name}: error {comparison.errors[name]:.1e}")
        draw_residual_in_time(below, problem, solution.field, problem.box)
    return figure


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    helmholtz, advection = (colloca.Problem.load(catalogue()[name]) for name in ("helmholtz", "advection"))

    plain = each_its_own_way(helmholtz, {"plain, Adam and L-BFGS": dict(method="plain", optimizer="adam+lbfgs")}, 5e-3)
    plain.figure().savefig(folder / "helmholtz.png", dpi=80)

    collapsed = each_its_own_way(advection, {"plain": dict(method="plain", optimizer="adam", steps=15_000)}, 1e-2)
    snapshots(advection, collapsed.solutions["plain"].history).savefig(folder / "collapse.png", dpi=80)

    remedies = {"curriculum": dict(method="curriculum"), "MSFFN": dict(method="msffn"), "SA-PINN": SELF_ADAPTIVE}
    each_its_own_way(advection, remedies, 1e-2).figure().savefig(folder / "remedies.png", dpi=80)

    entries = ["plain", "curriculum", "msffn", "self-adaptive"]
    fair = printed(colloca.compare(advection, entries, tol=1e-2, time=SECONDS, seeds=3, optimizer="adam"))
    with_residuals(fair).savefig(folder / "remedies-under-adam.png", dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images"))
