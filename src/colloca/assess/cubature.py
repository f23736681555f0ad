"""Adaptive integration over boxes, for many rows of a result at once.

Each piece is integrated by two Gauss rules, whose difference bounds the error of the finer. A piece is cut exactly
where the integrand jumps or kinks across one axis, and halved where it hides a narrow feature or holds a large share
of the error.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.assess.pieces import Pieces, joined, picked
from colloca.assess.rules import Nodes, Region, gauss
from colloca.language.features import UNSEEN_DEPTH, Features, switch_arguments
from colloca.language.nodes import Coordinate, Expr, Held, Jet, Normal, Supplied, find, walk
from colloca.problem.problem import Problem

ORDERS = {1: (9, 14), 2: (6, 9), 3: (4, 5)}  # of the two rules, by dimension. One is odd, so a jump moves them apart
HIGH_DIMENSION_ORDERS = (3, 4)
SAFETY = 3.0  # on x^-1/2 the error falls as 1/order, so the finer rule's is about twice the difference
LEAST_WIDTH = 1e-10  # of a coordinate's magnitude. In a narrower piece, rounding shifts the outer nodes noticeably
LEAST_EXPONENT = 1e-4  # below which an integral is as good as divergent
CANCELLATION = 1e-3  # an integral below this share of its terms is made accurate relative to that share
ROUNDING = 1e-14  # of a sum of terms, relative to their sizes
POINT_BUDGET = 500_000  # beyond the first pass, with POINTS_A_ROW more for each row
POINTS_A_ROW = 3000
MOST_GENERATIONS = 120
MARKED_SHARE = 0.05  # a piece is halved if its error is this share of the largest in its row
SECTIONS = 32  # in each round of the search for a switch
SEARCH_ROUNDS = 4  # these bracket it to 1e-6 of the piece, and linear interpolation squares that
MOST_CROSSINGS = 6  # of those sections, beyond which an unknown's are left to halving
NOISE = 1e-6  # of an unknown's size in a piece
ON_FACE = 1e-9  # of a piece's width: a switch this near to a face is on it
CORNER_INSET = 1e-3  # where an unknown equals a threshold on a whole face, its noise there must not count as a switch
BATCH = 200_000  # nodes at a time


class Measured(NamedTuple):
    """An expression's value at some points, with what is known of its accuracy. Each is shaped (points,)."""

    value: Floats
    error: Floats  # of quadrature and searches
    size: Floats  # the sum of its terms' magnitudes
    change: Floats  # from the field to a reference solution
    spread: Floats  # what that change might be, were nothing to cancel by chance


Measure = Callable[[Expr, Floats, Floats], Measured]  # from an expression, points and their normals


class _Sums(NamedTuple):
    """What is known of each piece."""

    integrals: Floats  # (pieces, 5): of each part of `Measured`
    raw: Floats  # the finer rule less the coarser
    difference: Floats  # the error that is charged for it
    hidden: Bools  # (pieces, coordinates): the axes along which a feature is still unseen
    rough: Bools  # (pieces, coordinates): the axes along which the error lies


