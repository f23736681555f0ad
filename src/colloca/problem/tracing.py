"""A JAX function as an expression, so that its comparisons and steep arguments are seen as those of text are.

JAX records the function as a list of primitives (a jaxpr), which is then interpreted on arrays of expressions. A value
is a NumPy array: of numbers where it is constant, and of SymPy objects where it depends on the coordinates. A truth
value is an expression that is 1 or 0. A primitive without a counterpart becomes an opaque node of its arguments.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax.extend.core import Literal

from colloca.arrays import Numbers
from colloca.errors import InputError
from colloca.language.evaluate import constant, number
from colloca.language.nodes import Exp, Expr, Larger, Magnitude, Positive, Where, bound, sign
from colloca.problem.opaque import opaque_node

MAX_ENTRIES = 1000  # of an array of expressions
MAX_ARGUMENTS = 4  # of an opaque node, whose bounds come from a grid over them
DERIVATIVE_ROOM = 20  # an expression must stay within the language's limit when it is written out this many times


class Untraceable(Exception):
    """This part of the function has no form as an expression."""


def _smaller(a: Expr, b: Expr) -> Expr:
    return -Larger(-a, -b)


def _differ(a: Expr, b: Expr) -> Expr:
    return sp.S.Zero if a == b else Positive(a - b) + Positive(b - a)


def _select(test: Expr, otherwise: Expr, then: Expr) -> Expr:
    if test.is_Number:
        return then if test else otherwise
    return Where(test, then, otherwise)


def _power(base: Expr, exponent: Expr) -> Expr:
    """As in text, a high exponent is a float, which SymPy does not multiply out."""
    return base ** (sp.Float(exponent) if exponent.is_Integer and abs(exponent) > 64 else exponent)


_SAME_NAME = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "log", "erf", "erfc")
_ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    **{name: getattr(sp, name) for name in _SAME_NAME},
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": _power,
    "square": lambda a: a**2,
    "sqrt": sp.sqrt,
    "rsqrt": lambda a: 1 / sp.sqrt(a),
    "cbrt": lambda a: sign(a) * Magnitude(a) ** (1 / 3),
    "exp": Exp,
    "exp2": lambda a: Exp(np.log(2) * a),
    "expm1": lambda a: sp.tanh(a / 2) * (Exp(a) + 1),  # keeps its digits near zero
    "log1p": lambda a: sp.log(1 + a),
    "logistic": lambda a: (1 + sp.tanh(a / 2)) / 2,  # its derivatives do not overflow
    "atan2": lambda y, x: sp.atan2(y, x, evaluate=False),
    "abs": Magnitude,
    "sign": sign,
    "max": Larger,
    "min": _smaller,
    "clamp": lambda low, a, high: _smaller(Larger(a, low), high),
    "gt": lambda a, b: Positive(a - b),
    "lt": lambda a, b: Positive(b - a),
    "ge": lambda a, b: 1 - Positive(b - a),
    "le": lambda a, b: 1 - Positive(a - b),
    "ne": _differ,
    "eq": lambda a, b: 1 - _differ(a, b),
    "and": operator.mul,
    "or": lambda a, b: 1 - (1 - a) * (1 - b),
    "not": lambda a: 1 - a,
    "select_n": _select,
    "copy": lambda a: a,
}
_LOGICAL = ("and", "or", "not")  # on integers these act on bits
_REDUCTIONS = {"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"}
_REDUCTIONS |= {"reduce_and": "and", "reduce_or": "or"}
_REARRANGING = ("broadcast_in_dim", "reshape", "squeeze", "slice", "concatenate", "stack", "transpose", "rev", "split")
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")


def traced(name: str, function: Callable[..., Any], arguments: Sequence[Expr]) -> Expr:
    """function(*arguments) for a scalar function of scalars. Raises `Untraceable` if it must stay opaque as a whole."""
    with jax.enable_x64(True):
        try:
            program = jax.make_jaxpr(function)(*np.zeros(len(arguments)))
            results = _Interpreter(name).run(program, [np.array(each, object) for each in arguments], is_outer=True)
        except (jax.errors.JAXTypeError, RecursionError) as error:
            raise Untraceable from error
    if len(results) != 1 or results[0].size != 1:
        raise Untraceable
    return _symbolic(results[0]).item()


@dataclasses.dataclass(frozen=True)
class _Interpreter:
    name: str  # of the definition
    sizes: dict[Expr, int] = dataclasses.field(default_factory=dict)

    def run(self, program: Any, inputs: Sequence[Numbers], is_outer: bool = False) -> list[Numbers]:
        jaxpr = program.jaxpr
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], map(np.asarray, [*program.consts, *inputs])))

        def read(variable: Any) -> Numbers:
            dtype = variable.aval.dtype
            return np.asarray(variable.val, dtype) if isinstance(variable, Literal) else values[variable]

        for equation in jaxpr.eqns:
            if any(map(_is_exotic, equation.outvars)):
                raise Untraceable
            operands = [read(variable) for variable in equation.invars]
            try:
                results = self._applied(equation, operands)
            except Untraceable:
                # Integers are the workings of a look-up, as in jnp.interp, which is best left in one piece.
                if not is_outer and _passes_integers(equation, operands):
                    raise
                results = self._opaque(equation, operands)
            values.update(zip(equation.outvars, map(self._settled, results)))
        return [read(variable) for variable in jaxpr.outvars]

    def _applied(self, equation: Any, operands: list[Numbers]) -> list[Numbers]:
        primitive = equation.primitive.name
        parameters = equation.params
        if primitive in _CALLS:
            return self.run(parameters.get("jaxpr") or parameters["call_jaxpr"], operands)
        if not any(map(_varies, operands)):
            return [np.asarray(result) for result in _bound(equation, operands)]
        if any(np.prod(variable.aval.shape) > MAX_ENTRIES for variable in equation.outvars):
            raise Untraceable
        if primitive == "cond" and len(parameters["branches"]) == 2:
            branches = [self.run(branch, operands[1:]) for branch in parameters["branches"]]
            return [_elementwise(_select, operands[0], *pair) for pair in zip(*branches)]
        if primitive in _REARRANGING:
            return _rearranged(equation, operands)
        return [_computed(equation, operands)]

    def _opaque(self, equation: Any, operands: list[Numbers]) -> list[Numbers]:
        """Each entry of each result, as a node whose arguments are the entries of the operands that vary."""
        arguments = [entry for operand in operands if _varies(operand) for entry in operand.flat]
        entries = sum(np.prod(variable.aval.shape) for variable in equation.outvars)
        if not 0 < len(arguments) <= MAX_ARGUMENTS or entries > MAX_ARGUMENTS or "call_jaxpr" in equation.params:
            raise Untraceable

        def entry(result: int, index: tuple[int, ...], *scalars: Any) -> Any:
            rest = iter(scalars)
            filled = [
                jnp.array([next(rest) for _ in operand.flat]).reshape(operand.shape).astype(variable.aval.dtype)
                if _varies(operand)
                else operand
                for operand, variable in zip(operands, equation.invars)
            ]
            return _bound(equation, filled)[result][index].astype(float)

        results = [np.empty(variable.aval.shape, object) for variable in equation.outvars]
        for place, result in enumerate(results):
            for index in np.ndindex(result.shape):
                node = opaque_node(self.name, functools.partial(entry, place, index), arguments)
                level = _jump_level(equation, operands, node)
                result[index] = node if level is None else Where(Positive(level), node, node)
        return results

    def _settled(self, value: Numbers) -> Numbers:
        """The value with its constant entries worked out, unless it has grown too large."""
        if not _varies(value):
            return value
        try:
            bound(list(value.flat), self.sizes, DERIVATIVE_ROOM)
            return _elementwise(lambda entry: number(constant(entry)) if entry.is_number else entry, value)
        except InputError as error:
            raise Untraceable from error


def _jump_level(equation: Any, operands: list[Numbers], node: Expr) -> Expr | None:
    """What changes sign where an opaque node jumps, or None if it does not jump.

    Where the places are not known it is an opaque expression, so that the node is refused as a material. Its slope
    alone would silently drop the interfaces.
    """
    primitive = equation.primitive.name
    if primitive in ("floor", "ceil", "round", "rem", "convert_element_type") and operands[0].size == 1:
        period = _symbolic(operands[1]).item() if primitive == "rem" else 1
        wave = sp.cos if primitive == "round" else sp.sin
        return wave(np.pi * _symbolic(operands[0]).item() / period)
    if primitive in ("floor", "ceil", "round", "rem") or _passes_integers(equation, operands):
        return 1 + node**2
    return None


def _computed(equation: Any, operands: list[Numbers]) -> Numbers:
    """The result of a primitive that does arithmetic."""
    primitive = equation.primitive.name
    parameters = equation.params
    given = equation.invars[0].aval.dtype.kind
    made = equation.outvars[0].aval.dtype.kind
    if primitive == "convert_element_type" and (made in ("f", given) or given == "b"):
        return operands[0]
    if primitive == "integer_pow":
        return _elementwise(_power, operands[0], np.array(parameters["y"]))
    if primitive in _REDUCTIONS:
        combine = np.frompyfunc(_ELEMENTWISE[_REDUCTIONS[primitive]], 2, 1)
        return np.array(functools.reduce(combine.reduce, sorted(parameters["axes"])[::-1], operands[0]), object)
    if primitive == "dot_general" and not parameters["dimension_numbers"][1][0]:
        left, right = map(_symbolic, operands)
        return np.array(np.tensordot(left, right, parameters["dimension_numbers"][0]), object)
    on_integers = made in "iu" and primitive in ("div", *_LOGICAL)
    if primitive not in _ELEMENTWISE or on_integers or (primitive == "select_n" and len(operands) != 3):
        raise Untraceable
    return _elementwise(_ELEMENTWISE[primitive], *operands)


def _rearranged(equation: Any, operands: list[Numbers]) -> list[Numbers]:
    """A primitive that only moves entries about is applied to their numbers."""
    entries = np.concatenate([_symbolic(operand).ravel() for operand in operands])
    numbers = np.split(np.arange(len(entries)), np.cumsum([operand.size for operand in operands])[:-1])
    moved = _bound(equation, [each.reshape(operand.shape) for each, operand in zip(numbers, operands)])
    return [np.array(entries[np.asarray(each)], object) for each in moved]


def _bound(equation: Any, operands: Sequence[Any]) -> list[Any]:
    results = equation.primitive.bind(*map(jnp.asarray, operands), **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _elementwise(function: Callable[..., Expr], *operands: Numbers) -> Numbers:
    return np.array(np.frompyfunc(function, len(operands), 1)(*map(_symbolic, operands)), object)


def _symbolic(value: Numbers) -> Numbers:
    if _varies(value):
        return value
    if not np.isfinite(value).all():
        raise Untraceable
    return np.array(np.frompyfunc(number, 1, 1)(value.astype(float)), object)


def _varies(value: Numbers) -> bool:
    return value.dtype == object


def _is_exotic(variable: Any) -> bool:
    """Whether it is complex, or a key for random numbers."""
    return getattr(variable.aval.dtype, "kind", "") not in ("f", "i", "u", "b")


def _passes_integers(equation: Any, operands: list[Numbers]) -> bool:
    varying = [variable for variable, operand in zip(equation.invars, operands) if _varies(operand)]
    return any(variable.aval.dtype.kind in "iu" for variable in (*varying, *equation.outvars))
