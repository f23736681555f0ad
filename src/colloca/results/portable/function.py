"""Expressions of a solution as a JAX function of the coordinates."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp

from colloca.arrays import Array, Floats
from colloca.errors import InputError
from colloca.geometry.box import SLACK
from colloca.language.evaluate import evaluate
from colloca.language.maps import Unbounded
from colloca.language.nodes import Coordinate, Expr, Held, Jet, Normal, find
from colloca.language.vectors import EachJet
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Windows
from colloca.problem.problem import Problem
from colloca.results.portable.cells import CellFunction
from colloca.results.portable.places import indicators, signed_distance
from colloca.results.portable.program import Program, Variable
from colloca.results.portable.trained import check_trained, trained_values

if TYPE_CHECKING:
    from colloca.results.solution import Solution

_ROUNDINGS = 4  # units in the last place by which a point of an outline may miss it
_CHECKS = 64  # points at which the function is compared with the solution
_AGREEMENT = 1e-6  # of an expression's largest value. Derivatives in tiny cells keep few more digits
_SINGLE_AGREEMENT = 1e-4  # in single precision, unless the solution's own error is larger


@dataclass(frozen=True, eq=False)
class PointFunction:
    """From the physical coordinates of one point to the expressions' values, which are NaN outside the domain."""

    problem: Problem
    unknowns: Callable[[Array, Array], Array]  # from a point of the box, and the uncertainty in its place
    expressions: tuple[Expr, ...]

    def __call__(self, physical: Array, epsilon: Array) -> Array:
        """`epsilon` is the machine's, in the precision that it will run in."""
        box = self.problem.box
        point = self._in_box(physical)
        fixed = jax.lax.stop_gradient(point)
        rounding = _ROUNDINGS * epsilon * np.abs([box.low, box.high]).max(axis=0)
        inside = jnp.sum(1.0 * ~(jnp.abs(fixed - box.centre) <= (0.5 + SLACK) * box.width + rounding)) == 0
        beyond, size = self._beyond_outline(fixed)
        in_space = rounding[np.array(self.problem.scope.space_axes or (0,))].max()
        inside &= beyond <= SLACK * size + in_space
        values = self._values(self.expressions, point, in_space + 2 * jnp.maximum(beyond, 0))
        return values * jnp.where(inside, 1.0, jnp.nan)  # as a factor, so that the derivatives are NaN too

    def _beyond_outline(self, point: Array) -> tuple[Array, float]:
        """How far the point lies outside the domain's shape or ball, and the size of that."""
        domain = self.problem.domain
        if domain.shape:
            return signed_distance(domain.shape, point[np.array(domain.axes)]), domain.shape.bounds.width.max()
        if domain.bulk and domain.bulk.round:
            radius = domain.bulk.half
            return jnp.sqrt(jnp.sum((point[domain.bulk.span] - domain.bulk.centre) ** 2)) - radius, radius
        return 0.0, 0.0

    def _in_box(self, physical: Array) -> Array:
        maps = self.problem.scope.maps
        if not maps:
            return physical
        # The ends of a moving range do not depend on the mapped coordinates, so any values of those will do.
        inner = jnp.stack([np.mean(maps[axis].ends) if axis in maps else value for axis, value in enumerate(physical)])
        columns = list(physical)
        for axis, each in maps.items():
            if isinstance(each, Unbounded):
                columns[axis] = _compressed(each, physical[axis])
            else:
                low, length = self._values((sp.S(each.low), sp.S(each.stretch)), inner, 0.0)
                columns[axis] = (physical[axis] - low) / length
        return jnp.stack(columns)

    def _values(self, expressions: Sequence[Expr], point: Array, reach: Array) -> Array:
        known: dict[Any, Array] = {Coordinate: point[:, None]}
        known |= indicators(expressions, {Coordinate: jax.lax.stop_gradient(point)[:, None]}, reach, jnp)
        jets = find(Jet, *expressions)
        derivatives = {orders: self._derivative(orders, point, reach) for orders in sorted({j.orders for j in jets})}
        known |= {jet: derivatives[jet.orders][jet.unknown] for jet in jets}
        return jnp.concatenate([evaluate(each, known, jnp) + jnp.zeros(1) for each in expressions])

    def _derivative(self, orders: Sequence[int], point: Array, reach: Array) -> Array:
        """Of every unknown, by nested forward mode."""
        if not any(orders):
            return self.unknowns(point, reach)
        step = np.eye(len(orders), dtype=int)[np.argmax(orders)]
        lower = functools.partial(self._derivative, tuple(orders - step), reach=reach)
        return jax.jvp(lower, (point,), (jnp.asarray(step, point.dtype),))[1]


