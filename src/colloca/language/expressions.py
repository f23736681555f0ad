"""Parse trees to SymPy expressions."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import sympy as sp
from lark import Token, Tree

from colloca.errors import InputError, located, suggest
from colloca.language import calculus
from colloca.language.calculus import Value, components, componentwise
from colloca.language.complex import conjugate, real_parts, split
from colloca.language.evaluate import constant, number
from colloca.language.grammar import asked_unit, parse, point_at, split_quantity
from colloca.language.maps import Unbounded, moves_along
from colloca.language.nodes import (
    Coordinate,
    Delta,
    Exp,
    Expr,
    Held,
    Integrated,
    Jet,
    Larger,
    Magnitude,
    Normal,
    Positive,
    Where,
    bound,
    extreme,
    find,
    on_part,
    sign,
)
from colloca.language.scope import Face, Scope
from colloca.language.units import read_unit
from colloca.language.vectors import Spread

_ELEMENTARY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sech", "log", "erf", "erfc")
_SCALAR: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (1, getattr(sp, name)) for name in _ELEMENTARY},
    "atan2": (2, lambda y, x: sp.atan2(y, x, evaluate=False)),
    "exp": (1, Exp),
    "sqrt": (1, lambda value: value**sp.S.Half),
    "abs": (1, lambda value: sp.sqrt(sum(part**2 for part in split(value))) if value.has(sp.I) else Magnitude(value)),
    "re": (1, lambda value: split(value)[0]),
    "im": (1, lambda value: split(value)[1]),
    "conj": (1, conjugate),
    "sign": (1, sign),
    "delta": (1, lambda value: _delta(value)),
}
_VECTOR = ("grad", "div", "laplace", "dn")
_FUNCTIONS = (*_SCALAR, *_VECTOR, "min", "max", "dot", "diff", "where", "value", "integral", "inside")
_FUNCTIONS += ("sum", "mean", "maximum", "minimum", "transpose", "trace")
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
            source = self.scope.definitions[name]
            self._open.append(name)
            try:
                with located(self.label(name)):
                    if name in self.scope.outputs:
                        self._defined[name] = self.with_asked_unit(source)[0]
                    else:
                        self._defined[name] = self.expression(source) if isinstance(source, str) else source
            except InputError as error:
                raise _Pointed(str(error)) from None
            finally:
                self._open.pop()
        return self._defined[name]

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
        return range(axis := scope.coordinates.index(name), axis + 1)

    def _scalar_axes(self, axes: Iterable[int], value: Value) -> None:
        vector = self.scope.vector
        if vector and (isinstance(value, Spread) or set(axes) & set(vector.axes)):
            raise InputError(
                f"value and integral take a scalar, and cannot act on the vector coordinate {vector.name}. "
                f"For a condition at a point write 'at {vector.name} = 0'."
            )

    def bindings(self, trees: list[Any], text: str) -> dict[int, float]:
        """`x = 0, y = pi/2` as values by axis, in the coordinates of the box."""
        fixed: dict[int, float] = {}
        for tree in trees:
            if tree.data != "binding":
                raise InputError("a coordinate and its value are needed here, as in value(u, x = 1).")
            name, value = tree.children
            if fixed.keys() & (axes := self.axes(name)):
                raise InputError(f"'{name}' is given two values. Write a condition for each.")
            if mapped := self.scope.maps.get(axes[0]):
                infinity = self._infinity(value) if isinstance(mapped, Unbounded) else None
                fixed[axes[0]] = mapped.place(infinity or self.value(value, text))
                continue
            given = self.value(value, text)
            listed = len(axes) > 1 and type(given) is tuple and len(given) == len(axes)
            if not isinstance(given, tuple) and given.free_symbols:
                raise InputError(
                    f"the value of {name} must be a constant: delays, and places that vary, are not supported. For a "
                    f'boundary that moves, make it the end of the range, as in {name} = [0, "s"].'
                )
            fixed.update(zip(axes, map(constant, given if listed else [given] * len(axes))))
        return fixed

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
            bound(components(result, expand=False), self._sizes)
            return result

    def _number(self, text: str, digits: str) -> Expr:
        if not math.isfinite(float(digits)):
            raise InputError("this number is too large. Choose other units.")
        return number(float(digits))

    def _quantity(self, text: str, token: Token, sign: str = "+") -> Expr:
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
        if name in ("inf", "infinity"):
            raise InputError(
                'infinity is no number. It can be the end of a range, as in r = [0, "inf"], and then a place, as in '
                "'at r = inf'."
            )
        if name == "eye":
            return self.scope.space().identity()
        if name in _FUNCTIONS:
            raise InputError(f"'{name}' is a function. Write {name}(...).")
        unknown = name.rpartition("_")[0]
        if unknown in self.scope.unknowns:
            raise InputError(
                f"'{name}' is not defined. A derivative's subscript lists one-letter coordinates, and the coordinates "
                f"of {unknown} are {self._own(unknown)}. For longer names write diff({unknown}, coordinate)."
            )
        if unknown in self.scope.definitions:
            raise InputError(f"'{name}' is not defined. To differentiate a definition write diff({unknown}, x).")
        raise InputError(f"'{name}' is not defined. Add it to [define]. {suggest(name, [*self.scope.names(), 'pi'])}")

    def _own(self, unknown: str) -> str:
        axes = self.scope.axes(self.scope.owners.index(unknown))
        return ", ".join(self.scope.coordinates[axis] for axis in axes) or "none"

    def _sum(self, text: str, first: Tree, *rest: Any) -> Value:
        terms = [_with_sign(sign, self.value(term, text)) for sign, term in zip(rest[::2], rest[1::2])]
        return componentwise(sp.Add, self.value(first, text), *terms)

    def _term(self, text: str, first: Tree, *rest: Any) -> Value:
        result = self.value(first, text)
        for symbol, tree in zip(rest[::2], rest[1::2]):
            factor = self.value(tree, text)
            if type(result) is tuple and type(factor) is tuple:
                raise InputError("two vectors cannot be multiplied or divided. Write dot(a, b).")
            result = componentwise(
                sp.Mul, result, factor if symbol == "*" else componentwise(_raised, factor, -sp.S.One)
            )
        return result

    def _signed(self, text: str, sign: str, tree: Tree) -> Value:
        if tree.data == "quantity":  # -5[degC] is 268.15 K, and not -278.15 K
            return self._quantity(text, tree.children[0], sign)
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
        if index not in range(1, _length(vector) + 1):
            raise InputError(f"the index must be a whole number from 1 to {_length(vector)}.")
        return vector.at(vector[1][int(index) - 1]) if isinstance(vector, Spread) else vector[int(index) - 1]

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

    def _integral(self, integrand: Expr, over: tuple[Tree, ...]) -> Expr:
        scope = self.scope
        if find(Delta, integrand):
            raise InputError("delta cannot stand under an integral. Write value(e, x = 0.5).")
        name = str(over[0].children[0]) if len(over) == 1 and over[0].data == "name" else None
        if name and name.lower() == "boundary" and name not in scope.coordinates and not scope.vector:
            return self._boundary_integral(calculus.regular(integrand), name)
        part = None if name in scope.coordinates or not scope.integral else name
        axes = set(scope.space().axes if part or not over else itertools.chain(*map(self.axes, over)))
        self._scalar_axes(axes, integrand)
        integrand = calculus.regular(integrand) * (scope.space().volume if part or not over else 1)
        if scope.integral and axes & set(scope.shape_axes) and not axes >= set(scope.shape_axes):
            raise InputError("on a shape, an integral runs over all of it. Write integral(e).")
        return self._over(integrand, axes, part)

    def _over(self, integrand: Expr, axes: set[int], part: str | None = None) -> Expr:
        """The integral over some axes, of which the shape's run over the shape or over a part of its outline."""
        scope = self.scope
        if scope.integral and axes & set(scope.shape_axes):
            integrand = scope.integral(integrand, part)
            if part:
                integrand = on_part(integrand, part)
        return functools.reduce(Integrated, sorted(axes - set(scope.shape_axes)), integrand)

    def _boundary_integral(self, integrand: Expr, name: str) -> Expr:
        """The sum over the faces of the box and the outline of the shape."""
        space = self.scope.space()
        terms = [self._face_integral(integrand, face) for face in self.scope.faces]
        if self.scope.integral:
            terms.append(self._over(integrand * space.volume, set(space.axes), name))
        if not terms:
            raise InputError("this domain is periodic, so it has no boundary to integrate over.")
        return sp.Add(*terms)

    def _face_integral(self, integrand: Expr, face: Face) -> Expr:
        space = self.scope.space()
        normal = {Normal.of(axis): sp.Integer(face.side if axis == face.axis else 0) for axis in space.axes}
        area = space.volume / space.lengths[space.axes.index(face.axis)]
        on_face = Held(integrand.xreplace(normal) * area, face.axis, number(face.value))
        return self._over(on_face, set(space.axes) - {face.axis})

    def _extreme(self, name: str, value: Value, over: tuple[Tree, ...]) -> Expr:
        """maximum(e) or minimum(e), perhaps on a part of the boundary."""
        scope = self.scope
        if isinstance(value, tuple) or value.has(sp.I):
            raise InputError(f"{name} needs a real scalar. Pick a component, or take abs.")
        part = str(over[0].children[0]) if over and over[0].data == "name" else None
        if over and (part is None or part in scope.coordinates):
            raise InputError(
                f"{name} runs over all coordinates, and its second argument names a part of the boundary. Hold a "
                f"coordinate with value(e, x = 1); for the {'larger' if name == 'maximum' else 'smaller'} of two "
                f"values write {name[:3]}(a, b)."
            )
        axes = tuple(axis for axis in range(len(scope.coordinates)) if axis not in scope.parameters)
        return extreme(axes, 1 if name == "maximum" else -1, part)(calculus.regular(value))

    def _call(self, text: str, name: Token, *trees: Tree) -> Value:
        def expect(fewest: int, most: float, form: str) -> None:
            if not fewest <= len(trees) <= most:
                raise InputError(f"'{name}' has the wrong number of arguments. Write {name}({form}).")

        if name in self.scope.names() and not (name in self.scope.outputs and name in _FUNCTIONS):
            raise InputError(
                f"'{name}' is declared in this problem, so it is not a function. Write {name}*(...) for a product. "
                f"For a condition write '{name} = ... at {self.scope.coordinates[0]} = 0'."
            )
        if name == "eye":
            raise InputError("'eye' is not a function. Write eye alone: it has a row for each space coordinate.")
        if name == "jump":
            raise InputError(
                "jump is not supported: an unknown is continuous across an interface. For a contact resistance R, put "
                "a thin layer of thickness d and conductivity d/R there."
            )
        if name not in _FUNCTIONS:
            raise InputError(f"'{name}' is not a function. {suggest('log' if name == 'ln' else name, _FUNCTIONS)}")
        if name == "where":
            expect(3, 3, "x < 0.5, a, b")
            test, *branches = self.test(trees[0], text), self.value(trees[1], text), self.value(trees[2], text)
            return branches[0 if test else 1] if test.is_Number else componentwise(Where, test, *branches)
        if name == "inside":
            shape = str(trees[0].children[0]) if trees[0].data == "name" else ""
            expect(1, 1, "name")
            if shape not in self.scope.shapes:
                hint = suggest(shape, self.scope.shapes) if self.scope.shapes else "Add it to [shapes]."
                raise InputError(f"inside needs the name of a shape with as many dimensions as space has. {hint}")
            return self.scope.shapes[shape]
        if name == "integral" and any(tree.data == "binding" for tree in trees[1:]):
            raise InputError(
                "integrals with their own limits are not supported. For fixed limits write integral(e, x), with "
                "where() in e. For a running integral, add an unknown q with q_t = e and q = 0 at the start."
            )
        first = self.value(trees[0], text)
        if name == "value":
            expect(2, math.inf, "u, x = 1")
            for axis, value in self.bindings(list(trees[1:]), text).items():
                self._scalar_axes([axis], first)
                first = componentwise(Held, first, axis, number(value))
            return first
        if name in ("sum", "mean"):
            expect(1, 1, "x")
            if not isinstance(first, tuple):
                raise InputError(
                    f"{name} runs over the components of a vector, and this is a scalar. For a vector coordinate write "
                    "x = { range = [0, 1], dim = 10 } in [domain]; over a range, use integral."
                )
            return componentwise(sp.Mul, calculus.summed(first), 1 if name == "sum" else number(1 / _length(first)))
        if name in ("maximum", "minimum"):
            expect(1, 2, f"e) or {name}(e, hole")
            return self._extreme(name, first, trees[1:])
        if name == "integral":
            self._scalar_axes([], first)
            return componentwise(lambda part: self._integral(part, trees[1:]), first)
        if name == "diff":
            expect(2, 3, "e, x) or diff(e, x, 2")
            given = self.value(trees[2], text) if len(trees) == 3 else sp.S.One
            if not isinstance(given, tuple) and (given.free_symbols or constant(given) % 1):
                raise InputError("the order must be a whole number: fractional derivatives are not supported.")
            order = constant(given)
            if order not in range(1, calculus.MAX_ORDER + 1):
                raise InputError(f"the order must be a whole number from 1 to {calculus.MAX_ORDER}.")
            axes = self.axes(trees[1])
            moved = moves_along(self.scope.maps, set(axes), self.scope.free_axes)
            if moved and any(moved & set(held.axes) for held in find(Held, *components(first))):
                raise InputError(
                    "the place or the limits in this move. Write the derivative out by the chain rule, as in "
                    "value(T_t + s_t*T_x, x = s), or by Leibniz's."
                )
            wide = self.scope.vector and trees[1].children[0] == self.scope.vector.name
            for _ in range(int(order)):
                bound(components(first, expand=False), self._sizes, 3)
                if wide:
                    first = calculus.along_each(first, axes)
                else:
                    first = componentwise(self.scope.differentiate, first, axes[0])
            return first
        values = [first, *(self.value(tree, text) for tree in trees[1:])]
        if name in _VECTOR:
            expect(1, 1, "u")
            bound(components(first, expand=False), self._sizes, 20)
            return getattr(self.scope.space(), name)(first)
        if name in ("transpose", "trace"):
            expect(1, 1, "A")
            return getattr(calculus, name)(first)
        if name == "dot":
            expect(2, 2, "a, b")
            return calculus.dot(*values)
        if name in ("min", "max"):
            expect(2, math.inf, "a, b")
            pick = Larger if name == "max" else lambda a, b: -Larger(-a, -b)
            return functools.reduce(functools.partial(componentwise, pick), values)
        count, function = _SCALAR[name]
        expect(count, count, "y, x" if count == 2 else "x")
        result = componentwise(function, *values)
        # SymPy would make sqrt(-1) and log(-1) complex, which hides a slip in real arithmetic.
        if any(part.has(sp.I) for part in components(result, expand=False)) and not any(
            part.has(sp.I) for part in components(tuple(values), expand=False)
        ):
            raise InputError("this is not a finite real number. Check the argument's sign.")
        return result


def _with_sign(sign: str, value: Value) -> Value:
    return value if sign == "+" else componentwise(operator.neg, value)


def _delta(argument: Expr) -> Expr:
    if argument.is_number or find((Jet, Held), argument):
        raise InputError("delta needs an expression of the coordinates, as in delta(x - 0.5).")
    return Delta(argument)


def _length(vector: Value) -> int:
    return len(vector[1]) if isinstance(vector, Spread) else len(vector)


def _folded(expression: Expr) -> Expr:
    """Constants become floating-point numbers at once, or SymPy would work them out exactly, however long it took."""
    if not expression.is_number or expression.has(sp.I, Held):
        return expression
    return number(constant(expression))


def _raised(base: Expr, exponent: Expr) -> Expr:
    if base.is_Number and exponent.is_Number:
        return _folded(sp.Pow(base, exponent, evaluate=False))
    # A float exponent keeps SymPy from multiplying out (2*x)^1000000 exactly.
    return base ** (sp.Float(exponent) if exponent.is_Integer and abs(exponent) > 64 else exponent)
