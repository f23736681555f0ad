"""Every example through the command at two tolerances, and the other commands on a few.

python benchmarks/breadth.py [NAME ...] [--gallery]     # which also draws the manual's gallery anew
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from common import COMMAND, apart, heading, row, timed

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.stem for path in (ROOT / "src" / "colloca" / "examples").glob("*.toml"))
LOOSE = 1e-2
# Any other example's tight tolerance is 1e-6.
TIGHT = dict.fromkeys(["allen-cahn", "convection", "hjb", "hydrogen", "kdv", "melting", "nafems-le1"], 1e-4)
TIGHT |= {"plate-modes": 1e-4, "plate-with-hole": 1e-4, "bracket": 1e-3, "cylinder": 3e-3, "heat-sink": 3e-3}
SLOW = {"nafems-le10"}  # takes minutes, so it runs only if it is named
WITH_EVERY_COMMAND = "burgers", "plate-with-hole"


def solve(name: str, tol: float, run: Path) -> tuple[str, str]:
    """The seconds, with the status unless it converged, and the megabytes."""
    seconds, memory = timed([COMMAND, "solve", name, f"--tol={tol}", "--time=600", "-o", run], (0, 3))
    status = json.loads((run / "report.json").read_text())["status"]
    remark = "" if status == "converged" else f", **{status}**"
    return f"{seconds:.1f}{remark}", f"{memory:.0f}"


def evaluation_seconds(run: Path, count: int) -> float:
    import colloca

    solution = colloca.load(run)
    points = solution.problem.domain.interior.sample(count, np.random.default_rng(0))
    start = time.process_time()
    solution.evaluate(solution.problem.varying, points)
    return time.process_time() - start


def draw(run: Path) -> None:
    import colloca

    colloca.load(run).plot().savefig(ROOT / "docs" / "images" / "gallery" / f"{run.name}.png", dpi=60)


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in EXAMPLES if name not in SLOW])
    parser.add_argument("--gallery", action="store_true")
    options = parser.parse_args()
    heading("Example", "To 1e-2, s", "Tight tolerance", "To that, s", "Peak MB")
    for name in options.names:
        tight = TIGHT.get(name, 1e-6)
        row(name, solve(name, LOOSE, folder / f"{name}-loose")[0], f"{tight:.0e}", *solve(name, tight, folder / name))
        if options.gallery:
            apart(draw, folder / name)

    print(f"\n--help: {timed([COMMAND, '--help'])[0]:.2f} s\n")
    heading("Example", "`check`", "`report`", "`export`", "1,000,000 points, by the API")
    for name in (each for each in WITH_EVERY_COMMAND if each in options.names):
        commands = ["check", name], ["report", folder / name], ["export", folder / name]
        seconds = [timed([COMMAND, *command], cwd=folder)[0] for command in commands]
        seconds.append(apart(evaluation_seconds, folder / name, 10**6))
        row(name, *(f"{each:.1f}" for each in seconds))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
