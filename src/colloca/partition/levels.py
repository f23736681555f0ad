"""The sheets on which tests such as x^2 + y^2 < 1 or inside(sleeve) change their outcome."""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from colloca.arrays import Floats, Ints
from colloca.errors import InputError
from colloca.geometry.box import Box
from colloca.geometry.shapes import Shape
from colloca.geometry.sheets import Field, Quadric, Sheet, ZeroSet
from colloca.language.calculus import diff, partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Larger, Magnitude, Positive, Supplied, Where, find, walk
from colloca.partition.arrangement import tiles_of
from colloca.partition.roots import sampled_roots
from colloca.problem.interfaces import axes_of

_MOST_KNOTS = 32  # of a table along one axis. More would make more cells than following the error does
_MOST_BRANCHES = 64  # smooth formulas that one comparison with abs, max or where in it is taken apart into


def shapes_in(*tests: Expr) -> list[Shape]:
    shapes = dict.fromkeys(node.shape for node in find(Supplied, *tests) if hasattr(node, "shape"))
    return sorted(shapes, key=lambda shape: (shape.bounds.low, shape.bounds.high))


def shape_sheets(shapes: Iterable[Shape], drawn_in: tuple[int, ...], axes: tuple[int, ...], box: Box) -> list[Sheet]:
    """The shapes' sheets in the coordinates `axes`, over whose ranges `box` runs."""
    sheets = [
        sheet for leaf in dict.fromkeys(leaf for each in shapes for leaf in each.leaves) for sheet in leaf.sheets()
    ]
    if not sheets or drawn_in == axes:
        return sheets
    columns = [axes.index(axis) for axis in drawn_in]
    for column in sorted(set(range(len(axes))) - set(columns)):
        sheets = [sheet.extruded(*box.ends(column)) for sheet in sheets]
        columns.append(column)
    return [sheet.mapped(np.eye(len(axes))[columns], np.zeros(len(axes))) for sheet in sheets]


def smooth_levels(tests: Sequence[Expr]) -> list[Expr]:
    """Smooth expressions on whose zero sets the comparisons in the tests may change."""
    levels: set[Expr] = set()
    for node in find(Positive, *tests):
        if not hasattr(node.args[0], "shape"):
            levels.update(_rootless(factor) for branch in _branches(node.args[0]) for factor in _factors(branch))
    signed = {-level if level.could_extract_minus_sign() else level for level in levels}
    return sorted(signed, key=sp.default_sort_key)


def _branches(level: Expr) -> list[Expr]:
    """The formulas that a piecewise expression follows in one place or another."""
    done: list[Expr] = []
    waiting = [level]
    while waiting and len(done) + len(waiting) < _MOST_BRANCHES:
        formula = waiting.pop()
        switch = next((node for node in walk(formula) if isinstance(node, Magnitude | Larger | Where | Positive)), None)
        if switch is None:
            done.append(formula)
            continue
        if isinstance(switch, Magnitude):
            choices = [switch.args[0], -switch.args[0]]
        else:
            choices = [sp.S.Zero, sp.S.One] if isinstance(switch, Positive) else switch.args[-2:]
        waiting += [formula.xreplace({switch: choice}) for choice in choices]
    return done + waiting


def _factors(level: Expr) -> list[Expr]:
    """Expressions that vanish wherever it changes sign, at its poles and jumps too. Their zero sets may cross."""
    if not axes_of(level):
        return []
    if level.is_Mul:
        return [factor for part in level.args for factor in _factors(part)]
    if level.is_Pow and not axes_of(level.exp):
        return _factors(level.base)
    numerator, denominator = level.as_numer_denom()
    if axes_of(denominator) and level.is_Add:
        return [*_factors(numerator), *_factors(denominator)]
    return [level, *(factor for angle in find(sp.atan2, level) for factor in _factors(sp.Mul(*angle.args)))]


def _rootless(level: Expr) -> Expr:
    """a²p - b² in place of a√p + b, so that a test on a distance is a quadric too, and has a slope everywhere."""
    roots = [node for node in walk(level) if node.is_Pow and node.exp.is_number and float(node.exp) == 0.5]
    roots = [root for root in roots if axes_of(root)]
    if len(roots) != 1:
        return level
    symbol = sp.Dummy()
    linear = level.xreplace({roots[0]: symbol})
    factor = partial(linear, symbol)
    return level if factor.has(symbol) else factor**2 * roots[0].base - linear.xreplace({symbol: sp.S.Zero}) ** 2


def table_knots(table: Expr, most: float = _MOST_KNOTS) -> list[tuple[int, float]]:
    """The axes and values at which a table has a kink or a step, unless they are many."""
    found = []
    for argument, knots in zip(table.args, getattr(table, "knots", ())):
        if isinstance(argument, Coordinate) and len(knots) <= most:
            found += [(argument.axis, float(knot)) for knot in knots]
    return found


def level_sheets(level: Expr, axes: tuple[int, ...], box: Box) -> list[Sheet]:
    """The zero set of an expression of the coordinates `axes`, and the planes in which tables make it kink or jump."""
    knots = []
    for table in find(Supplied, level):
        knots += table_knots(table, np.inf if _is_stepped(table, axes, box) else _MOST_KNOTS)
    planes = [Quadric.level(axes.index(axis), knot, box) for axis, knot in sorted(set(knots))]
    return [*planes, *_zero_set(level, axes, box)]


