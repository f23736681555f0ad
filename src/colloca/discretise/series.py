"""Readings as rows of a fit. Beyond a few thousand, neighbours share a row."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Group
from colloca.networks.trial import Field
from colloca.problem.data import Readings


@dataclass
class Series:
    """Readings as rows, with the noise that is assumed for them."""

    readings: Readings
    group: Group  # weighted by the root of each row's count of readings
    cells: Array  # the row of each reading
    sigma: float
    squares: float = 0.0  # the sum of the squared misfits, when it was last taken

    def misfits(self, field: Field) -> Array:
        """Of every reading."""
        chunks = np.array_split(self.readings.points, len(self.cells) // 50_000 + 1)
        return np.concatenate([self.group.block.values(field, chunk)[0] for chunk in chunks]) - self.readings.values

    def refresh(self, field: Field) -> None:
        """Make each row's misfit the mean of its readings', which allows for their not being at its point."""
        misfits, group = self.misfits(field), self.group
        means = np.bincount(self.cells, misfits) / np.bincount(self.cells)
        if np.isfinite(means).all():
            self.squares = float(misfits @ misfits)
            self.group = replace(group, targets=group.block.formula.values(field, group.site) - means)


def spread(readings: Readings) -> float:
    return float(readings.values.std() or np.abs(readings.values).max() or 1.0)


def cells_of(points: Array, most: int) -> tuple[Array, Array]:
    """Each point's cell, of up to `most` with equal counts, and the point nearest the middle of each cell."""
    if len(points) <= most:
        return np.arange(len(points)), np.arange(len(points))
    unit, groups = points / np.maximum(np.ptp(points, axis=0), 1e-300), [np.arange(len(points))]
    while 2 * len(groups) <= most:
        ordered = (rows[np.argsort(unit[rows, np.ptp(unit[rows], axis=0).argmax()])] for rows in groups)
        groups = [half for rows in ordered for half in np.array_split(rows, 2)]
    cells = np.empty(len(points), int)
    cells[np.concatenate(groups)] = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return cells, np.array([rows[np.abs(unit[rows] - unit[rows].mean(axis=0)).sum(axis=1).argmin()] for rows in groups])
