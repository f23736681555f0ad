"""A solution as an ONNX model."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto, checker, helper

from colloca.errors import InputError
from colloca.results.portable.function import arguments, program_for, refusing
from colloca.results.portable.translation import Graph, Varying

if TYPE_CHECKING:
    from colloca.results.solution import Solution

_OPERATOR_SET = 18
_LARGEST = 2**31 - 2**24  # bytes of constants: a protocol buffer holds 2 GiB


def onnx_model(solution: "Solution", outputs: Mapping[str, Any]) -> bytes:
    """With an input for each coordinate and an output for each named expression, all doubles with a row per point."""
    problem = solution.problem
    inputs = arguments(problem)
    graph = Graph(next(iter(inputs)))
    columns = [graph.shaped(name, [math.prod(shape)]) for name, shape in inputs.items()]
    point = Varying((len(problem.coordinates),), np.dtype(float), graph.node("Concat", *columns, axis=1))
    with refusing():
        values = graph.call(program_for(solution, list(outputs.values())), [point, np.array(np.finfo(float).eps)])
        if sum(len(constant.raw_data) for constant in graph.constants) > _LARGEST:
            raise InputError("its weights take more than the 2 GiB that an ONNX file holds.")
    for column, name in enumerate(outputs):
        graph.node("Gather", graph.rows(values), np.array(column, np.int64), axis=1, output=name)

    def declared(name: str, shape: tuple[int, ...] = ()) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["points", *shape])

    ends = [declared(*each) for each in inputs.items()], [declared(name) for name in outputs]
    whole = helper.make_graph(graph.nodes, problem.title or "solution", *ends, graph.constants)
    operators = [helper.make_opsetid("", _OPERATOR_SET)]
    model = helper.make_model_gen_version(whole, opset_imports=operators, producer_name="colloca")
    helper.set_model_props(model, {key: str(solution.report[key]) for key in ("status", "error_estimate")})
    checker.check_model(model, full_check=True)
    return model.SerializeToString()
