"""What [domain] and [shapes] lay out: the coordinates with their ranges, a shape, or a vector coordinate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from colloca.errors import InputError, located
from colloca.geometry.box import Box
from colloca.geometry.bulk import Bulk
from colloca.geometry.outlines import Outline, outlines, tight_bounds
from colloca.geometry.shapes import Shape
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.scope import Scope
from colloca.language.vectors import Vector
from colloca.problem import limits
from colloca.problem.domain import Domain
from colloca.problem.files import Files
from colloca.problem.ranges import Ranges
from colloca.problem.schema import Dimensions, Statement, vector_forms
from colloca.problem.solids import Solids


@dataclass(frozen=True)
class Layout:
    ranges: Ranges  # of every axis, in order
    shapes: Mapping[str, Shape]
    outlines: tuple[Outline, ...]  # of the domain's own shape
    supplied: tuple[str, ...]  # the coordinates that come with that shape
    vector: Vector | None
    bulk: Bulk | None

    def domain(self, box: Box, scope: Scope) -> Domain:
        if scope.maps and (self.shapes or self.outlines or self.vector):
            raise InputError(
                f"the range of '{scope.coordinates[min(scope.maps)]}' is unbounded or moves, which cannot be combined "
                "with shapes or a vector coordinate. Give it two finite numbers."
            )
        axes = tuple(map(scope.coordinates.index, self.supplied)) or _drawn_in(scope)
        named = {name: shape for name, shape in self.shapes.items() if shape.dimension == len(axes)}
        return Domain(box, scope.space_axes, _radius(scope), axes, named, self.outlines, self.bulk)


def read_layout(statement: Statement, files: Files) -> Layout:
    _refuse_outsides(statement)
    # What is solved for is declared, so that a size which uses it is refused as no constant, and not as a slip.
    constants = Reader(Scope((), (*statement.infer, *statement.parameters), statement.defined_texts))
    solids = Solids(statement.shapes, constants, files)
    ranges: dict[str, Any] = {}
    parts: tuple[Outline, ...] = ()
    supplied: tuple[str, ...] = ()
    vector = bulk = None
    for key, value in statement.domain.items():
        with located(f"'{key}' in [domain]"):
            if isinstance(value, str) != (key == "shape"):
                form = 'shape = "plate - hole"' if key == "shape" else f"{key} = [0, 1]"
                raise InputError(f"a range is two bounds, and a shape is one text. Write {form}.")
            if isinstance(value, str):
                parts = tuple(outlines(solids.read(value)))
                supplied = _shape_coordinates(statement, parts)
                bounds = tight_bounds(parts)
                ranges.update(zip(supplied, zip(bounds.low, bounds.high)))
            elif isinstance(value, Dimensions):
                if vector or "shape" in statement.domain:
                    raise InputError("a problem has at most one vector coordinate, and then no shape. Restate it.")
                bulk = _bulk(key, value, len(ranges), constants)
                vector = Vector(key, bulk.axes)
                ends = (bulk.centre - bulk.half, bulk.centre + bulk.half)
                _extend(ranges, {f"{key}{place}": ends for place in range(1, value.dim + 1)})
            else:
                _extend(ranges, {key: value})
    _extend(ranges, statement.parameters)
    return Layout(ranges, solids.known, parts, supplied, vector, bulk)


def _radius(scope: Scope) -> int | None:
    """The axis that is a radius, if the box's zero along it is the centre."""
    if scope.system in (None, "cartesian"):
        return None
    axis = scope.coordinates.index("r")
    mapped = scope.maps.get(axis)
    return axis if mapped is None or sp.S(mapped.low).is_zero else None


def _refuse_outsides(statement: Statement) -> None:
    for text in (*statement.shapes.values(), statement.domain.get("shape")):
        whole = re.match(r"[\s(]*(plane|space)\s*-", text) if isinstance(text, str) else None
        if whole and whole[1] not in statement.shapes:
            raise InputError(
                f"'{text}': the outside of a shape is not supported. Take the shape from a large disk or ball instead "
                f'of the whole {whole[1]}; or, outside a circle or a sphere, use the range r = [1, "inf"].'
            )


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


def _shape_coordinates(statement: Statement, parts: Sequence[Outline]) -> tuple[str, ...]:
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
