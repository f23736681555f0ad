"""What is to be least while the equations hold: the misfit of readings, a field's roughness, or a control's cost.

Its rows join those of the equations with a small weight. Too large a weight would bend the equations to fit the noise,
as a plain PINN does. Too small a one would let the inferred quantities drift to wherever the network's own error is
least. The weight that is used keeps both effects at about the size of that error, so it falls as the error does.
"""

import functools
import itertools
from collections import Counter
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.series import Series, cells_of, spread
from colloca.discretise.sizes import term_sizes
from colloca.discretise.system import Block, System, formula_in
from colloca.errors import InputError
from colloca.geometry.quadrature import panels
from colloca.language.calculus import diff, partial
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr, Integrated, Larger, Positive, Summed
from colloca.networks.trial import Trial, Windows
from colloca.problem.costs import Cost
from colloca.problem.data import Readings
from colloca.problem.inferred import bounds
from colloca.problem.regions import anchor_of

_CELLS = 4096  # rows for all the readings together; beyond that, neighbours share a row
_NODES = 2000  # of a cost's or a roughness's quadrature
FIRMNESS = 30.0  # the least ratio of the equations' residual to the goals' pull on them
# Of a constant to its guess. The first only keeps one that nothing fixes from running off. The second holds while the
# fit is still rough, when dropping a term altogether can look best, and no gradient would bring it back.
_TETHERS = (1e-7, 2e-3)


