"""Dimensional analysis of parse trees.

Each coordinate, unknown and bare constant has a dimension that is to be found. A sum, a comparison or the argument of
a function says that two products of dimensions are equal, which is a linear equation in their powers. These are solved
by elimination as they come, and one that cannot hold is a clash. It works on the trees, and not on the expressions, so
that a clash can quote the terms as they were written.
"""

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lark import Token, Tree

from colloca.errors import InputError, located
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader, pointing
from colloca.language.grammar import asked_unit, parse, split_quantity
from colloca.language.units import LENGTH, Dimension, read_unit

_ONE = Dimension()
_ALIKE = ("abs", "re", "im", "conj", "maximum", "minimum")  # functions that keep their argument's dimension
_CONTRACTED = ("sum", "mean", "trace", "transpose")
_ORDERS = {"grad": 1, "div": 1, "dn": 1, "laplace": 2}
_RADIAL_POWERS = {"polar": 1, "axisymmetric": 1, "spherical": 2}  # of r in the volume element
_QUOTED = 60  # characters of a term


@dataclass(frozen=True)
class Term:
    """What is known of an expression. For a vector that is not written out, it holds for every component."""

    dimension: Dimension
    bare: bool = False  # made only of numbers without units
    zero: bool = False  # a bare zero, which fits any unit
    offset: bool = False  # a temperature given in degC or degF
    cancelled: bool = False  # the difference of two such temperatures
    parts: tuple["Term", ...] = ()  # of a vector that is written out
    text: str = ""


