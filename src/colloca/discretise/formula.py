"""Expressions of the unknowns, ready to be evaluated and linearised at points.

A residual is F(jets), so its Jacobian is the sum of ∂F/∂jet · ∂jet/∂weights. SymPy gives F and its partials here, and
the network gives the rest without ever seeing the equation.
"""

import functools
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from colloca.arrays import Array
from colloca.geometry.box import Box
from colloca.geometry.quadrature import panels
from colloca.language.calculus import partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr, Held, Integrated, Jet, Normal, Positive, Shifted, Summed, find, walk
from colloca.language.vectors import EachJet
from colloca.networks.taylor import Plan, plan_for
from colloca.networks.trial import Field
from colloca.problem.patches import Patch, leaves

_NODES = 40_000  # for all the points of one integral together


class Site(NamedTuple):
    """Points, with everything about a formula there that does not depend on the unknowns."""

    points: Array
    given: tuple[Array, ...]
    # For each held value or integral: its own site, the weights of a point's nodes there, and each point's group.
    held: tuple[tuple["Site", Array, Array], ...]


class Probe(NamedTuple):
    """A term of a linearised formula: each expression changes by the sum of cotangents times the change in jets."""

    points: Array
    plan: Plan
    jets: Array
    cotangents: Array  # (expressions, derivatives, points, unknowns)
    # For probes at other points than the formula's own, whose cotangents are of one inner expression: for each of the
    # formula's expressions, the sparse matrix that sums them into its rows.
    mixing: list[Array] | None = None


