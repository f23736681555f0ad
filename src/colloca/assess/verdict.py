"""From the evidence on each part of the domain to one status, one estimate and the reasons."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from colloca.arrays import Array
from colloca.assess.diagnosis import Diagnosis, diagnose
from colloca.assess.estimate import Evidence, yardstick
from colloca.networks.trial import Windows
from colloca.problem.problem import Problem

_USABLE = 0.2  # an error beyond this is not a rough answer but a wrong one


@dataclass(frozen=True)
class Verdict:
    status: Literal["converged", "inaccurate", "failed"]
    error_estimate: float | None
    diagnosis: tuple[Diagnosis, ...] = ()


@dataclass(frozen=True)
class Outcome:
    field: Windows
    verdict: Verdict
    findings: dict[str, Any] = dataclasses.field(default_factory=dict)  # from readings, for the report


def pooled(parts: Sequence[Evidence]) -> tuple[Array, Array, Array]:
    """The mean, the deviation and the error of each unknown over all the parts."""
    volumes = [float(np.prod(part.candidate.box.width)) for part in parts]
    return pool(volumes, [(part.mean, part.deviation, part.error) for part in parts])


def pool(volumes: Sequence[float], moments: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    means, deviations, errors = np.moveaxis(np.array(moments), 1, 0)
    shares = np.divide(volumes, np.sum(volumes))
    mean = shares @ means
    return mean, np.sqrt(shares @ (deviations**2 + (means - mean) ** 2)), np.sqrt(shares @ errors**2)


def relative_error(parts: Sequence[Evidence], natural: Array) -> float:
    """The worst field's error, infinite where the evidence cannot be trusted."""
    if not all(part.trusted for part in parts):
        return np.inf
    mean, deviation, error = pooled(parts)
    return max(float(np.max(error / yardstick(mean, deviation, error, natural))), 1e-15)


def judge(problem: Problem, parts: Sequence[Evidence], natural: Array, tol: float, expired: bool) -> Verdict:
    error = relative_error(parts, natural)
    if error <= min(tol, _USABLE):
        return Verdict("converged", error)
    reasons = diagnose(problem, parts, natural, expired)
    return Verdict("inaccurate", error, reasons) if error <= _USABLE else Verdict("failed", None, reasons)
