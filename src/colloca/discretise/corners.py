"""The corners, holes and very long ranges of a domain: where a solution may be singular."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from colloca.arrays import Array
from colloca.discretise.foci import Focus, Graded
from colloca.discretise.system import System
from colloca.geometry.facets import Facets
from colloca.geometry.outlines import Outline, outlines
from colloca.geometry.shapes import Block
from colloca.geometry.wedges import Wedge, wedge
from colloca.language.nodes import Coordinate, find
from colloca.problem.evolution import order_in
from colloca.problem.patches import Bounding, Level, Patch
from colloca.problem.regions import anchor_of

HOLE, CORNER = "a hole", "a corner or a change of condition"
_BEND = 0.3  # in radians: a polygon's vertex that turns less is taken for part of a curve
_MOST = 80


def holes(system: System) -> list[Focus]:
    """The places outside a region that its outline curves round."""
    domain, rng = system.problem.domain, np.random.default_rng(0)
    found: list[Focus] = []
    rims = [*domain.rims, *(block.patch for block in system.blocks if block.kind == "interface")]
    if not rims or len(domain.axes) < 2:
        return []
    samples = [rim.sample(1500, rng) for rim in rims]
    for rim, points in zip(rims, samples):
        if isinstance(rim, Bounding) and isinstance(rim.outline.surface, Facets) and rim.share < 1:
            continue  # flat sides curve round nothing unless they close
        centres = (
            rim.outline.surface.centres
            if isinstance(rim, Bounding)
            else _centre(points, rim.normals(points), domain.axes)
        )
        for centre, (region, part) in itertools.product(centres, enumerate(system.parts)):
            known = ~np.isnan(centre)
            axes = tuple(np.array(domain.axes)[known].tolist())
            radius = float(np.linalg.norm(points[:, axes] - centre[known], axis=1).min())
            focus = Focus(HOLE, axes, centre[known], _size(part, axes), region, radius, hollow=True)
            if 1e-5 < radius / focus.size < 0.45 and not any(_same(focus, other, radius / 2) for other in found):
                ring = replace(focus, size=1.5 * radius, radius=0.5 * radius).points(
                    replace(part, box=system.box), 1000, rng
                )
                found += [focus] * bool(len(ring) and focus.distance(ring).min() > 0.98 * radius)
    return found


def _centre(points: Array, normals: Array, axes: tuple[int, ...]) -> Array:
    """The point nearest to all the normals' lines, unless those are nearly parallel."""
    across = np.eye(len(axes)) - normals[:, axes, None] * normals[:, None, axes]
    if np.linalg.eigvalsh(across.mean(axis=0))[0] < 0.1:
        return []
    return [np.linalg.solve(across.sum(axis=0), np.einsum("nij,nj->i", across, points[:, axes]))]


def corners(system: System) -> list[Focus]:
    """In each plane of a box, or in that of a flat shape. A solid shape's edges are not found."""
    problem, domain = system.problem, system.problem.domain
    walled = [axis for axis in domain.space if not any(axis in axes for axes in problem.periodic)]
    planes = [domain.axes] if domain.shape else list(itertools.combinations(walled, 2))
    # A field of lower order than the others, as a pressure is, goes as their derivatives do.
    residuals = system.blocks[0].formula.expressions
    orders = [
        max([0, *(order_in(axis, residuals, field) for axis in domain.space)]) for field in range(len(problem.unknowns))
    ]
    unbounded = tuple(field for field, order in enumerate(orders) if 0 < order < max(orders))
    pinned = [block.patch.box.centre for block in system.blocks if not block.patch.dimension]

    def free(plane: tuple[int, ...], centre: Array) -> bool:
        """Whether no condition gives a value right there."""
        return not any(np.allclose(point[list(plane)], centre, 0, 1e-6 * system.box.width.max()) for point in pinned)

    return [
        Focus(
            CORNER,
            plane,
            centre,
            _size(system.parts[region], plane),
            region,
            wedge=shape,
            unbounded=unbounded * free(plane, centre),
        )
        for plane in planes
        if len(plane) == 2 and set(plane) <= set(walled)
        for centre, region, shape in _in_plane(system, plane)
    ]


def _size(part: Patch, axes: tuple[int, ...]) -> float:
    return float(part.box.width[list(axes)].max())


def _same(first: Focus, second: Focus, within: float) -> bool:
    alike = (first.axes, first.region) == (second.axes, second.region)
    return alike and bool(np.linalg.norm(first.centre - second.centre) < within)


