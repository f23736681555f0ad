"""What a fit or a control on cells makes least, as rows of a least-squares problem in the inferred weights.

The parts come in this order: the series of readings, the costs, each fitted field's roughness, and the conditions on
the inferred quantities alone.
"""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.assess.sensitivities import Run
from colloca.discretise.formulation import Unsuited
from colloca.discretise.parametrisation import Parametrisation, Quantity, binds_inferred
from colloca.discretise.series import spread
from colloca.errors import InputError
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr, Held, Integrated, Positive, Summed, find, free_normals
from colloca.partition.layout import Layout
from colloca.problem.costs import Cost
from colloca.problem.data import Readings
from colloca.problem.patches import leaves
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint, anchor_of
from colloca.problem.restating import EDGE
from colloca.training.reduced import Part

_PANELS = (0, 8, 2, 1)  # along each axis of a cost's rule, by its dimension. The reference's has one more
_SPARE_POINTS = 4  # of that rule along each axis of a panel, beyond those that the networks' squares need
_FIRMNESS = 1e3  # of a condition on the inferred quantities, against the strongest of the other parts
_FIRST_ROUGHNESS = 3.0  # the RMS third derivative that a field is first allowed, over its size
_FIRST_NOISE = 1e-2  # of the readings' spread
_RIDGE = 1e-4  # on the size of the field that stands for missing conditions, against its roughness
_MOST_NUMBERS = 1e8  # in the readings' Jacobian


@dataclass(frozen=True, eq=False)
class Linearised:
    parts: list[Part]
    misfits: list[Floats]  # of each series


