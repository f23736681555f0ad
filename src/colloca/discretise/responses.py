"""Many linear solves with one factorisation, each as conservative as the solution itself."""

from collections.abc import Callable

import numpy as np

from colloca.arrays import Floats
from colloca.discretise.equations import Linearisation
from colloca.discretise.jacobian import Rows

_CORRECTIONS = 8
_SETTLED = 1e-4  # a correction this small beside the response leaves about its square


def responses(linearisation: Linearisation, sources: Rows, pause: Callable[[], None]) -> tuple[Floats, Rows]:
    """The x that minimises ‖Jx + b‖ with the low moments held at zero, for each b, and Jx + b before the last step.

    Each correction updates the multipliers, and wins back what squaring the matrix lost.
    """
    jacobian = linearisation.jacobian
    vectors = linearisation.step(sources)
    multipliers = [np.zeros_like(own) for own in sources]
    for _ in range(_CORRECTIONS):
        pause()
        rows = [own + source for own, source in zip(jacobian.times(vectors[None]), sources)]
        multipliers = [old + left for old, left in zip(multipliers, jacobian.moment_parts(rows))]
        step = linearisation.step([own + more for own, more in zip(rows, multipliers)])
        vectors += step
        moved, size = (np.linalg.norm(each * linearisation.metric, axis=1) for each in (step, vectors))
        if (moved <= _SETTLED * size).all():
            break
    return vectors, rows
