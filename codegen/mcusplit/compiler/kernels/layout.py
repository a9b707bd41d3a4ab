"""Helps to lay out the streams of constants that tuned kernels read."""

from typing import TypeGuard

import numpy as np

from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution


def words(values: Array, dtype: str) -> Array:
    """The values as little-endian words, with the first axis kept."""
    return np.ascontiguousarray(values.reshape(len(values), -1), dtype).view("<u4")


def padded(values: Array, multiple: int, axis: int = -1) -> Array:
    """With zeros at the end of the axis, up to a multiple of this length."""
    borders = [(0, 0)] * values.ndim
    borders[axis] = (0, -values.shape[axis] % multiple)
    return np.pad(values, borders)


def tile_starts(count: int, size: int) -> Array:
    """The last tile overlaps the one before it, so that all are whole."""
    return np.asarray(np.minimum(np.arange(0, count, size), count - size))


def filters_of(conv: Convolution) -> Array:
    """[output channel, place in the window]"""
    return conv.weights.reshape(conv.output_channels, conv.weights[0].size).astype(np.int64)


def is_int8_convolution(operation: Operation) -> TypeGuard[Convolution]:
    return isinstance(operation, Convolution) and operation.output.dtype == INT8


def is_depthwise(conv: Convolution) -> bool:
    return conv.groups == conv.input_channels > 1


def has_one_filter_per_channel(conv: Convolution) -> bool:
    return conv.groups == conv.input_channels == conv.output_channels


def sum_bounds(weights: Array) -> tuple[Array, Array]:
    """The least and the most that int8 inputs times the last axis can add up to."""
    positive, negative = np.maximum(weights, 0).sum(-1), np.minimum(weights, 0).sum(-1)
    return 127 * negative - 128 * positive, 127 * positive - 128 * negative


def raw_biases(conv: Convolution) -> Array:
    """For sums over the inputs as they are stored, with their zero point still in them."""
    return np.asarray(conv.finish.bias - conv.sources[0].zero_point * filters_of(conv).sum(1))
