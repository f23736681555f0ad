"""The verdict on a fit on cells. The reference solution is fitted anew, so the estimate covers what was inferred."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colloca.arrays import Floats, rms
from colloca.assess.adequacy import adequacy
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.goals import Goals, Linearised
from colloca.assess.outputs import values
from colloca.assess.posterior import MODES, noise_level, posterior_of
from colloca.assess.sensitivities import Run
from colloca.assess.verdict import Outcome, Verdict
from colloca.discretise.series import spread
from colloca.language.nodes import Expr
from colloca.networks.cellwise import CellField
from colloca.problem.data import Readings
from colloca.problem.problem import Problem
from colloca.problem.regions import anchor_of
from colloca.problem.restating import EDGE
from colloca.training.reduced import LeastSquares

_SAMPLES = 1500
_POOR = 0.05  # of the readings' spread, for a misfit with a pattern
_NOISY = 1.5  # and of their stated noise
_LOST = 3.0  # a variation below this many of its errors cannot be told from none


@dataclass(frozen=True, eq=False)
class Effects:
    """How far a step in the weights moves the unknowns and the inferred quantities, relative to their sizes."""

    goals: Goals
    run: Run
    weights: Floats

    @functools.cached_property
    def _sampled(self) -> list[tuple[Floats, Floats]]:
        """For each, its values and their derivatives at points throughout the domain."""
        problem = self.goals.problem
        points = problem.domain.part(problem.box).sample(_SAMPLES, np.random.default_rng(0))
        forms: list[Expr] = problem.scope.values()
        for index in problem.inferred:
            forms[index] = problem.expression(problem.unknowns[index])
        return [self.run.linearised(self.goals.parametrisation, self.weights, form, points, 1.0) for form in forms]

    def of(self, step: Floats) -> Floats:
        """One that is flat or zero, to within the step's effect and the tolerance, is measured against its level.

        A constant's level is what would move some field by its own variation.
        """
        changes = np.array([rms(jacobian @ step) for _, jacobian in self._sampled])
        levels = np.array([rms(own) for own, _ in self._sampled])
        sizes = np.array([own.std() for own, _ in self._sampled])
        solved = len(sizes) - len(self.goals.problem.inferred)
        slopes = np.array([rms(jacobian, axis=0) for _, jacobian in self._sampled])
        widest = max(sizes[:solved].max(), 1e-300)
        levels[:solved] = np.maximum(levels[:solved], widest)
        for quantity in self.goals.parametrisation.quantities.values():
            own, first = quantity.unknown, quantity.columns.start
            if not quantity.axes:
                sizes[own] = levels[own]
            levels[own] = max(levels[own], slopes[own, first] * widest / max(slopes[:solved, first].max(), 1e-300))
        is_flat = sizes < np.minimum(_LOST * changes + 1e-12 * levels, self.goals.tol * levels)
        changes[[name == EDGE for name in self.goals.problem.unknowns]] = 0  # it matters only through the solution
        return changes / np.maximum(np.where(is_flat, levels, sizes), 1e-300)

    def main_directions(self, root: Floats) -> Floats:
        """Of the steps in the columns of `root`, the combinations that move the unknowns most, as rows."""
        if root.shape[1] <= MODES:
            return root.T
        scaled = [jacobian @ root / max(rms(jacobian @ root), 1e-300) for _, jacobian in self._sampled]
        return np.linalg.svd(np.vstack(scaled), full_matrices=False)[2][:MODES] @ root.T


@dataclass(frozen=True)
class Findings:
    report: dict[str, Any]
    faults: tuple[Diagnosis, ...]
    noise: Floats | None  # steps in the weights, as columns, whose squared effects sum to any variance

    def is_suspect(self, series: Sequence[Readings]) -> bool:
        """Whether another minimum may well fit better."""
        entries = zip(self.report.get("data", []), series)
        return bool(self.faults) or any(
            each["patterned"] and each["misfit"] > max(_POOR * spread(own), _NOISY * (own.sigma or 0))
            for each, own in entries
        )

    def with_noise(self, effects: Effects) -> CellField:
        run = effects.run
        if self.noise is None:
            return run.field
        return replace(run.field, modes=tuple(map(run.change, effects.main_directions(self.noise))))


def findings_of(
    goals: Goals, run: Run, weights: Floats, linearised: Linearised, model: LeastSquares, error: float
) -> Findings:
    """What the readings say of the model and of the constants. `error` is the solver's, relative."""
    problem, parametrisation = goals.problem, goals.parametrisation
    if not problem.readings:
        return Findings({}, (), None)
    taken = model.freedoms().tolist()
    entries, faults = adequacy(problem, linearised.misfits, taken, error)
    squares = [float(misfits @ misfits / sigma**2) for misfits, sigma in zip(linearised.misfits, model.sigmas)]
    noise = noise_level(problem.readings, squares, taken)
    report: dict[str, Any] = {"data": entries}
    if parametrisation.constants:
        names = [problem.unknowns[each.unknown] for each in parametrisation.constants]
        columns = [each.columns.start for each in parametrisation.constants]
        anchor = anchor_of(problem.domain)[None]
        found = [run.linearised(parametrisation, weights, problem.expression(name), anchor, 1.0) for name in names]
        best = np.array([value[0] for value, _ in found])
        slopes = np.array([slope[0, column] for (_, slope), column in zip(found, columns)])
        fields = np.linalg.qr(np.delete(model.jacobian, columns, axis=1))[0]
        seen = model.jacobian[:, columns] - fields @ (fields.T @ model.jacobian[:, columns])  # what no field can mimic
        posterior = posterior_of(names, best, slopes, seen, goals.size(linearised, model.sigmas), noise)
        faults += posterior.free
        if np.isfinite(noise.level) and not faults:
            report |= {"errors": posterior.errors, "correlations": posterior.correlations}
    return Findings(report, faults, noise.level * model.root if np.isfinite(noise.level) and not faults else None)


def compared(problem: Problem, outcome: Outcome, tol: float) -> Outcome:
    """For a solution that the readings took no part in."""
    if outcome.verdict.error_estimate is None:
        return outcome
    misfits = [
        values(problem, outcome.field, [each.expression], each.points, tol)[0][0] - each.values
        for each in problem.readings
    ]
    entries, faults = adequacy(problem, misfits, [0.0] * len(misfits), outcome.verdict.error_estimate)
    verdict = Verdict("failed", None, faults) if faults else outcome.verdict
    return replace(outcome, verdict=verdict, findings=outcome.findings | {"data": entries})
