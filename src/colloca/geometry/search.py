"""Finding which of many axis-aligned boxes meet other boxes, or hold points, without trying every pair."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from colloca.arrays import Bools, Floats, Ints
from colloca.geometry.box import Box

_BRANCHES = 4  # children of a node of the hierarchy
_FEW_BOXES = 4  # up to this many, sorting the points costs more than it saves


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """All pairs (i, j) with 0 <= j < counts[i], in order."""
    owners = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(counts) - counts
    return owners, np.arange(len(owners)) - starts[owners]


def between(points: Floats, low: Floats, high: Floats) -> Bools:
    """Whether each point lies in its closed box. Along so short an axis, NumPy's `all` would take most of the time."""
    inside = np.ones(len(points), bool)
    for axis in range(points.shape[1]):
        inside &= (low[..., axis] <= points[:, axis]) & (points[:, axis] <= high[..., axis])
    return inside


def overlapping(low: Floats, high: Floats, box: Box, reach: float) -> Ints:
    """Which of some boxes come within `reach` of another."""
    return np.flatnonzero(between(np.clip(box.low, low, high), np.subtract(box.low, reach), np.add(box.high, reach)))


def corners_of(boxes: Iterable[Box]) -> tuple[Floats, Floats]:
    """Their low corners and their high ones."""
    low, high = zip(*((box.low, box.high) for box in boxes))
    return np.array(low), np.array(high)


def members(points: Floats, low: Floats, high: Floats) -> Iterator[tuple[int, Ints]]:
    """For each box in turn that holds any of the points, in the plane or in space: its index, and theirs."""
    if len(low) <= _FEW_BOXES:
        for box in range(len(low)):
            if len(rows := np.flatnonzero(between(points, low[box], high[box]))):
                yield box, rows
        return
    # The points are sorted into strips across one axis, and within each along another. A box tries only short runs.
    start, width = low.min(axis=0), high.max(axis=0) - low.min(axis=0)
    across, along = np.argsort((high - low).sum(axis=0) / width)[:2]
    strips = int(np.clip(len(low) * width[across] / (high - low)[:, across].sum(), 1, len(low)))

    def strip_and_share(places: Floats) -> tuple[Floats, Floats]:
        strip = np.floor((places[:, across] - start[across]) * (strips / width[across]))
        return strip, ((places[:, along] - start[along]) / (2 * width[along])).clip(-0.1, 0.6)

    points = np.ascontiguousarray(points)  # or each `take` would copy them all
    keys = np.add(*strip_and_share(points))
    order = np.argsort(keys)
    (first_strip, first_share), (last_strip, last_share) = strip_and_share(low), strip_and_share(high)
    boxes, steps = expand((last_strip - first_strip).astype(int) + 1)
    first = np.searchsorted(keys[order], first_strip[boxes] + steps + first_share[boxes], "left")
    last = np.searchsorted(keys[order], first_strip[boxes] + steps + last_share[boxes], "right")
    runs = np.flatnonzero(last > first)
    for box, own in itertools.groupby(runs.tolist(), key=boxes.item):
        rows = np.concatenate([order[first[run] : last[run]] for run in own])
        if len(rows := rows[between(points.take(rows, 0), low[box], high[box])]):
            yield box, rows


class BoxIndex:
    """A bounding volume hierarchy over boxes shaped (boxes, d), searched for a whole batch of queries at once."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self.order = _spatial_order((low + high) / 2)
        low, high = low[self.order], high[self.order]
        self.levels = [(low.T.copy(), high.T.copy())]
        while len(low) > _BRANCHES:
            starts = np.arange(0, len(low), _BRANCHES)
            low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
            self.levels.insert(0, (low.T.copy(), high.T.copy()))

    def pairs(self, low: Floats, high: Floats) -> tuple[Ints, Ints]:
        """The queries, in rising order, and the boxes that they overlap or touch."""
        rows = np.arange(len(low) if len(self.order) else 0)
        nodes = np.zeros(len(rows), int)
        for node_low, node_high in self.levels:
            count = node_low.shape[1]
            branches = min(_BRANCHES, count)
            rows = np.repeat(rows, branches)
            nodes = (_BRANCHES * nodes[:, None] + np.arange(branches)).ravel()
            meets = nodes < count
            for axis in range(low.shape[1]):
                meets &= node_low[axis].take(nodes, mode="clip") <= high[:, axis].take(rows)
                meets &= node_high[axis].take(nodes, mode="clip") >= low[:, axis].take(rows)
            rows, nodes = rows[meets], nodes[meets]
        return rows, self.order[nodes]


def _spatial_order(centres: Floats) -> Ints:
    """The order of a k-d tree's leaves: each run of 2^k is sorted along its longest side, from the largest k down."""
    order = np.arange(len(centres))
    for power in range(len(centres).bit_length() if centres.size else 0, 1, -1):
        runs = np.arange(len(centres)) >> power
        starts = np.arange(0, len(centres), 2**power)
        sides = np.maximum.reduceat(centres[order], starts) - np.minimum.reduceat(centres[order], starts)
        order = order[np.lexsort((centres[order, sides.argmax(axis=1)[runs]], runs))]
    return order
