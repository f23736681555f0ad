"""What to do when a fit stalls: a table from what its residual shows to the change that answers it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from colloca.arrays import Array
from colloca.assess.symptoms import Residual, readings_band
from colloca.discretise.corners import corners, graded, holes
from colloca.discretise.foci import Focus
from colloca.discretise.layers import Layer, onset_layers, wall_layers
from colloca.discretise.sampling import GuidedSampler
from colloca.discretise.system import System
from colloca.linalg.machine import in_use
from colloca.networks.trial import Core
from colloca.problem.evolution import Evolution, evolution
from colloca.strategies.continuation import continue_to
from colloca.strategies.grafts import widened, with_focus, with_waves
from colloca.strategies.refine import CHANCES, Refiner, Runner
from colloca.training.tangent import enrich

_GROWTH = 1.5
_ROUGH = 0.02


class Remedies:
    """One for a whole solve, as a domain's corners and holes are slow to find."""

    def __init__(self, system: System) -> None:
        self.system, self.continued, self.probed = system, False, False
        self.room = in_use().largest // 3  # weights of a network, whose witness has two or three times as many
        self.attached: list[tuple[list[Focus], float]] | None = [] if system.problem.domain.bulk else None
        # Each diagnosis with its remedy, which returns whether it applied. The first that does is the only one used.
        self.table: list[Callable[[Refiner, Runner, Residual], bool]] = [
            self.at_a_wall,
            self.at_corners,
            self.at_a_spot,
            self.beyond_the_band,
            self.too_nonlinear,
            self.despite_growth,
            self.everywhere,
        ]
        if system.problem.domain.bulk:  # among many dimensions no place holds enough volume to be treated by itself
            del self.table[:-1]

    def __call__(self, refiner: Refiner, runner: Runner) -> None:
        # A witness has removed what is merely rough, so what it leaves shows the obstacle best.
        examined = refiner.best and refiner.best.candidate.network == refiner.latest.network
        residual = Residual(refiner.sampler, refiner.best.witness if refiner.best and examined else refiner.latest)
        table = self.table[-1:] if refiner.job.network else self.table
        if not any(remedy(refiner, runner, residual) for remedy in table):
            runner.chances = CHANCES if runner.gaining and runner.chances else runner.chances - 1

    def prepare(self, refiner: Refiner) -> None:
        """After a first quick fit, treat the obstacles that no training would overcome."""
        runner = refiner.runners[0]
        for remedy in () if refiner.job.network else self.table[:-1]:
            if refiner.done or refiner.monitor.expired:
                return
            if remedy(refiner, runner, Residual(refiner.sampler, refiner.latest)):
                runner.stalls = -1
                refiner.round(runner)

    def equip(self, refiner: Refiner) -> None:
        """Give new networks the local ones that the geometry calls for, or that have been found to be needed."""
        if self.attached is None:
            self.attached = []
            self._attach(refiner, [] if refiner.job.network else self.evident, "nearly every solution is singular at")
            if refiner.job.objective and not refiner.job.network:
                band = readings_band(self.system, refiner.job.rng)
                if self._add_waves(refiner, refiner.runners[0], band, "the readings lie"):
                    refiner.runners[1].misfit = 1e3  # a deep network would settle for their mean
        else:
            for foci, share in self.attached:
                refiner.attach(foci, share)

    @property
    def cores(self) -> list[Core]:
        return [focus.core for foci, _ in self.attached or () for focus in foci if focus.unbounded]

    @functools.cached_property
    def _corners(self) -> list[Focus]:
        return corners(self.system)

    @functools.cached_property
    def evident(self) -> list[Focus]:
        """Very long ranges, holes, and the corners that jut into a region."""
        if self.system.problem.domain.bulk:
            return []
        if not (self.system.problem.domain.shape or self.system.division):
            return graded(self.system)
        jutting = [focus for focus in self._corners if focus.wedge and focus.wedge.opening > np.pi + 1]
        return [*holes(self.system), *jutting]

    def at_a_wall(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        """Missing such a layer spoils the fit everywhere, so the residual need not gather there."""
        known = {(focus.axes, *focus.centre, focus.region) for focus in refiner.system.foci}
        layers = wall_layers(refiner.system, refiner.latest, refiner.job.rng)
        fresh = [focus for focus in layers if (focus.axes, *focus.centre, focus.region) not in known]
        return self._attach(refiner, fresh, "the equations allow")

    def at_corners(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        found = residual.gathered([each for each in self._corners if each not in refiner.system.foci])
        needed = found and refiner.misfit > 1e-9 and (runner.stalls > 0 or _left(refiner, runner, found) < 0.6)
        return self._attach(refiner, found if needed else [])

    def despite_growth(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        """Least squares can spread a corner's residual far, as along a beam. It shows by how little growth helps."""
        if self.probed or not (runner.grown and runner.stalls > 0 and refiner.system.linear and runner.spectral):
            return False
        self.probed, rest = True, [each for each in self._corners if each not in refiner.system.foci]
        needed = rest and refiner.misfit > 1e-9 and _left(refiner, runner, rest) < 0.1
        return self._attach(refiner, rest if needed else [], "growth did little, and the solution is singular at")

    def too_nonlinear(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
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
        if continue_to(refiner, lambda: self.everywhere(refiner, waves, residual)):
            refiner.monitor.decide("raised the nonlinear terms by stages", "a direct fit found no grip")
            return True
        waves.trial = before
        return False

    def at_a_spot(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        spot = None if refiner.legacy or refiner.system.box != self.system.box else residual.spot()
        return self._attach(refiner, [spot] if spot else [])

    def _attach(self, refiner: Refiner, foci: Sequence[Focus], reason: str = "the residual gathers at") -> bool:
        if not foci:
            return False
        # A place that needs a network gets one even when there is no more room to widen.
        largest = min(refiner.runners, key=lambda runner: runner.misfit).trial
        rng, room = np.random.default_rng(0), 1.2 * self.room - largest.size
        needs = np.cumsum([with_focus(largest, refiner.system, focus, 1.0, rng).size - largest.size for focus in foci])
        if not (foci := list(foci[: np.sum(0.4 * needs <= room)])):
            return False
        self.attached = [*(self.attached or []), (foci, min(1.0, 0.95 * room / max(needs[len(foci) - 1], 1)))]
        refiner.attach(*self.attached[-1])
        for runner in refiner.runners:
            runner.chances *= runner.trial.size < 1.3 * self.room
        count = f"{len(foci)} local networks" if foci[1:] else "a local network"
        refiner.monitor.decide(f"added {count}", f"{reason} {foci[0].kind}")
        return True

    def beyond_the_band(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        rough = runner.spectral and runner.misfit > _ROUGH
        return rough and self._add_waves(refiner, runner, residual.frequencies(refiner.job.rng), "the residual lies")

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

    def everywhere(self, refiner: Refiner, runner: Runner, residual: Residual) -> bool:
        trial = runner.trial
        factor = min(_GROWTH, 0.97 * self.room / trial.size)
        wider = widened(trial, max(factor, 1.15), residual.at_foci(), refiner.job.rng)
        if not trial.size < wider.size <= self.room:
            return False
        runner.trial, runner.band, runner.grown = wider, runner.band * factor ** (1 / len(trial.box.low)), True
        if runner.spectral and refiner.system.linear:
            runner.steps = 0
        refiner.monitor.decide(
            f"grew a network to {wider.size} weights", f"its residual stalled at {runner.misfit:.0e}"
        )
        return True


def _left(refiner: Refiner, runner: Runner, foci: Sequence[Focus]) -> float:
    """The share of its residual that the latest fit leaves, when made again with small networks at these places."""
    system, rng = replace(refiner.system, foci=(*refiner.system.foci, *foci)), refiner.job.rng
    trial = replace(refiner.latest, tangents=())
    for focus in foci:
        trial = with_focus(trial, system, focus, min(0.7, 5 / len(foci)), rng)
    sampler = GuidedSampler(system, rng, refiner.job.objective)
    return enrich(trial, sampler, refiner.guide if runner.spectral else None).misfit / runner.misfit


def onsets(refiner: Refiner, moving: Evolution) -> list[Layer]:
    """The starting layers at which the latest fit stalls. They need new networks, with inputs for them."""
    if refiner.done or refiner.job.network or refiner.system.problem.domain.bulk:
        return []
    system, rough, rng = refiner.system, refiner.latest, refiner.job.rng
    possible = list(onset_layers(system, moving, rough, rng))
    found = Residual(refiner.sampler, rough).gathered(possible)[:6] if possible else []
    if not found or enrich(rough, refiner.sampler).misfit < 0.3 * refiner.misfit:
        return []
    return sorted(found, key=possible.index)