def _compressed(unbounded: Unbounded, value: Array) -> Array:
    """The η at which x = origin + scale·η/(pole − |η|ᵏ)."""
    pole = float(unbounded.gap.xreplace({Coordinate.of(unbounded.axis): sp.S.Zero}))
    farthest = 1 / (pole - 1)
    distance = jnp.clip((value - unbounded.origin) / unbounded.scale, -farthest, farthest)
    if len(unbounded.sides) == 2:
        return 2 * pole * distance / (1 + jnp.sqrt(1 + 4 * pole * distance**2))
    return pole * distance / (1 + jnp.abs(distance))


@contextmanager
def refusing() -> Iterator[None]:
    """Completes the reasons that this package's errors give."""
    try:
        yield
    except InputError as reason:
        raise InputError(
            f"this cannot be made into a function for other programs: {reason} Evaluate it at your points with "
            "'colloca eval', or export it on a grid."
        ) from None


def program_for(solution: "Solution", expressions: Sequence[Any]) -> Program:
    """That of a `PointFunction`. It is compared with the solution itself before it is handed out."""
    problem, field = solution.problem, solution.field
    if any(isinstance(each, str) for each in expressions):
        raise InputError("an error bar is no formula.")
    if find((Held, Normal, EachJet), *expressions):
        raise InputError("it has an integral, a held value, an extreme, a normal or a sum of derivatives.")
    unknowns: Callable[[Array, Array], Array]
    if isinstance(field, CellField):
        unknowns = CellFunction.of(problem, field)
    elif isinstance(field, Windows):
        check_trained(field)
        unknowns = functools.partial(trained_values, field)
    else:
        raise InputError("its kind of field is evaluated by Colloca alone.")
    variables = [Variable(shape, np.dtype(float)) for shape in ((len(problem.coordinates),), ())]
    program = Program.of(PointFunction(problem, unknowns, tuple(expressions)), variables)

    misses, sizes = _misses(solution, expressions, program, double=True)
    floor = _AGREEMENT * sizes.max()  # for a component that is zero but for rounding
    if not (misses <= _AGREEMENT * (sizes + floor)).all():
        raise InputError("the function does not reproduce the solution's values.")
    return program


def _misses(solution: "Solution", expressions: Sequence[Any], program: Program, double: bool) -> tuple[Floats, Floats]:
    """For each expression, how far the program lies from the solution at some points, and its largest value there."""
    problem = solution.problem
    points = problem.domain.interior.sample(_CHECKS, np.random.default_rng(0))
    points = points[problem.finite_box.holds(points)]
    wanted = solution.evaluate(expressions, points).T
    precision: type[np.floating] = np.float64 if double else np.float32
    physical = problem.to_physical(points, solution.evaluate).astype(precision)
    with jax.enable_x64(double):
        found = np.asarray(jax.jit(jax.vmap(program, (0, None)))(physical, np.finfo(precision).eps))
    defined = np.isfinite(wanted)
    return np.abs(found - wanted).max(axis=0, where=defined, initial=0), np.abs(wanted).max(0, where=defined, initial=0)


def arguments(problem: Problem) -> dict[str, tuple[int, ...]]:
    """The function's arguments in order, each with its shape at one point. A vector coordinate is one argument."""
    vector = problem.scope.vector
    found: dict[str, tuple[int, ...]] = {}
    for axis, name in enumerate(problem.coordinates):
        if vector and axis in vector.axes:
            found[vector.name] = (len(vector.axes),)
        else:
            found[name] = ()
    return found


def broadcasting_function(solution: "Solution", expressions: Sequence[Any]) -> Callable[..., Array]:
    """Of the `arguments`, as arrays that broadcast together. Several expressions lie along the last axis."""
    with refusing():
        program = program_for(solution, expressions)
    shapes = arguments(solution.problem)
    misses, sizes = _misses(solution, expressions, program, double=False)
    needs_double = not (misses <= max(_SINGLE_AGREEMENT, solution.error_estimate or 0) * sizes).all()

    def at_point(*coordinates: Array) -> Array:
        point = jnp.hstack(coordinates).astype(float)
        if needs_double and point.dtype != np.float64:
            raise InputError(
                "rounding swamps this solution in single precision. Set JAX's option jax_enable_x64 first."
            )
        values = program(point, jnp.finfo(point.dtype).eps)
        return values[0] if len(expressions) == 1 else values

    cores = ",".join("(components)" if shape else "()" for shape in shapes.values())
    compiled = jax.jit(jnp.vectorize(at_point, signature=f"{cores}->{'()' if len(expressions) == 1 else '(values)'}"))

    def solution_at(*positional: Array, **named: Array) -> Array:
        given = dict(zip(shapes, positional)) | named
        if given.keys() != shapes.keys() or len(positional) + len(named) != len(shapes):
            raise InputError(f"this function takes {', '.join(shapes)}. Give each once, in that order or by name.")
        for name, shape in shapes.items():
            if shape and jnp.shape(given[name])[-1:] != shape:
                raise InputError(f"{name} has {shape[0]} components. Give an array whose last axis is that long.")
        return compiled(*(jnp.asarray(given[name]) for name in shapes))

    return solution_at
