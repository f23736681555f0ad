"""Taylor mode: a value and its derivatives, pushed through an activation together.

A jet is an array whose first axis runs over the derivatives of a `Plan`.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from colloca.arrays import Array, product, total
from colloca.language.nodes import raised_orders

Orders: TypeAlias = tuple[int, ...]
# Derivative orders by coordinate: the value first, and every derivative after all those below it.
Plan: TypeAlias = tuple[Orders, ...]


class _Hashed(tuple[Orders, ...]):
    """A plan is a key of several caches, and over many coordinates hashing it anew would cost more than its jets."""

    @functools.cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash


def plan_for(wanted: Iterable[Orders], dimension: int) -> Plan:
    return _plan_for(frozenset(wanted) | {(0,) * dimension})


@functools.lru_cache(maxsize=256)
def _plan_for(wanted: frozenset[Orders]) -> Plan:
    below = {lower for orders in wanted for lower in _below(orders)}
    return _Hashed(sorted(below, key=lambda orders: (sum(orders), orders)))


def _below(orders: Orders) -> Iterable[Orders]:
    return itertools.product(*(range(order + 1) for order in orders))


@functools.lru_cache(maxsize=256)
def table(plan: Plan) -> Array:
    """The plan as a matrix."""
    return np.array(plan, float).reshape(len(plan), -1)


def stretch(plan: Plan, slopes: Array) -> Array:
    """The factors on jets when the coordinates are multiplied by `slopes`."""
    xp = slopes.__array_namespace__()
    return xp.exp(table(plan) @ xp.log(slopes))[:, None, None]


@functools.cache
def _chain_terms(plan: Plan) -> list[list[tuple[int, tuple[int, ...]]]]:
    """Faà di Bruno's formula: for each derivative, its terms as a count and the inner derivatives multiplied."""
    result = []
    for orders in plan:
        terms: Counter[tuple[Orders, ...]] = Counter({(): 1})
        for axis in (axis for axis, order in enumerate(orders) for _ in range(order)):
            earlier, terms = terms, Counter()
            for parts, count in earlier.items():
                terms[tuple(sorted((*parts, raised_orders(plan[0], axis))))] += count
                for place, part in enumerate(parts):
                    terms[tuple(sorted((*parts[:place], raised_orders(part, axis), *parts[place + 1 :])))] += count
        result.append([(count, tuple(map(plan.index, parts))) for parts, count in terms.items()])
    return result


@functools.cache
def _product_terms(plan: Plan) -> list[tuple[int, int, int, int]]:
    """Leibniz's rule, as (count, derivative of the product, of the left factor, of the right factor)."""
    return [
        (
            math.prod(map(math.comb, orders, left)),
            plan.index(orders),
            plan.index(left),
            plan.index(tuple(a - b for a, b in zip(orders, left))),
        )
        for orders in plan
        for left in _below(orders)
    ]


def _times(count: int, factors: Iterable[Array]) -> Array:
    return product(factors) if count == 1 else count * product(factors)


def slopes(activation: str, value: Array, count: int) -> list[Array]:
    """The activation and its first `count` derivatives."""
    xp = value.__array_namespace__()
    if activation == "sin":
        half = xp.tan(0.5 * value)  # one vectorised tangent costs a fraction of a sine and a cosine
        twice_cos_squared = 2 / (1 + half * half)
        result = [half * twice_cos_squared, twice_cos_squared - 1]
        while len(result) <= count:
            result.append(-result[-2])
        return result
    result = [xp.tanh(value)]
    if count:
        result.append(1 - result[0] * result[0])
    for order in range(1, count):  # differentiate y' = 1 - y², whose terms come in equal pairs
        counts = [math.comb(order, low) * (1 if 2 * low == order else 2) for low in range(order // 2 + 1)]
        result.append(total(-count * result[low] * result[order - low] for low, count in enumerate(counts)))
    return result


def compose(plan: Plan, outer: Sequence[Array], inner: Array) -> list[Array]:
    """The jet of f(z), from f's derivatives at z and the jet of z."""
    return [
        total(_times(count, [outer[len(parts)], *(inner[part] for part in parts)]) for count, parts in terms)
        for terms in _chain_terms(plan)
    ]


def multiply(plan: Plan, left: Array, right: Array) -> list[Array]:
    """The jet of a product."""
    terms = _product_terms(plan)
    return [total(_times(n, (left[a], right[b])) for n, c, a, b in terms if c == row) for row in range(len(plan))]


def multiply_transposed(plan: Plan, left: Array, cotangent: Array) -> list[Array]:
    """The transpose of `multiply` in its right factor."""
    terms = _product_terms(plan)
    return [total(_times(n, (left[a], cotangent[c])) for n, c, a, b in terms if b == row) for row in range(len(plan))]
