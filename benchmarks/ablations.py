"""Switch off or vary one mechanism of the solver on cells at a time, and measure the time and the true error.

    python benchmarks/ablations.py [VARIANT ...]

Each solve runs in a new process, in which constants of the solver's modules are replaced. Its CPU seconds leave out the
first imports. The reference is the unchanged solver at a hundredth of the tolerance.
"""

import importlib
import sys
import time
import tomllib
from dataclasses import dataclass

import numpy as np
from common import apart, heading, relative_error, row
from part_problems import PARTS

import colloca
from colloca.api import attempt
from colloca.examples import catalogue
from colloca.strategies import degrees

SECONDS = 60
POINTS = 4000

CAVITY = """
unknowns = ["u", "v", "p"]
equations = ["dot(grad([u, v]), [u, v]) + grad(p) = laplace([u, v])/1000", "div([u, v]) = 0"]
conditions = ["[u, v] = [16*x^2*(1 - x)^2, 0] on top", "[u, v] = [0, 0] elsewhere", "p = 0 at x = 0.5, y = 0.5"]
domain = { x = [0, 1], y = [0, 1] }
"""
TEXTS = {"cantilever": PARTS["cantilever"].problem(), "heat-sink": PARTS["heat-sink"].problem(), "cavity": CAVITY}
TOLERANCES = {"cantilever": 1e-4, "heat-sink": 1e-3, "cavity": 1e-2, "burgers": 1e-6, "allen-cahn": 1e-5}


@dataclass(frozen=True)
class Variant:
    """New values for names in the package `colloca`, and the problems on which they could matter."""

    changes: dict[str, object]
    problems: tuple[str, ...] = tuple(TOLERANCES)


def without_continuation(*_: object) -> None:
    from colloca.strategies.steady import NoGrip

    raise NoGrip


def without_merging(_course: object, track: object, *_: object) -> object:
    return track


def without_multipliers(fit: object, *_: object) -> object:
    return fit


def unmixed(history: list[tuple[np.ndarray, np.ndarray]], _metric: np.ndarray) -> np.ndarray:
    vectors, step = history[-1]
    return vectors + step


def shifted_degree(shift: int) -> dict[str, object]:
    return {"strategies.degrees._AT_THREE_DIGITS": tuple(each + shift for each in degrees._AT_THREE_DIGITS)}


STEADY = ("cantilever", "heat-sink", "cavity")
MARCHED = ("burgers", "allen-cahn")
VARIANTS = {
    "unchanged": Variant({}),
    "moment-weight-1": Variant({"discretise.jacobian.MOMENT_WEIGHT": 1.0}),
    "no-multipliers": Variant({"training.newton.conserving": without_multipliers}, STEADY),
    "no-mixing": Variant({"training.newton._mixed": unmixed}),
    "no-condensation": Variant({"discretise.collocation._CONDENSED_FROM": np.inf}, STEADY),
    "no-graded-cuts": Variant({"strategies.refinement._GATHERED": np.inf}),
    "no-merging": Variant({"strategies.passes._merged": without_merging}, MARCHED),
    "no-continuation": Variant({"strategies.steady._continued": without_continuation}, ("cavity",)),
    "degree-2": Variant(shifted_degree(-2)),
    "degree+2": Variant(shifted_degree(2)),
}


def change(path: str, value: object) -> None:
    """Modules that are imported later get the new value, and those that already hold the old one are given it."""
    module, name = f"colloca.{path}".rsplit(".", 1)
    old = getattr(importlib.import_module(module), name)
    for title, loaded in list(sys.modules.items()):
        if title.startswith("colloca.") and vars(loaded).get(name) is old:
            setattr(loaded, name, value)


def solved(name: str, variant: str, tol: float) -> tuple[float, str, np.ndarray]:
    """The CPU seconds, the status, and the fields at random points."""
    for path, value in VARIANTS[variant].changes.items():
        change(path, value)
    importlib.import_module("colloca.strategies.auto")
    problem = (
        colloca.Problem(**tomllib.loads(TEXTS[name])) if name in TEXTS else colloca.Problem.load(catalogue()[name])
    )
    start = time.process_time()
    solution = attempt(problem, tol=tol, time=SECONDS)
    seconds = time.process_time() - start
    points = problem.domain.interior.sample(POINTS, np.random.default_rng(0))
    return seconds, solution.status, solution.evaluate(problem.unknowns, points)


def cell(name: str, variant: str, reference: np.ndarray) -> str:
    if name not in VARIANTS[variant].problems:
        return ""
    seconds, status, values = apart(solved, name, variant, TOLERANCES[name])
    remark = "" if status == "converged" else f", **{status}**"
    return f"{seconds:.1f} s, {relative_error(values, reference):.0e}{remark}"


def reference_for(name: str) -> np.ndarray:
    _, status, values = apart(solved, name, "unchanged", TOLERANCES[name] / 100)
    if status != "converged":
        sys.exit(f"The reference for {name} is {status}")
    return values


def main(variants: list[str]) -> None:
    references = {name: reference_for(name) for name in TOLERANCES}
    heading("Variant", *(f"{name}, {tol:.0e}" for name, tol in TOLERANCES.items()))
    for variant in variants:
        row(variant, *(cell(name, variant, reference) for name, reference in references.items()))


if __name__ == "__main__":
    main(sys.argv[1:] or list(VARIANTS))
