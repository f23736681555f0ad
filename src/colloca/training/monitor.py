"""The clock of a solve, and the news that it sends to whoever watches."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.networks.trial import Trial
from colloca.training.history import History


@dataclass(frozen=True)
class Progress:
    """Where a solve stands."""

    seconds: float = 0.0
    stage: str = "starting"
    steps: int = 0
    weights: int = 0
    residual: float | None = None


class Monitor:
    def __init__(self, limit: float, observer: Callable[[Progress], None] | None = None) -> None:
        self.limit, self.observer = limit, observer
        self.started = time.perf_counter()
        self.progress, self.history = Progress(), History()
        self.decisions: list[str] = []

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @property
    def expired(self) -> bool:
        return self.seconds >= self.limit

    def record(self, trial: Trial, batch: Batch, residual: Array, steps: int) -> None:
        """Take note of some more steps, after which `trial` has this residual on `batch`."""
        step = self.progress.steps + steps
        if self.history.wants(step):
            self.history.add(step, batch.losses(residual), trial)
        self.tell(steps=step, weights=trial.size, residual=float(np.linalg.norm(residual)))

    def decide(self, remedy: str, reason: str) -> None:
        self.decisions.append(f"{self.progress.stage}: {remedy}, because {reason}.")

    def tell(self, **changes: Any) -> None:
        self.progress = replace(self.progress, seconds=self.seconds, **changes)
        if self.observer:
            self.observer(self.progress)
