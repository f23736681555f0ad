"""Points on the narrow features of sources and conditions, which even points would miss.

A narrow pulse is nearly always a function of something wide: exp(-(x - a)²/w²) is invisible to a sample, but its
argument is a parabola. So the search walks downhill on the arguments, and needs no network.
"""

import numpy as np
import sympy as sp

from colloca.arrays import Array, Rng
from colloca.discretise.formula import Formula
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Exp, Expr, Held, Jet, Larger, Magnitude, Positive, Supplied, find, walk
from colloca.language.vectors import EachCoordinate
from colloca.problem.patches import Patch

_WALKERS, _ROUNDS, _SCAN = 48, 14, 20_000
_PEAKED = (Exp, sp.sech, sp.cosh, sp.tanh, sp.erf, sp.erfc, sp.atan, sp.log, Positive)


def landmarks(formula: Formula, patch: Patch, rng: Rng) -> Array:
    found = [np.empty((0, len(patch.box.low)))]
    if not patch.dimension:
        return found[0]
    nodes = [node for node in walk(*formula.expressions, stop=Held) if not find((Jet, Held), node)]
    arguments = {node.args[0] for node in nodes if isinstance(node, _PEAKED)}
    arguments |= {node.base for node in nodes if node.is_Pow and not (node.exp.is_Integer and node.exp > 0)}
    arguments |= {1 / node.base for node in nodes if node.is_Pow and node.exp.is_Number and node.exp > 8}
    for argument in sorted(arguments, key=sp.default_sort_key):
        # What is narrow in a sum over many components has no volume to speak of.
        if find(Coordinate, argument) and not hasattr(argument, "shape") and not find(EachCoordinate, argument):
            found.append(_descend(argument, patch, rng))
    # What the caller supplies cannot be looked into, so it is scanned for outliers instead.
    for node in nodes:
        if isinstance(node, Supplied) and node.orders and not any(node.orders):
            points = patch.sample(_SCAN, rng)
            heights = patch.values(node, points)
            found.append(points[np.argsort(np.abs(heights - np.median(heights)))[-_WALKERS:]])
    return patch.onto(np.concatenate(found))


def breaks(formula: Formula, patch: Patch, axis: int, rng: Rng) -> list[float]:
    """The values of one coordinate at which a source or a coefficient has a jump or a kink all across the domain."""
    nodes = find((Positive, Magnitude, Larger), *formula.expressions)
    arguments = {node.args[0] - sp.Add(*node.args[1:]) for node in nodes}
    coordinate, found = Coordinate.of(axis), []
    for argument in sorted(arguments, key=sp.default_sort_key):
        if argument.free_symbols == {coordinate} and patch.box.width[axis] and not find(Held, argument):
            scan = np.union1d(np.linspace(*patch.box.ends(axis), 4001), _descend(argument, patch, rng)[:, axis])
            signs = evaluate(argument, {coordinate: scan}) > 0
            flips = np.flatnonzero(signs[1:] != signs[:-1])
            low, high = scan[flips], scan[flips + 1]
            for _ in range(60):
                middle = (low + high) / 2
                same = (evaluate(argument, {coordinate: middle}) > 0) == signs[flips]
                low, high = np.where(same, middle, low), np.where(same, high, middle)
            found += high.tolist()
    return found


def _descend(argument: Expr, patch: Patch, rng: Rng) -> Array:
    """Where |argument| is least, approached at every scale from several starts."""
    best, trail = patch.box.sample(_WALKERS, rng), []
    for reach in np.geomspace(0.3, 1e-7, _ROUNDS):
        for _ in range(2):
            tried = patch.box.near(np.repeat(best[None], 12, axis=0), rng, reach)
            tried[0] = best
            flat = tried.reshape(-1, best.shape[1])
            heights = np.abs(patch.values(argument, flat))
            best = tried[np.nan_to_num(heights, nan=np.inf).reshape(12, -1).argmin(axis=0), np.arange(_WALKERS)]
        trail.append(patch.box.near(best, rng, reach))
    return np.concatenate(trail)
