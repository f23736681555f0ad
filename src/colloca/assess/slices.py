"""The parts of a domain in which an RMS over the whole could hide a bad answer."""

import itertools

import numpy as np

from colloca.arrays import Array, rms
from colloca.discretise.sampling import GuidedSampler, has_remote
from colloca.discretise.system import System
from colloca.geometry.box import Box
from colloca.networks.trial import Trial, values
from colloca.problem.problem import Problem

POINTS = 1000  # in each slice
_INNER = 12


def parameter_values(problem: Problem) -> Array:
    """Where the error is taken: every corner of the parameters' ranges, and values between. A row each."""
    axes = list(problem.scope.parameters)
    low, high = np.array([problem.box.low, problem.box.high])[:, axes]
    inner = Box((0,) * len(axes), (1,) * len(axes)).sample(_INNER, np.random.default_rng(0), 0.4)
    shares = np.vstack([list(itertools.product((0, 1), repeat=len(axes))), inner])
    # A range of several decades is taken by ratios.
    decades = (low > 0) & (high > 30 * low)
    return np.where(
        decades, low * np.where(decades, high / np.abs(low + 1e-300), 1) ** shares, low + shares * (high - low)
    )


def sliced(system: System, points: Array) -> Array:
    """The same points at each of the parameter values, one slice after another."""
    chosen = parameter_values(system.problem)
    slices = np.tile(points, (len(chosen), 1))
    slices[:, system.problem.scope.parameters] = np.repeat(chosen, len(points), axis=0)
    return slices


def least_share(problem: Problem) -> float:
    """Of the largest slice's variation, the least that any slice's counts as. At zero a solution often has none."""
    ends = [problem.box.ends(axis) for axis in problem.scope.parameters]
    return 0.03 if any(low <= 0 <= high for low, high in ends) else 1e-4


def remote_error(
    candidate: Trial, witness: Trial, sampler: GuidedSampler, safety: float, rate: Array, diagonal: bool
) -> float:
    """The worst field's relative error around a vector coordinate's centre, or around its diagonal.

    `rate` is the error that a unit of residual causes. The witness may have given up there, so its residual counts.
    """
    blocks = [block for block in sampler.system.blocks if has_remote(block)]
    found = [sampler.remote(block, witness, POINTS // 2, diagonal) for block in blocks]
    left = np.sqrt(
        sum(np.sum((residuals * weights) ** 2) / max(len(points), 1) for points, residuals, weights in found)
    )
    answer, truth = (values(field, found[0][0]) for field in (candidate, witness))
    return float(
        np.max((safety * rms(answer - truth, axis=0) + rate * left) / np.maximum(truth.std(axis=0), witness.scale))
    )