class Analysis:
    """The dimensions that the texts seen so far decide. The texts must already have been read without error."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.scope = reader.scope
        self._solved: dict[str, Dimension] = {}
        self._defined: dict[str, Term] = {}
        self._count = 0
        self.has_offset = False  # whether any temperature is in degC or degF

    def copy(self) -> "Analysis":
        """One that can learn from further texts and leave this one as it is."""
        other = Analysis(self.reader)
        other._solved = dict(self._solved)
        other._defined = dict(self._defined)
        other._count = self._count
        return other

    def resolved(self, dimension: Dimension) -> Dimension:
        """In terms of base units and of the dimensions that are still open."""
        for name in dimension.unknowns:
            if name in self._solved:
                dimension *= (self._solved[name] / Dimension({name: 1})) ** dimension.powers[name]
        return dimension

    def equate(self, left: Term, right: Term, relation: str = "") -> None:
        """Require two scalars to have one dimension."""
        if left.zero or right.zero:
            return
        ratio = self.resolved(left.dimension / right.dimension)
        if not ratio.powers:
            return
        if not ratio.unknowns:
            advice = "Check the units of the constants in them."
            if left.bare or right.bare:
                wanted = self.resolved((right if left.bare else left).dimension)
                advice = f"Give the number its unit, as in 1[{wanted}]."
            clash = relation or f"{self._described(left)}, but {self._described(right)}"
            raise InputError(f"the units clash: {clash}. {advice}")
        # Made-up names sort first, so that messages keep the user's.
        pivot = min(ratio.unknowns, key=lambda name: not name.startswith("[#"))
        self._solved[pivot] = Dimension({pivot: 1}) / ratio ** (1 / ratio.powers[pivot])
        self._solved = {name: self.resolved(dimension) for name, dimension in self._solved.items()}

    def expression(self, text: str) -> Term:
        tree = parse(text, "expression")
        term = self._node(tree.children[0], text)
        if unit := asked_unit(tree):
            self.has_unit(term, unit)
        return term

    def dimension_of(self, text: str) -> Dimension:
        return self.resolved(self._uniform(self.expression(text)).dimension)

    def has_unit(self, term: Term, unit: str) -> None:
        self.equate(self._uniform(term), Term(read_unit(unit).dimension, text=unit))

    def statement(self, text: str, form: str) -> None:
        """Check an equation or a condition."""
        self._node(parse(text, form), text)

    def value_of(self, name: str, text: str) -> None:
        """Check a bound, a guess or a place for the quantity `name`. A bare number there is in SI."""
        value = self.expression(text)
        if not value.bare:
            self._matched([self.expression(name), value])

    def range_of(self, name: str, ends: Sequence[str]) -> None:
        terms = [self.expression(end) for end in ends]
        if not all(term.bare for term in terms):
            self._matched([*terms, self.expression(name)])

    def shape(self, text: str, coordinates: Sequence[str]) -> None:
        """A shape's numbers are lengths, angles and counts. Any length among them makes the coordinates lengths."""
        for made in parse(text, "shape").find_data("made"):
            trees = [tree for tree in made.children if isinstance(tree, Tree) and tree.data != "shape"]
            for term in _leaves(self._node(tree, text) for tree in trees):
                dimension = self.resolved(term.dimension)
                if dimension.powers and not dimension.unknowns:
                    self.equate(term, Term(LENGTH), f"{self._described(term)}, but a shape's sizes are lengths")
                    for name in coordinates:
                        self.equate(self.expression(name), term)

    def definition(self, name: str) -> Term:
        if name not in self._defined:
            source = self.scope.definitions[name]
            term = Term(_ONE, bare=True)
            if isinstance(source, str):
                with located(self.reader.label(name)):
                    term = self.expression(source)
            if term.bare and not term.zero:
                term = Term(Dimension.unknown(name))
            self._defined[name] = term
        return self._defined[name]

    def _described(self, term: Term) -> str:
        dimension = self.resolved(term.dimension)
        return f"'{term.text}' is in {dimension}" if dimension.powers else f"'{term.text}' has no unit"

    def _open(self) -> Dimension:
        """A dimension about which nothing is known."""
        self._count += 1
        return Dimension.unknown(f"#{self._count}")

    def _axis(self, axis: int) -> Dimension:
        vector = self.scope.vector
        return Dimension.unknown(vector.name if vector and axis in vector.axes else self.scope.coordinates[axis])

    def _length(self) -> Dimension:
        """That of the space coordinates, which vector calculus needs to be alike."""
        scope = self.scope
        axes = [axis for axis in scope.leading(scope.space_axes) if not self._is_angle(axis)]
        return self._matched([Term(self._axis(axis), text=scope.coordinates[axis]) for axis in axes]).dimension

    def _is_angle(self, axis: int) -> bool:
        return self.scope.system == "polar" and self.scope.coordinates[axis] == "theta"

    def _matched(self, terms: Sequence[Term]) -> Term:
        """The terms of a sum or the like, which must agree component by component."""
        if count := max(len(term.parts) for term in terms):
            rows = [term.parts if len(term.parts) == count else (self._uniform(term),) * count for term in terms]
            return _vector([self._matched(column) for column in zip(*rows)])
        first = next((term for term in terms if not term.zero), terms[0])
        for term in terms:
            self.equate(first, term)
        return replace(
            first, bare=all(term.bare for term in terms), offset=any(term.offset for term in terms), cancelled=False
        )

    def _uniform(self, term: Term) -> Term:
        """A vector whose components are mixed together, so that they must agree."""
        return self._matched(_leaves([term])) if term.parts else term

    def _dimensionless(self, term: Term, role: str) -> None:
        for leaf in _leaves([term]):
            self.equate(leaf, Term(_ONE), f"{self._described(leaf)}, but {role} has no unit")

    def _node(self, tree: Any, text: str) -> Term:
        with pointing(text, tree):
            term = getattr(self, f"_{tree.data}", self._children)(text, *tree.children)
        written = " ".join(text[tree.meta.start_pos : tree.meta.end_pos].split())
        return _quoting(term, written if len(written) <= _QUOTED else f"{written[:_QUOTED]}…")

    def _children(self, text: str, *children: Any) -> Term:
        """A node that has no value, such as a place or a test."""
        for child in children:
            if isinstance(child, Tree) and child.children:
                self._node(child, text)
        return Term(_ONE)

    def _equation(self, text: str, *sides: Tree) -> Term:
        terms = [self._node(side, text) for side in sides]
        for term, other in (terms, terms[::-1]):
            if term.cancelled and other.text in self.scope.unknowns:
                raise InputError(
                    f"'{term.text}' is a difference of temperatures, which is ambiguous as the value of {other.text}. "
                    "Give a difference in kelvin, as in 20[degC] - 5[K], or as 15[K] alone."
                )
        return self._matched(terms)

    def _binding(self, text: str, name: Token, tree: Tree) -> Term:
        value = self._node(tree, text)
        return value if value.bare else self._matched([replace(self._name(text, name), text=str(name)), value])

    def _comparison(self, text: str, *parts: Any) -> Term:
        """A coordinate may be compared with a bare number, since that is a place."""
        terms = [self._node(side, text) for side in parts[::2]]
        if any(term.text in self.scope.coordinates for term in terms):
            terms = [term for term in terms if not term.bare]
        self._matched(terms)
        return Term(_ONE)

    def _number(self, text: str, digits: Token) -> Term:
        return Term(_ONE, bare=True, zero=float(digits) == 0)

    def _quantity(self, text: str, token: Token) -> Term:
        unit = read_unit(split_quantity(token)[1])
        self.has_offset |= unit.offset != 0
        return Term(unit.dimension, offset=unit.offset != 0)

    def _name(self, text: str, name: Token) -> Term:
        scope = self.scope
        if name in scope.definitions:
            return self.definition(str(name))
        if name in scope.coordinates:
            return Term(self._axis(scope.coordinates.index(name)))
        if name in scope.names():
            return Term(Dimension.unknown(name))
        unknown, _, letters = name.rpartition("_")
        if unknown in scope.unknowns:
            return Term(Dimension.unknown(unknown) / _product(map(Dimension.unknown, letters)))
        return Term(_ONE, bare=name != "normal", zero=name == "inf")

    def _vector(self, text: str, *trees: Tree) -> Term:
        return _vector([self._node(tree, text) for tree in trees])

    def _index(self, text: str, tree: Tree, place: Tree) -> Term:
        vector = self._node(tree, text)
        return vector.parts[int(constant(self.reader.value(place, text))) - 1] if vector.parts else vector

    def _signed(self, text: str, sign: Token, tree: Tree) -> Term:
        return self._node(tree, text)

    def _sum(self, text: str, *parts: Any) -> Term:
        """A temperature stays one when differences are added to it. Once anything is subtracted, it may be either."""
        terms = [self._node(tree, text) for tree in parts[::2]]
        total = self._matched(terms)
        if "-" in parts[1::2]:
            return replace(total, offset=False, cancelled=all(term.offset for term in terms))
        if len(temperatures := [term for term in terms if term.offset]) > 1:
            raise _ambiguous(temperatures[-1], "added to another")
        return total

    def _term(self, text: str, *parts: Any) -> Term:
        result = self._node(parts[0], text)
        for symbol, tree in zip(parts[1::2], parts[2::2]):
            result = _scaled(result, self._node(tree, text), 1 if symbol == "*" else -1)
        return result

    def _power(self, text: str, base: Tree, exponent: Tree) -> Term:
        term = self._node(base, text)
        self._dimensionless(self._node(exponent, text), "an exponent")
        with contextlib.suppress(InputError):
            return _raised(term, constant(self.reader.value(exponent, text)))
        # With a power that is not known yet, as in a rate law k*c^n, neither is the dimension.
        return Term(self._open() if self.resolved(self._uniform(term).dimension).powers else _ONE)

    def _call(self, text: str, name: Token, *trees: Tree) -> Term:
        if name == "inside":
            return Term(_ONE)
        if name == "where":
            self._node(trees[0], text)
            return self._matched([self._node(tree, text) for tree in trees[1:]])
        first = self._node(trees[0], text)
        if name in _ALIKE:
            return first
        if name in _CONTRACTED:
            return self._uniform(first)
        if name == "value":
            self._children(text, *trees[1:])
            return first
        if name in _ORDERS:
            operand = self._uniform(first) if name == "div" else first
            return _scaled(_difference(operand), Term(self._length()), -_ORDERS[name])
        if name == "diff":
            order = constant(self.reader.value(trees[2], text)) if len(trees) == 3 else 1
            return _scaled(_difference(first), Term(self._axis(self.reader.axes(trees[1])[0])), -order)
        if name == "integral":
            return _scaled(first, Term(self._measure(trees[1:])), 1)
        return self._function(str(name), [first, *(self._node(tree, text) for tree in trees[1:])])

    def _function(self, name: str, arguments: list[Term]) -> Term:
        if name == "dot":
            return _scaled(self._uniform(arguments[0]), self._uniform(arguments[1]), 1)
        if name in ("sqrt", "delta"):
            return _raised(arguments[0], 0.5 if name == "sqrt" else -1)
        if name in ("min", "max"):
            return self._matched(arguments)
        if name in ("atan2", "sign"):
            self._matched(arguments)
        else:
            self._dimensionless(arguments[0], f"the argument of {name}")
        return Term(_ONE, bare=all(argument.bare for argument in arguments))

    def _measure(self, over: Sequence[Tree]) -> Dimension:
        """That of an integral's element of volume, area or length."""
        scope = self.scope
        if over and (over[0].data != "name" or over[0].children[0] in scope.coordinates):
            return _product(self._axis(axis) for tree in over for axis in self.reader.axes(tree))
        lengths = sum(not self._is_angle(axis) for axis in scope.space_axes)
        return self._length() ** (lengths + _RADIAL_POWERS.get(scope.system or "", 0) - len(over))


