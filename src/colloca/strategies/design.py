"""The best sizes or constants: a search without derivatives, with the problem read and solved anew for each trial.

Nelder and Mead's method comes near. Then a quadratic is fitted to the costs around the best trial, which gives a Newton
step, and tells how far the constants can move before the cost changes by more than its error bar.
"""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from colloca.arrays import Bools, Floats
from colloca.assess import diagnosis
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.judgement import relative_error, with_outputs
from colloca.assess.outputs import Output
from colloca.assess.verdict import Outcome
from colloca.errors import InputError
from colloca.networks.trial import Field
from colloca.problem.design import Variable
from colloca.problem.problem import Problem
from colloca.problem.restating import changed, with_guesses
from colloca.strategies.nesting import checkpoints_of
from colloca.strategies.state import UNFINISHED
from colloca.training.monitor import Monitor, OutOfTime

# From a forward problem, a tolerance and a starting guess.
Solve = Callable[[Problem, float, Field | None], Outcome]

_COST = "minimize"  # the cost's name among the outputs of a trial


@dataclass(frozen=True)
class Policy:
    """Lengths are in the logarithm of a positive constant, and otherwise in the size of its guess or of its range."""

    share: float = 0.1  # of the tolerance, for each solve
    first_step: float = 0.4
    near: float = 0.15  # the size of the simplex at which the quadratics take over
    trials: int = 40  # for each constant, in Nelder and Mead's method
    farthest: float = 30.0  # from the guess: a cost that still falls there has no least value
    spacing: float = 0.04  # of the stencil, at first
    widest: float = 0.7
    clear: float = 8.0  # the rise across the stencil, in error bars, from which a curvature is trusted
    rounds: int = 10


POLICY = Policy()


@dataclass(frozen=True)
class Axis:
    """Between a constant and the search's coordinate, which is 0 at the guess."""

    variable: Variable

    @property
    def is_logarithmic(self) -> bool:
        return self.variable.low >= 0 and self.variable.guess > 0

    @property
    def unit(self) -> float:
        width = self.variable.high - self.variable.low
        return width / 2 if np.isfinite(width) else abs(self.variable.guess) or 1.0

    def value(self, place: float) -> float:
        guess = self.variable.guess
        value = guess * np.exp(place) if self.is_logarithmic else guess + self.unit * place
        return float(np.clip(value, self.variable.low, self.variable.high))

    def slope(self, place: float) -> float:
        return self.value(place) if self.is_logarithmic else self.unit

    @property
    def ends(self) -> Floats:
        ends = np.array([self.variable.low, self.variable.high])
        ends = np.log(ends / self.variable.guess) if self.is_logarithmic else (ends - self.variable.guess) / self.unit
        return ends.clip(-POLICY.farthest, POLICY.farthest)


