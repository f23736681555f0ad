"""The domain divided into regions, within each of which the solution is smooth."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from colloca.arrays import Array
from colloca.errors import InputError, located
from colloca.geometry.box import Box
from colloca.geometry.outlines import outlines
from colloca.language.evaluate import evaluate
from colloca.language.nodes import (
    Coordinate,
    Delta,
    Derived,
    Expr,
    Held,
    Jet,
    Larger,
    Magnitude,
    Positive,
    Supplied,
    Where,
    find,
    supplied,
    walk,
)
from colloca.language.scope import Scope
from colloca.problem.domain import Domain, indicator
from colloca.problem.interfaces import axes_of, matching
from colloca.problem.patches import Bounding, Level, Patch, leaves, sided
from colloca.problem.regions import Constraint

MAX_REGIONS = 24  # that get a dense network each
_BESIDE = 100  # points on each surface, on whose two sides the regions are looked for

Cut = tuple[float, ...]  # a plane: its factor for each coordinate, and last its offset


@dataclass(frozen=True, eq=False)
class Regions:
    """Call it for the region of each point: that of the anchor which passes the same tests."""

    tests: tuple[Expr, ...]
    parts: tuple[Expr, ...]  # of those tests, which tell apart the pieces of one material
    anchors: Array
    labels: Array  # of the anchors
    sources: bool  # with `cuts` and the problem, what gives the tests
    cuts: tuple[Cut, ...]  # planes along narrow gaps, which only runs of format 1 have

    @functools.cached_property
    def _codes(self) -> Array:
        weights = [len(self.parts) + 1] * len(self.tests) + [1] * len(self.parts)
        return (_passes((*self.tests, *self.parts), self.anchors) * weights).T

    def __call__(self, points: Array) -> Array:
        # The nearest, since a point right on an interface may fail both x < 0.5 and x > 0.5.
        return self.labels[(_passes((*self.tests, *self.parts), points) @ self._codes).argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Division:
    regions: Regions
    parts: tuple[Patch, ...]  # each region, in a box that fits it
    interfaces: tuple[Constraint, ...]


def _passes(tests: Sequence[Expr], points: Array) -> Array:
    known = leaves(points)
    with np.errstate(all="ignore"):
        return np.stack([np.where(evaluate(test, known) != 0, 1.0, -1.0) for test in tests], axis=1)


def switches(expressions: Iterable[Expr], kinks: bool = False) -> list[Expr]:
    """The tests on whose outcome the expressions' formulas change."""
    found = []
    for node in walk(*expressions, stop=(Held, Where)):
        if isinstance(node, Where):
            found += [node.args[0], *switches(node.args[1:], kinks)]
        elif isinstance(node, Positive | Delta) or (kinks and isinstance(node, Magnitude | Larger)):
            found.append(Positive(node.args[0] - sp.Add(*node.args[1:])))
    return [test for test in found if axes_of(test) and not find((Jet, Held), test)]


def _lasting(test: Expr) -> bool:
    """Whether a saved run can still make the test, which it cannot with a Python function."""
    return all(hasattr(node, "kept") for node in find(Supplied, test))


def tests_for(equations: Sequence[Constraint], scope: Scope, sources: bool, cuts: Sequence[Cut]) -> tuple[Expr, ...]:
    """Those of the materials and point loads; if `sources`, of all else that switches in space; and of the cuts."""
    written = [each for equation in equations for each in equation.written]
    tests = switches(find(Delta, *written))
    for node in find(Derived, *written):
        tests += [test for test in switches(node.args[:1]) if node.args[1] in axes_of(test)]
    if not all(map(_lasting, tests)):
        raise InputError("an interface cannot be placed by a Python function. Use an expression or a shape.")
    for test in switches(written, kinks=True) if sources else []:
        parts = find(Positive, test) if scope.time in axes_of(test) else [test]
        tests += [part for part in parts if axes_of(part) and scope.time not in axes_of(part) and _lasting(part)]
    tests += [
        Positive(sum(factor * Coordinate.of(axis) for axis, factor in enumerate(cut[:-1])) - cut[-1]) for cut in cuts
    ]
    return tuple(sorted(set(tests), key=sp.default_sort_key))


