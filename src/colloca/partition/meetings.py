"""Points that lie on two or three sheets at once, or at which a sheet or an edge turns back, by Newton's method."""

import itertools
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.search import between
from colloca.geometry.surfaces import unit
from colloca.partition.arrangement import Arrangement
from colloca.partition.roots import newton

_SEEDS = np.array([0.52, 0.13, 0.89])  # starts along each axis of a box, set off from its planes of symmetry
_STRAIGHT = 0.9  # the cosine between two normals of a sheet, above which it counts as flat between them
_TRANSVERSAL = 0.7  # the cosine between two sheets' normals, below which nearly flat ones meet only once
_TOUCHING = 1 - 1e-7  # the cosine between the normals at a double root, which is found to only four digits


@dataclass(frozen=True, eq=False)
class Meetings:
    """A group is a row of one, two or three sheets. Each comes with a box to search, which may be flat."""

    sheets: Arrangement
    width: Floats  # of the whole domain, as the unit of each coordinate

    def shared_bounds(self, groups: Ints) -> tuple[Floats, Floats]:
        table = self.sheets
        return table.low[groups].max(axis=1) - table.tolerance, table.high[groups].min(axis=1) + table.tolerance

    def crossing(self, pairs: Ints) -> Bools:
        """Which pairs of sheets may cross in an edge: those that do so within about their shared bounds."""
        table = self.sheets
        flat = ~table.curved[pairs].any(axis=1)
        found = np.ones(len(pairs), bool)
        found[flat] = np.abs(np.vecdot(*table.linear[pairs[flat].T])) < 1 - 1e-14
        # An edge on a quadric may be long, and missed by every start. One on a small tile is not.
        tiled = np.flatnonzero((pairs >= table.algebraic).any(axis=1))
        found[tiled] = False
        low, high = self.shared_bounds(pairs[tiled])
        rows, points = self.points(pairs[tiled], low, high, tuple(range(table.dimension)), turning=False)
        reach = ((high - low) / self.width).max(axis=1, keepdims=True, initial=0) * self.width / 4
        found[tiled[rows[between(points, (low - reach)[rows], (high + reach)[rows])]]] = True
        return found

    def in_rectangles(self, pairs: Ints, low: Floats, high: Floats, axes: tuple[int, ...]) -> tuple[Ints, Floats]:
        """Like `points` for pairs of sheets in boxes with two `axes`, but in closed form where there is one.

        If the quadratic parts in that plane are proportional, as for two circles or a line and a conic, then some
        f - λg is linear. It vanishes on a line through the points, which is crossed with g.
        """
        table, columns = self.sheets, list(axes)
        plain = np.flatnonzero((pairs < table.algebraic).all(axis=1))
        parts = table.quadratic[pairs[plain]][:, :, columns][:, :, :, columns].reshape(len(plain), 2, 4)
        sizes = np.vecdot(parts, parts)
        order = np.argsort(sizes, axis=1)
        f, g = np.take_along_axis(pairs[plain], order, axis=1).T
        lesser, greater = np.take_along_axis(parts, order[:, :, None], axis=1).swapaxes(0, 1)
        ratios = np.vecdot(lesser, greater) / np.maximum(sizes.max(axis=1), 1e-300)
        simple = np.abs(lesser - ratios[:, None] * greater).max(axis=1) <= 1e-13 * np.abs(lesser).max(axis=1)
        rest = np.setdiff1d(np.arange(len(pairs)), plain[simple], assume_unique=True)
        rest_rows, rest_points = self.points(pairs[rest], low[rest], high[rest], axes)

        plain, f, g, ratios = plain[simple], f[simple], g[simple], ratios[simple]
        origins = np.mean(self.shared_bounds(pairs[plain]), axis=0).clip(low[plain], high[plain])
        (f_values, f_gradients), (g_values, g_gradients) = table.field(f, origins), table.field(g, origins)
        values, across = f_values - ratios * g_values, (f_gradients - ratios[:, None] * g_gradients)[:, columns]
        squares = np.vecdot(across, across)
        lined = np.flatnonzero(squares > 1e-20 * np.vecdot(f_gradients, f_gradients))
        origins, steps = origins[lined], np.zeros((len(lined), table.dimension))
        origins[:, columns] -= (values[lined] / squares[lined])[:, None] * across[lined]
        steps[:, columns] = unit(across[lined, ::-1] * [1, -1])
        rows, shares = table.line_roots(g[lined], origins, steps)
        rows, points = plain[lined[rows]], origins[rows] + shares[:, None] * steps[rows]
        real = self._real(pairs[rows], points)
        return np.concatenate([rows[real], rest[rest_rows]]), np.vstack([points[real], rest_points])

    def points(
        self, groups: Ints, low: Floats, high: Floats, axes: tuple[int, ...], turning: bool = True
    ) -> tuple[Ints, Floats]:
        """The points, in or near each box, that lie on all the sheets of its group: their rows, and the points.

        Where the sheets are fewer than the `axes` along which the boxes extend, these are the points at which the
        first of those coordinates is stationary or, without `turning`, just some.
        """
        if not len(groups):
            return np.zeros(0, int), np.zeros((0, low.shape[1]))
        table, columns = self.sheets, list(axes)
        shared_low, shared_high = self.shared_bounds(groups)
        owners, starts = self._starts(groups, shared_low.clip(low, high), shared_high.clip(low, high), columns)
        sizes = ((shared_high - shared_low) / self.width).max(axis=1).clip(1e-6, 1)
        scales = sizes[owners, None] * self.width
        sheets = groups[owners].T
        units = [np.linalg.norm(table.field(each, starts)[1] * scales, axis=1) + 1e-300 for each in sheets]

        def residuals(rows: Ints, points: Floats) -> Floats:
            values, slopes = [], []
            for each, size in zip(sheets, units):
                value, gradient = table.field(each[rows], points)
                values.append(value / size[rows])
                slopes.append((gradient * scales[rows])[:, columns[1:]].T / size[rows])
            if turning and len(values) == 1:  # the normal lies along the first axis
                values.extend(slopes[0])
            elif turning and len(values) < len(axes):  # the cross product of the normals has no part along it
                values.append(slopes[0][0] * slopes[1][1] - slopes[0][1] * slopes[1][0])
            return np.stack(values, axis=1)

        with np.errstate(all="ignore"):
            rows, points = newton(residuals, starts, axes, scales)
        rows = owners[rows]
        kept = np.flatnonzero(self._real(groups[rows], points) if turning else self._transversal(groups[rows], points))
        rounded = np.column_stack([rows[kept], np.round(points[kept] / self.width, 9)])
        distinct = kept[np.unique(rounded, axis=0, return_index=True)[1]]
        return rows[distinct], points[distinct]

    def _starts(self, groups: Ints, low: Floats, high: Floats, columns: list[int]) -> tuple[Ints, Floats]:
        """Rows and points to start from: the middle of each box, and a grid where there may be several roots."""
        shares = np.zeros((len(_SEEDS) ** len(columns), low.shape[1]))
        shares[:, columns] = _SEEDS[np.indices((len(_SEEDS),) * len(columns)).reshape(len(columns), -1).T]
        seeds = low[:, None] + shares * (high - low)[:, None]
        possible = np.logical_and.reduce([self.sheets.may_vanish(each, low, high) for each in groups.T])
        curved = np.flatnonzero(possible & self.sheets.curved[groups].any(axis=1))
        slack = 4 * self.sheets.tolerance
        several, absent, normals = np.zeros(len(curved), bool), np.zeros(len(curved), bool), []
        for each in groups[curved].T:
            values, gradients = self.sheets.field(np.repeat(each, len(shares)), seeds[curved].reshape(-1, low.shape[1]))
            values, gradients = values.reshape(-1, len(shares)), gradients.reshape(-1, *shares.shape)
            normals.append(unit((gradients * self.width)[:, :, columns]))
            straight = (np.vecdot(normals[-1], normals[-1][:, :1]) > _STRAIGHT).all(axis=1)
            several |= ~straight
            # Twice what its tangent plane at the middle allows for.
            absent |= straight & (
                np.abs(values[:, 0]) > np.vecdot(np.abs(gradients[:, 0]), (high - low + slack)[curved])
            )
        for one, other in itertools.combinations(normals, 2):
            several |= np.abs(np.vecdot(one, other)).max(axis=1) > _TRANSVERSAL
        if len(normals) > 1:  # an edge may turn fast where the sheets do not, and on quadrics a grid costs little
            several |= (groups[curved] < self.sheets.algebraic).all(axis=1)
        needed = np.zeros(seeds.shape[:2], bool)
        needed[:, 0] = possible
        needed[curved[several]] = True
        needed[curved[absent]] = False
        return np.nonzero(needed)[0], seeds[needed]

    def _transversal(self, groups: Ints, points: Floats) -> Bools:
        """Sheets that only touch, as at the end of a fillet, have no edge. Where one of them ends, a third crosses."""
        normals = [unit(self.sheets.field(each, points)[1] * self.width) for each in groups.T]
        crossing = np.ones(len(points), bool)
        for one, other in itertools.combinations(normals, 2):
            crossing &= np.abs(np.vecdot(one, other)) < _TOUCHING
        return crossing

    def _real(self, groups: Ints, points: Floats) -> Bools:
        """Which points of the whole zero sets are true meetings. One beyond a facet's sides is none."""
        real = self._transversal(groups, points)
        for each in groups.T:
            real &= (each >= self.sheets.facets) | self.sheets.covers(each, points)
        return real
