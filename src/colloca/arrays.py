"""The array type, and the few helpers that let one piece of code run on NumPy and under JAX."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A NumPy array, or a JAX array where the code is being traced.
Array: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
Numbers: TypeAlias = NDArray[Any]  # real or complex
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Rng: TypeAlias = np.random.Generator


def total(terms: Iterable[Array]) -> Array:
    """Like `sum`, without the pass over memory that adding to 0 costs."""
    return functools.reduce(operator.add, terms)


def product(factors: Iterable[Array]) -> Array:
    return functools.reduce(operator.mul, factors)


def rms(values: Array, axis: int | None = None) -> Array:
    return np.sqrt(np.mean(np.square(values), axis=axis))
