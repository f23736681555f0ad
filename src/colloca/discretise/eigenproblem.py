"""An eigenproblem, recognised in a problem's residuals: A(z)u = 0, and conditions that give each mode its size.

A is a polynomial in the *spectral parameter* z. That is the inferred constant, or a function of it such as (2πf)².
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from colloca.arrays import Floats, Numbers
from colloca.discretise.collocation import Discretisation
from colloca.discretise.equations import Equations
from colloca.discretise.formulation import Formulation, TermBuilder, formulate
from colloca.discretise.stages import Stages
from colloca.discretise.starting import with_held_values
from colloca.language.calculus import partial
from colloca.language.evaluate import constant, evaluate
from colloca.language.nodes import Derived, Expr, Held, Jet, Magnitude, Positive, Where, find
from colloca.problem.problem import Problem
from colloca.problem.regions import Constraint
from colloca.problem.restating import changed

Z = sp.Symbol("z")  # the real part of the spectral parameter
_BISECTIONS = 56
_DECADES = np.logspace(-16, 16, 257)  # of distances from the guess and from 0, between which z is inverted
_RAW_REACH = 60.0  # of a bounded constant's raw unknown, which is a logarithm


@dataclass(frozen=True, eq=False)
class Parameter:
    """The inferred constant λ and the spectral parameter z, both as functions of the raw unknown that is stored."""

    raws: tuple[Jet, ...]  # two if it is complex, and then λ = z = raw
    value: Expr
    spectral: Expr
    start: complex  # the raw unknown at the guess

    @property
    def is_complex(self) -> bool:
        return len(self.raws) == 2

    def value_at(self, raws: Numbers) -> Numbers:
        return raws if self.is_complex else evaluate(self.value, {self.raws[0]: raws})

    def spectral_at(self, raws: Numbers) -> Numbers:
        return raws if self.is_complex else evaluate(self.spectral, {self.raws[0]: raws})

    @property
    def guess(self) -> complex:
        return self.value_at(np.array([self.start]))[0]

    @functools.cached_property
    def branch(self) -> Floats:
        """Raw values around the guess, in the order in which z rises, as far as it does."""
        grid = np.linspace(-_RAW_REACH, _RAW_REACH, 481)
        if self.value == self.raws[0]:
            offsets = (abs(self.start) or 1.0) * np.concatenate([-_DECADES, [0], _DECADES])
            grid = np.unique([*offsets, *(self.start.real + offsets[np.abs(offsets) > 1e-3 * abs(self.start)])])
        signs = np.sign(np.diff(self.spectral_at(grid)))
        here = min(int(np.searchsorted(grid, self.start.real)), len(signs) - 1)
        turns = np.flatnonzero((signs != signs[here]) & (signs != 0))
        kept = grid[turns[turns < here].max(initial=-1) + 1 : turns[turns > here].min(initial=len(signs)) + 1]
        return kept if signs[here] > 0 else kept[::-1]

    def raw_of(self, z: Numbers, slack: Floats) -> Numbers:
        """NaN where no value within the bounds comes within `slack` of giving z."""
        if self.is_complex:
            return z
        raws = z.real
        if not self.spectral == self.value == self.raws[0]:
            above = np.searchsorted(self.spectral_at(self.branch), z.real).clip(1, len(self.branch) - 1)
            low, high = self.branch[above - 1], self.branch[above]
            for _ in range(_BISECTIONS):
                raws = (low + high) / 2
                is_short = self.spectral_at(raws) < z.real
                low, high = np.where(is_short, raws, low), np.where(is_short, high, raws)
        return np.where(np.abs(self.spectral_at(raws) - z) <= slack, raws, np.nan)

    def reach(self, distance: float, centre: complex) -> float:
        """The radius about `centre`, in z, that holds every allowed λ within a distance of the guess."""
        if self.is_complex or self.spectral == self.value == self.raws[0]:
            return abs(self.guess - centre) + distance
        ends = self.guess.real + np.array([-distance, distance])
        values = self.value_at(self.branch)
        order = np.argsort(values)
        return float(np.abs(np.interp(ends, values[order], self.spectral_at(self.branch)[order]) - centre).max())


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    formulation: Formulation  # without the normalising conditions
    normalising: Formulation  # those alone
    parameter: Parameter
    taylor: dict[Expr, list[Expr]]  # for each slope, its Taylor coefficients about Z, at a mode of size 0
    exact: bool  # whether they tell all; otherwise the modes are only a start for Newton's method
    count: int

    @property
    def name(self) -> str:
        return self.formulation.problem.scope.owners[self.parameter.raws[0].unknown]

    @property
    def degree(self) -> int:
        return max(map(len, self.taylor.values())) - 1

    def slopes(self, discretisation: Discretisation, shift: complex, order: int) -> list[Floats]:
        """For each block, those of Aⱼ, where A(shift + μ) = Σ μʲAⱼ."""
        found = []
        for block in discretisation.blocks:
            known = block.coordinates(np.zeros(1)) | {Z: np.float64(shift.real)}
            known |= dict.fromkeys(self.parameter.raws[1:], np.float64(shift.imag))
            slopes = np.zeros((len(block.term.slopes), len(block.site)))
            for values, slope in zip(slopes, block.term.slopes):
                if block.term.jets[slope.jet] not in self.parameter.raws and order < len(self.taylor[slope.expression]):
                    values[:] = evaluate(self.taylor[slope.expression][order], known)
            found.append(np.where(np.isfinite(slopes), slopes, 0.0))
        return found

    def resized(self, size: float) -> Problem:
        """The problem whose modes are that many times as large, without the outputs."""
        problem, raws = self.formulation.problem, self.parameter.raws
        conditions = list(problem.conditions)
        for place, condition in enumerate(conditions):
            if _is_normalising(problem, condition, raws):
                scaled = {jet: jet / size for jet in find(Jet, *condition.residuals) if jet not in raws}
                residuals = tuple(residual.xreplace(scaled) for residual in condition.residuals)
                conditions[place] = replace(condition, residuals=residuals)
        return changed(problem, conditions=tuple(conditions), outputs={})

    def with_eigenvalues(self, discretisation: Discretisation, vectors: Floats, raws: Numbers) -> Floats:
        """The vectors with those raw values in the constant's place."""
        vectors = vectors.copy()
        lumped = discretisation.space.split(vectors)[1]
        for raw, part in zip(self.parameter.raws, (raws.real, raws.imag)):
            lumped[:, self.formulation.lumped.index(raw.unknown)] = part
        return vectors


