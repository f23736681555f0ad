"""The problem: read, validated and frozen."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import sympy as sp

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.language.calculus import components
from colloca.language.complex import split
from colloca.language.conditions import Periodic, Placed, read_condition
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr, Held, Integrated, Jet, Normal, find
from colloca.language.scope import Scope
from colloca.problem.data import data_constraints, read_data
from colloca.problem.functions import function_node
from colloca.problem.regions import Constraint, Patch, inside_range, locate
from colloca.problem.schema import Statement, read_statement
from colloca.problem.tables import read_text

MAX_COORDINATES = 4


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Problem:
    """Differential equations, their conditions and their domain. The arguments are the keys of a problem file.

    A definition may also be a function written with `jax.numpy`, whose parameters are named after coordinates.
    """

    statement: Statement
    functions: Mapping[str, Callable[..., Any]]
    scope: Scope
    box: Box
    equations: tuple[Constraint, ...]
    conditions: tuple[Constraint, ...]
    periodic: tuple[frozenset[int], ...]  # the periodic axes of each field
    guesses: dict[int, Expr]  # by field
    exact: dict[int, Expr]

    def __init__(
        self,
        *,
        unknowns: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
        equations: Sequence[str] | Mapping[str, str] | None = None,
        conditions: Sequence[str] | Mapping[str, str] | None = None,
        domain: Mapping[str, Sequence[float | str]] | None = None,
        define: Mapping[str, Any] | None = None,
        **keys: Any,
    ) -> None:
        functions = (
            {name: value for name, value in define.items() if callable(value)} if isinstance(define, Mapping) else {}
        )
        if define and functions:
            define = {name: value for name, value in define.items() if name not in functions}
        given = dict(unknowns=unknowns, equations=equations, conditions=conditions, domain=domain, define=define)
        statement = read_statement({key: value for key, value in (given | keys).items() if value is not None})
        reader = Reader(_scope(statement, functions))
        for name in statement.define:
            reader.definition(name)
        box = _box(statement, reader)
        placed, periodic = _conditions(statement, reader, box)
        data = []
        for place, entry in enumerate(statement.data, 1):
            with located(name := f"data {place}"):
                data.append({"values": read_data(entry, reader.scope)})
            placed += tuple(data_constraints(name, data[-1]["values"], reader.scope, box))
        statement = statement.model_copy(update={"data": data})  # so that a saved run needs no file
        vars(self).update(statement=statement, functions=functions, scope=reader.scope, box=box, conditions=placed)
        vars(self).update(periodic=periodic, equations=_equations(statement, reader, box))
        guesses = statement.guess | {name: entry.guess for name, entry in statement.infer.items()}
        vars(self).update(guesses=_known(guesses, "[guess]", reader), exact=_known(statement.exact, "[exact]", reader))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Problem":
        """Read a problem file."""
        with located(str(path)):
            try:
                entries = tomllib.loads(read_text(Path(path)))
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise InputError(f'is not valid TOML: {error}. Expressions go in quotes, as in k = "4*pi".') from None
            entries.setdefault("title", Path(path).stem)
            for entry in entries["data"] if isinstance(entries.get("data"), list) else []:
                if isinstance(entry, dict) and isinstance(entry.get("file"), str):
                    entry["file"] = str(Path(path).parent / entry["file"])
            return cls(**entries)

    def with_definitions(self, values: Mapping[str, float | str]) -> "Problem":
        """The same problem with other values for some of its definitions."""
        define = self.statement.define | dict(self.functions)
        for name in values:
            if name not in define:
                hint = suggest(name, define) if define else "Add it to [define]."
                raise InputError(f"'{name}' is not a definition of this problem. {hint}")
        return Problem(**self.statement.model_dump(exclude={"define"}), define=define | dict(values))

    def expression(self, text: str) -> Expr:
        """Read a scalar expression in this problem's names."""
        parts = components(Reader(self.scope).expression(text))
        if len(parts) > 1:
            raise InputError(f"'{text}' is a vector. Pick a component, as in ({text})[1].")
        if parts[0].has(sp.I):
            raise InputError(f"'{text}' is complex. Ask for re({text}), im({text}) or abs({text}).")
        return _interior(parts, self.box, self.scope)[0]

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

    def __repr__(self) -> str:
        return f"<Problem {self.title!r}: {', '.join(self.unknowns)} over {', '.join(self.coordinates)}>"


