"""Expressions of the unknowns, ready to be evaluated and linearised at points.

A residual is F(jets), so its Jacobian is the sum of ∂F/∂jet · ∂jet/∂weights. SymPy gives F and its partials here, and
the network gives the rest without ever seeing the equation.
"""

import functools
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sympy as sp

from colloca.arrays import Array
from colloca.language.calculus import partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr, Held, Jet, Positive, find, walk
from colloca.networks.taylor import Plan, plan_for
from colloca.networks.trial import Field
from colloca.problem.regions import Patch


class Site(NamedTuple):
    """Points, with everything about a formula there that does not depend on the unknowns."""

    points: Array
    given: tuple[Array, ...]
    held: tuple["Site", ...]


class Probe(NamedTuple):
    """A term of a linearised formula: each expression changes by the sum of cotangents times the change in jets."""

    points: Array
    plan: Plan
    jets: Array
    cotangents: Array  # (expressions, derivatives, points, unknowns)


class Formula:
    def __init__(self, expressions: Sequence[Expr], dimension: int, unknowns: int) -> None:
        self.expressions, self.unknowns = tuple(expressions), unknowns
        nodes = list(walk(*expressions, stop=Held))
        self.jets: list[Jet] = [node for node in nodes if isinstance(node, Jet)]
        self.plan = plan_for([jet.orders for jet in self.jets], dimension)
        self.slots = [(self.plan.index(jet.orders), jet.unknown) for jet in self.jets]
        self.held = {node: Formula(node.args[:1], dimension, unknowns) for node in nodes if isinstance(node, Held)}
        self.partials = [[partial(expression, leaf) for expression in expressions] for leaf in (*self.jets, *self.held)]
        slopes = [slope for row in self.partials for slope in row]
        self.linear: bool = not find((Jet, Held), *slopes) and all(inner.linear for inner in self.held.values())
        self.linear &= not find(Jet, *find(Positive, *expressions))
        self.given = _given([*expressions, *slopes])

    @functools.cached_property
    def signature(self) -> Hashable:
        """Equal for formulas that differ only in what a site holds, so that one compilation serves them all."""
        slots = {node: sp.Symbol(f"slot{place}") for place, node in enumerate([*self.given, *self.held])}
        shapes = tuple(expression.xreplace(slots) for expression in self.expressions)
        return shapes, tuple(inner.signature for inner in self.held.values())

    def site(self, points: Array, patch: Patch) -> Site:
        known = patch.leaves(points)
        held = []
        for node, inner in self.held.items():
            moved = points.copy()
            moved[:, int(node.args[1])] = float(node.args[2])
            held.append(inner.site(moved, patch))
        return Site(points, tuple(evaluate(node, known) for node in self.given), tuple(held))

    def _known(self, field: Field, site: Site, xp: ModuleType) -> tuple[dict[Expr, Array], Array]:
        known = dict(zip(self.given, site.given))
        jets: Array = field.jets(site.points, self.plan) if self.jets else None
        known.update((jet, jets[row, :, unknown]) for jet, (row, unknown) in zip(self.jets, self.slots))
        for (node, inner), held in zip(self.held.items(), site.held):
            known[node] = inner.values(field, held, xp)[0]
        return known, jets

    def values(self, field: Field, site: Site, xp: ModuleType = np) -> Array:
        """Shaped (expressions, points)."""
        return _stacked(self.expressions, self._known(field, site, xp)[0], len(site.points), xp)

    def linearise(self, field: Field, site: Site) -> tuple[Array, list[Probe]]:
        (known, jets), count = self._known(field, site, np), len(site.points)
        # A root or a logarithm can have an infinite slope at a point where its value is fine.
        slopes = [np.nan_to_num(_stacked(row, known, count, np), posinf=0, neginf=0) for row in self.partials]
        cotangents = np.zeros((len(self.expressions), len(self.plan), count, self.unknowns))
        for (row, unknown), slope in zip(self.slots, slopes):
            cotangents[:, row, :, unknown] = slope
        probes = [Probe(site.points, self.plan, jets, cotangents)] if self.jets else []
        for inner, held, slope in zip(self.held.values(), site.held, slopes[len(self.jets) :]):
            for probe in inner.linearise(field, held)[1]:
                probes.append(probe._replace(cotangents=probe.cotangents * slope[:, None, :, None]))
        return _stacked(self.expressions, known, count, np), probes


def _stacked(expressions: Sequence[Expr], known: dict[Expr, Array], count: int, xp: ModuleType) -> Array:
    zero = xp.zeros(count)
    return xp.stack([evaluate(expression, known, xp) + zero for expression in expressions])


def _given(expressions: list[Expr]) -> tuple[Expr, ...]:
    """The largest parts that hold no unknown: sources and coefficients."""

    @functools.cache
    def varies(node: Expr) -> bool:
        return isinstance(node, Jet | Held) or any(map(varies, node.args))

    parents = [node for node in walk(*expressions, stop=Held) if varies(node) and not isinstance(node, Held)]
    parts = [*expressions, *(argument for node in parents for argument in node.args)]
    return tuple(dict.fromkeys(part for part in parts if not varies(part) and not part.is_Rational))
