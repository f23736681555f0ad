"""Where an expression is greatest: a scan of every cell and of the boundary, then a search from the best points."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from colloca.arrays import Floats, Ints
from colloca.assess.cubature import HIGH_DIMENSION_ORDERS, ORDERS, Integrand
from colloca.assess.pieces import Cells, Pieces, joined, picked
from colloca.assess.rules import Region, is_near, patches_of
from colloca.problem.division import switch_surfaces
from colloca.problem.patches import Bounding, Patch
from colloca.problem.problem import Problem

SCAN_POINTS = 30_000  # shared among the pieces
POINTS_A_SIDE = (3, 24)  # the least and the most in one piece
RANDOM_POINTS = 400  # on each patch, and ten times as many where there are too many axes for a grid
MOST_GRID_AXES = 4
STARTS = 12  # of the local search, each from another piece
RIVAL_SHARE = 0.03  # of the highest scanned point: others this near to it are started from too, as crests of a wave
MOST_STARTS = {1: 1000, 2: 100, 3: 40}  # by the number of axes
UNSEEN_DEPTH = 0.1  # a narrow peak is revealed until a node has nine tenths of its height
TRIALS = 16  # random steps in each round, beside those along the axes
SHRINK = 0.3  # of the step, after a round whose best point lay within it
MOST_ROUNDS = 80
LAST_ROUNDS = 5  # whose gain stands for what is left to gain
LEAST_STEP = 1e-9  # of the piece that a search starts in

Height = Callable[[Floats, Floats], Floats]  # from points and their normals


class Peak(NamedTuple):
    point: Floats
    normal: Floats
    error: float  # how much higher the expression may go


class _Track(NamedTuple):
    """What a search keeps to. It looks a step along the normal, since a field has values only to one side."""

    patch: Patch
    step: float = 0.0


class _Walkers(NamedTuple):
    points: Floats
    normals: Floats
    heights: Floats
    track: Ints  # that each keeps to
    reach: Floats  # the longest step along each axis


def highest(integrand: Integrand, sign: int, pieces: Pieces, cells: Cells, part: str | None, tol: float) -> Peak:
    """Of sign times an expression: over the pieces, which make up the domain, or over a part of its boundary."""
    problem, region = integrand.problem, integrand.region

    def height(points: Floats, normals: Floats) -> Floats:
        return sign * integrand.measure(integrand.expression, points, normals).value

    tracks = _tracks(problem, region, part)
    search = _Search(problem, height, tracks, list(region.axes), pieces.low[0], np.random.default_rng(0))
    if problem.scope.vector:
        return search.climbed(search.starts(pieces, region), tol)
    pieces = dataclasses.replace(integrand, measure=integrand.plain, unseen_depth=UNSEEN_DEPTH).revealed(pieces)
    walkers = search.starts(pieces, region)
    if integrand.has_features:
        walkers = joined(walkers, search.on_features(pieces, region))
    walkers = walkers._replace(reach=np.minimum(walkers.reach, cells.widths(walkers.points)))
    return search.climbed(walkers, tol)


def _tracks(problem: Problem, region: Region, part: str | None) -> list[_Track]:
    """A search in the open stalls against a curved wall or jump, so each of those has a search of its own."""
    domain = problem.domain
    patches = patches_of(problem, part) if part else (domain.interior, *domain.rims)
    tracks = [
        _Track(patch, -4 * patch.outline.shape.margin if isinstance(patch, Bounding) else 0.0) for patch in patches
    ]
    if region.layout and not part:
        for patch, _, step in switch_surfaces(region.layout.tests, domain, set()):
            tracks += [_Track(patch, side * max(step, region.layout.margin)) for side in (-1, 1) if patch.share]
    return tracks


class _Search(NamedTuple):
    problem: Problem
    height: Height
    tracks: Sequence[_Track]
    axes: list[int]  # that are searched
    fixed: Floats  # a point that gives the other coordinates
    rng: np.random.Generator

    def starts(self, pieces: Pieces, region: Region) -> _Walkers:
        """The highest points of the scan, at most one from each piece on each patch."""
        grid, owner, per_side = self._grid(pieces, region)
        spacing = 2 * (pieces.high - pieces.low) / per_side
        most = MOST_STARTS.get(len(self.axes), STARTS)
        found = []
        for place, (patch, _) in enumerate(self.tracks):
            near = is_near(patch, pieces)[owner]
            drawn = patch.sample(RANDOM_POINTS * (1 if len(grid) else 10), self.rng, 0.3)
            reach = np.vstack([spacing[owner[near]], np.tile(self.problem.box.width / 8, (len(drawn), 1))])
            groups = np.concatenate([owner[near], -1 - np.arange(len(drawn)) % 2])
            walkers = self._measured(np.vstack([grid[near], drawn]), np.full(len(reach), place), reach)
            found.append(picked(_best_of_each(walkers, groups), slice(most)))
        walkers = joined(*found)
        walkers = picked(walkers, np.argsort(-walkers.heights)[:most])
        is_rival = walkers.heights >= walkers.heights[0] - RIVAL_SHARE * abs(walkers.heights[0])
        return picked(walkers, is_rival | (np.arange(len(is_rival)) < STARTS))

    def on_features(self, pieces: Pieces, region: Region) -> _Walkers:
        """The highest of the nodes that revealed the features, at most one from each of the smallest pieces."""
        order = ORDERS.get(len(self.axes), HIGH_DIMENSION_ORDERS)[1]
        widths = pieces.high - pieces.low
        smallest = np.argsort(widths[:, self.axes].prod(axis=1))[: 3 * SCAN_POINTS // order ** len(self.axes)]
        nodes = region.nodes(picked(pieces, smallest), order)
        reach = 2 * widths[smallest][nodes.piece] / order
        walkers = _best_of_each(self._measured(nodes.points, np.zeros(len(reach), int), reach), nodes.piece)
        return picked(walkers, slice(MOST_STARTS.get(len(self.axes), STARTS)))

    def _grid(self, pieces: Pieces, region: Region) -> tuple[Floats, Ints, int]:
        """Chebyshev points in each piece, from just inside one face to just inside the other, and their pieces."""
        count, width = len(pieces.row), pieces.high - pieces.low
        if len(self.axes) > MOST_GRID_AXES:
            return pieces.low[:0], np.zeros(0, int), 1
        per_side = int(np.clip((SCAN_POINTS / count) ** (1 / len(self.axes)), *POINTS_A_SIDE))
        line = np.sin(np.linspace(0, np.pi / 2, per_side)).clip(LEAST_STEP**0.5, 1 - LEAST_STEP) ** 2
        shares = np.zeros((per_side ** len(self.axes), width.shape[1]))
        shares[:, self.axes] = list(itertools.product(line, repeat=len(self.axes)))
        points = (pieces.low[:, None] + shares * width[:, None]).reshape(-1, width.shape[1])
        owner = np.repeat(np.arange(count), len(shares))
        if region.layout:  # a small inclusion or a thin rib can lie between the points of a grid
            nodes = region.nodes(pieces, 2)
            points, owner = np.vstack([points, nodes.points]), np.concatenate([owner, nodes.piece])
        return points, owner, per_side

    def _measured(self, points: Floats, track: Ints, reach: Floats) -> _Walkers:
        """The points moved onto their patches, with their heights. Those that do not get there have -inf."""
        moved = np.tile(self.fixed, (len(points), 1))
        moved[:, self.axes] = points[:, self.axes]
        normals = np.zeros(moved.shape)
        arrived = np.zeros(len(moved), bool)
        for place in np.unique(track):
            own, step = self.tracks[place]
            rows = np.flatnonzero(track == place)
            moved[rows] = own.projected(moved[rows])
            rows = rows[own.holds(moved[rows])]
            if own.oriented and len(rows):
                normals[rows] = own.normals(moved[rows])
            if step:
                moved[rows] += step * normals[rows]
                rows = rows[self.problem.domain.contains(moved[rows])]
            arrived[rows] = True
        heights = np.full(len(moved), -np.inf)
        heights[arrived] = self.height(moved[arrived], normals[arrived])
        return _Walkers(moved, normals, np.where(np.isnan(heights), -np.inf, heights), track, reach)

    def climbed(self, walkers: _Walkers, tol: float) -> Peak:
        """A pattern search. It ends when the best walker's neighbours are level with it, and no other can catch up."""
        first_reach = walkers.reach
        along_axes = np.eye(len(self.fixed))[self.axes]
        falls = np.zeros(len(walkers.heights))
        tops = [walkers.heights.max()]
        for _ in range(MOST_ROUNDS):
            steps = self.rng.uniform(-1, 1, (TRIALS, len(self.axes))) @ along_axes
            steps = np.vstack([steps, along_axes, along_axes * SHRINK])
            steps = np.vstack([0 * steps[:1], steps, -steps])
            count = len(walkers.heights)
            points = (walkers.points[:, None] + steps * walkers.reach[:, None]).reshape(-1, len(self.fixed))
            repeated = picked(walkers, np.repeat(np.arange(count), len(steps)))
            tried = self._measured(points, repeated.track, repeated.reach)
            heights = tried.heights.reshape(count, -1)
            chosen = heights.argmax(axis=1)
            moved = picked(tried, np.arange(count) * len(steps) + chosen)
            # A smooth or a kinked peak is no further above the best point than that is above its typical neighbour.
            falls = np.median(np.nan_to_num(moved.heights[:, None] - heights, posinf=0), axis=1)
            falls = np.maximum(falls, np.nan_to_num(moved.heights - walkers.heights))
            went_far = (np.abs(moved.points - walkers.points) > 0.9 * walkers.reach).any(axis=1)
            went_far &= moved.heights > walkers.heights
            walkers = moved._replace(reach=moved.reach * np.where(went_far, 1.0, SHRINK)[:, None])
            top = walkers.heights.max()
            tops.append(top)
            contending = ~(walkers.heights + 4 * falls < top)
            walkers, falls, first_reach = picked(walkers, contending), falls[contending], first_reach[contending]
            shrunk = (walkers.reach[:, self.axes] / first_reach[:, self.axes]).max(axis=1)
            settled = (falls <= tol * abs(top)) & (shrunk < tol) | (shrunk < LEAST_STEP)
            if settled.all():
                break
        best = walkers.heights.argmax()
        error = falls[best]
        if shrunk[best] < LEAST_STEP:  # beside a jump the neighbours stay low; at a pole the top keeps rising
            error = min(error, top - tops[-min(LAST_ROUNDS, len(tops))])
        return Peak(walkers.points[best], walkers.normals[best], float(error))


def _best_of_each(walkers: _Walkers, groups: Ints) -> _Walkers:
    """The highest of each group, the highest of all first."""
    order = np.argsort(-walkers.heights)
    return picked(walkers, order[np.sort(np.unique(groups[order], return_index=True)[1])])
