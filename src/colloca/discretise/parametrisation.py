"""The inferred quantities as a vector of weights, and the forward problem that each such vector gives.

A constant has one weight, its raw unknown. A field's raw unknown is one small network over the box of its coordinates,
and its weights are that network's output weights.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from colloca.arrays import Bools, Floats
from colloca.discretise.collocation import Known
from colloca.discretise.formulation import Formulation, Unsuited
from colloca.discretise.terms import Term
from colloca.language.calculus import partial
from colloca.language.evaluate import evaluate
from colloca.language.nodes import Coordinate, Expr, Jet, Orders, Positive, Supplied, find, supplied
from colloca.networks.sines import CellNetwork
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint

# Of a field's network, by the number of its coordinates.
_FIRST_DEGREE = (0, 12, 8, 6)
_MORE_DEGREES = (0, 6, 4, 2)
_NOT_ZERO = 1e-100  # stands for a raw unknown of 0, which could make a term drop out of the equations


class ConstantStandIn(sp.Symbol):
    """An inferred constant that has no value yet. Its name is its unknown's index."""


class FieldStandIn(Supplied):
    """Likewise a derivative of an inferred field. Each has a subclass."""

    unknown: int


class Forcing(NamedTuple):
    """∂F/∂(a jet of an inferred quantity), for one row of a term."""

    row: int
    stand_in: Expr
    expression: Expr


@dataclass(frozen=True, eq=False)
class ForcedTerm(Term):
    forcings: tuple[Forcing, ...] = ()


