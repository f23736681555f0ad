"""The three figures of docs/why-pinns-fail.md, and the numbers in it.

python benchmarks/tutorial.py [FOLDER]
"""

import sys
from pathlib import Path

import colloca
from colloca.api import attempt
from colloca.examples import catalogue
from colloca.results.comparison import Comparison
from colloca.results.training_figures import snapshots

# As its authors ran it on Allen–Cahn, with a network and a set of points that a laptop can train.
SELF_ADAPTIVE = dict(method="self-adaptive", optimizer="adam+lbfgs", steps=10_000, learning_rate=5e-3, scaled=False)


def compared(problem: colloca.Problem, runs: dict[str, dict], tol: float) -> Comparison:
    solutions = {name: attempt(problem, tol=tol, time=600, **settings) for name, settings in runs.items()}
    comparison = Comparison(problem, solutions, {}, None)
    print(
        problem.title,
        comparison.table(),
        *(solution.summary() for solution in solutions.values()),
        sep="\n",
        flush=True,
    )
    return comparison


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    helmholtz, advection = (colloca.Problem.load(catalogue()[name]) for name in ("helmholtz", "advection"))

    plain = compared(helmholtz, {"plain, Adam and L-BFGS": dict(method="plain", optimizer="adam+lbfgs")}, 5e-3)
    plain.figure().savefig(folder / "helmholtz.png", dpi=80)

    collapsed = compared(advection, {"plain": dict(method="plain", optimizer="adam", steps=15_000)}, 1e-2)
    snapshots(advection, collapsed.solutions["plain"].history).savefig(folder / "collapse.png", dpi=80)

    remedies = {"curriculum": dict(method="curriculum"), "MSFFN": dict(method="msffn"), "SA-PINN": SELF_ADAPTIVE}
    compared(advection, remedies, 1e-2).figure().savefig(folder / "remedies.png", dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images"))
