"""The error of a candidate, from a witness: the same equations solved again in a richer space on fresh points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, rms
from colloca.assess import slices
from colloca.assess.layers import hidden_layers, passes_unseen
from colloca.assess.leaks import leak
from colloca.assess.resonances import amplification
from colloca.discretise.batch import Batch
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.networks.trial import Field, Trial, values
from colloca.problem.evolution import Evolution
from colloca.training.tangent import Fit, enrich, refitted

SAFETY = 1.3
# Well-posed problems stay orders of magnitude below this stability constant, and free modes go far above it.
FREE = 1e6
_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about one candidate. Arrays have one entry for each unknown, in its own units.

    With parameters they have a row for the whole domain, and then one for each of the values that are checked.
    """

    candidate: Trial
    witness: Trial
    distance: Array  # RMS difference from the witness
    doubt: Array  # how far the witness itself may be from the truth
    added: Array  # the part of the error that arises here, and is not inherited from an earlier window
    mean: Array
    deviation: Array  # the witness's RMS deviation from its mean
    misfit: float  # the candidate's residual on held-out points
    remaining: float  # the witness's residual on the same points
    stability: float  # the largest change in the scaled fields for a unit of residual
    mode: Array  # the change in the witness's parameters that attains it
    worst: tuple[str, Array]  # the equation or condition, and the point, of the witness's largest residual
    remote: tuple[float, ...] = ()  # the relative errors around a vector coordinate's centre, and its diagonal
    leak: tuple[int, Array] | None = None  # an unknown, and a point of that coordinate's boundary that leaves it free

    @property
    def error(self) -> Array:
        return SAFETY * self.distance + self.doubt

    @property
    def trusted(self) -> bool:
        """Whether `error` means anything: a witness that may be far off itself vouches for nothing."""
        return bool(self.stability < FREE and self.remaining < 0.05 and (self.added < self.witness.scale).all())


@dataclass(frozen=True)
class Legacy:
    """What a time window inherits: the evidence on the one before, and its own system started from that witness.

    So the witnesses march too, and the distance to them is the error that has built up, with whatever growth or
    decay the equations give it. A sum of local errors would miss the growth in unstable and chaotic problems.
    """

    evidence: Evidence
    system: System

    @classmethod
    def after(cls, last: Evidence, window: System, moving: Evolution) -> tuple[System, "Legacy"]:
        """The window's system started from the last candidate, and its legacy."""
        face = window.box.at(moving.axis, window.box.ends(moving.axis)[moving.direction < 0])
        own, witnessed = (window.continuing(field, face, moving.state) for field in (last.candidate, last.witness))
        return own, cls(last, witnessed)


def examine(candidate: Trial, sampler: GuidedSampler, legacy: Legacy | None = None) -> tuple[Evidence, Trial]:
    """The evidence on `candidate`, and a better solution of the same system that was found on the way."""
    sampler.consider(hidden_layers(candidate, sampler.system, sampler.rng))
    fit = enrich(candidate, sampler)
    witness, held_out, remaining = fit.trial, fit.held_out, fit.validation_residual
    # One wild point must not make the witness look like a great improvement.
    misfit = min(held_out.norm(candidate), fit.batch.norm(candidate))
    stability, mode, response = _stability(fit, sampler)
    probes = _Probes(sampler)
    points, apart = probes.points, probes.distance
    raw = values(witness, points)
    answer, local = (sampler.system.shown(each, points, raw) for each in (values(candidate, points), raw))
    overshoot = max(1.0, float(np.max(local[:_POINTS].std(axis=0) / witness.scale)))  # if the scale was set too small
    stability /= overshoot
    if min(stability, overshoot) > 1e4:  # it ran away along its weakest mode, as at a resonance, until damping held it
        stability = max(stability, FREE)
    resonance = amplification(sampler.system, witness)
    stability = max(stability, resonance)
    response = np.maximum(response, resonance * witness.scale)
    if leaking := leak(sampler.system, witness):
        stability = max(stability, FREE)
    if passes_unseen(held_out, witness):
        remaining = np.inf
    truth, inherited = local, 0.0
    if legacy and fit.factors:
        witness, held_out, refitted_residual = refitted(fit, legacy.system.blocks)
        remaining = refitted_residual if np.isfinite(remaining) else remaining
        truth = values(witness, points)
        # What earlier witnesses got wrong grows as the carried error does, and dies away if that does.
        now, before = (
            float(np.linalg.norm(gap / witness.scale)) for gap in (apart(truth - local), legacy.evidence.distance)
        )
        inherited = min(now / max(before, 1e-300), 2 + stability) * legacy.evidence.doubt

    # While the witness removes most of the residual, what is left causes error at about the same rate. At any
    # stationary point it removes little and moves little, however wrong both are; then only the worst case is safe.
    share = min(remaining, fit.validation_residual) / max(misfit, 1e-300)
    usual = 2 * apart(answer - local) / max(misfit, 1e-300)
    worst_case = response + witness.scale
    caution = np.clip((share - 0.25) / 0.5, 0, 1)
    rate = np.maximum(usual, usual ** (1 - caution) * worst_case**caution)
    # Fitting on a finite sample also leaks a little of the residual into the weakest mode.
    rate = rate + response / np.sqrt(fit.batch.vanishing)
    places = (False, True) if sampler.system.problem.domain.bulk else ()
    evidence = Evidence(
        candidate,
        witness,
        distance=apart(answer - truth),
        doubt=np.hypot(rate * remaining, inherited) + fit.unsettled,
        added=SAFETY * apart(answer - local) + rate * min(remaining, fit.validation_residual) + fit.unsettled,
        mean=probes.by_slice(truth, np.mean),
        deviation=probes.deviation(truth),
        misfit=misfit,
        remaining=remaining,
        stability=stability,
        mode=mode,
        worst=_worst(held_out, witness),
        remote=tuple(slices.remote_error(candidate, witness, sampler, SAFETY, worst_case, each) for each in places),
        leak=leaking,
    )
    return evidence, fit.trial


