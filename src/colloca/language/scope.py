"""The names that a problem declares, and what each one means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from colloca.errors import InputError
from colloca.language.calculus import MAX_ORDER, Space, Value
from colloca.language.nodes import Coordinate, Jet

_KEYWORDS = ("at", "on", "elsewhere", "periodic", "in", "and", "or", "not")


@dataclass(frozen=True)
class Scope:
    coordinates: tuple[str, ...]
    unknowns: tuple[str, ...]
    # Text is read on first use, so definitions may come in any order.
    definitions: Mapping[str, str | Value] = field(default_factory=dict)
    time: int | None = None
    cartesian: bool = False

    def __post_init__(self) -> None:
        declared = self.names()
        for name in declared:
            if not re.fullmatch(r"[^\W\d]\w*", name) or name in _KEYWORDS:
                raise InputError(f"'{name}' cannot be a name. Use letters, digits and '_', and no keyword.")
            if declared.count(name) > 1:
                raise InputError(f"'{name}' is declared twice. Give each coordinate, unknown and definition its own.")
            if self._derivative(name) is not None:
                raise InputError(
                    f"'{name}' could also be read as a derivative of '{name.rpartition('_')[0]}'. Rename it."
                )

    def names(self) -> list[str]:
        return [*self.coordinates, *self.unknowns, *self.definitions]

    def symbol(self, name: str) -> Coordinate | Jet | None:
        """The coordinate, unknown or derivative that `name` stands for."""
        if name in self.coordinates:
            return Coordinate.of(self.coordinates.index(name))
        if name in self.unknowns:
            return self.values()[self.unknowns.index(name)]
        return self._derivative(name)

    def values(self) -> list[Jet]:
        """The unknowns themselves."""
        return [Jet.of(unknown, (0,) * len(self.coordinates)) for unknown in range(len(self.unknowns))]

    def _derivative(self, name: str) -> Jet | None:
        unknown, _, letters = name.rpartition("_")
        if unknown not in self.unknowns or not letters or not set(letters) <= set(self.coordinates):
            return None
        if len(letters) > MAX_ORDER:
            raise InputError(f"derivatives go up to order {MAX_ORDER}. Name a lower one as a further unknown.")
        return Jet.of(self.unknowns.index(unknown), tuple(list(letters).count(name) for name in self.coordinates))

    def spell(self, jet: Jet) -> str:
        """A jet as the user would write it."""
        text = self.unknowns[jet.unknown]
        taken = [name for name, order in zip(self.coordinates, jet.orders) for _ in range(order)]
        if taken and all(len(name) == 1 for name in taken):
            return f"{text}_{''.join(taken)}"
        for name in taken:
            text = f"diff({text}, {name})"
        return text

    @property
    def space_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.coordinates)) if axis != self.time)

    def space(self) -> Space:
        if not self.space_axes:
            raise InputError("vector calculus needs a space coordinate, and this problem has only time.")
        if "r" in self.coordinates and not self.cartesian:
            raise InputError(
                "vector calculus is Cartesian, but a coordinate is called 'r'. Write the terms out, as in "
                'u_rr + u_r/r, or add coordinates = "cartesian" if r is not a radius.'
            )
        return Space(self.space_axes)
