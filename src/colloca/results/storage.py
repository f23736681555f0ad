"""A run folder: JSON for the problem and the layout, safetensors for the weights. Reading one runs no code."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.networks.base import Network
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial, Windows
from colloca.problem.functions import absent
from colloca.problem.problem import Problem

FORMAT = 1
REPORT, SOLUTION, PICTURE = "report.json", "solution.safetensors", "solution.png"
_NETWORKS: dict[str, type[Network]] = {kind.__name__: kind for kind in (MLP, Joined)}


def check_target(folder: Path) -> None:
    """Refuse a folder where saving would fail, or would replace files that are not a run's."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(
            f"cannot write to '{folder}': '{existing}' is not a folder that you may write in. Choose another."
        )
    clashes = [name for name in (REPORT, PICTURE) if (folder / name).exists()]
    if clashes and not (folder / SOLUTION).exists():
        raise InputError(f"'{folder}' has a {clashes[0]} that is not from a Colloca run. Choose another folder.")


def save(folder: Path, problem: Problem, field: Windows, report: dict[str, Any]) -> None:
    """Everything goes into the one solution file, so it is whole or absent. The report is a copy for other tools."""
    check_target(folder)
    layout = {
        "format": FORMAT,
        "problem": problem.statement.model_dump(exclude_defaults=True),
        "functions": list(problem.functions),
        "report": report,
        "axis": field.axis,
        "pieces": [
            {
                "network": _described(piece.network),
                "box": [piece.box.low, piece.box.high],
                "offset": piece.offset.tolist(),
                "scale": piece.scale.tolist(),
            }
            for piece in field.pieces
        ],
    }
    # For each piece: the weights, then each tangent's weights and direction.
    arrays = {
        str(place): np.array([piece.weights, *(part for tangent in piece.tangents for part in tangent)])
        for place, piece in enumerate(field.pieces)
    }
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / SOLUTION, safetensors.numpy.save(arrays, {"colloca": json.dumps(layout)}))
    _write(folder / REPORT, (json.dumps(report, indent=2) + "\n").encode())
    (folder / PICTURE).unlink(missing_ok=True)  # it would show the solution just replaced


def load(folder: Path) -> tuple[Problem, Windows, dict[str, Any]]:
    if not (folder / SOLUTION).is_file():
        raise InputError(f"'{folder}' is not a run folder: it has no {SOLUTION}. Name the folder that a solve wrote.")
    try:
        with safetensors.safe_open(folder / SOLUTION, "numpy") as file:
            layout = json.loads(file.metadata()["colloca"])
            if layout["format"] != FORMAT:
                raise InputError(
                    f"'{folder}' has format {layout['format']}; this release reads {FORMAT}. Upgrade Colloca."
                )
            pieces = [_piece(entry, file.get_tensor(str(place))) for place, entry in enumerate(layout["pieces"])]
        entries = layout["problem"]
        define = entries.get("define", {}) | {
            name: absent(name, list(entries["domain"])) for name in layout["functions"]
        }
        return Problem(**entries | {"define": define}), Windows(tuple(pieces), layout["axis"]), layout["report"]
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


def _piece(entry: dict[str, Any], rows: np.ndarray) -> Trial:
    network = _built(entry["network"])
    if rows.shape[1] != network.size:
        raise ValueError("the weights do not fit the network")
    box, tangents = Box(*map(tuple, entry["box"])), tuple(zip(rows[1::2], rows[2::2]))
    return Trial(network, rows[0], box, np.array(entry["offset"]), np.array(entry["scale"]), tangents)


def _described(value: Any) -> Any:
    if isinstance(value, Network):
        fields = {field.name: _described(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"kind": type(value).__name__, **fields}
    return [_described(part) for part in value] if isinstance(value, tuple) else value


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        return _NETWORKS[value["kind"]](**{key: _built(part) for key, part in value.items() if key != "kind"})
    return tuple(map(_built, value)) if isinstance(value, list) else value
