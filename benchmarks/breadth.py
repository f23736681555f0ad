"""Every example through the command and the API at two tolerances, and every other command. Also draws the gallery.

python benchmarks/breadth.py [NAME ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import COMMAND, row, timed

import colloca
from colloca.api import attempt
from colloca.examples import catalogue

GALLERY = Path(__file__).parents[1] / "docs" / "images" / "gallery"
LOOSE = 1e-2
TIGHT = {"cylinder": 3e-3, "bracket": 1e-3, "plate-with-hole": 1e-4, "allen-cahn": 1e-4, "kdv": 1e-4, "hjb": 1e-4}


def clocked(work) -> str:
    start = time.perf_counter()
    work()
    return f"{time.perf_counter() - start:.2f}"


def main(names: list[str], folder: Path) -> None:
    def command(*arguments: object) -> str:
        return f"{timed([COMMAND, *map(str, arguments)], (0, 3), cwd=folder)[0]:.1f}"

    print(f"--help: {timed([COMMAND, '--help'])[0]:.2f} s\n")
    row(
        "Example",
        "`check`",
        "`solve` to 1e-2",
        "API",
        "Tight",
        "`solve`",
        "Load",
        "1 point",
        "1,000,000",
        "`report`",
        "`export`",
    )
    row(*["---"] * 11)
    for name in names:
        tight, problem, run = TIGHT.get(name, 1e-6), colloca.Problem.load(catalogue()[name]), folder / name
        cells = [command("check", name), command("solve", name, "--tol", LOOSE)]
        cells += [clocked(lambda problem=problem: attempt(problem, tol=LOOSE)), f"{tight:.0e}"]
        cells += [command("solve", name, "--tol", tight, "-o", run), clocked(lambda run=run: colloca.load(run))]
        solution = colloca.load(run)
        cells[4] += f" ({solution.status})" * (solution.status != "converged")
        points = np.resize(
            problem.domain.interior.sample(10_000, np.random.default_rng(0)), (10**6, len(problem.coordinates))
        )
        cells += [clocked(lambda s=solution, at=at: s.evaluate(s.problem.varying, at)) for at in (points[:1], points)]
        cells += [command("report", run), "" if problem.scope.vector else command("export", run, "--format", "netcdf")]
        row(name, *cells)
        GALLERY.mkdir(exist_ok=True)
        solution.plot().savefig(GALLERY / f"{name}.png", dpi=60)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or list(catalogue()), Path(scratch))
