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
_SLOW = 0.5  # a contraction beyond which a new factorisation costs less than going on
_PATIENCE = 4  # steps without a gain, after which a linear problem is at its rounding floor
_ROUNDING = 1e-14
_MULTIPLIER_UPDATES = 3
_INNER_GAIN = 1e-3  # in the step, between two of those
_NOISE = 1e-9  # of the unknowns' scales: a step below this that does not shrink is rounding


@dataclass(frozen=True)
class Effort:
    target: float  # the length of a step, over the unknowns' scales, that counts as converged
    factorisations: int = 12
    least_damping: float = 0.02
    steps: int = 60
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
    residuals = equations.residuals(start)
    if not all(np.isfinite(own.sum()) for own in residuals):
        return None
    try:
        linearisation = old or equations.linearise(start, residuals, pause)
    except NotPositiveDefinite:
        return None
    now = _Iterate.at(start, residuals, linearisation)
    exact = equations.linear and not old and not equations.discretisation.formulation.changing
    fresh = not old  # whether the linearisation is at `now`
    factorisations = int(fresh)
    history = [(now.vectors, now.step)]
    damping = 1.0
    stalls = 0
    if effort.is_met(now, linearisation):
        return Fit(equations, start, linearisation, now.rows, now.step, True, 0)
    for steps in range(1, effort.steps + 1):
        pause()
        vectors = _mixed(history, linearisation.metric) if damping == 1 else now.vectors + damping * now.step
        trial = _Iterate.at(vectors, equations.residuals(vectors), linearisation)
        contraction = trial.length / max(now.length, 1e-300)
        accepted = contraction < 1 - damping / 4 or effort.is_met(trial, linearisation)
        if exact or trial.length < _NOISE:
            now = trial if trial.length < now.length else now
            stalls = 0 if accepted else stalls + 1
            history = [*history[1 - _MEMORY :], (trial.vectors, trial.step)]
            if effort.is_met(now, linearisation) or stalls == _PATIENCE or trial.length == np.inf:
                return Fit(equations, now.vectors, linearisation, now.rows, now.step, now.length < np.inf, steps)
            continue
        if accepted:
            now = trial
            fresh = False
            if effort.is_met(now, linearisation):
                return Fit(equations, now.vectors, linearisation, now.rows, now.step, True, steps)
            if contraction < _SLOW and damping == 1:
                history = [*history[1 - _MEMORY :], (now.vectors, now.step)]
                continue
            damping = min(1.0, 3 * damping)
        elif fresh:
            damping /= 3
            if damping < effort.least_damping:
                break
            continue
        if factorisations == effort.factorisations:
            break
        del linearisation, old  # so that two factorisations are never held
        old = None
        try:
            linearisation = equations.linearise(now.vectors, now.residuals, pause)
        except NotPositiveDefinite:
            return None
        now = _Iterate.at(now.vectors, now.residuals, linearisation)
        exact = equations.linear and not equations.discretisation.formulation.changing
        fresh = True
        factorisations += 1
        history = [(now.vectors, now.step)]
    return Fit(equations, now.vectors, linearisation, now.rows, now.step, False, steps)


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
        history = [(now.vectors, now.step)]
        first = now.length
        while now.length > max(effort.target, _INNER_GAIN * first) and len(history) < _MEMORY:
            pause()
            vectors = _mixed(history, linearisation.metric)
            trial = _Iterate.at(vectors, fit.equations.residuals(vectors), linearisation, multipliers)
            history.append((trial.vectors, trial.step))
            if trial.length == np.inf:
                return fit
            now = min(now, trial, key=lambda each: each.length)
        vectors, residuals = now.vectors, now.residuals
        steps += len(history) - 1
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
