"""What a network is fed: coordinates, exact periodicity, and singular functions that it could not build itself."""

import functools
from collections.abc import Callable, Mapping
from types import ModuleType

import numpy as np

from colloca.arrays import Array
from colloca.language.calculus import diff
from colloca.language.evaluate import flattened
from colloca.language.expressions import Reader
from colloca.language.nodes import Expr, raised_orders
from colloca.language.scope import Scope
from colloca.networks.taylor import Orders, Plan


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
        parts = [part + zero for part in _jets(extras, plan, xp)(points.T)]
        inputs += [parts[start : start + len(plan)] for start in range(0, len(parts), len(plan))]
    return xp.stack([xp.asarray(jet) for jet in inputs], axis=-1)


@functools.lru_cache(maxsize=256)
def _jets(extras: tuple[str, ...], plan: Plan, xp: ModuleType) -> Callable[[Array], list[Array]]:
    return flattened([_derivative(text, orders) for text in extras for orders in plan], xp)


@functools.lru_cache(maxsize=2048)
def _derivative(text: str, orders: Orders) -> Expr:
    if not any(orders):
        return Reader(Scope(tuple(f"s{axis}" for axis in range(len(orders))), ())).expression(text)
    axis = int(np.argmax(orders))
    return diff(_derivative(text, raised_orders(orders, axis, -1)), axis, piecewise=True)
