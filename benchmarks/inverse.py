"""Fits to noisy readings: how often the intervals hold the truth, many rows, and a race with DeepXDE.

python benchmarks/inverse.py coverage
python benchmarks/inverse.py rows
python benchmarks/inverse.py race PYTHON     # a Python that has DeepXDE and PyTorch
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import COMMAND, timed
from race.courses import COURSES
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import colloca

BURGERS = """unknowns = ["u"]
equations = ["u_t + u*u_x = nu*u_xx"]
conditions = ["u = -sin(pi*x) at t = 0", "u = 0 on boundary"]
domain = { t = [0, 1], x = [-1, 1] }
infer.nu = { guess = 0.2, min = 0 }
data = [{ file = "u.csv" }]
"""
COOLING = """unknowns = ["u"]
equations = ["u_t = k*u_xx"]
conditions = ["u = a*sin(pi*x) at t = 0", "u = 0 on boundary"]
domain = { t = [0, 1], x = [0, 1] }
infer = { k = { guess = 1, min = 0 }, a = { guess = 1 } }
data = [{ file = "u.csv" }]
"""


def cooling(folder: Path, count: int, rng: np.random.Generator) -> tuple[Path, dict[str, float]]:
    t, x = rng.random((2, count))
    u = 2 * np.sin(np.pi * x) * np.exp(-0.1 * np.pi**2 * t) + 0.05 * rng.standard_normal(count)
    np.savetxt(folder / "u.csv", np.transpose([t, x, u]), "%.8g", ",", header="t,x,u", comments="")
    (folder / "problem.toml").write_text(COOLING)
    return folder / "problem.toml", {"k": 0.1, "a": 2}


def heat(rng: np.random.Generator) -> tuple[colloca.Problem, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        path, truth = cooling(Path(folder), 60, rng)
        return colloca.Problem.load(path), truth


def epidemic(rng: np.random.Generator) -> tuple[colloca.Problem, dict[str, float]]:
    """Only the infected are counted."""
    t = np.linspace(1, 60, 30)
    sick = solve_ivp(
        lambda _, y: [-0.4 * y[0] * y[1], (0.4 * y[0] - 0.1) * y[1]],
        (0, 60),
        [0.99, 0.01],
        t_eval=t,
        rtol=1e-10,
        atol=1e-12,
    ).y[1]
    problem = colloca.Problem(
        unknowns=["S", "I"],
        equations=["S_t = -b*S*I", "I_t = (b*S - g)*I"],
        conditions=["S = 0.99 at t = 0", "I = 0.01 at t = 0"],
        domain={"t": (0, 60)},
        infer={"b": {"guess": 1, "min": 0}, "g": {"guess": 1, "min": 0}},
        data=[{"values": {"t": t, "I": sick + 0.01 * rng.standard_normal(len(t))}}],
    )
    return problem, {"b": 0.4, "g": 0.1}


def coverage() -> None:
    for make in heat, epidemic:
        held = []
        for draw in range(50):
            problem, truth = make(np.random.default_rng(draw))
            found = colloca.solve(problem, seed=draw).report["inferred"]
            held.append(
                [found[name]["interval"][0] < value < found[name]["interval"][1] for name, value in truth.items()]
            )
        print(
            f"{make.__name__}: of 50 intervals, {dict(zip(truth, np.sum(held, axis=0).tolist()))} hold the truth",
            flush=True,
        )


def solved(problem: Path, *options: str) -> tuple[float, float, dict]:
    seconds, memory = timed([COMMAND, "solve", str(problem), "-o", str(problem.parent / "run"), *options])
    return seconds, memory, json.loads((problem.parent / "run" / "report.json").read_text())["inferred"]


def rows() -> None:
    for count in 10**4, 10**5, 10**6:
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory, found = solved(cooling(Path(folder), count, np.random.default_rng(0))[0])
        value, error = found["k"]["value"], found["k"]["stderr"]
        print(f"{count:,} rows: {seconds:.1f} s, {memory:.0f} MB, k = {value:.6f} ± {error:.1e}", flush=True)


def race(python: str) -> None:
    rng = np.random.default_rng(0)
    t, x = rng.random(600), rng.uniform(-1, 1, 600)

    def burgers(_: object, nu: float) -> np.ndarray:
        return COURSES["burgers"].exact(np, t, x, nu=nu)[0]

    u = burgers(None, 0.01) + 0.01 * rng.standard_normal(600)
    (best,), ((variance,),) = curve_fit(burgers, None, u, [0.01])
    print(f"Least squares around the exact solution: nu = {best:.7f} ± {variance**0.5:.1e}")
    with tempfile.TemporaryDirectory() as name:
        np.savetxt(
            (folder := Path(name)) / "u.csv", np.transpose([t, x, u]), delimiter=",", header="t,x,u", comments=""
        )
        (folder / "problem.toml").write_text(BURGERS)
        for seed in range(3):
            seconds, _, found = solved(folder / "problem.toml", f"--seed={seed}")
            print(f"Colloca: {seconds:.1f} s, off by {abs(found['nu']['value'] / best - 1):.1e}", flush=True)
        peer = [python, str(Path(__file__).with_name("inverse_peer.py")), str(folder / "u.csv"), str(best), "150"]
        subprocess.run(peer, env=os.environ | {"DDE_BACKEND": "pytorch"}, check=True)


if __name__ == "__main__":
    {"coverage": coverage, "rows": rows, "race": race}[sys.argv[1]](*sys.argv[2:])
