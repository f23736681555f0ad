"""Parse trees to SymPy expressions."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sympy as sp
from lark import Token, Tree

from colloca.errors import InputError, located, suggest
from colloca.language.calculus import Value, components, componentwise, length
from colloca.language.calls import FUNCTIONS, Call, evaluate_call
from colloca.language.complex import real_parts
from colloca.language.evaluate import constant, number
from colloca.language.grammar import asked_unit, parse, point_at, split_quantity
from colloca.language.maps import Moving, Unbounded
from colloca.language.nodes import Coordinate, Expr, Held, Positive, bound
from colloca.language.scope import Scope
from colloca.language.units import read_unit
from colloca.language.vectors import Spread

_MAX_EXACT_POWER = 64
_TESTS = ("comparison", "either", "both", "negation")


class _Pointed(InputError):
    """Already shows its place in the text, so enclosing nodes leave it alone."""


@contextmanager
def pointing(text: str, tree: Tree) -> Iterator[None]:
    """Make any input error raised inside show this node's place in the text, unless it shows an inner one's."""
    try:
        yield
    except _Pointed:
        raise
    except (InputError, RecursionError) as error:
        cause = str(error) if isinstance(error, InputError) else "this nests too deeply. Simplify it."
        raise _Pointed(str(point_at(text, tree.meta.start_pos, tree.meta.end_pos, cause))) from None


class Reader:
    """Reads the texts of one problem. Each definition is read once.

    With `differences`, a temperature such as 5[degC] is a difference of 5 K.
    """

    def __init__(self, scope: Scope, differences: bool = False) -> None:
        self.scope = scope
        self._differences = differences
        self._defined: dict[str, Value] = {}
        self._open: list[str] = []
        self._sizes: dict[Expr, int] = {}

    def expression(self, text: str) -> Value:
        value, unit = self.with_asked_unit(text)
        if unit:
            raise InputError(f"'in {unit}' asks for the unit of a result. Give a number its unit as in 2[{unit}].")
        return value

    def with_asked_unit(self, text: str) -> tuple[Value, str | None]:
        """The value in SI, and the unit that the text asks for, as in 'T in degC'."""
        tree = parse(text, "expression")
        return self.value(tree.children[0], text), asked_unit(tree)

    def label(self, name: str) -> str:
        """A definition's place, for messages."""
        return f"output '{name}'" if name in self.scope.outputs else f"definition '{name}'"

    def equation(self, text: str) -> list[Expr]:
        return self.residuals(parse(text, "equation"), text)

    def residuals(self, equation: Tree, text: str) -> list[Expr]:
        """Left minus right, one for each real component."""
        gaps = components(componentwise(operator.sub, *(self.value(side, text) for side in equation.children)))
        return [part for gap in gaps for part in real_parts(gap)]

    def definition(self, name: str) -> Value:
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"the definitions go round in a circle: {circle}. Give one of them a value of its own.")
        if name not in self._defined:
            self._open.append(name)
            try:
                with located(self.label(name)):
                    self._defined[name] = self._source(name)
            except InputError as error:
                raise _Pointed(str(error)) from None
            finally:
                self._open.pop()
        return self._defined[name]

    def _source(self, name: str) -> Value:
        """An output's name stands for its value in SI, whatever unit it is reported in."""
        source = self.scope.definitions[name]
        if name in self.scope.outputs:
            return self.with_asked_unit(source)[0]
        return self.expression(source) if isinstance(source, str) else source

    def value(self, tree: Any, text: str) -> Value:
        return self._node(tree, text, is_test=False)

    def test(self, tree: Any, text: str) -> Expr:
        """A comparison, as an expression that is 1 where it holds and 0 elsewhere."""
        return self._node(tree, text, is_test=True)

    def axes(self, name: Any) -> range:
        """That of a coordinate, or those of a vector one."""
        scope, vector = self.scope, self.scope.vector
        known = [scope.coordinates[axis] for axis in scope.leading(range(len(scope.coordinates)))]
        if isinstance(name, Tree):
            if vector and name.data == "index" and isinstance(picked := self.value(name, ""), Coordinate):
                return range(picked.axis, picked.axis + 1)
            if name.data != "name":
                raise InputError(f"a coordinate is needed here. Choose from: {', '.join(known)}.")
            name = name.children[0]
        if vector and name == vector.name:
            return vector.axes
        if name not in scope.coordinates:
            raise InputError(f"'{name}' is not a coordinate. {suggest(name, known)}")
        axis = scope.coordinates.index(name)
        return range(axis, axis + 1)

    def limit_size(self, value: Value, growth: int = 1) -> None:
        """Refuse a value that is too large to be written out, once it has grown by this factor."""
        bound(components(value, expand=False), self._sizes, growth)

    def bindings(self, trees: list[Any], text: str) -> dict[int, float]:
        """`x = 0, y = pi/2` as values by axis, in the coordinates of the box."""
        fixed: dict[int, float] = {}
        for tree in trees:
            if tree.data != "binding":
                raise InputError("a coordinate and its value are needed here, as in value(u, x = 1).")
            name, value = tree.children
            axes = self.axes(name)
            if fixed.keys() & axes:
                raise InputError(f"'{name}' is given two values. Write a condition for each.")
            fixed.update(zip(axes, self._places(name, axes, value, text)))
        return fixed

    def _places(self, name: str, axes: range, tree: Tree, text: str) -> list[float]:
        """The value of one coordinate, or those of a vector one's components."""
        mapped = self.scope.maps.get(axes[0])
        infinity = self._infinity(tree) if isinstance(mapped, Unbounded) else None
        given = infinity or self.value(tree, text)
        if isinstance(mapped, Moving):
            return [mapped.place(given)]
        if len(axes) > 1 and type(given) is tuple and len(given) == len(axes):
            return list(map(constant, given))
        if not isinstance(given, tuple) and given.free_symbols:
            raise InputError(
                f"the value of {name} must be a constant: delays, and places that vary, are not supported. For a "
                'boundary that moves, make it the end of its range, as in x = [0, "s"].'
            )
        return [mapped.place(given) if mapped else constant(given)] * len(axes)

    def _infinity(self, tree: Tree) -> Expr | None:
        """Infinity, with its sign, if that is what the tree says."""
        if tree.data == "signed" and (inner := self._infinity(tree.children[1])):
            return _with_sign(str(tree.children[0]), inner)
        return sp.oo if tree == Tree("name", ["inf"]) and "inf" not in self.scope.names() else None

    def _node(self, tree: Tree, text: str, is_test: bool) -> Value:
        with pointing(text, tree):
            if tree.data == "binding":
                raise InputError("'=' has no meaning here. Compare with '<', '>' or '=='.")
            if is_test and tree.data not in _TESTS and (tree.data, tree.children[0]) != ("call", "inside"):
                raise InputError("a comparison is needed here, such as x < 0.5.")
            if not is_test and tree.data in _TESTS:
                raise InputError("a comparison is not a number. Write where(test, 1, 0).")
            result = componentwise(_folded, getattr(self, f"_{tree.data}")(text, *tree.children))
            self.limit_size(result)
            return result

    def _number(self, text: str, digits: str) -> Expr:
        if not math.isfinite(float(digits)):
            raise InputError("this number is too large. Choose other units.")
        return number(float(digits))

    def _quantity(self, text: str, token: str, sign: str = "+") -> Expr:
        digits, name = split_quantity(token)
        unit = read_unit(name)
        value = float(self._number(text, sign + digits))
        value = value * unit.scale if self._differences else unit.to_si(value)
        if unit.offset and value < 0 and not self._differences:
            raise InputError("this is below absolute zero. For a difference of temperatures use K.")
        return self._number(text, repr(value))

    def _name(self, text: str, name: Token) -> Value:
        if name in self.scope.definitions:
            return self.definition(str(name))
        if (symbol := self.scope.symbol(name)) is not None:
            return symbol
        if name in ("pi", "π"):
            return number(math.pi)
        if name == "I":
            if not self.scope.complex:
                raise InputError(
                    "'I' is not defined. Add it to [define] or, for the imaginary unit, make an unknown complex."
                )
            return sp.I
        if name == "normal":
            return self.scope.space().normal()
        if name == "eye":
            return self.scope.space().identity()
        raise InputError(_why_undefined(name, self.scope))

    def _sum(self, text: str, first: Tree, *rest: Any) -> Value:
        terms = [_with_sign(sign, self.value(term, text)) for sign, term in zip(rest[::2], rest[1::2])]
        return componentwise(sp.Add, self.value(first, text), *terms)

    def _term(self, text: str, first: Tree, *rest: Any) -> Value:
        result = self.value(first, text)
        for symbol, tree in zip(rest[::2], rest[1::2]):
            factor = self.value(tree, text)
            if type(result) is tuple and type(factor) is tuple:
                raise InputError("two vectors cannot be multiplied or divided. Write dot(a, b).")
            if symbol == "/":
                factor = componentwise(_raised, factor, -sp.S.One)
            result = componentwise(sp.Mul, result, factor)
        return result

    def _signed(self, text: str, sign: str, tree: Tree) -> Value:
        if tree.data == "quantity":  # -5[degC] is 268.15 K, and not -278.15 K
            return self._quantity(text, str(tree.children[0]), sign)
        return _with_sign(sign, self.value(tree, text))

    def _power(self, text: str, base: Tree, exponent: Tree) -> Value:
        return componentwise(_raised, self.value(base, text), self.value(exponent, text))

    def _vector(self, text: str, *parts: Tree) -> Value:
        return tuple(self.value(part, text) for part in parts)

    def _index(self, text: str, tree: Tree, place: Tree) -> Value:
        vector = self.value(tree, text)
        if not isinstance(vector, tuple):
            raise InputError(
                "only a vector has components. Remove the index. A unit follows a plain number, as in pi*2[mm], and "
                "a result is asked for as in 'w in mm'."
            )
        index = constant(self.value(place, text))
        if index not in range(1, length(vector) + 1):
            raise InputError(f"the index must be a whole number from 1 to {length(vector)}.")
        return vector.at(vector.axes[int(index) - 1]) if isinstance(vector, Spread) else vector[int(index) - 1]

    def _comparison(self, text: str, *parts: Any) -> Expr:
        sides = [self.value(side, text) for side in parts[::2]]
        if any(isinstance(side, tuple) for side in sides):
            raise InputError("vectors cannot be compared. Compare their components.")
        result = sp.S.One
        for left, symbol, right in zip(sides, parts[1::2], sides[1:]):
            above, below = Positive(left - right), Positive(right - left)
            holds = {">": above, "<": below, "==": 1 - above - below, "<=": 1 - above, ">=": 1 - below}
            result *= holds[symbol.replace("≤", "<=").replace("≥", ">=")]
        return result

    def _both(self, text: str, left: Tree, right: Tree) -> Expr:
        return self.test(left, text) * self.test(right, text)

    def _either(self, text: str, left: Tree, right: Tree) -> Expr:
        return 1 - self._negation(text, left) * self._negation(text, right)

    def _negation(self, text: str, tree: Tree) -> Expr:
        return 1 - self.test(tree, text)

    def _call(self, text: str, name: Token, *trees: Tree) -> Value:
        return evaluate_call(Call(self, text, str(name), trees))


