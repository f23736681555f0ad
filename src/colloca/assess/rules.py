"""Quadrature rules on many boxes at once: Gauss's product rule, and the layout's where a shape or a curve cuts."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.assess.pieces import Pieces, joined, picked
from colloca.geometry.search import expand
from colloca.language.nodes import Expr, Positive, find
from colloca.partition.layout import Layout
from colloca.partition.levels import shapes_in
from colloca.problem.division import switches
from colloca.problem.interfaces import axes_of
from colloca.problem.patches import Bounding, Patch
from colloca.problem.problem import Problem
from colloca.problem.reading import boundary_part

MOST_LAYOUT_AXES = 3


class Nodes(NamedTuple):
    piece: Ints  # sorted
    points: Floats  # (nodes, coordinates)
    weights: Floats
    normals: Floats  # outward on an outline, and zero elsewhere


@functools.lru_cache(maxsize=8)
def _layout(problem: Problem, axes: tuple[int, ...], tests: tuple[Expr, ...]) -> Layout:
    """A layout is slow to set up, and a solve asks for the same few again and again."""
    return Layout.of(problem, axes, tests)


@functools.lru_cache(maxsize=8)
def patches_of(problem: Problem, part: str) -> tuple[Patch, ...]:
    return boundary_part(part, problem.domain, problem.scope)


@functools.cache
def gauss(order: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@dataclasses.dataclass(frozen=True)
class Region:
    """What an integral runs over: some axes of the domain, or a part of its outline and some further axes."""

    axes: tuple[int, ...]
    layout: Layout | None = None
    outline: tuple[Patch, ...] = ()

    @classmethod
    def of(cls, problem: Problem, axes: tuple[int, ...], integrand: Expr, part: str | None = None) -> "Region":
        """With a layout where the domain is a shape, or where the integrand jumps on a curve or a surface."""
        own = switches([integrand], kinks=True)
        materials = problem.division.regions.tests if problem.division else ()
        curved = [test for test in (*own, *materials) if _is_curved(test, set(axes))]
        drawn = set(problem.scope.shape_axes) & set(axes)
        if len(drawn | axes_of(*curved)) > MOST_LAYOUT_AXES:
            curved = []
        drawn |= axes_of(*curved)
        if not drawn:
            return cls(axes)
        layout = _layout(problem, tuple(sorted(drawn)), tuple(test for test in curved if test in own))
        outline = [patch for patch in patches_of(problem, part) if isinstance(patch, Bounding)] if part else []
        return cls(axes, layout, tuple(outline))

    @property
    def dimension(self) -> int:
        return len(self.axes) - bool(self.outline)

    def touched(self, pieces: Pieces) -> Pieces:
        """The pieces that it may pass through, or else just one."""
        if not self.outline:
            return pieces
        near = np.any([is_near(patch, pieces) for patch in self.outline], axis=0)
        return picked(pieces, near if near.any() else [0])

    def pair(self, pieces: Pieces, coarse: int, fine: int) -> tuple[Nodes, Nodes]:
        """Two rules whose difference shows the error.

        In a cut box in space, a short interval gets few nodes, and the same few unless the order is doubled.
        """
        if not self.layout or len(self.layout.axes) < 3:
            return self.nodes(pieces, coarse), self.nodes(pieces, fine)
        columns = list(self.layout.axes)
        is_cut = self.layout.is_cut(pieces.low[:, columns], pieces.high[:, columns])
        parts = []
        for rows, order in (np.flatnonzero(~is_cut), fine), (np.flatnonzero(is_cut), 2 * coarse):
            if len(rows):
                nodes = self.nodes(picked(pieces, rows), order)
                parts.append(nodes._replace(piece=rows[nodes.piece]))
        finer = joined(*parts)
        return self.nodes(pieces, coarse), picked(finer, np.argsort(finer.piece, kind="stable"))

    def nodes(self, pieces: Pieces, order: int) -> Nodes:
        """Without a layout each piece has order^dimension nodes, with the last axis running fastest."""
        nodes = Nodes(np.arange(len(pieces.row)), pieces.low, np.ones(len(pieces.row)), np.zeros(pieces.low.shape))
        plain = self.axes
        if self.layout:
            nodes = self._drawn(pieces, order, self.layout)
            plain = tuple(axis for axis in self.axes if axis not in self.layout.axes)
        shares, weights = gauss(order)
        for axis in plain:
            width = (pieces.high - pieces.low)[nodes.piece, axis, None]
            points = np.repeat(nodes.points, order, axis=0)
            points[:, axis] += (width * shares).ravel()
            scaled = (nodes.weights[:, None] * width * weights).ravel()
            nodes = Nodes(np.repeat(nodes.piece, order), points, scaled, np.repeat(nodes.normals, order, axis=0))
        return nodes

    def _drawn(self, pieces: Pieces, order: int, layout: Layout) -> Nodes:
        """The rule in the layout's axes. Pieces that differ only in other coordinates, as in time, share theirs."""
        columns = list(layout.axes)
        corners = np.hstack([pieces.low[:, columns], pieces.high[:, columns]])
        distinct, box_of_piece = np.unique(corners, axis=0, return_inverse=True)
        low, high = np.split(distinct, 2, axis=1)
        if self.outline:
            box, places, weights, facing = self._on_outline(layout, low, high, order, pieces.low[0])
        else:
            box, places, weights, _ = layout.volume_rule(low, high, order)
            facing = np.zeros(places.shape)
        counts = np.bincount(box, minlength=len(low))
        piece, rank = expand(counts[box_of_piece.ravel()])
        node = (np.cumsum(counts) - counts)[box_of_piece.ravel()[piece]] + rank
        points = pieces.low[piece]
        normals = np.zeros(points.shape)
        points[:, columns] = places[node]
        normals[:, columns] = facing[node]
        return Nodes(piece, points, weights[node], normals)

    def _on_outline(self, layout: Layout, low: Floats, high: Floats, order: int, elsewhere: Floats) -> Nodes:
        """The rule on the chosen part of the outline, with its points a step inside the domain."""
        crossing = Nodes(*layout.surface_rule(low, high, order)[:4])
        behind = layout.regions(crossing.points - layout.margin * crossing.normals) >= 0
        crossing = crossing._replace(normals=np.where(behind[:, None], 1, -1) * crossing.normals)
        nodes = joined(crossing, _on_faces(layout, low, high, order))
        step = layout.margin * nodes.normals
        kept = (layout.regions(nodes.points - step) >= 0) & (layout.regions(nodes.points + step) < 0)
        points = np.tile(elsewhere, (len(kept), 1))
        normals = np.zeros(points.shape)
        points[:, layout.axes] = nodes.points
        normals[:, layout.axes] = nodes.normals
        kept &= np.any([patch.bears(points, normals) for patch in self.outline], axis=0)
        rows = np.flatnonzero(kept)[np.argsort(nodes.piece[kept], kind="stable")]
        return Nodes(nodes.piece[rows], (nodes.points - step)[rows], nodes.weights[rows], nodes.normals[rows])