@dataclasses.dataclass(frozen=True)
class Integrand:
    problem: Problem
    expression: Expr
    region: Region
    measure: Measure
    plain: Measure  # the same without a reference, where only values are needed
    normals: Floats  # of each row, for an integral that stands inside one over an outline
    unseen_depth: float = UNSEEN_DEPTH

    def integral(self, pieces: Pieces, tol: float) -> Measured:
        """For each row, over its pieces, to the relative tolerance `tol` if the budget allows."""
        rows = len(self.normals)
        pieces, sums = self._adapted(self.region.touched(pieces), tol)
        found = Measured(*(_totals(pieces.row, each, rows) for each in sums.integrals.T))
        unseen = np.where(sums.hidden.any(axis=1), sums.integrals[:, 2], 0.0)
        return found._replace(error=found.error + self._errors(pieces, sums) + _totals(pieces.row, unseen, rows))

    @property
    def has_features(self) -> bool:
        return bool(self._features)

    @property
    def follows_unknowns(self) -> bool:
        """Whether the nodes are placed by features in the unknowns, which another solution has at other places."""
        return any(isinstance(leaf, Jet) for leaf in self._features.leaves)

    def revealed(self, pieces: Pieces) -> Pieces:
        """The pieces, cut and halved until the finer rule's nodes see every feature."""
        return self._adapted(pieces, np.inf)[0] if self._features or self._switches else pieces

    def _adapted(self, pieces: Pieces, tol: float) -> tuple[Pieces, _Sums]:
        pieces = self._cut_at_switches(pieces)
        sums = self._sums(pieces)
        points_a_piece = sum(order**self.region.dimension for order in self._orders)
        budget = len(pieces.row) + (POINT_BUDGET + POINTS_A_ROW * len(self.normals)) // points_a_piece
        for _ in range(MOST_GENERATIONS):
            along = (sums.hidden | (sums.rough & self._marked(pieces, sums, tol)[:, None])) & _divisible(pieces)
            split = along.any(axis=1)
            budget -= np.sum(2 ** along[split].sum(axis=1))
            if not split.any() or budget < 0:
                break
            pieces, sums = self._split(pieces, sums, along)
        return pieces, sums

    def _split(self, pieces: Pieces, sums: _Sums, along: Bools) -> tuple[Pieces, _Sums]:
        """A piece is kept whole, for good, if a node of its parts would land on a singular point."""
        parents = np.flatnonzero(along.any(axis=1))
        children = self._cut_at_switches(picked(pieces, parents)._replace(row=parents).halved(along[parents]))
        parent = children.row
        children = children._replace(row=pieces.row[parent])
        own = self._sums(children)
        if self.region.dimension == 1:
            own = own._replace(difference=own.difference * _singular_factor(own.raw / sums.raw[parent]))
        is_singular = np.isin(np.arange(len(along)), parent[~np.isfinite(own.raw)])
        sums = sums._replace(rough=sums.rough & ~is_singular[:, None], hidden=sums.hidden & ~is_singular[:, None])
        kept = ~along.any(axis=1) | is_singular
        born = ~is_singular[parent]
        return joined(picked(pieces, kept), picked(children, born)), joined(picked(sums, kept), picked(own, born))

    def _errors(self, pieces: Pieces, sums: _Sums) -> Floats:
        """Of each row. Along a jump in an unknown, many pieces err either way, and add as random numbers do."""
        total = functools.partial(_totals, pieces.row, count=len(self.normals))
        if self.region.dimension == 1 or not find(Jet, *switch_arguments(walk(self.expression))):
            return total(sums.difference)
        at_random = SAFETY * np.abs(total(sums.raw)) + np.sqrt(total(sums.difference**2))
        return np.minimum(total(sums.difference), at_random)

    def _marked(self, pieces: Pieces, sums: _Sums, tol: float) -> Bools:
        """The pieces with the largest errors, in the rows that miss the tolerance."""
        total = functools.partial(_totals, pieces.row, count=len(self.normals))
        size = total(sums.integrals[:, 2])
        allowed = tol * np.maximum(np.abs(total(sums.integrals[:, 0])), CANCELLATION * size) + ROUNDING * size
        largest = np.zeros(len(allowed))
        np.fmax.at(largest, pieces.row, sums.difference)
        threshold = np.where(self._errors(pieces, sums) > allowed, MARKED_SHARE * largest, np.inf)
        return sums.difference > threshold[pieces.row]

    @property
    def _orders(self) -> tuple[int, int]:
        return ORDERS.get(self.region.dimension, HIGH_DIMENSION_ORDERS)

    def _sums(self, pieces: Pieces) -> _Sums:
        step = max(1, BATCH // self._orders[1] ** self.region.dimension)
        batches = [self._batch(picked(pieces, slice(start, start + step))) for start in range(0, len(pieces.row), step)]
        return joined(*batches)

    def _batch(self, pieces: Pieces) -> _Sums:
        count = len(pieces.row)
        coarse, fine = self.region.pair(pieces, *self._orders)
        at_coarse = self.plain(self.expression, coarse.points, self._normals(pieces, coarse))
        at_fine = self.measure(self.expression, fine.points, self._normals(pieces, fine))
        integrals = np.stack([_totals(fine.piece, fine.weights * each, count) for each in at_fine], axis=1)
        raw = integrals[:, 0] - _totals(coarse.piece, coarse.weights * at_coarse.value, count)
        return _Sums(
            integrals, raw, SAFETY * np.abs(raw), self._hidden(pieces, fine), self._rough_axes(pieces, at_fine.value)
        )

    def _normals(self, pieces: Pieces, nodes: Nodes) -> Floats:
        return nodes.normals if self.region.outline else self.normals[pieces.row[nodes.piece]]

    def _rough_axes(self, pieces: Pieces, values: Floats) -> Bools:
        """Those along which the integrand's last two Legendre coefficients are near their largest."""
        rough = np.zeros(pieces.low.shape, bool)
        axes = self.region.axes
        if self.region.layout or len(axes) == 1:
            rough[:, axes] = True
            return rough
        order = self._orders[1]
        shares, weights = gauss(order)
        last_two = weights[:, None] * np.polynomial.legendre.legvander(2 * shares - 1, order - 1)[:, -2:]
        grid = values.reshape(-1, *[order] * len(axes))
        tails = [
            np.abs(np.moveaxis(grid, 1 + place, -1) @ last_two).reshape(len(grid), -1) for place in range(len(axes))
        ]
        sizes = np.sum(tails, axis=2).T
        rough[:, axes] = sizes >= MARKED_SHARE * sizes.max(axis=1, keepdims=True)
        return rough

    @functools.cached_property
    def _parts(self) -> list[Expr]:
        """The integrand, and whatever its held values and inner integrals have that varies only with the outer axes."""
        parts = [self.expression]
        for held in find(Held, self.expression):
            inner_axes = {axis for node in find(Held, held) for axis in node.axes}
            for node in walk(held.args[0]):
                if all(type(leaf) is Coordinate and leaf.axis not in inner_axes for leaf in node.free_symbols):
                    parts.append(node)
        return parts

    @functools.cached_property
    def _features(self) -> Features:
        """A layout has already followed the jumps that depend only on its coordinates."""
        followed = self.region.layout.tests if self.region.layout else ()
        return Features(self._parts, followed, self.unseen_depth)

    def _hidden(self, pieces: Pieces, nodes: Nodes) -> Bools:
        hidden = np.zeros(pieces.low.shape, bool)
        counts = np.bincount(nodes.piece, minlength=len(pieces.row))
        filled = np.flatnonzero(counts)
        if not self._features or not len(filled):
            return hidden
        # The same number of nodes from each piece, evenly chosen.
        per_piece = min(counts.max(), 2 * self._orders[1] ** self.region.dimension)
        chosen = (np.cumsum(counts) - counts)[filled, None] + np.arange(per_piece) * counts[filled, None] // per_piece
        points = nodes.points[chosen]
        boxes = picked(pieces, filled)
        low, high, samples = {}, {}, {}
        for leaf in self._features.leaves:
            samples[leaf] = self._values(leaf, points)
            if isinstance(leaf, Jet):
                low[leaf], high[leaf] = self._range(leaf, boxes, samples[leaf])
            else:
                low[leaf], high[leaf] = boxes.low[:, leaf.axis], boxes.high[:, leaf.axis]
        for leaf, flags in self._features.hidden_in(low, high, samples).items():
            axes = (
                self._steepest(samples[leaf], points)
                if isinstance(leaf, Jet)
                else np.arange(points.shape[2]) == leaf.axis
            )
            hidden[filled] |= flags[:, None] & axes
        return hidden & _divisible(pieces)

    def _range(self, jet: Jet, pieces: Pieces, samples: Floats) -> tuple[Floats, Floats]:
        """Its bounds in each piece, from the samples and the corners. An extreme between samples adds a margin."""
        least, greatest = samples.min(axis=1), samples.max(axis=1)
        if self.region.outline:
            return least, greatest
        inset = CORNER_INSET if len(self.region.axes) > 1 else 10 * NOISE
        shares = np.zeros((2 ** len(self.region.axes), pieces.low.shape[1]))
        shares[:, self.region.axes] = list(itertools.product((inset, 1 - inset), repeat=len(self.region.axes)))
        corners = pieces.low[:, None] + shares * (pieces.high - pieces.low)[:, None]
        inside = self.problem.domain.contains(corners.reshape(-1, shares.shape[1])).reshape(corners.shape[:2])
        values = np.where(inside, self._values(jet, corners), np.nan)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        margin = 0.1  # a parabola's peak lies under a tenth of its fall above the nearest of five Gauss nodes
        return np.fmin(low, least - margin * np.fmax(low - least, 0)), np.fmax(
            high, greatest + margin * np.fmax(greatest - high, 0)
        )

    def _steepest(self, samples: Floats, points: Floats) -> Bools:
        """The axes along which some samples in each piece change most, or all if they have no trend."""
        offsets = points - points.mean(axis=1, keepdims=True)
        deviations = samples - samples.mean(axis=1, keepdims=True)
        covariance = np.abs(np.einsum("psa,ps->pa", offsets, deviations))
        correlation = np.nan_to_num(
            covariance / np.linalg.norm(offsets, axis=1) / np.linalg.norm(deviations, axis=1)[:, None]
        )
        has_trend = np.sum(correlation**2, axis=1, keepdims=True) > 1 - MARKED_SHARE**2
        return np.where(has_trend, correlation >= MARKED_SHARE, True)

    def _values(self, expression: Expr, points: Floats) -> Floats:
        """At points of any shape."""
        flat = points.reshape(-1, points.shape[-1])
        return self.plain(expression, flat, np.zeros(flat.shape)).value.reshape(points.shape[:-1])

    @functools.cached_property
    def _switches(self) -> list[tuple[int, Callable[[Pieces], Floats]]]:
        """For each kind of jump or kink across a single axis: the axis, and what finds one in each piece, or NaN."""
        materials = self.problem.division.regions.tests if self.problem.division else ()
        nodes = list(walk(*self._parts, *materials, stop=Held))
        found: list[tuple[int, Callable[[Pieces], Floats]]] = []
        for argument in switch_arguments(nodes):
            axes = self.problem.scope.free_axes(argument) & set(self.region.axes)
            if len(axes) == 1 and not find(Normal, argument) and not hasattr(argument, "shape"):
                found.append((min(axes), functools.partial(self._root, argument, min(axes))))
        for table in (node for node in nodes if isinstance(node, Supplied)):
            for argument, knots in zip(table.args, getattr(table, "knots", ())):
                if isinstance(argument, Coordinate) and argument.axis in self.region.axes and len(table.args) == 1:
                    found.append((argument.axis, functools.partial(_middle_knot, knots, argument.axis)))
        return found

    def _cut_at_switches(self, pieces: Pieces) -> Pieces:
        for axis, search in self._switches:
            done: list[Pieces] = []
            while len(pieces.row) and len(done) < MOST_GENERATIONS:
                places = search(pieces)
                found = (places > pieces.low[:, axis]) & (places < pieces.high[:, axis]) & _divisible(pieces)[:, axis]
                if len(pieces.row) > POINT_BUDGET // SECTIONS:  # an argument that is only noise switches everywhere
                    break
                done.append(picked(pieces, ~found))
                pieces = picked(pieces, found).cut(axis, found[found], places[found])
            pieces = joined(*done, pieces)
        return pieces

    def _root(self, argument: Expr, axis: int, pieces: Pieces) -> Floats:
        """A place in each piece where the argument changes sign, the middle one if there are several."""
        roots = np.full(len(pieces.row), np.nan)
        rows = np.arange(len(pieces.row))
        inset = ON_FACE * (pieces.high - pieces.low)[:, axis] + ROUNDING * np.abs(pieces.high[:, axis])
        start, end = pieces.low[:, axis] + inset, pieces.high[:, axis] - inset
        for search_round in range(SEARCH_ROUNDS):
            line = np.repeat((pieces.low + pieces.high)[rows, None] / 2, SECTIONS + 1, axis=1)
            line[:, :, axis] = np.linspace(start, end, SECTIONS + 1, axis=1)
            values = self._values(argument, line)
            changes = np.cumsum((values[:, 1:] > 0) != (values[:, :-1] > 0), axis=1)
            is_clear = np.ones(len(rows), bool)
            if search_round == 0 and find(Jet, argument):  # an unknown that stays near a threshold crosses it as noise
                lesser_side = np.minimum(values.max(axis=1), -values.min(axis=1))
                is_clear = (changes[:, -1] <= MOST_CROSSINGS) & (lesser_side > NOISE * np.abs(values).max(axis=1))
            crossed = np.flatnonzero((changes[:, -1] > 0) & is_clear)
            if not len(crossed):
                return roots
            section = np.argmax(2 * changes >= changes[:, -1:], axis=1)[crossed]
            start, end = line[crossed, section, axis], line[crossed, section + 1, axis]
            before, after = values[crossed, section], values[crossed, section + 1]
            rows = rows[crossed]
        roots[rows] = start + (end - start) * np.nan_to_num(before / (before - after), nan=0.5)
        return roots


def _singular_factor(ratios: Floats) -> Floats:
    """How much more error a piece has at an end where the integrand goes as x^(α - 1), if α is below 1/2.

    Halving multiplies the difference of the rules by 2^-α, and the finer rule's error is that difference over about α.
    """
    alpha = np.abs(np.log2(np.abs(ratios)))
    return np.where(alpha < 0.5, 0.5 / np.maximum(alpha, LEAST_EXPONENT), 1.0)


def _totals(groups: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(float)


def _middle_knot(knots: Floats, axis: int, pieces: Pieces) -> Floats:
    first = np.searchsorted(knots, pieces.low[:, axis], "right")
    after = np.searchsorted(knots, pieces.high[:, axis], "left")
    return np.where(after > first, knots.take((first + after) // 2, mode="clip"), np.nan)


def _divisible(pieces: Pieces) -> Bools:
    """The axes along which a piece can be halved."""
    return pieces.high - pieces.low > LEAST_WIDTH * np.abs(pieces.high)
