"""Readings: measured or known values of the unknowns, or of any expression, at some points."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import sympy as sp
from pydantic import Field

from colloca.arrays import Array, Rng
from colloca.errors import InputError, located
from colloca.geometry.box import Box
from colloca.language.calculus import Value
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.nodes import Coordinate, Expr, Jet, find, free_normals, supplied
from colloca.language.scope import Scope
from colloca.problem.domain import Domain
from colloca.problem.files import Files
from colloca.problem.patches import Patch
from colloca.problem.reading import scalar
from colloca.problem.regions import Constraint, anchor_of
from colloca.problem.schema import Strict, Text, validated
from colloca.problem.tables import Columns, read_table, unit_in

GIVEN = "values from Python"


class Entry(Strict):
    """One [[data]] table."""

    file: str | Path | None = None
    values: Any = None
    columns: dict[str, str | Annotated[int, Field(strict=True)]] = {}
    at: dict[str, Text] = {}
    sigma: Text | None = None


@dataclass(frozen=True, eq=False)
class Readings:
    name: str
    text: str  # what was observed
    expression: Expr
    points: Array
    values: Array
    sigma: float | None  # of the noise; None where it is to be estimated

    def __str__(self) -> str:
        return f"{len(self.values)} readings of {self.text}"


def read_data(name: str, given: Mapping[str, Any], reader: Reader, domain: Domain, files: Files) -> list[Readings]:
    entry, scope = validated(Entry, dict(given)), reader.scope
    if (entry.file is None) == (entry.values is None):
        raise InputError('name one source, as in file = "readings.csv".')
    sigma = None if entry.sigma is None else constant(reader.expression(entry.sigma))
    if sigma is not None and sigma < 0:
        raise InputError("sigma is the size of the noise, so it cannot be negative.")
    fixed = {axis: constant(reader.expression(value)) for key, value in entry.at.items() for axis in reader.axes(key)}
    renamed = [key for key in entry.columns if key not in scope.coordinates]
    defined = [key for key in scope.definitions if _observable(reader.definition(key), scope)]
    free = [key for axis, key in enumerate(scope.coordinates) if axis not in fixed]
    usual = [*(key for index, key in enumerate(scope.fields) if scope.axes(index)), *defined]
    taken = {str(heading).lower() for heading in entry.columns.values()}
    observed = [*renamed, *(key for key in usual if key not in renamed and key.lower() not in taken)]
    shared = set.intersection(*(scope.free_axes(scalar(reader, domain, text)) for text in renamed or usual))
    needed = [key for key in free if scope.coordinates.index(key) in shared]

    def read(path: Path) -> Columns:
        if entry.values is None:
            return read_table(path, needed, [*free, *observed], entry.columns)
        with_units = {key: text for key, text in entry.columns.items() if isinstance(text, str) and unit_in(text)}
        return Columns(_arrays(entry.values, needed, [*free, *observed], entry.columns), with_units)

    columns = files.columns(str(entry.file or GIVEN), read, name, scope.has_units)
    found = []
    for text in (text for text in observed if text in columns and not np.isnan(columns[text]).all()):
        expression, rows = scalar(reader, domain, text), np.flatnonzero(~np.isnan(columns[text]))
        if not find(Jet, expression):
            raise InputError(f"'{text}' holds no unknown, so its readings say nothing. Check the keys of 'columns'.")
        points = np.tile(anchor_of(domain), (len(rows), 1))
        for axis, key in enumerate(scope.coordinates):
            if axis in fixed or key in columns:
                points[:, axis] = scope.placed(axis, fixed[axis] if axis in fixed else columns[key][rows])
            elif axis in scope.free_axes(expression):
                raise InputError(f"there is no column for {key}. Name one in 'columns', or add at = {{ {key} = 0 }}.")
        inside = domain.admitted(points)
        if (outside := np.flatnonzero(np.isnan(inside[:, 0]))).size:
            place = ", ".join(f"{key} = {value:g}" for key, value in zip(scope.coordinates, points[outside[0]]))
            raise InputError(
                f"reading {rows[outside[0]] + 1} ({place}) is outside the domain, as {outside.size} of {len(rows)} "
                "are. Check the units, remove those readings, or widen [domain]."
            )
        found.append(Readings(name, text, expression, inside, columns[text][rows], sigma))
    if not found:
        raise InputError(
            f"there are no readings. Name a column after an unknown, or say which it is, as in "
            f'columns = {{ {usual[0]} = "heading" }}.'
        )
    return found


def _observable(value: Value, scope: Scope) -> bool:
    plain = not isinstance(value, tuple) and not value.has(sp.I) and not free_normals(value)
    return plain and any(scope.axes(jet.unknown) for jet in find(Jet, value))


def _arrays(values: Any, needed: list[str], optional: list[str], headings: Mapping[str, str | int]) -> dict[str, Array]:
    """From a dict of arrays, a data frame, or a NumPy table whose columns are given by number."""
    found = {}
    if names := getattr(getattr(values, "dtype", None), "names", None):
        values = {name: values[name] for name in names}
    for key in dict.fromkeys([*needed, *optional]):
        heading = headings.get(key, key)
        with located(f"column '{heading}'"):
            try:
                found[key] = np.array(
                    np.asarray(values)[:, heading - 1] if isinstance(heading, int) else values[heading], float
                ).ravel()
            except LookupError:
                if key in needed or key in headings:
                    raise InputError("it is not among the values. Add it, or name another in 'columns'.") from None
            except (TypeError, ValueError):
                raise InputError("it must be numbers, with NaN for a missing reading.") from None
    if len({len(column) for column in found.values()}) > 1 or any(np.isinf(column).any() for column in found.values()):
        raise InputError("the columns must be finite, and all of one length.")
    return found


@dataclass(frozen=True, eq=False)
class Listed(Patch):
    """A place made of given points. Its box is one of them, as it has no extent to sample."""

    points: Array = None

    __hash__, __eq__ = object.__hash__, object.__eq__

    @classmethod
    def at(cls, points: Array) -> "Listed":
        return cls(Box(tuple(points[0]), tuple(points[0])), points=points)

    def sample(self, count: int, rng: Rng, edges: float = 0.0) -> Array:
        most = max(count, 1000)
        return self.points if len(self.points) <= most else rng.choice(self.points, most, replace=False)

    def within(self, box: Box) -> "Listed | None":
        inside = self.points[box.contains(self.points)]
        return self.at(inside) if len(inside) else None


def as_constraint(readings: Readings, box: Box) -> Constraint:
    """Readings as one more term of a classic PINN's loss."""
    from scipy.spatial import KDTree

    points, owners = np.unique(readings.points, axis=0, return_inverse=True)
    means, tree = np.bincount(owners.ravel(), readings.values) / np.bincount(owners.ravel()), KDTree(points / box.width)
    reading = supplied("reading", lambda _, *at: means[tree.query(np.stack(at, axis=1) / box.width)[1]], ())
    residual = readings.expression - reading(*map(Coordinate.of, range(len(box.low))))
    return Constraint(readings.name, str(readings), "data", (residual,), (Listed.at(points),))