def _scope(statement: Statement, functions: Mapping[str, Callable[..., Any]]) -> Scope:
    names = tuple(statement.domain)
    if len(names) > MAX_COORDINATES:
        raise InputError(f"[domain] has {len(names)} coordinates; up to {MAX_COORDINATES} are supported.")
    if statement.time is not None and statement.time not in names:
        raise InputError(f"time = '{statement.time}' is not a coordinate. {suggest(statement.time, names)}")
    over: dict[str, tuple[int, ...]] = dict.fromkeys(statement.infer, ())
    for unknown, own in statement.unknowns.items():
        for name in set(own or ()) - set(names):
            raise InputError(
                f"the unknown '{unknown}' is over '{name}', which is no coordinate. {suggest(name, names)}"
            )
        if own is not None:
            over[unknown] = tuple(axis for axis, name in enumerate(names) if name in own)
    unknowns = (*statement.unknowns, *statement.infer)
    for name in set(statement.complex) - set(unknowns):
        raise InputError(f"'complex' lists '{name}', which is not an unknown. {suggest(name, unknowns)}")
    time = next((names.index(name) for name in (statement.time, "t", "time") if name in names), None)
    nodes = {name: function_node(name, function, names) for name, function in functions.items()}
    scope = Scope(
        names, unknowns, statement.define | nodes, time, statement.coordinates, tuple(statement.complex), over
    )
    if statement.coordinates is not None:
        scope.space()
    return scope


def _known(texts: Mapping[str, str], table: str, reader: Reader) -> dict[int, Expr]:
    """Expressions for whole unknowns, as real ones by field."""
    scope = reader.scope
    found: dict[int, Expr] = {}
    for name, text in texts.items():
        with located(f"{table} '{name}'"):
            if name not in scope.unknowns:
                raise InputError(f"this is not an unknown. {suggest(name, scope.unknowns)}")
            value, index = reader.expression(text), scope.owners.index(name)
            if (
                isinstance(value, tuple)
                or find((Jet, Normal), value)
                or scope.free_axes(value) - set(scope.axes(index))
            ):
                raise InputError("this must be a scalar. Use only constants and the unknown's own coordinates.")
            found.update(zip(range(index, index + scope.owners.count(name)), split(value)))
    return found


def _box(statement: Statement, reader: Reader) -> Box:
    ranges = []
    for name, bounds in statement.domain.items():
        with located(f"the range of '{name}' in [domain]"):
            low, high = (constant(reader.expression(bound)) for bound in bounds)
            if not low < high:
                raise InputError(f"it runs from {low:g} to {high:g}. Put the smaller bound first.")
            if name == "r" and low < 0 and statement.coordinates not in (None, "cartesian"):
                raise InputError("a radius cannot be negative. Start it at 0.")
        ranges.append((low, high))
    return Box(*zip(*ranges))


def _label(kind: str, key: str) -> str:
    return f"{kind} {key}" if key.isdigit() else key


def _held_inside(residuals: Sequence[Expr], box: Box, scope: Scope) -> None:
    for held in find(Held, *residuals):
        if not isinstance(held, Integrated):
            inside_range(float(held.args[2]), box, scope, int(held.args[1]))


def _interior(residuals: Sequence[Expr], box: Box, scope: Scope) -> Sequence[Expr]:
    if find(Normal, *residuals):
        raise InputError("dn and normal exist only in boundary conditions. Write a plain derivative, such as u_x.")
    _held_inside(residuals, box, scope)
    return residuals


def _constraining(residuals: Sequence[Expr]) -> tuple[Expr, ...]:
    if not all(find(Jet, residual) for residual in residuals):
        raise InputError("no unknown is left in it, so it constrains nothing. Check the names against 'unknowns'.")
    return tuple(residuals)


def _equations(statement: Statement, reader: Reader, box: Box) -> tuple[Constraint, ...]:
    equations = []
    for key, text in statement.equations.items():
        with located(name := _label("equation", key)):
            residuals = _constraining(_interior(reader.equation(text), box, reader.scope))
        equations.append(Constraint(name, text, "equation", residuals, (Patch(box),)))
    return tuple(equations)


def _conditions(
    statement: Statement, reader: Reader, box: Box
) -> tuple[tuple[Constraint, ...], tuple[frozenset[int], ...]]:
    scope = reader.scope
    periodic: list[set[int]] = [set() for _ in scope.fields]
    written: list[tuple[str, str, Placed]] = []
    for key, text in statement.conditions.items():
        with located(name := _label("condition", key)):
            condition = read_condition(reader, text)
        if isinstance(condition, Periodic):
            for unknown in condition.unknowns:
                periodic[unknown].update(set(condition.axes) & set(scope.axes(unknown)))
        else:
            written.append((name, text, condition))
    conditions: list[Constraint] = []
    explicit = sum(placed.place != "elsewhere" for _, _, placed in written)
    for name, text, placed in sorted(written, key=lambda entry: entry[2].place == "elsewhere"):
        with located(f"{name} ('{text}')"):
            _held_inside(placed.residuals, box, scope)
            unknowns = {jet.unknown for jet in find(Jet, *_constraining(placed.residuals))}
            others = [other for other in conditions[:explicit] if len(unknowns) > 1 or unknowns <= other.unknowns]
            # Faces count as a boundary only for an unknown that varies across them and does not wrap round.
            walled = set().union(*(set(scope.axes(index)) - periodic[index] for index in unknowns))
            patches = locate(placed, box, scope, set(scope.space_axes) - walled, others)
        kind = "initial" if scope.time in placed.fixed else "boundary"
        conditions.append(Constraint(name, text, kind, placed.residuals, patches))
    return tuple(conditions), tuple(map(frozenset, periodic))
