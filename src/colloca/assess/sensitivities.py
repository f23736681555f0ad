"""A solution on cells together with its derivatives by the weights of the inferred quantities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats
from colloca.assess.outputs import values
from colloca.assess.quantities import jet_values
from colloca.discretise.parametrisation import Parametrisation
from colloca.language.calculus import partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Expr, Held, Jet, find
from colloca.networks.cellwise import CellField
from colloca.networks.taylor import plan_for
from colloca.problem.patches import leaves

_DIFFERENCE = 1e-4  # in a raw unknown, for the central differences of integrals and held values
_NUMBERS = 1 << 22  # in the sensitivities' jets at a time


@dataclass(frozen=True, eq=False)
class Run:
    field: CellField  # of all the problem's unknowns, the inferred ones too
    tangents: tuple[Floats, ...]  # for each slab, its weights' derivatives, with the inferred weights as the first axis

    def change(self, step: Floats) -> CellField:
        """What a step in the inferred weights adds to the field, to first order."""
        return self._with([np.tensordot(step, own, 1) for own in self.tangents])

    def moved(self, step: Floats) -> CellField:
        return self._with(
            [slab.weights + np.tensordot(step, own, 1) for slab, own in zip(self.field.slabs, self.tangents)]
        )

    def _with(self, weights: Sequence[Floats]) -> CellField:
        return replace(
            self.field, slabs=tuple(replace(slab, weights=own) for slab, own in zip(self.field.slabs, weights))
        )

    def linearised(
        self, parametrisation: Parametrisation, weights: Floats, expression: Expr, points: Floats, tol: float
    ) -> tuple[Floats, Floats]:
        """An expression's values, and their derivatives shaped (points, weights). `tol` is for its integrals."""
        if find(Held, expression):

            def at(step: Floats) -> Floats:
                return values(parametrisation.template.problem, self.moved(step), [expression], points, tol)[0][0]

            steps = _DIFFERENCE * np.eye(len(weights))
            return at(0 * weights), np.array([at(step) - at(-step) for step in steps]).T / (2 * _DIFFERENCE)
        jets = find(Jet, expression)
        solved = [jet for jet in jets if jet.unknown not in parametrisation.quantities]
        known = leaves(points) | jet_values(self.field, solved, points)
        changes = self._changes(solved, points)
        jacobian = np.zeros((len(points), len(weights)))
        tables = {}
        for jet in set(jets) - set(solved):  # from their own networks, of which the cells hold only a projection
            quantity = parametrisation.quantities[jet.unknown]
            tables[jet] = quantity.table_at(points, jet.orders)
            known[jet] = tables[jet] @ weights[quantity.columns]
        for jet in jets:
            slope = np.reshape(evaluate(partial(expression, jet), known), (-1, 1))
            if jet in tables:
                jacobian[:, parametrisation.quantities[jet.unknown].columns] += slope * tables[jet]
            else:
                jacobian += slope * changes[jet]
        return evaluate(expression, known) + np.zeros(len(points)), jacobian

    def _changes(self, jets: Sequence[Jet], points: Floats) -> dict[Jet, Floats]:
        """Each jet's derivatives, shaped (points, weights)."""
        found: dict[Jet, Floats] = {}
        for unknown in {jet.unknown for jet in jets}:
            own = [jet for jet in jets if jet.unknown == unknown]
            field = self._with([np.moveaxis(each[:, :, :, unknown], 0, 2).copy() for each in self.tangents])
            plan = plan_for([jet.orders for jet in own], points.shape[1])
            parts = np.array_split(points, len(points) * len(plan) * len(self.tangents[0]) // _NUMBERS + 1)
            table = np.concatenate([field.jets(part, plan) for part in parts], axis=1)
            found |= {jet: table[list(plan).index(jet.orders)] for jet in own}
        return found
