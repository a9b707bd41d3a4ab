"""Quantises constants: weights, biases and the operands of elementwise layers."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import INT8, INT16, INT32, INT64, Array, DType, Quantization, Tensor
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.fixedpoint import round_half_away
from mcusplit.model.quantization.feedback import (
    Moments,
    filters_of,
    in_stored_order,
    round_with_feedback,
)
from mcusplit.model.quantization.formats import SMALLEST_SCALE, Format
from mcusplit.model.simplify.weights import to_steps

# Leaves room in 32 bits for the sum, also where a tuned kernel doubles it.
LARGEST_BIAS = 2**28
_BIASES = {INT8: (INT32, LARGEST_BIAS), INT16: (INT64, 2**40)}
"""By the input's type: the bias's type, and its largest value."""


def stored(tensor: Tensor, quantization: Quantization, dtype: DType = INT8) -> Tensor:
    """The integer counterpart of an activation, a state or a constant."""

    def convert(values: Array | None) -> Array | None:
        return None if values is None else to_steps(values, quantization, dtype)

    return replace(
        tensor,
        dtype=dtype,
        quantization=quantization,
        data=convert(tensor.data),
        initial=convert(tensor.initial),
        trained=None,
        index_bits=0,
    )


def in_format(tensor: Tensor, format: Format) -> Tensor:
    return stored(tensor, format.quantization, format.dtype)


def keeps_trained(weights: Tensor, axis: int | None) -> bool:
    trained = weights.trained
    return bool(
        trained
        and not trained.zero_points.any()
        and (trained.scales.size == 1 or trained.axis == axis)
    )


def symmetric(weights: Tensor, axis: int | None, bias: Array, source: Tensor) -> Tensor:
    """With a scale for each index of the axis, or one in all."""
    assert weights.data is not None
    if weights.trained and keeps_trained(weights, axis):
        return stored(weights, replace(weights.trained, axis=axis or 0))
    others = tuple(each for each in range(weights.data.ndim) if each != axis)
    scales = np.atleast_1d(np.abs(weights.data).max(others) / 127)
    needed = np.abs(bias) / source.scale / _BIASES[source.dtype][1]
    scales = np.maximum(
        np.maximum(scales, needed.max() if axis is None else needed), SMALLEST_SCALE
    )
    return stored(
        weights, Quantization(scales.astype(np.float32), np.zeros(scales.size, np.int64), axis or 0)
    )


def with_feedback(operator: str, real: Convolution, rounded: Tensor, moments: Moments) -> Tensor:
    """At the same scales."""
    assert rounded.quantization is not None
    scales = np.broadcast_to(rounded.quantization.scales, real.output_channels)
    steps = filters_of(real) / scales.reshape(real.groups, -1, 1)
    steps = round_with_feedback(steps, moments, lambda x: np.rint(x).clip(-127, 127))
    return replace(rounded, data=in_stored_order(operator, real, steps.astype(INT8)))


def integer_bias(name: str, bias: Array, weights: Tensor, source: Tensor) -> Tensor:
    assert weights.quantization is not None
    dtype, largest = _BIASES[source.dtype]
    scales = weights.quantization.scales * np.float32(source.scale)
    steps = round_half_away(bias / scales.astype(np.float64)).clip(1 - 8 * largest, 8 * largest - 1)
    quantization = Quantization(scales, np.zeros(scales.size, np.int64))
    return Tensor(name, bias.shape, dtype, quantization, steps.astype(dtype))


def rounding_drift(
    real: Convolution, rounded: Convolution, scales: Array, mean_input: Array
) -> Array:
    """What rounding the weights adds to each channel on average; the bias takes it back."""
    errors = rounded.weights * scales.reshape(-1, 1, 1, 1) - real.weights
    return np.asarray(replace(real, weights=errors.astype(np.float32)).sums(mean_input).mean(0))
