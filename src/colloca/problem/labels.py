"""Points and ranges of the box in the user's terms, for messages and pictures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from colloca.language.maps import Moving, Unbounded
from colloca.language.scope import Scope
from colloca.problem.domain import Domain
from colloca.problem.schema import Statement

_SHOWN_COMPONENTS = 3  # of a vector coordinate
_TICKS = 5


@dataclass(frozen=True)
class Labels:
    statement: Statement
    scope: Scope
    domain: Domain

    def value(self, axis: int, value: float, form: str = "g") -> str:
        """One coordinate of a point in the box, as a physical one."""
        mapped = self.scope.maps.get(axis)
        if isinstance(mapped, Unbounded):
            return format(float(mapped.to_physical(np.array(value))), form)
        if isinstance(mapped, Moving):
            ends: Any = self.statement.domain[self.scope.coordinates[axis]]
            return ends[int(value)] if value in mapped.ends else f"{100 * value:{form}}% of its range"
        return format(value, form)

    def listed(self, values: Mapping[int, float], form: str) -> str:
        """'x = 1, y = 2'. A vector coordinate's components are shown as a run if equal, and else only the first few."""
        names, vector = self.scope.coordinates, self.scope.vector
        texts = {axis: f"{names[axis]} = {self.value(axis, value, form)}" for axis, value in values.items()}
        components = [axis for axis in values if vector and axis in vector.axes]
        if len(components) > _SHOWN_COMPONENTS and len({values[axis] for axis in components}) == 1:
            texts |= dict.fromkeys(components, f"{names[components[0]]} … {texts[components[-1]]}")
        else:
            texts |= dict.fromkeys(components[_SHOWN_COMPONENTS:], "…")
        return ", ".join(dict.fromkeys(texts.values()))

    def range(self, axis: int) -> str:
        """That of a coordinate, or of the vector coordinate that it belongs to."""
        vector, bulk = self.scope.vector, self.domain.bulk
        low, high = (self.value(axis, end) for end in self.domain.box.ends(axis))
        if vector and bulk and axis in bulk.axes:
            extent = f"within {bulk.half:g} of {bulk.centre:g}" if bulk.round else f"each from {low} to {high}"
            return f"{vector.name} with {len(bulk.axes)} components, {extent}"
        name = self.scope.coordinates[axis]
        role = " (time)" if axis == self.scope.time else ""
        scale = f" (on a scale of {self.statement.scale[name]})" if name in self.statement.scale else ""
        return f"{name}{role} from {low} to {high}{scale}"

    def ticks(self, axis: int) -> dict[float, str]:
        """Labels along a mapped axis, by their places in the box. Those of an unbounded one are round distances."""
        mapped = self.scope.maps.get(axis)
        if mapped is None:
            return {}
        if isinstance(mapped, Moving):
            return {end: self.value(axis, end) for end in mapped.ends}
        distances = mapped.to_physical(np.linspace(*mapped.ends, _TICKS)) - mapped.origin
        values = np.array([mapped.origin + float(f"{distance:.1g}") for distance in distances])
        labels = [f"{value:g}".replace("inf", "∞") for value in values]
        return dict(zip(mapped.to_box(values).tolist(), labels))
