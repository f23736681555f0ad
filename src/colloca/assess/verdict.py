"""From the evidence on each part of the domain to one status, one estimate and the reasons."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from colloca.arrays import Array
from colloca.assess.diagnosis import (
    OUT_OF_TIME,
    RESONANCE,
    ROUNDING,
    Diagnosis,
    free_mode,
    missing_condition,
    under_resolved,
)
from colloca.assess.estimate import FREE, Evidence, yardstick
from colloca.assess.outputs import Output
from colloca.assess.resonances import amplification
from colloca.assess.slices import parameter_values
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.networks.cellwise import CellField
from colloca.networks.trial import Windows, values
from colloca.problem.problem import Problem

USABLE = 0.2  # an error beyond this is not a rough answer but a wrong one


@dataclass(frozen=True)
class Verdict:
    status: Literal["converged", "inaccurate", "failed"]
    error_estimate: float | None
    diagnosis: tuple[Diagnosis, ...] = ()
    slices: dict[str, Any] = dataclasses.field(default_factory=dict)  # on the worst of them, for the report


@dataclass(frozen=True)
class Outcome:
    field: Windows | CellField
    verdict: Verdict
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)  # from readings, for the report
    state: Any = None  # what a later solve needs to go on from here
    reference: Windows | CellField | None = None  # the richer solution that the estimate was taken against
    modes: tuple[tuple[CellField, CellField], ...] = ()  # of an eigenproblem, each with its reference
    outputs: dict[str, Output] | None = None  # where the strategy has assessed them
    problem: Problem | None = None  # at the best sizes, where a search has restated it


def pooled(parts: Sequence[Evidence]) -> tuple[Array, Array, Array]:
    """The mean, the deviation and the error of each unknown over all the parts."""
    return pool([part.candidate.box for part in parts], [(part.mean, part.deviation, part.error) for part in parts])


def pool(boxes: Sequence[Box], moments: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    means, deviations, errors = (np.array(np.broadcast_arrays(*column)) for column in zip(*moments))
    average = functools.partial(np.average, axis=0, weights=[np.prod(box.width / boxes[0].width) for box in boxes])
    mean = average(means)
    return mean, np.sqrt(average(deviations**2 + (means - mean) ** 2)), np.sqrt(average(errors**2))


def relative_error(parts: Sequence[Evidence], natural: Array) -> float:
    """The worst field's error, infinite where the evidence cannot be trusted."""
    if not all(part.trusted for part in parts):
        return np.inf
    mean, deviation, error = pooled(parts)
    return max(float(np.max(error / yardstick(mean, deviation, error, natural))), 1e-15)


def judge(problem: Problem, parts: Sequence[Evidence], natural: Array, tol: float, expired: bool) -> Verdict:
    error = relative_error(parts, natural)
    reasons = () if error <= min(tol, USABLE) else diagnose(problem, parts, natural, expired)
    if not error <= USABLE:  # also when it is NaN
        return Verdict("failed", None, reasons)
    return Verdict("inaccurate" if reasons else "converged", error, reasons, _slices(problem, parts, natural))


def diagnose(problem: Problem, parts: Sequence[Evidence], natural: Array, expired: bool) -> tuple[Diagnosis, ...]:
    """The reason for a trained network's miss."""
    suspect = next((part for part in parts if not part.trusted), None) or max(parts, key=lambda part: part.remaining)
    if suspect.leak:
        return (missing_condition(problem, *suspect.leak),)
    if suspect.stability >= FREE and amplification(System.of(problem), suspect.witness) >= FREE:
        return (RESONANCE,)
    if suspect.stability >= FREE:
        reference = suspect.witness
        points = problem.domain.part(reference.box).sample(2000, np.random.default_rng(0))
        mode = (values(reference.moved(suspect.mode), points) - values(reference, points)) / reference.scale
        # At a resonance the residual either stays, or goes only as the free mode's amplitude runs away.
        unsolvable = suspect.remaining > max(1e-3, suspect.misfit / 2) or (suspect.deviation > 1e4 * natural).any()
        return (free_mode(problem, points, mode, unsolvable),)
    if suspect.misfit < 1e-11:
        return (ROUNDING,)
    return (OUT_OF_TIME if expired else under_resolved(problem, *suspect.worst),)


def _slices(problem: Problem, parts: Sequence[Evidence], natural: Array) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if problem.scope.parameters:
        mean, deviation, error = pooled(parts)
        worst = (error / yardstick(mean, deviation, error, natural))[1:].max(axis=1).argmax()
        found["worst_parameters"] = dict(zip(problem.statement.parameters, parameter_values(problem)[worst].tolist()))
    if problem.scope.vector:
        worst = zip(("centre", "diagonal"), np.max([part.remote for part in parts], axis=0).tolist())
        found["error_around"] = {place: error if error <= USABLE else None for place, error in worst}
    return found
