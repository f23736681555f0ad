"""How a problem evolves in time: what its state is, and where it starts."""

from collections.abc import Iterable
from dataclasses import dataclass

from colloca.language.nodes import Expr, Held, Jet, find
from colloca.problem.division import tests_for
from colloca.problem.interfaces import axes_of
from colloca.problem.problem import Problem


def order_in(axis: int, residuals: Iterable[Expr], unknown: int | None = None) -> int:
    """The highest derivative along `axis`, of one unknown or of any."""
    return max((jet.orders[axis] for jet in find(Jet, *residuals) if unknown in (None, jet.unknown)), default=0)


def state_jets(problem: Problem, axis: int, residuals: list[Expr]) -> list[Jet]:
    """The jets whose values at one time fix the future."""
    return [
        Jet.of(unknown, tuple(order * (place == axis) for place in range(len(problem.coordinates))))
        for unknown in range(len(problem.unknowns))
        for order in range(order_in(axis, residuals, unknown))
    ]


@dataclass(frozen=True)
class Evolution:
    axis: int
    start: float
    end: float  # before `start` where the conditions stand at the final time
    state: tuple[Jet, ...]

    @property
    def direction(self) -> int:
        return 1 if self.end > self.start else -1


def evolution(problem: Problem) -> Evolution | None:
    """None unless the problem can be solved one stretch of time after another."""
    axis = problem.scope.time
    if axis is None or any(axis in axes for axes in problem.periodic):
        return None
    if any(axis not in problem.scope.axes(index) for index in range(len(problem.unknowns))):
        return None
    if axis in axes_of(*tests_for(problem.equations, problem.scope, sources=False, cuts=())):
        return None
    constraints = (*problem.equations, *problem.conditions)
    if any(axis in held.axes for each in constraints for held in find(Held, *each.residuals)):
        return None
    times = {patch.box.low[axis] for each in constraints if each.kind == "initial" for patch in each.patches}
    state = state_jets(
        problem, axis, [residual for each in constraints if each.kind != "initial" for residual in each.residuals]
    )
    low, high = problem.box.ends(axis)
    if not state or times not in ({low}, {high}):
        return None
    return Evolution(axis, *((low, high) if low in times else (high, low)), tuple(state))
