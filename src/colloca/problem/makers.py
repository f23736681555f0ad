"""Shapes made of shapes: extrude, revolve, move, turn, mirror and repeat."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats
from colloca.errors import InputError
from colloca.geometry.motions import Motion, Moved
from colloca.geometry.shapes import Combined, Shape
from colloca.geometry.swept import Lathe, Prism

MAX_PARTS = 5000

# Each maker's forms, for a flat shape and for a solid one.
FORMS = {
    "extrude": {2: "extrude(shape, z0, z1)"},
    "revolve": {2: "revolve(shape)"},
    "move": {2: "move(shape, [dx, dy])", 3: "move(shape, [dx, dy, dz])"},
    "turn": {
        2: "turn(shape, angle), or turn(shape, angle, [x, y]) about a point",
        3: "turn(shape, angle) about the z axis, or turn(shape, angle, direction, point) about another line",
    },
    "mirror": {
        2: "mirror(shape, [nx, ny]) with the mirror's normal, and a point of it if that is not the origin",
        3: "mirror(shape, [nx, ny, nz]) with the mirror's normal, and a point of it if that is not the origin",
    },
    "repeat": {
        2: "repeat(shape, [dx, dy], [nx, ny]), repeat(shape, [dx, dy], n) or repeat(shape, angle, n)",
        3: "repeat(shape, [dx, dy, dz], [nx, ny, nz]), repeat(shape, [dx, dy, dz], n) or repeat(shape, angle, n)",
    },
}
_Z = np.array([0.0, 0.0, 1.0])


class Maker(NamedTuple):
    """What becomes of a shape, and of the named shapes that it is made of."""

    whole: Callable[[Shape], Shape]
    part: Callable[[Shape], Shape]
    copies: int = 1


def check_parts(count: float) -> None:
    if count > MAX_PARTS:
        raise InputError(f"written out, this has more than {MAX_PARTS} parts. Draw it in a CAD or mesh program.")


def maker(kind: str, shape: Shape, arguments: Sequence[Floats]) -> Maker:
    dimension = shape.dimension
    if dimension not in FORMS[kind]:
        raise InputError(
            f"{kind} makes a solid of a flat shape, and this one is solid. Use a disk, polygon or the like."
        )
    sizes = [argument.shape for argument in arguments]
    if kind == "extrude" and sizes == [(), ()]:
        low, high = sorted(map(float, arguments))
        if low == high:
            raise InputError("this extrusion has no height. Give two different values of z.")
        return Maker(
            lambda each: _leafwise(each, lambda leaf: Prism(leaf, low, high)),
            lambda each: _leafwise(each, lambda leaf: Prism(leaf, low, high, lids=False)),
        )
    if kind == "revolve" and not sizes:
        if shape.bounds.high[0] <= 0:
            raise InputError("revolve takes a shape's x as the radius, and this one has no x above zero. Mirror it.")
        return Maker(_revolved, _revolved)
    if not (motions := _motions(kind, dimension, arguments)):
        raise InputError(f"the arguments of {kind} are wrong. Write {FORMS[kind][dimension]}.")

    def copied(each: Shape) -> Shape:
        return united([_moved(each, motion) for motion in motions])

    return Maker(copied, copied, len(motions))


def united(shapes: Sequence[Shape]) -> Shape:
    first, *rest = shapes
    return Combined(first, [("+", shape) for shape in rest]) if rest else first


def _leafwise(shape: Shape, change: Callable[[Shape], Shape]) -> Shape:
    """The same combination of the changed plain shapes. Every maker commutes with '+', '-' and '&'."""
    if not isinstance(shape, Combined):
        return change(shape)
    return Combined(_leafwise(shape.first, change), [(symbol, _leafwise(part, change)) for symbol, part in shape.rest])


def _revolved(shape: Shape) -> Shape:
    return _leafwise(shape, Lathe)


def _moved(shape: Shape, motion: Motion) -> Shape:
    return _leafwise(shape, lambda leaf: Moved(leaf, motion))


def _motions(kind: str, dimension: int, arguments: Sequence[Floats]) -> list[Motion]:
    """One for each copy. There are none if the arguments fit no form."""
    sizes, vector, origin = [argument.shape for argument in arguments], (dimension,), np.zeros(dimension)
    if kind == "move" and sizes == [vector]:
        return [Motion.translation(arguments[0])]
    if kind == "mirror" and sizes in ([vector], [vector, vector]):
        normal, point = [*arguments, origin][:2]
        return [Motion.reflection(_direction(normal), point)]
    if kind == "turn" and sizes[:1] == [()] and sizes[1:] == [vector] * len(sizes[1:]) and len(sizes) <= dimension:
        angle, *given = arguments
        axis = given.pop(0) if dimension == 3 and given else _Z
        return [Motion.rotation(float(angle), _direction(axis), given[0] if given else origin)]
    if kind == "repeat" and sizes in ([vector, vector], [vector, ()], [(), ()]):
        step, counts = arguments
        if (counts < 1).any() or (np.abs(counts - counts.round()) > 1e-9).any():
            raise InputError("a number of copies is a whole number, 1 or more. The step comes first, then the count.")
        check_parts(counts.prod())
        if not step.shape:
            return [Motion.rotation(float(step) * copy, _Z, origin) for copy in range(round(float(counts)))]
        places = np.ndindex(*np.atleast_1d(counts).round().astype(int))
        return [Motion.translation(step * place) for place in places]
    return []


def _direction(vector: Floats) -> Floats:
    if not vector.any():
        raise InputError("a direction cannot be zero. Give the normal of the mirror, or the axis to turn about.")
    return vector
