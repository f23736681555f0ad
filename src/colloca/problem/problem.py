"""The problem: read, validated and frozen."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.language.dimensions import Analysis
from colloca.language.expressions import Reader
from colloca.language.grammar import asked_unit, has_quantity, parse
from colloca.language.nodes import Expr
from colloca.language.scope import Scope
from colloca.language.units import read_unit
from colloca.problem import limits, units
from colloca.problem.costs import Cost
from colloca.problem.data import GIVEN, Readings, read_data
from colloca.problem.design import Design, at_guesses, may_be_design, read_design, restored
from colloca.problem.display import statement_table
from colloca.problem.division import Division, check_interfaces, divide
from colloca.problem.domain import Domain
from colloca.problem.files import Files
from colloca.problem.labels import Labels
from colloca.problem.ranges import Evaluate, box_points, check_start, collapse, physical_points
from colloca.problem.reading import (
    read_conditions,
    read_costs,
    read_equations,
    read_guesses,
    read_known,
    read_outputs,
    scalar,
)
from colloca.problem.regions import Constraint
from colloca.problem.schema import Statement, read_statement, read_toml
from colloca.problem.setting import read_setting
from colloca.problem.sheets import read_text
from colloca.problem.symmetry import singled_axes
from colloca.problem.unbounded import unbounded_maps

_GRID_REACH = 0.9  # of an unbounded range's side of the box, which is nine scales on a half line


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """Differential equations, their conditions and their domain. The arguments are the keys of a problem file.

    A definition may also be a function written with `jax.numpy`, whose parameters are named after coordinates.
    """

    statement: Statement
    given_scales: Mapping[str, str]  # those of the statement's that were not chosen here
    functions: Mapping[str, Callable[..., Any]]
    scope: Scope
    files: Files
    domain: Domain
    equations: tuple[Constraint, ...]
    conditions: tuple[Constraint, ...]
    readings: tuple[Readings, ...]
    costs: tuple[Cost, ...]  # what is to be minimised
    design: Design | None  # or that, if a search must find it; the rest is then the problem at the guesses
    periodic: tuple[frozenset[int], ...]  # the periodic axes of each field
    guesses: dict[int, Expr]  # by field
    exact: dict[int, Expr]
    outputs: dict[str, Expr]  # real scalars with no free coordinate but the parameters
    dimensions: Analysis | None  # in a problem with units

    def __init__(
        self,
        *,
        unknowns: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
        equations: Sequence[str] | Mapping[str, str] | None = None,
        conditions: Sequence[str] | Mapping[str, str] | None = None,
        domain: Mapping[str, Any] | None = None,
        define: Mapping[str, Any] | None = None,
        **keys: Any,
    ) -> None:
        given = dict(unknowns=unknowns, equations=equations, conditions=conditions, domain=domain, define=define)
        self._read(given | keys, Files())

    @classmethod
    def with_files(cls, entries: Mapping[str, Any], files: Files) -> "Problem":
        """The problem with these keys, whose files are found in or through `files`."""
        problem = cls.__new__(cls)
        problem._read(entries, files)
        return problem

    def _read(self, entries: Mapping[str, Any], files: Files) -> None:
        entries, functions = _without_functions(entries)
        given = read_statement(entries)
        try:
            self._interpret(given, functions, files)
        except InputError:  # as for a size that is inferred, or a cost that is no sum of squares
            if not may_be_design(given):
                raise
            self._interpret(at_guesses(given), functions, files)
            design = read_design(given, Reader(self.scope), self.domain)
            vars(self).update(design=design, statement=restored(self.statement, given))

    def _interpret(self, given: Statement, functions: Mapping[str, Callable[..., Any]], files: Files) -> None:
        scope, domain = read_setting(given, functions, files)
        reader = Reader(scope)
        for name in given.define:
            reader.definition(name)
        conditions, periodic = read_conditions(given, reader, domain)
        if scope.maps:
            check_start(conditions, scope, domain.box)
        readings = _read_readings(given, reader, domain, files)
        statement = _for_keeping(given, scope)
        # The class is frozen, so its fields are set through its dictionary.
        vars(self).update(
            statement=statement,
            design=None,
            given_scales=given.scale,
            functions=functions,
            files=files,
            scope=scope,
            domain=domain,
            conditions=conditions,
            periodic=periodic,
            readings=readings,
            equations=read_equations(statement, reader, domain),
            costs=read_costs(statement, reader, domain),
            guesses=read_guesses(statement, reader),
            exact=read_known(statement.exact, "[exact]", reader),
            outputs=read_outputs(statement, reader, domain),
            dimensions=units.analyse(statement, reader, domain, readings, files) if scope.has_units else None,
        )
        check_interfaces(self.equations, domain, scope, set().union(*periodic))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Problem":
        """Read a problem file."""
        with located(str(path)):
            entries = read_toml(read_text(Path(path), limits.PROBLEM_BYTES))
            entries.setdefault("title", Path(path).stem)
            return cls.with_files(entries, Files(Path(path).parent))

    def with_definitions(self, values: Mapping[str, float | str]) -> "Problem":
        """The same problem with other values for some of its definitions, or with one value for a parameter."""
        statement = self.statement
        define = statement.define | dict(self.functions)
        for name in values:
            if name not in define | statement.parameters:
                hint = suggest(name, define) if define else "Add it to [define]."
                raise InputError(f"'{name}' is not a definition of this problem. {hint}")
        if self.dimensions:
            values = {name: units.with_unit(name, value, self.dimensions) for name, value in values.items()}
        changed = {
            "define": define | dict(values),
            "parameters": {name: ends for name, ends in statement.parameters.items() if name not in values},
            "outputs": {name: name if name in values else text for name, text in statement.outputs.items()},
            "scale": self.given_scales,
        }
        return self.with_files(statement.model_dump() | changed, self.files)

    def to_box(self, points: Floats, evaluate: Evaluate) -> Floats:
        """Physical points in the coordinates of `box`, which differ where a range is unbounded or moves.

        `evaluate` gives a solution's values of expressions at points of the box, for the ends that move.
        """
        if not self.scope.maps:
            return points
        mapped = box_points(points, self.scope.maps, evaluate)
        outside = np.flatnonzero(np.isnan(mapped[:, list(self.scope.maps)]).any(axis=1))
        if outside.size:
            point = ", ".join(f"{name} = {value:g}" for name, value in zip(self.coordinates, points[outside[0]]))
            raise InputError(
                f"point {outside[0] + 1} ({point}) is outside the domain ({self.ranges()}), where the solution means "
                "nothing. Leave the point out."
            )
        return mapped

    def to_physical(self, points: Floats, evaluate: Evaluate) -> Floats:
        """The inverse of `to_box`."""
        return physical_points(points, self.scope.maps, evaluate) if self.scope.maps else points

    def collapse(self, evaluate: Evaluate) -> str | None:
        """Where a solution makes the ends of a moving range meet, in words; None if it never does."""
        found = collapse(self.scope, self.box, evaluate)
        if found is None:
            return None
        axis, point = found
        others = sorted(self.scope.free_axes(self.scope.maps[axis].stretch))
        place = self.listed({other: point[other] for other in others}, ".3g")
        return (
            f"The range of {self.coordinates[axis]} shrinks to nothing{f' at {place}' if place else ''}, and past that "
            "the problem has no meaning. End the time sooner, or check the signs in the equation of the moving end."
        )

    @property
    def finite_box(self) -> Box:
        """The box, less the far part of each unbounded range: what a grid for export can cover."""
        box = self.box
        for each in unbounded_maps(self.scope):
            box = box.between(each.axis, *(_GRID_REACH * end for end in each.ends))
        return box

    def ticks(self, axis: int) -> dict[float, str]:
        """For a picture drawn in the box, labels along a mapped axis by their places. Empty for any other axis."""
        return self._labels.ticks(axis)

    def unit_of(self, text: str) -> str | None:
        """The unit of an expression's values, or None where it has none or the problem's units do not decide it."""
        return units.unit_of(text, self.statement, self.dimensions)

    def labelled(self, text: str) -> str:
        """An expression with its unit, for an axis or a heading: 'w (m)'."""
        unit = self.unit_of(text)
        return f"{text.removesuffix(f' in {unit}')} ({unit})" if unit else text

    def to_si(self, name: str, values: Any, unit: str) -> Any:
        """Values of a coordinate or an expression that are given in a unit, which must have its dimension."""
        analysis = self._analysis()
        analysis.has_unit(analysis.expression(name), unit)
        return read_unit(unit).to_si(values)

    def _analysis(self) -> Analysis:
        """One for checking a further text."""
        return self.dimensions.copy() if self.dimensions else Analysis(Reader(self.scope))

    def equations_with(self, differentiate: Callable[[Expr, int], Expr]) -> list[Expr]:
        """The equations' residuals as written, with `differentiate` for the derivatives that diff and div take.

        Where a range is mapped, those are not derivatives along the box's axes, so they are worked out as usual.
        """
        if self.scope.maps:
            return [residual for equation in self.equations for residual in equation.written]
        reader = Reader(replace(self.scope, differentiate=differentiate))
        return [residual for equation in self.equations for residual in reader.equation(equation.text)]

    @functools.cached_property
    def division(self) -> Division | None:
        """The regions of the materials and point loads, for a dense network each."""
        return self.divided()

    def divided(self, sources: bool = False) -> Division | None:
        """The regions of the materials, cut further where `sources` switch."""
        return divide(self.equations, self.domain, self.scope, set().union(*self.periodic), sources)

    @property
    def box(self) -> Box:
        """The one around the domain."""
        return self.domain.box

    def expression(self, text: str) -> Expr:
        """Read a scalar expression in this problem's names."""
        expression = scalar(Reader(self.scope), self.domain, text)
        if has_quantity(text) or asked_unit(parse(text, "expression")):
            self._analysis().expression(text)
        return expression

    @property
    def inferred(self) -> tuple[int, ...]:
        """The fields that have no equation of their own."""
        return tuple(index for index, owner in enumerate(self.scope.owners) if owner in self.statement.infer)

    def spell(self, point: Any) -> str:
        """A point, to a thousandth of the domain's size."""
        rounded = np.round(point / self.box.width, 3) * self.box.width + 0.0
        return self.listed(dict(enumerate(rounded)), ".3g")

    def listed(self, values: Mapping[int, float], form: str = "g") -> str:
        """Values by axis, in the box, as physical ones. Only the first few of a vector coordinate's are shown."""
        return self._labels.listed(values, form)

    def ranges(self) -> str:
        """The domain and the parameters' ranges, in words."""
        return ", ".join(map(self._labels.range, self.scope.leading(range(len(self.coordinates)))))

    @property
    def _labels(self) -> Labels:
        return Labels(self.statement, self.scope, self.domain)

    @functools.cached_property
    def singled(self) -> tuple[int, ...]:
        """The components of a vector coordinate that anything tells apart. The solution is symmetric in the rest."""
        if not self.scope.vector:
            return ()
        return singled_axes(self.scope.vector.axes, (*self.equations, *self.conditions), self.guesses.values())

    @property
    def title(self) -> str:
        return self.statement.title

    @property
    def unknowns(self) -> tuple[str, ...]:
        """The real fields that are solved for: a complex unknown's two parts, and the inferred constants last."""
        return self.scope.fields

    @property
    def varying(self) -> tuple[str, ...]:
        """The unknowns that are not constants."""
        return tuple(name for index, name in enumerate(self.unknowns) if self.scope.axes(index))

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.scope.coordinates

    def _repr_html_(self) -> str:
        return statement_table(self.statement, self.ranges(), list(map(str, self.readings)))

    def __repr__(self) -> str:
        names = [self.coordinates[axis] for axis in self.scope.leading(range(len(self.coordinates)))]
        return f"<Problem {self.title!r}: {', '.join(self.unknowns)} over {', '.join(names)}>"