@dataclass(frozen=True, eq=False)
class Trial:
    place: Floats
    outcome: Outcome  # with the problem at that place
    cost: Output


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The cost near a centre, from a stencil around it."""

    gradient: Floats
    hessian: Floats
    noise: float  # the largest of the stencil's error bars
    spacing: Floats


@dataclass
class _Search:
    problem: Problem
    axes: dict[str, Axis]
    tol: float
    solve: Solve
    monitor: Monitor
    costs: dict[bytes, Output | None] = field(default_factory=dict)  # by place; None where there is no solution
    best: Trial | None = None
    failure: Outcome | None = None  # the first

    @property
    def ends(self) -> Floats:
        """Shaped (2, constants)."""
        return np.array([axis.ends for axis in self.axes.values()]).T

    def trial(self, place: Floats) -> Trial | None:
        values = {name: axis.value(own) for (name, axis), own in zip(self.axes.items(), place)}
        self.costs[place.tobytes()] = None
        try:
            problem = with_guesses(self.problem, values) if place.any() else self.problem
        except InputError:  # these sizes draw no part, or leave a condition no place
            return None
        assert problem.design is not None
        forward = changed(problem, design=None, outputs=problem.outputs | {_COST: problem.design.objective})
        tol = POLICY.share * self.tol
        outcome = with_outputs(forward, self.solve(forward, tol, self.best.outcome.field if self.best else None), tol)
        outputs = dict(outcome.outputs or {})
        cost = outputs.pop(_COST, None)
        outcome = replace(outcome, problem=problem, outputs=outputs if cost else None, state=None)
        if outcome.verdict.status == "failed" or cost is None or not np.isfinite(cost.value + cost.error):
            self.failure = self.failure or outcome
            self.monitor.pause()
            return None
        self.costs[place.tobytes()] = cost
        trial = Trial(place.copy(), outcome, cost)
        if self.best is None or cost.value < self.best.cost.value:
            self.best = trial
        self.monitor.save_if_due()
        self.monitor.pause()
        return trial

    def cost(self, place: Floats) -> Output | None:
        if place.tobytes() not in self.costs:
            self.trial(place)
        return self.costs[place.tobytes()]


def solve_design(problem: Problem, tol: float, solve: Solve, monitor: Monitor) -> Outcome:
    assert problem.design is not None
    axes = {name: Axis(variable) for name, variable in problem.design.variables.items()}
    search = _Search(problem, axes, tol, solve, monitor)
    unknown = np.full(len(axes), np.inf)

    def so_far(own: Outcome) -> Outcome:
        if search.best:
            return _concluded(search, search.best, unknown, diagnosis.OUT_OF_TIME)
        return replace(own, verdict=UNFINISHED, outputs=None, state=None)

    decisions = list(monitor.decisions)
    with checkpoints_of(monitor, so_far), contextlib.suppress(OutOfTime):
        if search.trial(np.zeros(len(axes))):
            _come_near(search)
            outcome = _concluded(search, *_pinned_down(search))
            monitor.decisions = decisions
            monitor.decide(f"solved for {len(search.costs)} trial values", f"the best {' and '.join(axes)} was sought")
            return outcome
    if search.best:
        return _concluded(search, search.best, unknown, diagnosis.OUT_OF_TIME)
    assert search.failure is not None
    return search.failure


def _come_near(search: _Search) -> None:
    from scipy.optimize import minimize

    def value(place: Floats) -> float:
        cost = search.cost(place)
        return cost.value if cost else np.inf

    low, high = search.ends
    steps = np.where(high >= -low, np.minimum(high, POLICY.first_step), np.maximum(low, -POLICY.first_step))
    options = {
        "initial_simplex": np.vstack([0 * steps, np.diag(steps)]),
        "xatol": POLICY.near,
        "fatol": np.inf,
        "maxfev": POLICY.trials * len(steps),
    }
    minimize(value, 0 * steps, method="Nelder-Mead", bounds=search.ends.T, options=options)


def _pinned_down(search: _Search) -> tuple[Trial, Floats, Diagnosis | None]:
    """The best trial, how far each coordinate may be from the true optimum, and the reason if it is none."""
    low, high = search.ends
    spacing = np.minimum(POLICY.spacing, (high - low) / 2)
    unknown = np.full(len(low), np.inf)
    for _ in range(POLICY.rounds):
        centre = search.best
        assert centre is not None
        if (runaway := np.abs(centre.place) >= POLICY.farthest).any():
            return centre, unknown, _no_least_value(search, runaway)
        model = _quadratic(search, centre.place, spacing)
        if model is None:
            return centre, unknown, _at_the_brink(search)
        pushed = np.abs(model.gradient) * spacing > POLICY.clear * model.noise
        held = pushed & (centre.place == np.where(model.gradient > 0, low, high))
        is_flat = ~held & ~pushed & (np.abs(model.hessian.diagonal()) * spacing**2 < POLICY.clear * model.noise)
        wider = np.where(is_flat, np.minimum(3 * spacing, np.minimum(POLICY.widest, (high - low) / 2)), spacing)
        if (wider > spacing).any():
            spacing = wider
            continue
        step, reach = _newton_step(model, held)
        if step is None and not pushed[~held].any():
            return centre, unknown, _flat(search, is_flat if is_flat.any() else ~held)
        if step is None:
            step = -np.sign(model.gradient) * POLICY.first_step * (pushed & ~held)
        step = np.clip(centre.place + step.clip(-POLICY.widest, POLICY.widest), low, high) - centre.place
        promised = -(model.gradient @ step + step @ model.hessian @ step / 2)
        trial = search.trial(np.clip(centre.place + step, low, high)) if step.any() else centre
        assert search.best is not None
        is_near = (np.abs(step) <= spacing).all() and promised <= search.tol * centre.cost.scale
        if (
            trial
            and is_near
            and np.isfinite(reach).all()
            and trial.cost.value <= search.best.cost.value + 2 * model.noise
        ):
            return trial, reach + np.abs(step) * POLICY.spacing, None
        if search.best is centre:  # the quadratic misled, as it does at a kink
            spacing = spacing / 3
    assert search.best is not None
    return search.best, unknown, _UNSETTLED


def _quadratic(search: _Search, centre: Floats, spacing: Floats) -> Quadratic | None:
    """By least squares on a stencil, which is moved to lie within the bounds. None if a solve on it fails."""
    low, high = search.ends
    middle = np.clip(centre, low + spacing, high - spacing)
    units = np.eye(len(centre))
    pairs = list(itertools.combinations_with_replacement(range(len(centre)), 2))
    directions = [*units, *(units[i] + units[j] for i, j in pairs if i != j)]
    places = [middle, *(np.clip(middle + sign * spacing * each, low, high) for each in directions for sign in (1, -1))]
    costs = [cost for place in places if (cost := search.cost(place))]
    if len(costs) < len(places):
        return None
    offsets = (np.array(places) - centre) / spacing
    columns = [np.ones(len(places)), *offsets.T, *(offsets[:, i] * offsets[:, j] for i, j in pairs)]
    fitted = np.linalg.lstsq(np.transpose(columns), [cost.value for cost in costs], rcond=None)[0]
    upper = np.zeros_like(units)
    upper[tuple(np.transpose(pairs))] = fitted[1 + len(centre) :]
    noise = max(max(cost.error, 1e-14 * cost.scale) for cost in costs)
    return Quadratic(
        fitted[1 : 1 + len(centre)] / spacing, (upper + upper.T) / np.outer(spacing, spacing), noise, spacing
    )


def _newton_step(model: Quadratic, held: Bools) -> tuple[Floats | None, Floats]:
    """None unless the cost curves up in every free direction. With it, how far each coordinate may be from the optimum.

    Within √(4ε·H⁻¹ᵢᵢ) the cost rises by no more than two of its error bars ε. The stencil's spacing h adds about h².
    """
    free = np.ix_(~held, ~held)
    reach = np.where(held, 2 * model.noise / np.maximum(np.abs(model.gradient), 1e-300), np.inf)
    rises = np.linalg.eigvalsh((model.hessian * np.outer(model.spacing, model.spacing))[free])
    if (rises <= 2 * model.noise).any():
        return None, reach
    inverse = np.linalg.inv(model.hessian[free])
    step = np.zeros(len(held))
    step[~held] = -inverse @ model.gradient[~held]
    reach[~held] = np.sqrt(4 * model.noise * inverse.diagonal()) + model.spacing[~held] ** 2
    return step, reach


def _concluded(search: _Search, trial: Trial, reach: Floats, reason: Diagnosis | None) -> Outcome:
    """The solves aim below the tolerance, so one that missed its aim may still meet that."""
    outcome = trial.outcome
    inferred = {
        name: {"value": axis.value(place), "stderr": None, "error": axis.slope(place) * own if own < np.inf else None}
        for (name, axis), place, own in zip(search.axes.items(), trial.place.tolist(), reach.tolist())
    }
    outputs = [trial.cost, *(outcome.outputs or {}).values()]
    is_met = (outcome.verdict.error_estimate or 0) <= search.tol and all(
        relative_error(each) <= search.tol for each in outputs
    )
    reasons = (*filter(None, [reason]), *(() if is_met else outcome.verdict.diagnosis))
    verdict = replace(outcome.verdict, status="inaccurate" if reasons else "converged", diagnosis=reasons)
    return replace(
        outcome, verdict=verdict, findings=outcome.findings | {"inferred": inferred, "minimum": trial.cost.value}
    )


def _listed(search: _Search, chosen: Bools) -> str:
    return " and ".join(itertools.compress(search.axes, chosen))


def _no_least_value(search: _Search, runaway: Bools) -> Diagnosis:
    message = (
        f"The cost goes on falling as {_listed(search, runaway)} moves far from its guess. Give it a min and a max."
    )
    return Diagnosis("no-solution", message)


def _flat(search: _Search, chosen: Bools) -> Diagnosis:
    message = (
        f"Some change in {_listed(search, chosen)} moves the cost by less than its error bar, so no best value stands "
        "out. Fix one in [define], give it bounds, or ask for a tighter tolerance."
    )
    return Diagnosis("not-identifiable", message)


def _at_the_brink(search: _Search) -> Diagnosis:
    message = (
        f"Right beside the best {' and '.join(search.axes)} so far, the part cannot be drawn or the problem cannot be "
        "solved. Give bounds that keep clear of that."
    )
    return Diagnosis("under-resolved", message)


_UNSETTLED = Diagnosis(
    "under-resolved",
    "The search did not settle: the cost is not smooth near its least value. These values are the best so far.",
)
