"""Shapes as they are written. What the names and numbers stand for is left to a builder."""

from collections.abc import Sequence
from typing import Any, Protocol

from lark import Token, Tree

from colloca.language.calculus import componentwise
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader, pointing
from colloca.language.grammar import parse


class Builder(Protocol):
    def named(self, name: str) -> Any: ...

    def check_kind(self, kind: str) -> None: ...

    def made(self, kind: str, arguments: Sequence[Any]) -> Any:
        """`arguments` are a file's name, or numbers and nested tuples of them, perhaps after a shape."""

    def combined(self, first: Any, rest: Sequence[tuple[str, Any]]) -> Any: ...


def read_shape(reader: Reader, text: str, builder: Builder) -> Any:
    def argument(tree: Tree | Token) -> Any:
        if isinstance(tree, Token):
            return tree[1:-1]
        if tree.data == "shape":
            return shape(tree.children[0])
        with pointing(text, tree):
            return componentwise(constant, reader.value(tree, text))

    def shape(tree: Any) -> Any:
        first, *rest = tree.children
        with pointing(text, tree):
            if tree.data == "named":
                return builder.named(str(first))
            if tree.data == "made":
                builder.check_kind(str(first))
                return builder.made(str(first), list(map(argument, rest)))
            return builder.combined(shape(first), list(zip(map(str, rest[::2]), map(shape, rest[1::2]))))

    return shape(parse(text, "shape").children[0])
