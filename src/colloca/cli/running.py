"""A solve as a command runs it: with news, with signals that stop it in good order, and with an exit code."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from colloca.api import NotConverged
from colloca.cli import progress
from colloca.errors import PeerLost
from colloca.results.folder import PICTURE, SOLUTION
from colloca.results.solution import Solution

NOT_CONVERGED, PEER_LOST = 3, 4


def run_to_end(
    start: Callable[..., Solution], folder: Path, device: str, coordinator: str | None, processes: int, process: int
) -> int:
    """`start` solves into `folder`. Of the processes of a shared solve, only the first speaks."""

    def give_up(cause: object = "another process of this solve has stopped.") -> NoReturn:
        kept = f" The last checkpoint is whole. Go on with 'colloca resume {folder}'." * (folder / SOLUTION).exists()
        print(f"Error: {cause}{kept}", file=sys.stderr, flush=True)
        os._exit(PEER_LOST)  # an orderly exit would wait for the process that is gone

    first = not (coordinator and process)
    with ExitStack() as stack:
        if coordinator:
            from colloca.cli.team import joined

            stack.enter_context(joined(coordinator, processes, process, give_up))
        observer, stop = stack.enter_context(progress.shown()) if first else None, stack.enter_context(_stoppable())
        try:
            solution = start(device="jax" if coordinator else device, progress=observer, stop=stop)
        except NotConverged as miss:
            solution = miss.solution
        except PeerLost as error:
            give_up(error)
    if first:
        print(f"{solution.problem.title}\n{solution.summary()}", flush=True)
        solution.plot().savefig(folder / PICTURE)
        print(f"Saved in {folder}, with a picture in {folder / PICTURE}")
    return 0 if solution.status == "converged" else NOT_CONVERGED


@contextmanager
def _stoppable() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event. A second one ends the process at once, which leaves the last checkpoint."""
    stop, signals = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def handle(*_: Any) -> None:
        stop.set()
        os.write(2, b"\nStopping: judging and saving the best solution so far. Interrupt again to quit at once.\n")
        for each in signals:
            signal.signal(each, signal.SIG_DFL)

    before = [signal.signal(each, handle) for each in signals]
    try:
        yield stop
    finally:
        for each, handler in zip(signals, before):
            signal.signal(each, handler)
