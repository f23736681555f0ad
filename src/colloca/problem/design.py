"""A design study: `minimize` over constants, where one is the size of a shape or the cost is no sum of squares.

It is read as the forward problem with each constant defined as its guess. The search reads it again for other guesses.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from colloca.errors import located
from colloca.language.evaluate import constant
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr
from colloca.problem.domain import Domain
from colloca.problem.inferred import bounds, check_bounds
from colloca.problem.reading import single_number
from colloca.problem.schema import Statement


@dataclass(frozen=True)
class Variable:
    guess: float
    low: float
    high: float


@dataclass(frozen=True)
class Design:
    objective: Expr
    variables: Mapping[str, Variable]


def may_be_design(statement: Statement) -> bool:
    are_constants = not any(entry.of or entry.count for entry in statement.infer.values())
    others = statement.data or statement.parameters or statement.infer.keys() & {*statement.define, *statement.complex}
    return bool(statement.minimize and statement.infer and are_constants and not others)


def at_guesses(statement: Statement) -> Statement:
    guesses = {name: entry.guess for name, entry in statement.infer.items()}
    return statement.model_copy(update={"define": statement.define | guesses, "infer": {}, "minimize": None})


def restored(kept: Statement, given: Statement) -> Statement:
    """The inverse of `at_guesses`, for the statement that a problem keeps."""
    return kept.model_copy(update={"define": given.define, "infer": given.infer, "minimize": given.minimize})


def read_design(statement: Statement, reader: Reader, domain: Domain) -> Design:
    """`reader` is that of the problem at its guesses."""
    assert statement.minimize is not None
    variables = {}
    for name, entry in statement.infer.items():
        with located(f"[infer] '{name}'"):
            low, high = bounds(entry, reader)
            guess = constant(reader.expression(entry.guess))
            check_bounds(guess, low, high)
            variables[name] = Variable(guess, -math.inf if low is None else low, math.inf if high is None else high)
    with located("minimize"):
        return Design(single_number(reader, domain, statement.minimize), variables)