class Normalisation:
    """The normalising conditions on one space."""

    def __init__(self, eigenproblem: Eigenproblem, discretisation: Discretisation) -> None:
        self._equations = Equations(Discretisation.on(eigenproblem.normalising, discretisation.space), Stages.steady())
        self._held = eigenproblem.normalising.count - eigenproblem.formulation.count

    def residuals(self, vector: Floats) -> Floats:
        discretisation = self._equations.discretisation
        extended = with_held_values(discretisation, np.concatenate([vector, np.zeros(self._held)]))
        found = zip(discretisation.blocks, self._equations.residuals(extended[None]))
        return np.concatenate([own.mean(axis=(1, 2)) for block, own in found if block.term.kind != "integral"])


def eigenproblem_of(problem: Problem) -> Eigenproblem | None:
    """None unless there is one inferred constant, and all but a normalising condition hold for a mode of size 0."""
    if len(problem.statement.infer) != 1:
        return None
    raws = tuple(problem.scope.values()[index] for index in problem.inferred)
    normalising = [each for each in problem.conditions if _is_normalising(problem, each, raws)]
    kept = tuple(each for each in problem.conditions if each not in normalising)
    residuals = [residual for each in (*problem.equations, *kept) for residual in each.residuals]
    sizing = [each for each in normalising if any(_at_rest(residual, raws) != 0 for residual in each.residuals)]
    if len(sizing) != 1 or any(_at_rest(residual, raws) != 0 for residual in residuals):
        return None
    formulation = replace(formulate(changed(problem, conditions=kept), None), problem=problem)
    builder = TermBuilder(replace(formulation, terms=()))
    for condition in normalising:
        builder.add_condition(condition)

    terms = formulation.terms
    slopes = {slope.expression for term in terms for slope in term.slopes if term.jets[slope.jet] not in raws}
    switches = find(Positive, *(expression for term in terms for expression in term.expressions))
    linear = set(find(Jet, *slopes, *switches)) <= set(raws)
    parts = [constant(problem.guesses.get(raw.unknown, sp.S.Zero)) for raw in raws]
    start = complex(*parts) if len(raws) == 2 else parts[0]
    at_rest = {slope: _at_rest(slope, raws) for slope in slopes}
    spectral, polynomials = _polynomials(at_rest, raws)
    if spectral is None:
        polynomials = {slope: _tangent(each, raws[0], parts[0]) for slope, each in at_rest.items()}
    taylor = {slope: _taylor(polynomial) for slope, polynomial in polynomials.items()}
    if max(map(len, taylor.values())) < 2:
        return None
    name, entry = next(iter(problem.statement.infer.items()))
    value = raws[0] if len(raws) == 2 else problem.expression(name)
    parameter = Parameter(raws, value, raws[0] if spectral is None else spectral, start)
    exact = linear and spectral is not None
    return Eigenproblem(formulation, builder.finished(), parameter, taylor, exact, entry.count or 1)


