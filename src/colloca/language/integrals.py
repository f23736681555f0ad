"""Integrals over ranges, over the space domain and over its boundary, as nodes."""

import functools

import sympy as sp

from colloca.errors import InputError
from colloca.language.evaluate import number
from colloca.language.nodes import Expr, Held, Integrated, Normal, on_part
from colloca.language.scope import Face, Scope


def over_axes(integrand: Expr, axes: set[int], scope: Scope, part: str | None = None) -> Expr:
    """With no volume factor. A shape's axes run over the shape or, given a `part`, over that part of its outline."""
    shape_axes = set(scope.shape_axes)
    if scope.integral and axes & shape_axes:
        if not axes >= shape_axes:
            raise InputError("on a shape, an integral runs over all of it. Write integral(e).")
        integrand = scope.integral(integrand, part)
        if part:
            integrand = on_part(integrand, part)
    return functools.reduce(Integrated, scope.mapped_first(sorted(axes - shape_axes)), integrand)


def over_space(integrand: Expr, scope: Scope, part: str | None = None) -> Expr:
    """Over the space domain or a part of the shape's outline, with the coordinate system's volume factor."""
    space = scope.space()
    return over_axes(integrand * space.volume, set(space.axes), scope, part)


def over_boundary(integrand: Expr, scope: Scope, name: str) -> Expr:
    """The sum over the faces of the box and the outline of the shape. `name` is 'boundary', as it was written."""
    terms = [over_face(integrand, face, scope) for face in scope.faces]
    if scope.integral:
        terms.append(over_space(integrand, scope, name))
    if not terms:
        raise InputError("this domain has no boundary to integrate over. Write integral(e), over all of it.")
    return sp.Add(*terms)


def over_face(integrand: Expr, face: Face, scope: Scope) -> Expr:
    space = scope.space()
    normal = {Normal.of(axis): sp.Integer(face.side if axis == face.axis else 0) for axis in space.axes}
    area = space.volume / space.lengths[space.axes.index(face.axis)]
    on_face = Held(integrand.xreplace(normal) * area, face.axis, number(face.value))
    return over_axes(on_face, set(space.axes) - {face.axis}, scope)
