"""Vector calculus over the space coordinates, Cartesian or about an axis or a centre."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import sympy as sp

from colloca.errors import InputError, suggest
from colloca.language.calculus import Value, along_each, components, componentwise, diff, dot, summed
from colloca.language.nodes import Coordinate, Expr, Normal
from colloca.language.vectors import EachNormal, Spread, Vector

# The coordinates that each system allows, and its volume element as a factor and a power of r.
_SYSTEMS = {
    "polar": (("r", "theta"), 1.0, 1),
    "axisymmetric": (("r", "z"), 2 * math.pi, 1),
    "spherical": (("r",), 4 * math.pi, 2),
}


@dataclass(frozen=True)
class Space:
    """Vectors have one component for each of `axes`, along unit vectors."""

    axes: tuple[int, ...]
    lengths: tuple[Expr, ...]  # of a unit step in each coordinate
    volume: Expr
    differentiate: Callable[[Expr, int], Expr] = field(default=diff, kw_only=True)  # for the components under div

    def normal(self) -> Value:
        return tuple(Normal.of(axis) for axis in self.axes)

    def identity(self) -> Value:
        return tuple(tuple(sp.Integer(row == column) for column in self.axes) for row in self.axes)

    def grad(self, value: Value) -> Value:
        if isinstance(value, tuple) and self.volume != 1:
            raise InputError(
                "in these coordinates only a scalar has a gradient or a Laplacian. Write the components out."
            )
        return componentwise(lambda part: tuple(diff(part, a) / h for a, h in zip(self.axes, self.lengths)), value)

    def div(self, value: Value) -> Value:
        if isinstance(value, tuple) and all(isinstance(row, tuple) for row in value) and self.volume == 1:
            return tuple(self.div(row) for row in value)
        if not isinstance(value, tuple) or len(components(value)) != len(self.axes):
            raise InputError(f"div needs a vector with {len(self.axes)} components, one for each space coordinate.")
        terms = []
        for part, axis, length in zip(components(value), self.axes, self.lengths):
            spreading = diff(self.volume, axis) / self.volume
            terms.append((self.differentiate(part, axis) + part * spreading) / length)
        return sp.Add(*terms)

    def laplace(self, value: Value) -> Value:
        return self.div(self.grad(value))

    def dn(self, value: Value) -> Value:
        return dot(self.grad(value), self.normal())


@dataclass(frozen=True)
class WideSpace(Space):
    """That of a vector coordinate, and perhaps of scalar ones beside it."""

    vector: Vector

    @property
    def _scalars(self) -> list[int]:
        return [axis for axis in self.axes if axis not in self.vector.axes]

    def _alone(self) -> range:
        if self._scalars:
            name = self.vector.name
            raise InputError(
                f"space has other coordinates beside the vector {name}, so this has no one form. Write the parts out: "
                f"diff(e, {name}) is the gradient along {name}."
            )
        return self.vector.axes

    def _along(self, value: Value) -> Spread:
        if isinstance(value, tuple):
            raise InputError("over a vector coordinate only a scalar has a gradient or a Laplacian. Pick a component.")
        return along_each(value, self.vector.axes)

    def identity(self) -> Value:
        raise InputError("there are no tensors over a vector coordinate. Write the sum out, with sum or dot.")

    def normal(self) -> Value:
        return Spread.of(EachNormal.over(axes := self._alone()), axes)

    def grad(self, value: Value) -> Value:
        self._alone()
        return self._along(value)

    def div(self, value: Value) -> Value:
        if not isinstance(value, tuple):
            raise InputError(f"div needs a vector with {len(self.axes)} components, one for each space coordinate.")
        return summed(along_each(value, self._alone()))

    def laplace(self, value: Value) -> Value:
        wide = summed(along_each(self._along(value), self.vector.axes))
        return sp.Add(wide, *(diff(diff(value, axis), axis) for axis in self._scalars))

    def dn(self, value: Value) -> Value:
        wide = dot(self._along(value), Spread.of(EachNormal.over(self.vector.axes), self.vector.axes))
        return sp.Add(wide, *(diff(value, axis) * Normal.of(axis) for axis in self._scalars))


def space_for(system: str | None, axes: dict[str, int], vector: Vector | None = None) -> Space:
    """`axes` are the space coordinates' axes by name."""
    if vector:
        if system not in (None, "cartesian"):
            raise InputError("a vector coordinate is Cartesian. Remove 'coordinates'.")
        return WideSpace(tuple(axes.values()), (), sp.S.One, vector)
    if not axes:
        raise InputError("vector calculus needs a space coordinate, and this problem has only time.")
    if system is None and "r" in axes:
        raise InputError(
            "vector calculus is Cartesian, but a coordinate is called 'r'. Say what it is, with coordinates = "
            '"polar", "axisymmetric", "spherical" or "cartesian".'
        )
    if system in (None, "cartesian"):
        return Space(tuple(axes.values()), (sp.S.One,) * len(axes), sp.S.One)
    if system not in _SYSTEMS:
        raise InputError(f"coordinates = '{system}' is not known. {suggest(system, ['cartesian', *_SYSTEMS])}")
    allowed, factor, power = _SYSTEMS[system]
    if "r" not in axes or not axes.keys() <= set(allowed):
        raise InputError(f"{system} coordinates are {' and '.join(allowed)}, not {' and '.join(axes)}. Rename them.")
    radius = Coordinate.of(axes["r"])
    if system == "polar" and "theta" not in axes:
        factor = 2 * math.pi
    lengths = tuple(radius if name == "theta" else sp.S.One for name in axes)
    return Space(tuple(axes.values()), lengths, factor * radius**power)
