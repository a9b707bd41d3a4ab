"""Folds a layer's bias, both roundings and zero points into four words for each channel.

The routines compute, for the sum s of weights times raw inputs:

    t = bias + 2 * s
    y = saturate((round(t * multiplier / 2^32) + offset - (signed and t < 0)) >> shift)

The multiply is then the reference's Q31 multiply, and the rest its rounding shift with the zero
point added. The reference rounds negative halves down; its test is on the product, ours on t,
which differs only where the product is 0 and the result is 0 either way.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.graph import Array
from mcusplit.ops.convolution import Convolution

# With these bounds, neither t nor the sum with `offset` can overflow.
MAX_TOTAL = 2**30 - 1
MAX_RIGHT_SHIFT = 22


@dataclass(frozen=True, eq=False)
class DspFinish:
    constants: Array
    """[channel, (bias, multiplier, offset, shift)]"""
    is_signed: bool
    """Whether results below the zero point survive the activation."""


def fold_finish(conv: Convolution) -> DspFinish | None:
    """None where the folded form cannot be shown to equal the reference for every input."""
    finish, channels = conv.finish, conv.output_channels
    assert finish.scaling is not None
    weights = conv.weights.reshape(channels, -1).astype(np.int64)
    positive, negative = np.maximum(weights, 0).sum(1), np.minimum(weights, 0).sum(1)
    least_sum, most_sum = 127 * negative - 128 * positive, 127 * positive - 128 * negative
    zero_point_sum = conv.sources[0].zero_point * weights.sum(1)
    bias = finish.bias - zero_point_sum
    multiplier = np.broadcast_to(finish.scaling.multiplier, channels)
    shift = np.broadcast_to(-finish.scaling.shift, channels)
    offset = (2 * finish.zero_point + 1) << np.maximum(shift - 1, 0)
    constants = np.stack([2 * bias, multiplier, offset, shift], 1)
    largest_total = np.maximum(-(bias + least_sum), bias + most_sum)
    is_exact = (shift >= 1) & (shift <= MAX_RIGHT_SHIFT) & (largest_total <= MAX_TOTAL)

    # Training leaves dead channels with minute scales. The output rises with the sum, so if it is
    # the same at both extremes, it is a constant.
    least, most = finish.apply(np.stack([least_sum, most_sum]) - zero_point_sum)
    is_constant = ~is_exact & (least == most) & (shift >= 0) & (largest_total < 2**31)
    constants[is_constant] = [0, 0, 0, 1]
    constants[is_constant, 2] = 2 * least[is_constant] + 1
    if not (is_exact | is_constant).all():
        return None
    return DspFinish(constants, finish.clamp.low < finish.zero_point)
