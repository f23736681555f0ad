"""A problem restated for cells: which coordinates they divide, which unknowns they hold, and the terms that vanish.

An unknown that depends on none of the cells' coordinates is *lumped*: it is one number at each time. So is each
integral and held value, which gets a term of its own to define it. Every other residual then reads one point only,
and the few lumped rows and columns make a dense border around a sparse matrix.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from colloca.arrays import Bools, Floats
from colloca.discretise.terms import MEASURE, FarCoordinate, FarJet, Place, Term
from colloca.language.calculus import diff
from colloca.language.features import Features, switch_arguments
from colloca.language.nodes import Coordinate, Derived, Expr, Held, Integrated, Jet, Normal, Shifted, Summed, find, walk
from colloca.partition.layout import Layout
from colloca.problem.interfaces import axes_of, matching
from colloca.problem.patches import Patch
from colloca.problem.problem import Problem
from colloca.problem.reading import boundary_part
from colloca.problem.regions import Constraint

MOST_AXES = 3
SEAMS = "the matching between cells"


class Unsuited(Exception):
    """The problem has a part that cells do not take. The message names it."""


@dataclass(frozen=True, eq=False)
class Formulation:
    problem: Problem
    layout: Layout
    time: int | None  # the coordinate that is marched in
    fields: tuple[int, ...]  # the unknowns that the cells hold
    lumped: tuple[int, ...]  # the others. Those past the problem's own are integrals and held values
    terms: tuple[Term, ...]  # the equations first

    @property
    def axes(self) -> tuple[int, ...]:
        return self.layout.axes

    @property
    def count(self) -> int:
        """Of all the unknowns."""
        return len(self.fields) + len(self.lumped)

    @functools.cached_property
    def linear(self) -> bool:
        return all(term.linear for term in self.terms)

    @functools.cached_property
    def smooth(self) -> bool:
        """Whether the terms have no jump, kink or root in an unknown, at which Newton's method may fail unfairly."""
        nodes = list(walk(*(expression for term in self.terms for expression in term.expressions)))
        roots = [node.base for node in nodes if node.is_Pow and not node.exp.is_Integer]
        return not find(Jet, *switch_arguments(nodes), *roots)

    @functools.cached_property
    def is_gentle(self) -> bool:
        """Whether it is smooth, and no coefficient of a derivative can be steep in an unknown.

        Coarse cells fail to conserve a flux through such a coefficient, which looks like a fault of the problem's.
        """
        slopes = [each.expression for term in self.terms for each in term.slopes if any(term.jets[each.jet].orders)]
        return self.smooth and not find(Jet, *Features(slopes).leaves)

    @functools.cached_property
    def changing(self) -> bool:
        """Whether any coefficient depends on the marched time."""
        return self.time in axes_of(*(slope.expression for term in self.terms for slope in term.slopes))

    @functools.cached_property
    def periodic(self) -> Bools:
        return np.array([axis in self.problem.periodic[self.fields[0]] for axis in self.axes], bool)

    @functools.cached_property
    def units(self) -> Floats:
        """The length that counts as 1 along each axis. In Cartesian space it is the same along all."""
        widths = self.layout.high - self.layout.low
        scope = self.problem.scope
        alike = scope.system in (None, "cartesian", "axisymmetric") and scope.time not in self.axes
        usual = all(scope.coordinates[axis] in ("x", "y", "z", "r") for axis in self.axes)
        return np.full(len(widths), widths.max(initial=0)) if alike and usual else widths

    def rate(self, jet: Jet) -> int:
        """Its order in the marched time."""
        return 0 if self.time is None else jet.orders[self.time]

    @functools.cached_property
    def rates(self) -> list[int]:
        """The highest order in time of each unknown."""
        jets = [jet for term in self.terms for jet in term.jets]
        return [max((self.rate(jet) for jet in jets if jet.unknown == k), default=0) for k in range(self.count)]

    def constraints(self, term: Term) -> Bools:
        """Which of its rows are equations of lower order than the highest, and steady, as continuity is in a flow."""
        jets = [find(Jet, expression) for expression in term.expressions]
        orders = np.array([max((sum(jet.orders) for jet in own), default=0) for own in jets])
        steady = np.array([not any(map(self.rate, own)) for own in jets])
        return (orders > 0) & (orders < max(self.orders)) & steady & (term.kind == "equation")

    @functools.cached_property
    def orders(self) -> list[int]:
        """The highest order in space of each unknown in the equations."""
        jets = [jet for term in self.terms if term.kind == "equation" for jet in term.jets]
        spatial = [(jet.unknown, sum(jet.orders) - self.rate(jet)) for jet in jets]
        return [max((order for unknown, order in spatial if unknown == k), default=0) for k in range(self.count)]

    @property
    def couples_points(self) -> bool:
        """Whether the equations have a derivative in space. If not, each point follows an ODE of its own."""
        return any(self.orders)


