"""Turns the float16 or int8 weights of float layers into float32, which is all that TFLM runs."""

from dataclasses import replace

import numpy as np

from mcusplit.graph import FLOAT32, INT8, UINT8, Graph, Layer, Quantization, Tensor

HYBRID_OPERATORS = (
    "BATCH_MATMUL",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
    "SVDF",
    "TRANSPOSE_CONV",
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
)


def widen_weights(graph: Graph) -> tuple[Graph, bool]:
    """The same graph if there are none; and whether it was a hybrid model."""
    wide: dict[Tensor, Tensor] = {}
    unpacked: dict[Tensor | None, Tensor] = {}
    layers = []
    for layer in graph.layers:
        inputs = tuple(unpacked.get(tensor, tensor) for tensor in layer.inputs)
        if (packed := _packed_constant(layer)) and layer.outputs[0] not in graph.outputs:
            unpacked[layer.outputs[0]] = _widen(packed, layer.outputs[0].name)
            continue
        if layer.operator in HYBRID_OPERATORS and [t.dtype for t in layer.outputs] == [FLOAT32]:
            for tensor in inputs:
                if tensor and tensor not in wide and tensor.dtype == INT8 and _is_packed(tensor):
                    wide[tensor] = _widen(tensor, tensor.name)
            inputs = tuple(tensor and wide.get(tensor, tensor) for tensor in inputs)
        layers.append(replace(layer, inputs=inputs))
    return replace(graph, layers=tuple(layers)) if wide or unpacked else graph, bool(wide)


def as_int8(tensor: Tensor) -> Quantization | None:
    """An 8-bit tensor's quantisation, for int8 values."""
    if tensor.quantization is None or tensor.dtype.itemsize != 1:
        return None
    shift = 128 * (tensor.dtype == UINT8)
    return replace(tensor.quantization, zero_points=tensor.quantization.zero_points - shift)


def _is_packed(tensor: Tensor) -> bool:
    return tensor.data is not None and (
        tensor.dtype == np.float16 or tensor.quantization is not None
    )


def _packed_constant(layer: Layer) -> Tensor | None:
    if layer.operator != "DEQUANTIZE" or len(layer.inputs) != 1 or len(layer.outputs) != 1:
        return None
    source, output = layer.inputs[0], layer.outputs[0]
    suits = (
        source and _is_packed(source) and (output.shape, output.dtype) == (source.shape, FLOAT32)
    )
    return source if suits else None


def _widen(tensor: Tensor, name: str) -> Tensor:
    assert tensor.data is not None
    values = tensor.data.astype(np.float32)
    if quantization := tensor.quantization:
        along_axis = [-1 if axis == quantization.axis else 1 for axis in range(values.ndim)]
        values -= quantization.zero_points.reshape(along_axis)
        with np.errstate(over="ignore"):
            values *= quantization.scales.reshape(along_axis)
    return Tensor(name, tensor.shape, FLOAT32, data=values, trained=as_int8(tensor))
