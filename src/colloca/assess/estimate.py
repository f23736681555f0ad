"""The error of a candidate, from a witness: the same equations solved again in a richer space on fresh points."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, rms
from colloca.assess.layers import hidden_layers
from colloca.discretise.sampling import GuidedSampler
from colloca.networks.trial import Field, Trial, values
from colloca.training.tangent import Fit, enrich

SAFETY = 1.3
# Well-posed problems stay orders of magnitude below this stability constant, and free modes go far above it.
FREE = 1e6
_POINTS = 4000


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about one candidate. Arrays have one entry for each unknown, in its own units."""

    candidate: Trial
    witness: Trial
    distance: Array  # RMS difference from the witness
    doubt: Array  # how far the witness itself may be from the truth
    mean: Array
    deviation: Array  # the witness's RMS deviation from its mean
    misfit: float  # the candidate's residual on held-out points
    remaining: float  # the witness's residual on the same points
    stability: float  # the largest change in the scaled fields for a unit of residual
    weakest: Field  # the witness, moved a little along the mode that attains it
    worst: tuple[str, Array]  # the equation or condition, and the point, of the witness's largest residual

    @property
    def error(self) -> Array:
        return SAFETY * self.distance + self.doubt

    @property
    def trusted(self) -> bool:
        """Whether `error` means anything: a witness that may be far off itself vouches for nothing."""
        return bool(self.stability < FREE and self.remaining < 0.05 and (self.doubt < 0.2 * self.witness.scale).all())


def examine(candidate: Trial, sampler: GuidedSampler) -> tuple[Evidence, Fit]:
    """The evidence on `candidate`, and the witness's fit."""
    sampler.consider(hidden_layers(candidate, sampler.system.blocks[0].formula.plan, sampler.rng))
    fit = enrich(candidate, sampler)
    witness, held_out = fit.trial, fit.held_out
    misfit = float(np.linalg.norm(held_out.residual(candidate)))
    distance, mean, deviation = compare(candidate, witness, sampler)
    stability, weakest, response = _stability(fit, sampler)

    # While the witness removes most of the residual, what is left causes error at about the same rate. At any
    # stationary point it removes little and moves little, however wrong both are; then only the worst case is safe.
    share = fit.misfit / max(misfit, 1e-300)
    usual, worst_case = 2 * distance / max(misfit, 1e-300), response + np.minimum(stability, 1) * witness.scale
    caution = np.clip((share - 0.25) / 0.5, 0, 1)
    rate = np.maximum(usual, usual ** (1 - caution) * worst_case**caution)
    # Fitting on a finite sample also leaks a little of the residual into the weakest mode.
    leak = response / np.sqrt(sum(group.weights.size for group in fit.batch.groups))
    doubt = np.nan_to_num((rate + leak) * fit.misfit, nan=np.inf, posinf=np.inf)

    parts = [np.nan_to_num(np.abs(part), nan=np.inf) for part in held_out.split(held_out.residual(witness))]
    group, part = max(zip(held_out.groups, parts), key=lambda pair: np.linalg.norm(pair[1]))
    row, point = np.unravel_index(part.argmax(), part.shape)
    worst = group.block.names[row], group.site.points[point]
    evidence = Evidence(candidate, witness, distance, doubt, mean, deviation, misfit, fit.misfit, stability, weakest, worst)
    return evidence, fit


def compare(candidate: Field, witness: Field, sampler: GuidedSampler) -> tuple[Array, Array, Array]:
    """The RMS distance between two fields on fresh points, and the witness's mean and deviation."""
    points = np.concatenate([sampler.system.blocks[0].patch.sample(_POINTS, sampler.rng), sampler.chosen[0]])
    truth = values(witness, points)
    gap = np.abs(values(candidate, points) - truth)
    # A layer that the even points all miss fills about one point's share of the domain at most.
    distance = np.hypot(rms(gap[:_POINTS], axis=0), gap.max(axis=0) / np.sqrt(_POINTS))
    return distance, truth[:_POINTS].mean(axis=0), truth[:_POINTS].std(axis=0)


def _stability(fit: Fit, sampler: GuidedSampler) -> tuple[float, Trial, Array]:
    """The stability constant, the witness moved along its mode, and each unknown's change for a unit of residual."""
    trial, unknowns = fit.trial, len(fit.trial.scale)
    if fit.factors is None:
        return 0.0, trial, np.full(unknowns, np.inf)
    points = sampler.system.blocks[0].patch.sample(300, sampler.rng)
    cotangents = np.broadcast_to(np.diag(1 / trial.scale)[:, None, None], (unknowns, 1, len(points), unknowns))
    rows = np.empty((unknowns, len(points), trial.size))
    trial.pull_back(points, ((0,) * points.shape[1],), cotangents, rows)
    mode = fit.factors.weakest(rows.reshape(-1, trial.size), sampler.rng.standard_normal(unknowns * len(points)))
    change = rms(rows @ mode, axis=1)
    size = 1e-4
    mode *= size / change.max()
    # The mode's residual is measured on held-out points, as one that merely slips between the fitted ones is not free.
    moved = trial.moved(mode)
    residual = np.linalg.norm(fit.held_out.residual(moved) - fit.held_out.residual(trial.moved(-mode))) / (2 * size)
    stability = float(1 / max(residual, 1e-16)) if np.isfinite(residual) else 0.0
    return stability, moved, stability * change / change.max() * trial.scale


def yardstick(mean: Array, deviation: Array, error: Array, natural: Array) -> Array:
    """What each field's error is measured against. `natural` is the scale that the equations give it.

    A field counts as constant only when its variation is both negligible and lost in the error, so that a small
    real variation on a large offset is not flattered.
    """
    constant = (deviation < 1e-7 * natural) & (deviation < error + 1e-14 * np.maximum(natural, np.abs(mean)))
    return np.where(constant, np.where(np.abs(mean) > 1e-6 * natural, np.abs(mean), natural), deviation)
