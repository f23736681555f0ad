"""What the benchmarks share: the command, the cost of a whole process, and the other libraries' environment."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

COMMAND = str(Path(sys.executable).with_name("colloca"))
PEERS = Path(__file__).resolve().parents[1] / ".peers"
PINN_LIBRARIES = ("torch==2.13.0", "deepxde==1.15.0", "jinns==1.10.2", "scimba==1.4.1")
ELEMENT_LIBRARIES = ("scikit-fem==12.0.2", "gmsh==5.0.0", "pyamg==5.4.1")


def timed(command: list, allowed: tuple[int, ...] = (0,), **options) -> tuple[float, float]:
    """CPU seconds, user and system, and peak resident memory in MB. That is no less than this process's own."""
    process = subprocess.Popen(command, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in allowed:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return usage.ru_utime + usage.ru_stime, megabytes(usage.ru_maxrss)


def megabytes(maxrss: int) -> float:
    return maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """Call the function in a new process, so that this one stays small and unchanged."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def python_with(packages: tuple[str, ...], folder: Path) -> Path:
    """The interpreter of the environment in `folder`, which is made and given the packages as far as needed."""
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    """As in a verdict: the RMS difference over the standard deviation, in the worst field."""
    return float(np.max(np.sqrt(np.mean((values - reference) ** 2, axis=1)) / reference.std(axis=1)))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))
