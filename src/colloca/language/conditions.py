"""Conditions as they are written: an equation and a place, or periodicity."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from colloca.errors import InputError, suggest
from colloca.language.calculus import regular
from colloca.language.expressions import Reader
from colloca.language.grammar import parse
from colloca.language.nodes import Delta, Expr, Held, Jet, find
from colloca.language.scope import Scope


@dataclass(frozen=True)
class Placed:
    residuals: tuple[Expr, ...]
    place: str  # "at", "on", "elsewhere" or "global"
    fixed: dict[int, float]
    test: Expr  # 1 on the part that `where` keeps
    names: tuple[str, ...] = ()  # after 'on'


@dataclass(frozen=True)
class Periodic:
    unknowns: tuple[int, ...]
    axes: tuple[int, ...]


def periodic_axes(texts: Iterable[str], scope: Scope) -> set[int]:
    """The axes along which any unknown is periodic. Faulty texts are left for `read_condition` to report."""
    axes: set[int] = set()
    for text in texts:
        if "periodic" in text:
            with contextlib.suppress(InputError):
                condition = read_condition(Reader(scope), text)
                axes.update(condition.axes if isinstance(condition, Periodic) else ())
    return axes


def read_condition(reader: Reader, text: str) -> Placed | Periodic:
    tree = parse(text, "condition")
    parts: list[Any] = tree.children
    if tree.data == "periodic":
        known = reader.scope.unknowns
        names = known if parts[0] is None else parts[0].children
        for name in names:
            if name not in known:
                raise InputError(f"'{name}' is not an unknown. {suggest(name, known)}")
        return Periodic(
            tuple(index for index, owner in enumerate(reader.scope.owners) if owner in names),
            tuple(axis for name in parts[1].children for axis in reader.axes(name)),
        )
    equation, place, narrowing = parts
    written = reader.residuals(equation, text)
    if find(Delta, *written):
        raise InputError(
            "delta belongs in an equation. Spread the load over a small part of the boundary with where()."
        )
    residuals = tuple(map(regular, written))
    test = sp.S.One if narrowing is None else regular(reader.test(narrowing, text))
    if find((Jet, Held), test):
        raise InputError("a place cannot depend on an unknown. Use only coordinates after 'where'.")
    if place is None:
        if len(set().union(*map(reader.scope.free_axes, residuals))) < len(reader.scope.coordinates):
            return Placed(residuals, "global", {}, test)
        raise InputError("the condition has no place. Add one, such as 'at x = 0' or 'on boundary'.")
    if place.data == "at":
        return Placed(residuals, "at", reader.bindings(place.children, text), test)
    return Placed(
        residuals, place.data, {}, test, tuple(map(str, place.children[0].children)) if place.children else ()
    )
