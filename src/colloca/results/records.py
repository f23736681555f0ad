"""Networks, trial functions and a solve's state as plain JSON values, with their arrays kept apart."""

import dataclasses
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.assess.estimate import Evidence
from colloca.discretise.foci import Focus, Graded
from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.geometry.wedges import Wedge
from colloca.networks.base import Network
from colloca.networks.trial import Trial
from colloca.problem.division import Regions, parts_of, tests_for
from colloca.problem.problem import Problem

# Each built-in network and its module, which is imported only when a run uses it, as most need JAX.
_MODULES = {"MLP": "mlp", "Joined": "joined", "Constant": "joined", "Overlaid": "composite", "Piecewise": "composite"}
_MODULES |= {
    kind: kind.lower()
    for kind in ("Charted", "Pooled", "Fourier", "Convolutional", "Recurrent", "Transformer", "Decomposed")
}
# The only other classes that a file can name.
_KINDS = {kind.__name__: kind for kind in (Box, Evidence, Focus, Graded, Wedge)}


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim:
            self.arrays[key := str(len(self.arrays))] = np.ascontiguousarray(value)
            return {"array": key}
        if isinstance(value, tuple | list):
            return list(map(self, value))
        if isinstance(value, Mapping):
            return {"entries": {key: self(part) for key, part in value.items()}}
        if not dataclasses.is_dataclass(value):
            return value.item() if isinstance(value, np.generic | np.ndarray) else value
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Trial):  # its regions are made again from the problem, and only training leaves any idle
            fields["regions"], fields["active"] = value.regions and _layout(value.regions), None
        found = {"kind": type(value).__name__, "fields": self(fields)["entries"]}
        return found if type(value).__module__.startswith("colloca.") else found | {"own": True}


def _layout(regions: Any) -> dict[str, Any]:
    kept = {key: getattr(regions, key) for key in ("anchors", "labels", "sources", "cuts")}
    return kept | {"pieces": bool(regions.parts)}


class Reader:
    problem: Problem  # to be set before any trial function is read

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = arrays

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return tuple(map(self, value)) if isinstance(value, list) else value
        if "array" in value:
            return self.arrays[value["array"]]
        fields = {key: self(part) for key, part in value["fields" if "kind" in value else "entries"].items()}
        if "kind" not in value:
            return fields
        if value.get("own"):
            return _own_network(value["kind"])(**fields)
        if (name := value["kind"]) in _MODULES:
            return getattr(importlib.import_module(f"colloca.networks.{_MODULES[name]}"), name)(**fields)
        return self._trial(**fields) if name == "Trial" else _KINDS[name](**fields)

    def _trial(self, regions: Any, **fields: Any) -> Trial:
        if fields["weights"].shape != (fields["network"].size,):
            raise ValueError("the weights do not fit the network")
        if regions:
            problem, pieces = self.problem, regions.pop("pieces")
            tests = tests_for(problem.equations, problem.scope, regions["sources"], regions["cuts"])
            regions = Regions(tests, parts_of(tests, problem.domain) if pieces else (), **regions)
        return Trial(**fields, regions=regions)


def _own_network(name: str) -> Any:
    def descendants(kind: type[Any]) -> Iterator[type]:
        for child in kind.__subclasses__():
            yield from (child, *descendants(child))

    if kinds := [kind for kind in descendants(Network) if kind.__name__ == name]:
        return kinds[-1]
    raise InputError(f"this run uses a network of your own, '{name}'. Define that class in Python before loading it.")
