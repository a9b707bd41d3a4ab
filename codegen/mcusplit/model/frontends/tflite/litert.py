"""Runs a graph that has layers for which mcusplit has no arithmetic of its own."""

import contextlib
from collections.abc import Mapping
from typing import Any

from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.model.frontends.tflite.writer import write_tflite


def run_in_litert(graph: Graph, sample: Mapping[Tensor, Array]) -> list[Array] | None:
    """None where LiteRT is not installed, or cannot run it either."""
    with contextlib.suppress(ImportError, RuntimeError, ValueError):
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        interpreter = Interpreter(
            model_content=write_tflite(graph),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        )
        return outputs_of(interpreter, graph, sample)
    return None


def outputs_of(interpreter: Any, graph: Graph, sample: Mapping[Tensor, Array]) -> list[Array]:
    interpreter.allocate_tensors()
    for tensor, details in zip(graph.inputs, interpreter.get_input_details(), strict=True):
        interpreter.set_tensor(details["index"], sample[tensor])
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