def formulate(problem: Problem, time: int | None) -> Formulation:
    """For marching in `time`, which leaves the initial conditions out, or for cells over every coordinate."""
    scope = problem.scope
    axes = tuple(axis for axis in range(len(problem.coordinates)) if axis != time)
    if scope.vector or len(axes) > MOST_AXES:
        raise Unsuited("more than three coordinates")
    if scope.parameters and len(problem.coordinates) > MOST_AXES:  # a trained network is then the faster
        raise Unsuited("more than three coordinates and parameters in all")
    fields = tuple(k for k in range(len(problem.unknowns)) if set(axes) <= set(scope.axes(k)))
    lumped = tuple(k for k in range(len(problem.unknowns)) if k not in fields)
    if not fields or any(set(axes) & set(scope.axes(k)) for k in lumped):
        raise Unsuited("an unknown over only some of the space coordinates")
    if len({problem.periodic[k] for k in fields}) > 1:
        raise Unsuited("unknowns that are periodic in different coordinates")
    tests = [patch.test for condition in problem.conditions for patch in condition.patches]
    if any(time in (used := axes_of(argument)) and len(used) > 1 for argument in switch_arguments(walk(*tests))):
        raise Unsuited("a condition whose place moves")
    empty = Formulation(problem, Layout.of(problem, axes), time, fields, lumped, ())
    builder = TermBuilder(empty)
    builder.add_equations(problem.equations)
    if axes:
        builder.add_seams(problem.equations_with(_keeping_fluxes))
    for condition in problem.conditions:
        if time is None or condition.kind != "initial":
            builder.add_condition(condition)
    return builder.finished()


def _keeping_fluxes(expression: Expr, axis: int) -> Expr:
    """The derivative, left unexpanded where it would have mixed derivatives, which hide whose flux they were.

    A wall's condition sets the true traction, so forces balance only if that same traction is matched between cells.
    """
    across = any(sum(jet.orders) > jet.orders[axis] for jet in find(Jet, expression))
    return Derived(expression, axis) if across and not isinstance(expression, Jet) else diff(expression, axis)


