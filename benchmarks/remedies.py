"""Switch off one remedy of the trained network at a time, and measure the time and the true error.

    python benchmarks/remedies.py

The problems have one coordinate and one parameter, to be quick, and are kept off the cells that would take them.
"""

import time

import numpy as np
from ablations import change
from common import apart, heading, relative_error, row

import colloca
from colloca.api import attempt

SECONDS = 60
POINTS = 4000
# For each, its equation, its solution, the range of its parameter a, and the tolerance.
PROBLEMS = {
    "fast source": ("u_xx = -a*150^2*sin(150*x)", "a*sin(150*x)", (1, 2), 1e-3),
    "steep front": ("u*u_x = a*u_xx", "-tanh(x/(2*a))", (0.001, 0.06), 1e-4),
}
VARIANTS = {
    "unchanged": None,
    "no-faster-waves": "strategies.remedies.with_faster_waves",
    "no-growth": "strategies.remedies.widened",
}


def cell(name: str, variant: str) -> str:
    change("discretise.formulation.MOST_AXES", 1)
    if remedy := VARIANTS[variant]:
        change(remedy, lambda *_: None)
    equation, exact, parameter, tol = PROBLEMS[name]
    problem = colloca.Problem(
        unknowns=["u"],
        equations=[equation],
        conditions=[f"u = {exact} on boundary"],
        domain={"x": (0, 1)},
        parameters={"a": parameter},
    )
    start = time.process_time()
    solution = attempt(problem, tol=tol, time=SECONDS)
    seconds = time.process_time() - start
    points = problem.domain.interior.sample(POINTS, np.random.default_rng(0))
    error = relative_error(solution.evaluate(["u"], points), solution.evaluate([exact], points))
    remark = "" if solution.status == "converged" else f", **{solution.status}**"
    return f"{seconds:.1f} s, {error:.0e}{remark}"


def main() -> None:
    heading("Variant", *(f"{name}, {tol:.0e}" for name, (*_, tol) in PROBLEMS.items()))
    for variant in VARIANTS:
        row(variant, *(apart(cell, name, variant) for name in PROBLEMS))


if __name__ == "__main__":
    main()
