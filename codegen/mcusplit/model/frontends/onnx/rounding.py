"""QuantizeLinear and DequantizeLinear."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, Quantization, Tensor
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx.importer import Importer, Node, Value, apply, output_type

# Ends this near, as a share of the range, clamp alike to within a step of int8.
NEARLY_SYMMETRIC = 1 / 256


def quantize(importer: Importer, node: Node) -> Value:
    value, target = importer.raw(node.inputs[0]), output_type(importer, node)
    require(
        target in ("int8", "int16", "uint8", "uint16"), f"is to {target}, and not to 8 or 16 bits"
    )
    require(importer.array(node, 1, "scale").size == 1, "has more than one scale")
    quantization, dtype = importer.quantization(node, np.dtype(target)), INT8
    if target.endswith("16"):
        # Exporters leave a ReLU or a Clip to the range, so its nearer end must still clamp.
        low, high = _range_in_16_bits(quantization)
        quantization, dtype = _without_zero_point(quantization), INT16
        if low == 0:
            value = apply(importer, "RELU", value)
        elif abs(low + high) > NEARLY_SYMMETRIC * (high - low):
            value = apply(
                importer, *(("MAXIMUM", value, low) if -low < high else ("MINIMUM", value, high))
            )
    output = Tensor(f"{node.outputs[0]}/quantize", value.tensor.shape, dtype, quantization)
    return replace(value, tensor=importer.add("QUANTIZE", [value.tensor], output))


def _range_in_16_bits(stated: Quantization) -> tuple[float, float]:
    low, high = (np.array([-32768, 32767]) - stated.zero_points[0]) * stated.scales[0]
    return float(low), float(high)


def _without_zero_point(stated: Quantization) -> Quantization:
    """TFLM takes none for int16. The steps become up to twice as wide."""
    if not stated.zero_points.any():
        return stated
    largest = max(map(abs, _range_in_16_bits(stated)))
    return Quantization(np.array([largest / 32767], np.float32), np.zeros(1, np.int64))


def dequantize(importer: Importer, node: Node) -> Value:
    value = importer.raw(node.inputs[0])
    require(value.tensor.quantization, "does not undo a QuantizeLinear")
    stated, own = importer.quantization(node, importer.trace[node.inputs[0]].dtype), value.tensor
    stated = _without_zero_point(stated) if own.dtype == INT16 else stated
    require(
        (stated.scales.tolist(), stated.zero_points.tolist()) == ([own.scale], [own.zero_point]),
        "does not undo a QuantizeLinear",
    )
    output = Tensor(f"{node.outputs[0]}/dequantize", own.shape, FLOAT32)
    return replace(value, tensor=importer.add("DEQUANTIZE", [own], output))
