"""The time of one Gauss–Newton step against the dimension and the number of points, for Poisson's equation in a cube.

python benchmarks/scaling.py [DIMENSION ...]
"""

import sys
import time

import numpy as np
from common import row

import colloca
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.linalg.machine import tuned
from colloca.strategies.starts import starting_networks
from colloca.training.gauss_newton import GaussNewton


def poisson(dim: int) -> colloca.Problem:
    keys = {"equations": [f"laplace(u) = {2 * dim}"], "conditions": ["u = dot(x, x) on boundary"]}
    return colloca.Problem(unknowns=["u"], **keys, domain={"x": {"range": (0, 1), "dim": dim}})


def step_seconds(dim: int, rows: int) -> tuple[int, float]:
    """For the deep network that shares its structure across components. The least of five."""
    system, rng, times = System.of(poisson(dim)), np.random.default_rng(0), []
    network = starting_networks(system)[1]
    trial = system.trial(network, network.initial(rng), np.array([dim / 3]), np.array([dim**0.5 / 3]))
    batch = GuidedSampler(system, rng).draw(trial, rows)
    for _ in range(5):
        start = time.process_time()
        GaussNewton(1.0).advance(trial, batch, 1)
        times.append(time.process_time() - start)
    return batch.rows, min(times)


def main() -> None:
    row("Dimension", "Residuals", "Step, ms", "Residuals", "Step, ms", "Solve to 1e-4, s", "True error")
    row(*["---"] * 7)
    for dim in map(int, sys.argv[1:] or (10, 100, 1000)):
        with tuned():
            steps = [
                (count, f"{1e3 * seconds:.0f}")
                for count, seconds in (step_seconds(dim, rows) for rows in (1000, 10_000))
            ]
        start = time.process_time()
        solution = colloca.solve(poisson(dim))
        whole = time.process_time() - start
        x = np.random.default_rng(1).random((2000, dim))
        error = np.sqrt(np.mean((solution(x=x) - np.sum(x**2, axis=1)) ** 2)) / np.sum(x**2, axis=1).std()
        row(dim, *steps[0], *steps[1], f"{whole:.1f}", f"{error:.0e}")


if __name__ == "__main__":
    main()
