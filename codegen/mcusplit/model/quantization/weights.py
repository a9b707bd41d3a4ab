"""Quantises constants: weights, biases and the operands of elementwise layers."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import INT8, INT32, Array, Quantization, Tensor
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.fixedpoint import round_half_away
from mcusplit.model.quantization.scales import SMALLEST_SCALE
from mcusplit.model.simplify.weights import to_steps

# Leaves room in 32 bits for the sum, also where a tuned kernel doubles it.
LARGEST_BIAS = 2**28


def stored(tensor: Tensor, quantization: Quantization) -> Tensor:
    """The int8 counterpart of an activation, a state or a constant."""

    def convert(values: Array | None) -> Array | None:
        return None if values is None else to_steps(values, quantization, INT8)

    return replace(
        tensor,
        dtype=INT8,
        quantization=quantization,
        data=convert(tensor.data),
        initial=convert(tensor.initial),
        trained=None,
        index_bits=0,
    )


def symmetric(weights: Tensor, axis: int | None, bias: Array, input_scale: float) -> Tensor:
    """With a scale for each index of the axis, or one in all."""
    assert weights.data is not None
    trained = weights.trained
    if (
        trained
        and not trained.zero_points.any()
        and (trained.scales.size == 1 or trained.axis == axis)
    ):
        return stored(weights, replace(trained, axis=axis or 0))
    others = tuple(each for each in range(weights.data.ndim) if each != axis)
    scales = np.atleast_1d(np.abs(weights.data).max(others) / 127)
    needed = np.abs(bias) / input_scale / LARGEST_BIAS
    scales = np.maximum(
        np.maximum(scales, needed.max() if axis is None else needed), SMALLEST_SCALE
    )
    return stored(
        weights, Quantization(scales.astype(np.float32), np.zeros(scales.size, np.int64), axis or 0)
    )


def integer_bias(name: str, bias: Array, weights: Tensor, input_scale: float) -> Tensor:
    assert weights.quantization is not None
    scales = weights.quantization.scales * np.float32(input_scale)
    steps = np.clip(round_half_away(bias / scales.astype(np.float64)), -(2**31) + 1, 2**31 - 1)
    quantization = Quantization(scales, np.zeros(scales.size, np.int64))
    return Tensor(name, bias.shape, INT32, quantization, steps.astype(INT32))


def rounding_drift(
    real: Convolution, rounded: Convolution, scales: Array, mean_input: Array
) -> Array:
    """What rounding the weights adds to each channel on average; the bias takes it back."""
    errors = rounded.weights * scales.reshape(-1, 1, 1, 1) - real.weights
    return np.asarray(replace(real, weights=errors.astype(np.float32)).sums(mean_input).mean(0))
