"""`solve`, `resume`, `sweep`, `compare` and `load`."""

import dataclasses
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from colloca.errors import InputError, located, suggest
from colloca.linalg.machine import Machine
from colloca.problem.checks import check
from colloca.problem.problem import Problem
from colloca.results import storage
from colloca.results.comparison import Comparison
from colloca.results.folder import claimed
from colloca.results.solution import Solution
from colloca.results.sweep import Point, Sweep, quantities
from colloca.solver import Solver
from colloca.strategies.recipe import METHODS, recipe_for
from colloca.training.monitor import Progress


class NotConverged(RuntimeError):
    """The tolerance was not met. `solution` is the best one found, with its verdict."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.solution = solution

    def __str__(self) -> str:
        return self.solution.summary()


def solve(
    problem: Problem,
    *,
    tol: float = 1e-4,
    time: float = 300.0,
    seed: int = 0,
    method: str | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = False,
    device: str = "auto",
    memory: float | None = None,
    start: Solution | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> Solution:
    """Solve until the estimated error is within `tol`, or raise NotConverged with the best solution found.

    After `time` seconds, or once `stop` is set, the solver stops and judges what it has. `progress` is called as the
    work goes on. With `output`, a run folder is written, and kept up to date so that `resume` can go on from it.
    `memory` is in gigabytes, by default half the machine's or the container's. `device` is "auto", "cpu" or "jax".
    `start` is the solution of a similar problem, with the same unknowns and coordinates, as a starting guess.
    `method` and `settings`, such as `network="cnn"` or `optimizer="adam"`, override the problem's [method] table.
    """
    _validate(problem, tol, time, seed, memory)
    if start is not None:
        _check_start(problem, start)
    machine = Machine.of(device, memory)
    with _writing(output, overwrite, machine) as folder:
        solver = Solver(problem, tol, seed, {"name": method} | settings, machine, folder, start=start)
        return _converged(solver.run(time, progress, stop))


def _check_start(problem: Problem, start: Solution) -> None:
    if not isinstance(start, Solution):
        raise InputError("start must be a Solution, from solve or load. Put a formula in the problem's guess.")
    if (start.problem.unknowns, start.problem.coordinates) != (problem.unknowns, problem.coordinates):
        raise InputError("start is a solution for other unknowns or coordinates. Give one of a similar problem.")


def resume(
    folder: str | PathLike[str],
    *,
    tol: float | None = None,
    time: float = 300.0,
    device: str = "auto",
    memory: float | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: threading.Event | None = None,
) -> Solution:
    """Go on with the solve in a run folder for up to `time` more seconds, to its own tolerance or to another."""
    machine = Machine.of(device, memory)
    storage.check_is_run(Path(folder))  # before a lock is put in it
    with _writing(folder, True, machine) as own:
        earlier = load(folder)
        problem, seed, tol = (
            earlier.problem,
            earlier.report["seed"],
            earlier.report["tolerance"] if tol is None else tol,
        )
        errors = earlier.error_estimate, earlier.report.get("output_error")
        if earlier.status == "converged" and all((error or 0) <= tol for error in errors):
            return earlier
        if not earlier.unfinished or problem.functions:
            raise InputError(
                f"'{folder}' was solved with Python functions or classes, which it does not hold. Solve again."
            )
        _validate(problem, tol, time, seed, memory)
        settings = dict(earlier.unfinished["settings"])
        if earlier.unfinished["state"] is None:  # from another release: solve anew, and keep the better solution
            earlier = dataclasses.replace(earlier, unfinished=None)
        solver = Solver(problem, tol, seed, settings, machine, own, earlier)
        return _converged(solver.run(time, progress, stop))


@contextmanager
def _writing(folder: str | PathLike[str] | None, overwrite: bool, machine: Machine) -> Iterator[Path | None]:
    """Of the processes of a shared solve, only the first writes."""
    if folder is None or (machine.devices and machine.devices.process):
        yield None
        return
    with claimed(Path(folder), overwrite):
        yield Path(folder)


def _converged(solution: Solution) -> Solution:
    if solution.status != "converged":
        raise NotConverged(solution)
    return solution


def attempt(problem: Problem, **options: Any) -> Solution:
    """`solve`, returning the solution whatever its status."""
    try:
        return solve(problem, **options)
    except NotConverged as miss:
        return miss.solution


def sweep(problem: Problem, name: str, values: Iterable[float | str], **options: Any) -> Sweep:
    """Solve for each of the `values` of a definition, such as 0.01 or "10[mm]", with the `options` of `solve`.

    Each solve starts from the last one that converged. A value that fails or is refused is marked, and the rest go on.
    """
    *_, whole = sweeping(problem, name, values, **options)
    return whole


def sweeping(problem: Problem, name: str, values: Iterable[float | str], **options: Any) -> Iterator[Sweep]:
    """As `sweep`, giving the sweep so far after each solve."""
    given = _sweep_values(problem, name, values)
    if "output" in options:
        raise InputError("a sweep has no one run folder. Save each point's solution yourself.")
    points: list[Point] = []
    start = options.pop("start", None)
    for value in given:
        try:
            solution = attempt(problem.with_definitions({name: value}), start=start, **options)
        except InputError as error:
            points.append(Point(value, None, str(error)))
        else:
            points.append(Point(value, solution))
            if solution.status == "converged":
                start = solution
        if any(point.solution for point in points):
            yield Sweep(problem, name, tuple(points))
        if options.get("stop") and options["stop"].is_set():
            break
    if not any(point.solution for point in points):
        raise InputError(f"with {name} = {given[0]}: {points[0].refusal}")


def _sweep_values(problem: Problem, name: str, values: Iterable[float | str]) -> list[float | str]:
    _require_problem(problem)
    known = [*problem.statement.define, *problem.statement.parameters]
    if name not in known:
        hint = suggest(name, known) if known else "Add it to [define]."
        raise InputError(f"'{name}' is not a definition of this problem. {hint}")
    if not quantities(problem):
        raise InputError(
            'a sweep tabulates outputs, and this problem has none. Add [outputs], as in peak = "maximum(u)".'
        )
    given = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not given or not all(isinstance(value, Real | str) for value in given):
        raise InputError(f"give {name} a list of numbers or of texts, such as [0.01, 0.02] or ['10[mm]', '20[mm]'].")
    return [value if isinstance(value, str) else float(value) for value in given]


def compare(
    problem: Problem,
    methods: Sequence[str] = tuple(METHODS),
    *,
    tol: float = 1e-3,
    time: float = 60.0,
    seed: int = 0,
    seeds: int = 1,
    tuned: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **settings: Any,
) -> Comparison:
    """Solve with each method on `seeds` seeds from `seed` up, for at most `time` seconds each.

    An entry joins a method, a network, a weighting and an optimiser, or any of them, with colons: "r3", "plain:adam".
    All named methods get the same network, optimiser and steps, but for what their entries say. `settings`, such as
    `optimizer="adam"`, are for them all. With `tuned`, each keeps the defaults that `solve` gives it.
    """
    from colloca.strategies.contest import entry_settings, held_settings, terms

    _validate(problem, tol, time, seed)
    if not (isinstance(seeds, Integral) and seeds >= 1):
        raise InputError(f"the number of seeds is {seeds!r}. Give a whole number, 1 or more.")
    with located("the methods to compare"):
        entries = {entry: entry_settings(entry) for entry in ([methods] if isinstance(methods, str) else methods)}
    shared = {key: value for key, value in settings.items() if value is not None}
    if misplaced := shared.keys() & {"name", "method"}:
        raise InputError(f"'{misplaced.pop()}' cannot be the same for all entries. List the methods in `methods`.")
    if shared:
        recipe_for(problem, shared | {"name": "plain"})  # a fault in these is not one method's refusal
    options: dict[str, Any] = {"time": time, "progress": progress}
    runs, refusals, terms_of = {}, {}, {}
    for entry, own in entries.items():
        held = held_settings(problem, own, shared, tuned)
        try:
            described = terms(problem, held)
            held["method"] = held.pop("name")
            runs[entry] = [attempt(problem, tol=tol, seed=seed + count, **options, **held) for count in range(seeds)]
        except InputError as error:
            refusals[entry] = str(error).removeprefix("[method]: ")
        else:
            terms_of[entry] = described
    if not runs:
        raise InputError(" ".join(["no method applies.", *(f"{name}: {why}" for name, why in refusals.items())]))
    reference = None
    if not problem.statement.exact:
        tight = attempt(problem, tol=tol / 100, seed=seed, method="auto", **options)
        reference = tight if (tight.error_estimate or math.inf) <= tol / 3 else None
    return Comparison(problem, runs, refusals, reference, terms_of)


def load(folder: str | PathLike[str]) -> Solution:
    """Open a run folder."""
    return Solution(*storage.load(Path(folder)))


def _require_problem(problem: Problem) -> None:
    if not isinstance(problem, Problem):
        raise InputError("a Problem is needed. Build one, or read a file with Problem.load(path).")


def _validate(problem: Problem, tol: float, time: float, seed: int, memory: float | None = None) -> None:
    _require_problem(problem)
    if not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(f"the tolerance is {tol!r}. Give a relative error between 0 and 1, such as 1e-4.")
    if not (isinstance(time, Real) and 0 < time < math.inf):
        raise InputError(f"the time limit is {time!r}. Give a positive number of seconds.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed is {seed!r}. Give a whole number, 0 or more.")
    if not (memory is None or (isinstance(memory, Real) and 0 < memory < math.inf)):
        raise InputError(f"the memory limit is {memory!r}. Give a positive number of gigabytes.")
    check(problem)
