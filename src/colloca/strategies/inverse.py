"""What a fit to readings, or a control problem, adds to a solve: finding the way from a poor guess, and the verdict."""

from dataclasses import replace

import numpy as np

from colloca.arrays import Array
from colloca.assess.adequacy import adequacy
from colloca.assess.trained_posterior import posterior
from colloca.assess.verdict import Outcome, Verdict
from colloca.discretise.objective import Objective
from colloca.discretise.sampling import GuidedSampler
from colloca.networks.taylor import Plan
from colloca.networks.trial import Trial, Windows, values
from colloca.problem.evolution import evolution
from colloca.problem.problem import Problem
from colloca.problem.restating import needs_readings
from colloca.training.gauss_newton import GaussNewton
from colloca.training.loop import GuidedFeed, train
from colloca.training.monitor import Monitor

_LADDER = np.array(sorted(np.arange(-40, 40.1, 1.0), key=abs))  # changes in a constant's logarithm


def is_fitted(problem: Problem) -> bool:
    """Whether readings or a cost take part in the solution, and are not only compared with it."""
    if not problem.readings:
        return bool(problem.costs)
    return bool(problem.inferred or not evolution(problem) or needs_readings(problem))


class _Offset:
    """A trial function with other constants. It works out the network's jets only once."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.change = trial, np.zeros(len(trial.scale))
        self._known: dict[int, Array] = {}

    def jets(self, points: Array, plan: Plan) -> Array:
        if id(points) not in self._known:
            self._known[id(points)] = self.trial.jets(points, plan)
        return self._known[id(points)] + np.eye(len(plan), 1)[:, :, None] * self.change


def approached(trial: Trial, sampler: GuidedSampler, monitor: Monitor) -> Trial:
    """Follow the readings first, and let the constants be whatever then suits the equations best."""
    objective, optimiser = sampler.objective, GaussNewton()
    assert objective is not None
    objective.eager = True
    for _ in range(4 if objective.series else 0):
        trial = train(trial, optimiser, GuidedFeed(sampler), 4, monitor)
        batch, field = sampler.draw(trial, 1000), _Offset(trial)
        # Far from its value a constant's term is lost among the others, and no gradient leads to it.
        for index in [raw.unknown for raw in objective.constants] * 2:
            norms, start = [], field.change[index]
            for change in _LADDER:
                field.change[index] = start + change
                norms.append(np.linalg.norm(batch.residual(field)))
            field.change[index] = start + _LADDER[np.argmax(norms <= 1.03 * np.fmin.reduce(norms))]
        trial = replace(trial, offset=trial.offset + field.change)
    trial = train(trial, optimiser, GuidedFeed(sampler), 6, monitor)
    objective.eager = False
    return trial


def with_constants(trial: Trial, better: Trial, objective: Objective) -> Trial:
    """With the constants of a finished fit, which training would only creep towards."""
    indices, point = [raw.unknown for raw in objective.constants], trial.box.centre[None]
    change = (values(better, point) - values(trial, point))[0]
    return replace(trial, offset=trial.offset + np.isin(range(len(change)), indices) * change)


def with_readings(outcome: Outcome, objective: Objective, sampler: GuidedSampler | None) -> Outcome:
    """The outcome once its readings are judged. Without a `sampler`, they took no part in it."""
    verdict, field = outcome.verdict, outcome.field
    assert isinstance(field, Windows)
    fitted = posterior(field.pieces[0], sampler) if sampler and objective.series else None
    found, modes, taken = fitted or (None, np.nan, [0.0] * len(objective.series))
    misfits = [series.misfits(field) for series in objective.series]
    entries, mismatches = adequacy(objective.system.problem, misfits, taken, verdict.error_estimate or 0.0)
    ill_posed = bool(verdict.diagnosis) and verdict.diagnosis[0].kind in ("not-unique", "no-solution")
    if found and found.free and (ill_posed or verdict.error_estimate is not None):
        verdict = Verdict("failed", None, (*mismatches, *found.free))
    elif mismatches and verdict.error_estimate is not None:
        verdict = Verdict("failed", None, (*mismatches, *verdict.diagnosis))
    elif mismatches:
        verdict = replace(verdict, diagnosis=(*verdict.diagnosis, *mismatches))
    findings: dict[str, object] = {"data": entries} if entries else {}
    if found and verdict.error_estimate is not None and np.isfinite(modes).all():
        field = replace(field, modes=modes)
        findings |= {"errors": found.errors, "correlations": found.correlations}
    return replace(outcome, field=field, verdict=verdict, findings=findings)
