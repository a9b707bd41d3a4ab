"""Convolution in all its forms. Depthwise is a group per channel; dense is a 1x1 filter."""

from dataclasses import dataclass

import numpy as np

from mcusplit.graph import FLOAT32, INT8, INT16, INT32, INT64, Array, Layer, Tensor
from mcusplit.ops.base import (
    Clamp,
    Operation,
    constant,
    operands,
    option,
    optional_input,
    require,
    require_arithmetic,
    require_shape,
    require_type,
)
from mcusplit.ops.fixedpoint import Scaling, wrap_int32
from mcusplit.ops.window import Axis, Window

_TFLITE_INT32 = 2
MAX_SHIFT = 30
MAX_WIDE_SHIFT = 7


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


@dataclass(frozen=True, eq=False)
class Convolution(Operation):
    window: Window
    weights: Array
    """[output channel, row tap, column tap, input channel within the group]"""
    groups: int
    finish: Finish

    @property
    def input_channels(self) -> int:
        return int(self.weights.shape[3]) * self.groups

    @property
    def output_channels(self) -> int:
        return int(self.weights.shape[0])

    @property
    def macs(self) -> int:
        return self.output.elements * int(self.weights[0].size)

    def run(self, *values: Array) -> list[Array]:
        # float64 holds these integer sums exactly, and multiplies far faster than int64.
        image = values[0].astype(np.float64) - self.sources[0].zero_point
        image = image.reshape(*self.window.input_shape(self.groups), -1)
        weights = self.weights.astype(np.float64).reshape(self.groups, -1, *self.weights.shape[1:])
        sums = np.zeros((*self.window.output_shape(self.groups), weights.shape[1]))
        for y, x, fed, read in self.window.tap_regions():
            if self.groups == 1:
                sums[fed][..., 0, :] += image[read][..., 0, :] @ weights[0, :, y, x].T
            else:
                sums[fed] += np.einsum("nhwgi,goi->nhwgo", image[read], weights[:, :, y, x])
        return [self.finish.apply(sums.reshape(-1, self.output_channels))]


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
    require(not quantization.zero_points.any(), "has weights whose zero point is not 0")
    require(
        quantization.scales.size == 1 or quantization.axis == channel_axis,
        "has weight scales along another axis than its output channels",
    )
    # In double precision: a float32 product changes about one output in 100,000.
    products = quantization.scales.astype(np.float64) * source.scale
    scaling = Scaling.of(products / output.scale)
    require(
        scaling.shift.max() <= (MAX_WIDE_SHIFT if offsets.dtype == INT64 else MAX_SHIFT),
        "has an output scale that is far too small for its input and weights",
    )
    return Finish(offsets, scaling, output.zero_point, clamp)


def _filter(weights: Tensor, rank: int) -> Array:
    require(len(weights.shape) == rank, f"needs {rank}-D weights, not {weights.shape}")
    return constant(weights, "weights")


def conv_2d(layer: Layer) -> Convolution:
    source, weights, output = operands(layer, 2, optional=1)
    values = _filter(weights, 4)
    channels, height, width, depth = weights.shape
    window = Window.of(layer, source, height, width)
    groups = source.shape[3] // depth
    require(
        groups * depth == source.shape[3] and channels % groups == 0,
        f"has weights {weights.shape} that do not suit its input {source.shape}",
    )
    require_shape(output, window.output_shape(channels))
    finish = finish_for(layer, source, weights, optional_input(layer, 2), 0)
    return Convolution((source,), (output,), window, values, groups, finish)


def depthwise_conv_2d(layer: Layer) -> Convolution:
    source, weights, output = operands(layer, 2, optional=1)
    values = _filter(weights, 4)
    _, height, width, channels = weights.shape
    window = Window.of(layer, source, height, width)
    groups = source.shape[3]
    require_shape(weights, (1, height, width, groups * option(layer, "depth_multiplier")))
    require_shape(output, window.output_shape(channels))
    finish = finish_for(layer, source, weights, optional_input(layer, 2), 3)
    return Convolution((source,), (output,), window, values.transpose(3, 1, 2, 0), groups, finish)


def fully_connected(layer: Layer) -> Convolution:
    source, weights, output = operands(layer, 2, optional=1)
    values = _filter(weights, 2)
    units, depth = weights.shape
    require(option(layer, "weights_format", 0) == 0, "has shuffled weights")
    count = source.elements // depth
    require(
        count * depth == source.elements
        and count * units == output.elements
        and output.shape[-1:] == (units,),
        f"has weights {weights.shape} that do not turn {source.shape} into {output.shape}",
    )
    finish = finish_for(layer, source, weights, optional_input(layer, 2), 0)
    # Vectors go two to a row where they can, as tuned kernels share each weight between two.
    width = 2 - count % 2
    window = Window(1, Axis(count // width, count // width), Axis(width, width))
    return Convolution((source,), (output,), window, values[:, None, None, :], 1, finish)
