"""Solves that run inside another."""

import contextlib
from collections.abc import Callable, Iterator

from colloca.assess.verdict import Outcome
from colloca.training.monitor import Monitor


@contextlib.contextmanager
def checkpoints_of(monitor: Monitor, outer: Callable[[Outcome], Outcome]) -> Iterator[None]:
    """What an inner solve offers for a checkpoint goes through `outer`, which gives the whole solve's outcome."""
    keep = monitor.keep
    monitor.keep = keep and (lambda inner: keep(outer(inner)))
    try:
        yield
    finally:
        monitor.keep = keep
        monitor.snapshot = None