def _is_normalising(problem: Problem, condition: Constraint, raws: Sequence[Jet]) -> bool:
    """Whether it is one equation between numbers that fixes a mode's size, or the phase of a complex one."""
    is_lumped = not any(map(problem.scope.free_axes, condition.residuals))
    is_at_a_point = len(condition.patches) == 1 and not condition.patches[0].box.width.any()
    has_size = any(_at_rest(residual, raws) != 0 for residual in condition.residuals)
    has_phase = bool(problem.scope.complex) and len(condition.residuals) == 1
    return (is_lumped or is_at_a_point) and (has_size or has_phase)


def _at_rest(expression: Expr, raws: Sequence[Jet]) -> Expr:
    """For a mode of size 0."""

    def is_zero(node: Expr) -> bool:
        if isinstance(node, Where):
            return node.args[1] == node.args[2] == 0
        return isinstance(node, Held | Derived | Magnitude | Positive) and node.args[0] == 0

    zeros = {jet: sp.S.Zero for jet in find(Jet, expression) if jet not in raws}
    return expression.xreplace(zeros).replace(is_zero, lambda _: sp.S.Zero)


def _polynomials(slopes: dict[Expr, Expr], raws: Sequence[Jet]) -> tuple[Expr | None, dict[Expr, list[Expr]]]:
    """A function z of the raw unknown in which the slopes are polynomials, if there is one, and their coefficients."""
    separated = {slope: _separated(each, raws[0]) for slope, each in slopes.items()}
    factors = {factor for each in separated.values() for factor in each} - {sp.S.One}
    powers = {factor: (factor, sp.S.One) if len(factors) == 1 else factor.as_base_exp() for factor in factors}
    bases = {base for base, _ in powers.values()}
    if len(bases) != 1 or not all(power.is_Integer and power > 0 for _, power in powers.values()):
        return None, {}
    (base,) = bases
    if base.free_symbols != {raws[0]} or (len(raws) == 2 and base != raws[0]):
        return None, {}
    found = {}
    for slope, coefficients in separated.items():
        by_power = {0 if factor == 1 else int(powers[factor][1]): each for factor, each in coefficients.items()}
        found[slope] = [by_power.get(power, sp.S.Zero) for power in range(max(by_power) + 1)]
    return base, found


def _separated(expression: Expr, raw: Jet) -> dict[Expr, Expr]:
    """As a sum of factors that hold the raw unknown, each with a coefficient that does not."""
    if not expression.has(raw):
        return {sp.S.One: expression}
    if isinstance(expression, Where) and not expression.args[0].has(raw):
        test, *branches = expression.args
        first, second = (_separated(branch, raw) for branch in branches)
        return {factor: Where(test, first.get(factor, 0), second.get(factor, 0)) for factor in first | second}
    if expression.is_Add:
        return _summed([pair for term in expression.args for pair in _separated(term, raw).items()])
    is_power = expression.is_Pow and expression.exp.is_Integer and expression.exp > 0
    if not (expression.is_Mul or is_power):
        return {expression: sp.S.One}
    product = {sp.S.One: sp.S.One}
    for part in [expression.base] * int(expression.exp) if is_power else expression.args:
        product = _summed([(f * g, a * b) for f, a in product.items() for g, b in _separated(part, raw).items()])
    return product


def _summed(pairs: list[tuple[Expr, Expr]]) -> dict[Expr, Expr]:
    return {key: sp.Add(*(each for factor, each in pairs if factor == key)) for key, _ in pairs}


def _tangent(expression: Expr, raw: Jet, start: float) -> list[Expr]:
    """The coefficients of the tangent at the guess."""
    value, slope = (each.xreplace({raw: sp.Float(start)}) for each in (expression, partial(expression, raw)))
    return [value - start * slope, slope] if slope != 0 else [value]


def _taylor(coefficients: list[Expr]) -> list[Expr]:
    """The coefficients of p(Z + μ) in μ."""
    return [
        sp.Add(*(sp.binomial(m, j) * each * Z ** (m - j) for m, each in enumerate(coefficients) if m >= j))
        for j in range(len(coefficients))
    ]
