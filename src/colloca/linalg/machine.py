"""Keeping the BLAS libraries and the allocator out of each other's way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController


@contextmanager
def tuned() -> Iterator[None]:
    """The conditions for a solve. Non-finite values are expected in rejected steps, so they raise no warnings."""
    # Freeing one large block makes glibc reuse smaller ones, instead of returning each temporary to the kernel and
    # faulting it back in, which tripled the time of a Jacobian.
    np.empty(31 << 20, np.uint8)
    # NumPy's and SciPy's wheels each bring a BLAS, and two pools of spinning threads starve each other. The large
    # factorisations go through SciPy's.
    controller = ThreadpoolController()
    own = [library.filepath for library in controller.lib_controllers if "numpy" in Path(library.filepath).parent.name]
    with controller.select(filepath=own).limit(limits=1), np.errstate(all="ignore"):
        yield
