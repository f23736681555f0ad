"""What a network is fed: coordinates, exact periodicity, and singular functions that it could not build itself."""

import functools
from collections.abc import Mapping

import numpy as np

from colloca.arrays import Array
from colloca.language.calculus import diff
from colloca.language.evaluate import evaluate
from colloca.language.expressions import Reader
from colloca.language.nodes import Coordinate, Expr
from colloca.language.scope import Scope
from colloca.networks.taylor import Plan


def embed(periodic: Mapping[int, bool], extras: tuple[str, ...], points: Array, plan: Plan) -> Array:
    """The inputs' jets: each listed coordinate or its cosine and sine, then `extras`, expressions in s0, s1, ..."""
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
    if extras:
        known: dict[Expr, Array] = {Coordinate: points.T}
        inputs += [[evaluate(part, known, xp) + zero for part in _derivatives(text, plan)] for text in extras]
    return xp.stack([xp.asarray(jet) for jet in inputs], axis=-1)


@functools.lru_cache(maxsize=256)
def _derivatives(text: str, plan: Plan) -> list[Expr]:
    found = [Reader(Scope(tuple(f"s{axis}" for axis in range(len(plan[0]))), ())).expression(text)]
    for orders in plan[1:]:
        axis = int(np.argmax(orders))
        found.append(
            diff(
                found[plan.index(tuple(order - (place == axis) for place, order in enumerate(orders)))],
                axis,
                piecewise=True,
            )
        )
    return found
