"""The clock of a solve, the news that it sends to whoever watches, and when it is saved."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from colloca.arrays import Array
from colloca.discretise.batch import Batch
from colloca.errors import PeerLost
from colloca.linalg.machine import in_use
from colloca.networks.trial import Trial
from colloca.training.history import History

_SAVE_EVERY = 2.0  # seconds, or a fiftieth of the time so far, or twenty times what saving takes
_FIRST_SAVE = 0.5  # seconds: a solve that is over by then is written only once
_NEWS_EVERY = 0.05  # seconds


class OutOfTime(Exception):
    """The work in hand is abandoned, because the time is spent or the solve was stopped."""


@dataclass(frozen=True)
class Progress:
    """Where a solve stands."""

    seconds: float = 0.0
    stage: str = "starting"
    steps: int = 0
    weights: int = 0
    residual: float | None = None


class Monitor:
    def __init__(
        self, limit: float, observer: Callable[[Progress], None] | None = None, stop: threading.Event | None = None
    ) -> None:
        """Setting `stop` ends the solve as the time limit would."""
        self.limit, self.observer, self.stop = limit, observer, stop or threading.Event()
        self.started, self.stopped = time.perf_counter(), False
        self.progress, self.history = Progress(), History()
        self.decisions: list[str] = []
        self.snapshot: Callable[[], Any] | None = None  # the strategy's outcome so far
        self.keep: Callable[[Any], None] | None = None  # saves that
        self._due = _FIRST_SAVE
        self._overtime_until = 0.0

    @property
    def seconds(self) -> float:
        """As of the last news, so that the processes of a shared solve all read the same."""
        return self.progress.seconds

    @property
    def left(self) -> float:
        """Seconds."""
        return self.limit - self.seconds

    @property
    def expired(self) -> bool:
        return self.stopped or self.seconds >= self.limit

    def record(self, trial: Trial, batch: Batch, residual: Array, steps: int) -> None:
        """Take note of some more steps, after which `trial` has this residual on `batch`."""
        step = self.progress.steps + steps
        if self.history.wants(step):
            self.history.add(step, batch.losses(residual), trial)
        self.tell(steps=step, weights=trial.size, residual=float(np.linalg.norm(residual)))
        self.save_if_due()

    def record_solve(self, weights: int, losses: dict[str, float], steps: int) -> None:
        """Take note of some Newton steps on cells, which left this sum of squares in each kind of term."""
        step = self.progress.steps + steps
        if self.history.wants(step):
            self.history.add(step, losses)
        self.tell(steps=step, weights=weights, residual=sum(losses.values()) ** 0.5)

    def pause(self) -> None:
        """For long work to call often. Raises OutOfTime."""
        if in_use().devices or time.perf_counter() - self.started > self.seconds + _NEWS_EVERY:
            self.tell()
        if self.expired and self.seconds >= self._overtime_until:
            raise OutOfTime

    @contextlib.contextmanager
    def overtime(self, seconds: float) -> Iterator[None]:
        """Within this, `pause` lets the work go on for that long, though the solve was stopped."""
        self._overtime_until = self.seconds + seconds
        try:
            yield
        finally:
            self._overtime_until = 0.0

    def save_if_due(self) -> None:
        if self.seconds >= self._due:
            self.save()

    def save(self) -> None:
        """It sends no news: of a shared solve's processes only one saves, and all must send the same number."""
        if self.keep and self.snapshot:
            before = time.perf_counter()
            self.keep(self.snapshot())
            taken = time.perf_counter() - before
            self._due = self.seconds + max(_SAVE_EVERY, self.seconds / 50, 20 * taken)

    def decide(self, remedy: str, reason: str) -> None:
        self.decisions.append(f"{self.progress.stage}: {remedy}, because {reason}.")

    def tell(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        own = [time.perf_counter() - self.started, self.stop.is_set(), self.progress.residual or 0.0]
        seconds, stopped, residuals = (devices.shared(own) if (devices := in_use().devices) else np.array([own])).T
        if len(np.unique(residuals)) > 1:
            raise PeerLost(
                "the processes of this solve no longer agree. Give them the same problem, options and kind of machine."
            )
        self.progress, self.stopped = replace(self.progress, seconds=float(seconds.max())), bool(stopped.any())
        if self.observer:
            self.observer(self.progress)