class ForwardProblem(Problem):
    """A problem less its inferred unknowns, which `substitute` removes from any expression."""

    origin: Problem
    substitute: Callable[[Expr], Expr]

    @classmethod
    def of(cls, origin: Problem, substitute: Callable[[Expr], Expr]) -> "ForwardProblem":
        def substituted(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
            return tuple(
                replace(
                    each, residuals=tuple(map(substitute, each.residuals)), written=tuple(map(substitute, each.written))
                )
                for each in constraints
            )

        scope = origin.scope
        own = tuple(name for name in scope.unknowns if name not in origin.statement.infer)
        problem = cls.__new__(cls)
        vars(problem).update(
            {key: value for key, value in vars(origin).items() if key != "division"},
            origin=origin,
            substitute=substitute,
            scope=replace(scope, unknowns=own),
            periodic=origin.periodic[: len(origin.unknowns) - len(origin.inferred)],
            equations=substituted(origin.equations),
            conditions=substituted(each for each in origin.conditions if not binds_inferred(origin, each)),
            outputs={},
            readings=(),
            costs=(),
        )
        return problem

    def equations_with(self, differentiate: Callable[[Expr, int], Expr]) -> list[Expr]:
        return list(map(self.substitute, self.origin.equations_with(differentiate)))


def binds_inferred(problem: Problem, condition: Constraint) -> bool:
    """Whether it is a condition on the inferred quantities alone."""
    return set(condition.unknowns) <= set(problem.inferred)


@dataclass(frozen=True, eq=False)
class Quantity:
    """One inferred constant or field."""

    unknown: int
    axes: tuple[int, ...]
    network: CellNetwork
    low: Floats
    high: Floats
    columns: slice  # among the weights

    def table(self, orders: Orders, *coordinates: Floats) -> Floats:
        """A derivative of each of its network's outputs, shaped (*points, outputs)."""
        if not self.axes:
            return np.ones((1, 1))
        points = np.stack(np.broadcast_arrays(*coordinates), axis=-1)
        local = 2 * (points.reshape(-1, len(self.axes)) - self.low) / (self.high - self.low) - 1
        stretch = np.prod((2 / (self.high - self.low)) ** np.array(orders))
        return stretch * self.network.table(local, [orders])[0].reshape(*points.shape[:-1], -1)

    def table_at(self, points: Floats, orders: Orders | None = None) -> Floats:
        """For points and orders in all the problem's coordinates."""
        own = tuple(orders[axis] if orders else 0 for axis in self.axes)
        return np.broadcast_to(self.table(own, *points.T[list(self.axes)]), (len(points), self.network.size))


class Template:
    """The forward problem with stand-ins for the inferred quantities, so that it is formulated only once."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        constraints = (*problem.equations, *problem.conditions)
        for switch in find(Positive, *(residual for each in constraints for residual in each.residuals)):
            jets = find(Jet, switch)
            if any(jet.unknown in problem.inferred for jet in jets) and problem.scope.free_axes(switch):
                raise Unsuited("a jump whose place depends on an inferred quantity")
        self._stand_ins: dict[Jet, Expr] = {}
        self._forcings: dict[Term, list[Forcing]] = {}
        self.forward = ForwardProblem.of(problem, self.with_stand_ins)

    def with_stand_ins(self, expression: Expr) -> Expr:
        jets = [jet for jet in find(Jet, expression) if jet.unknown in self.problem.inferred]
        return expression.xreplace({jet: self._stand_in(jet) for jet in jets})

    def _stand_in(self, jet: Jet) -> Expr:
        axes = self.problem.scope.axes(jet.unknown)
        if sum(jet.orders) > sum(jet.orders[axis] for axis in axes):
            return sp.S.Zero
        if not axes:
            return ConstantStandIn(str(jet.unknown))
        if jet not in self._stand_ins:
            orders = tuple(jet.orders[axis] for axis in axes)
            members = {"unknown": jet.unknown, "orders": orders, "call": staticmethod(lambda _, x, *__: 0 * x)}
            self._stand_ins[jet] = type(f"Inferred{jet.name}", (FieldStandIn,), members)(*map(Coordinate.of, axes))
        return self._stand_ins[jet]

    def forcings(self, term: Term) -> list[Forcing]:
        if term not in self._forcings:
            leaf = Jet.of(-1, ())
            self._forcings[term] = [
                Forcing(row, node, partial(expression.xreplace({node: leaf}), leaf).xreplace({leaf: node}))
                for row, expression in enumerate(term.expressions)
                for node in find((ConstantStandIn, FieldStandIn), expression)
            ]
        return self._forcings[term]


@dataclass(frozen=True, eq=False)
class Parametrisation:
    template: Template
    level: int  # how often the fields' networks have been enlarged

    @functools.cached_property
    def quantities(self) -> dict[int, Quantity]:
        """By unknown."""
        problem = self.template.problem
        found: dict[int, Quantity] = {}
        first = 0
        for unknown in problem.inferred:
            axes = problem.scope.axes(unknown)
            network = CellNetwork(len(axes), _FIRST_DEGREE[len(axes)] + self.level * _MORE_DEGREES[len(axes)])
            low, high = (np.array(ends)[list(axes)] for ends in (problem.box.low, problem.box.high))
            found[unknown] = Quantity(unknown, axes, network, low, high, slice(first, first + network.size))
            first += network.size
        return found

    @property
    def fields(self) -> list[Quantity]:
        return [each for each in self.quantities.values() if each.axes]

    @property
    def constants(self) -> list[Quantity]:
        return [each for each in self.quantities.values() if not each.axes]

    @functools.cached_property
    def kept(self) -> Bools:
        """The weights that the level below has too."""
        smaller = replace(self, level=self.level - 1)
        return self.adopted(np.ones(smaller.size), smaller) > 0

    @property
    def size(self) -> int:
        return sum(each.network.size for each in self.quantities.values())

    @property
    def degree(self) -> int:
        return max(each.network.degree for each in self.quantities.values())

    def adopted(self, weights: Floats, smaller: "Parametrisation") -> Floats:
        """The weights that give the same functions as those of a lower degree."""
        found = np.zeros(self.size)
        for own, other in zip(self.quantities.values(), smaller.quantities.values()):
            places = {tuple(index): place for place, index in enumerate(own.network.indices.tolist())}
            found[own.columns][[places[tuple(index)] for index in other.network.indices.tolist()]] = weights[
                other.columns
            ]
        return found

    def table(self, stand_in: Expr, known: Known) -> tuple[slice, Floats]:
        """The weights that a stand-in depends on, and its slope in each at the points that `known` has."""
        if isinstance(stand_in, ConstantStandIn):
            return self.quantities[int(stand_in.name)].columns, np.ones((1, 1))
        quantity = self.quantities[stand_in.unknown]
        return quantity.columns, quantity.table(stand_in.orders, *(evaluate(each, known) for each in stand_in.args))

    def formulation_at(self, formulation: Formulation, weights: Floats, with_outputs: bool = False) -> Formulation:
        """One of the template's, with the values that these weights give."""
        template = self.template
        value_of = functools.cache(functools.partial(self._value, weights))

        def substitute(expression: Expr) -> Expr:
            return expression.xreplace(
                {node: value_of(node) for node in find((ConstantStandIn, FieldStandIn), expression)}
            )

        terms = []
        for term in formulation.terms:
            if forcings := template.forcings(term):
                own = tuple(each._replace(expression=substitute(each.expression)) for each in forcings)
                expressions = tuple(map(substitute, term.expressions))
                term = ForcedTerm(term.kind, term.names, expressions, term.place, term.averaged, forcings=own)
            terms.append(term)
        problem = ForwardProblem.of(template.problem, lambda each: substitute(template.with_stand_ins(each)))
        if with_outputs:
            problem.outputs.update({name: problem.substitute(each) for name, each in template.problem.outputs.items()})
        return replace(formulation, problem=problem, terms=tuple(terms))

    def _value(self, weights: Floats, stand_in: Expr) -> Expr:
        if isinstance(stand_in, ConstantStandIn):
            return sp.Float(weights[self.quantities[int(stand_in.name)].columns].item() or _NOT_ZERO)
        quantity = self.quantities[stand_in.unknown]

        def call(orders: Orders, *coordinates: Floats) -> Floats:
            return quantity.table(orders, *coordinates) @ weights[quantity.columns]

        return supplied(type(stand_in).__name__, call, stand_in.orders)(*stand_in.args)