def _even(sampler: GuidedSampler, count: int) -> Array:
    points = sampler.system.interior.sample(count, sampler.rng)
    return np.resize(points, (count, points.shape[1]))


class _Probes:
    """The points at which fields are compared: even ones, then guided ones, then a slice for each parameter value."""

    def __init__(self, sampler: GuidedSampler) -> None:
        system, guided = sampler.system, sampler.chosen[0]
        self.problem = system.problem
        parts = [_even(sampler, _POINTS), guided]
        self.end = sum(map(len, parts))
        if self.problem.scope.parameters:
            parts.append(slices.sliced(system, _even(sampler, slices.POINTS)))
        self.points = np.concatenate(parts)

    def by_slice(self, field: Array, measure: Callable[..., Array]) -> Array:
        whole, rest = measure(field[:_POINTS], axis=0), field[self.end :].reshape(-1, slices.POINTS, field.shape[1])
        return np.vstack([whole, measure(rest, axis=1)]) if len(rest) else whole

    def deviation(self, field: Array) -> Array:
        own = self.by_slice(field, np.std)
        return np.maximum(own, slices.least_share(self.problem) * own[1:].max(axis=0)) if own.ndim > 1 else own

    def distance(self, gap: Array) -> Array:
        """The RMS. A layer that only the guided points hit fills one even point's share."""
        found = self.by_slice(gap, rms)
        whole = found[0] if found.ndim > 1 else found
        whole[:] = np.hypot(whole, np.abs(gap[: self.end]).max(axis=0) / np.sqrt(_POINTS))
        return found


def _worst(batch: Batch, field: Field) -> tuple[str, Array]:
    parts = [np.nan_to_num(np.abs(group.residuals(field)), nan=np.inf) for group in batch.groups]
    group, part = max(zip(batch.groups, parts), key=lambda pair: np.linalg.norm(pair[1]))
    row, point = np.unravel_index(part.argmax(), part.shape)
    return group.block.names[row], group.site.points[point]


def _stability(fit: Fit, sampler: GuidedSampler) -> tuple[float, Array, Array]:
    """The stability constant, the mode that attains it, and each unknown's change for a unit of residual."""
    trial, unknowns = fit.trial, len(fit.trial.scale)
    if fit.loosest is None:
        return 0.0, np.zeros(trial.size), np.full(unknowns, np.inf)
    points = _even(sampler, 300)
    rows = trial.value_rows(points, trial.scale)
    check, problem = fit.held_out, sampler.system.problem
    if sampler.objective:
        check = sampler.objective.weighed(check, trial, equal=True)
        # Readings never fix an inferred field's fine detail. Its band says so, and it is no fault of the problem.
        rows.reshape(unknowns, -1)[
            [index for index in problem.inferred if problem.scope.axes(index) and not problem.costs]
        ] = 0
    # The residual is measured on held-out points, as a mode that merely slips between the fitted ones is not free.
    mode = fit.loosest.weakest(rows, check.linearise(trial)[1], sampler.rng)
    change = rms((rows @ mode).reshape(unknowns, -1), axis=1)
    return float(change.max()), mode / change.max(), change * trial.scale


def yardstick(mean: Array, deviation: Array, error: Array, natural: Array) -> Array:
    """What each field's error is measured against. `natural` is the scale that the equations give it.

    A field counts as constant only when its variation is both negligible and lost in the error, so that a small
    real variation on a large offset is not flattered.
    """
    constant = (deviation < 1e-7 * natural) & (deviation < error + 1e-12 * np.maximum(natural, np.abs(mean)))
    return np.where(constant, np.where(np.abs(mean) > 1e-6 * natural, np.abs(mean), natural), deviation)
