"""Where a steady solve starts, when the start decides which of several solutions it finds."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.discretise.batch import Batch
from colloca.discretise.formula import Formula
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.scales import Scales
from colloca.discretise.system import System, formula_in
from colloca.linalg.damped import Orthogonal
from colloca.networks.taylor import Plan
from colloca.networks.trial import Field, Trial, values
from colloca.problem.patches import Patch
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
    eigenproblem = problem.inferred and not (problem.statement.guess or problem.readings or problem.costs)
    if not (problem.guesses or eigenproblem):
        return None, scales
    written = [problem.guesses.get(index, offset) for index, offset in enumerate(scales.offset.tolist())]
    guess: Field = _Written(formula_in(problem, written), Patch(system.box))
    points = system.interior.sample(1000, rng)
    mean, deviation = values(guess, points).mean(axis=0), values(guess, points).std(axis=0)
    constants = np.array([not problem.scope.axes(index) for index in range(len(mean))])
    varied = deviation > 1e-9 * np.abs(mean)
    scales = Scales(mean, np.where(varied, deviation, np.where(constants & (mean != 0), np.abs(mean), scales.scale)))
    if eigenproblem and (mode := _nearest_mode(system, scales, constants, rng)):
        sample = values(mode, points)
        deviation = sample.std(axis=0)
        return mode, Scales(
            sample.mean(axis=0), np.where(deviation > 1e-3 * np.abs(sample).mean(axis=0), deviation, scales.scale)
        )
    return guess, scales


def _nearest_mode(system: System, scales: Scales, constants: Array, rng: Rng) -> Trial | None:
    """For an eigenproblem, the mode whose eigenvalue is nearest the guess, sized to meet the normalisation.

    By inverse iteration: with the eigenvalue held at the guess, the equations are solved again and again for a source
    made of the last solution.
    """
    network = starting_networks(system)[0]
    network = network.widened(network.initial(rng), 3.0 if system.box.dimension == 1 else 2.0, rng)[0]
    trial = system.trial(network, network.initial(rng), scales.offset * constants, scales.scale)
    drawn = GuidedSampler(system, rng).draw(trial, 4 * trial.size)
    trial = replace(trial, scale=scales.scale * ~constants).enriched(rng)
    zero = replace(trial, scale=0 * trial.scale)
    misses = [np.abs(group.residuals(zero)).max(axis=1, keepdims=True) > 0 for group in drawn.groups]
    if misses[0].any() or not any(miss.any() for miss in misses):
        return None
    homogeneous = Batch(
        tuple(replace(group, weights=group.weights * ~miss) for group, miss in zip(drawn.groups, misses))
    )
    normalising = Batch(
        tuple(replace(group, weights=group.weights * miss) for group, miss in zip(drawn.groups, misses) if miss.any())
    )
    # The tangent space holds the network's own output, so a step in it can cancel that and leave the mode alone.
    points = np.vstack([drawn.groups[0].site.points, system.interior.sample(trial.size, rng)])
    rows = trial.value_rows(points, scales.scale)
    origin = trial.moved(
        Orthogonal(rows, 1e-12).solve(((values(trial, points) - zero.offset) / scales.scale).T.ravel())[0]
    )
    jacobian = homogeneous.linearise(origin)[1]
    change = (
        homogeneous.linearise(replace(origin, offset=origin.offset + 0.01 * scales.scale * constants))[1] - jacobian
    )
    factors, mode = Orthogonal(jacobian, 1e-10), rng.standard_normal(trial.size)
    for _ in range(80):
        mode = factors.solve(change @ mode)[0]
        mode /= np.abs(rows @ mode).max()
    if not np.isfinite(mode).all():
        return None
    sizes = np.outer([1, -1], np.geomspace(1e-6, 1e6, 13)).ravel()
    for spread in np.geomspace(0.2, 5, 13), [1.0]:
        size = min(sizes, key=lambda size: normalising.norm(origin.moved(size * mode)))
        sizes = size * np.array(spread)
    return origin.moved(size * mode)


def fitted(trial: Trial, guess: Field, system: System, rng: Rng, monitor: Monitor) -> Trial:
    """The trial function, trained to be about equal to `guess`."""
    return train(trial, GaussNewton(), GuidedFeed(GuidedSampler(system.fitting(guess), rng)), 20, monitor)
