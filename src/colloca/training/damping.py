"""The one search for how much to damp a step of a trained network.

Training raises the Levenberg–Marquardt parameter until the residual falls. A finish in the tangent space raises it
until the residual on held-out points is near the fitted one. A constrained fit shortens its step instead.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Attempt(Generic[Result]):
    """What a step with one damping gave."""

    result: Result
    residual: float  # the norm by which attempts are compared
    target: float  # more damping is not worth trying once any attempt has a residual below this

    @property
    def merit(self) -> float:
        """The residual, with NaN counted as worst."""
        return math.inf if math.isnan(self.residual) else self.residual


def search_damping(attempt: Callable[[float], Attempt[Result]], dampings: Iterable[float]) -> Attempt[Result]:
    """Try the `dampings`, boldest first, until the least residual is below the latest target. Returns the best."""
    best = None
    for damping in dampings:
        latest = attempt(damping)
        if best is None or latest.merit < best.merit:
            best = latest
        if best.merit < latest.target:
            break
    assert best is not None
    return best
