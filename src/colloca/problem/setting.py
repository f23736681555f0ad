"""From a statement to its names and its domain."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
from colloca.geometry.bulk import Bulk
from colloca.geometry.outlines import outlines, tight_bounds
from colloca.language.conditions import periodic_axes
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.maps import Moving
from colloca.language.scope import Face, Scope
from colloca.language.vectors import Vector
from colloca.problem import limits
from colloca.problem.domain import Domain, indicator
from colloca.problem.files import Files
from colloca.problem.functions import function_node
from colloca.problem.inferred import transform
from colloca.problem.interpolants import table_node
from colloca.problem.ranges import read_ranges
from colloca.problem.schema import Dimensions, Inferred, Statement, Table, vector_forms
from colloca.problem.solids import Solids
from colloca.problem.unbounded import Physical, choose_decay, choose_scale, unbounded_maps
from colloca.problem.units import has_units


def read_setting(
    statement: Statement, functions: Mapping[str, Callable[..., Any]], files: Files
) -> tuple[Scope, Domain]:
    _refuse_outsides(statement)
    solids = Solids(statement.shapes, Reader(Scope((), (), _texts(statement))), files)
    ranges: dict[str, Any] = {}
    parts, supplied, vector, bulk = (), (), None, None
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
            elif isinstance(value, Dimensions):
                if vector or "shape" in statement.domain:
                    raise InputError("a problem has at most one vector coordinate, and then no shape. Restate it.")
                bulk = _bulk(key, value, len(ranges), solids.constants)
                vector, ends = Vector(key, bulk.axes), (bulk.centre - bulk.half, bulk.centre + bulk.half)
                _extend(ranges, {f"{key}{place}": ends for place in range(1, value.dim + 1)})
            else:
                _extend(ranges, {key: value})
    _extend(ranges, statement.parameters)
    scope = _scope(statement, tuple(ranges), functions, vector)
    box, maps = read_ranges(ranges, scope)
    if maps and (statement.shapes or parts or vector):
        raise InputError(
            f"the range of '{scope.coordinates[min(maps)]}' is unbounded or moves, which cannot be combined with "
            "shapes or a vector coordinate. Give it two finite numbers."
        )
    if maps:
        raise InputError(f"the range of '{scope.coordinates[min(maps)]}': this must be a real constant.")
    scope = replace(scope, maps=maps)
    axes = tuple(map(scope.coordinates.index, supplied)) or _drawn_in(scope)
    named = {name: shape for name, shape in solids.known.items() if shape.dimension == len(axes)}
    radius = scope.coordinates.index("r") if scope.system not in (None, "cartesian") else None
    if radius in maps and not sp.S(maps[radius].low).is_zero:
        radius = None  # the box starts at zero, but the radius does not
    domain = Domain(box, scope.space_axes, radius, axes, named, parts, bulk)
    scope = replace(scope, shapes={name: indicator(shape, axes) for name, shape in named.items()})
    if parts:
        scope = replace(scope, shape_axes=axes, integral=domain.integral)
    scope = replace(scope, faces=_faces(statement, scope, domain))
    scope = _with_tables(statement, scope, box, files)
    scope = _with_outputs(statement, scope)
    scope = _with_inferred(statement, scope)
    if maps:  # read again, as the ends may hold inferred constants, which now have their final form
        scope = replace(scope, maps=read_ranges(ranges, scope)[1])
    return _with_unbounded(statement, scope, box), domain


def _refuse_outsides(statement: Statement) -> None:
    for text in (*statement.shapes.values(), statement.domain.get("shape")):
        whole = re.match(r"[\s(]*(plane|space)\s*-", text) if isinstance(text, str) else None
        if whole and whole[1] not in statement.shapes:
            raise InputError(
                f"'{text}': the outside of a shape is not supported. Take the shape from a large disk or ball instead "
                f'of the whole {whole[1]}; or, outside a circle or a sphere, use the range r = [1, "inf"].'
            )


def _with_unbounded(statement: Statement, scope: Scope, box: Box) -> Scope:
    unbounded = {scope.coordinates[each.axis]: each for each in unbounded_maps(scope)}
    for name in statement.scale.keys() - unbounded.keys():
        raise InputError(f"[scale] '{name}': only a coordinate with an unbounded range has a scale. Remove it.")
    if not unbounded:
        return scope
    physical = Physical.read(statement, scope)
    for name, each in unbounded.items():
        with located(f"[scale] '{name}'"):
            given = statement.scale.get(name)
            scale = constant(Reader(scope).expression(given)) if given else choose_scale(each, physical, scope, box)
            if not scale > 0:
                raise InputError("it is the distance over which the solution varies. Give one above zero.")
        each = replace(each, scale=scale)
        each = replace(each, decay=choose_decay(each, physical, scope, box))
        scope = replace(scope, maps={**scope.maps, each.axis: each})
    return scope


def _faces(statement: Statement, scope: Scope, domain: Domain) -> tuple[Face, ...]:
    """The sides of the box, less the ends of periodic axes and the axis or centre at r = 0."""
    if scope.vector:
        return ()
    names = {side: word for word, side in domain.sides.items() if word not in domain.named}
    closed = periodic_axes(statement.conditions.values(), scope) | set(scope.shape_axes)
    return tuple(
        Face(axis, side, end, names.get((axis, side)))
        for axis in scope.space_axes
        for side, end in zip((-1, 1), domain.box.ends(axis))
        if axis not in closed and (axis, end) != (domain.radius, 0)
    )


def _with_outputs(statement: Statement, scope: Scope) -> Scope:
    """Outputs can be used by name, like definitions. One that repeats a definition needs no second name."""
    taken = scope.names()
    for name, text in statement.outputs.items():
        if name in taken and text.strip() not in (name, statement.define.get(name)):
            raise InputError(
                f"output '{name}': this name is already declared, with another meaning. Rename the output, or write "
                f'{name} = "{name}" to report what it stands for.'
            )
    added = {name: text for name, text in statement.outputs.items() if name not in taken}
    with located("[outputs]"):
        return replace(scope, definitions={**scope.definitions, **added}, outputs=tuple(added))


def _extend(ranges: dict[str, Any], more: Mapping[str, Any]) -> None:
    for name in ranges.keys() & more.keys():
        raise InputError(f"'{name}' is declared twice. Give each coordinate and parameter its own name.")
    ranges.update(more)


def _bulk(name: str, entry: Dimensions, start: int, constants: Reader) -> Bulk:
    def number(text: str | None) -> float:
        return constant(constants.expression(text or "0"))

    if (entry.range is None) == (entry.radius is None) or (entry.range and entry.centre):
        raise InputError(f"a vector coordinate has a range, or a radius and perhaps a centre. {vector_forms(name)}")
    if not 1 <= entry.dim <= limits.DIM:
        raise InputError(f"dim is {entry.dim}. Give a whole number from 1 to {limits.DIM}.")
    centre, half = number(entry.centre), number(entry.radius)
    if entry.range:
        low, high = map(number, entry.range)
        centre, half = (low + high) / 2, (high - low) / 2
    if not half > 0:
        raise InputError("it has no size. Put the smaller bound first, or give a radius above zero.")
    return Bulk(range(start, start + entry.dim), centre, half, not entry.range)


def _texts(statement: Statement) -> dict[str, str]:
    return {name: text for name, text in statement.define.items() if isinstance(text, str)}


def _with_tables(statement: Statement, scope: Scope, box: Box, files: Files) -> Scope:
    nodes = {}
    for name, table in statement.define.items():
        if isinstance(table, Table):
            with located(f"definition '{name}'"):
                nodes[name] = table_node(name, table, scope, box, files)
                if mapped := sorted(scope.free_axes(nodes[name]) & scope.maps.keys()):
                    raise InputError(
                        f"a table cannot cover the range of '{scope.coordinates[mapped[0]]}', which is unbounded or "
                        "moves. Fit a formula to it."
                    )
    return replace(scope, definitions={**scope.definitions, **nodes})


def _with_inferred(statement: Statement, scope: Scope) -> Scope:
    """An eigenvalue with no bounds is its own raw unknown."""
    transforms, aimed = {}, bool(statement.data or statement.minimize)
    for name, entry in statement.infer.items():
        with located(f"[infer] '{name}'"):
            entry = _kept_in_order(name, entry, scope)
            if name in scope.complex and (aimed or entry.min or entry.max):
                raise InputError("a fitted or bounded quantity is real. Infer its two parts as two names.")
            if entry.count is not None and (aimed or len(statement.infer) > 1):
                raise InputError(
                    "count asks for several eigenvalues, so it needs one inferred constant, and neither [[data]] nor "
                    "'minimize'. Remove count."
                )
            if entry.of and not aimed:
                raise InputError("a field can only be inferred from [[data]] or 'minimize'. Add one of them.")
            if aimed or entry.min or entry.max:
                transforms[name] = transform(name, entry, Reader(scope), bool(statement.minimize))
    return replace(scope, transforms=transforms)


def _kept_in_order(name: str, entry: Inferred, scope: Scope) -> Inferred:
    """A constant that is the end of a range is bounded by the other end."""
    for each in scope.maps.values():
        if isinstance(each, Moving) and each.high == scope.symbol(name) and each.low.is_Number and not entry.min:
            return entry.model_copy(update={"min": repr(float(each.low))})
        if isinstance(each, Moving) and each.low == scope.symbol(name) and each.high.is_Number and not entry.max:
            return entry.model_copy(update={"max": repr(float(each.high))})
    return entry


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


def _scope(
    statement: Statement, names: tuple[str, ...], functions: Mapping[str, Callable[..., Any]], vector: Vector | None
) -> Scope:
    parameters, wide = tuple(map(names.index, statement.parameters)), vector.axes if vector else range(0)
    scalars = [name for axis, name in enumerate(names) if axis not in parameters and axis not in wide]
    if len(scalars) > limits.COORDINATES:
        raise InputError(
            f"[domain] has {len(scalars)} coordinates; up to {limits.COORDINATES} are supported. For more, use "
            f"a vector coordinate. {vector_forms('x')}"
        )
    if len(parameters) > limits.PARAMETERS:
        raise InputError(
            f"[parameters] has {len(parameters)} ranges; up to {limits.PARAMETERS} are supported. Fix some."
        )
    if parameters and (statement.infer or statement.data):
        raise InputError(
            "[parameters] cannot be combined with [infer] or [[data]]. Move the parameter to [define], and change it "
            "with --set."
        )
    if statement.time is not None and statement.time not in scalars:
        raise InputError(f"time = '{statement.time}' is not a coordinate. {suggest(statement.time, scalars)}")
    over: dict[str, tuple[int, ...]] = {}
    for unknown, own in (statement.unknowns | {name: entry.of for name, entry in statement.infer.items()}).items():
        if vector and own and vector.name in own:
            if set(own) - {vector.name} - set(statement.parameters) != set(scalars):
                raise InputError(f"the unknown '{unknown}' is over the vector '{vector.name}', so it must be over all.")
            continue
        for name in set(own or ()) - set(scalars) - set(statement.parameters):
            raise InputError(
                f"the unknown '{unknown}' is over '{name}', which is no coordinate. {suggest(name, statement.domain)}"
            )
        if own is not None:
            over[unknown] = tuple(axis for axis, name in enumerate(names) if name in own or axis in parameters)
    unknowns = (*statement.unknowns, *statement.infer)
    for name in set(statement.complex) - set(unknowns):
        raise InputError(f"'complex' lists '{name}', which is not an unknown. {suggest(name, unknowns)}")
    time = next((names.index(name) for name in (statement.time, "t", "time") if name in scalars), None)
    nodes = {name: function_node(name, function, names) for name, function in functions.items()}
    scope = Scope(
        names,
        unknowns,
        _texts(statement) | nodes,
        time,
        statement.coordinates,
        tuple(statement.complex),
        over,
        vector=vector,
        parameters=parameters,
        has_units=has_units(statement),
    )
    if statement.coordinates is not None:
        scope.space()
    return scope
