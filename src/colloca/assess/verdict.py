"""From the evidence on each part of the domain to one status, one estimate and the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from colloca.arrays import Array, rms
from colloca.assess.estimate import FREE, Evidence, yardstick
from colloca.networks.trial import values
from colloca.problem.problem import Problem

_USABLE = 0.2  # an error beyond this is not a rough answer but a wrong one


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    message: str


@dataclass(frozen=True)
class Verdict:
    status: Literal["converged", "inaccurate", "failed"]
    error_estimate: float | None
    diagnosis: tuple[Diagnosis, ...] = ()


def pooled(parts: Sequence[Evidence]) -> tuple[Array, Array, Array]:
    """The mean, the deviation and the error of each unknown over all the parts."""
    volumes = [np.prod(part.candidate.box.width) for part in parts]
    return pool(volumes, [(part.mean, part.deviation, part.error) for part in parts])


def pool(volumes: Sequence[float], moments: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    means, deviations, errors = np.moveaxis(np.array(moments), 1, 0)
    shares = np.divide(volumes, np.sum(volumes))
    mean = shares @ means
    return mean, np.sqrt(shares @ (deviations**2 + (means - mean) ** 2)), np.sqrt(shares @ errors**2)


def estimate(parts: Sequence[Evidence], natural: Array) -> float | None:
    """The worst field's relative error, or None where no honest figure exists."""
    if not all(part.trusted for part in parts):
        return None
    mean, deviation, error = pooled(parts)
    relative = float(np.max(error / yardstick(mean, deviation, error, natural)))
    return relative if relative < _USABLE else None


def judge(problem: Problem, parts: Sequence[Evidence], natural: Array, tol: float, expired: bool) -> Verdict:
    error = estimate(parts, natural)
    if error is not None and error <= tol:
        return Verdict("converged", error)
    suspect = next((part for part in parts if not part.trusted), None) or max(parts, key=lambda part: part.remaining)
    if suspect.stability >= FREE:
        return Verdict("failed", None, (_ill_posed(problem, suspect),))
    name, point = suspect.worst
    where = f"The residual is largest in {name}, near {spell_point(problem, point)}."
    reasons = [
        Diagnosis(
            "under-resolved",
            f"The network did not resolve the solution to the tolerance. {where} Look there for a jump, a kink, "
            "a singularity or conditions that disagree, and smooth it or ask for a looser tolerance.",
        )
    ]
    if expired:
        reasons.insert(0, Diagnosis("out-of-time", "The time ran out before the tolerance was met. Allow more time."))
    return Verdict("failed" if error is None else "inaccurate", error, tuple(reasons))


def spell_point(problem: Problem, point: Array) -> str:
    rounded = np.round(point / problem.box.width, 3) * problem.box.width + 0.0
    return ", ".join(f"{name} = {value:.3g}" for name, value in zip(problem.coordinates, rounded))


def _ill_posed(problem: Problem, evidence: Evidence) -> Diagnosis:
    points = evidence.witness.box.sample(2000, np.random.default_rng(0))
    mode = (values(evidence.witness.moved(evidence.mode), points) - values(evidence.witness, points)) / evidence.witness.scale
    unknown = int(rms(mode, axis=0).argmax())
    name, mode = problem.unknowns[unknown], mode[:, unknown]
    if mode.std() < 0.01 * abs(mode.mean()):
        free, remedy = f"a constant can be added to {name}", f"Fix {name} at one point"
    else:
        place = spell_point(problem, points[np.abs(mode).argmax()])
        free, remedy = f"{name} can change, most of all near {place},", "Add a condition there"
    if evidence.remaining > 1e-3 and evidence.remaining > evidence.misfit / 2:
        return Diagnosis(
            "no-solution",
            f"The equations and conditions cannot all hold: {free} with no effect on them, yet part of the residual "
            "cannot be removed. That is resonance: a source acts at an eigenvalue, or does not balance the fluxes. "
            "Change the source or the conditions.",
        )
    return Diagnosis(
        "not-unique",
        f"The problem does not fix its solution: {free} with almost no effect on the equations and conditions. {remedy}.",
    )
