"""One drawn problem, solved and compared with its true answer."""

import dataclasses
import math
import tempfile
import time
from pathlib import Path

import numpy as np

import colloca
from colloca.api import attempt
from colloca.arrays import Floats

from . import evolution, kinetics, manufactured, plane, steady
from .cases import Case, Draw

FAMILIES = [*kinetics.FAMILIES, *steady.FAMILIES, *plane.FAMILIES, *evolution.FAMILIES, *manufactured.FAMILIES]
TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-4, 1e-5, 1e-6, 1e-7)


@dataclasses.dataclass(frozen=True)
class Trial:
    """Errors and estimates are relative, and keyed by "fields", "eigenvalues" or the name of an output."""

    index: int
    tol: float
    status: str
    seconds: float  # of processor time
    errors: dict[str, float]
    estimates: dict[str, float]
    diagnoses: tuple[str, ...]

    @property
    def is_wrong(self) -> bool:
        return self.status == "converged" and not all(error <= 2 * self.tol for error in self.errors.values())

    def __str__(self) -> str:
        figures = [
            f"{name} {error:.1e} ({self.estimates.get(name, math.nan):.1e})" for name, error in self.errors.items()
        ]
        status = "WRONG" if self.is_wrong else self.status
        head = (
            f"{self.index:4} {family_of(self.index).__name__:19} tol {self.tol:.0e} {status:10} {self.seconds:5.1f} s"
        )
        return "  ".join([head, *figures, *self.diagnoses])


def family_of(index: int):
    return FAMILIES[index % len(FAMILIES)]


def drawn(index: int, folder: Path) -> tuple[Case, float]:
    """The case with this index, and the tolerance to ask for."""
    draw = Draw(np.random.default_rng(index), folder)
    case = family_of(index)(draw)
    return case, draw.one_of(*(tol for tol in TOLERANCES if tol >= case.tightest))


def run(index: int, time_limit: float) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        case, tol = drawn(index, Path(folder))
        problem = colloca.Problem(**case.keys)
    start = time.process_time()
    solution = attempt(problem, tol=tol, seed=index, time=time_limit)
    seconds = time.process_time() - start
    errors, estimates = _compared(solution, case)
    return Trial(index, tol, solution.status, seconds, errors, estimates, tuple(d.kind for d in solution.diagnosis))


def _relative(found: Floats, true: Floats, weights: Floats | None) -> float:
    """The RMS error over the true solution's RMS deviation from its mean."""
    variance = np.average((true - np.average(true, weights=weights)) ** 2, weights=weights)
    return math.sqrt(np.average((found - true) ** 2, weights=weights) / variance)


def _compared(solution: colloca.Solution, case: Case) -> tuple[dict[str, float], dict[str, float]]:
    errors = {}
    estimates = {}
    if case.fields:
        gaps = [_relative(solution(name, **case.points), true, case.weights) for name, true in case.fields.items()]
        errors["fields"] = float(np.max(gaps))
        if solution.error_estimate is not None:
            estimates["fields"] = solution.error_estimate
    if len(case.eigenvalues):
        entry = solution.report["inferred"]["E"]
        found = np.array(entry.get("values", [entry["value"]]), float)
        is_complete = len(found) == len(case.eigenvalues)
        errors["eigenvalues"] = float(np.max(np.abs(found / case.eigenvalues - 1))) if is_complete else math.inf
    for name, true in case.outputs.items():
        value, error = solution.outputs.get(name, (None, None))
        errors[name] = math.inf if value is None else abs(value / true - 1)
        if error is not None:
            estimates[name] = error / abs(true)
    return errors, estimates
