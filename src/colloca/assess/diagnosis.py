"""Why a solve did not converge: what was seen, where, and what to do."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats, rms
from colloca.problem.problem import Problem


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    message: str


OUT_OF_TIME = Diagnosis(
    "out-of-time", "The time ran out before the tolerance was met. Go on with 'colloca resume', or allow more time."
)
ROUNDING = Diagnosis(
    "under-resolved", "The equations hold to rounding, and 64-bit numbers allow no more. Ask for a looser tolerance."
)
OUT_OF_MEMORY = Diagnosis(
    "out-of-memory", "Finer cells would not fit in the memory. Allow more with --memory, or ask for a looser tolerance."
)
RESONANCE = Diagnosis(
    "not-unique",
    "The problem has no unique solution: the equation sits at an eigenvalue of the cube, so a product of waves in the "
    "components can be added at no cost. Move the unknown's coefficient off that value, or change the cube's size.",
)
_GROWTH = 100.0  # of an unknown, beyond which steps that shrink to nothing mean that it has no bound


def under_resolved(problem: Problem, name: str, point: Floats) -> Diagnosis:
    message = (
        f"Refining no longer lowers the error. The residual is largest in {name}, near {problem.spell(point)}. Look "
        "there for a jump, a singularity or conditions that disagree, and smooth it or ask for a looser tolerance."
    )
    return Diagnosis("under-resolved", message)


def blow_up(problem: Problem, sizes: Floats, reached: float) -> tuple[Diagnosis, ...]:
    """For steps in time that shrank to nothing. `sizes` are the unknowns' in each step, a row each."""
    growth = sizes[-1] / np.maximum(sizes[: max(1, len(sizes) // 3)].max(axis=0), 1e-300)
    if not growth.max() > _GROWTH:
        return ()
    assert problem.scope.time is not None
    name = problem.unknowns[int(growth.argmax())]
    time = problem.coordinates[problem.scope.time]
    message = (
        f"{name} grows without bound as {time} nears {reached:.4g}, so there is no solution beyond. "
        f"End the range of {time} before that, or check the signs in the equations."
    )
    return (Diagnosis("blow-up", message),)


def stuck(problem: Problem, reached: float) -> Diagnosis:
    assert problem.scope.time is not None
    message = (
        f"No step, however short, gets past {problem.coordinates[problem.scope.time]} = {reached:.6g}. Look there for "
        "a shock, a quantity that leaves the range in which the equations are defined, or a switch that chatters."
    )
    return Diagnosis("under-resolved", message)


def sensitive() -> Diagnosis:
    message = (
        "Finer steps no longer lower the error: small differences grow too much over this range of time, as in chaos, "
        "or the solution has a jump. Shorten the range, or ask for a looser tolerance."
    )
    return Diagnosis("under-resolved", message)


def backward_diffusion() -> Diagnosis:
    message = (
        "The problem is ill-posed: the finer a ripple is, the faster it grows, as in diffusion backward in time. Check "
        "the sign of the highest space derivative, and at which end of the time range the conditions stand."
    )
    return Diagnosis("no-solution", message)


def unbalanced() -> Diagnosis:
    message = (
        "The equations and conditions cannot all hold: what the sources and the boundary put in does not balance what "
        "leaves, or there are more conditions than the equations allow. Balance them, or drop a condition."
    )
    return Diagnosis("no-solution", message)


def fold(strength: float) -> Diagnosis:
    message = (
        f"No solution was found. As the nonlinear terms are raised, the solutions turn back at {strength:.1%} of their "
        "size: the load is past a fold. Lower it or, if there is a solution of another kind, start near it in [guess]."
    )
    return Diagnosis("no-solution", message)


def unbounded_output(name: str) -> Diagnosis:
    message = (
        f"The output {name} is infinite: it grows without bound toward a sharp corner or a point load. Round the "
        "corner or spread the load, or ask for a mean or for a value a little way off."
    )
    return Diagnosis("unbounded-output", message)


def inaccurate_output(name: str) -> Diagnosis:
    message = f"The fields meet the tolerance, but the output {name} does not. Ask for a tighter one, and read its bar."
    return Diagnosis("under-resolved", message)


def missing_condition(problem: Problem, unknown: int, point: Floats) -> Diagnosis:
    message = (
        f"The problem does not fix its solution: {problem.unknowns[unknown]} has no condition on the "
        f"boundary around {problem.spell(point)}, and the equations carry its values in from there. "
        "In many dimensions nearly every point lies close to the boundary. Add a condition 'on boundary'."
    )
    return Diagnosis("not-unique", message)


def free_mode(problem: Problem, points: Floats, mode: Floats, unsolvable: bool) -> Diagnosis:
    """For a change that costs no residual, given at some points as (points, unknowns) in units of their scales."""
    unknown = int(rms(mode, axis=0).argmax())
    name = problem.unknowns[unknown]
    change = mode[:, unknown]
    if change.std() < 0.01 * abs(change.mean()):
        free = f"a constant can be added to {name}"
        remedy = f"Fix {name} at one point"
    else:
        free = f"{name} can change, most of all near {problem.spell(points[np.abs(change).argmax()])},"
        remedy = "Add a condition there"
    if unsolvable:
        message = (
            f"The equations and conditions cannot all hold: {free} with no effect on them, yet no bounded solution "
            "removes the residual. That is resonance: a source acts at an eigenvalue, or does not balance the fluxes. "
            "Change the source or the conditions."
        )
        return Diagnosis("no-solution", message)
    message = f"The problem does not fix its solution: {free} with almost no effect on the equations and conditions."
    return Diagnosis("not-unique", f"{message} {remedy}.")
