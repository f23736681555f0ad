"""Cells that cover the space domain, for viewers that need them. The solution itself has no mesh."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Array
from colloca.geometry.box import Box
from colloca.partition.layout import Layout
from colloca.problem.patches import Bounding
from colloca.problem.problem import Problem
from colloca.results.views import material_tests

# A grid cell's corners in VTK's order, as steps along each axis.
_CORNERS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
_OFF_GRID = 0.3183  # of a step: an interface at a round number must not lie on a cell's side, where it is missed


def counts(problem: Problem, points: int | None) -> list[int]:
    """Grid points along each space axis. A shape gets nearly square cells, and a box the same number on each axis."""
    width = problem.box.width[list(problem.scope.space_axes)]
    points = points or {1: 401, 2: 151}.get(len(width), 41)
    return [max(round((points - 1) * each / width.max()), 4) + 1 if problem.domain.shape else points for each in width]


def cells(problem: Problem, points: int | None) -> tuple[Array, str, Array]:
    """Points in the space coordinates, the kind of cell, and each cell's points."""
    space, sizes = list(problem.scope.space_axes), counts(problem, points)
    lines = [np.linspace(*problem.finite_box.ends(axis), size) for axis, size in zip(space, sizes)]
    nodes = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, len(space))
    if problem.domain.shape:
        return _fitted(problem, nodes, problem.box.width[space] / np.subtract(sizes, 1))
    index = np.arange(len(nodes)).reshape(sizes)
    corners = [
        index[tuple(slice(step, size - 1 + step) for step, size in zip(steps, sizes))].ravel()
        for steps in _CORNERS[: 2 ** len(space)]
    ]
    return nodes, ("line", "quad", "hexahedron")[len(space) - 1], np.stack(corners, axis=1)


def mirrored(kind: str, corners: Array) -> Array:
    """The cells with their points in the order that VTK needs once space is reflected."""
    if kind == "hexahedron":
        return np.roll(corners, 4, axis=1)  # its top and its bottom change places
    return np.roll(corners[:, ::-1], 1, axis=1)


def _on_interfaces(problem: Problem, nodes: Array, steps: Array) -> Array:
    """Points between materials: about one in each cell of the grid that an interface crosses."""
    if not material_tests(problem):
        return nodes[:0]
    layout = Layout.of(problem, problem.scope.space_axes)
    low = nodes - _OFF_GRID * steps
    rule = layout.surface_rule(low, low + steps, 1)
    sides = [layout.regions(rule.points + sign * layout.margin * rule.normals) for sign in (-1, 1)]
    return rule.points[np.min(sides, axis=0) >= 0]


def _fitted(problem: Problem, nodes: Array, steps: Array) -> tuple[Array, str, Array]:
    """Delaunay's simplices on inner points and on points of the outline, less those that lie outside."""
    from scipy.spatial import Delaunay, KDTree

    domain, space, rng = problem.domain, list(problem.scope.space_axes), np.random.default_rng(0)
    time, step = problem.scope.time, float(steps.max())
    start = problem.box if time is None else problem.box.at(time, problem.box.low[time])

    def placed(flat: Array) -> Array:
        points = np.tile(start.low, (len(flat), 1))
        points[:, space] = flat
        return points

    walls = domain.boundary(set())
    rims = [placed(_on_interfaces(problem, nodes, steps))]
    for wall in filter(None, (replace(wall, box=box) for wall in walls if (box := wall.box.overlap(start)))):
        if isinstance(wall, Bounding) and len(space) == 2:
            count = int(max(1.5 * wall.outline.surface.measure / step, 32))
            numbers = np.union1d(wall.outline.knots, np.arange(count) / count)
            rims.append(wall.keep(placed(wall.outline.surface.at(numbers[:, None]))))
        else:
            rims.append(wall.sample(int(2 * wall.extent * len(nodes) ** (1 - 1 / len(space))), rng, 0.15))
        if isinstance(wall, Bounding) and len(wall.axes) == len(space):
            surface = wall.outline.surface
            ends = (
                surface.at(wall.outline.knots[:, None]) if len(space) == 2 else getattr(surface, "corners", nodes[:0])
            )
            rims.append(placed(np.unique(ends.reshape(-1, len(space)), axis=0)))
    rim = domain.admitted(np.vstack(rims))[:, space]
    rim = np.unique(rim[~np.isnan(rim[:, 0])], axis=0)
    nodes = nodes + 0.1 * steps * rng.uniform(-1, 1, nodes.shape)  # a regular grid has no one Delaunay triangulation
    nodes = nodes[domain.contains(placed(nodes)) & (KDTree(rim).query(nodes)[0] > 0.6 * step)]
    nodes = np.vstack([rim, nodes])
    simplices = Delaunay((nodes - Box.around(nodes).centre) / step).simplices
    volumes = np.linalg.det(nodes[simplices[:, 1:]] - nodes[simplices[:, :1]]) / step ** len(space)
    simplices[volumes < 0, :2] = simplices[volumes < 0, 1::-1]
    simplices = simplices[(np.abs(volumes) > 1e-9) & domain.contains(placed(nodes[simplices].mean(axis=1)))]
    used, renumbered = np.unique(simplices, return_inverse=True)
    return nodes[used], "triangle" if len(space) == 2 else "tetra", renumbered.reshape(simplices.shape)
