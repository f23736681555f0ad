"""A run folder: JSON for the problem and the layout, safetensors for the weights. Reading one runs no code."""

import dataclasses
import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.networks.base import Network
from colloca.networks.trial import Trial, Windows
from colloca.problem.functions import absent
from colloca.problem.problem import Problem
from colloca.training.history import History

FORMAT = 1
REPORT, SOLUTION, PICTURE, PAGE = "report.json", "solution.safetensors", "solution.png", "report.html"
# Each built-in network and its module, which is imported only when a run uses it, as most need JAX.
_MODULES = {"MLP": "mlp", "Joined": "joined", "Constant": "joined"} | {
    kind: kind.lower() for kind in ("Fourier", "Convolutional", "Recurrent", "Transformer", "Decomposed")
}


def check_target(folder: Path) -> None:
    """Refuse a folder where saving would fail, or would replace files that are not a run's."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"cannot write to '{folder}': '{existing}' is not a folder that you may write in. Choose another."
        )
    clashes = [name for name in (REPORT, PICTURE, PAGE) if (folder / name).exists()]
    if clashes and not (folder / SOLUTION).exists():
        raise InputError(f"'{folder}' has a {clashes[0]} that is not from a Colloca run. Choose another folder.")


def save(folder: Path, problem: Problem, field: Windows, report: dict[str, Any], history: History) -> None:
    """Everything goes into the one solution file, so it is whole or absent. The report is a copy for other tools."""
    check_target(folder)
    arrays: dict[str, np.ndarray] = {}

    def stored(trial: Trial) -> dict[str, Any]:
        # The rows are the weights, then each tangent's weights and direction.
        arrays[key := str(len(arrays))] = np.array([trial.weights, *(part for pair in trial.tangents for part in pair)])
        frame = {"box": [trial.box.low, trial.box.high], "offset": trial.offset.tolist(), "scale": trial.scale.tolist()}
        return {"network": _described(trial.network), "array": key, **frame}

    layout = {
        "format": FORMAT,
        "problem": problem.statement.model_dump(exclude_defaults=True),
        "functions": list(problem.functions),
        "report": report,
        "axis": field.axis,
        "pieces": list(map(stored, field.pieces)),
        "steps": history.steps,
        "losses": history.losses,
        "snapshots": [[step, stored(trial)] for step, trial in history.snapshots],
    }
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / SOLUTION, safetensors.numpy.save(arrays, {"colloca": json.dumps(layout, default=repr)}))
    _write(folder / REPORT, (json.dumps(report, indent=2) + "\n").encode())
    for stale in PICTURE, PAGE:  # they would show the solution just replaced
        (folder / stale).unlink(missing_ok=True)


def load(folder: Path) -> tuple[Problem, Windows, dict[str, Any], History]:
    if not (folder / SOLUTION).is_file():
        raise InputError(f"'{folder}' is not a run folder: it has no {SOLUTION}. Name the folder that a solve wrote.")
    try:
        with safetensors.safe_open(folder / SOLUTION, "numpy") as file:
            layout = json.loads(file.metadata()["colloca"])
            if layout["format"] != FORMAT:
                raise InputError(
                    f"'{folder}' has format {layout['format']}; this release reads {FORMAT}. Upgrade Colloca."
                )
            pieces = tuple(_trial(entry, file) for entry in layout["pieces"])
            snapshots = [(step, _trial(entry, file)) for step, entry in layout["snapshots"]]
        entries = layout["problem"]
        functions = {name: absent(name, list(entries["domain"])) for name in layout["functions"]}
        problem = Problem(**entries | {"define": entries.get("define", {}) | functions})
        return (
            problem,
            Windows(pieces, layout["axis"]),
            layout["report"],
            History(layout["steps"], layout["losses"], snapshots),
        )
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"'{folder / SOLUTION}' is damaged ({error}). Restore it from a copy, or solve again."
        ) from None


def _write(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _trial(entry: dict[str, Any], file: Any) -> Trial:
    network, rows = _built(entry["network"]), file.get_tensor(entry["array"])
    if rows.shape[1] != network.size:
        raise ValueError("the weights do not fit the network")
    box, tangents = Box(*map(tuple, entry["box"])), tuple(zip(rows[1::2], rows[2::2]))
    return Trial(network, rows[0], box, np.array(entry["offset"]), np.array(entry["scale"]), tangents)


def _described(value: Any) -> Any:
    if isinstance(value, Network):
        fields = {field.name: _described(getattr(value, field.name)) for field in dataclasses.fields(value)}
        own = type(value).__module__.startswith("colloca.")
        return {"kind": type(value).__name__, "built in": own, "fields": fields}
    if isinstance(value, tuple):
        return [_described(part) for part in value]
    return value.item() if isinstance(value, np.generic) else value


def _built(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_built, value)) if isinstance(value, list) else value
    name = value["kind"]
    if value["built in"]:
        kind = getattr(importlib.import_module(f"colloca.networks.{_MODULES[name]}"), name)
    elif kinds := [kind for kind in _descendants(Network) if kind.__name__ == name]:
        kind = kinds[-1]
    else:
        raise InputError(
            f"this run uses a network of your own, '{name}'. Define that class in Python before loading it."
        )
    return kind(**{key: _built(part) for key, part in value["fields"].items()})


def _descendants(kind: type[Any]) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield from (child, *_descendants(child))
