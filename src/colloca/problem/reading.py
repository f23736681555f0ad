"""From a statement's texts to constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.language.calculus import components, regular
from colloca.language.complex import split
from colloca.language.conditions import Placed, read_condition
from colloca.language.expressions import Reader
from colloca.language.maps import envelope
from colloca.language.nodes import Expr, Extreme, Held, Jet, Normal, find, free_normals
from colloca.language.scope import Scope
from colloca.language.units import read_unit
from colloca.problem.costs import Cost, squares
from colloca.problem.domain import Domain
from colloca.problem.patches import Patch
from colloca.problem.ranges import without_denominators
from colloca.problem.regions import Constraint, inside_range, locate
from colloca.problem.schema import Statement
from colloca.problem.unbounded import refuse_divergent, unbounded_maps, weighted, with_limits


def read_known(texts: Mapping[str, str], table: str, reader: Reader) -> dict[int, Expr]:
    """Expressions for whole unknowns, as real ones by field."""
    scope = reader.scope
    found: dict[int, Expr] = {}
    for name, text in texts.items():
        with located(f"{table} '{name}'"):
            if name not in scope.unknowns:
                raise InputError(f"this is not an unknown. {suggest(name, scope.unknowns)}")
            value = reader.expression(text)
            first = scope.owners.index(name)
            is_known = not isinstance(value, tuple) and not find((Jet, Normal), value)
            if not is_known or scope.free_axes(value) - set(scope.axes(first)):
                raise InputError("this must be a scalar. Use only constants and the unknown's own coordinates.")
            fields = range(first, first + scope.owners.count(name))
            found.update(zip(fields, split(scope.in_box(regular(value)))))
    return found


def read_guesses(statement: Statement, reader: Reader) -> dict[int, Expr]:
    """For the fields that are solved for."""
    for name in statement.guess.keys() & statement.infer.keys():
        raise InputError(f"[guess] '{name}': an inferred quantity has its guess in [infer]. Remove it here.")
    scope = reader.scope
    eigenvalues = {name: entry.guess for name, entry in statement.infer.items() if name not in scope.transforms}
    guesses = read_known(statement.guess | eigenvalues, "[guess]", reader)
    return {index: guess / envelope(scope.maps, index) for index, guess in guesses.items()}


def label(kind: str, key: str) -> str:
    return f"{kind} {key}" if key.isdigit() else key


def _held_inside(residuals: Sequence[Expr], box: Box, scope: Scope) -> None:
    for held in find(Held, *residuals):
        if type(held) is Held:
            inside_range(float(held.args[2]), box, scope, int(held.args[1]))


def interior(residuals: Sequence[Expr], box: Box, scope: Scope) -> Sequence[Expr]:
    """Physical expressions as they hold inside the domain, in the coordinates of the box."""
    if free_normals(*residuals):
        raise InputError("dn and normal exist only in boundary conditions. Write a plain derivative, such as u_x.")
    _held_inside(residuals, box, scope)
    mapped = [scope.in_box(regular(residual)) for residual in residuals]
    refuse_divergent(mapped, scope, box)
    return mapped


def scalar(reader: Reader, domain: Domain, text: str) -> Expr:
    """A real scalar expression that has a value throughout the domain, in the unit that it asks for or else in SI."""
    if text.strip() in reader.scope.outputs:
        reader.definition(text.strip())
        text = reader.scope.definitions[text.strip()]
    value, unit = reader.with_asked_unit(text)
    parts = components(value)
    if unit:
        parts = [read_unit(unit).from_si(part) for part in parts]
    if len(parts) > 1:
        raise InputError(f"'{text}' is a vector. Pick a component, as in ({text})[1].")
    if parts[0].has(sp.I):
        raise InputError(f"'{text}' is complex. Ask for re({text}), im({text}) or abs({text}).")
    for node in find(Extreme, *parts):
        if node.part is not None:
            boundary_part(node.part, domain, reader.scope)
    return interior(parts, domain.box, reader.scope)[0]


def boundary_part(name: str, domain: Domain, scope: Scope) -> tuple[Patch, ...]:
    """The patches that 'on name' stands for."""
    no_face = set(scope.space_axes) - set(scope.shape_axes) - {face.axis for face in scope.faces}
    return locate(Placed((), "on", {}, sp.S.One, (name,)), domain, scope, set() if scope.vector else no_face, [])


def single_number(reader: Reader, domain: Domain, text: str) -> Expr:
    """A real scalar that depends on no coordinate, though it may on the parameters."""
    scope = reader.scope
    expression = scalar(reader, domain, text)
    free = sorted(scope.free_axes(expression) - set(scope.parameters))
    if free:
        name = scope.coordinates[free[0]]
        raise InputError(
            f"it still depends on {name}. Wrap it in value(..., {name} = 1), integral(..., {name}) or maximum(...)."
        )
    return expression


def read_outputs(statement: Statement, reader: Reader, domain: Domain) -> dict[str, Expr]:
    outputs = {}
    for name, text in statement.outputs.items():
        if name in reader.scope.outputs:
            reader.definition(name)
        with located(f"output '{name}'"):
            outputs[name] = single_number(reader, domain, text)
    return outputs


def read_costs(statement: Statement, reader: Reader, domain: Domain) -> tuple[Cost, ...]:
    if statement.minimize is None:
        return ()
    with located("minimize"):
        whole = single_number(reader, domain, statement.minimize)
        if statement.data or not statement.infer:
            raise InputError(
                "it needs controls in [infer], and cannot be combined with [[data]]. Use a table as a target."
            )
        return tuple(squares(_constraining([whole])[0]))


def _constraining(residuals: Sequence[Expr]) -> tuple[Expr, ...]:
    if find(Extreme, *residuals):
        raise InputError(
            "maximum and minimum belong in [outputs]; they cannot be solved for. Fix a value at a point instead, as "
            "in value(u, x = 0.5) = 1. For the larger of two values write max(a, b)."
        )
    if not all(find(Jet, residual) for residual in residuals):
        raise InputError("no unknown is left in it, so it constrains nothing. Check the names against 'unknowns'.")
    return tuple(residuals)


def read_equations(statement: Statement, reader: Reader, domain: Domain) -> tuple[Constraint, ...]:
    equations = []
    for key, text in statement.equations.items():
        with located(name := label("equation", key)):
            written = tuple(reader.equation(text))
            residuals = _constraining(interior(written, domain.box, reader.scope))
            written = tuple(map(reader.scope.in_box, written))
        equation = Constraint(name, text, "equation", residuals, (domain.interior,), written)
        if reader.scope.maps:
            equation = without_denominators(weighted(equation, reader.scope, domain.box), reader.scope)
        equations.append(equation)
    return tuple(equations)


def read_conditions(
    statement: Statement, reader: Reader, domain: Domain
) -> tuple[tuple[Constraint, ...], tuple[frozenset[int], ...]]:
    """The conditions that have places, and the periodic axes of each field."""
    scope = reader.scope
    periodic: list[set[int]] = [set() for _ in scope.fields]
    written: list[tuple[str, str, Placed]] = []
    for key, text in statement.conditions.items():
        with located(name := label("condition", key)):
            condition = read_condition(reader, text)
            if isinstance(condition, Placed):
                written.append((name, text, _in_box(condition, scope)))
                continue
            _check_periodic(set(condition.axes), domain, scope)
            for unknown in condition.unknowns:
                periodic[unknown].update(set(condition.axes) & set(scope.axes(unknown)))
    # 'elsewhere' is what the others leave, so it comes after them.
    explicit = [
        _located(name, text, placed, [], periodic, domain, scope)
        for name, text, placed in written
        if placed.place != "elsewhere"
    ]
    remaining = [
        _located(name, text, placed, explicit, periodic, domain, scope)
        for name, text, placed in written
        if placed.place == "elsewhere"
    ]
    conditions = with_limits([*explicit, *remaining], scope, domain.box)
    return tuple(conditions), tuple(map(frozenset, periodic))


def _check_periodic(axes: set[int], domain: Domain, scope: Scope) -> None:
    bulk = domain.bulk
    if bulk and axes & set(bulk.axes) and (bulk.round or not axes >= set(bulk.axes)):
        raise InputError("a vector coordinate is periodic as a whole or not at all, and only in a cube.")
    if any(each.axis in axes for each in unbounded_maps(scope)):
        raise InputError("an unbounded range cannot be periodic. Make the range one period long.")


def _located(
    name: str,
    text: str,
    placed: Placed,
    explicit: Sequence[Constraint],
    periodic: Sequence[set[int]],
    domain: Domain,
    scope: Scope,
) -> Constraint:
    """A condition with its patches. 'elsewhere' leaves out those of the `explicit` conditions on its unknown."""
    with located(f"{name} ('{text}')"):
        _held_inside(placed.residuals, domain.box, scope)
        refuse_divergent(placed.residuals, scope, domain.box)
        unknowns = {jet.unknown for jet in find(Jet, *_constraining(placed.residuals))}
        others = [other for other in explicit if len(unknowns) > 1 or unknowns <= other.unknowns]
        # Faces count as a boundary only for an unknown that varies across them and does not wrap round.
        walled = set().union(*(set(scope.axes(index)) - periodic[index] for index in unknowns))
        patches = locate(placed, domain, scope, set(scope.space_axes) - walled, others)
    kind = "initial" if scope.time in placed.fixed else "boundary"
    return Constraint(name, text, kind, placed.residuals, patches)


def _in_box(placed: Placed, scope: Scope) -> Placed:
    test = scope.in_box(placed.test)
    if find(Jet, test):
        raise InputError("after 'where', a coordinate whose range ends at an unknown cannot be used. Write 'at x = s'.")
    return replace(placed, residuals=tuple(map(scope.in_box, placed.residuals)), test=test)
