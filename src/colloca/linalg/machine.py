"""What a solve may use: how much memory, which devices, and the BLAS libraries without their fighting."""

import contextlib
import contextvars
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil
from threadpoolctl import ThreadpoolController

from colloca.errors import InputError, suggest

if TYPE_CHECKING:
    from colloca.linalg.devices import Devices

DEVICES = ("auto", "cpu", "jax")
# For each squared parameter of a witness: its Jacobian with about five rows for each, a copy of that, and two factors.
WITNESS_BYTES = 100


def total_memory(root: Path = Path("/")) -> float:
    """The machine's bytes, or the limit of the container or batch job that this process is in."""
    limits = [float(psutil.virtual_memory().total)]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # it is absent, or says "max"
            limits.append(float(file.read_bytes()))
    if hasattr(psutil, "RLIMIT_AS"):  # as set by ulimit -v
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _limit_files(root: Path) -> Iterator[Path]:
    """Those of this process's control group and of all above it, in either version of Linux's hierarchy."""
    try:
        lines = (root / "proc/self/cgroup").read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / folder / "memory.limit_in_bytes"


@dataclass(frozen=True)
class Machine:
    memory: float = field(default_factory=lambda: total_memory() / 2)  # bytes, for the arrays
    devices: "Devices | None" = None  # where the linear algebra runs, unless that is LAPACK's

    @classmethod
    def of(cls, device: str, gigabytes: float | None) -> "Machine":
        if device not in DEVICES:
            raise InputError(f"the device '{device}' is not known. {suggest(str(device), DEVICES)}")
        devices = None
        # JAX reaches accelerators through plugins. Without any, it need not be imported, which takes a second.
        if device == "jax" or (device == "auto" and any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))):
            from colloca.linalg.devices import Devices

            found = Devices()
            devices = found if device == "jax" or found.accelerated else None
        memory = cls().memory if gigabytes is None else gigabytes * 1e9
        return cls(float(devices.shared([memory]).min()) if devices else memory, devices)

    @property
    def largest(self) -> int:
        """The parameters that a witness may have. On a CPU, larger ones take too long to be worth their memory."""
        return min(
            int((self.memory / WITNESS_BYTES) ** 0.5), 12_000 if self.devices and self.devices.accelerated else 6000
        )

    def require(self, need: float, what: str, remedy: str) -> None:
        if need > self.memory:
            raise InputError(
                f"{what} needs about {need / 1e9:.2g} GB of memory, and {self.memory / 1e9:.2g} GB is allowed. "
                f"{remedy}, or allow more with --memory."
            )


_IN_USE = contextvars.ContextVar[Machine]("machine")


def in_use() -> Machine:
    """That of the enclosing `tuned`."""
    return _IN_USE.get(None) or Machine()


@contextmanager
def tuned(machine: Machine | None = None) -> Iterator[None]:
    """The conditions for a solve. Non-finite values are expected in rejected steps, so they raise no warnings."""
    # Freeing one large block makes glibc reuse smaller ones, instead of returning each temporary to the kernel and
    # faulting it back in, which tripled the time of a Jacobian.
    np.empty(31 << 20, np.uint8)
    # NumPy's and SciPy's wheels each bring a BLAS, and two pools of spinning threads starve each other. The large
    # factorisations go through SciPy's.
    controller = ThreadpoolController()
    own = [library.filepath for library in controller.lib_controllers if "numpy" in Path(library.filepath).parent.name]
    token = _IN_USE.set(machine or in_use())
    try:
        with controller.select(filepath=own).limit(limits=1), np.errstate(all="ignore"):
            yield
    finally:
        _IN_USE.reset(token)
