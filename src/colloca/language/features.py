"""Narrow features of a source or a coefficient that lie between the points at which it is sampled.

A narrow feature is nearly always a function of something wide: exp(-(t - 3)²/w²) is invisible to a sample, but its
argument is a parabola. So each such argument is bounded over a box by interval arithmetic, and the box is flagged when
the argument comes much nearer to the feature than it does at any sample.

| Kind | Nodes | The feature is where |
| --- | --- | --- |
| peak | exp, tanh, sech, cosh, sinh, erf, erfc, atan, sin(a)/a, high powers | the argument is near 0, or its maximum |
| near pole | negative powers | the base is small, but not zero |
| switch | comparisons, abs, min, max | the argument changes sign |
| product | of pulses or windows in different coordinates | they cross |
| table | supplied nodes with an `enclosure` | the value leaves the range that the samples suggest |
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import sympy as sp
from numpy.polynomial.chebyshev import chebvander

from colloca.arrays import Bools, Floats
from colloca.language.evaluate import evaluate
from colloca.language.intervals import Interval, enclose, has_rule, is_exact, magnitude
from colloca.language.nodes import (
    Coordinate,
    Exp,
    Expr,
    Held,
    Jet,
    Larger,
    Magnitude,
    Positive,
    Supplied,
    Where,
    find,
    walk,
)

# A feature's depth at a point is -log of its height there over its peak.
UNSEEN_DEPTH = math.log(10)  # the samples miss a feature if they see under a tenth of its height in the box
NEGLIGIBLE_DEPTH = math.log(1e12)  # a tail this far below its peak is lost in the rounding of a solve
HIGH_POWER = 8  # up to this power, sinⁿ is wider at half height than a quarter of its period
SIDE_MARGIN = 1e-9  # of a box's width: what lies this near to a side is on it
ROUNDING = 8 * np.finfo(float).eps
SEARCH_POINTS = 256  # in each round of the search that confirms a loose bound
SEARCH_LEAVES = 4  # with more leaves than this, a grid of SEARCH_POINTS has under four points a side
RESOLVED_MARGIN = 0.25  # of its spread over the samples: how far a resolved function may pass beyond them
TABLE_MARGIN = 0.5  # the same for a table, which may have kinks
FIT_DEGREE = 7  # the most for a polynomial through a table's samples

_DEPTHS: dict[type, Callable[[Floats], Floats]] = {  # of the function, or of its slope, by distance from the peak
    Exp: lambda distance: distance,
    sp.exp: lambda distance: distance,
    sp.sech: lambda distance: distance,
    sp.cosh: lambda distance: distance,
    sp.sinh: lambda distance: distance,
    sp.tanh: lambda distance: 2 * distance,
    sp.erf: np.square,
    sp.erfc: np.square,
    sp.atan: lambda distance: np.log1p(distance**2),
}

Leaves = Mapping[Expr, Floats]


class _Boxes:
    """Boxes in the space of the leaves, with samples in each. Bounds and values are computed once, when asked for."""

    def __init__(self, low: Leaves, high: Leaves, samples: Leaves, leaves: Sequence[Expr], unseen_depth: float) -> None:
        self.unseen_depth = unseen_depth
        self.count = len(low[leaves[0]])
        self.sides = {leaf: Interval(low[leaf], high[leaf]) for leaf in leaves}
        self._bounds = {leaf: _widened(side, -1) for leaf, side in self.sides.items()}
        self._values = {leaf: np.ravel(samples[leaf]) for leaf in leaves if leaf in samples}

    def bounds(self, node: Expr) -> Interval:
        """Over each box without its sides."""
        return enclose(node, self._bounds)

    def values(self, node: Expr) -> Floats:
        """At the samples, shaped (boxes, points)."""
        return evaluate(node, self._values).reshape(self.count, -1)


def _widened(side: Interval, direction: int) -> Interval:
    """The interval with a margin added (direction 1) or removed (direction -1) at each end."""
    width = side.high - side.low
    margin = SIDE_MARGIN * width + ROUNDING * np.abs(side.high)
    if direction < 0:
        margin = -np.minimum(margin, width / 2)
    return Interval(side.low - margin, side.high + margin)


class _Argument:
    """An expression whose range over a box tells whether a feature is there."""

    def __init__(self, expression: Expr) -> None:
        self.expression = expression
        self.leaves = sorted(expression.free_symbols, key=str)
        self.has_unknown = any(isinstance(leaf, Jet) for leaf in self.leaves)
        self.is_exact = is_exact(expression)
        self._coupled = [node for node in walk(expression) if _is_smooth_coupling(node)]

    def domains(self, boxes: _Boxes, suspects: Bools, score: Callable[[Floats], Floats]) -> dict[Expr, Interval]:
        """Bounds on the leaves, and on some inner nodes, that give a tighter range in the suspect boxes.

        An unknown is tied to the other leaves, so u - v can be small though u and v range widely: such a sum is held
        near its sampled range. Otherwise loose bounds are replaced by a tiny box around the least `score`.
        """
        sides = {leaf: _picked(boxes.sides[leaf], suspects) for leaf in self.leaves}
        if self.has_unknown and len(self.leaves) > 1:
            for node in self._coupled:
                values = boxes.values(node)[suspects]
                margin = RESOLVED_MARGIN * np.ptp(values, axis=1)
                loose = _picked(boxes.bounds(node), suspects)
                low = np.maximum(loose.low, values.min(axis=1) - margin)
                high = np.minimum(loose.high, values.max(axis=1) + margin)
                sides[node] = Interval(low, high)
            return sides
        if self.is_exact or len(self.leaves) > SEARCH_LEAVES:
            return sides
        return self._searched(sides, score)

    def _searched(self, sides: dict[Expr, Interval], score: Callable[[Floats], Floats]) -> dict[Expr, Interval]:
        """Lay a grid on each box, keep the neighbourhood of its best point, and repeat."""
        low, high = np.array([_widened(sides[leaf], -1) for leaf in self.leaves]).swapaxes(0, 1)  # (leaves, boxes)
        per_side = round(SEARCH_POINTS ** (1 / len(self.leaves)))
        grid = np.array(list(itertools.product(np.linspace(0, 1, per_side), repeat=len(self.leaves)))).T
        rounds = math.ceil(math.log(SIDE_MARGIN) / math.log(2 / (per_side - 1)))
        for _ in range(rounds):
            points = low[:, :, None] + (high - low)[:, :, None] * grid[:, None, :]
            known = dict(zip(self.leaves, points.reshape(len(points), -1)))
            scores = score(evaluate(self.expression, known).reshape(points.shape[1:]))
            best = low + (high - low) * grid[:, np.where(np.isnan(scores), np.inf, scores).argmin(axis=1)]
            step = (high - low) / (per_side - 1)
            low = np.maximum(low, best - step)
            high = np.minimum(high, best + step)
        return {leaf: Interval(*ends) for leaf, *ends in zip(self.leaves, low, high)}


def _picked(bounds: Interval, rows: Bools) -> Interval:
    return Interval(bounds.low[rows], bounds.high[rows])


def _is_smooth_coupling(node: Expr) -> bool:
    """Whether the node is a sum of terms without features, in an unknown and some other leaf."""
    if not node.is_Add or len(node.free_symbols) < 2 or not find(Jet, node):
        return False
    return not any(_is_steep(inner) or isinstance(inner, Positive | Supplied) for inner in walk(node))


def _is_steep(node: Expr) -> bool:
    if node.is_Pow:
        return not (node.exp.is_Number and 0 < node.exp <= HIGH_POWER)
    return type(node) in _DEPTHS


@dataclasses.dataclass(frozen=True)
class _Peak:
    """A pulse or a smooth step, centred where the argument is zero.

    A step counts as unseen until a sample lies on its slope, since 1 - tanh² and tanh - tanh are pulses.
    """

    argument: _Argument
    depth: Callable[[Floats], Floats]

    def hidden(self, boxes: _Boxes) -> Bools:
        expression = self.argument.expression
        least = self.depth(magnitude(boxes.bounds(expression)).low)
        flags = least < NEGLIGIBLE_DEPTH
        if flags.any():
            seen = self.depth(np.fmin.reduce(np.abs(boxes.values(expression)), axis=1))
            flags &= seen > least + boxes.unseen_depth
        if flags.any():
            bounds = enclose(expression, self.argument.domains(boxes, flags, np.abs))
            least = self.depth(magnitude(bounds).low)
            flags[flags] = (least < NEGLIGIBLE_DEPTH) & (seen[flags] > least + boxes.unseen_depth)
        return flags


@dataclasses.dataclass(frozen=True)
class _NearPole:
    """base^-power where the base comes near to zero, as in a Lorentzian. A true pole is not flagged."""

    argument: _Argument
    power: float
    negligible_base: float

    def hidden(self, boxes: _Boxes) -> Bools:
        base = self.argument.expression
        bounds = magnitude(boxes.bounds(base))
        ratio = math.exp(min(boxes.unseen_depth / self.power, NEGLIGIBLE_DEPTH))
        flags = (ratio * bounds.low < bounds.high) & (bounds.low < self.negligible_base)
        if flags.any():
            seen = np.fmin.reduce(np.abs(boxes.values(base)), axis=1)
            flags &= ratio * bounds.low < seen
        if flags.any():
            domains = self.argument.domains(boxes, flags, np.abs)
            for leaf in self.argument.leaves:  # a pole on a side counts as inside
                side = _picked(boxes.sides[leaf], flags)
                margin = 4 * (side.low - _widened(side, 1).low)
                domains[leaf] = Interval(domains[leaf].low - margin, domains[leaf].high + margin)
            least = magnitude(enclose(base, domains)).low
            flags[flags] = (least > 0) & (ratio * least < seen[flags])
        return flags


@dataclasses.dataclass(frozen=True)
class _Switch:
    """A jump or a kink where the argument changes sign."""

    argument: _Argument

    def may_switch(self, boxes: _Boxes) -> Bools:
        bounds = boxes.bounds(self.argument.expression)
        return (bounds.low < 0) & (bounds.high > 0)

    def hidden(self, boxes: _Boxes) -> Bools:
        expression = self.argument.expression
        flags = self.may_switch(boxes)
        if flags.any():
            values = boxes.values(expression)
            above = np.any(values > 0, axis=1)
            flags &= above != (values < 0).any(axis=1)
        if flags.any():
            side = np.where(above[flags], 1.0, -1.0)
            domains = self.argument.domains(boxes, flags, lambda values: side[:, None] * values)
            if self.argument.has_unknown and len(self.argument.leaves) > 1:
                bounds = enclose(expression, domains)
                flags[flags] = np.where(side > 0, bounds.low < 0, bounds.high > 0)
            elif not self.argument.is_exact:
                found = evaluate(expression, {leaf: (low + high) / 2 for leaf, (low, high) in domains.items()})
                flags[flags] = side * found < 0
        return flags


@dataclasses.dataclass(frozen=True)
class _Windows:
    """Switches in the same leaves. Two that lie apart, but between the same samples, enclose an unseen window."""

    switches: tuple[_Switch, ...]

    @property
    def argument(self) -> _Argument:
        return self.switches[0].argument

    def hidden(self, boxes: _Boxes) -> Bools:
        flags = np.zeros(boxes.count, bool)
        active = [each.argument for each in self.switches if each.may_switch(boxes).any()]
        for first, second in itertools.combinations(active, 2):
            above = boxes.values(first.expression) > 0
            agree = above == (boxes.values(second.expression) > 0)
            suspects = (agree == agree[:, :1]).all(axis=1) & (above != above[:, :1]).any(axis=1) & ~flags
            if suspects.any():
                rows = np.flatnonzero(suspects)
                start = {leaf: boxes.values(leaf)[rows, above[rows].argmax(axis=1)] for leaf in first.leaves}
                end = {leaf: boxes.values(leaf)[rows, above[rows].argmin(axis=1)] for leaf in first.leaves}
                flags[rows] = _lie_apart(first.expression, second.expression, start, end)
        return flags


def _lie_apart(first: Expr, second: Expr, start: Leaves, end: Leaves) -> Bools:
    """Whether two expressions, which both change sign from `start` to `end`, do so at different places."""
    fractions = np.linspace(0, 1, SEARCH_POINTS + 1)
    # The rounding of the leaves, as a share of the way. A leaf that does not move adds none.
    blur = [ROUNDING * np.abs(start[leaf] / (end[leaf] - start[leaf])) for leaf in start]
    resolution = SIDE_MARGIN + np.nan_to_num(blur, posinf=0).max(axis=0)
    places = []
    for expression in (first, second):
        offset = np.zeros(len(resolution))
        width = 1.0
        while width > SIDE_MARGIN:
            along = offset[:, None] + width * fractions
            known = {
                leaf: (start[leaf][:, None] + along * (end[leaf] - start[leaf])[:, None]).ravel() for leaf in start
            }
            above = evaluate(expression, known).reshape(along.shape) > 0
            offset += width * fractions[(above[:, 1:] != above[:, :1]).argmax(axis=1)]
            width /= SEARCH_POINTS
        places.append(offset)
    return np.abs(places[0] - places[1]) > resolution


@dataclasses.dataclass(frozen=True)
class _Table:
    """A supplied function that can bound itself."""

    argument: _Argument

    def hidden(self, boxes: _Boxes) -> Bools:
        node = self.argument.expression
        bounds = boxes.bounds(node)
        values = boxes.values(node)
        margin = TABLE_MARGIN * np.ptp(values, axis=1) + SIDE_MARGIN * magnitude(bounds).high
        flags = (bounds.high > values.max(axis=1) + margin) | (bounds.low < values.min(axis=1) - margin)
        if hasattr(node, "lines"):
            flags &= ~self._finer_than_rows(boxes)
        if flags.any():  # an enclosure may be loose even at a point, and splitting would not mend that
            points = {leaf: boxes.values(leaf)[flags] for leaf in node.free_symbols}
            seen = enclose(node, {leaf: Interval(each, each) for leaf, each in points.items()})
            bounds = _picked(bounds, flags)
            margin = margin[flags]
            flags[flags] = (bounds.high > seen.high.max(axis=1) + margin) | (bounds.low < seen.low.min(axis=1) - margin)
        if len(node.args) == 1 and hasattr(node, "knots"):
            flags |= self._rows_stray(boxes, values, SIDE_MARGIN * np.abs(values).max(axis=1))
        return flags

    def _finer_than_rows(self, boxes: _Boxes) -> Bools:
        """Which boxes are narrower than the grid's spacing there, and hold no kink or step. They can hide nothing.

        An enclosure across a line of the grid can stay loose however small the box is.
        """
        node = self.argument.expression
        finer = np.ones(boxes.count, bool)
        for argument, line, knots in zip(node.args, node.lines, node.knots):
            low, high = boxes.bounds(argument)
            first, last = (np.searchsorted(line[1:-1], end) for end in (low, high))
            gaps = np.diff(line)
            finer &= (last - first <= 1) & (high - low <= np.minimum(gaps[first], gaps[last]))
            finer &= np.searchsorted(knots, low, "right") >= np.searchsorted(knots, high, "left")
        return finer

    def _rows_stray(self, boxes: _Boxes, values: Floats, rounding: Floats) -> Bools:
        """Whether a row of the table lies far from the polynomial that the samples suggest, as on a slope it can."""
        node = self.argument.expression
        knots = getattr(node, "lines", node.knots)[0]
        places = boxes.values(node.args[0])
        first = np.searchsorted(knots, places.min(axis=1))
        counts = np.searchsorted(knots, places.max(axis=1)) - first
        degree = min(len(np.unique(places[counts.argmax()])) - 1, FIT_DEGREE)
        flags = np.zeros(boxes.count, bool)
        rows = np.flatnonzero(counts > 0)
        if degree < 3 or not len(rows):
            return flags
        middle = (places.max(axis=1) + places.min(axis=1))[rows, None] / 2
        half = np.ptp(places[rows], axis=1)[:, None] / 2
        basis = chebvander((places[rows] - middle) / half, degree)
        fit = np.linalg.pinv(basis) @ values[rows, :, None]
        doubt = np.abs(fit[:, -2:, 0]).sum(axis=1) + np.abs((basis @ fit)[..., 0] - values[rows]).max(axis=1)
        inside = knots[first[rows, None] + np.minimum(np.arange(counts.max()), counts[rows, None] - 1)]
        readings = type(node).call(node.orders, inside.ravel()).reshape(inside.shape)
        gaps = np.abs((chebvander((inside - middle) / half, degree) @ fit)[..., 0] - readings)
        flags[rows] = gaps.max(axis=1) > math.exp(UNSEEN_DEPTH) * doubt + rounding[rows]
        return flags


@dataclasses.dataclass(frozen=True)
class _Product:
    """Pulses or windows in different leaves. Samples can see each of them and still miss the spot where they cross."""

    argument: _Argument
    negligible: float

    def hidden(self, boxes: _Boxes) -> Bools:
        greatest = magnitude(boxes.bounds(self.argument.expression)).high
        flags = greatest > self.negligible
        if flags.any():
            seen = np.abs(boxes.values(self.argument.expression)).max(axis=1)
            flags &= greatest > math.exp(2 * boxes.unseen_depth) * seen
        return flags


_Watch = _Peak | _NearPole | _Switch | _Windows | _Table | _Product


class Features:
    """The parts of some expressions that can hide something narrow. What is held at other points is not entered.

    `low` and `high` map each of `leaves` to its bounds in each box, shaped (boxes,), and `samples` maps it to its
    values at the points that are looked at, shaped (boxes, points). The switches of the `followed` tests hide nothing,
    because the boxes are cut along them.
    """

    def __init__(
        self, expressions: Iterable[Expr], followed: Sequence[Expr] = (), unseen_depth: float = UNSEEN_DEPTH
    ) -> None:
        self._unseen_depth = unseen_depth
        self._expressions = list(map(sp.S, expressions))
        every = list(walk(*self._expressions, stop=Held))
        cuts = {sign * argument for argument in switch_arguments(walk(*followed)) for sign in (1, -1)}
        nodes = [node for node in every if _is_watched(node) and cuts.isdisjoint(switch_arguments([node]))]
        self.leaves: list[Expr] = sorted({leaf for node in nodes for leaf in node.free_symbols}, key=str)
        self._watches: list[tuple[_Watch, list[Expr]]] = []  # each with the nodes that it stands for
        self._parents: dict[Expr, list[Expr]] = {}
        for parent in every:
            for child in parent.args:
                self._parents.setdefault(child, []).append(parent)
        watched = set(nodes)
        with np.errstate(all="ignore"):
            self._watches += [(watch, [node]) for node in nodes for watch in _watches_of(node)]
            self._watches += [(watch, self._expressions) for watch in _sincs(every)]
            self._watches += [(watch, [node]) for node in every if (watch := _product(node, watched))]
        self._switches = [_Switch(_Argument(argument)) for argument in switch_arguments(nodes)]
        by_argument = {switch.argument.expression: switch for switch in self._switches}
        sources: dict[_Switch, list[Expr]] = {switch: [] for switch in self._switches}
        for node in nodes:
            for argument in switch_arguments([node]):
                sources[by_argument.get(argument) or by_argument[-argument]].append(node)
        self._watches += sources.items()
        for leaves in dict.fromkeys(tuple(switch.argument.leaves) for switch in self._switches):
            group = tuple(switch for switch in self._switches if tuple(switch.argument.leaves) == leaves)
            if len(group) > 1:
                self._watches.append((_Windows(group), [node for switch in group for node in sources[switch]]))

    def __bool__(self) -> bool:
        return bool(self._watches)

    def hidden(self, low: Leaves, high: Leaves, samples: Leaves) -> Bools:
        """In which boxes a feature lies between the samples, without their showing it."""
        flags = _no_flags(low)
        for each in self.hidden_in(low, high, samples).values():
            flags |= each
        return flags

    def hidden_in(self, low: Leaves, high: Leaves, samples: Leaves) -> dict[Expr, Bools]:
        """For each leaf, the boxes that hide a feature which depends on it. Only those leaves need be narrowed."""
        flags = {leaf: _no_flags(low) for leaf in self.leaves}
        if self._watches and len(_no_flags(low)):
            with np.errstate(all="ignore"):
                boxes = _Boxes(low, high, samples, self.leaves, self._unseen_depth)
                matters = dict.fromkeys(self._expressions, np.ones(boxes.count, bool))
                for watch, nodes in self._watches:
                    hidden = watch.hidden(boxes)
                    if hidden.any():
                        hidden &= np.any([self._matters(node, boxes, matters) for node in nodes], axis=0)
                    for leaf in watch.argument.leaves:
                        flags[leaf] |= hidden
        return flags

    def _matters(self, node: Expr, boxes: _Boxes, known: dict[Expr, Bools]) -> Bools:
        """In which boxes the node can affect an expression: not where it is multiplied by zero, or is not chosen."""
        if node not in known:
            paths = [self._matters(each, boxes, known) & _passes_on(each, node, boxes) for each in self._parents[node]]
            known[node] = np.any(paths, axis=0)
        return known[node]

    def switching(self, low: Leaves, high: Leaves) -> Bools:
        """In which boxes a jump or a kink whose argument holds an unknown may switch."""
        flags = _no_flags(low)
        if switches := [switch for switch in self._switches if switch.argument.has_unknown]:
            with np.errstate(all="ignore"):
                boxes = _Boxes(low, high, {}, self.leaves, self._unseen_depth)
                for switch in switches:
                    flags |= switch.may_switch(boxes)
        return flags


def _passes_on(parent: Expr, child: Expr, boxes: _Boxes) -> Bools:
    passes = np.ones(boxes.count, bool)
    if parent.is_Mul:
        for factor in parent.args:
            if factor != child:
                passes &= ~(magnitude(boxes.bounds(factor)).high <= _negligible(factor))
    elif isinstance(parent, Where) and parent.args.count(child) == 1 and child != parent.args[0]:
        test = magnitude(boxes.bounds(parent.args[0]))
        passes &= ~(test.high == 0) if child == parent.args[1] else ~(test.low > 0)
    return passes


def _negligible(factor: Expr) -> float:
    """The height of a known peak's far tail. A rate of reaction may be as small and yet matter, so it gets zero."""
    peak = float(magnitude(enclose(factor, {})).high)
    return peak * math.exp(-NEGLIGIBLE_DEPTH) if math.isfinite(peak) and not find(Jet, factor) else 0.0


