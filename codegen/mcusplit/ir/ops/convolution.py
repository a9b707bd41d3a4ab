"""Convolution in all its forms. Depthwise is a group per channel; dense is a 1x1 filter."""

from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Layer, Tensor
from mcusplit.ir.ops.base import (
    Operation,
    constant,
    integers,
    operands,
    option,
    optional_input,
    require,
    require_shape,
)
from mcusplit.ir.ops.finish import Finish, finish_for
from mcusplit.ir.ops.matmul import dense_as_matmul
from mcusplit.ir.ops.window import Axis, Window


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

    def with_padding(
        self, source: Tensor, top: int, left: int, height: int, width: int
    ) -> "Convolution":
        """Reads a smaller image that lies this far inside the present input, the rest being zero."""
        rows, columns = self.window.rows, self.window.columns
        window = Window(
            self.window.batches,
            replace(rows, input_size=height, padding=rows.padding + top * rows.spacing),
            replace(columns, input_size=width, padding=columns.padding + left * columns.spacing),
        )
        return replace(self, sources=(source,), window=window)

    def turned(self) -> "Convolution":
        return replace(self, window=self.window.turned(), weights=self.weights.swapaxes(1, 2))

    def run(self, *values: Array) -> list[Array]:
        return [self.finish.apply(self.sums(values[0], in_order=self.output.dtype == FLOAT32))]

    def estimate(self, *values: Array) -> list[Array]:
        return [self.finish.apply(self.sums(values[0]))]

    def sums(self, values: Array, *, in_order: bool = False) -> Array:
        """[pixel, output channel], before the bias."""
        # float64 holds the integer sums exactly, and multiplies far faster than int64.
        dtype = FLOAT32 if self.output.dtype == FLOAT32 else np.dtype(np.float64)
        image = values.astype(dtype) - self.sources[0].zero_point
        image = image.reshape(*self.window.input_shape(self.groups), -1)
        weights = self.weights.astype(dtype).reshape(self.groups, -1, *self.weights.shape[1:])
        sums = np.zeros((*self.window.output_shape(self.groups), weights.shape[1]), dtype)
        for y, x, fed, read in self.window.tap_regions():
            if in_order:  # One product at a time, so that the sums round as the kernels' do.
                for channel in range(weights.shape[-1]):
                    sums[fed] += image[read][..., channel, None] * weights[:, :, y, x, channel]
            elif self.groups == 1:
                sums[fed][..., 0, :] += image[read][..., 0, :] @ weights[0, :, y, x].T
            else:
                sums[fed] += np.einsum("nhwgi,goi->nhwgo", image[read], weights[:, :, y, x])
        return sums.reshape(-1, self.output_channels)


def _is_symmetric(weights: Tensor) -> bool:
    return not (weights.quantization and weights.quantization.zero_points.any())


def _filter(weights: Tensor, rank: int) -> Array:
    require(len(weights.shape) == rank, f"needs {rank}-D weights, not {weights.shape}")
    require(_is_symmetric(weights), "has weights whose zero point is not 0")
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


def transpose_conv(layer: Layer) -> Convolution:
    sizes, weights, source, output = operands(layer, 3, optional=1)
    values = _filter(weights, 4)
    channels, height, width, depth = weights.shape
    require_shape(output, integers(sizes, "output sizes", 4))
    forward = Window.of(layer, output, height, width)
    require_shape(source, forward.output_shape(depth))
    require_shape(output, forward.input_shape(channels))
    window = Window(forward.batches, forward.rows.transposed(), forward.columns.transposed())
    finish = finish_for(layer, source, weights, optional_input(layer, 3), 0)
    return Convolution((source,), (output,), window, values[:, ::-1, ::-1], 1, finish)


def fully_connected(layer: Layer) -> Operation:
    source, weights, output = operands(layer, 2, optional=1)
    require(len(weights.shape) == 2, f"needs 2-D weights, not {weights.shape}")
    require(option(layer, "weights_format", 0) == 0, "has shuffled weights")
    units, depth = weights.shape
    count, rest = divmod(source.elements, depth)
    require(not rest, f"has weights {weights.shape} that do not suit its input {source.shape}")
    if output.elements != count * units or output.shape[-1:] != (units,):
        keeps_axes = option(layer, "keep_num_dims", False) and source.shape[-1:] == (depth,)
        require_shape(output, (*source.shape[:-1], units) if keeps_axes else (count, units))
    finish = finish_for(layer, source, weights, optional_input(layer, 2), 0)
    if weights.data is None or not _is_symmetric(weights):
        return dense_as_matmul(source, weights, output, finish)
    # Vectors go two to a row where they can, as tuned kernels share each weight between two.
    width = 2 - count % 2
    window = Window(1, Axis(count // width, count // width), Axis(width, width))
    return Convolution((source,), (output,), window, weights.data[:, None, None, :], 1, finish)
