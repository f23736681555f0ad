"""Known values of the unknowns at some points."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colloca.arrays import Array, Rng
from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.language.nodes import Coordinate, supplied
from colloca.language.scope import Scope
from colloca.problem.domain import Domain
from colloca.problem.patches import Patch
from colloca.problem.regions import Constraint
from colloca.problem.tables import read_columns

Columns = dict[str, list[float | None]]  # None is a missing reading


@dataclass(frozen=True, eq=False)
class Readings(Patch):
    """A place made of given points. Its box is one of them, as it has no extent to sample."""

    points: Array = None

    __hash__, __eq__ = object.__hash__, object.__eq__

    @classmethod
    def at(cls, points: Array) -> "Readings":
        return cls(Box(tuple(points[0]), tuple(points[0])), points=points)

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        most = max(count, 1000)
        return self.points if len(self.points) <= most else rng.choice(self.points, most, replace=False)

    def within(self, box: Box) -> "Readings | None":
        inside = self.points[box.contains(self.points)]
        return self.at(inside) if len(inside) else None


def read_data(entry: Mapping[str, Any], scope: Scope, folder: Path) -> Columns:
    """One [[data]] entry, a `file` or `values` by column, as the columns that a saved run keeps."""
    for key in entry.keys() - {"file", "values"}:
        if key in ("columns", "at") or (key == "sigma" and entry[key] != 0):
            raise InputError(f"'{key}' belongs to inverse problems, which are not supported yet. Give exact values.")
        if key != "sigma":
            raise InputError(f"'{key}' is not a known key. {suggest(key, ['file', 'values'])}")
    if ("file" in entry) == ("values" in entry):
        raise InputError('name one source, as in file = "known.csv".')
    given = (
        read_columns(folder / str(entry["file"]), scope.coordinates, scope.fields)
        if "file" in entry
        else entry["values"]
    )
    try:
        names = [*scope.coordinates, *(name for name in scope.fields if name in given)]
        table = np.array([given[name] for name in names], float).reshape(len(names), -1)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"the values must be columns of numbers, of one length, that include {', '.join(scope.coordinates)}."
        ) from None
    if np.isnan(table[len(scope.coordinates) :]).all() or np.isinf(table).any():
        raise InputError(
            f"there are no finite readings. Add a column named after an unknown: {', '.join(scope.fields)}."
        )
    return {name: [None if value != value else value for value in row] for name, row in zip(names, table.tolist())}


def data_constraints(name: str, columns: Columns, scope: Scope, domain: Domain) -> list[Constraint]:
    from scipy.spatial import KDTree

    def constraint(unknown: str) -> Constraint:
        readings = np.array(columns[unknown], float)
        known = ~np.isnan(readings)
        tree = KDTree(points[known] / box.width)
        reading = supplied(
            "reading", lambda _, *at: readings[known][tree.query(np.stack(at, axis=1) / box.width)[1]], ()
        )
        residual = scope.values()[scope.fields.index(unknown)] - reading(*map(Coordinate.of, range(len(box.low))))
        return Constraint(
            name, f"{known.sum()} known values of {unknown}", "data", (residual,), (Readings.at(points[known]),)
        )

    box = domain.box
    points = domain.admitted(np.array([columns[coordinate] for coordinate in scope.coordinates], float).T)
    with located(name):
        if (outside := np.flatnonzero(np.isnan(points[:, 0]))).size:
            raise InputError(f"reading {outside[0] + 1} is outside the domain. Remove it, or widen [domain].")
    return [
        constraint(unknown) for unknown in scope.fields if any(value is not None for value in columns.get(unknown, []))
    ]