def _is_stepped(table: Expr, axes: tuple[int, ...], box: Box) -> bool:
    """Whether it is constant between its knots, and so refuses to give a slope."""
    centre = dict(zip(map(Coordinate.of, axes), box.centre[:, None]))
    try:
        for axis in axes_of(table):
            evaluate(diff(table, axis, piecewise=True), centre)
    except InputError:
        return True
    return False


def _zero_set(level: Expr, axes: tuple[int, ...], box: Box) -> list[Sheet]:
    own = sorted(axes_of(level))
    if len(own) == 1:
        column = axes.index(own[0])
        return [Quadric.level(column, root, box) for root in roots_along(level, own[0], *box.ends(column))]
    field = _field(level, axes, box)
    if _degree(level) > 2:
        return [ZeroSet(field, box)]
    # A quadratic's gradient is linear, so differences give its coefficients exactly.
    values, gradients = field(np.vstack([box.centre, box.centre + np.diag(box.width)]))
    quadratic = (gradients[1:] - gradients[0]) / (2 * box.width[:, None])
    if _degree(level) == 1 or not quadratic.any():
        return _plane(gradients[0], values[0], box)
    if planes := _two_planes(quadratic, gradients[0], values[0], box):
        return planes
    origin = box.centre.copy()
    columns = [axes.index(axis) for axis in own]
    block = quadratic[np.ix_(columns, columns)]
    scaled = np.linalg.eigvalsh(block * np.outer(box.width[columns], box.width[columns]))
    closed = abs(np.sign(scaled).sum()) == len(own) and np.abs(scaled).min() > 1e-9 * np.abs(scaled).max()
    if closed:  # an ellipse or an ellipsoid, which is written about its centre and has bounds of its own
        origin[columns] -= np.linalg.solve(block, gradients[0, columns]) / 2
    (constant,), (linear,) = field(origin[None])
    if closed:
        squares = -constant * np.diag(np.linalg.inv(block))
        if squares.min() <= 0:
            return []
        for column, reach in zip(columns, np.sqrt(squares)):
            box = box.between(column, origin[column] - reach, origin[column] + reach)
    return [Quadric(origin, (quadratic + quadratic.T) / 2, linear, constant, box)]


def _two_planes(quadratic: Floats, linear: Floats, constant: float, box: Box) -> list[Sheet]:
    """The factors of a quadratic about the box's centre, such as x² - 2y², or none.

    In homogeneous coordinates u it is then (p·u)² - (q·u)², with p and q from the two eigenvalues that are not zero.
    """
    scale = np.append(box.width, 1)
    matrix = np.block([[quadratic, linear[:, None] / 2], [linear / 2, constant]]) * np.outer(scale, scale)
    values, vectors = np.linalg.eigh(matrix)
    extreme = min(-values[0], values[-1])
    if extreme <= 1e-6 * np.abs(values).max() or np.abs(values[1:-1]).max() > 1e-13 * extreme:
        return []
    p, q = np.sqrt(values[-1]) * vectors[:, -1] / scale, np.sqrt(-values[0]) * vectors[:, 0] / scale
    return [sheet for factor in (p + q, p - q) for sheet in _plane(factor[:-1], factor[-1], box)]


def _plane(slope: Floats, value: float, box: Box) -> list[Sheet]:
    """The zero set of a linear function, from its value at the box's centre."""
    if not slope.any():
        return []
    return [Quadric.plane(box.centre - value * slope / (slope @ slope), slope, box)]


def roots_along(level: Expr, axis: int, low: float, high: float) -> list[float]:
    """The zeros of an expression of one coordinate, in a range with its ends."""
    line = Box((low,), (high,))
    field = _field(level, (axis,), line)
    if _degree(level) == 1:
        (value,), ((slope,),) = field(np.zeros((1, 1)))
        return [root for root in ([float(-value / slope) + 0.0] if slope else []) if low <= root <= high]

    def along(_: Ints, shares: Floats) -> tuple[Floats, Floats]:
        values, gradients = field(low + shares[:, None] * (high - low))
        return values, gradients[:, 0] * (high - low)

    starts, ends = ((side[:, 0] - low) / (high - low) for side in tiles_of(ZeroSet(field, line)))
    shares = np.sort(sampled_roots(along, starts, ends)[1])
    return (low + shares[np.diff(shares, prepend=-1) > 1e-12] * (high - low)).tolist()


def _degree(expression: Expr) -> float:
    """As a polynomial in the coordinates. It is infinite for any other function."""
    if isinstance(expression, Coordinate):
        return 1
    if not axes_of(expression):
        return 0
    if expression.is_Add:
        return max(map(_degree, expression.args))
    if expression.is_Mul:
        return sum(map(_degree, expression.args))
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        return int(expression.exp) * _degree(expression.base)
    return np.inf


def _field(level: Expr, axes: tuple[int, ...], box: Box) -> Field:
    steps = {table: sp.Dummy() for table in find(Supplied, level) if _is_stepped(table, axes, box)}
    tables = {symbol: table for table, symbol in steps.items()}
    formulas = [level, *(diff(level.xreplace(steps), axis, piecewise=True).xreplace(tables) for axis in axes)]

    def field(points: Floats) -> tuple[Floats, Floats]:
        known = dict(zip(map(Coordinate.of, axes), points.T))
        values = np.empty((len(formulas), len(points)))
        with np.errstate(all="ignore"):
            for row, formula in enumerate(formulas):
                values[row] = evaluate(formula, known)
        return values[0], values[1:].T

    return field
