"""From a statement to its names and its domain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from colloca.errors import InputError, located, suggest
from colloca.geometry.box import Box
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
from colloca.problem.layout import read_layout
from colloca.problem.lengths import choose_scale
from colloca.problem.ranges import read_ranges
from colloca.problem.schema import Inferred, Statement, Table, vector_forms
from colloca.problem.unbounded import Physical, choose_decay, unbounded_maps
from colloca.problem.units import has_units


def read_setting(
    statement: Statement, functions: Mapping[str, Callable[..., Any]], files: Files
) -> tuple[Scope, Domain]:
    layout = read_layout(statement, files)
    scope = _scope(statement, tuple(layout.ranges), functions, layout.vector)
    box, maps = read_ranges(layout.ranges, scope)
    scope = replace(scope, maps=maps)
    domain = layout.domain(box, scope)
    scope = replace(scope, shapes={name: indicator(shape, domain.axes) for name, shape in domain.named.items()})
    if domain.outlines:
        scope = replace(scope, shape_axes=domain.axes, integral=domain.integral)
    scope = replace(scope, faces=_faces(statement, scope, domain))
    scope = _with_tables(statement, scope, box, files)
    scope = _with_outputs(statement, scope)
    scope = _with_inferred(statement, scope)
    if maps:  # read again, as the ends may hold inferred constants, which now have their final form
        scope = replace(scope, maps=read_ranges(layout.ranges, scope)[1])
    return _with_unbounded(statement, scope, box), domain


def _with_unbounded(statement: Statement, scope: Scope, box: Box) -> Scope:
    """With a scale for each unbounded range, and the decay that its integrals need."""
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
    transforms = {}
    has_goal = bool(statement.data or statement.minimize)
    for name, entry in statement.infer.items():
        with located(f"[infer] '{name}'"):
            entry = _kept_in_order(name, entry, scope)
            if name in scope.complex and (has_goal or entry.min or entry.max):
                raise InputError("a fitted or bounded quantity is real. Infer its two parts as two names.")
            if entry.count is not None and (has_goal or len(statement.infer) > 1):
                raise InputError(
                    "count asks for several eigenvalues, so it needs one inferred constant, and neither [[data]] nor "
                    "'minimize'. Remove count."
                )
            if entry.of and not has_goal:
                raise InputError("a field can only be inferred from [[data]] or 'minimize'. Add one of them.")
            if has_goal or entry.min or entry.max:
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


def _scope(
    statement: Statement, names: tuple[str, ...], functions: Mapping[str, Callable[..., Any]], vector: Vector | None
) -> Scope:
    """The names that can be known before any text is read. `names` are those of the axes."""
    components = [names[axis] for axis in vector.axes] if vector else []
    scalars = [name for name in names if name not in statement.parameters and name not in components]
    _check_coordinates(statement, scalars)
    over = _own_axes(statement, names, scalars, vector)
    unknowns = (*statement.unknowns, *statement.infer)
    for name in set(statement.complex) - set(unknowns):
        raise InputError(f"'complex' lists '{name}', which is not an unknown. {suggest(name, unknowns)}")
    nodes = {name: function_node(name, function, names) for name, function in functions.items()}
    scope = Scope(
        coordinates=names,
        unknowns=unknowns,
        definitions=statement.defined_texts | nodes,
        time=next((names.index(name) for name in (statement.time, "t", "time") if name in scalars), None),
        system=statement.coordinates,
        complex=tuple(statement.complex),
        over=over,
        vector=vector,
        parameters=tuple(map(names.index, statement.parameters)),
        has_units=has_units(statement),
    )
    if statement.coordinates is not None:
        scope.space()  # which checks the system against the coordinates' names
    return scope


def _check_coordinates(statement: Statement, scalars: Sequence[str]) -> None:
    if len(scalars) > limits.COORDINATES:
        raise InputError(
            f"[domain] has {len(scalars)} coordinates; up to {limits.COORDINATES} are supported. For more, use "
            f"a vector coordinate. {vector_forms('x')}"
        )
    if len(statement.parameters) > limits.PARAMETERS:
        raise InputError(
            f"[parameters] has {len(statement.parameters)} ranges; up to {limits.PARAMETERS} are supported. Fix some."
        )
    if statement.parameters and (statement.infer or statement.data):
        raise InputError(
            "[parameters] cannot be combined with [infer] or [[data]]. Move the parameter to [define], and change it "
            "with --set."
        )
    if statement.time is not None and statement.time not in scalars:
        raise InputError(f"time = '{statement.time}' is not a coordinate. {suggest(statement.time, scalars)}")


def _own_axes(
    statement: Statement, names: Sequence[str], scalars: Sequence[str], vector: Vector | None
) -> dict[str, tuple[int, ...]]:
    """The axes of each unknown that lists its coordinates. Every unknown depends on the parameters."""
    over = {}
    listed = statement.unknowns | {name: entry.of for name, entry in statement.infer.items()}
    for unknown, own in listed.items():
        if own is None:
            continue
        coordinates = set(own) - set(statement.parameters)
        if vector and vector.name in coordinates:
            if coordinates != {vector.name, *scalars}:
                raise InputError(f"the unknown '{unknown}' is over the vector '{vector.name}', so it must be over all.")
            continue
        for name in coordinates - set(scalars):
            raise InputError(
                f"the unknown '{unknown}' is over '{name}', which is no coordinate. {suggest(name, statement.domain)}"
            )
        over[unknown] = tuple(axis for axis, name in enumerate(names) if name in own or name in statement.parameters)
    return over
