"""The functions of the language. Each takes a call as it was written, and gives its value."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sympy as sp
from lark import Tree

from colloca.errors import InputError, suggest
from colloca.language import calculus, integrals
from colloca.language.calculus import Value, components, componentwise, length, regular
from colloca.language.complex import conjugate, split
from colloca.language.evaluate import constant, number
from colloca.language.maps import moves_along
from colloca.language.nodes import Delta, Exp, Expr, Held, Jet, Larger, Magnitude, Where, extreme, find, sign
from colloca.language.scope import Scope
from colloca.language.vectors import Spread

if TYPE_CHECKING:
    from colloca.language.expressions import Reader

# By how much an expression may grow, for refusing one that would become too large before the work is done.
_GROWTH_BY_DERIVATIVE = 3
_GROWTH_BY_OPERATOR = 20

_NOT_FUNCTIONS = {
    "eye": "'eye' is not a function. Write eye alone: it has a row for each space coordinate.",
    "jump": "jump is not supported: an unknown is continuous across an interface. For a contact resistance R, put a "
    "thin layer of thickness d and conductivity d/R there.",
}


@dataclass(frozen=True)
class Call:
    """The arguments are still parse trees, since some are not values: a test, a coordinate, the name of a shape."""

    reader: "Reader"
    text: str
    name: str
    arguments: tuple[Tree, ...]

    @property
    def scope(self) -> Scope:
        return self.reader.scope

    def expect(self, form: str, fewest: int, most: float | None = None) -> None:
        """Refuse a wrong number of arguments. `form` shows the right ones."""
        if not fewest <= len(self.arguments) <= (most or fewest):
            raise InputError(f"'{self.name}' has the wrong number of arguments. Write {self.name}({form}).")

    def value(self, place: int) -> Value:
        return self.reader.value(self.arguments[place], self.text)

    def values(self) -> list[Value]:
        return [self.value(place) for place in range(len(self.arguments))]

    def word(self, place: int) -> str | None:
        """The argument at this place, if it is there and is a bare name."""
        is_name = place < len(self.arguments) and self.arguments[place].data == "name"
        return str(self.arguments[place].children[0]) if is_name else None


def evaluate_call(call: Call) -> Value:
    name, scope = call.name, call.scope
    if name in scope.names() and not (name in scope.outputs and name in FUNCTIONS):
        place = scope.coordinates[0] if scope.coordinates else "x"
        raise InputError(
            f"'{name}' is declared in this problem, so it is not a function. Write {name}*(...) for a product. "
            f"For a condition write '{name} = ... at {place} = 0'."
        )
    if name in _NOT_FUNCTIONS:
        raise InputError(_NOT_FUNCTIONS[name])
    if name not in FUNCTIONS:
        raise InputError(f"'{name}' is not a function. {suggest('log' if name == 'ln' else name, FUNCTIONS)}")
    return FUNCTIONS[name](call)


def _elementwise(function: Callable[..., Expr], form: str = "x") -> Callable[[Call], Value]:
    def apply(call: Call) -> Value:
        call.expect(form, form.count(",") + 1)
        values = call.values()
        result = componentwise(function, *values)
        # SymPy would make sqrt(-1) and log(-1) complex, which hides a slip in real arithmetic.
        if _is_complex(result) and not _is_complex(tuple(values)):
            raise InputError("this is not a finite real number. Check the argument's sign.")
        return result

    return apply


def _is_complex(value: Value) -> bool:
    return any(part.has(sp.I) for part in components(value, expand=False))


def _magnitude(value: Expr) -> Expr:
    return sp.sqrt(sum(part**2 for part in split(value))) if value.has(sp.I) else Magnitude(value)


def _delta(argument: Expr) -> Expr:
    if argument.is_number or find((Jet, Held), argument):
        raise InputError("delta needs an expression of the coordinates, as in delta(x - 0.5).")
    return Delta(argument)


def _min_or_max(call: Call) -> Value:
    def smaller(left: Expr, right: Expr) -> Expr:
        return -Larger(-left, -right)

    call.expect("a, b", 2, math.inf)
    pick = Larger if call.name == "max" else smaller
    return functools.reduce(functools.partial(componentwise, pick), call.values())


def _where(call: Call) -> Value:
    call.expect("x < 0.5, a, b", 3)
    test = call.reader.test(call.arguments[0], call.text)
    then, otherwise = call.value(1), call.value(2)
    if test.is_Number:
        return then if test else otherwise
    return componentwise(Where, test, then, otherwise)


def _inside(call: Call) -> Value:
    call.expect("name", 1)
    shapes = call.scope.shapes
    name = call.word(0) or ""
    if name not in shapes:
        hint = suggest(name, shapes) if shapes else "Add it to [shapes]."
        raise InputError(f"inside needs the name of a shape with as many dimensions as space has. {hint}")
    return shapes[name]


def _value(call: Call) -> Value:
    call.expect("u, x = 1", 2, math.inf)
    held = call.value(0)
    places = call.reader.bindings(list(call.arguments[1:]), call.text)
    for axis in call.scope.mapped_first(places):
        _refuse_vector_coordinate([axis], held, call.scope)
        held = componentwise(Held, held, axis, number(places[axis]))
    return held


def _refuse_vector_coordinate(axes: Iterable[int], value: Value, scope: Scope) -> None:
    vector = scope.vector
    if vector and (isinstance(value, Spread) or set(axes) & set(vector.axes)):
        raise InputError(
            f"value and integral take a scalar, and cannot act on the vector coordinate {vector.name}. "
            f"For a condition at a point write 'at {vector.name} = 0'."
        )


def _integral(call: Call) -> Value:
    scope, over = call.scope, call.arguments[1:]
    if any(tree.data == "binding" for tree in over):
        raise InputError(
            "integrals with their own limits are not supported. For fixed limits write integral(e, x), with "
            "where() in e. For a running integral, add an unknown q with q_t = e and q = 0 at the start."
        )
    integrand = call.value(0)
    _refuse_vector_coordinate([], integrand, scope)
    if find(Delta, *components(integrand)):
        raise InputError("delta cannot stand under an integral. Write value(e, x = 0.5).")
    integrand = componentwise(regular, integrand)
    part = call.word(1) if len(over) == 1 and call.word(1) not in scope.coordinates else None
    if part and part.lower() == "boundary" and not scope.vector:
        return componentwise(lambda each: integrals.over_boundary(each, scope, part), integrand)
    if face := next((face for face in scope.faces if part and face.name == part), None):
        return componentwise(lambda each: integrals.over_face(each, face, scope), integrand)
    if part in scope.shapes and not scope.integral:
        raise InputError(
            f"on a box, an integral runs over 'boundary' or a side such as 'left'. For what lies in '{part}', write "
            f"where(inside({part}), e, 0) under it."
        )
    if not over or (part and scope.integral):
        _refuse_vector_coordinate(scope.space_axes, integrand, scope)
        return componentwise(lambda each: integrals.over_space(each, scope, part), integrand)
    axes = {axis for tree in over for axis in call.reader.axes(tree)}
    _refuse_vector_coordinate(axes, integrand, scope)
    return componentwise(lambda each: integrals.over_axes(each, axes, scope), integrand)


def _extreme(call: Call) -> Value:
    name, scope = call.name, call.scope
    call.expect(f"e) or {name}(e, hole", 1, 2)
    value, part = call.value(0), call.word(1)
    if isinstance(value, tuple) or value.has(sp.I):
        raise InputError(f"{name} needs a real scalar. Pick a component, or take abs.")
    if len(call.arguments) == 2 and (part is None or part in scope.coordinates):
        raise InputError(
            f"{name} runs over all coordinates, and its second argument names a part of the boundary. Hold a "
            f"coordinate with value(e, x = 1); to pick one of two values write {name[:3]}(a, b)."
        )
    axes = tuple(axis for axis in range(len(scope.coordinates)) if axis not in scope.parameters)
    return extreme(axes, 1 if name == "maximum" else -1, part)(regular(value))


def _sum_or_mean(call: Call) -> Value:
    call.expect("x", 1)
    vector = call.value(0)
    if not isinstance(vector, tuple):
        raise InputError(
            f"{call.name} runs over the components of a vector, and this is a scalar. For a vector coordinate write "
            "x = { range = [0, 1], dim = 10 } in [domain]; over a range, use integral."
        )
    factor = 1 if call.name == "sum" else number(1 / length(vector))
    return componentwise(sp.Mul, calculus.summed(vector), factor)


def _diff(call: Call) -> Value:
    call.expect("e, x) or diff(e, x, 2", 2, 3)
    scope = call.scope
    value = call.value(0)
    order = _order(call.value(2)) if len(call.arguments) == 3 else 1
    axes = call.reader.axes(call.arguments[1])
    moved = moves_along(scope.maps, set(axes), scope.free_axes)
    if moved and any(moved & set(held.axes) for held in find(Held, *components(value))):
        raise InputError(
            "the place or the limits in this move. Write the derivative out by the chain rule, as in "
            "value(T_t + s_t*T_x, x = s), or by Leibniz's."
        )
    for _ in range(order):
        call.reader.limit_size(value, _GROWTH_BY_DERIVATIVE)
        if scope.vector and call.word(1) == scope.vector.name:
            value = calculus.along_each(value, axes)
        else:
            value = componentwise(scope.differentiate, value, axes[0])
    return value


def _order(given: Value) -> int:
    if not isinstance(given, tuple) and (given.free_symbols or constant(given) % 1):
        raise InputError("the order must be a whole number: fractional derivatives are not supported.")
    order = int(constant(given))
    if not 1 <= order <= calculus.MAX_ORDER:
        raise InputError(f"the order must be a whole number from 1 to {calculus.MAX_ORDER}.")
    return order


def _vector_operator(call: Call) -> Value:
    call.expect("u", 1)
    value = call.value(0)
    call.reader.limit_size(value, _GROWTH_BY_OPERATOR)
    return getattr(call.scope.space(), call.name)(value)


def _algebraic(function: Callable[..., Value], form: str) -> Callable[[Call], Value]:
    def apply(call: Call) -> Value:
        call.expect(form, form.count(",") + 1)
        return function(*call.values())

    return apply


_ELEMENTARY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sech", "log", "erf", "erfc")

FUNCTIONS: dict[str, Callable[[Call], Value]] = {
    **{name: _elementwise(getattr(sp, name)) for name in _ELEMENTARY},
    "atan2": _elementwise(lambda y, x: sp.atan2(y, x, evaluate=False), "y, x"),
    "exp": _elementwise(Exp),
    "sqrt": _elementwise(lambda value: value**sp.S.Half),
    "abs": _elementwise(_magnitude),
    "re": _elementwise(lambda value: split(value)[0]),
    "im": _elementwise(lambda value: split(value)[1]),
    "conj": _elementwise(conjugate),
    "sign": _elementwise(sign),
    "delta": _elementwise(_delta),
    **dict.fromkeys(("grad", "div", "laplace", "dn"), _vector_operator),
    **dict.fromkeys(("min", "max"), _min_or_max),
    "dot": _algebraic(calculus.dot, "a, b"),
    "diff": _diff,
    "where": _where,
    "value": _value,
    "integral": _integral,
    "inside": _inside,
    **dict.fromkeys(("sum", "mean"), _sum_or_mean),
    **dict.fromkeys(("maximum", "minimum"), _extreme),
    "transpose": _algebraic(calculus.transpose, "A"),
    "trace": _algebraic(calculus.trace, "A"),
}
