"""What a network is fed: each coordinate, or its cosine and sine where it is periodic."""

from collections.abc import Mapping

import numpy as np

from colloca.arrays import Array
from colloca.networks.taylor import Plan


def embed(periodic: Mapping[int, bool], points: Array, plan: Plan) -> Array:
    """The inputs' jets, shaped (derivatives, points, inputs). `periodic` says of each axis fed in whether it is."""
    xp = points.__array_namespace__()
    zero = xp.zeros(len(points))
    inputs = []
    for axis, wraps in periodic.items():
        if wraps:
            cos, sin = xp.cos(np.pi * points[:, axis]), xp.sin(np.pi * points[:, axis])
            cycle = [cos, -sin, -cos, sin]
            series = [[np.pi**k * cycle[(k + shift) % 4] for k in range(sum(plan[-1]) + 1)] for shift in (0, 3)]
        else:
            series = [[points[:, axis], zero + 1, *[zero] * sum(plan[-1])]]
        for terms in series:
            inputs.append([terms[sum(orders)] if orders[axis] == sum(orders) else zero for orders in plan])
    return xp.stack([xp.asarray(jet) for jet in inputs], axis=-1)
