"""The least errors: examples solved with only --tol changed, against references good to more digits.

python benchmarks/records.py [NAME ...]
"""

import sys
import tempfile

import numpy as np
from common import COMMAND, row, timed
from race.courses import COURSES

import colloca

TOLERANCES = {"burgers": 3e-9, "allen-cahn": 4e-7, "kdv": 1e-6, "kovasznay": 1e-8}
_FRAMES = 50


def spectral(name: str, count: int, steps: int) -> np.ndarray:
    """At `_FRAMES` times and 1,024 places, by Fourier modes and exponential Runge–Kutta of fourth order."""
    x, k, step = np.linspace(-1, 1, 2**22, endpoint=False), np.pi * np.arange(count // 2 + 1), 1 / steps
    # From a far finer grid, as Allen–Cahn's start has a kink.
    modes = np.fft.rfft(np.cos(np.pi * x) * (x**2 if name == "allen-cahn" else 1), norm="forward")[: len(k)]
    linear = 5 - 1e-4 * k**2 if name == "allen-cahn" else 0.022**2 * 1j * k**3

    def rest(modes: np.ndarray) -> np.ndarray:
        u = np.fft.irfft(modes, norm="forward")
        return (
            np.fft.rfft(u * u * u, norm="forward") * -5
            if name == "allen-cahn"
            else np.fft.rfft(u * u, norm="forward") * -0.5j * k
        )

    z = step * linear[:, None] + np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)  # a mean on a circle does not cancel
    terms = (
        z**2 * (np.exp(z / 2) - 1),
        -4 - z + np.exp(z) * (4 - 3 * z + z**2),
        2 + z + np.exp(z) * (z - 2),
        -4 - 3 * z - z**2 + np.exp(z) * (4 - z),
    )
    (half, first, middle, last), decay, frames = (
        [step * np.mean(term / z**3, axis=1) for term in terms],
        np.exp(step * linear / 2),
        [],
    )
    for taken in range(1, steps + 1):
        at_start = rest(modes)
        at_a = rest(a := decay * modes + half * at_start)
        at_b = rest(decay * modes + half * at_a)
        modes = (
            decay**2 * modes
            + first * at_start
            + 2 * middle * (at_a + at_b)
            + last * rest(decay * a + half * (2 * at_b - at_start))
        )
        if taken % (steps // _FRAMES) == 0:
            frames.append(np.fft.irfft(modes, norm="forward")[:: count // 1024])
    return np.array(frames).ravel()


def reference(solution: colloca.Solution, name: str) -> tuple[np.ndarray, np.ndarray, float]:
    """Points, the fields there, and how much those change at half the resolution."""
    points = solution.problem.box.sample(40_000, np.random.default_rng(1))
    if name == "kovasznay":
        return points, solution.evaluate(list(solution.problem.statement.exact.values()), points), 0.0
    if name == "burgers":
        fine, coarse = (COURSES[name].exact(np, *points.T, nodes)[0] for nodes in (300, 150))
    else:
        grid = np.meshgrid(np.arange(1, _FRAMES + 1) / _FRAMES, np.linspace(-1, 1, 1024, endpoint=False), indexing="ij")
        points, count = np.stack(grid, axis=-1).reshape(-1, 2), 16384 if name == "allen-cahn" else 2048
        fine, coarse = (
            spectral(name, count // each, (4000 if name == "allen-cahn" else 40_000) // each) for each in (1, 2)
        )
    return points, fine[None], float(np.linalg.norm(fine - coarse) / np.linalg.norm(fine))


def main() -> None:
    names = sys.argv[1:] or list(TOLERANCES)
    row("Example", "Tolerance", "Status", "Seconds", "Peak MB", "Estimate", "Relative L2 error", "The reference's own")
    row(*["---"] * 8)
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            timed([COMMAND, "solve", name, f"--tol={TOLERANCES[name]}", "-o", f"{scratch}/{name}"], (0, 3))
            for name in names
        ]
        for name, (seconds, memory) in zip(names, runs):
            solution = colloca.load(f"{scratch}/{name}")
            points, want, own = reference(solution, name)
            gaps = solution.evaluate(solution.problem.unknowns, points) - want
            error = np.max(np.linalg.norm(gaps, axis=1) / np.linalg.norm(want, axis=1))
            figures = (f"{each:.1e}" for each in (solution.error_estimate or np.nan, error, own))
            row(name, TOLERANCES[name], solution.status, f"{seconds:.0f}", f"{memory:.0f}", *figures)


if __name__ == "__main__":
    main()
