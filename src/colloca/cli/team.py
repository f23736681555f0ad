"""The processes of a shared solve: meeting the others, and noticing when one is gone."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator

import jax

from colloca.errors import InputError
from colloca.linalg.devices import Devices

_GRACE = 5.0  # seconds, in which the solve itself may notice and save its latest state


@contextlib.contextmanager
def joined(coordinator: str, processes: int, process: int, lost: Callable[[], None]) -> Iterator[None]:
    """The first process listens at `coordinator`'s host, and at no other. `lost` is called from another thread."""
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdigit() and 0 <= process < processes):
        raise InputError("a shared solve needs --coordinator HOST:PORT, --processes N, and --process from 0 to N - 1.")
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": coordinator}
    jax.distributed.initialize(coordinator, processes, process, heartbeat_timeout_seconds=30, **options)  # type: ignore[arg-type]
    devices = Devices()
    lines = _lines(devices, host)
    # The coordinator answers a loss by aborting everyone, with no word of why. CPUs need it only until they have met.
    if not devices.accelerated:
        jax.distributed.shutdown()

    def watch(line: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if line.recv(1):  # it left in good order
                return
        time.sleep(_GRACE)
        lost()

    for line in lines:
        threading.Thread(target=watch, args=[line], daemon=True).start()
    yield
    for line in lines:
        with contextlib.suppress(OSError):
            line.sendall(b".")


def _lines(devices: Devices, host: str) -> list[socket.socket]:
    """Idle connections from each process to the first. An exchange with a dead process may hang, but these close."""
    if devices.process:
        return [socket.create_connection((host, int(devices.shared([0])[0, 0])))]
    with socket.create_server((host, 0)) as server:
        devices.shared([server.getsockname()[1]])
        return [server.accept()[0] for _ in range(devices.processes - 1)]
