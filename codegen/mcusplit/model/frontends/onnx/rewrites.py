"""Gives a model floats of 32 bits throughout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto
from onnx.numpy_helper import from_array, to_array

from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends.onnx.protos import all_nodes, copy_of, nested_graphs

_OTHER_FLOATS = {
    TensorProto.BFLOAT16: "bfloat16",
    TensorProto.DOUBLE: "float64",
    TensorProto.FLOAT16: "float16",
}
_TYPE_SETTINGS = ("dtype", "output_dtype", "precision", "to")


@dataclass(frozen=True)
class Retyped:
    model: Any
    """The very model that was given, if nothing had to change."""
    replaced: list[str]
    """The types that have become float32."""
    overflowing: set[str]
    """The constants with values that float32 cannot hold."""


def in_float32(original: Any) -> Retyped:
    model, replaced, overflowing = copy_of(original), set(), set()

    def retype(message: Any, field: str) -> None:
        if name := _OTHER_FLOATS.get(getattr(message, field)):
            replaced.add(name)
            setattr(message, field, TensorProto.FLOAT)

    def convert(tensor: Any, name: str) -> None:
        if tensor.data_type in _OTHER_FLOATS:
            replaced.add(_OTHER_FLOATS[tensor.data_type])
            values = to_array(tensor)
            with np.errstate(over="ignore"):
                single = values.astype(FLOAT32)
            if (np.isinf(single) != np.isinf(values)).any():
                overflowing.add(name)
            tensor.CopyFrom(from_array(single, tensor.name))

    for graph in nested_graphs(model.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            retype(value.type.tensor_type, "elem_type")
        for tensor in graph.initializer:
            convert(tensor, tensor.name)
    for node in all_nodes(model):
        for setting in node.attribute:
            if setting.name in _TYPE_SETTINGS and node.op_type != "BitCast":
                retype(setting, "i")
            elif setting.HasField("t") and node.output:
                convert(setting.t, node.output[0])
    return Retyped(model if replaced else original, sorted(replaced), overflowing)