def _why_undefined(name: str, scope: Scope) -> str:
    if name in ("inf", "infinity"):
        return (
            'infinity is no number. It can be the end of a range, as in r = [0, "inf"], and then a place, as in '
            "'at r = inf'."
        )
    if name in FUNCTIONS:
        return f"'{name}' is a function. Write {name}(...)."
    stem = name.rpartition("_")[0]
    if stem in scope.unknowns:
        own = ", ".join(scope.coordinates[axis] for axis in scope.axes(scope.owners.index(stem)))
        return (
            f"'{name}' is not defined. A derivative's subscript lists one-letter coordinates, and the coordinates "
            f"of {stem} are {own or 'none'}. For longer names write diff({stem}, coordinate)."
        )
    if stem in scope.definitions:
        return f"'{name}' is not defined. To differentiate a definition write diff({stem}, x)."
    return f"'{name}' is not defined. Add it to [define]. {suggest(name, [*scope.names(), 'pi'])}"


def _with_sign(sign: str, value: Value) -> Value:
    return value if sign == "+" else componentwise(operator.neg, value)


def _folded(expression: Expr) -> Expr:
    """Constants become floating-point numbers at once, or SymPy would work them out exactly, however long it took."""
    if not expression.is_number or expression.has(sp.I, Held):
        return expression
    return number(constant(expression))


def _raised(base: Expr, exponent: Expr) -> Expr:
    if base.is_Number and exponent.is_Number:
        return _folded(sp.Pow(base, exponent, evaluate=False))
    # A float exponent keeps SymPy from multiplying out (2*x)^1000000 exactly.
    return base ** (sp.Float(exponent) if exponent.is_Integer and abs(exponent) > _MAX_EXACT_POWER else exponent)
