"""A program for one point as an ONNX graph for any number of points.

Each variable becomes a matrix with a row for each point, holding that point's array flattened. So a primitive that only
moves entries about is one Gather, whose indices come from applying the primitive itself to an array of positions.
"""

import math
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from onnx import helper, numpy_helper

from colloca.arrays import Array, Ints, Numbers
from colloca.errors import InputError
from colloca.results.portable.program import Program, Step, Variable

_ELEMENTWISE = {
    "add": "Add", "add_any": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow", "neg": "Neg",
    "abs": "Abs", "sign": "Sign", "floor": "Floor", "max": "Max", "min": "Min", "sqrt": "Sqrt", "exp": "Exp",
    "log": "Log", "sin": "Sin", "cos": "Cos", "tanh": "Tanh", "logistic": "Sigmoid", "eq": "Equal", "lt": "Less",
    "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "and": "And", "or": "Or", "not": "Not",
    "stop_gradient": "Identity", "copy": "Identity",
}  # fmt: skip
# Those that ONNX lacks, or that its runtime has only in single precision, in terms of the others.
_COMPOSED: dict[str, Callable[..., Array]] = {
    "ne": lambda a, b: ~(a == b),
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / jax.lax.sqrt(x),
    "tan": lambda x: jax.lax.sin(x) / jax.lax.cos(x),
    "sinh": lambda x: (jax.lax.exp(x) - jax.lax.exp(-x)) / 2,
    "cosh": lambda x: (jax.lax.exp(x) + jax.lax.exp(-x)) / 2,
    "clamp": lambda low, x, high: jax.lax.min(jax.lax.max(x, low), high),
}
_REDUCTIONS = {
    "reduce_sum": "ReduceSum",
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "reduce_prod": "ReduceProd",
}
_MOVES = {
    "broadcast_in_dim", "concatenate", "pad", "reshape", "rev", "slice", "split", "squeeze", "stack", "tile",
    "transpose", "unstack",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Varying(Variable):
    """A variable in the graph, where it is shaped (points, size)."""

    name: str


Value = Varying | Numbers


class Graph:
    """Collects nodes and constants. Their names start with a slash, as no coordinate's or output's does."""

    def __init__(self, leading: str) -> None:
        """The first axis of the input `leading` counts the points."""
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._named: dict[tuple[Any, ...], str] = {}
        self._count = self.node("Shape", leading, end=1)

    def node(self, operator: str, *inputs: str | Numbers, output: str | None = None, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"/{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def shaped(self, name: str, shape: Sequence[int], output: str | None = None) -> str:
        """With that shape for each point."""
        return self.node("Reshape", name, np.array([-1, *shape], np.int64), output=output)

    def call(self, program: Program, arguments: Sequence[Value]) -> Value:
        known = {id(variable): value for variable, value in zip(program.arguments, arguments)}
        for step in program.steps:
            inputs = [known.get(id(each), each) for each in step.inputs]
            known.update(zip(map(id, step.outputs), self._step(step, inputs)))
        return known.get(id(program.result), cast(Numbers, program.result))

    def rows(self, value: Value) -> str:
        """A value with its row for each point, even if it is constant."""
        if isinstance(value, Varying):
            return value.name
        return self.node("Expand", value.reshape(1, -1), self.node("Concat", self._count, np.ones(1, np.int64), axis=0))

    def _constant(self, value: Numbers) -> str:
        key = value.dtype, value.shape, value.tobytes()
        if key not in self._named:
            self._named[key] = f"/constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(value, self._named[key]))
        return self._named[key]

    def _step(self, step: Step, inputs: list[Any]) -> Sequence[Value]:
        name = step.primitive.name
        if not any(isinstance(each, Varying) for each in inputs):
            return step.on_constants(inputs)
        if name in _COMPOSED:
            return [
                self.call(Program.of(_COMPOSED[name], [Variable(each.shape, each.dtype) for each in inputs]), inputs)
            ]
        names = self._move(step, inputs) if name in _MOVES else [self._operation(step, inputs)]
        return [Varying(output.shape, output.dtype, name) for output, name in zip(step.outputs, names)]

    def _operation(self, step: Step, inputs: list[Any]) -> str:
        name, params, result = step.primitive.name, step.params, step.outputs[0]
        if name in ("gather", "dynamic_slice"):
            return self._lookup(step, inputs)
        if name == "dot_general":
            factors = [self._as_type(each, result.dtype) for each in inputs]
            return self.shaped(self._contraction(factors, *params["dimension_numbers"]), [result.size])
        if name in _REDUCTIONS or name == "argmax":
            whole = self.shaped(inputs[0].name, inputs[0].shape)
            axes = np.array(params["axes"], np.int64) + 1
            if name == "argmax":
                reduced = self._cast(self.node("ArgMax", whole, axis=int(axes[0])), result.dtype)
            else:
                reduced = self.node(_REDUCTIONS[name], whole, axes, noop_with_empty_axes=1)
            return self.shaped(reduced, [result.size])
        if name not in (*_ELEMENTWISE, "convert_element_type", "integer_pow", "rem", "select_n"):
            raise InputError(f"it needs '{name}', which has no translation to ONNX in double precision.")
        operands = [self._operand(each, result.shape) for each in inputs]
        if name == "convert_element_type":
            return self._cast(operands[0], result.dtype)
        if name == "integer_pow":
            return self.node("Pow", operands[0], np.array(params["y"], result.dtype))
        if name == "rem":
            return self.node("Mod", *operands, fmod=1)
        if name == "select_n":
            return self._choice(operands, result.dtype)
        if name in ("eq", "lt", "le", "gt", "ge") and inputs[0].dtype.kind == "b":
            operands = [self._cast(each, np.dtype(np.int32)) for each in operands]
        return self.node(_ELEMENTWISE[name], *operands)

    def _cast(self, value: str | Numbers, dtype: np.dtype) -> str:
        return self.node("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _as_type(self, value: Value, dtype: np.dtype) -> Value:
        if not isinstance(value, Varying):
            return value.astype(dtype)
        return value if value.dtype == dtype else Varying(value.shape, dtype, self._cast(value.name, dtype))

    def _choice(self, operands: Sequence[str | Numbers], dtype: np.dtype) -> str:
        test, otherwise, then = operands
        if dtype.kind != "b":
            return self.node("Where", test, then, otherwise)
        return self.node("Or", self.node("And", test, then), self.node("And", self.node("Not", test), otherwise))

    def _operand(self, value: Value, shape: tuple[int, ...]) -> str | Numbers:
        """Flattened for an elementwise operation whose result has that shape."""
        if not isinstance(value, Varying):
            return np.broadcast_to(value, shape).reshape(1, -1)
        return self._picked(value.name, np.broadcast_to(np.arange(value.size).reshape(value.shape), shape), value.size)

    def _picked(self, name: str, positions: Ints, size: int) -> str:
        if np.array_equal(positions.ravel(), np.arange(size)):
            return name
        return self.node("Gather", name, positions.ravel().astype(np.int64), axis=1)

    def _move(self, step: Step, inputs: list[Value]) -> list[str]:
        starts = np.cumsum([0, *(each.size for each in inputs)])
        positions = [start + np.arange(each.size).reshape(each.shape) for start, each in zip(starts, inputs)]
        parts = [self.rows(each) for each in inputs if each.size]
        joined = self.node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        return [self._picked(joined, moved, starts[-1]) for moved in step.on_constants(positions)]

    def _lookup(self, step: Step, inputs: list[Any]) -> str:
        """An entry's position is the one that it would have if all starts were zero, plus starts · strides."""
        table, *indices = inputs
        sizes = step.params["slice_sizes"]
        positions = np.arange(table.size).reshape(table.shape)
        if not any(isinstance(each, Varying) for each in indices):
            return self._picked(table.name, step.on_constants([positions, *indices])[0], table.size)
        [origins] = step.on_constants([positions, *(np.zeros(each.shape, each.dtype) for each in indices)])
        if step.primitive.name == "gather":
            numbers = step.params["dimension_numbers"]
            axes, sliced = list(numbers.start_index_map), numbers.offset_dims
            starts = self.shaped(
                self._cast(indices[0].name, np.dtype(np.int64)), [indices[0].size // len(axes), len(axes)]
            )
        else:
            axes, sliced = list(range(len(sizes))), tuple(range(len(sizes)))
            columns = [self._cast(self.rows(each), np.dtype(np.int64)) for each in indices]
            starts = self.shaped(self.node("Concat", *columns, axis=1), [1, len(axes)])
        last = np.array([table.shape[axis] - sizes[axis] for axis in axes], np.int64)
        strides = np.array([math.prod(table.shape[axis + 1 :]) for axis in axes], np.int64)
        starts = self.node("Min", self.node("Max", starts, np.zeros(1, np.int64)), last)
        shifts = self.node("ReduceSum", self.node("Mul", starts, strides), np.array([2], np.int64))
        shifts = self.shaped(shifts, [1 if axis in sliced else size for axis, size in enumerate(origins.shape)])
        found = self.shaped(self.node("Add", shifts, origins.astype(np.int64)), [origins.size])
        if isinstance(table, Varying):
            return self.node("GatherElements", table.name, found, axis=1)
        return self.node("Gather", table.ravel(), found)

    def _contraction(self, inputs: list[Value], summed: Any, shared: Any) -> str:
        """As an Einsum, in which z runs over the points."""
        letters = iter(string.ascii_lowercase)
        left, right = ([next(letters) for _ in each.shape] for each in inputs)
        for first, second in (*zip(*summed), *zip(*shared)):
            right[second] = left[first]
        kept = [left[axis] for axis in shared[0]] + [each for each in left + right if (left + right).count(each) == 1]
        terms = ["z" * isinstance(each, Varying) + "".join(own) for each, own in zip(inputs, (left, right))]
        operands = [self.shaped(each.name, each.shape) if isinstance(each, Varying) else each for each in inputs]
        return self.node("Einsum", *operands, equation=f"{','.join(terms)}->z{''.join(kept)}")
