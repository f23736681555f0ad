"""A solve as a command runs it: with news, with signals that stop it in good order, and with an exit code."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from colloca.api import NotConverged
from colloca.cli import progress
from colloca.errors import PeerLost
from colloca.results.folder import PICTURE, SOLUTION, png, write_whole
from colloca.results.solution import Solution

NOT_CONVERGED, PEER_LOST = 3, 4
_SAMPLING_SECONDS = 0.8  # for evaluating the fields in a picture, beyond which it is made coarser
_PICTURE_SECONDS = 1.0  # what a picture takes in all, for a solve that is long enough to run out of time


def time_left(limit: float, started: float | None) -> float:
    """For the solve itself, in a command that started at that `time.perf_counter`. It always gets half."""
    if not limit > 0:
        return limit  # for the solve to refuse
    spent = time.perf_counter() - started if started else 0.0
    return max(limit - spent - _PICTURE_SECONDS, limit / 2)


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
        observer, stop = stack.enter_context(progress.shown()) if first else None, stack.enter_context(stoppable())
        try:
            solution = start(device="jax" if coordinator else device, progress=observer, stop=stop)
        except NotConverged as miss:
            solution = miss.solution
        except PeerLost as error:
            give_up(error)
    if first:
        print(f"{solution.problem.title}\n{solution.summary()}", flush=True)
        write_whole(folder / PICTURE, _picture(solution))
        print(f"Saved in {folder}, with a picture in {folder / PICTURE}")
    return 0 if solution.status == "converged" else NOT_CONVERGED


def _picture(solution: Solution) -> bytes:
    from colloca.results import sketch

    problem = solution.problem
    fields = {name: solution.sampled(name) for name in problem.varying}
    if sketch.is_plain(problem):
        return sketch.sketch(problem, fields, solution.standing(), _SAMPLING_SECONDS)
    from colloca.results.figures import picture

    return png(picture(problem, fields, solution.standing(), seconds=_SAMPLING_SECONDS))


@contextmanager
def stoppable() -> Iterator[threading.Event]:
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
