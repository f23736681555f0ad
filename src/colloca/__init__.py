"""Differential equations in, a neural-network solution with an honest error estimate out."""

import importlib
from typing import TYPE_CHECKING, Any

from colloca.errors import InputError

if TYPE_CHECKING:
    from colloca.api import NotConverged, compare, load, resume, solve, sweep
    from colloca.problem.problem import Problem
    from colloca.results.solution import Solution

__all__ = ["InputError", "NotConverged", "Problem", "Solution", "compare", "load", "resume", "solve", "sweep"]


def __getattr__(name: str) -> Any:
    # On first use, so that `colloca --help` loads no numerics.
    if name not in __all__:
        raise AttributeError(f"module 'colloca' has no attribute '{name}'")
    return getattr(importlib.import_module("colloca.api"), name)


def __dir__() -> list[str]:
    return __all__
