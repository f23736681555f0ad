"""Solving the steady equations on one discretisation: Newton's method, and continuation where that finds no grip."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, Rng
from colloca.assess.accuracy import Level
from colloca.assess.indicators import (
    field_indicators,
    imbalance,
    local_errors,
    remote_errors,
    residual_centres,
    worst_place,
)
from colloca.assess.judgement import Judgement, judge_level
from colloca.assess.stability import stability
from colloca.assess.symbols import unresolved_growth, unresolved_waves
from colloca.assess.unseen import unseen_cells
from colloca.discretise.collocation import Discretisation
from colloca.discretise.equations import Equations
from colloca.discretise.factoring import DENSE_SIZE
from colloca.discretise.formulation import Formulation, Unsuited
from colloca.discretise.functionals import value_and_gradient
from colloca.discretise.magnitudes import norms_of, sizes_of
from colloca.discretise.stages import Stages
from colloca.discretise.starting import other_starts, starting_vector, with_held_values
from colloca.language.nodes import Expr
from colloca.networks.trial import Field
from colloca.strategies.refinement import dorfler, refined, where_to_cut, with_unseen
from colloca.training.monitor import Monitor
from colloca.training.newton import Effort, Fit, conserving, gauss_newton

_NEWTON_SHARE = 1e-3  # of the tolerance, for the last step
_LOST = 0.01  # of the weakest mode, beyond which the normal equations give way to QR
_RESCALE = 30.0  # a change in the unknowns' relative sizes after which the rows are weighted anew


@dataclass(frozen=True)
class Continuation:
    """The nonlinear terms' strength starts at `first`, and is multiplied by a ratio that adapts."""

    first: float = 0.02
    ratio: float = 3.0
    least_ratio: float = 1.003  # a path that allows no longer steps has turned back
    least_strength: float = 1e-7
    coarse: float = 0.05  # a local error beyond this makes a stage a poor start for the next
    resolved: float = 1e-3  # and below this, a failure is not the cells' fault
    target: float = 1e-3  # for Newton's last step in a stage
    factorisations: int = 4
    least_damping: float = 0.3
    singular: float = 3.0  # at a fold the stability constant has grown by at least this much
    stages: int = 120
    least_weights: int = 600  # so few cost next to nothing, and a front that moves between stages stays resolved


@dataclass(frozen=True)
class Task:
    """What stays the same through a solve on cells."""

    formulation: Formulation
    tol: float
    rng: Rng
    monitor: Monitor


class NoGrip(Exception):
    """Newton's method found no solution from any start."""


class Fold(NoGrip):
    """The solutions that grow from weak nonlinear terms turn back, at `strength` times their full size."""

    def __init__(self, strength: float, last: Fit) -> None:
        self.strength = strength
        self.last = last


@dataclass(frozen=True)
class Forward:
    """The method for a problem with one solution and nothing to infer. `guess` is a field to start from."""

    task: Task
    guess: Field | None = None

    def solve(self, discretisation: Discretisation, previous: Level | None, outputs: Mapping[str, Expr]) -> Level:
        if previous:
            start = discretisation.transferred(previous.vectors, previous.discretisation)[0]
        elif self.guess:
            start = with_held_values(discretisation, discretisation.sampled(self.guess))
        else:
            start = starting_vector(discretisation)
        level = level_of(self.task, solve_equations(self.task, discretisation, start[None]), outputs)
        if level.stability and level.stability.lost > _LOST and level.discretisation.space.size <= DENSE_SIZE:
            precise = solve_equations(self.task, level.discretisation, level.vectors, precise=True)
            return level_of(self.task, precise, outputs)
        return level

    def judge(self, candidate: Level, reference: Level) -> Judgement:
        moved = reference.discretisation.transferred(candidate.vectors, candidate.discretisation)
        return judge_level(candidate, reference, moved - reference.vectors, self.task.tol)


def level_of(task: Task, fit: Fit, outputs: Mapping[str, Expr]) -> Level:
    """What the adaptive loop needs of a fit. `outputs` get indicators too."""
    discretisation = fit.equations.discretisation
    indicators = field_indicators(fit)
    slopes = [part.slopes for part in fit.linearisation.jacobian.parts]
    unresolved = unresolved_waves(discretisation, slopes) | unresolved_growth(discretisation, slopes)
    return Level(
        discretisation,
        fit.vectors,
        scales=fit.linearisation.scales,
        natural=fit.linearisation.balance.natural(sizes_of(discretisation, fit.vectors)),
        unsettled=norms_of(discretisation, fit.step)[0],
        indicators=indicators,
        centres=residual_centres(discretisation, fit.rows),
        unseen=unseen_cells(fit.equations, fit.vectors) | unresolved,
        worst=worst_place(fit, indicators),
        stability=stability(fit.linearisation, task.rng),
        imbalance=imbalance(fit),
        driven=_driven(fit),
        by_output=_output_indicators(fit, outputs),
    )


