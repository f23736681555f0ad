"""Definitions that are tables, as smooth functions through their values."""

from pathlib import Path
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.errors import InputError
from colloca.geometry.box import SLACK, Box
from colloca.language.nodes import Coordinate, Expr, Orders, supplied
from colloca.problem.files import Files
from colloca.problem.schema import Table
from colloca.problem.tables import read_columns

_SCATTERED = 3000  # points, beyond which a dense solve for the interpolant is slow


def table_node(name: str, table: Table, coordinates: tuple[str, ...], box: Box, files: Files) -> Expr:
    """A cubic spline on a line or a full grid, and a polyharmonic one through scattered points."""

    def read(path: Path) -> dict[str, Array]:
        return read_columns(path, [], [name, *coordinates], {name: name} | table.columns)

    columns = files.arrays(table.table, read, f"table {name}")
    axes = [axis for axis, key in enumerate(coordinates) if key in columns]
    if not axes:
        raise InputError(f"the table has no coordinate. Name a column {' or '.join(coordinates)}, or use 'columns'.")
    rows = np.stack([*(columns[coordinates[axis]] for axis in axes), columns[name]], axis=1)
    rows = np.unique(rows[~np.isnan(rows).any(axis=1)], axis=0)
    points, values = rows[:, :-1], rows[:, -1]
    if (twice := np.flatnonzero((points[1:] == points[:-1]).all(axis=1))).size:
        place = ", ".join(f"{coordinates[axis]} = {value:g}" for axis, value in zip(axes, points[twice[0]]))
        raise InputError(f"the table has two values at {place}. Keep one; write a jump with where().")
    lines = [np.unique(column) for column in points.T]
    gridded = np.prod([float(len(line)) for line in lines]) == len(points)
    for axis, line in zip(axes, lines):
        slack = box.width[axis] * (SLACK if gridded else 0.05)
        if len(line) < 2 or line[0] > box.low[axis] + slack or line[-1] < box.high[axis] - slack:
            raise InputError(
                f"the table does not cover {coordinates[axis]} from {box.low[axis]:g} to {box.high[axis]:g}. "
                "Check the units, extend the table, or narrow [domain]."
            )
    call = _spline(lines, values) if gridded else _scattered(points, values)
    return supplied(name, call, (0,) * len(axes), kept=True)(*map(Coordinate.of, axes))


def _spline(lines: list[Array], values: Array) -> Any:
    from scipy.interpolate import NdBSpline, make_interp_spline

    coefficients, knots, degrees = values.reshape(list(map(len, lines))), [], [min(3, len(line) - 1) for line in lines]
    for axis, (line, degree) in enumerate(zip(lines, degrees)):
        spline = make_interp_spline(line, coefficients, degree, axis=axis)
        coefficients = np.moveaxis(spline.c, 0, axis)
        knots.append(spline.t)
    whole = NdBSpline(tuple(knots), coefficients, tuple(degrees))
    return lambda orders, *columns: whole(np.stack(columns, axis=1), nu=orders)


def _scattered(points: Array, values: Array) -> Any:
    from scipy.interpolate import RBFInterpolator

    if len(points) > _SCATTERED:
        raise InputError(f"a table that is not a full grid takes up to {_SCATTERED} rows. Thin it, or fill the grid.")
    size = np.ptp(points, axis=0)
    try:
        spline = RBFInterpolator(points / size, values, kernel="cubic")
    except (np.linalg.LinAlgError, ValueError):
        raise InputError(
            "the table's points lie in a line or a plane. Give it only the coordinates that it varies in."
        ) from None

    def call(orders: Orders, *columns: Array) -> Array:
        if not any(orders):
            return spline(np.stack(columns, axis=1) / size)
        axis = int(np.argmax(orders))
        lower, step = tuple(order - (place == axis) for place, order in enumerate(orders)), 1e-4 * size[axis]
        ahead, behind = (
            call(lower, *(np.array(columns) + sign * step * np.eye(len(size))[axis, :, None])) for sign in (1, -1)
        )
        return (ahead - behind) / (2 * step)

    return call