@dataclass(frozen=True, eq=False)
class Goals:
    parametrisation: Parametrisation
    readings: tuple[Readings, ...]
    tol: float

    @property
    def problem(self) -> Problem:
        return self.parametrisation.template.problem

    def linearised(self, run: Run, weights: Floats, richer: bool = False) -> Linearised | None:
        """None where they are not finite. If `richer`, the costs have another rule, so that its error shows too."""
        if sum(len(each.values) for each in self.readings) * len(weights) > _MOST_NUMBERS:
            raise Unsuited("an inferred field with so many readings")
        at = functools.partial(run.linearised, self.parametrisation, weights, tol=self.tol)
        rows = []
        for readings in self.readings:
            found, jacobian = at(readings.expression, readings.points)
            rows.append((found - readings.values, jacobian))
        for expression, points, roots in self._costs[richer]:
            found, jacobian = at(expression, points)
            rows.append((roots * found, roots[:, None] * jacobian))
        conditions = [at(*each) for each in self._conditions]
        if not all(np.isfinite(np.sum(array**2)) for each in (*rows, *conditions) for array in each):
            return None
        parts = [Part.of(*each) for each in rows]
        parts += [Part(matrix, matrix @ weights, rank) for matrix, rank in self._roughness]
        parts += [Part.of(*each) for each in conditions]
        return Linearised(parts, [misfits for misfits, _ in rows[: len(self.readings)]])

    def first_sigmas(self, parts: list[Part]) -> Floats:
        sigmas = [each.sigma or _FIRST_NOISE * spread(each) for each in self.readings] + [1.0] * len(self.problem.costs)
        for quantity in self._smoothed:
            effects = [
                np.linalg.norm(part.jacobian[:, quantity.columns], axis=0).max()
                / spread(each)
                / len(each.values) ** 0.5
                for each, part in zip(self.readings, parts)
            ]
            entry = self.problem.statement.infer[self.problem.unknowns[quantity.unknown]]
            size = 1.0 if entry.min or entry.max else 1 / max(*effects, 1e-100)
            sigmas.append(_FIRST_ROUGHNESS * size)
        return self.with_firm_conditions(parts, np.array(sigmas + [1.0] * len(self._conditions)))

    def with_firm_conditions(self, parts: list[Part], sigmas: Floats) -> Floats:
        slopes = np.array([np.linalg.norm(part.jacobian, axis=0).max() for part in parts]) + 1e-100
        measured = len(self.readings) + len(self.problem.costs)
        first = len(parts) - len(self._conditions)
        return np.append(sigmas[:first], slopes[first:] / (_FIRMNESS * np.max((slopes / sigmas)[:measured])))

    def floors(self, error: float) -> Floats:
        """The least that each σ may be estimated as, or NaN if it is fixed. `error` is the solver's, relative."""
        floors = [np.nan if each.sigma else error * spread(each) for each in self.readings]
        floors += [np.nan] * len(self.problem.costs) + [0.0] * len(self._smoothed) + [np.nan] * len(self._conditions)
        return np.array(floors)

    def size(self, linearised: Linearised, sigmas: Floats) -> float:
        """The norm that the weighted rows' own terms have."""
        sizes = [spread(each) * len(each.values) ** 0.5 for each in self.readings]
        sizes += [np.linalg.norm(part.residual) for part in linearised.parts[: len(self.problem.costs)]]
        return float(np.linalg.norm(sizes / sigmas[: len(sizes)]))

    @property
    def _smoothed(self) -> list[Quantity]:
        return self.parametrisation.fields if self.readings else []

    @functools.cached_property
    def _roughness(self) -> list[tuple[Floats, int]]:
        """For each field R, where ‖Rw‖² is the mean square of its third derivatives on [-1, 1]ᵈ, and R's rank."""
        found = []
        for quantity in self._smoothed:
            points, weights = self._rule(dict.fromkeys(quantity.axes), quantity.network.degree, richer=False)
            local = 2 * (points[:, quantity.axes] - quantity.low) / (quantity.high - quantity.low) - 1
            axes = range(len(quantity.axes))
            ways = Counter(tuple(map(taken.count, axes)) for taken in itertools.product(axes, repeat=3))
            roots = np.sqrt(np.outer(list(ways.values()), weights / weights.sum()))
            rows = roots[..., None] * quantity.network.table(local, list(ways))
            rows = rows.reshape(-1, rows.shape[-1])
            rank = int(np.sum(quantity.network.indices.sum(axis=1) >= 3))
            if self.problem.unknowns[quantity.unknown] == EDGE:  # a quadratic may vanish on the whole boundary
                rows = np.vstack([rows, _RIDGE * np.eye(rows.shape[1])])
                rank = rows.shape[1]
            upper = np.linalg.qr(rows, mode="r")
            matrix = np.zeros((len(upper), self.parametrisation.size))
            matrix[:, quantity.columns] = upper
            found.append((matrix, rank))
        return found

    @functools.cached_property
    def _costs(self) -> list[list[tuple[Expr, Floats, Floats]]]:
        """For the candidate and the reference: each residual, its points, and the roots of their weights."""
        return [[self._cost(cost, richer) for cost in self.problem.costs] for richer in (False, True)]

    def _cost(self, cost: Cost, richer: bool) -> tuple[Expr, Floats, Floats]:
        if any(isinstance(node, Summed) and node.on_outline for node in cost.over) or find(Held, cost.weight):
            raise Unsuited("a cost on an outline")
        places = {
            axis: None if isinstance(node, Integrated | Summed) else float(node.args[2])
            for node in cost.over
            for axis in node.axes
        }
        points, weights = self._rule(places, self.parametrisation.degree, richer, find(Positive, cost.weight))
        weights = weights * evaluate(cost.weight, leaves(points))
        if not (weights >= 0).all():
            raise InputError(
                "minimize: a square has a negative weight, so there may be no least value. Check the signs."
            )
        return cost.residual, points, np.sqrt(weights)

    def _rule(
        self, places: dict[int, float | None], degree: int, richer: bool, tests: list[Expr] | None = None
    ) -> tuple[Floats, Floats]:
        """For the integral over the axes whose place is None. Those that have none do not matter."""
        problem = self.problem
        anchor = anchor_of(problem.domain)
        free = [axis for axis, place in places.items() if place is None]
        ends = [np.full(2, anchor[axis] if places.get(axis) is None else places[axis]) for axis in range(len(anchor))]
        if not free:
            return np.array(ends).T[:1], np.ones(1)
        panels = _PANELS[len(free)] + richer
        for axis in free:
            ends[axis] = np.linspace(*problem.box.ends(axis), panels + 1)
        low, high = (
            np.array(list(itertools.product(*(each[part] for each in ends)))) for part in (slice(-1), slice(1, None))
        )
        layout = Layout.of(self.parametrisation.template.forward, tuple(range(len(anchor))), tests or ())
        order = max(degree // min(panels, 2), 6) + _SPARE_POINTS
        rule = layout.volume_rule(low, high, order)
        return rule.points, rule.weights

    @functools.cached_property
    def _conditions(self) -> list[tuple[Expr, Floats]]:
        problem = self.problem
        return [
            (residual, self._points_of(condition))
            for condition in problem.conditions
            if binds_inferred(problem, condition)
            for residual in condition.residuals
        ]

    def _points_of(self, condition: Constraint) -> Floats:
        if free_normals(*condition.residuals):
            raise Unsuited("a condition on the normal derivative of an inferred field")
        rng = np.random.default_rng(0)
        counts = [(4 * self.parametrisation.degree + 1) ** min(patch.dimension, 2) for patch in condition.patches]
        return np.vstack([patch.sample(count, rng) for patch, count in zip(condition.patches, counts)])
