"""Gauss–Newton on cells: damped while far from the solution, and on an old factorisation for as long as that pays.

Progress is judged by Deuflhard's natural monotonicity test: the next step, taken with the same factorisation, must be
shorter than this one. Unlike the residual, that does not depend on how the rows are weighted. Anderson's mixing of the
last steps makes up for a stale Jacobian and for what squaring the matrix lost.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.equations import Equations, Linearisation
from colloca.discretise.jacobian import Rows
from colloca.discretise.magnitudes import norms_of
from colloca.linalg.multifrontal import NotPositiveDefinite

_MEMORY = 8  # steps that are mixed
_SLOW = 0.5  # a step that gains less than this is slow
_DIVERGING = 10.0
_STEP_COST = 10  # operations that take as long as a step does for each entry of the factor
_MOST_PATIENCE = 12
_PATIENCE = 4  # slow steps, after which a linear problem is at its rounding floor
_ROUNDING = 1e-14
_MULTIPLIER_UPDATES = 3
_INNER_GAIN = 1e-2  # in the step, between two of those
_NOISE = 1e-9  # of the unknowns' scales: a step below this that does not shrink is rounding


@dataclass(frozen=True)
class Effort:
    target: float  # the length of a step, over the unknowns' scales, that counts as converged
    factorisations: int = 12
    least_damping: float = 0.02
    steps: int = 40  # on one factorisation
    allowed: Floats | None = None  # a bound for each unknown's step as well

    def is_met(self, iterate: "_Iterate", linearisation: Linearisation) -> bool:
        if iterate.length > self.target or self.allowed is None:
            return iterate.length <= self.target
        norms = norms_of(linearisation.jacobian.discretisation, iterate.step)
        return bool((norms <= np.maximum(self.allowed, _ROUNDING * linearisation.scales)).all())


@dataclass(frozen=True, eq=False)
class Fit:
    equations: Equations
    vectors: Floats  # for each stage
    linearisation: Linearisation
    rows: Rows  # the weighted residuals
    step: Floats  # that would come next
    converged: bool
    steps: int

    def losses(self) -> dict[str, float]:
        """The sum of squares of each kind of term."""
        found: dict[str, float] = {}
        for block, rows in zip(self.equations.discretisation.blocks, self.rows):
            found[block.term.kind] = found.get(block.term.kind, 0.0) + float(np.sum(rows**2))
        return found


@dataclass(frozen=True, eq=False)
class _Iterate:
    vectors: Floats
    residuals: list[Floats]
    rows: Rows
    step: Floats
    length: float  # of the step; infinite if it is not a number

    @classmethod
    def at(
        cls, vectors: Floats, residuals: list[Floats], linearisation: Linearisation, multipliers: Rows | None = None
    ) -> "_Iterate":
        rows = linearisation.jacobian.weigh(residuals)
        step = linearisation.step([own + more for own, more in zip(rows, multipliers)] if multipliers else rows)
        length = float(np.linalg.norm(step * linearisation.metric) / np.sqrt(len(step)))
        return cls(vectors, residuals, rows, step, length if np.isfinite(length) else np.inf)


def gauss_newton(
    equations: Equations, start: Floats, effort: Effort, pause: Callable[[], None], old: Linearisation | None = None
) -> Fit | None:
    """None if the equations are not finite at the start. `old` is a linearisation on the same space, to try first."""
    vectors = start
    residuals = equations.residuals(start)
    linearisation = old
    factorisations = steps = 0
    damping = 1.0
    while all(np.isfinite(own.sum()) for own in residuals):
        fresh = linearisation is None
        if linearisation is None:
            try:
                linearisation = equations.linearise(vectors, residuals, pause)
            except NotPositiveDefinite:
                return None
            factorisations += 1
        now = _Iterate.at(vectors, residuals, linearisation)
        exact = fresh and equations.linear and not equations.discretisation.formulation.changing
        first = None
        if fresh and not exact and not effort.is_met(now, linearisation) and now.length >= _NOISE:
            first, damping = _damped(equations, linearisation, now, min(1.0, 3 * damping), effort, pause)
            steps += 1
            if first is None:
                return Fit(equations, now.vectors, linearisation, now.rows, now.step, False, steps)
        if first and (damping < 1 or first.length > _SLOW * now.length):  # still far: the Jacobian has changed much
            now = first
        else:
            patience = _PATIENCE if exact else _patience(linearisation)
            now, taken = _chord(equations, linearisation, [now, *filter(None, [first])], effort, patience, pause)
            steps += taken
        converged = effort.is_met(now, linearisation) or now.length < (np.inf if exact else _NOISE)
        if converged or factorisations == effort.factorisations:
            return Fit(equations, now.vectors, linearisation, now.rows, now.step, converged, steps)
        vectors, residuals = now.vectors, now.residuals
        linearisation = None  # so that two factorisations are never held here
    return None


def _damped(
    equations: Equations,
    linearisation: Linearisation,
    now: _Iterate,
    damping: float,
    effort: Effort,
    pause: Callable[[], None],
) -> tuple[_Iterate | None, float]:
    """The longest share λ of the step after which the next is shorter by λ/4 or more, and that share."""
    while damping >= effort.least_damping:
        pause()
        vectors = now.vectors + damping * now.step
        trial = _Iterate.at(vectors, equations.residuals(vectors), linearisation)
        if trial.length < (1 - damping / 4) * now.length:
            return trial, damping
        damping /= 3
    return None, damping


def _chord(
    equations: Equations,
    linearisation: Linearisation,
    iterates: list[_Iterate],
    effort: Effort,
    patience: int,
    pause: Callable[[], None],
    multipliers: Rows | None = None,
) -> tuple[_Iterate, int]:
    """Mixed steps on one factorisation, until more than `patience` were slow. Returns the best, and their number."""
    history = [(each.vectors, each.step) for each in iterates]
    best = iterates[-1]
    taken = slow = 0
    while not effort.is_met(best, linearisation) and slow <= patience and taken < effort.steps:
        pause()
        vectors = _mixed(history, linearisation.metric)
        trial = _Iterate.at(vectors, equations.residuals(vectors), linearisation, multipliers)
        taken += 1
        if not trial.length < _DIVERGING * best.length:
            break
        slow += trial.length > _SLOW * best.length
        best = min(best, trial, key=lambda each: each.length)
        history = [*history[1 - _MEMORY :], (trial.vectors, trial.step)]
    return best, taken


def _patience(linearisation: Linearisation) -> int:
    """How many slow steps cost about a quarter of a new factorisation."""
    elimination = linearisation.jacobian.discretisation.elimination
    return min(int(elimination.operations / (4 * _STEP_COST * elimination.entries)), _MOST_PATIENCE)


def conserving(fit: Fit, effort: Effort, pause: Callable[[], None]) -> Fit:
    """The fit with its low moments removed by Lagrange multipliers, which the weight alone leaves at r/γ².

    That remainder falls only as fast as a corner's residual does, and a slender part amplifies it. The multipliers
    start as the moments left, and gain what is left each time: Hestenes and Powell's method.
    """
    linearisation = fit.linearisation
    multipliers = linearisation.jacobian.moment_parts(fit.rows)
    vectors, steps = fit.vectors + fit.step, fit.steps
    residuals = fit.equations.residuals(vectors)
    for _ in range(_MULTIPLIER_UPDATES):
        now = _Iterate.at(vectors, residuals, linearisation, multipliers)
        if now.length <= effort.target:
            break
        inner = replace(effort, target=max(effort.target, _INNER_GAIN * now.length))
        now, taken = _chord(fit.equations, linearisation, [now], inner, _PATIENCE, pause, multipliers)
        vectors, residuals = now.vectors, now.residuals
        steps += taken
        multipliers = [old + left for old, left in zip(multipliers, linearisation.jacobian.moment_parts(now.rows))]
    return replace(fit, vectors=now.vectors, rows=now.rows, step=now.step, steps=steps)


def _mixed(history: list[tuple[Floats, Floats]], metric: Floats) -> Floats:
    """Anderson's iterate: the combination of the x + δ, with factors that sum to 1, whose combined δ is least."""
    vectors, step = history[-1]
    if len(history) == 1:
        return vectors + step
    changes = np.array([((earlier - step) * metric).ravel() for _, earlier in history[:-1]])
    norms = np.maximum(np.linalg.norm(changes, axis=1), 1e-300)
    changes /= norms[:, None]
    factors = np.linalg.lstsq(changes @ changes.T, -changes @ (step * metric).ravel(), rcond=1e-12)[0] / norms
    return vectors + step + sum(f * (x - vectors + d - step) for f, (x, d) in zip(factors, history))
