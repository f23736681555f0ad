"""Colloca with default settings against tuned PINN libraries and a classical solver: whole process, true error.

    python benchmarks/race/run.py [COURSE ...] [--peers FOLDER] [--only LIBRARY ...]

The other libraries are installed into an environment of their own. Colloca's seconds are CPU time, and theirs
wall time. Results gather in results.json in that folder, and are drawn in race.png.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from courses import COURSES, error

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))
from common import COMMAND, PEERS, PINN_LIBRARIES, python_with, row, timed  # noqa: E402

TOLERANCES = {"helmholtz": 1e-6, "advection": 1e-5, "burgers": 1e-4, "fisher": 1e-4, "spiral": 1e-4, "hole": 1e-4}
SEARCH = {"linesearch": "armijo", "adaptive_matrix_regularization": True}


def network(widths, act, scale, points, **more):
    return {"widths": widths, "act": act, "scale": scale, "points": points, **more}


# The best set-ups that we have found. jinns is left out where it was behind ScimBa in trials.
ENTRIES = {
    "helmholtz": {
        "jinns": network([100], "sin", 18, 900, damping=1e-7),
        "scimba": network([100], "sin", 18, 900),
        "deepxde": network([40, 40], "sin", 10, 900, adam=1000),
        "scipy": {},
    },
    "advection": {
        "jinns": network([80], "sin", 100, 1000, damping=1e-6),
        "scimba": network([80], "sin", 100, 1000),
        "deepxde": network([80], "sin", 215, 1500, adam=1000, weight=1 / 30, wave=2),
        "scipy": {},
    },
    "burgers": {
        "scimba": network([12] * 4, "tanh", 1, 2000, options=SEARCH | {"adaptive_matrix_regularization_increase": 3.0}),
        "deepxde": network([20] * 3, "tanh", 1, 2500, adam=2000, adaptive=True, start="Glorot normal"),
        "scipy": {},
    },
    "fisher": {"scimba": network([10] * 3, "tanh", 3, 600, options={"matrix_regularization": 1e-8})},
    "spiral": {"scimba": network([16, 16], "tanh", 1, 600)},
    "hole": {"scimba": network([16, 16], "tanh", 2, 800)},
}


def peer(python: Path, library: str, course: str, seed: int) -> dict:
    settings = ENTRIES[course][library] | {"course": course, "seed": seed, "tol": TOLERANCES[course]}
    settings["seconds"] = 150 if library == "deepxde" else 60
    with tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"RACE_START": str(time.time()), "DDE_BACKEND": "pytorch"}
        _, memory = timed([python, HERE / f"with_{library}.py", json.dumps(settings)], stdout=output, env=environment)
        output.seek(0)
        return {"trace": [json.loads(line[5:]) for line in output if line.startswith("RACE ")], "memory": memory}


def ours(course: str, seed: int, tol: float) -> dict:
    source = file if (file := HERE / f"{course}.toml").exists() else course
    with tempfile.TemporaryDirectory() as folder:
        seconds, memory = timed([COMMAND, "solve", source, f"--tol={tol}", f"--seed={seed}", "-o", folder])
        reached = subprocess.run([sys.executable, __file__, course, "--judge", folder], capture_output=True, check=True)
    return {"trace": [[seconds, float(reached.stdout)]], "memory": memory}


def judge(course: str, folder: str) -> None:
    """In a process of its own, so that this one stays small."""
    import numpy as np

    import colloca

    solution, points = colloca.load(folder), COURSES[course].test_points()
    print(error(solution.evaluate(solution.problem.unknowns, np.transpose(points)), COURSES[course].exact(np, *points)))


def report(results: dict) -> None:
    row("Problem", "Error", "Library", "Seconds, by seed", "Median", "First step", "Best error", "Peak MB")
    row(*["---"] * 8)
    for course, tol in TOLERANCES.items():
        for library, runs in results.get(course, {}).items():
            times = [next((now for now, reached in run["trace"] if reached <= tol), float("inf")) for run in runs]
            best = min(reached for run in runs for _, reached in run["trace"])
            first, memory = (statistics.median(each) for each in zip(*((r["trace"][0][0], r["memory"]) for r in runs)))
            listed = " / ".join(f"{each:.1f}" for each in times)
            row(
                course,
                f"{tol:.0e}",
                library,
                listed,
                f"{statistics.median(times):.1f}",
                f"{first:.1f}",
                f"{best:.0e}",
                f"{memory:.0f}",
            )


def plot(results: dict, path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    names = {
        "colloca": "Colloca",
        "jinns": "jinns",
        "scimba": "ScimBa",
        "deepxde": "DeepXDE",
        "scipy": "SciPy, spectral",
    }
    for axes, course in zip(figure.subplots(1, 3, sharex=True, sharey=True), TOLERANCES):
        for colour, (library, name) in enumerate(names.items()):
            for seed, run in enumerate(results[course].get(library, [])):
                times, errors = np.transpose(run["trace"])
                style = {"marker": "o" * (len(times) < 3), "label": None if seed or course != "helmholtz" else name}
                axes.loglog(times, np.minimum.accumulate(errors).clip(1e-9), color=f"C{colour}", **style)
        axes.axhline(TOLERANCES[course], color="0.6", linestyle=":")
        axes.set(title=course.capitalize(), xlabel="seconds, whole process", ylim=(5e-10, 3))
    figure.axes[0].set_ylabel("true relative error")
    figure.legend(loc="outside right center")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("courses", nargs="*", default=list(TOLERANCES))
    parser.add_argument("--peers", type=Path, default=PEERS)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--judge", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.judge:
        return judge(options.courses[0], options.judge)
    python = None if options.only == ["colloca"] else python_with(PINN_LIBRARIES, options.peers)
    options.peers.mkdir(exist_ok=True)
    file = options.peers / "results.json"
    results = json.loads(file.read_text()) if file.exists() else {}
    for course in options.courses:
        found = results.setdefault(course, {})
        for library in (each for each in (*ENTRIES[course], "colloca") if options.only is None or each in options.only):
            if library != "colloca":  # DeepXDE reaches no target, and is given 150 s
                found[library] = [
                    peer(python, library, course, seed) for seed in range(1 if library == "deepxde" else 3)
                ]
            else:
                found[library] = [ours(course, seed, TOLERANCES[course]) for seed in range(3)]
            file.write_text(json.dumps(results))
    report(results)
    if all(course in results for course in TOLERANCES):
        plot(results, options.peers / "race.png")


if __name__ == "__main__":
    main()
