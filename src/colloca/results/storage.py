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
from colloca.networks.trial import Core, Trial, Windows
from colloca.problem.division import Regions, parts_of, tests_for
from colloca.problem.files import Files
from colloca.problem.functions import absent, parameters_of
from colloca.problem.problem import Problem
from colloca.training.history import History

FORMAT = 1
REPORT, SOLUTION, PICTURE, PAGE = "report.json", "solution.safetensors", "solution.png", "report.html"
# Each built-in network and its module, which is imported only when a run uses it, as most need JAX.
_MODULES = {
    "MLP": "mlp",
    "Joined": "joined",
    "Constant": "joined",
    "Overlaid": "composite",
    "Piecewise": "composite",
} | {
    kind: kind.lower()
    for kind in ("Charted", "Pooled", "Fourier", "Convolutional", "Recurrent", "Transformer", "Decomposed")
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
        frame: dict[str, Any] = {
            "box": [trial.box.low, trial.box.high],
            "offset": trial.offset.tolist(),
            "scale": trial.scale.tolist(),
        }
        if isinstance(regions := trial.regions, Regions):
            frame["regions"] = {
                "anchors": regions.anchors.tolist(),
                "labels": regions.labels.tolist(),
                "pieces": bool(regions.parts),
            }
            frame["regions"] |= {"sources": regions.sources, "cuts": regions.cuts}
        return {"network": _described(trial.network), "array": key, **frame}

    layout: dict[str, Any] = {
        "format": FORMAT,
        "problem": problem.statement.model_dump(exclude_defaults=True),
        "functions": {
            name: parameters_of(function, problem.coordinates) for name, function in problem.functions.items()
        },
        "report": report,
        "axis": field.axis,
        "cores": field.cores,
        "pieces": list(map(stored, field.pieces)),
        "steps": history.steps,
        "losses": history.losses,
        "snapshots": [[step, stored(trial)] for step, trial in history.snapshots],
    }
    layout["files"] = {
        name: {key: f"file {place} {key}" for key in kept}
        for place, (name, kept) in enumerate(problem.files.kept.items())
    }
    for name, keys in layout["files"].items():
        arrays.update(
            (stored_as, np.ascontiguousarray(problem.files.kept[name][key])) for key, stored_as in keys.items()
        )
    if field.modes is not None:
        arrays["modes"] = np.ascontiguousarray(field.modes)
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
            entries = layout["problem"]
            functions = {name: absent(name, taken) for name, taken in layout["functions"].items()}
            kept = {
                name: {key: file.get_tensor(at) for key, at in keys.items()} for name, keys in layout["files"].items()
            }
            problem = Problem.with_files(entries | {"define": entries.get("define", {}) | functions}, Files(kept=kept))
            pieces = tuple(_trial(entry, file, problem) for entry in layout["pieces"])
            modes = file.get_tensor("modes") if "modes" in file.keys() else None  # noqa: SIM118
            snapshots = [(step, _trial(entry, file, problem)) for step, entry in layout["snapshots"]]
        return (
            problem,
            Windows(pieces, layout["axis"], tuple(Core(*core) for core in layout["cores"]), modes),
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


def _trial(entry: dict[str, Any], file: Any, problem: Problem) -> Trial:
    network, rows = _built(entry["network"]), file.get_tensor(entry["array"])
    if rows.shape[1] != network.size:
        raise ValueError("the weights do not fit the network")
    box, tangents = Box(*map(tuple, entry["box"])), tuple(zip(rows[1::2], rows[2::2]))
    trial = Trial(network, rows[0], box, np.array(entry["offset"]), np.array(entry["scale"]), tangents)
    if not (regions := entry.get("regions")):
        return trial
    anchors, sources, cuts = np.array(regions["anchors"]), regions["sources"], tuple(map(tuple, regions["cuts"]))
    tests = tests_for(problem.equations, problem.scope, sources, cuts)
    parts = parts_of(tests, problem.domain) if regions["pieces"] else ()
    return dataclasses.replace(
        trial, regions=Regions(tests, parts, anchors, np.array(regions["labels"]), sources, cuts)
    )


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
