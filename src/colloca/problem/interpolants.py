"""Definitions that are tables, as functions through their values."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from colloca.arrays import Array, Floats
from colloca.errors import InputError
from colloca.geometry.box import SLACK, Box
from colloca.language.nodes import Coordinate, Expr, Orders, raised_orders, supplied
from colloca.language.scope import Scope
from colloca.problem import scattered
from colloca.problem.files import Files
from colloca.problem.gridded import Gridded
from colloca.problem.schema import Table
from colloca.problem.tables import Columns, read_table

_SCATTERED_SLACK = 0.05  # of the domain's width: how far short of its faces scattered points may end


class Interpolant(Protocol):
    """Points, and the corners of boxes, are shaped (count, arguments)."""

    # For each argument, where the value or the slope jumps, or a steep step begins or ends.
    knots: tuple[Floats, ...]

    def has(self, orders: Orders) -> bool:
        """Whether the readings determine this derivative."""

    def __call__(self, orders: Orders, points: Floats) -> Floats:
        """A derivative's values."""

    def enclosure(self, orders: Orders, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Lower and upper bounds on a derivative within each box."""


def table_node(name: str, table: Table, scope: Scope, box: Box, files: Files) -> Expr:
    """The table as an expression of the coordinates that it has columns for."""
    coordinates = scope.coordinates

    def read(path: Path) -> Columns:
        return read_table(path, [], [name, *coordinates], {name: name} | table.columns)

    columns = files.columns(table.table, read, f"table {name}", scope.has_units)
    axes = [axis for axis, key in enumerate(coordinates) if key in columns]
    if not axes:
        raise InputError(f"the table has no coordinate. Name a column {' or '.join(coordinates)}, or use 'columns'.")
    rows = np.stack([*(columns[coordinates[axis]] for axis in axes), columns[name]], axis=1)
    rows = rows[~np.isnan(rows[:, -1])]  # a gap in a log
    if (unplaced := np.argwhere(np.isnan(rows))).size:
        row, place = unplaced[0]
        raise InputError(
            f"the row with {name} = {rows[row, -1]:g} has no {coordinates[axes[place]]}. Fill it in, or remove the row."
        )
    rows = np.unique(rows, axis=0)
    points, values = rows[:, :-1], rows[:, -1]
    if (twice := np.flatnonzero((points[1:] == points[:-1]).all(axis=1))).size:
        place = ", ".join(f"{coordinates[axis]} = {value:g}" for axis, value in zip(axes, points[twice[0]]))
        raise InputError(f'the table has two values at {place}. Keep one; for jumps, add interpolation = "previous".')
    lines = [np.unique(column) for column in points.T]
    gridded = np.prod([float(len(line)) for line in lines]) == len(points)
    for axis, line in zip(axes, lines):
        slack = box.width[axis] * (SLACK if gridded else _SCATTERED_SLACK)
        if len(line) < 2 or line[0] > box.low[axis] + slack or line[-1] < box.high[axis] - slack:
            raise InputError(
                f"the table does not cover {coordinates[axis]} from {box.low[axis]:g} to {box.high[axis]:g}. "
                "Check the units, extend the table, or narrow [domain]."
            )
    interpolant: Interpolant
    if gridded:
        interpolant = Gridded(lines, values.reshape([len(line) for line in lines]), table.interpolation)
    else:
        covered = Box(tuple(box.low[axis] for axis in axes), tuple(box.high[axis] for axis in axes))
        interpolant = scattered.interpolant(points, values, table.interpolation, covered)
    return _node_class(name, interpolant)((0,) * len(axes))(*map(Coordinate.of, axes))


def _node_class(name: str, interpolant: Interpolant) -> Any:
    """A function from derivative orders to the class of that derivative's nodes.

    Beside what every supplied function has, a class has the table's `knots`, and `enclosure(lows, highs)`, which
    takes an array for each argument and gives bounds on the node's values. On a grid, `lines` are the rows' places.
    """

    def call(orders: Orders, *columns: Array) -> Floats:
        if not interpolant.has(orders):  # refused only when it is needed, so that a stored run still opens
            raise InputError(
                f"this needs a derivative of order {sum(orders)} of the table '{name}', which its rows do not "
                "determine. Give that derivative as a table of its own, use a smoother 'interpolation', or write "
                f"{name} as a formula, with where() for its jumps."
            )
        return interpolant(orders, np.stack(columns, axis=1))

    @functools.cache
    def derivative(orders: Orders) -> Any:
        def enclosure(lows: Sequence[Array], highs: Sequence[Array]) -> tuple[Floats, Floats]:
            corners = np.array(np.broadcast_arrays(*lows, *highs), float)
            if not interpolant.has(orders):
                return np.full(corners.shape[1:], -np.inf), np.full(corners.shape[1:], np.inf)
            low, high = interpolant.enclosure(orders, *np.hsplit(corners.reshape(len(corners), -1).T, 2))
            return low.reshape(corners.shape[1:]), high.reshape(corners.shape[1:])

        def fdiff(node: Expr, argindex: int = 1) -> Expr:
            return derivative(raised_orders(orders, argindex - 1))(*node.args)

        more = {"kept": True, "knots": interpolant.knots, "enclosure": staticmethod(enclosure), "fdiff": fdiff}
        if isinstance(interpolant, Gridded):
            more["lines"] = interpolant.lines
        return supplied(name, call, orders, **more)

    return derivative