def _product(dimensions: Iterable[Dimension]) -> Dimension:
    return functools.reduce(operator.mul, dimensions, _ONE)


def _vector(parts: Sequence[Term]) -> Term:
    bare = all(part.bare for part in parts)
    return Term(_ONE, bare=bare, zero=all(part.zero for part in parts), parts=tuple(parts))


def _leaves(terms: Iterable[Term]) -> list[Term]:
    return list(itertools.chain.from_iterable(_leaves(term.parts) if term.parts else [term] for term in terms))


def _quoting(term: Term, text: str) -> Term:
    parts = [part if part.text else _quoting(part, f"({text})[{place}]") for place, part in enumerate(term.parts, 1)]
    return replace(term, text=text, parts=tuple(parts))


def _difference(term: Term) -> Term:
    return replace(term, offset=False, parts=tuple(map(_difference, term.parts)))


def _scaled(left: Term, right: Term, power: float) -> Term:
    """left·right^power, where at most one of them is a vector."""
    if left.parts:
        return _vector([_scaled(part, right, power) for part in left.parts])
    if right.parts:
        return _vector([_scaled(left, part, power) for part in right.parts])
    for factor in (left, right):
        if factor.offset:
            raise _ambiguous(factor, "multiplied or divided")
    dimension = left.dimension * right.dimension**power
    return Term(dimension, bare=left.bare and right.bare, zero=left.zero or right.zero)


def _raised(term: Term, exponent: float) -> Term:
    """A power of a temperature, as in radiation, can only be of the absolute one."""
    if term.parts:
        return _vector([_raised(part, exponent) for part in term.parts])
    return Term(term.dimension**exponent, bare=term.bare, zero=term.zero)


def _ambiguous(term: Term, use: str) -> InputError:
    return InputError(
        f"'{term.text}' is a temperature in a unit with an offset, so it is ambiguous when {use}. Give it in kelvin: "
        "20[degC] is 293.15[K] as a temperature, and 20[K] as a difference."
    )
