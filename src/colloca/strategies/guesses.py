"""Where a steady solve starts, when the start decides which of several solutions it finds."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch, Group
from colloca.discretise.formula import Formula
from colloca.discretise.sampling import GuidedSampler, term_sizes
from colloca.discretise.scales import Scales
from colloca.discretise.system import System, formula_in
from colloca.linalg.damped import Orthogonal
from colloca.networks.taylor import Plan
from colloca.networks.trial import Field, Trial, values
from colloca.problem.regions import Patch
from colloca.strategies.starts import starting_networks
from colloca.training.gauss_newton import GaussNewton
from colloca.training.loop import GuidedFeed, train
from colloca.training.monitor import Monitor


@dataclass(frozen=True)
class _Written:
    """The values of [guess]."""

    formula: Formula
    patch: Patch

    def jets(self, points: Array, plan: Plan) -> Array:
        return self.formula.values(self, self.formula.site(points, self.patch)).T[None]


def starting_point(system: System, scales: Scales, rng: Rng) -> tuple[Field | None, Scales]:
    """The field to start from, if the problem has one, and scales to suit it."""
    problem = system.problem
    if not problem.guesses:
        return None, scales
    written = [problem.guesses.get(index, offset) for index, offset in enumerate(scales.offset.tolist())]
    guess: Field = _Written(formula_in(problem, written), Patch(system.box))
    points = system.box.sample(1000, rng)
    mean, deviation = values(guess, points).mean(axis=0), values(guess, points).std(axis=0)
    constants = np.array([not problem.scope.axes(index) for index in range(len(mean))])
    varied = deviation > 1e-9 * np.abs(mean)
    scales = Scales(mean, np.where(varied, deviation, np.where(constants & (mean != 0), np.abs(mean), scales.scale)))
    if len(problem.guesses) == constants.sum() and (mode := _nearest_mode(system, scales, constants, rng)):
        sample = values(mode, points)
        deviation = sample.std(axis=0)
        return mode, Scales(
            sample.mean(axis=0), np.where(deviation > 1e-3 * np.abs(sample).mean(axis=0), deviation, scales.scale)
        )
    return guess, scales


def _nearest_mode(system: System, scales: Scales, constants: Array, rng: Rng) -> Trial | None:
    """For an eigenproblem, the mode whose eigenvalue is nearest the guess, sized to meet the normalisation.

    With the eigenvalue held at the guess, that mode is the field with the least residual for its size.
    """
    network = starting_networks(system.problem)[0]
    network = network.widened(network.initial(rng), 3.0, rng)[0]
    zero = Trial(network, np.zeros(network.size), system.box, scales.offset * constants, scales.scale * ~constants)
    trial = replace(zero, weights=network.initial(rng)).enriched(rng)
    homogeneous: list[Group] = []
    normalising: list[Group] = []
    for block, count in zip(system.blocks, system.counts(4 * trial.size)):
        points = block.patch.sample(count, rng)
        weights = 1 / np.median(term_sizes(block, replace(trial, scale=scales.scale), points)[1], axis=1, keepdims=True)
        for row, misses in enumerate(np.abs(block.values(zero, points)).max(axis=1) > 0):
            # The conditions are as good as exact, or the mode would gain by cheating on them.
            alone = weights * (np.arange(len(weights)) == row)[:, None] * (1 if block.kind == "equation" else 1e3)
            (normalising if misses else homogeneous).append(Group.at(block, points, alone / np.sqrt(len(points))))
    if not normalising or any(group.block.kind == "equation" for group in normalising):
        return None
    # The tangent space holds the network's own output, so a step in it can cancel that and leave the mode alone.
    points = system.box.sample(3 * trial.size, rng)
    rows = trial.value_rows(points, scales.scale)
    trial = trial.moved(
        Orthogonal(rows, 1e-12).solve(((values(trial, points) - zero.offset) / scales.scale).T.ravel())[0]
    )
    jacobian = Batch(tuple(homogeneous)).linearise(trial)[1]
    mode = Orthogonal(jacobian, 1e-10).weakest(rows, jacobian, rng)
    mode /= np.abs(rows @ mode).max()
    amplitudes = np.outer([1, -1], np.geomspace(1e-6, 1e6, 120)).ravel()
    return min((trial.moved(each * mode) for each in amplitudes), key=Batch(tuple(normalising)).norm)


def fitted(trial: Trial, guess: Field, system: System, rng: Rng, monitor: Monitor) -> Trial:
    """The trial function, trained to be about equal to `guess`."""
    return train(trial, GaussNewton(), GuidedFeed(GuidedSampler(system.fitting(guess), rng)), 20, monitor)
