"""Conditions as they are written: an equation and a place, or periodicity."""

from dataclasses import dataclass
from typing import Any

import sympy as sp

from colloca.errors import InputError, suggest
from colloca.language.expressions import Reader
from colloca.language.grammar import parse
from colloca.language.nodes import Expr, Held, Jet, find


@dataclass(frozen=True)
class Placed:
    residuals: tuple[Expr, ...]
    place: str  # "at", "boundary", "elsewhere" or "global"
    fixed: dict[int, float]
    test: Expr  # 1 on the part that `where` keeps


@dataclass(frozen=True)
class Periodic:
    unknowns: tuple[int, ...]
    axes: tuple[int, ...]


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
            tuple(map(reader.axis, parts[1].children)),
        )
    equation, place, narrowing = parts
    residuals = tuple(reader.residuals(equation, text))
    test = sp.S.One if narrowing is None else reader.test(narrowing, text)
    if find((Jet, Held), test):
        raise InputError("a place cannot depend on an unknown. Use only coordinates after 'where'.")
    if place is None:
        if len(set().union(*map(reader.scope.free_axes, residuals))) < len(reader.scope.coordinates):
            return Placed(residuals, "global", {}, test)
        raise InputError("the condition has no place. Add one, such as 'at x = 0' or 'on boundary'.")
    if place.data == "at":
        return Placed(residuals, "at", reader.bindings(place.children, text), test)
    if place.data == "on" and place.children[0].lower() != "boundary":
        raise InputError(
            f"'{place.children[0]}' is not a place, and named shapes are not supported yet. "
            "Write 'on boundary', or a face such as 'at x = 0'."
        )
    return Placed(residuals, "boundary" if place.data == "on" else "elsewhere", {}, test)
