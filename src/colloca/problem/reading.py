"""From a statement's texts to a scope, a domain and constraints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.geometry.outlines import outlines, tight_bounds
from colloca.language.calculus import components, regular
from colloca.language.complex import split
from colloca.language.conditions import Periodic, Placed, read_condition
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr, Held, Jet, Normal, find, free_normals
from colloca.language.scope import Scope
from colloca.problem.costs import Cost, squares
from colloca.problem.domain import Domain, indicator
from colloca.problem.files import Files
from colloca.problem.functions import function_node
from colloca.problem.inferred import transform
from colloca.problem.interpolants import table_node
from colloca.problem.regions import Constraint, inside_range, locate
from colloca.problem.schema import Statement, Table
from colloca.problem.solids import Solids

MAX_COORDINATES = 4


def read_setting(
    statement: Statement, functions: Mapping[str, Callable[..., Any]], files: Files
) -> tuple[Scope, Domain]:
    solids = Solids(statement.shapes, Reader(Scope((), (), _texts(statement))), files)
    ranges: dict[str, Any] = {}
    parts, supplied = (), ()
    for key, value in statement.domain.items():
        with located(f"'{key}' in [domain]"):
            if isinstance(value, str) != (key == "shape"):
                form = 'shape = "plate - hole"' if key == "shape" else f"{key} = [0, 1]"
                raise InputError(f"a range is two bounds, and a shape is one text. Write {form}.")
            if isinstance(value, str):
                parts = tuple(outlines(solids.read(value)))  # type: ignore[assignment]
                supplied = _shape_coordinates(statement, parts)
                bounds = tight_bounds(parts)
                ranges.update(zip(supplied, zip(bounds.low, bounds.high)))
            else:
                ranges[key] = value
    scope = _scope(statement, tuple(ranges), functions)
    box = _box(ranges, Reader(scope), statement.coordinates)
    axes = tuple(map(scope.coordinates.index, supplied)) or _drawn_in(scope)
    named = {name: shape for name, shape in solids.known.items() if shape.dimension == len(axes)}
    radius = scope.coordinates.index("r") if scope.system not in (None, "cartesian") else None
    domain = Domain(box, scope.space_axes, radius, axes, named, parts)
    scope = replace(scope, shapes={name: indicator(shape, axes) for name, shape in named.items()})
    if parts:
        scope = replace(scope, shape_axes=axes, integral=domain.integral)
    return _with_inferred(statement, _with_tables(statement, scope, box, files)), domain


def _texts(statement: Statement) -> dict[str, str]:
    return {name: text for name, text in statement.define.items() if isinstance(text, str)}


def _with_tables(statement: Statement, scope: Scope, box: Box, files: Files) -> Scope:
    nodes = {}
    for name, table in statement.define.items():
        if isinstance(table, Table):
            with located(f"definition '{name}'"):
                nodes[name] = table_node(name, table, scope.coordinates, box, files)
    return replace(scope, definitions={**scope.definitions, **nodes})


def _with_inferred(statement: Statement, scope: Scope) -> Scope:
    """An eigenvalue with no bounds is its own raw unknown."""
    transforms, aimed = {}, bool(statement.data or statement.minimize)
    for name, entry in statement.infer.items():
        with located(f"[infer] '{name}'"):
            if name in scope.complex and (aimed or entry.min or entry.max):
                raise InputError("a fitted or bounded quantity is real. Infer its two parts as two names.")
            if entry.of and not aimed:
                raise InputError("a field can only be inferred from [[data]] or 'minimize'. Add one of them.")
            if aimed or entry.min or entry.max:
                transforms[name] = transform(name, entry, Reader(scope), bool(statement.minimize))
    return replace(scope, transforms=transforms)


def _shape_coordinates(statement: Statement, parts: Sequence[Any]) -> Any:
    if not parts:
        raise InputError("nothing is left of this shape. Check what is taken away, and the order of '-' and '&'.")
    dimension = parts[0].shape.dimension
    if statement.coordinates not in (None, "cartesian") and (statement.coordinates, dimension) != ("axisymmetric", 2):
        raise InputError("a shape is Cartesian or, if flat, axisymmetric. Change 'coordinates'.")
    names = ("r", "z") if statement.coordinates == "axisymmetric" else ("x", "y", "z")[:dimension]
    if twice := [name for name in names if name in statement.domain]:
        raise InputError(f"the shape supplies {', '.join(names)}. Remove the range of '{twice[0]}'.")
    return names


def _drawn_in(scope: Scope) -> tuple[int, ...]:
    """In a box, shapes are drawn in x, y and z, or r and z, whatever their order in [domain]."""
    usual = [scope.coordinates.index(name) for name in "rxyz" if name in scope.coordinates]
    return tuple(usual) if set(usual) == set(scope.space_axes) else scope.space_axes


def _scope(statement: Statement, names: tuple[str, ...], functions: Mapping[str, Callable[..., Any]]) -> Scope:
    if len(names) > MAX_COORDINATES:
        raise InputError(f"[domain] has {len(names)} coordinates; up to {MAX_COORDINATES} are supported.")
    if statement.time is not None and statement.time not in names:
        raise InputError(f"time = '{statement.time}' is not a coordinate. {suggest(statement.time, names)}")
    over: dict[str, tuple[int, ...]] = {}
    for unknown, own in (statement.unknowns | {name: entry.of for name, entry in statement.infer.items()}).items():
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
        names, unknowns, _texts(statement) | nodes, time, statement.coordinates, tuple(statement.complex), over
    )
    if statement.coordinates is not None:
        scope.space()
    return scope


def read_known(texts: Mapping[str, str], table: str, reader: Reader) -> dict[int, Expr]:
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
            found.update(zip(range(index, index + scope.owners.count(name)), split(regular(value))))
    return found


def _box(ranges: Mapping[str, Sequence[str | float]], reader: Reader, system: str | None) -> Box:
    ends = []
    for name, bounds in ranges.items():
        with located(f"the range of '{name}' in [domain]"):
            low, high = (constant(reader.expression(bound)) if isinstance(bound, str) else bound for bound in bounds)
            if not low < high:
                raise InputError(f"it runs from {low:g} to {high:g}. Put the smaller bound first.")
            if name == "r" and low < 0 and system not in (None, "cartesian"):
                raise InputError("a radius cannot be negative. Start it at 0.")
        ends.append((low, high))
    return Box(*zip(*ends))


def _label(kind: str, key: str) -> str:
    return f"{kind} {key}" if key.isdigit() else key


def _held_inside(residuals: Sequence[Expr], box: Box, scope: Scope) -> None:
    for held in find(Held, *residuals):
        if type(held) is Held:
            inside_range(float(held.args[2]), box, scope, int(held.args[1]))


def interior(residuals: Sequence[Expr], box: Box, scope: Scope) -> Sequence[Expr]:
    if free_normals(*residuals):
        raise InputError("dn and normal exist only in boundary conditions. Write a plain derivative, such as u_x.")
    _held_inside(residuals, box, scope)
    return list(map(regular, residuals))


def scalar(reader: Reader, domain: Domain, text: str) -> Expr:
    """A real scalar expression that has a value throughout the domain."""
    parts = components(reader.expression(text))
    if len(parts) > 1:
        raise InputError(f"'{text}' is a vector. Pick a component, as in ({text})[1].")
    if parts[0].has(sp.I):
        raise InputError(f"'{text}' is complex. Ask for re({text}), im({text}) or abs({text}).")
    return interior(parts, domain.box, reader.scope)[0]


def read_costs(statement: Statement, reader: Reader, domain: Domain) -> tuple[Cost, ...]:
    if statement.minimize is None:
        return ()
    with located("minimize"):
        whole = scalar(reader, domain, statement.minimize)
        if free := sorted(reader.scope.free_axes(whole)):
            name = reader.scope.coordinates[free[0]]
            raise InputError(f"it still depends on {name}. Wrap it in integral(..., {name}) or value(..., {name} = 1).")
        if statement.data or not statement.infer:
            raise InputError(
                "it needs controls in [infer], and cannot be combined with [[data]]. Use a table as a target."
            )
        return tuple(squares(_constraining([whole])[0]))


def _constraining(residuals: Sequence[Expr]) -> tuple[Expr, ...]:
    if not all(find(Jet, residual) for residual in residuals):
        raise InputError("no unknown is left in it, so it constrains nothing. Check the names against 'unknowns'.")
    return tuple(residuals)


def read_equations(statement: Statement, reader: Reader, domain: Domain) -> tuple[Constraint, ...]:
    equations = []
    for key, text in statement.equations.items():
        with located(name := _label("equation", key)):
            written = tuple(reader.equation(text))
            residuals = _constraining(interior(written, domain.box, reader.scope))
        equations.append(Constraint(name, text, "equation", residuals, (domain.interior,), written))
    return tuple(equations)


def read_conditions(
    statement: Statement, reader: Reader, domain: Domain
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
            _held_inside(placed.residuals, domain.box, scope)
            unknowns = {jet.unknown for jet in find(Jet, *_constraining(placed.residuals))}
            others = [other for other in conditions[:explicit] if len(unknowns) > 1 or unknowns <= other.unknowns]
            # Faces count as a boundary only for an unknown that varies across them and does not wrap round.
            walled = set().union(*(set(scope.axes(index)) - periodic[index] for index in unknowns))
            patches = locate(placed, domain, scope, set(scope.space_axes) - walled, others)
        kind = "initial" if scope.time in placed.fixed else "boundary"
        conditions.append(Constraint(name, text, kind, placed.residuals, patches))
    return tuple(conditions), tuple(map(frozenset, periodic))
