"""The one training loop. A method is a choice of what feeds it points and weights, and of what takes the steps."""

from dataclasses import dataclass
from typing import Protocol

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.discretise.sampling import GuidedSampler
from colloca.networks.trial import Trial
from colloca.training.monitor import Monitor


class Optimiser(Protocol):
    def advance(self, trial: Trial, batch: Batch, steps: int) -> tuple[Trial, Array]:
        """The trial function after some steps on one batch, and its residual."""


class Feed(Protocol):
    @property
    def every(self) -> int:
        """The most steps to take on the last batch."""

    def __call__(self, trial: Trial) -> Batch:
        """The next batch."""

    def spend(self, steps: int) -> None:
        """Take note of the steps that were taken on it."""


@dataclass(frozen=True)
class GuidedFeed:
    sampler: GuidedSampler
    every: int = 2  # on fixed points the loss falls to nothing while the function swings between them

    def __call__(self, trial: Trial) -> Batch:
        return self.sampler.draw(trial, int(1.7 * trial.size))

    def spend(self, steps: int) -> None:
        """Every batch is drawn anew, so there is nothing to count."""


def train(trial: Trial, optimiser: Optimiser, feed: Feed, steps: int, monitor: Monitor) -> Trial:
    while steps > 0 and not monitor.expired:
        batch = feed(trial)
        taken = min(feed.every, steps)
        trial, residual = optimiser.advance(trial, batch, taken)
        feed.spend(taken)
        monitor.record(trial, batch, residual, taken)
        steps -= taken
    return trial
