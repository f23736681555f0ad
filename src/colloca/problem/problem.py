"""The problem: read, validated and frozen."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.language.dimensions import Analysis
from colloca.language.expressions import Reader
from colloca.language.grammar import asked_unit, has_quantity, parse
from colloca.language.nodes import Coordinate, Expr, Jet, Normal, find
from colloca.language.scope import Scope
from colloca.language.units import read_unit
from colloca.language.vectors import EachJet, Unit
from colloca.problem import limits, units
from colloca.problem.costs import Cost
from colloca.problem.data import GIVEN, Readings, read_data
from colloca.problem.display import statement_table
from colloca.problem.division import Cut, Division, divide
from colloca.problem.domain import Domain
from colloca.problem.files import Files
from colloca.problem.reading import read_conditions, read_costs, read_equations, read_known, read_outputs, scalar
from colloca.problem.regions import Constraint
from colloca.problem.schema import Statement, read_statement, read_toml
from colloca.problem.setting import read_setting
from colloca.problem.tables import read_text


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """Differential equations, their conditions and their domain. The arguments are the keys of a problem file.

    A definition may also be a function written with `jax.numpy`, whose parameters are named after coordinates.
    """

    statement: Statement
    functions: Mapping[str, Callable[..., Any]]
    scope: Scope
    files: Files
    domain: Domain
    division: Division | None  # by the materials and point loads
    equations: tuple[Constraint, ...]
    conditions: tuple[Constraint, ...]
    readings: tuple[Readings, ...]
    costs: tuple[Cost, ...]  # what is to be minimised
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
        entries, functions = {key: value for key, value in entries.items() if value is not None}, {}
        if isinstance(define := entries.get("define"), Mapping):
            functions = {name: value for name, value in define.items() if callable(value)}
            entries["define"] = {name: value for name, value in define.items() if name not in functions}
        statement = read_statement(entries)
        scope, domain = read_setting(statement, functions, files)
        reader = Reader(scope)
        for name in statement.define:
            reader.definition(name)
        placed, periodic = read_conditions(statement, reader, domain)
        readings: list[Readings] = []
        for place, entry in enumerate(statement.data, 1):
            with located(name := f"data {place}"):
                readings += read_data(name, units.with_plain_sigma(entry, reader), reader, domain, files)
        # The files' contents and the arrays are in `files` by now, so the statement stays plain text.
        data = [
            {key: value for key, value in entry.items() if key != "values"} | {"file": str(entry.get("file") or GIVEN)}
            for entry in statement.data
        ]
        plain = json.loads(json.dumps(data, default=float))
        vars(self).update(statement=statement.model_copy(update={"data": plain}), functions=functions, files=files)
        vars(self).update(scope=scope, domain=domain, conditions=placed, periodic=periodic, readings=tuple(readings))
        vars(self).update(
            equations=read_equations(statement, reader, domain), costs=read_costs(statement, reader, domain)
        )
        for name in statement.guess.keys() & statement.infer.keys():
            raise InputError(f"[guess] '{name}': an inferred quantity has its guess in [infer]. Remove it here.")
        guesses = {name: entry.guess for name, entry in statement.infer.items() if name not in scope.transforms}
        vars(self).update(
            division=self.divided(),
            guesses=read_known(statement.guess | guesses, "[guess]", reader),
            exact=read_known(statement.exact, "[exact]", reader),
            outputs=read_outputs(statement, reader, domain),
        )
        vars(self).update(
            dimensions=units.analyse(self.statement, reader, domain, readings) if scope.has_units else None
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Problem":
        """Read a problem file."""
        with located(str(path)):
            entries = read_toml(read_text(Path(path), limits.PROBLEM_BYTES))
            entries.setdefault("title", Path(path).stem)
            return cls.with_files(entries, Files(Path(path).parent))

    def with_definitions(self, values: Mapping[str, float | str]) -> "Problem":
        """The same problem with other values for some of its definitions, or with one value for a parameter."""
        define, ranges = self.statement.define | dict(self.functions), self.statement.parameters
        for name in values:
            if name not in define | ranges:
                hint = suggest(name, define) if define else "Add it to [define]."
                raise InputError(f"'{name}' is not a definition of this problem. {hint}")
        if self.dimensions:
            values = {name: units.with_unit(name, value, self.dimensions) for name, value in values.items()}
        changed = {"define": define | dict(values), "parameters": {k: v for k, v in ranges.items() if k not in values}}
        changed["outputs"] = {name: name if name in values else text for name, text in self.statement.outputs.items()}
        return self.with_files(self.statement.model_dump() | changed, self.files)

    def unit_of(self, text: str) -> str | None:
        """The unit of an expression's values, or None where it has none or the problem's units do not decide it."""
        return units.unit_of(text, self.statement, self.dimensions) if self.dimensions else None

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

    def divided(self, sources: bool = False, cuts: Sequence[Cut] = ()) -> Division | None:
        """The regions of the materials, cut further where `sources` switch and along some planes."""
        return divide(self.equations, self.domain, self.scope, set().union(*self.periodic), sources, cuts)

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
        """Values by axis. Only the first few of a vector coordinate's are shown."""
        axes = [axis for axis in values if self.scope.vector and axis in self.scope.vector.axes]
        texts = {axis: f"{self.coordinates[axis]} = {value:{form}}" for axis, value in values.items()}
        if len(axes) > 3 and len({values[axis] for axis in axes}) == 1:
            texts |= dict.fromkeys(axes, f"{self.coordinates[axes[0]]} … {texts[axes[-1]]}")
        else:
            texts |= dict.fromkeys(axes[3:], "…")
        return ", ".join(dict.fromkeys(texts.values()))

    def ranges(self) -> str:
        """The domain and the parameters' ranges, in words."""
        scope, bulk, found = self.scope, self.domain.bulk, []
        for axis in scope.leading(range(len(self.coordinates))):
            name, (low, high) = self.coordinates[axis], self.box.ends(axis)
            text = f"{name}{' (time)' * (axis == scope.time)} from {low:g} to {high:g}"
            if scope.vector and bulk and axis in bulk.axes:
                text = f"within {bulk.half:g} of {bulk.centre:g}" if bulk.round else f"each from {low:g} to {high:g}"
                text = f"{scope.vector.name} with {len(bulk.axes)} components, {text}"
            found.append(text)
        return ", ".join(found)

    @functools.cached_property
    def singled(self) -> tuple[int, ...]:
        """The components of a vector coordinate that anything tells apart. The solution is symmetric in the rest."""
        if not self.scope.vector:
            return ()
        constraints, axes = (*self.equations, *self.conditions), self.scope.vector.axes
        patches = [patch for each in constraints for patch in each.patches]
        written = [*(part for each in constraints for part in each.residuals), *(patch.test for patch in patches)]
        nodes = find((Coordinate, Normal, Unit, Jet), *written, *self.guesses.values())
        found = {node.axis for node in nodes if type(node) in (Coordinate, Normal, Unit)}
        for jet in (node.base if isinstance(node, EachJet) else node for node in nodes if isinstance(node, Jet)):
            found.update(np.flatnonzero(jet.orders).tolist())
        for patch in (patch for patch in patches if np.ptp(np.array(patch.box.low)[axes]) or patch.face):
            found.update(np.flatnonzero(patch.box.width == 0).tolist())
        return tuple(axis for axis in axes if axis in found)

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
