"""The one file that holds a run: JSON for the problem and the layout, safetensors for the arrays. It holds no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from colloca.arrays import Numbers
from colloca.errors import InputError
from colloca.problem.files import Files
from colloca.problem.functions import Absent, formula_of, parameters_of
from colloca.problem.problem import Problem
from colloca.results.folder import PAGE, PICTURE, REPORT, SOLUTION, write_whole
from colloca.results.format1.layout import upgraded
from colloca.results.records import Reader, Writer
from colloca.training.history import History

FORMAT = 2
# Raise this whenever a solve's state changes its form. A state of another version is not read, and `resume` then
# solves anew, so the solver is free to change without a new format.
STATE_VERSION = 1


class Stored(NamedTuple):
    """The arguments of a `Solution`. A field is of any class in `records.KINDS`."""

    problem: Problem
    field: Any
    report: dict[str, Any]
    history: History
    unfinished: Mapping[str, Any] | None  # for `resume`: the "settings", and the "state" or None
    reference: Any = None  # the reference solution, which gives error bars
    modes: tuple[Any, ...] = ()  # for each eigenmode, its field and its reference solution


def save(folder: Path, run: Any) -> None:
    """Write anything that has the attributes of `Stored`.

    Everything goes into the one solution file, so it is whole or absent. The report is a copy for other tools.
    """
    write = Writer()
    text = json.dumps(_layout(run, write), default=repr)
    metadata = {"colloca": text, "crc32": _checksum(text, write.arrays)}
    write_whole(folder / SOLUTION, safetensors.numpy.save(write.arrays, metadata))
    write_whole(folder / REPORT, (json.dumps(run.report, indent=2) + "\n").encode())
    for stale in PICTURE, PAGE:  # they would show the solution just replaced
        (folder / stale).unlink(missing_ok=True)


def _layout(run: Stored, write: Writer) -> dict[str, Any]:
    problem = run.problem
    history = run.history
    resume = None
    if run.unfinished:
        settings, state = run.unfinished["settings"], run.unfinished["state"]
        resume = {"settings": write(settings), "version": STATE_VERSION, "state": write(state)}
    return {
        "format": FORMAT,
        "problem": problem.statement.model_dump(exclude_defaults=True),  # with the keys of a problem file
        "functions": {name: parameters_of(each, problem.coordinates) for name, each in problem.functions.items()},
        "formulas": {name: formula_of(problem.scope.definitions[name]) for name in problem.functions},
        "files": write(problem.files.kept),
        "headings": problem.files.headings,
        "report": run.report,
        "field": write(run.field),
        "reference": write(run.reference),
        "modes": write(run.modes),
        "history": {"steps": history.steps, "losses": history.losses, "snapshots": write(history.snapshots)},
        "resume": resume,
    }


def check_is_run(folder: Path) -> None:
    if not (folder / SOLUTION).is_file():
        raise InputError(f"'{folder}' is not a run folder: it has no {SOLUTION}. Name the folder that a solve wrote.")


def load(folder: Path) -> Stored:
    check_is_run(folder)
    try:
        with safetensors.safe_open(folder / SOLUTION, "numpy") as file:
            metadata = file.metadata()
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        layout = json.loads(metadata["colloca"])
        if layout["format"] not in (1, FORMAT):
            raise InputError(
                f"'{folder}' has format {layout['format']}; this release reads 1 and {FORMAT}. Upgrade Colloca."
            )
        if metadata["crc32"] != _checksum(metadata["colloca"], arrays):
            raise ValueError("its checksum is wrong")
        return _run(upgraded(layout) if layout["format"] == 1 else layout, arrays)
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"'{folder / SOLUTION}' is damaged ({error}). Restore it from a copy, or solve again."
        ) from None


def _run(layout: Mapping[str, Any], arrays: Mapping[str, Numbers]) -> Stored:
    functions = {name: Absent(name, taken, layout["formulas"].get(name)) for name, taken in layout["functions"].items()}
    entries = layout["problem"] | {"define": layout["problem"].get("define", {}) | functions}
    files = Files(kept=Reader(arrays)(layout["files"]), headings=layout["headings"])
    problem = Problem.with_files(entries, files)
    read = Reader(arrays, problem)
    training = layout["history"]
    history = History(training["steps"], training["losses"], list(read(training["snapshots"])))
    unfinished = None
    if resume := layout["resume"]:
        state = read(resume["state"]) if resume["version"] == STATE_VERSION else None
        unfinished = {"settings": read(resume["settings"]), "state": state}
    field = read(layout["field"])
    return Stored(
        problem, field, layout["report"], history, unfinished, read(layout["reference"]), read(layout["modes"])
    )


def _checksum(text: str, arrays: Mapping[str, Numbers]) -> str:
    """A changed bit in a weight would give a wrong answer under a verdict of converged."""
    crc = zlib.crc32(text.encode())
    for key in sorted(arrays):
        crc = zlib.crc32(arrays[key].tobytes(), crc)
    return str(crc)