class Objective:
    def __init__(self, system: System, scale: Array, tol: float, rng: Rng) -> None:
        self.system, self.tol, self.rng, problem = system, tol, rng, system.problem
        self.series = [self._series(each, _CELLS // len(problem.readings) + 100) for each in problem.readings]
        self.costs = [self._cost(cost) for cost in problem.costs]
        raws = [problem.scope.values()[index] for index in problem.inferred]
        fields = [raw for raw in raws if problem.scope.axes(raw.unknown)]
        self.constants = [raw for raw in raws if raw not in fields]
        self.roughness = [self._roughness(raw, scale[raw.unknown]) for raw in fields if not problem.costs]
        self.smoothing, self.firmness = 0.1, 3 * FIRMNESS
        self.tethers = (
            [self._group("prior", self.constants, anchor_of(problem.domain)[None], 1.0)] if self.constants else []
        )
        self.fences = [group for raw in fields if problem.costs for group in self._fences(raw)]
        self.stiffness = 3.0  # of the fences, against the cost; it rises as the control settles
        self.eager = False  # whether to weigh it like the equations, which finds the way from a poor guess

    def weighed(self, batch: Batch, trial: Trial, equal: bool = False) -> Batch:
        """The batch with the goals. If `equal`, they count as much as the equations."""
        goals, size, left = self._goals(trial)
        share = min(1.0, (max(batch.norm(trial), 1e-4 * self.tol) / self.firmness / left) ** 0.5)
        emphasis = (1.0 if equal else 3.0 if self.eager else max(share, 1e-7)) / size
        return Batch(
            batch.groups,
            tuple(replace(_times(group, emphasis), plain=group.weights / size) for group in goals),
            emphasis,
        )

    def calibrate(self, batch: Batch, trial: Trial, bending: float, allowed: float) -> None:
        """Given how far this batch's goals bend the equations, make that a tenth of the network's error.

        While the fit still has far to go, more is `allowed`, as stiff constraints would make it creep.
        """
        _, size, left = self._goals(trial)
        misfit, floor = batch.norm(trial), 1e-4 * self.tol
        target = max(np.sqrt(max(misfit**2 - bending**2, 1e-3 * misfit**2)), floor) / 10
        wanted = (batch.emphasis * size) ** 2 * max(target, allowed) / max(bending, 1e-300)
        self.firmness = float(np.clip(max(misfit, floor) / wanted / left, 0 if allowed else FIRMNESS, 1e5))

    def _goals(self, trial: Trial) -> tuple[list[Group], float, float]:
        """At their own weights; how large their terms are; and their residual as a share of that."""
        measured = [*(_times(each.group, 1 / each.sigma) for each in self.series), *self.costs]
        size = float(np.sqrt(sum(np.sum((group.weights * self._sizes(group, trial)) ** 2) for group in measured)))
        goals = [*measured, *(_times(group, self.smoothing) for group in self.roughness)]
        goals += [_times(group, size * _TETHERS[self.eager]) for group in self.tethers]
        goals += [_times(group, self.stiffness) for group in self.fences]
        return goals, size, max(Batch(tuple(goals)).norm(trial) / size, 1e-300)

    def _sizes(self, group: Group, trial: Trial) -> Array:
        """Of a row's terms, on average."""
        points = group.site.points[:: len(group.site.points) // 100 + 1]
        return np.median(term_sizes(group.block, trial, points)[1])

    def _group(self, kind: str, expressions: list[Expr], points: Array, weights: Array) -> Group:
        formula = formula_in(self.system.problem, expressions)
        return Group.at(Block(kind, (kind,) * len(expressions), formula, self.system.interior), points, weights)

    def _series(self, readings: Readings, most: int) -> Series:
        cells, chosen = cells_of(readings.points, most)
        counts = np.bincount(cells)
        group = self._group("data", [readings.expression], readings.points[chosen], np.sqrt(counts))
        group = replace(group, targets=np.bincount(cells, readings.values) / counts)
        return Series(
            readings, group, cells, readings.sigma or spread(readings) * (1e-2 if readings.sigma is None else 1e-4)
        )

    def _nodes(self, axes: tuple[int, ...]) -> tuple[Array, Array]:
        """A quadrature rule for the mean over some axes."""
        scope, whole = self.system.problem.scope, Positive(1)
        inside = set(scope.shape_axes) <= set(axes) and scope.integral
        over = [*(Integrated(whole, axis) for axis in axes if not inside or axis not in scope.shape_axes)]
        points, weights = self._rule([*over, scope.integral(whole, None)] if inside and scope.integral else over)
        return points, weights / weights.sum()

    def _rule(self, over: list[Expr]) -> tuple[Array, Array]:
        box, integrals = self.system.box, sum(len(node.axes) for node in over if isinstance(node, Integrated | Summed))
        points, weights = anchor_of(self.system.problem.domain)[None], np.ones(1)
        for node in over:
            if isinstance(node, Summed):
                nodes, factors, _ = node.rule(self.rng)
            elif isinstance(node, Integrated):
                nodes, factors = panels(
                    np.array(box.ends(node.axes[0])), np.clip(_NODES ** (1 / integrals), 12, 500), self.rng
                )
            else:
                nodes, factors = np.array([float(node.args[2])]), np.ones(1)
            points, weights = np.repeat(points, len(factors), axis=0), np.outer(weights, factors).ravel()
            points[:, list(node.axes)] = np.resize(nodes, (len(points), len(node.axes)))
        return points, weights

    def _cost(self, cost: Cost) -> Group:
        points, weights = self._rule(list(cost.over))
        weights = weights * self._group("cost", [cost.weight], points, 1.0).residuals(Windows(()))[0]
        if not (weights >= 0).all():
            raise InputError(
                "minimize: a square has a negative weight, so there may be no least value. Check the signs."
            )
        return self._group("cost", [cost.residual], points, np.sqrt(weights))

    def _fences(self, raw: Expr) -> list[Group]:
        """How far a control is past each of its bounds, in the units of the cost that it has."""
        problem = self.system.problem
        name = problem.unknowns[raw.unknown]
        ends, control = bounds(problem.statement.infer[name], Reader(problem.scope)), problem.expression(name)
        past = [Larger(sign * (control - end), 0) for sign, end in zip((-1, 1), ends) if end is not None]
        priced = [(partial(group.block.formula.expressions[0], raw), group) for group in self.costs]
        if past and all(slope == 0 for slope, _ in priced):
            raise InputError(f"minimize: a bounded control needs a cost of its own. Add a term such as 1e-4*{name}^2.")
        return [
            self._group("cost", [slope * each for each in past], group.site.points, group.weights)
            for slope, group in priced
            if past and slope != 0
        ]

    def _roughness(self, raw: Expr, scale: float) -> Group:
        """The mean square of the third derivatives, over coordinates mapped to [-1, 1].

        With second ones, so much of the noise stays in the fine detail that no small network can converge to it.
        """
        axes, half = self.system.problem.scope.axes(raw.unknown), self.system.box.width / 2
        ways = Counter(tuple(sorted(taken)) for taken in itertools.product(axes, repeat=3))
        bends = [
            functools.reduce(diff, taken, raw) * half[list(taken)].prod() * count**0.5 for taken, count in ways.items()
        ]
        points, weights = self._nodes(axes)
        return self._group("prior", bends, points, np.sqrt(weights) / scale)


def _times(group: Group, factor: float) -> Group:
    return replace(group, weights=factor * group.weights)
