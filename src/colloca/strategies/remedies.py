"""The two ways to enlarge a network that has stalled. Each returns the new runner, or None if it does not apply."""

from dataclasses import dataclass, replace

import numpy as np

from colloca.arrays import Floats, Rng
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.base import Network
from colloca.networks.composite import Piecewise
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.strategies.race import Job, Runner
from colloca.training.gauss_newton import SCHEDULE


@dataclass(frozen=True)
class Growth:
    """Empirical settings. Frequencies are over coordinates mapped to [-1, 1]."""

    factor: float = 1.5  # on the number of weights
    least_factor: float = 1.15
    filled: float = 0.97  # the share of the room that is aimed for, since widths are rounded
    band_margin: float = 1.25  # over the frequency that was measured
    least_band: float = 2.0
    band_gain: float = 2.0  # faster waves must reach this many times as far as the present ones
    # Waves for a unit of the band's volume, in 1, 2 and more dimensions. The tangent space of one wave covers the
    # frequencies within about 1 of its own.
    wave_density: tuple[float, ...] = (0.8, 0.45, 0.3)
    least_share: float = 0.25  # of that number, below which they are not worth adding
    least_waves: int = 4  # in each region


GROWTH = Growth()


def _room() -> int:
    """The most weights of a network. Its reference solution has two or three times as many."""
    return in_use().largest // 3


def widened(runner: Runner, system: System, job: Job) -> Runner | None:
    """With more units in every layer."""
    trial = runner.trial
    factor = min(GROWTH.factor, GROWTH.filled * _room() / trial.size)
    network, weights = trial.network.widened(trial.weights, max(factor, GROWTH.least_factor), job.rng)
    if not trial.size < network.size <= _room():
        return None
    reason = f"its residual stalled at {runner.validation_residual:.0e}"
    job.monitor.decide(f"grew a network to {network.size} weights", reason)
    return replace(
        runner,
        trial=replace(trial, network=network, weights=weights),
        band=runner.band * factor ** (1 / len(trial.box.low)),
        steps=0 if runner.spectral and system.linear else runner.steps,
    )


def with_faster_waves(runner: Runner, frequencies: Floats, subject: str, system: System, job: Job) -> Runner | None:
    """With waves that reach these frequencies, by axis. `subject` says what lies there, as in "the readings lie"."""
    band = np.maximum(GROWTH.band_margin * frequencies, GROWTH.least_band)
    if not (band > GROWTH.band_gain * runner.band).any():
        return None
    dimension = len(band)
    reach = band * dimension**0.5  # the ellipsoid that holds the band's box
    wanted = np.prod(reach) * GROWTH.wave_density[min(dimension, 3) - 1]
    weights_per_wave = 2 * dimension + runner.trial.network.outputs
    count = int(min(wanted, (_room() - runner.trial.size) / weights_per_wave))
    if count < GROWTH.least_share * wanted:
        return None
    job.monitor.decide("added faster waves", f"{subject} at frequencies near {frequencies.max():.0f}")
    return replace(
        runner,
        trial=_with_waves(runner.trial, system, reach, count, job.rng),
        band=np.maximum(runner.band, band),
        damping=max(runner.damping, SCHEDULE.restart),
        steps=0 if system.linear else runner.steps,
        untried=system.linear,
    )


def _with_waves(trial: Trial, system: System, reach: Floats, count: int, rng: Rng) -> Trial:
    """With `count` more waves, shared among the regions, for each unknown over all the coordinates."""
    problem = system.problem
    inferred = problem.inferred if problem.readings else ()  # readings show no fine detail of an inferred field
    each = max(count // len(system.parts), GROWTH.least_waves)

    def grown(network: Network, weights: Floats, unknowns: tuple[int, ...], width: Floats) -> tuple[Network, Floats]:
        if isinstance(network, Joined):
            parts = zip(network.split(weights), network.columns)
            return network.rebuilt([grown(*part, own, width) for part, own in parts])
        if isinstance(network, Piecewise):
            regions = zip(network.split(weights), system.parts)
            return network.rebuilt([grown(*part, unknowns, region.box.width) for part, region in regions])
        if not isinstance(network, MLP) or len(network.periodic) < len(reach) or unknowns[0] in inferred:
            return network, weights
        return network.with_waves(weights, reach * width / system.box.width, each, rng)

    network, weights = grown(trial.network, trial.weights, tuple(range(trial.network.outputs)), system.box.width)
    return replace(trial, network=network, weights=weights)
