"""What to do when a fit stalls: a table from what its residual shows to the change that answers it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from colloca.arrays import Array, Rng
from colloca.assess.symptoms import readings_band, residual_band
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.base import Network
from colloca.networks.composite import Piecewise
from colloca.networks.joined import Joined
from colloca.networks.mlp import MLP
from colloca.networks.trial import Trial
from colloca.problem.evolution import evolution
from colloca.strategies.continuation import continue_to
from colloca.strategies.refine import CHANCES, Refiner, Runner

_GROWTH = 1.5
_ROUGH = 0.02


class Remedies:
    """One for a whole solve, as continuation is tried only once."""

    def __init__(self, system: System) -> None:
        self.system, self.continued = system, False
        self.room = in_use().largest // 3  # weights of a network, whose witness has two or three times as many
        # Each diagnosis with its remedy, which returns whether it applied. The first that does is the only one used.
        self.table: list[Callable[[Refiner, Runner], bool]] = [
            self.beyond_the_band,
            self.too_nonlinear,
            self.everywhere,
        ]
        if system.problem.domain.bulk:  # among many dimensions no layer of waves covers a band
            del self.table[:-1]

    def __call__(self, refiner: Refiner, runner: Runner) -> None:
        table = self.table[-1:] if refiner.job.network else self.table
        if not any(remedy(refiner, runner) for remedy in table):
            runner.chances = CHANCES if runner.gaining and runner.chances else runner.chances - 1

    def prepare(self, refiner: Refiner) -> None:
        """After a first quick fit, treat the obstacles that no training would overcome."""
        runner = refiner.runners[0]
        for remedy in () if refiner.job.network else self.table[:-1]:
            if refiner.done or refiner.monitor.expired:
                return
            if remedy(refiner, runner):
                runner.stalls = -1
                refiner.round(runner)

    def match_readings(self, refiner: Refiner) -> None:
        if refiner.job.objective and not (refiner.job.network or self.system.problem.domain.bulk):
            band = readings_band(self.system, refiner.job.rng)
            if self._add_waves(refiner, refiner.runners[0], band, "the readings lie"):
                refiner.runners[1].misfit = 1e3  # a deep network would settle for their mean

    def too_nonlinear(self, refiner: Refiner, runner: Runner) -> bool:
        steady = refiner.system.box == self.system.box and not evolution(self.system.problem)
        if (
            self.continued
            or not steady
            or refiner.system.linear
            or refiner.job.guess
            or refiner.job.objective
            or refiner.misfit < _ROUGH
        ):
            return False
        self.continued, waves, before = True, refiner.runners[0], refiner.runners[0].trial
        if continue_to(refiner, lambda: self.everywhere(refiner, waves)):
            refiner.monitor.decide("raised the nonlinear terms by stages", "a direct fit found no grip")
            return True
        waves.trial = before
        return False

    def beyond_the_band(self, refiner: Refiner, runner: Runner) -> bool:
        rough = runner.spectral and runner.misfit > _ROUGH
        # A witness has removed what is merely rough, so what it leaves shows the obstacle best.
        examined = refiner.best and refiner.best.candidate.network == refiner.latest.network
        trial = refiner.best.witness if refiner.best and examined else refiner.latest
        return rough and self._add_waves(refiner, runner, residual_band(trial, refiner.sampler), "the residual lies")

    def _add_waves(self, refiner: Refiner, runner: Runner, frequencies: Array, reason: str) -> bool:
        band = np.maximum(1.25 * frequencies, 2.0)
        if not (band > 2 * runner.band).any():
            return False
        # A wave's tangent space covers the frequencies within about 1 of its own.
        wanted = np.prod(band * len(band) ** 0.5) * {1: 0.8, 2: 0.45}.get(len(band), 0.3)
        units = int(min(wanted, (self.room - runner.trial.size) / (2 * len(band) + runner.trial.network.outputs)))
        if units < wanted / 4:
            return False
        runner.trial = with_waves(runner.trial, refiner.system, band * len(band) ** 0.5, units, refiner.job.rng)
        runner.band = np.maximum(runner.band, band)
        refiner.changed(runner)
        refiner.monitor.decide("added faster waves", f"{reason} at frequencies near {frequencies.max():.0f}")
        return True

    def everywhere(self, refiner: Refiner, runner: Runner) -> bool:
        trial = runner.trial
        factor = min(_GROWTH, 0.97 * self.room / trial.size)
        network, weights = trial.network.widened(trial.weights, max(factor, 1.15), refiner.job.rng)
        wider = replace(trial, network=network, weights=weights)
        if not trial.size < wider.size <= self.room:
            return False
        runner.trial, runner.band, runner.grown = wider, runner.band * factor ** (1 / len(trial.box.low)), True
        if runner.spectral and refiner.system.linear:
            runner.steps = 0
        refiner.monitor.decide(
            f"grew a network to {wider.size} weights", f"its residual stalled at {runner.misfit:.0e}"
        )
        return True


def with_waves(trial: Trial, system: System, band: Array, count: int, rng: Rng) -> Trial:
    """With `count` more waves, shared among the regions, up to the frequencies `band`."""
    problem = system.problem
    inferred = problem.inferred if problem.readings else ()
    each = max(count // len(system.parts), 4)

    def grow(network: Network, weights: Array, fields: tuple[int, ...], width: Array) -> tuple[Network, Array]:
        if isinstance(network, Joined):
            parts = zip(network.split(weights), network.columns)
            return network.rebuilt([grow(*part, own, width) for part, own in parts])
        if isinstance(network, Piecewise):
            regions = zip(network.split(weights), system.parts)
            return network.rebuilt([grow(*part, fields, region.box.width) for part, region in regions])
        # Readings show no fine detail of an inferred field.
        if not isinstance(network, MLP) or len(network.periodic) < len(band) or fields[0] in inferred:
            return network, weights
        return network.with_waves(weights, band * width / system.box.width, each, rng)

    fields = tuple(range(trial.network.outputs))
    network, weights = grow(trial.network, trial.weights, fields, system.box.width)
    return replace(trial, network=network, weights=weights)