def _no_flags(low: Leaves) -> Bools:
    return np.zeros(len(next(iter(low.values()), ())), bool)


def switch_arguments(nodes: Iterable[Expr]) -> list[Expr]:
    """What changes sign at the jumps and kinks among `nodes`. Of a and -a, only one is listed."""
    arguments: dict[Expr, None] = {}
    for node in nodes:
        if isinstance(node, Positive | Magnitude | Larger):
            argument = node.args[0] - sp.Add(*node.args[1:])
            if argument.free_symbols and -argument not in arguments:
                arguments[argument] = None
    return list(arguments)


def _is_watched(node: Expr) -> bool:
    """Whether the node can have a feature, and can be bounded from coordinates and jets alone."""
    if not (_is_steep(node) or isinstance(node, Positive | Magnitude | Larger | Supplied)):
        return False
    parts = [part for part in walk(node) if not (part.is_Number or part.is_NumberSymbol)]
    return bool(node.free_symbols) and all(type(part) in (Coordinate, Jet) or has_rule(part) for part in parts)


def _watches_of(node: Expr) -> list[_Watch]:
    if isinstance(node, Supplied):
        return [_Table(_Argument(node))]
    if node.is_Pow and node.exp.is_Number and node.exp < 0:
        return [_near_pole(node)]
    return list(_peaks(node)) if _is_steep(node) else []