def is_near(patch: Patch, pieces: Pieces) -> Bools:
    """Which pieces the patch may pass through."""
    slack = 1e-6 * (pieces.high - pieces.low)
    return np.all((pieces.low - slack <= patch.bounds.high) & (pieces.high + slack >= patch.bounds.low), axis=1)


def _on_faces(layout: Layout, low: Floats, high: Floats, order: int) -> Nodes:
    """A rule on those faces of the boxes that may lie in the outline, with normals that leave the box."""
    found = []
    for axis in range(len(layout.axes)):
        flats = layout.flats.low[layout.flats.axis == axis, axis]
        planes = np.unique([layout.low[axis], layout.high[axis], *flats])
        for side, ends in ((-1, low[:, axis]), (1, high[:, axis])):
            nearest = planes[np.searchsorted((planes[1:] + planes[:-1]) / 2, ends)]
            boxes = np.flatnonzero(np.abs(ends - nearest) <= layout.margin / 2)
            face_low, face_high = low[boxes], high[boxes]
            face_low[:, axis] = face_high[:, axis] = ends[boxes]
            rule = layout.volume_rule(face_low, face_high, order)
            normals = np.zeros(rule.points.shape)
            normals[:, axis] = side
            found.append(Nodes(boxes[rule.box], rule.points, rule.weights, normals))
    return joined(*found)


def _is_curved(test: Expr, axes: set[int]) -> bool:
    """Whether a test switches other than across one of the axes at a time, as far as an integral over them sees."""
    if shapes_in(test):
        return bool(axes_of(test) & axes)
    return any(len(axes_of(comparison) & axes) > 1 for comparison in find(Positive, test))
