"""News of a solve: one live line on a terminal, plain lines in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from colloca.training.monitor import Progress

_QUIET = 2.0  # seconds between lines in a pipe


def _line(progress: Progress) -> str:
    residual = "" if progress.residual is None else f", {progress.weights} weights, residual {progress.residual:.1e}"
    return f"{progress.seconds:5.1f} s  {progress.stage}: step {progress.steps}{residual}"


@contextmanager
def shown() -> Iterator[Callable[[Progress], None]]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting") as status:
            yield lambda progress: status.update(Text(_line(progress)))
        return
    due = 0.0

    def write(progress: Progress) -> None:
        nonlocal due
        # The clock starts again with each solve of a comparison.
        if not due - _QUIET <= progress.seconds < due and progress.residual is not None:
            due = progress.seconds + _QUIET
            print(_line(progress), file=sys.stderr, flush=True)

    yield write
