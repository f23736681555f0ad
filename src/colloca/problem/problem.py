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
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr
from colloca.language.scope import Scope
from colloca.problem.data import data_constraints, read_data
from colloca.problem.reading import interior, read_box, read_conditions, read_equations, read_known, read_scope
from colloca.problem.regions import Constraint
from colloca.problem.schema import Statement, read_statement
from colloca.problem.tables import read_text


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
        reader = Reader(read_scope(statement, functions))
        for name in statement.define:
            reader.definition(name)
        box = read_box(statement, reader)
        placed, periodic = read_conditions(statement, reader, box)
        data = []
        for place, entry in enumerate(statement.data, 1):
            with located(name := f"data {place}"):
                data.append({"values": read_data(entry, reader.scope)})
            placed += tuple(data_constraints(name, data[-1]["values"], reader.scope, box))
        statement = statement.model_copy(update={"data": data})  # so that a saved run needs no file
        vars(self).update(statement=statement, functions=functions, scope=reader.scope, box=box, conditions=placed)
        vars(self).update(periodic=periodic, equations=read_equations(statement, reader, box))
        guesses = statement.guess | {name: entry.guess for name, entry in statement.infer.items()}
        vars(self).update(
            guesses=read_known(guesses, "[guess]", reader), exact=read_known(statement.exact, "[exact]", reader)
        )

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
        return interior(parts, self.box, self.scope)[0]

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
