"""Problems that a strategy derives from the one that was read."""

import copy
from typing import Any

from colloca.problem.problem import Problem


def changed(problem: Problem, **fields: Any) -> Problem:
    """With other values for some fields, and without reading the statement again."""
    derived = copy.copy(problem)
    vars(derived).update(fields)
    return derived
