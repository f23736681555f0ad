"""The error of the worst member of a family, which an RMS over the parameters' ranges could hide."""

from dataclasses import dataclass

import numpy as np

from colloca.arrays import rms
from colloca.assess.accuracy import Accuracy
from colloca.assess.slices import least_share, parameter_values
from colloca.networks.trial import Field, values
from colloca.problem.problem import Problem

_POINTS = 4000  # for each member


@dataclass(frozen=True)
class Member:
    error: float  # against its own variation
    parameters: dict[str, float]


def worst_member(problem: Problem, field: Field, reference: Field, accuracy: Accuracy) -> Member:
    chosen = parameter_values(problem)
    points = problem.domain.interior.sample(_POINTS, np.random.default_rng(0))
    distances = []
    deviations = []
    for row in chosen:
        points[:, problem.scope.parameters] = row
        better = values(reference, points)
        distances.append(rms(values(field, points) - better, axis=0))
        deviations.append(better.std(axis=0))
    count = len(accuracy.scale)
    least = least_share(problem) * np.maximum(np.max(deviations, axis=0)[:count], accuracy.scale)
    errors = accuracy.factor * np.array(distances)[:, :count] / np.maximum(np.array(deviations)[:, :count], least)
    worst = int(np.nan_to_num(errors, nan=np.inf).max(axis=1).argmax())
    return Member(float(errors[worst].max()), dict(zip(problem.statement.parameters, chosen[worst].tolist())))