def _without_functions(entries: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Callable[..., Any]]]:
    """The keys that are given, less the definitions that are Python functions; and those."""
    given = {key: value for key, value in entries.items() if value is not None}
    define = given.get("define")
    if not isinstance(define, Mapping):
        return given, {}
    functions = {name: value for name, value in define.items() if callable(value)}
    given["define"] = {name: value for name, value in define.items() if name not in functions}
    return given, functions


def _read_readings(statement: Statement, reader: Reader, domain: Domain, files: Files) -> tuple[Readings, ...]:
    readings: list[Readings] = []
    for place, entry in enumerate(statement.data, 1):
        with located(name := f"data {place}"):
            readings += read_data(name, units.with_plain_sigma(entry, reader), reader, domain, files)
    return tuple(readings)


def _for_keeping(statement: Statement, scope: Scope) -> Statement:
    """The statement as a saved run holds it: plain text, as the arrays are in `files` by now, and with every scale."""
    data = [
        {key: value for key, value in entry.items() if key != "values"} | {"file": str(entry.get("file") or GIVEN)}
        for entry in statement.data
    ]
    chosen = {scope.coordinates[each.axis]: repr(each.scale) for each in unbounded_maps(scope)}
    update = {"data": json.loads(json.dumps(data, default=float)), "scale": chosen | statement.scale}
    return statement.model_copy(update=update)
