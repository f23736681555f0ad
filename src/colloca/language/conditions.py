"""Conditions as they are written: an equation and a place, or periodicity."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

import sympy as sp
from lark import Tree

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
    if tree.data == "periodic":
        return _periodic(reader, *tree.children)
    return _placed(reader, text, *tree.children)


def _periodic(reader: Reader, unknowns: Tree | None, coordinates: Tree) -> Periodic:
    scope = reader.scope
    names = scope.unknowns if unknowns is None else tuple(map(str, unknowns.children))
    for name in names:
        if name not in scope.unknowns:
            raise InputError(f"'{name}' is not an unknown. {suggest(name, scope.unknowns)}")
    fields = tuple(index for index, owner in enumerate(scope.owners) if owner in names)
    return Periodic(fields, tuple(axis for name in coordinates.children for axis in reader.axes(name)))


def _placed(reader: Reader, text: str, equation: Tree, place: Tree | None, narrowing: Tree | None) -> Placed:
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
        free = set().union(*map(reader.scope.free_axes, residuals))
        if len(free) == len(reader.scope.coordinates):
            raise InputError("the condition has no place. Add one, such as 'at x = 0' or 'on boundary'.")
        return Placed(residuals, "global", {}, test)
    if place.data == "at":
        return Placed(residuals, "at", reader.bindings(place.children, text), test)
    if place.data == "on":
        return Placed(residuals, "on", {}, test, tuple(map(str, place.children[0].children)))
    return Placed(residuals, "elsewhere", {}, test)
