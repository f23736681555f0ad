"""A JAX function traced once, in double precision, to a flat list of primitives with its constants worked out.

The list is replayed in whatever precision the caller's JAX has, or translated to ONNX. Tracing the function anew in
single precision would not do: JAX remembers the rounded copy of each array that it meets, and would use that copy in
later double-precision work on the same solution.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive

from colloca.arrays import Array, Numbers

# The primitives that call another function, each with the parameter that holds it.
_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}


@dataclass(frozen=True, eq=False)
class Variable:
    """A value that depends on the arguments."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Value = Variable | Numbers


@dataclass(frozen=True)
class Step:
    primitive: Primitive
    params: Mapping[str, Any]
    inputs: Sequence[Any]  # values
    outputs: Sequence[Variable]

    def applied(self, inputs: Sequence[Array], **changed: Any) -> list[Array]:
        results = self.primitive.bind(*inputs, **{**self.params, **changed})
        return results if self.primitive.multiple_results else [results]

    def on_constants(self, inputs: Sequence[Numbers]) -> list[Numbers]:
        with jax.enable_x64(True):
            return list(map(np.asarray, self.applied(inputs)))


@dataclass(frozen=True)
class Program:
    arguments: Sequence[Variable]
    steps: Sequence[Step]
    result: Value

    @classmethod
    def of(cls, function: Callable[..., Array], arguments: Sequence[Variable]) -> "Program":
        """For a function with one result."""
        examples = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arguments]
        # At its default precision, a GPU's matrix product keeps three digits.
        with jax.enable_x64(True), jax.default_matmul_precision("highest"):
            traced = jax.make_jaxpr(function)(*examples)
        steps: list[Step] = []
        [result] = _inline(traced, arguments, steps)
        return cls(arguments, _needed(steps, result), result)

    def __call__(self, *arguments: Array) -> Array:
        known = {id(variable): value for variable, value in zip(self.arguments, arguments)}

        def read(value: Value) -> Array:
            if isinstance(value, np.ndarray) and id(value) not in known:
                known[id(value)] = np.array(value, jax.dtypes.canonicalize_dtype(value.dtype))
            return known[id(value)]

        for step in self.steps:
            types = {key: each for key, each in step.params.items() if isinstance(each, np.dtype)}
            results = step.applied(list(map(read, step.inputs)), **jax.tree.map(jax.dtypes.canonicalize_dtype, types))
            known.update(zip(map(id, step.outputs), results))
        return read(self.result)


def _inline(closed: Any, arguments: Sequence[Value], steps: list[Step]) -> list[Value]:
    """The results of a closed jaxpr. Its steps that depend on a variable are appended to `steps`."""
    jaxpr = closed.jaxpr
    known: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, closed.consts)))
    known.update(zip(jaxpr.invars, arguments))

    def read(atom: Any) -> Value:
        return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else known[atom]  # a literal has a val

    for equation in jaxpr.eqns:
        inputs = list(map(read, equation.invars))
        outputs = [Variable(each.aval.shape, each.aval.dtype) for each in equation.outvars]
        step = Step(equation.primitive, equation.params, inputs, outputs)
        results: Sequence[Value] = outputs
        if equation.primitive.name in _CALLS:
            results = _inline(equation.params[_CALLS[equation.primitive.name]], inputs, steps)
        elif not any(each.size for each in outputs):
            results = [np.zeros(each.shape, each.dtype) for each in outputs]
        elif any(isinstance(each, Variable) for each in inputs):
            steps.append(step)
        else:
            results = step.on_constants(step.inputs)
        known.update(zip(equation.outvars, results))
    return list(map(read, jaxpr.outvars))


def _needed(steps: Sequence[Step], result: Value) -> list[Step]:
    wanted = {id(result)}
    kept = []
    for step in reversed(steps):
        if wanted.intersection(map(id, step.outputs)):
            wanted.update(map(id, step.inputs))
            kept.append(step)
    return kept[::-1]
