"""The sweep command: its values from text, and its folder."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from colloca import api
from colloca.cli.running import NOT_CONVERGED, stoppable
from colloca.errors import InputError
from colloca.problem.problem import Problem
from colloca.results.folder import check_is_free, png, write_whole

TABLE, PLOT = "sweep.csv", "sweep.png"
_MOST_VALUES = 1000
_END = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\[[^]]*\])?\s*"  # a number, and perhaps its unit
_DIGITS = 12  # so that 0.01:0.03:5 has 0.015, and not 0.015000000000000001


def read_values(text: str) -> list[float | str]:
    """From 'FIRST:LAST:COUNT', or from a list with commas."""
    if ":" not in text:
        # A comma within brackets belongs to an expression.
        return [value.strip() for value in re.split(r",(?![^(\[]*[)\]])", text) if value.strip()]
    match = re.fullmatch(rf"{_END}:{_END}:\s*(\d{{1,9}})\s*", text)
    if not match or not 2 <= int(match[5]) <= _MOST_VALUES:
        raise InputError(
            f"'{text}' is not a range. Write FIRST:LAST:COUNT, as in 0.01:0.03:5 or 10[mm]:30[mm]:5, with 2 to "
            f"{_MOST_VALUES} values."
        )
    first, unit, last, other_unit, count = match.groups("")
    if unit != other_unit:
        raise InputError(f"the ends of '{text}' have different units. Write both in the same one.")
    numbers = [f"{value:.{_DIGITS}g}" for value in np.linspace(float(first), float(last), int(count))]
    return [number + unit if unit else float(number) for number in numbers]


def run_sweep(
    problem: Problem, name: str, values: list[float | str], folder: Path, overwrite: bool, options: dict[str, Any]
) -> int:
    """The table is kept up to date, so that a sweep which is stopped keeps what it has. Returns the exit status."""
    runs = [folder / str(number) for number in range(1, len(values) + 1)]
    for path in folder / TABLE, folder / PLOT, *runs:
        check_is_free(path, overwrite, problem.files.paths)
    saved = 0
    with stoppable() as stop:
        for sweep in api.sweeping(problem, name, values, stop=stop, **options):
            for point, run in zip(sweep.points[saved:], runs[saved:]):
                print(f"{name} = {point.value}: {point.status}", file=sys.stderr, flush=True)
                if point.solution:
                    point.solution.save(run, overwrite=overwrite)
            saved = len(sweep.points)
            write_whole(folder / TABLE, sweep.csv().encode())
    print(problem.title, sweep.table(), sep="\n\n", flush=True)
    write_whole(folder / PLOT, png(sweep.figure()))
    print(f"\nSaved in {folder}: the table in {TABLE}, a plot in {PLOT}, and each run under its number")
    return 0 if sweep.converged and saved == len(values) else NOT_CONVERGED