def parts_of(tests: Sequence[Expr], domain: Domain) -> tuple[Expr, ...]:
    """The single comparisons and plain shapes that compound tests are made of."""
    parts = {node for node in find(Positive, *tests) if axes_of(node)}
    shapes = [node.args[0].shape for node in parts if hasattr(node.args[0], "shape")]
    plain = dict.fromkeys(leaf for shape in shapes for leaf in shape.leaves if leaf is not shape)
    return (*sorted(parts - set(tests), key=sp.default_sort_key), *(indicator(leaf, domain.axes) for leaf in plain))


def check_interfaces(equations: Sequence[Constraint], domain: Domain, scope: Scope, periodic: set[int]) -> None:
    """Raise the input errors of jumps and point loads. Only a suspect problem pays for finding its interfaces."""
    if not (tests := tests_for(equations, scope, False, ())):
        return
    written = [each for equation in equations for each in equation.written]
    try:
        _refuse_bulk(domain)
        for axes in {frozenset(axes_of(node)) for node in find(Positive, *tests) if axes_of(node)}:
            matching(written, _fields(domain, scope), set(axes), 1.0)
        if find(Delta, *written):
            _check_loads(written, domain.interior.sample(2000, np.random.default_rng(0), 0.3))
    except InputError:  # which counts only if that interface lies in the domain
        _interfaces(written, tests, domain, scope, periodic)


def count_regions(equations: Sequence[Constraint], domain: Domain, scope: Scope) -> int:
    """How many outcomes the tests for materials and point loads have in the domain, however many that may be."""
    if not (tests := tests_for(equations, scope, False, ())):
        return 1
    rng = np.random.default_rng(0)
    found = [domain.interior.sample(5000, rng, 0.3)]
    for surface, _, nudge in switch_surfaces(tests, domain, set()):
        points = surface.keep(surface.candidates(_BESIDE, rng, 0.3))
        found += [points + side * nudge * surface.normals(points) for side in (-1, 1)]
    points = np.vstack(found)
    return len(np.unique(np.packbits(_passes(tests, points[domain.contains(points)]) > 0, axis=1), axis=0))


def _refuse_bulk(domain: Domain) -> None:
    if domain.bulk:
        raise InputError("interfaces and point loads cannot be combined with a vector coordinate. Smooth them.")


def _fields(domain: Domain, scope: Scope) -> list[Jet]:
    return [jet for jet in scope.values() if len(scope.axes(jet.unknown)) == len(domain.box.low)]


def _check_loads(written: Sequence[Expr], points: Array) -> None:
    for load in find(Delta, *written):
        if not np.ptp(_passes([Positive(load.args[0])], points)):
            raise InputError(
                "a delta's load acts outside the domain or on its boundary. Move it inside, or write it as a condition."
            )


def _interfaces(
    written: Sequence[Expr], tests: Sequence[Expr], domain: Domain, scope: Scope, periodic: set[int]
) -> tuple[list[Constraint], Array]:
    """The conditions on the interfaces, and points of the domain whose second half are neighbours of the first."""
    _refuse_bulk(domain)
    box, rng = domain.box, np.random.default_rng(0)
    interfaces, pairs = [], []
    for surface, axes, nudge in switch_surfaces(tests, domain, periodic):
        wraps = [axis in periodic for axis in range(len(box.low))]

        def sides(points: Array, normals: Array, nudge: float = nudge, wraps: Array = wraps) -> Array:
            both = np.vstack([points + nudge * normals, points - nudge * normals])
            return np.where(wraps, box.wrapped(both), both)

        def divides(points: Array, normals: Array, sides: Any = sides) -> Array:
            both = sides(points, normals)
            differ = np.not_equal(*np.split(_passes(tests, both), 2)).any(axis=1)
            return differ & np.logical_and(*np.split(domain.contains(both), 2))

        patch = replace(surface, test=sided("divides", divides, len(box.low)))
        for points in (each.sample(1000, rng, 0.3) for each in (surface, patch) if each.share):
            both = np.stack(np.split(sides(points, surface.normals(points)), 2))
            pairs.append(both[:, domain.contains(both[0]) & domain.contains(both[1])])
        if patch.share:
            with located("the equations"):
                residuals = tuple(matching(written, _fields(domain, scope), axes, nudge))
            interfaces += [Constraint("an interface", "", "interface", residuals, (patch,))] * bool(residuals)
    inner = domain.interior.sample(20_000, rng, 0.3)
    points = np.hstack([np.stack([inner, inner]), *pairs]).reshape(-1, len(box.low))
    _check_loads(written, points)
    return interfaces, points


