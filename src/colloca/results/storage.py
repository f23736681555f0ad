"""The one file that holds a run: JSON for the problem and the layout, safetensors for the arrays. It holds no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy

from colloca.arrays import Array
from colloca.errors import InputError
from colloca.networks.trial import Core, Windows
from colloca.problem.files import Files
from colloca.problem.functions import absent, parameters_of
from colloca.problem.problem import Problem
from colloca.results.folder import PAGE, PICTURE, REPORT, SOLUTION, write_whole
from colloca.results.records import Reader, Writer
from colloca.training.history import History

FORMAT = 1


class Stored(NamedTuple):
    problem: Problem
    field: Windows
    report: dict[str, Any]
    history: History
    unfinished: Mapping[str, Any] | None  # the options and the state from which `resume` goes on


def save(folder: Path, run: Stored) -> None:
    """Everything goes into the one solution file, so it is whole or absent. The report is a copy for other tools."""
    problem, field, history, write = run.problem, run.field, run.history, Writer()
    layout = {
        "format": FORMAT,
        "problem": problem.statement.model_dump(exclude_defaults=True),
        "functions": {name: parameters_of(each, problem.coordinates) for name, each in problem.functions.items()},
        "files": write(problem.files.kept),
        "report": run.report,
        "field": write(vars(field)),
        "steps": history.steps,
        "losses": history.losses,
        "snapshots": write(history.snapshots),
        "unfinished": write(run.unfinished),
    }
    text = json.dumps(layout, default=repr)
    write_whole(
        folder / SOLUTION, safetensors.numpy.save(write.arrays, {"colloca": text, "crc32": _sum(text, write.arrays)})
    )
    write_whole(folder / REPORT, (json.dumps(run.report, indent=2) + "\n").encode())
    for stale in PICTURE, PAGE:  # they would show the solution just replaced
        (folder / stale).unlink(missing_ok=True)


def check_is_run(folder: Path) -> None:
    if not (folder / SOLUTION).is_file():
        raise InputError(f"'{folder}' is not a run folder: it has no {SOLUTION}. Name the folder that a solve wrote.")


def load(folder: Path) -> Stored:
    check_is_run(folder)
    try:
        with safetensors.safe_open(folder / SOLUTION, "numpy") as file:
            metadata, arrays = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        layout = json.loads(metadata["colloca"])
        if layout["format"] != FORMAT:
            raise InputError(f"'{folder}' has format {layout['format']}; this release reads {FORMAT}. Upgrade Colloca.")
        if metadata["crc32"] != _sum(metadata["colloca"], arrays):
            raise ValueError("its checksum is wrong")
        entries, read = layout["problem"], Reader(arrays)
        functions = {name: absent(name, taken) for name, taken in layout["functions"].items()}
        entries["define"] = entries.get("define", {}) | functions
        read.problem = problem = Problem.with_files(entries, Files(kept=read(layout["files"])))
        field = read(layout["field"])
        cores = tuple(Core(*map(list, core)) for core in field["cores"])
        history = History(layout["steps"], layout["losses"], list(read(layout["snapshots"])))
        return Stored(
            problem, Windows(**field | {"cores": cores}), layout["report"], history, read(layout["unfinished"])
        )
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"'{folder / SOLUTION}' is damaged ({error}). Restore it from a copy, or solve again."
        ) from None


def _sum(text: str, arrays: Mapping[str, Array]) -> str:
    """A changed bit in a weight would give a wrong answer under a verdict of converged."""
    return str(zlib.crc32(b"".join([text.encode(), *(arrays[key].tobytes() for key in sorted(arrays))])))
