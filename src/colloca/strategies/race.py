"""The networks that compete to solve one system, and the rule for whose turn it is.

One wide layer of sines converges like a spectral method on smooth solutions, often with no training at all. A deep
tanh network is slower to start, but moves its detail to fronts. Effort is counted in steps of a network of the starting
size, not in seconds, so that a seed fixes the result.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from colloca.arrays import Floats, Rng
from colloca.discretise.objective import Objective
from colloca.discretise.scales import Scales
from colloca.discretise.system import System
from colloca.networks.base import Network
from colloca.networks.trial import Field, Trial
from colloca.strategies.starts import starting_networks
from colloca.training.gauss_newton import SCHEDULE, GaussNewton
from colloca.training.loop import Feed, train
from colloca.training.monitor import Monitor


@dataclass(frozen=True)
class Race:
    """Empirical settings. A residual is one on held-out points, relative to the size of the equations' terms."""

    expected_of_waves: float = 1e-3  # the residual that is hoped for before a network's first round
    expected_of_deep: float = 1e-2
    hopeless: float = 1e3  # larger residuals count as this one
    first_steps_of_waves: int = 6  # on a nonlinear system; a linear one needs none
    first_steps_of_deep: int = 16
    steps_of_waves: int = 8
    step_growth: float = 1.3  # of a deep network's steps, from round to round
    most_steps: int = 40
    finish_cost: int = 4  # of a finish or an examination, in steps
    least_size: float = 0.8  # a smaller network costs as much as one of this share of the starting size
    head_start: float = 10.0  # the effort that every network counts as having had
    progress: float = 3.0  # a round that lowers the residual by a smaller factor has stalled
    gain: float = 0.8  # one that leaves less than this share of the least so far is still gaining
    chances: int = 3  # rounds in a row without any gain, for a network that is too large to grow
    most_stalls: int = 6  # that count against a network


RACE = Race()


@dataclass(frozen=True)
class Runner:
    """One network in the race."""

    trial: Trial
    steps: int  # of its next round
    expected_residual: float  # which decides its turn: a guess at first, and then its last validation residual
    validation_residual: float = math.inf  # after its last round
    least_residual: float = math.inf
    comparable: bool = False  # its next validation residual can be compared with the last
    damping: float = SCHEDULE.first
    effort: float = 0.0
    stalled_rounds: int = 0  # in a row
    chances: int = RACE.chances
    gaining: bool = False
    untried: bool = False  # it has new waves, and trying them takes no training
    band: Floats | float = 9.0  # about the highest frequency of its waves, by axis

    @property
    def spectral(self) -> bool:
        return self.trial.network.spectral

    @property
    def handicap(self) -> float:
        """residual · effort³ · 10^stalls. The lowest runs next, so 100 times closer earns about 5 times the effort."""
        if self.untried:
            return 0.0
        residual = min(self.expected_residual, RACE.hopeless)
        return residual * (self.effort + RACE.head_start) ** 3 * 10.0 ** min(self.stalled_rounds, RACE.most_stalls)

    def trained(self, feed: Feed, steps: int, monitor: Monitor) -> "Runner":
        optimiser = GaussNewton(self.damping)
        trial = train(self.trial, optimiser, feed, steps, monitor)
        return replace(self, trial=trial, damping=optimiser.damping)

    def has_stalled(self, residual: float) -> bool:
        """Whether a round that ends with this validation residual has made no real progress."""
        return self.comparable and not residual < self.validation_residual / RACE.progress

    def scored(self, residual: float, stalled: bool, usual_size: int) -> "Runner":
        """After a round with this validation residual. A step's cost goes as the square of the network's size."""
        cost = (self.steps + RACE.finish_cost) * max(self.trial.size / usual_size, RACE.least_size) ** 2
        longer = min(int(RACE.step_growth * self.steps) + 2, RACE.most_steps)
        return replace(
            self,
            steps=RACE.steps_of_waves if self.spectral else longer,
            expected_residual=residual,
            validation_residual=residual,
            least_residual=min(residual, self.least_residual),
            comparable=True,
            effort=self.effort + cost,
            stalled_rounds=self.stalled_rounds + 1 if stalled and self.comparable else 0,
            gaining=residual < RACE.gain * self.least_residual,
            untried=False,
        )

    def afresh(self) -> "Runner":
        """Its system or its units have changed, so its next round is not compared with the last."""
        return replace(self, comparable=False, stalled_rounds=0)

    def record(self) -> dict[str, Any]:
        """What a checkpoint keeps, besides the trial function."""
        return {
            "steps": self.steps,
            "expected_residual": self.expected_residual,
            "validation_residual": self.validation_residual if self.effort else None,
            "effort": self.effort,
            "band": self.band,
        }

    @classmethod
    def restored(cls, trial: Trial, record: Mapping[str, Any], most_effort: float) -> "Runner":
        return cls(
            trial,
            record["steps"],
            record["expected_residual"],
            record["validation_residual"] if record["effort"] else math.inf,
            damping=SCHEDULE.restart,
            effort=min(record["effort"], most_effort),
            band=record["band"],
        )


@dataclass(frozen=True)
class Job:
    """What stays the same through a solve."""

    system: System  # of the whole problem
    natural: Floats  # the scale that the equations give each unknown
    rng: Rng
    monitor: Monitor
    network: Callable[[System], Network] | None  # one that the user chose, which then runs alone
    guess: Field | None
    objective: Objective | None = None

    def networks(self, system: System) -> Sequence[Network]:
        """Unless the user chose one, the first is of waves."""
        return [self.network(system)] if self.network else starting_networks(system)

    def runner(self, network: Network, system: System, scales: Scales) -> Runner:
        trial = system.trial(network, network.initial(self.rng), scales.offset, scales.scale)
        if network.spectral:
            return Runner(trial, 0 if system.linear else RACE.first_steps_of_waves, RACE.expected_of_waves)
        return Runner(trial, RACE.first_steps_of_deep, RACE.expected_of_deep)