def _in_plane(system: System, plane: tuple[int, ...]) -> Iterator[tuple[Array, int, Wedge]]:
    domain, box = system.problem.domain, system.box
    anchor, size = anchor_of(domain).clip(box.low, box.high), float(box.width[list(plane)].max())

    def placed(flat: Array) -> Array:
        points = np.tile(anchor, (len(flat), 1))
        points[:, plane] = flat
        return points

    def holding(flat: Array, slack: float = 1e-11) -> Array:
        """Whether each condition holds at each point."""
        points, found = placed(flat), np.zeros((len(flat), len(names)), bool)
        for wall in walls:
            moved = wall.patch.projected(points)
            on = (np.abs(moved - points)[:, plane] < slack * size).all(axis=1)
            found |= np.outer(wall.patch.holds(np.where(on[:, None], moved, np.nan)), np.isin(names, wall.names))
        return found

    def state(flat: Array) -> Array:
        """A number that changes with the region and with the conditions that hold."""
        return system.regions(placed(flat)) + holding(flat) @ np.sqrt(np.arange(len(names)) + 2.1)

    def runs_on(point: Array, shape: Wedge) -> bool:
        """Whether one straight wall passes through, as where the sides of two united shapes overlap."""
        if abs(shape.opening - np.pi) >= 1e-4:
            return False
        along = 3e-3 * size * np.array([-np.sin(shape.middle), np.cos(shape.middle)])
        before, after = holding(np.array([point - along, point + along]), 1e-7)
        return before.any() and (before == after).all()

    walls = [block for block in system.blocks if block.kind == "boundary" and block.patch.oriented]
    names = sorted({name for wall in walls for name in wall.names})
    seams = [block.patch for block in system.blocks if block.kind == "interface"]
    curves: list[Outline] = list(domain.outlines or outlines(Block(*np.array([box.low, box.high])[:, plane])))
    curves += [patch.outline for patch in seams if isinstance(patch, Bounding) and patch.axes == plane]
    vertices = [curve.surface.corners.reshape(-1, 2) for curve in curves if hasattr(curve.surface, "corners")]
    changes = [curve.surface.at(curve.changes(state)[:, None]) for curve in curves]
    levels = [patch for patch in seams if isinstance(patch, Level)]
    changes += [_crossings(first, second, anchor, plane) for first, second in itertools.combinations(levels, 2)]
    exact, changed = np.unique(np.vstack([np.empty((0, 2)), *vertices]), axis=0), np.vstack(changes)
    bent = [_bent(curve) for curve in curves if hasattr(curve.surface, "corners")]
    seen: list[Array] = []
    for point in np.vstack([*bent, changed])[:_MOST]:
        gaps = np.linalg.norm(exact - point, axis=1)
        point = exact[gaps.argmin()] if gaps.size and gaps.min() < 1e-8 * size else point
        if any(np.linalg.norm(point - other) < 1e-7 * size for other in seen):
            continue
        seen.append(point)
        for region in range(len(system.parts)):

            def contains(flat: Array, region: int = region) -> Array:
                return domain.contains(placed(flat)) & (system.regions(placed(flat)) == region)

            if (shape := wedge(contains, point, size)) and not runs_on(point, shape):
                yield point, region, shape


def _bent(curve: Outline) -> Array:
    """A polygon's vertices at which it really turns."""
    corners = curve.surface.corners  # type: ignore[attr-defined]
    vertices, owners = np.unique(corners.reshape(-1, 2), axis=0, return_inverse=True)
    steps = (corners[:, ::-1] - corners).reshape(-1, 2)
    rays = steps / np.linalg.norm(steps, axis=1, keepdims=True)
    pull = np.hypot(*(np.bincount(owners.ravel(), part) for part in rays.T))
    return vertices[pull > _BEND]


def _crossings(first: Level, second: Level, anchor: Array, plane: tuple[int, ...]) -> Array:
    """Where two level sets meet, by projecting onto each in turn."""
    box = first.box
    for axis in set(range(len(anchor))) - set(plane):
        box = box.at(axis, anchor[axis])
    points = box.sample(12, np.random.default_rng(0))
    for _ in range(40):
        before, points = points, second.projected(between := first.projected(points))
        if np.allclose(before, points, 0, 1e-13 * box.width.max(), equal_nan=True):
            break
    return points[np.abs(points - between).max(axis=1) < 1e-10 * box.width.max()][:, plane]


def graded(system: System) -> list[Focus]:
    """The axes along which a coefficient such as 1/r, or the readings, span orders of magnitude from the low end."""
    problem, box = system.problem, system.box
    read = np.vstack([box.high, *(each.points for each in problem.readings)]) - box.low
    used = {
        node.axis for node in find(Coordinate, *(slope for row in system.blocks[0].formula.partials for slope in row))
    }
    long = [axis for axis in used if 0 < 100 * box.low[axis] < box.width[axis]]
    found = {}
    for axis, (low, width, offsets) in enumerate(zip(box.low, box.width, read.T)):
        nearest = offsets[offsets > 0].min()
        crowded = nearest < width / 300 and np.quantile(offsets[offsets > 0], 0.25) < width / 30
        if axis in long:
            found[axis] = low, max(min(nearest, width / 100) / 4, low)
        # A fit has no windows to shorten, and what spreads over so long a range starts very fast.
        elif problem.inferred and (crowded or (long and axis == problem.scope.time)):
            found[axis] = max(min(nearest / 100, width * 1e-6 if long else width), 1e-9 * width), nearest / 4
    axes = [
        axis
        for axis in found
        if not any(axis in each for each in problem.periodic) and axis not in problem.scope.shape_axes
    ]
    if not axes or system.division:
        return []
    finest, unseen = np.transpose([found[axis] for axis in axes])
    centre, widths = np.array(box.low)[axes], box.width[axes]
    return [
        Graded(
            "the start of a very long range",
            tuple(axes),
            centre,
            1.0,
            0,
            1.0,
            finest=finest,
            widths=widths,
            unseen=unseen,
        )
    ]
