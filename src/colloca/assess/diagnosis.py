"""Why a solve did not converge: what was seen, where, and what to do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Array, rms
from colloca.assess.estimate import FREE, Evidence
from colloca.networks.trial import values
from colloca.problem.evolution import Evolution
from colloca.problem.problem import Problem


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    message: str


def diagnose(problem: Problem, parts: Sequence[Evidence], natural: Array, expired: bool) -> tuple[Diagnosis, ...]:
    """The reasons for a miss, most likely first."""
    suspect = next((part for part in parts if not part.trusted), None) or max(parts, key=lambda part: part.remaining)
    if suspect.stability >= FREE:
        return (_ill_posed(problem, suspect, natural),)
    name, point = suspect.worst
    if suspect.misfit < 1e-11:
        message = "The equations hold to rounding, and 64-bit numbers allow no more. Ask for a looser tolerance."
    else:
        message = (
            f"The network did not resolve the solution to the tolerance. The residual is largest in {name}, near "
            f"{problem.spell(point)}. Look there for a jump, a thin layer, a singularity or conditions that "
            "disagree, and smooth it or ask for a looser tolerance."
        )
    late = [Diagnosis("out-of-time", "The time ran out before the tolerance was met. Allow more time.")] * expired
    return (*late, Diagnosis("under-resolved", message))


def blow_up(problem: Problem, moving: Evolution, parts: Sequence[Evidence], reached: float) -> tuple[Diagnosis, ...]:
    """The diagnosis of windows that shrank to nothing while an unknown grew without bound, if they did."""
    sizes = np.array([np.atleast_2d(np.abs(part.mean) + part.deviation).max(axis=0) for part in parts])
    growth = sizes[-1] / np.maximum(sizes[: max(1, len(sizes) // 3)].max(axis=0), 1e-300)
    if not growth.max() > 100 or parts[-1].candidate.box.width[moving.axis] > 1e-4 * abs(reached - moving.start):
        return ()
    name, time = problem.unknowns[int(growth.argmax())], problem.coordinates[moving.axis]
    message = (
        f"{name} grows without bound as {time} nears {reached:.4g}, so there is no solution beyond. "
        f"End the range of {time} before that, or check the signs in the equations."
    )
    return (Diagnosis("blow-up", message),)


def _ill_posed(problem: Problem, evidence: Evidence, natural: Array) -> Diagnosis:
    if evidence.leak:
        return Diagnosis(
            "not-unique",
            f"The problem does not fix its solution: {problem.unknowns[evidence.leak[0]]} has no condition on the "
            f"boundary around {problem.spell(evidence.leak[1])}, and the equations carry its values in from there. "
            "In many dimensions nearly every point lies close to the boundary. Add a condition 'on boundary'.",
        )
    points = problem.domain.part(evidence.witness.box).sample(2000, np.random.default_rng(0))
    mode = (
        values(evidence.witness.moved(evidence.mode), points) - values(evidence.witness, points)
    ) / evidence.witness.scale
    unknown = int(rms(mode, axis=0).argmax())
    name, mode = problem.unknowns[unknown], mode[:, unknown]
    if mode.std() < 0.01 * abs(mode.mean()):
        free, remedy = f"a constant can be added to {name}", f"Fix {name} at one point"
    else:
        place = problem.spell(points[np.abs(mode).argmax()])
        free, remedy = f"{name} can change, most of all near {place},", "Add a condition there"
    # At a resonance the residual either stays, or goes only as the free mode's amplitude runs away.
    if evidence.remaining > max(1e-3, evidence.misfit / 2) or (evidence.deviation > 1e4 * natural).any():
        return Diagnosis(
            "no-solution",
            f"The equations and conditions cannot all hold: {free} with no effect on them, yet no bounded solution "
            "removes the residual. That is resonance: a source acts at an eigenvalue, or does not balance the fluxes. "
            "Change the source or the conditions.",
        )
    return Diagnosis(
        "not-unique",
        f"The problem does not fix its solution: {free} with almost no effect on the equations and conditions. "
        f"{remedy}.",
    )
