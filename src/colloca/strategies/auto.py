"""The default method: cells where the problem allows them, and one trained network where it does not."""

from collections.abc import Callable

from colloca.arrays import Rng
from colloca.assess import diagnosis
from colloca.assess.verdict import Outcome, Verdict
from colloca.discretise.formulation import Unsuited, formulate
from colloca.discretise.system import System
from colloca.errors import InputError
from colloca.networks.base import Network
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Field
from colloca.partition.carrying import carried
from colloca.partition.meshing import first_tree
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem
from colloca.problem.restating import changed, needs_readings
from colloca.strategies.adaptive import solve_adaptively
from colloca.strategies.degrees import degree_for
from colloca.strategies.slab_marching import march
from colloca.strategies.state import State
from colloca.strategies.steady import Fold, Forward, NoGrip, Task
from colloca.training.monitor import Monitor


def solve_auto(
    problem: Problem,
    tol: float,
    rng: Rng,
    monitor: Monitor,
    network: Callable[[System], Network] | None,
    state: State | None,
    start: Field | None = None,
) -> Outcome:
    """`network` is one that the user chose. `start` is an earlier solution of this problem, or of one like it."""
    if problem.design:
        from colloca.strategies.design import solve_design

        def solve(forward: Problem, aim: float, near: Field | None) -> Outcome:
            return solve_auto(forward, aim, rng, monitor, network, None, near)

        return solve_design(problem, tol, solve, monitor)
    if network is None:
        try:
            return _on_cells(problem, tol, rng, monitor, state, start)
        except Unsuited as reason:
            monitor.decide("trained one network", f"cells do not take {reason}")
        except NoGrip:
            monitor.decide("trained one network", "Newton's method found no solution on cells")
    if counted := [name for name, entry in problem.statement.infer.items() if entry.count]:
        raise InputError(
            f"[infer] '{counted[0]}': several modes are found only on cells, which this problem or its choice of "
            "network rules out. Remove count, and choose a mode by its guess."
        )
    from colloca.strategies.trained import solve_trained

    return solve_trained(problem, tol, rng, monitor, network, state if state and state.trials else None)


def _on_cells(
    problem: Problem, tol: float, rng: Rng, monitor: Monitor, state: State | None, start: Field | None
) -> Outcome:
    if problem.costs or (problem.readings and (problem.inferred or needs_readings(problem))):
        from colloca.strategies.fitting import solve_fit

        return solve_fit(problem, tol, rng, monitor, start)
    if problem.readings:
        return _compared(problem, tol, rng, monitor, state)
    if problem.inferred:
        from colloca.strategies.eigen import solve_for_constants

        return solve_for_constants(Task(formulate(problem, None), tol, rng, monitor), start)
    moving = evolution(problem)
    if moving:
        return march(Task(formulate(problem, moving.axis), tol, rng, monitor), moving, state)
    task = Task(formulate(problem, None), tol, rng, monitor)
    tree = first_tree(task.formulation.layout, task.formulation.periodic)
    degree = degree_for(task.formulation, tol)
    if isinstance(start, CellField) and (kept := carried(start.slabs[0].cells.tree, tree, task.formulation.layout)):
        tree = kept
        degree = start.slabs[0].degree
    try:
        return solve_adaptively(task, Forward(task, start), tree, degree)
    except Fold as turn:
        if problem.statement.guess:  # the solution that it points to may lie on another branch
            raise
        field = turn.last.equations.discretisation.field(turn.last.vectors[0])
        return Outcome(field, Verdict("failed", None, (diagnosis.fold(turn.strength),)))


def _compared(problem: Problem, tol: float, rng: Rng, monitor: Monitor, state: State | None) -> Outcome:
    """With nothing to infer, readings are only compared with the solution, if the problem is complete without them."""
    from colloca.assess.refit import compared

    outcome = _on_cells(changed(problem, readings=()), tol, rng, monitor, state, None)
    if any(each.kind == "not-unique" for each in outcome.verdict.diagnosis):
        raise Unsuited("readings that stand in for a condition")
    return compared(problem, outcome, tol)