class TermBuilder:
    """Adds terms to a formulation, and a lumped unknown for each integral or held value in them."""

    def __init__(self, formulation: Formulation) -> None:
        self.base = formulation
        self.problem = formulation.problem
        self.terms = list(formulation.terms)
        self.lumped = list(formulation.lumped)
        self._stand_ins: dict[Expr, Jet] = {}

    def finished(self) -> Formulation:
        terms = tuple(replace(term, followed=self.base.layout.tests) for term in self.terms)
        return replace(self.base, lumped=tuple(self.lumped), terms=terms)

    def add(self, kind: str, names: Sequence[str], expressions: Sequence[Expr], place: Place) -> None:
        position = len(self.terms)  # before the terms that define its integrals
        self.terms.insert(position, Term(kind, tuple(names), tuple(map(self.pointwise, expressions)), place))

    def add_equations(self, equations: Sequence[Constraint]) -> None:
        named = [(equation.name, residual) for equation in equations for residual in equation.residuals]
        for place, local in (Place("interior"), True), (Place("lumped"), False):
            chosen = [(name, residual) for name, residual in named if self._is_local(residual) == local]
            if chosen:
                names, residuals = zip(*chosen)
                self.add("equation", names, residuals, place)

    def add_seams(self, written: Sequence[Expr]) -> None:
        """Between cells the same must match as across a material interface, and that is read from the equations."""
        values = [self.problem.scope.values()[k] for k in self.base.fields]
        residuals = [self._two_sided(each) for each in matching(written, values, set(self.base.axes), 1.0)]
        residuals += self._against_weak_solutions()
        if residuals:
            self.add("interface", [SEAMS] * len(residuals), residuals, Place("seam"))

    def _against_weak_solutions(self) -> list[Expr]:
        """The jumps of what a first-order term is nonlinear in.

        Its flux can be continuous across a shock that no viscosity would leave standing.
        """
        equations = self.terms[0]
        orders = self.finished().orders
        jumps: dict[Expr, None] = {}
        for slope in equations.slopes:
            jet = equations.jets[slope.jet]
            axes = [axis for axis in self.base.axes if jet.orders[axis]]
            if axes and orders[jet.unknown] == 1:
                for own in find(Jet, slope.expression):
                    if own.unknown == jet.unknown and not self.base.rate(own):
                        jumps[Normal.of(axes[0]) * (FarJet(own.name) - own)] = None
        return list(jumps)

    def add_condition(self, condition: Constraint) -> None:
        names = [condition.name] * len(condition.residuals)
        if self.base.axes and not any(map(self._is_local, condition.residuals)):
            self.add(condition.kind, names, condition.residuals, Place("lumped"))
            return
        walls = tuple(filter(self._is_wall, condition.patches))
        if walls:
            extra = self._constraints_for(condition)
            place = Place("wall", replace(condition, patches=walls))
            self.add(condition.kind, [*names, *extra.values()], [*condition.residuals, *extra], place)
        for patch in condition.patches:
            if patch not in walls:
                fixed = {axis: patch.box.low[axis] for axis in self.base.axes if not patch.box.width[axis]}
                place = Place("section" if fixed else "interior", None, fixed, patch.test, patch.face)
                self.add(condition.kind, names, condition.residuals, place)

    def _is_wall(self, patch: Patch) -> bool:
        """A periodic face is a seam, and has no wall."""
        if patch.face and patch.face[0] in self.problem.periodic[self.base.fields[0]]:
            return False
        return patch.oriented and patch.dimension == self.problem.box.dimension - 1

    def _constraints_for(self, condition: Constraint) -> dict[Expr, str]:
        """The equations of lower order, by name, if a condition sets an unknown of lower order alone.

        A pressure on a wall stands for a traction only where the flow has no divergence. Least squares would otherwise
        give up that constraint in a layer as thin as the cells allow.
        """
        orders = self.finished().orders
        if not all(0 < orders[unknown] < max(orders) for unknown in condition.unknowns):
            return {}
        equations = self.terms[0]
        lower = self.finished().constraints(equations)
        return {each: name for each, name, chosen in zip(equations.expressions, equations.names, lower) if chosen}

    def add_initial(self, condition: Constraint) -> None:
        """Its place is the interior at one time, or a part of that."""
        names = [condition.name] * len(condition.residuals)
        for patch in condition.patches:
            if patch.dimension != len(self.base.axes):
                raise Unsuited("an initial condition on the boundary alone")
            local = any(jet.unknown in self.base.fields for jet in find(Jet, *condition.residuals))
            self.add("initial", names, condition.residuals, Place("interior" if local else "lumped", test=patch.test))

    def _is_local(self, residual: Expr) -> bool:
        return not self.base.axes or bool(self.problem.scope.free_axes(residual) & set(self.base.axes))

    def _two_sided(self, residual: Expr) -> Expr:
        sides = {}
        for node in find(Shifted, residual):
            inner = self.pointwise(node.args[0])
            far = {jet: FarJet(jet.name) for jet in find(Jet, inner) if jet.unknown in self.base.fields}
            far |= {Coordinate.of(axis): FarCoordinate.of(axis) for axis in self.base.axes}
            sides[node] = inner.xreplace(far) if node.args[1] > 0 else inner
        return residual.xreplace(sides)

    def pointwise(self, expression: Expr) -> Expr:
        """With a lumped unknown in place of each integral and held value."""
        nodes = list(walk(expression, stop=Held))
        changes = {node: self._stand_in(node) for node in nodes if isinstance(node, Held)}
        for jet in nodes:
            if isinstance(jet, Jet) and jet.unknown in self.lumped and sum(jet.orders) > self.base.rate(jet):
                changes[jet] = sp.S.Zero
        return expression.xreplace(changes)

    def _stand_in(self, node: Expr) -> Jet:
        if node not in self._stand_ins:
            integrand, place = self._unwrapped(node)
            integrand = self.pointwise(integrand)
            unknown = len(self.base.fields) + len(self.lumped)
            self.lumped.append(unknown)
            self._stand_ins[node] = Jet.of(unknown, (0,) * len(self.problem.coordinates))
            definition = MEASURE * integrand - self._stand_ins[node]
            self.terms.append(Term("integral", ("an integral or a held value",), (definition,), place, averaged=True))
        return self._stand_ins[node]

    def _unwrapped(self, node: Expr) -> tuple[Expr, Place]:
        """The integrand and the place of nested integrals and held values."""
        fixed: dict[int, float] = {}
        covered: set[int] = set()
        part = None
        while isinstance(node, Held) and not covered & set(node.axes):
            if isinstance(node, Summed):
                part = node.part
            elif not isinstance(node, Integrated):
                fixed[node.axes[0]] = float(node.args[2])
            covered |= set(node.axes)
            node = node.args[0]
        if self.base.time in covered or self.problem.scope.free_axes(node) & set(self.base.axes) - covered:
            raise Unsuited("an integral or a held value that varies in space")
        if part is not None:
            if fixed or covered != set(self.base.axes):
                raise Unsuited("an integral over an outline at one value of another coordinate")
            patches = boundary_part(part, self.problem.domain, self.problem.scope)
            return node, Place("wall", Constraint(part, part, "boundary", (), patches))
        for axis in set(self.base.axes) - covered:  # nothing depends on it
            fixed[axis] = float(self.problem.box.centre[axis])
        return node, Place("section" if fixed else "interior", None, fixed)
