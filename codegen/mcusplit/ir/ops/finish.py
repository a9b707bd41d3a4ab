"""The last step of every layer that sums products: bias, scaling and clamp."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, INT64, Array, DType, Layer, Tensor
from mcusplit.ir.ops.base import (
    Clamp,
    constant,
    option,
    require,
    require_arithmetic,
    require_type,
    scaling_for,
)
from mcusplit.ir.ops.fixedpoint import Scaling, wrap_int32

_TFLITE_INT32 = 2


@dataclass(frozen=True, eq=False)
class Finish:
    """Turns sums of products into outputs, channel by channel on the last axis."""

    bias: Array
    """int32, int64 or float32: also the type that the sums are kept in."""
    scaling: Scaling | None
    zero_point: int
    clamp: Clamp

    def apply(self, sums: Array) -> Array:
        if self.scaling is None:
            return self.clamp.apply(sums + self.bias)
        totals = sums.astype(np.int64) + self.bias
        if self.bias.dtype == INT64:
            return self.clamp.apply(wrap_int32(self.scaling.apply_wide(totals) + self.zero_point))
        return self.clamp.apply(wrap_int32(self.scaling.apply(totals) + self.zero_point))


def largest_shift_for(sum_type: DType) -> int:
    return 7 if sum_type == INT64 else 30


def finish_for(
    layer: Layer,
    source: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    channel_axis: int,
) -> Finish:
    output, channels = layer.outputs[0], weights.shape[channel_axis]
    dtype = require_arithmetic([source, output])
    require_type([weights], [FLOAT32 if dtype == FLOAT32 else INT8])
    sum_types = {FLOAT32: [FLOAT32], INT8: [INT32], INT16: [INT64, INT32]}[dtype]
    if bias is None:
        narrow = option(layer, "quantized_bias_type", 0) == _TFLITE_INT32
        offsets = np.zeros(channels, sum_types[-1 if narrow else 0])
    else:
        require_type([bias], sum_types)
        offsets = constant(bias, "biases").reshape(-1)
        require(offsets.size == channels, f"has {offsets.size} biases for {channels} channels")
    clamp = Clamp.fused(layer, output)
    if dtype == FLOAT32:
        return Finish(offsets, None, 0, clamp)

    quantization = weights.quantization
    require(quantization, "has integer weights with no scale")
    assert quantization is not None
    require(
        quantization.scales.size == 1 or quantization.axis == channel_axis,
        "has weight scales along another axis than its output channels",
    )
    # In double precision: a float32 product changes about one output in 100,000.
    products = quantization.scales.astype(np.float64) * source.scale
    scaling = scaling_for(products / output.scale, largest_shift_for(offsets.dtype))
    return Finish(offsets, scaling, output.zero_point, clamp)
