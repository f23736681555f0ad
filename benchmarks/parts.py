"""Colloca beside scikit-fem, to the same error, on a cantilever, heat sinks, plates with holes, or a part from a file.

    python benchmarks/parts.py [PART | FILE.stl ...] [--tol T] [--python PYTHON]

scikit-fem is given finer and finer meshes, and only the first that is good enough is counted. The reference for both is
its solution on a much finer one. It is installed into an environment of its own, unless `--python` has it.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import COMMAND, ELEMENT_LIBRARIES, PEERS, apart, heading, python_with, relative_error, row, timed
from part_problems import PARTS, Cantilever, Drawing, HeatSink, Part, Plate, part_named

POINTS = 4000
SECONDS = 900


@dataclass(frozen=True)
class Plan:
    """The tolerance, and scikit-fem's meshes: each a fineness and the elements' degree."""

    tol: float
    meshes: list[tuple[int, int]]
    reference: tuple[int, int]


def plan_for(part: Part) -> Plan:
    match part:
        case Cantilever():
            return Plan(1e-4, [(fineness, 3) for fineness in (3, 4, 6, 8, 12, 16)], (32, 4))
        case HeatSink(depth=None):
            return Plan(1e-4, [(fineness, 3) for fineness in (3, 4, 6, 8, 12, 16)], (24, 4))
        case HeatSink():
            return Plan(1e-3, [(fineness, 2) for fineness in (3, 4, 6, 8, 10)], (14, 2))
        case Plate():
            return Plan(1e-3, [(fineness, 2) for fineness in (8, 10, 12, 16, 24, 32)], (16, 4))
        case Drawing():
            return Plan(1e-2, [(fineness, 2) for fineness in (10, 15, 20, 30)], (60, 2))


def sampled(run: Path, points: Path) -> tuple[np.ndarray, dict]:
    """Write random points of the part. Returns the run's fields there, and its report."""
    import colloca

    solution = colloca.load(run)
    inside = solution.problem.domain.interior.sample(POINTS, np.random.default_rng(0))
    np.save(points, inside)
    return solution.evaluate(solution.problem.unknowns, inside), solution.report


def by_elements(python: Path, name: str, mesh: tuple[int, int], points: Path) -> dict[str, np.ndarray]:
    result = points.with_name("elements.npz")
    subprocess.run(
        [python, Path(__file__).with_name("parts_peer.py"), name, *map(str, mesh), points, result], check=True
    )
    with np.load(result) as arrays:
        return dict(arrays)


def compare(python: Path, name: str, tol: float | None, folder: Path) -> tuple[float, float]:
    """Print a row for each solver. Returns Colloca's seconds and megabytes."""
    part = part_named(name)
    plan = plan_for(part)
    tol = tol or plan.tol
    problem, run, points = folder / "part.toml", folder / "run", folder / "points.npy"
    problem.write_text(part.problem())
    seconds, memory = timed([COMMAND, "solve", problem, f"--tol={tol}", f"--time={SECONDS}", "-o", run], (0, 3))
    values, report = apart(sampled, run, points)
    reference = by_elements(python, name, plan.reference, points)["values"]

    def show(solver: str, seconds: float, memory: float, unknowns: int, estimate: str, error: float) -> None:
        cost = f"{seconds:.1f}", f"{memory:.0f}", f"{unknowns:,}"
        row(Path(name).stem, f"{tol:.0e}", solver, *cost, estimate, f"{error:.1e}")

    estimate = f"{report['error_estimate'] or np.nan:.1e}, {report['status']}"
    show("Colloca", seconds, memory, report["parameters"], estimate, relative_error(values, reference))
    for mesh in plan.meshes:
        peer = by_elements(python, name, mesh, points)
        error = relative_error(peer["values"], reference)
        if error <= tol:
            break
    show("scikit-fem", peer["seconds"], peer["memory"], peer["unknowns"], "none", error)
    return seconds, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--tol", type=float)
    parser.add_argument("--python", type=Path)
    options = parser.parse_args()
    python = options.python or python_with(ELEMENT_LIBRARIES, PEERS)
    heading("Part", "Tolerance", "Solver", "CPU s", "Peak MB", "Unknowns", "Estimate", "Error")
    by_holes = {}
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            cost = compare(python, name if name in PARTS else str(Path(name).resolve()), options.tol, Path(folder))
        if isinstance(part := PARTS.get(name), Plate):
            by_holes[len(part.holes())] = cost
    if len(by_holes) > 1:
        time, memory = np.polyfit(np.log(list(by_holes)), np.log(list(by_holes.values())), 1)[0]
        print(f"\nColloca's time grows as holes^{time:.2f}, and its memory as holes^{memory:.2f}.")


if __name__ == "__main__":
    main()
