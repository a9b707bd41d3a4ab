"""Turns the float16 or int8 weights of float layers into float32, which is all that TFLM runs."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, UINT8, Array, DType, Graph, Layer, Quantization, Tensor
from mcusplit.ir.ops.fixedpoint import round_half_away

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
        constant = _converted_constant(replace(layer, inputs=inputs))
        if constant and layer.outputs[0] not in graph.outputs:
            unpacked[layer.outputs[0]] = constant
            continue
        if layer.operator in HYBRID_OPERATORS and [t.dtype for t in layer.outputs] == [FLOAT32]:
            for tensor in inputs:
                if tensor and tensor not in wide and tensor.dtype == INT8 and _is_packed(tensor):
                    wide[tensor] = _widen(tensor, tensor.name)
            inputs = tuple(tensor and wide.get(tensor, tensor) for tensor in inputs)
        layers.append(replace(layer, inputs=inputs))
    inner = [widen_weights(each) for each in graph.subgraphs]
    subgraphs = tuple(each for each, _ in inner)
    if not (wide or unpacked) and subgraphs == graph.subgraphs:
        return graph, False
    is_hybrid = bool(wide) or any(is_inner_hybrid for _, is_inner_hybrid in inner)
    return replace(graph, layers=tuple(layers), subgraphs=subgraphs), is_hybrid


def as_int8(tensor: Tensor) -> Quantization | None:
    """An 8-bit tensor's quantisation, for int8 values."""
    if tensor.quantization is None or tensor.dtype.itemsize != 1:
        return None
    shift = 128 if tensor.dtype == UINT8 else 0
    return replace(tensor.quantization, zero_points=tensor.quantization.zero_points - shift)


def _is_packed(tensor: Tensor) -> bool:
    return tensor.data is not None and (
        tensor.dtype == np.float16 or tensor.quantization is not None
    )


def _converted_constant(layer: Layer) -> Tensor | None:
    """The result of a conversion of weights. Quantisation-aware models round theirs in a pair of them."""
    if len(layer.inputs) != 1 or len(layer.outputs) != 1:
        return None
    source, output = layer.inputs[0], layer.outputs[0]
    if source is None or source.data is None or output.shape not in (source.shape, ()):
        return None
    if layer.operator == "DEQUANTIZE" and _is_packed(source) and output.dtype == FLOAT32:
        return _widen(source, output.name)
    if (
        layer.operator == "QUANTIZE"
        and source.dtype == FLOAT32
        and output.quantization
        and output.dtype in (INT8, UINT8)
    ):
        return replace(
            output,
            shape=source.shape,
            data=to_steps(source.data, output.quantization, output.dtype),
        )
    return None


def to_steps(values: Array, quantization: Quantization, dtype: DType) -> Array:
    scales, zero_points = quantization.broadcast(values.ndim)
    with np.errstate(all="ignore"):
        steps = round_half_away(np.clip(np.nan_to_num(values / scales), -1e6, 1e6)) + zero_points
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def _widen(tensor: Tensor, name: str) -> Tensor:
    assert tensor.data is not None
    values = tensor.data.astype(np.float32)
    if quantization := tensor.quantization:
        scales, zero_points = quantization.broadcast(values.ndim)
        with np.errstate(over="ignore"):
            values = np.asarray((values - zero_points.astype(np.float32)) * scales)
    return Tensor(name, tensor.shape, FLOAT32, data=values, trained=as_int8(tensor))