def solve_equations(task: Task, discretisation: Discretisation, start: Floats, precise: bool = False) -> Fit:
    """From a start shaped (1, size). Continuation may refine the discretisation."""
    effort = Effort(_NEWTON_SHARE * task.tol)
    fit = _newton(task, Equations(discretisation, Stages.steady(), precise=precise), start, effort)
    if fit is None:
        fit = _from_afar(task, discretisation, effort)
    scales = fit.linearisation.scales
    changes = fit.linearisation.balance.scales(sizes_of(fit.equations.discretisation, fit.vectors)) / scales
    if changes.max() > _RESCALE * changes.min() or changes.max() > _RESCALE or changes.min() < 1 / _RESCALE:
        equations, vectors = fit.equations, fit.vectors
        del fit  # its factorisation is large
        fit = _newton(task, equations, vectors, effort)
        if fit is None:
            raise NoGrip
    return conserving(fit, effort, task.monitor.pause)


def _newton(task: Task, equations: Equations, start: Floats, effort: Effort) -> Fit | None:
    """None unless it converges."""
    fit = gauss_newton(equations, start, effort, task.monitor.pause)
    if fit is None:
        return None
    task.monitor.record_solve(equations.discretisation.space.size, fit.losses(), fit.steps)
    return fit if fit.converged else None


def _from_afar(task: Task, discretisation: Discretisation, effort: Effort) -> Fit:
    """By continuation, or else from other starts."""
    if task.formulation.linear:
        raise NoGrip
    try:
        task.monitor.decide("raised the nonlinear terms by stages", "Newton's method found no grip")
        last = _continued(task, discretisation, Continuation())
        equations, vectors = Equations(last.equations.discretisation, Stages.steady()), last.vectors
        del last
        if fit := _newton(task, equations, vectors, effort):
            return fit
        raise NoGrip
    except NoGrip:
        for start in other_starts(discretisation, starting_vector(discretisation)):
            if fit := _newton(task, Equations(discretisation, Stages.steady()), start[None], effort):
                return fit
        raise


def _continued(task: Task, discretisation: Discretisation, policy: Continuation) -> Fit:
    """The solution at full strength, reached through weaker ones and refined on the way."""
    while task.formulation.axes and discretisation.space.size < policy.least_weights:
        halves = np.full(discretisation.mesh.widths.shape, 0.5)
        tree = refined(discretisation, np.ones(len(halves), bool), halves)
        discretisation = Discretisation.of(task.formulation, tree, discretisation.degree)
    base = starting_vector(discretisation, at_rest=True)[None]
    vectors = base
    earlier: tuple[float, Floats] | None = None  # the stage before the last, for a secant
    reached = 0.0
    strength = policy.first
    ratio = policy.ratio
    last = None
    at_first = 0.0  # the stability constant
    for _ in range(policy.stages):
        task.monitor.tell(stage=f"{strength:.0%} of the nonlinear terms")
        start = vectors
        if earlier and strength > reached:
            start = vectors + (vectors - earlier[1]) * np.log(strength / reached) / np.log(reached / earlier[0])
        effort = (
            Effort(policy.target, policy.factorisations, policy.least_damping) if reached else Effort(policy.target)
        )
        fit = _newton(task, Equations(discretisation, Stages.steady(), strength, base), start, effort)
        if fit:
            at_first = at_first if last else stability(fit.linearisation, task.rng).constant
            earlier = (reached, vectors) if 0 < reached < strength else None
            reached, vectors, last = strength, fit.vectors, fit
            ratio = min(ratio ** (1.5 if fit.steps < 8 else 1), policy.ratio)
            indicators = local_errors(discretisation, fit.rows) ** 2
            centres = residual_centres(discretisation, fit.rows)
            unseen = unseen_cells(fit.equations, vectors)
        elif last is None:
            strength /= 30
            if strength < policy.least_strength:
                raise NoGrip
            continue
        else:
            ratio = (strength / reached) ** 0.4
        stalled = not fit and ratio < 1.1
        if unseen.any() or np.sqrt(indicators.sum()) > (policy.resolved if stalled else policy.coarse):
            shares = where_to_cut(discretisation, vectors, last.linearisation.scales, centres)
            tree = refined(discretisation, *with_unseen(dorfler(indicators, 0.3 * indicators.sum()), shares, unseen))
            coarse, discretisation = discretisation, Discretisation.of(task.formulation, tree, discretisation.degree)
            vectors = discretisation.transferred(vectors, coarse)
            base = starting_vector(discretisation, at_rest=True)[None]
            earlier = None
            strength = reached
            ratio = max(ratio, 1.1)
            indicators, unseen = np.zeros(1), np.zeros((1, 1), bool)
        elif reached == 1:
            return last
        elif ratio < policy.least_ratio:
            singular = stability(last.linearisation, task.rng).constant > policy.singular * at_first
            raise Fold(reached, last) if singular and task.formulation.is_gentle else NoGrip
        else:
            strength = min(1.0, ratio * reached)
    raise NoGrip


def _driven(fit: Fit) -> Floats:
    """The sizes that the unknowns are given at rest."""
    balance = fit.linearisation.balance
    rest = fit.equations.residuals(np.zeros_like(fit.vectors))
    return balance.scales(np.zeros_like(fit.linearisation.scales), rest)


def _output_indicators(fit: Fit, outputs: Mapping[str, Expr]) -> dict[str, Floats]:
    gradients = {}
    for name, expression in outputs.items():
        try:
            gradients[name] = value_and_gradient(fit.equations.discretisation, fit.vectors[0], expression)[1]
        except Unsuited:  # it has its error bar all the same, and the fields' indicators stand in for its own
            continue
    if not gradients:
        return {}
    return dict(zip(gradients, remote_errors(fit, np.nan_to_num(list(gradients.values())))))
