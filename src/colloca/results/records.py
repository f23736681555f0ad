"""Fields, networks and a solve's state as JSON values, with their arrays kept apart.

A JSON object is one of four things:

    {"array": key}                              an array, stored beside the JSON under that key
    {"map": {name: value, ...}}                 a mapping
    {"kind": name, key: value, ...}             an instance of one of KINDS
    {"own": class name, "fields": {...}}        a network that the user has written

The names in KINDS are the file format. Classes and attributes may be renamed freely, as long as the table follows.
"""

import dataclasses
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from colloca.arrays import Numbers
from colloca.errors import InputError
from colloca.networks.base import Network
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Trial
from colloca.partition.layout import Layout
from colloca.problem.division import Regions, parts_of, tests_for
from colloca.problem.problem import Problem


@dataclass(frozen=True)
class Kind:
    """How the instances of one class are stored. A key that a record lacks takes the class's default."""

    location: str  # "module:Class" within the package. It is imported only when read, as most networks need JAX
    attributes: Mapping[str, str]  # for each stored key, the attribute that it holds
    build: Callable[..., Any] | None = None  # from the problem and the attributes, where the class alone cannot


def _trial(problem: Problem, **attributes: Any) -> Trial:
    trial = Trial(**attributes)
    if trial.weights.shape != (trial.network.size,):
        raise ValueError("the weights do not fit the network")
    return trial


def _cell_field(problem: Problem, **attributes: Any) -> CellField:
    return CellField(regions=Layout.of(problem, attributes["axes"]).regions, **attributes)


def _regions(problem: Problem, *, parts: bool, sources: bool, cuts: Any, **attributes: Any) -> Regions:
    """The tests that tell regions apart are expressions, so they are made again from the problem."""
    tests = tests_for(problem.equations, problem.scope, sources, cuts)
    return Regions(tests, parts_of(tests, problem.domain) if parts else (), sources=sources, cuts=cuts, **attributes)


def _same(*names: str) -> dict[str, str]:
    """Stored keys that are, for now, the attributes' names too."""
    return {name: name for name in names}


_NETWORK = _same("periodic", "outputs")
_MLP = _NETWORK | _same("widths", "activation") | {"initial_scale": "sharpness", "initial_factors": "stretch"}
_COMPOSITE = _NETWORK | _same("parts")
_WINDOWS = {"windows": "pieces", "axis": "axis", "noise_steps": "modes"}

KINDS: Mapping[str, Kind] = {
    # Fields.
    "time-windows": Kind("networks.trial:Windows", _WINDOWS),
    "network-field": Kind(
        "networks.trial:Trial", _same("network", "weights", "box", "offset", "scale", "tangents", "regions"), _trial
    ),
    "cell-field": Kind(
        "networks.cellwise:CellField",
        _same("slabs", "axes", "breaks") | {"time_axis": "time", "noise_fields": "modes"},
        _cell_field,
    ),
    "slab": Kind("networks.cellwise:Slab", _same("cells", "degree", "weights")),
    "cells": Kind("networks.cellwise:Cells", _same("tree", "anchors", "low", "high") | {"leaves": "leaf"}),
    "tree": Kind("geometry.tree:Tree", _same("low", "high") | {"cut_axes": "axis", "first_children": "child"}),
    "box": Kind("geometry.box:Box", _same("low", "high")),
    "regions": Kind(
        "problem.division:Regions",
        _same("anchors", "labels", "cuts") | {"split_at_sources": "sources", "split_into_pieces": "parts"},
        _regions,
    ),
    # Networks.
    "mlp": Kind("networks.mlp:MLP", _MLP),
    "pooled": Kind(
        "networks.pooled:Pooled", _MLP | _same("basis", "sums") | {"direct_axes": "direct", "vector_axes": "span"}
    ),
    "constant": Kind("networks.joined:Constant", _NETWORK),
    "side-by-side": Kind("networks.joined:Joined", _COMPOSITE | _same("columns", "axes")),
    "by-region": Kind("networks.composite:Piecewise", _COMPOSITE | _same("frames")),
    "msffn": Kind(
        "networks.fourier:Fourier", _NETWORK | _same("widths", "scales", "time_scales") | {"time_axis": "time"}
    ),
    "cnn": Kind("networks.convolutional:Convolutional", _NETWORK | _same("grid", "channels", "degree")),
    "rnn": Kind(
        "networks.recurrent:Recurrent",
        _NETWORK | _same("widths", "knots", "degree") | {"state_size": "state", "time_axis": "time"},
    ),
    "transformer": Kind(
        "networks.transformer:Transformer", _NETWORK | _same("width", "depth") | {"time_axis": "along"}
    ),
    "piratenet": Kind("networks.pirate:Pirate", _NETWORK | _same("width", "blocks")),
    "spinn": Kind("networks.separable:Separable", _NETWORK | _same("widths", "rank")),
    "kan": Kind("networks.kolmogorov_arnold:KolmogorovArnold", _NETWORK | _same("widths", "intervals", "degree")),
    "subdomains": Kind(
        "networks.decomposed:Decomposed",
        _NETWORK | _same("widths", "counts", "overlapping", "activation") | {"initial_scales": "sharpness"},
    ),
    # Made only by runs of format 1, which may be saved again.
    "format-1-windows": Kind("results.format1.fields:CappedWindows", _WINDOWS | _same("caps")),
    "format-1-sum": Kind("results.format1.fields:NetworkSum", _COMPOSITE),
    "format-1-mlp": Kind(
        "results.format1.fields:FormulaMLP", _MLP | _same("formulas", "sees_coordinates", "gate", "gated")
    ),
    # Only in a solve's state, so these may change together with storage.STATE_VERSION.
    "march": Kind(
        "strategies.course:Marched",
        _same("allowance", "breaks", "length", "extent", "sudden_at", "slabs", "reference_slabs", "totals")
        | _same("peaks", "error"),
    ),
    "allowance": Kind("strategies.allowance:Allowance", _same("tol", "floor")),
    "extent": Kind("strategies.allowance:Extent", _same("lowest", "highest", "deviation", "peak", "hoped")),
    "totals": Kind(
        "assess.totals:Totals",
        _same(
            "duration",
            "mean",
            "variance",
            "squared_distance",
            "natural",
            "local",
            "reference_local",
            "unshown",
            "farthest",
        ),
    ),
    "estimate": Kind(
        "assess.estimate:Evidence",
        {
            "candidate": "candidate",
            "reference": "witness",
            "distance": "distance",
            "reference_error": "doubt",
            "local_error": "added",
            "mean": "mean",
            "deviation": "deviation",
            "validation_residual": "misfit",
            "reference_residual": "remaining",
            "stability": "stability",
            "least_stable_mode": "mode",
            "largest_residual": "worst",
            "remote_errors": "remote",
            "missing_condition": "leak",
        },
    ),
}
_NAMES = {f"colloca.{kind.location}": name for name, kind in KINDS.items()}


