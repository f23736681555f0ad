"""Time and peak memory of `colloca solve`, whole process, with the true error against independent references.

python benchmarks/speed.py [NAME ...] [--seeds 3]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.special import roots_hermite

import colloca

TOLERANCES = {"helmholtz": 1e-6, "advection": 1e-5, "burgers": 1e-4, "kovasznay": 1e-6, "beam": 1e-8}


def burgers(t: np.ndarray, x: np.ndarray, nu: float = 0.01 / np.pi) -> np.ndarray:
    """The Cole–Hopf solution, by Gauss–Hermite quadrature."""
    nodes, weights = roots_hermite(150)
    y = x[:, None] - np.sqrt(4 * nu * t)[:, None] * nodes
    density = weights * np.exp(-np.cos(np.pi * y) / (2 * np.pi * nu))
    return -(np.sin(np.pi * y) * density).sum(axis=1) / density.sum(axis=1)


def true_error(solution: colloca.Solution) -> float:
    problem = solution.problem
    points = problem.box.sample(40_000, np.random.default_rng(1))
    exact = [problem.statement.exact.get(name) for name in problem.unknowns]
    want = solution.evaluate(exact, points) if all(exact) else burgers(*points.T)[None]
    gap = solution.evaluate(problem.unknowns, points) - want
    return float(np.max(np.sqrt(np.mean(gap**2, axis=1)) / want.std(axis=1)))


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} did not converge")
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TOLERANCES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    command = str(Path(sys.executable).with_name("colloca"))
    print("| Example | Tolerance | Seconds, by seed | Median | Peak MB | Worst true error |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as scratch:
        # All the timing comes first: a child's peak memory counts its parent's, which measuring errors raises.
        runs = {
            name: [
                timed(
                    [
                        command,
                        "solve",
                        name,
                        f"--tol={TOLERANCES[name]}",
                        f"--seed={seed}",
                        "-o",
                        f"{scratch}/{name}{seed}",
                    ]
                )
                for seed in range(options.seeds)
            ]
            for name in options.names
        }
        for name, measured in runs.items():
            seconds, memory = zip(*measured)
            error = max(true_error(colloca.load(f"{scratch}/{name}{seed}")) for seed in range(options.seeds))
            each = " / ".join(f"{value:.1f}" for value in seconds)
            figures = f"{statistics.median(seconds):.1f} | {max(memory):.0f} | {error:.0e}"
            print(f"| {name} | {TOLERANCES[name]:.0e} | {each} | {figures} |")


if __name__ == "__main__":
    main()
