"""The lengths in a problem, from which an unbounded range takes its scale."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from colloca.arrays import Floats
from colloca.geometry.box import Box
from colloca.language.calculus import partial, regular
from colloca.language.maps import Unbounded
from colloca.language.nodes import (
    Coordinate,
    Delta,
    Expr,
    Held,
    Jet,
    Larger,
    Magnitude,
    Positive,
    Where,
    find,
    walk,
)
from colloca.language.scope import Scope
from colloca.problem.unbounded import GENERIC, Physical, sizes_at, unbounded_maps

_DISTANCES = np.logspace(-30, 30, 601)  # among which lengths are sought: any that SI units can give
_SPAN = 2.0  # the scale over the problem's length, so that e⁻ˣ has nearly died away in the middle of the box


def choose_scale(unbounded: Unbounded, physical: Physical, scope: Scope, box: Box) -> float:
    """The geometric mean of the shortest and the longest length in the problem, times _SPAN.

    Lengths are those over which its known functions change, and those at which two terms of an equation balance.
    """
    lengths = [abs(unbounded.origin)]
    for side in unbounded.sides:
        points = _ray(unbounded, side, scope, box)
        lengths += _function_lengths(physical.expressions, unbounded.axis, points)
        for equation in physical.equations:
            lengths += _balance_lengths(regular(equation), unbounded.axis, points, box)
    lengths = [length for length in lengths if length > 0] or [1 / _SPAN]
    return float(f"{_SPAN * math.sqrt(min(lengths) * max(lengths)):.2g}")


def _ray(unbounded: Unbounded, side: int, scope: Scope, box: Box) -> Floats:
    """Physical points, a row for each coordinate: the origin, and then one at each of _DISTANCES."""
    point = np.array(box.low) + GENERIC * box.width
    for other in unbounded_maps(scope):
        point[other.axis] = other.origin
    points = np.repeat(point[:, None], 1 + len(_DISTANCES), axis=1)
    points[unbounded.axis, 1:] += side * _DISTANCES
    return points


def _function_lengths(expressions: Sequence[Expr], axis: int, points: Floats) -> Iterator[float]:
    """The distance at which each function's argument has doubled, and has passed 1 if the function has a scale."""
    for node in walk(*expressions):
        if not (node.is_Pow or isinstance(node, sp.Function)) or isinstance(node, Held | Where) or not node.args:
            continue
        is_scale_free = node.is_Pow or isinstance(node, Positive | Delta | Magnitude | Larger | sp.log)
        argument = node.args[0] - node.args[1] if isinstance(node, Larger) else node.args[0]
        if Coordinate.of(axis) not in argument.free_symbols or find((Jet, Held), argument):
            continue
        sizes = sizes_at(regular(argument), points, 0)
        threshold = 2 * sizes[0] + (0 if is_scale_free else 1)
        passed = np.flatnonzero(sizes[1:] > threshold)
        if threshold > 0 and passed.size:
            yield float(_DISTANCES[passed[0]])


def _balance_lengths(equation: Expr, axis: int, points: Floats, box: Box) -> Iterator[float]:
    """The distances d at which a lower derivative along the axis overtakes a higher one, when ∂/∂x is taken as 1/d."""
    terms: dict[tuple[int, int], Floats] = {}
    for jet in (node for node in walk(equation, stop=Held) if isinstance(node, Jet)):
        across = np.prod(np.delete(box.width ** np.array(jet.orders), axis))
        size = sizes_at(partial(equation, jet), points, 0)[1:] / (across * _DISTANCES ** jet.orders[axis])
        key = (jet.unknown, jet.orders[axis])
        terms[key] = terms.get(key, 0) + size
    for lower, higher in itertools.combinations(sorted(terms), 2):
        ahead = terms[lower] > terms[higher] * (1 + 1e-9)
        if lower[0] == higher[0] and ahead.any() and not ahead[0]:
            yield float(_DISTANCES[ahead.argmax()])