class Writer:
    """Call it with a value for its JSON form. `arrays` collects the arrays, each once however often it is met."""

    def __init__(self) -> None:
        self.arrays: dict[str, Numbers] = {}
        self._seen: dict[int, tuple[str, Numbers]] = {}  # holding an array keeps its id from being used again

    def __call__(self, value: Any) -> Any:
        location = f"{type(value).__module__}:{type(value).__name__}"
        if location in _NAMES:
            return self._record(_NAMES[location], value)
        if isinstance(value, np.ndarray) and value.ndim:
            return {"array": self._key(value)}
        if isinstance(value, np.generic | np.ndarray):
            return value.item()
        if isinstance(value, tuple | list):
            return [self(part) for part in value]
        if isinstance(value, Mapping):
            return {"map": {key: self(part) for key, part in value.items()}}
        if isinstance(value, Network) and not location.startswith("colloca."):
            fields = {field.name: self(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"own": type(value).__name__, "fields": fields}
        if dataclasses.is_dataclass(value):
            raise TypeError(f"{location} has no entry in results.records.KINDS")
        return value

    def _record(self, name: str, value: Any) -> dict[str, Any]:
        stored = {key: getattr(value, attribute) for key, attribute in KINDS[name].attributes.items()}
        if isinstance(value, Regions):  # see _regions
            stored["split_into_pieces"] = bool(value.parts)
        return {"kind": name} | {key: self(part) for key, part in stored.items()}

    def _key(self, array: Numbers) -> str:
        if id(array) not in self._seen:
            key = str(len(self.arrays))
            self._seen[id(array)] = key, array
            self.arrays[key] = np.ascontiguousarray(array)
        return self._seen[id(array)][0]


@dataclass(frozen=True)
class Reader:
    """Call it with what a `Writer` gave, for the value. Lists come back as tuples."""

    arrays: Mapping[str, Numbers]
    problem: Problem | None = None  # needed for fields

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(self(part) for part in value)
        if not isinstance(value, dict):
            return value
        if "kind" in value:
            return self._instance(value)
        if "own" in value:
            return _own_network(value["own"])(**self({"map": value["fields"]}))
        if "array" in value:
            return self.arrays[value["array"]]
        return {key: self(part) for key, part in value["map"].items()}

    def _instance(self, record: Mapping[str, Any]) -> Any:
        kind = KINDS[record["kind"]]
        attributes = {kind.attributes[key]: self(part) for key, part in record.items() if key != "kind"}
        if kind.build:
            return kind.build(self.problem, **attributes)
        return pkgutil.resolve_name(f"colloca.{kind.location}")(**attributes)


def _own_network(name: str) -> Any:
    def descendants(kind: type[Any]) -> Iterator[type]:
        for child in kind.__subclasses__():
            yield child
            yield from descendants(child)

    if kinds := [kind for kind in descendants(Network) if kind.__name__ == name]:
        return kinds[-1]
    raise InputError(f"this run uses a network of your own, '{name}'. Define that class in Python before loading it.")