def divide(
    equations: Sequence[Constraint],
    domain: Domain,
    scope: Scope,
    periodic: set[int],
    sources: bool = False,
) -> Division | None:
    """The regions for a dense network each. None where there is only one."""
    if not (tests := tests_for(equations, scope, sources, cuts=())):
        return None
    written = [each for equation in equations for each in equation.written]
    interfaces, points = _interfaces(written, tests, domain, scope, periodic)
    regions = _connected(Regions(tests, parts_of(tests, domain), points, points, sources, ()), points)
    labels = regions(points)
    if labels.max() >= MAX_REGIONS:
        raise InputError(
            f"the jumps divide the domain into more than {MAX_REGIONS} regions, the most for a dense network. "
            "Use fewer, smooth them, or leave the method to 'auto'."
        )
    if not labels.any():
        return None
    bounded = list((axes_of(*tests) | set(scope.shape_axes)) - periodic)
    parts = [_part(domain, regions, label, points[labels == label], bounded) for label in range(labels.max() + 1)]
    return Division(regions, tuple(parts), tuple(interfaces))


def _connected(regions: Regions, points: Array) -> Regions:
    """With anchors and labels, from points whose second half are the neighbours of the first.

    Each piece of a material is a region of its own: one smooth function cannot serve both sides of a thin coating.
    """
    from scipy import sparse

    codes = _passes((*regions.tests, *regions.parts), points)
    _, first, cells = np.unique(np.packbits(codes > 0, axis=1), axis=0, return_index=True, return_inverse=True)
    materials = np.unique(codes[first, : len(regions.tests)], axis=0, return_inverse=True)[1].ravel()
    links = np.unique(cells.reshape(2, -1), axis=1)
    links = links[:, materials[links[0]] == materials[links[1]]]
    graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), (len(first),) * 2)
    count, pieces = sparse.csgraph.connected_components(graph, directed=False)
    if count == materials.max() + 1 or count > MAX_REGIONS // 2:
        kept = np.unique(materials, return_index=True)[1]
        return replace(regions, parts=(), anchors=points[first[kept]], labels=materials[kept])
    return replace(regions, anchors=points[first], labels=pieces)


def switch_surfaces(tests: Sequence[Expr], domain: Domain, periodic: set[int]) -> list[tuple[Patch, set[int], float]]:
    """Wherever a test may switch: the patch, the axes of its normal, and a distance that lands on one side of it."""
    box = domain.box

    def nudge(axes: set[int]) -> float:
        ends = np.array([box.low, box.high])[:, list(axes)]
        return float(1e-13 * np.ptp(ends, axis=0).min() + 2e-14 * np.abs(ends).max())

    levels = [node.args[0] for node in find(Positive, *tests) if axes_of(node)]
    levels += [Coordinate.of(axis) - box.low[axis] for axis in periodic & axes_of(*tests)]
    found: list[tuple[Patch, set[int], float]] = []
    for level in sorted(
        {level for level in levels if -level not in levels or level.could_extract_minus_sign()}, key=sp.default_sort_key
    ):
        axes = axes_of(level)
        if isinstance(level, Supplied) and hasattr(level, "shape"):
            reach = max(nudge(axes), 4 * level.shape.margin)
            whole = [part for leaf in level.shape.leaves for part in outlines(leaf)]
            found += [(Bounding(box, outline=part, axes=domain.axes), axes, reach) for part in whole]
        else:
            found.append((Level(box, level=level), axes, nudge(axes)))
    return found


def _part(domain: Domain, regions: Regions, label: int, points: Array, bounded: list[int]) -> Patch:
    box, seen = domain.box, Box.around(points)
    for axis in bounded:
        pad = 0.01 * seen.width[axis] + 1e-9 * box.width[axis]
        box = box.between(axis, max(seen.low[axis] - pad, box.low[axis]), min(seen.high[axis] + pad, box.high[axis]))
    test = supplied("region", lambda _, *columns: 1.0 * (regions(np.stack(columns, axis=1)) == label), ())
    part = domain.part(box, test(*map(Coordinate.of, range(len(box.low)))))
    return replace(part, rims=()) if domain.shape else part  # type: ignore[call-arg]