class Formula:
    def __init__(self, expressions: Sequence[Expr], box: Box, unknowns: int) -> None:
        """`box` is the whole domain, over which integrals run."""
        self.expressions, self.box, self.unknowns = tuple(map(sp.S, expressions)), box, unknowns
        expressions, self.rng = self.expressions, np.random.default_rng(0)
        nodes = list(walk(*expressions, stop=Held))
        self.jets: list[Jet] = [node for node in nodes if isinstance(node, Jet)]
        wanted = [jet.every() if isinstance(jet, EachJet) else [jet.orders] for jet in self.jets]
        self.plan = plan_for([orders for each in wanted for orders in each], len(box.low))
        rows = {orders: row for row, orders in enumerate(self.plan)}
        # Each jet's row in the plan, or a row for each component, and its unknown.
        self.slots: list[tuple[Array, int]] = [
            (np.array([rows[orders] for orders in each]) if isinstance(jet, EachJet) else rows[each[0]], jet.unknown)
            for jet, each in zip(self.jets, wanted)
        ]
        self.held = {node: Formula(node.args[:1], box, unknowns) for node in nodes if isinstance(node, Held)}
        self.partials = [[partial(expression, leaf) for expression in expressions] for leaf in (*self.jets, *self.held)]
        slopes = [slope for row in self.partials for slope in row]
        self.linear: bool = not find(Jet, *slopes) and all(inner.linear for inner in self.held.values())
        self.linear &= not find(Jet, *find(Positive, *expressions))
        self.given = _given([*expressions, *slopes])
        self.sided = bool(find((Normal, Shifted), *expressions))

    @functools.cached_property
    def signature(self) -> Hashable:
        """Equal for formulas that differ only in what a site holds, so that one compilation serves them all."""
        slots = {node: sp.Symbol(f"slot{place}") for place, node in enumerate([*self.given, *self.held])}
        shapes = tuple(expression.xreplace(slots) for expression in self.expressions)
        return shapes, tuple(inner.signature for inner in self.held.values())

    def site(self, points: Array, patch: Patch) -> Site:
        return self._site(points, patch.normals(points) if self.sided else np.zeros(points.shape))

    def _site(self, points: Array, normals: Array) -> Site:
        held = []
        for node, inner in self.held.items():
            axes, moved, groups = list(node.axes), points, np.arange(len(points))
            nodes, weights, own = np.array([node.args[2:]], float), np.ones(1), None
            if isinstance(node, Shifted):
                moved = self.box.wrapped(points + float(node.args[1]) * normals)
            elif isinstance(node, Integrated | Summed):
                # Points that differ only in coordinates that are integrated away share their integral.
                away = _integrated_axes(node)
                masked = np.where(np.isin(range(points.shape[1]), away), 0, points)
                moved, first, groups = np.unique(masked, axis=0, return_index=True, return_inverse=True)
                if isinstance(node, Summed):
                    nodes, weights, own = node.rule(self.rng)
                else:
                    count = max((_NODES / max(len(moved), 1)) ** (1 / len(away)), 24)
                    nodes, weights = panels(np.array(self.box.ends(axes[0])), count, self.rng)
            facing = np.repeat(normals if moved is points or not axes else normals[first], len(weights), axis=0)
            moved = np.repeat(moved, len(weights), axis=0)
            moved[:, axes] = np.resize(nodes, (len(moved), len(axes)))
            if own is not None:
                facing[:, axes] = np.resize(own, (len(moved), len(axes)))
            held.append((inner._site(moved, facing), weights, groups))
        known = leaves(points, normals)
        return Site(points, tuple(evaluate(node, known) for node in self.given), tuple(held))

    def _known(self, field: Field, site: Site, xp: ModuleType) -> tuple[dict[Expr, Array], Array]:
        known = dict(zip(self.given, site.given))
        jets: Array = field.jets(site.points, self.plan) if self.jets else None
        known.update((jet, jets[row, :, unknown]) for jet, (row, unknown) in zip(self.jets, self.slots))
        for (node, inner), (held, weights, groups) in zip(self.held.items(), site.held):
            known[node] = (inner.values(field, held, xp).reshape(-1, len(weights)) @ weights)[groups]
        return known, jets

    def values(self, field: Field, site: Site, xp: ModuleType = np) -> Array:
        """Shaped (expressions, points)."""
        return _stacked(self.expressions, self._known(field, site, xp)[0], len(site.points), xp)

    def linearise(self, field: Field, site: Site) -> tuple[Array, list[Probe]]:
        (known, jets), count = self._known(field, site, np), len(site.points)
        # A root or a logarithm can have an infinite slope at a point where its value is fine.
        shapes = [*((*np.shape(row), count) for row, _ in self.slots), *[count] * len(self.held)]
        slopes = [
            np.nan_to_num(_stacked(row, known, shape, np), posinf=0, neginf=0)
            for row, shape in zip(self.partials, shapes)
        ]
        cotangents = np.zeros((len(self.expressions), len(self.plan), count, self.unknowns))
        for (row, unknown), slope in zip(self.slots, slopes):
            cotangents[..., unknown][:, row] += slope
        probes = [Probe(site.points, self.plan, jets, cotangents)] if self.jets else []
        for inner, (held, weights, groups), slope in zip(self.held.values(), site.held, slopes[len(self.jets) :]):
            from scipy import sparse

            sums = sparse.kron(sparse.eye(len(held.points) // len(weights)), weights[None], "csr")[groups]
            for probe in inner.linearise(field, held)[1]:
                onward = sums @ probe.mixing[0] if probe.mixing else sums
                probes.append(probe._replace(mixing=[(sparse.diags(row) @ onward).tocsc() for row in slope]))
        return _stacked(self.expressions, known, count, np), probes


def _integrated_axes(node: Expr) -> list[int]:
    return [*node.axes, *_integrated_axes(node.args[0])] if isinstance(node, Integrated | Summed) else []


def _stacked(expressions: Sequence[Expr], known: dict[Expr, Array], shape: Any, xp: ModuleType) -> Array:
    zero = xp.zeros(shape)
    return xp.stack([evaluate(expression, known, xp) + zero for expression in expressions])


def _given(expressions: list[Expr]) -> tuple[Expr, ...]:
    """The largest parts that hold no unknown: sources and coefficients."""

    @functools.cache
    def varies(node: Expr) -> bool:
        return isinstance(node, Jet | Held) or any(map(varies, node.args))

    parents = [node for node in walk(*expressions, stop=Held) if varies(node) and not isinstance(node, Held)]
    parts = [*expressions, *(argument for node in parents for argument in node.args)]
    return tuple(dict.fromkeys(part for part in parts if not varies(part) and not part.is_Rational))