def _product(node: Expr, watched: set[Expr]) -> _Product | None:
    """For a product whose bounded factors with features, in the coordinates alone, are not all in the same ones."""
    factors = [factor for factor in node.args if node.is_Mul and factor in watched and _negligible(factor)]
    if len({frozenset(factor.free_symbols) for factor in factors}) < 2:
        return None
    product = sp.Mul(*factors)
    return _Product(_Argument(product), _negligible(product))


def _peaks(node: Expr) -> list[_Peak]:
    """An exponential turns where its argument passes zero, as in a logistic step, and peaks where that is largest."""
    if not node.is_Pow and type(node) not in (Exp, sp.exp):
        return [_Peak(_Argument(node.args[0]), _DEPTHS[type(node)])]
    exponent = node.exp * sp.log(Magnitude(node.base), evaluate=False) if node.is_Pow else node.args[0]
    largest = float(enclose(exponent, {}).high)
    centres = [0.0]
    if math.isfinite(largest) and abs(largest) > UNSEEN_DEPTH:
        centres.append(largest)
    return [_Peak(_Argument(exponent - centre), _DEPTHS[Exp]) for centre in centres]


def _sincs(nodes: list[Expr]) -> list[_Peak]:
    """sin(a)/a has no pole where a is zero, but a peak whose tails fall as 1/a."""
    sines = [node.args[0] for node in nodes if isinstance(node, sp.sin)]
    bases = [node.base for node in nodes if node.is_Pow and node.exp.is_Number and node.exp < 0 and _is_watched(node)]
    found = []
    for angle, base in itertools.product(sines, bases):
        if angle.free_symbols == base.free_symbols and _is_watched(1 / angle) and not find(Supplied, angle, base):
            rng = np.random.default_rng(0)
            known = {leaf: rng.random(3) for leaf in sorted(angle.free_symbols, key=str)}
            ratios = evaluate(angle, known) / evaluate(base, known)
            if np.allclose(ratios, ratios[0], rtol=1e-9, atol=0):
                found.append(_Peak(_Argument(angle), lambda distance: 2 * np.log1p(distance)))
    return found


def _near_pole(node: Expr) -> _NearPole:
    power = -float(node.exp)
    least = float(magnitude(enclose(node.base, {})).low)
    if not least > 0:  # the peak is not known; but an exponential's tail must end somewhere
        least = 1.0 if find((Exp, sp.exp, sp.sinh, sp.cosh), node.base) else math.inf
    return _NearPole(_Argument(node.base), power, least * np.exp(NEGLIGIBLE_DEPTH / power))
