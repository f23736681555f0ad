"""Residuals as the cell solver takes them: expressions of jets at one point, each with its place and its slopes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import sympy as sp

from colloca.language.calculus import partial
from colloca.language.features import Features
from colloca.language.nodes import Coordinate, Expr, Jet, Positive, find, walk
from colloca.problem.regions import Constraint

# The size of a place, so that an integral is the mean of its integrand times this.
MEASURE = sp.Symbol("measure")


class FarJet(Jet):
    """On a seam, a jet in the cell ahead of the normal. A plain one is in the cell behind."""


class FarCoordinate(Coordinate):
    """Likewise a coordinate, just on that side."""


@dataclass(frozen=True, eq=False)
class Place:
    """Where residuals are taken. A `lumped` place is one point in no cell, for what depends on no cell's coordinate."""

    kind: Literal["interior", "seam", "wall", "section", "lumped"]
    condition: Constraint | None = None  # on walls, the one whose patches count
    fixed: dict[int, float] = field(default_factory=dict)  # a section's values, by the problem's axes
    test: Expr = sp.S.One  # of a section's points
    face: tuple[int, int] | None = None  # for a section within a wall, the axis and the sign of the outward normal


class Slope(NamedTuple):
    row: int
    jet: int  # its place in the term's jets
    expression: Expr


@dataclass(frozen=True, eq=False)
class Term:
    kind: str  # "equation", "boundary", "initial", "interface" or "integral"
    names: tuple[str, ...]  # the equation or condition behind each residual
    expressions: tuple[Expr, ...]
    place: Place
    averaged: bool = False  # whether only its mean over the place must vanish
    followed: tuple[Expr, ...] = ()  # the tests along which the cells are cut

    @property
    def is_global(self) -> bool:
        """Whether its rows belong to no one cell."""
        return self.averaged or self.place.kind == "lumped"

    @functools.cached_property
    def jets(self) -> list[Jet]:
        return sorted(find(Jet, *self.expressions), key=lambda jet: (isinstance(jet, FarJet), jet.name))

    @functools.cached_property
    def slopes(self) -> list[Slope]:
        """The partial derivatives ∂Fᵢ/∂jet that are not zero."""
        found = []
        for row, expression in enumerate(self.expressions):
            used = set(find(Jet, expression))
            found += [Slope(row, k, partial(expression, jet)) for k, jet in enumerate(self.jets) if jet in used]
        return [slope for slope in found if slope.expression != 0]

    @functools.cached_property
    def linear(self) -> bool:
        return not find(Jet, *(slope.expression for slope in self.slopes), *find(Positive, *self.expressions))

    @functools.cached_property
    def given(self) -> list[Expr]:
        """The largest parts that hold no unknown: sources and coefficients."""
        return _given([*self.expressions, *(slope.expression for slope in self.slopes)])

    @functools.cached_property
    def features(self) -> Features:
        return Features(self.expressions, self.followed)


def _given(expressions: Sequence[Expr]) -> list[Expr]:
    @functools.cache
    def has_unknown(node: Expr) -> bool:
        return isinstance(node, Jet) or any(map(has_unknown, node.args))

    parts = [*expressions, *(argument for node in walk(*expressions) if has_unknown(node) for argument in node.args)]
    return [part for part in dict.fromkeys(parts) if not has_unknown(part)]
