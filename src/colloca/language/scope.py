"""The names that a problem declares, and what each one means."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy as sp

from colloca.arrays import Floats
from colloca.errors import InputError
from colloca.language.calculus import MAX_ORDER, Value, along_each, diff
from colloca.language.maps import Map, Moving, in_box
from colloca.language.nodes import Coordinate, Expr, Held, Jet, Normal, Orders
from colloca.language.space import Space, space_for
from colloca.language.vectors import EachCoordinate, Spread, Vector

_KEYWORDS = ("at", "on", "elsewhere", "periodic", "in", "and", "or", "not")


@dataclass(frozen=True)
class Face:
    """A side of the box that is part of the boundary."""

    axis: int
    side: int  # the outward normal's component along the axis: -1 or 1
    value: float
    name: str | None  # such as 'top'


@dataclass(frozen=True)
class Scope:
    coordinates: tuple[str, ...]
    unknowns: tuple[str, ...]
    # Text is read on first use, so definitions may come in any order.
    definitions: Mapping[str, str | Value] = field(default_factory=dict)
    time: int | None = None
    system: str | None = None  # of coordinates, such as "polar"
    complex: tuple[str, ...] = ()
    over: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the axes of unknowns that lack some
    # An inferred quantity as an expression of the raw unknown behind it.
    transforms: Mapping[str, Callable[[Expr], Expr]] = field(default_factory=dict)
    shapes: Mapping[str, Expr] = field(default_factory=dict)  # each 1 inside, and 0 outside
    shape_axes: tuple[int, ...] = ()  # those of the domain's shape, if it has one
    # An expression's integral over the domain's shape or, given a name, over that part of its outline.
    integral: Callable[[Expr, str | None], Expr] | None = None
    vector: Vector | None = None
    parameters: tuple[int, ...] = ()  # the axes of constants that are solved for over a range
    faces: tuple[Face, ...] = ()  # across the axes that no shape supplies
    maps: Mapping[int, Map] = field(default_factory=dict)  # of the ranges that are unbounded or that move
    differentiate: Callable[[Expr, int], Expr] = diff  # how diff(e, x) and div take a derivative
    has_units: bool = False  # whether any number in the problem carries one
    outputs: tuple[str, ...] = ()  # the definitions that come from [outputs]

    def __post_init__(self) -> None:
        for name, count in Counter(self.names()).items():
            if not re.fullmatch(r"[^\W\d]\w*", name) or name in _KEYWORDS:
                raise InputError(f"'{name}' cannot be a name. Use letters, digits and '_', and no keyword.")
            if count > 1:
                raise InputError(f"'{name}' is declared twice. Give each coordinate, unknown and definition its own.")
            if self._derivative(name) is not None:
                unknown = name.rpartition("_")[0]
                raise InputError(f"'{name}' could also be read as a derivative of '{unknown}'. Rename it.")

    def names(self) -> list[str]:
        return [*([self.vector.name] if self.vector else []), *self.coordinates, *self.unknowns, *self.definitions]

    @property
    def owners(self) -> list[str]:
        """The unknown behind each real field. A complex one has two."""
        return [name for name in self.unknowns for _ in range(2 if name in self.complex else 1)]

    @property
    def fields(self) -> tuple[str, ...]:
        """The real fields, each named by an expression for it."""
        parts = [(f"re({name})", f"im({name})") if name in self.complex else (name,) for name in self.unknowns]
        return tuple(text for part in parts for text in part)

    def axes(self, index: int) -> tuple[int, ...]:
        """Those that a field depends on."""
        return self.over.get(self.owners[index], tuple(range(len(self.coordinates))))

    def values(self) -> list[Jet]:
        """The fields themselves."""
        return [Jet.of(index, (0,) * len(self.coordinates)) for index in range(len(self.owners))]

    def symbol(self, name: str) -> Value | None:
        """The coordinate, unknown or derivative that `name` stands for."""
        if self.vector and name == self.vector.name:
            return Spread.of(EachCoordinate.over(self.vector.axes), self.vector.axes)
        if name in self.coordinates:
            return Coordinate.of(self.coordinates.index(name))
        return self._jet(name, (0,) * len(self.coordinates)) if name in self.unknowns else self._derivative(name)

    def _jet(self, unknown: str, orders: Orders) -> Expr:
        index = self.owners.index(unknown)
        if unknown in self.transforms:
            axes = [axis for axis, order in enumerate(orders) for _ in range(order)]
            return functools.reduce(diff, axes, self.transforms[unknown](self.values()[index]))
        if unknown in self.complex:
            return Jet.of(index, orders) + sp.I * Jet.of(index + 1, orders)
        return Jet.of(index, orders)

    def _derivative(self, name: str) -> Value | None:
        unknown, _, letters = name.rpartition("_")
        if unknown not in self.unknowns or not letters:
            return None
        if self.vector and self.vector.name in list(letters):
            return self._vector_derivative(unknown, letters, self.vector)
        if not set(letters) <= {self.coordinates[axis] for axis in self.axes(self.owners.index(unknown))}:
            return None
        if len(letters) > MAX_ORDER:
            raise InputError(f"derivatives go up to order {MAX_ORDER}. Name a lower one as a further unknown.")
        return self._jet(unknown, tuple(list(letters).count(name) for name in self.coordinates))

    def _vector_derivative(self, unknown: str, letters: str, vector: Vector) -> Value | None:
        """u_xx over a vector x has the second derivative along each component."""
        others = letters.replace(vector.name, "")
        value = self.symbol(f"{unknown}_{others}" if others else unknown)
        if value is None:
            return None
        for _ in range(letters.count(vector.name)):
            value = along_each(value, vector.axes)
        return value

    def spell(self, jet: Jet) -> str:
        """A jet as the user would write it; for a complex unknown, the whole of which it is a part."""
        text = self.owners[jet.unknown]
        taken = [name for name, order in zip(self.coordinates, jet.orders) for _ in range(order)]
        if taken and all(len(name) == 1 for name in taken):
            return f"{text}_{''.join(taken)}"
        for name in taken:
            text = f"diff({text}, {name})"
        return text

    def free_axes(self, expression: Expr) -> set[int]:
        """Those along which an expression can vary."""
        if isinstance(expression, Jet):
            return set(self.axes(expression.unknown))
        if isinstance(expression, Coordinate | Normal):
            return set(expression.axes)
        inner = set().union(*map(self.free_axes, expression.args))
        return inner - set(expression.axes) if isinstance(expression, Held) else inner

    def in_box(self, expression: Expr) -> Expr:
        """A physical expression in the coordinates of the box. They differ only where a range is mapped."""
        return in_box(expression, self.maps, self.free_axes)

    def mapped_first(self, axes: Iterable[int]) -> list[int]:
        """The order in which to hold or integrate: a range that moves must go before the time that it depends on."""
        return sorted(axes, key=lambda axis: axis not in self.maps)

    def placed(self, axis: int, values: Floats | float) -> Floats | float:
        """Physical values of one coordinate in the box, where that needs no solution."""
        mapped = self.maps.get(axis)
        if isinstance(mapped, Moving):
            name = self.coordinates[axis]
            raise InputError(
                f"the range of '{name}' moves, so readings cannot be placed along it. Observe its end, or a held "
                f'value, as in columns = {{ "value(u, {name} = 0)" = 2 }}.'
            )
        return mapped.to_box(np.asarray(values)) if mapped else values

    @property
    def space_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.coordinates)) if axis != self.time and axis not in self.parameters)

    def leading(self, axes: Iterable[int]) -> list[int]:
        """The axes, with a vector coordinate's first standing for all of its."""
        return [axis for axis in axes if not self.vector or axis not in self.vector.axes[1:]]

    def space(self) -> Space:
        space = space_for(self.system, {self.coordinates[axis]: axis for axis in self.space_axes}, self.vector)
        return replace(space, differentiate=self.differentiate)
