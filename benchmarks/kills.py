"""Kill solves at random moments, and resume them: marching, steady and inverse. Each must converge to the right answer.

python benchmarks/kills.py [COUNT]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import COMMAND, timed
from race.courses import COURSES, error

import colloca

RUNS = {
    "burgers": ("burgers", 1e-5),
    "spiral": (Path(__file__).parent / "race" / "spiral.toml", 1e-6),
    "cooling": ("cooling", 1e-6),
}


def main() -> None:
    count, rng, right, whole = int(sys.argv[1]) if sys.argv[1:] else 30, np.random.default_rng(0), 0, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, (source, tol) in RUNS.items():
            timed([COMMAND, "solve", source, f"--tol={tol}", "-o", f"{scratch}/{name}"])
            whole[name] = colloca.load(f"{scratch}/{name}")
        for seed in range(count):
            name, folder = list(RUNS)[seed % 3], Path(scratch) / str(seed)
            (source, tol), unbroken = RUNS[name], whole[name]
            arguments = [COMMAND, "solve", source, f"--tol={tol}", f"--seed={seed}", "-o", folder]
            process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while not (folder / "solution.safetensors").exists():
                time.sleep(0.005)
            time.sleep(delay := rng.uniform(0, 0.8 * unbroken.report["seconds"]))
            process.kill()
            process.wait()
            left = colloca.load(folder).status
            timed([COMMAND, "resume", folder], (0, 3))
            solution = colloca.load(folder)
            points = (
                np.transpose(COURSES[name].test_points()) if name in COURSES else solution.problem.box.sample(5000, rng)
            )
            fields = solution.problem.varying
            want = COURSES[name].exact(np, *points.T) if name in COURSES else unbroken.evaluate(fields, points)
            reached = error(solution.evaluate(fields, points), want)
            right += solution.status == "converged" and reached <= tol * (1 if name in COURSES else 2)
            print(f"{name}, killed after {delay:.1f} s as {left}: {solution.status}, error {reached:.0e}", flush=True)
    print(f"{right} of {count} resumed and converged")


if __name__ == "__main__":
    main()
