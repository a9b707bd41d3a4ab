"""Folds a layer's bias, both roundings and zero points into four words for each channel.

The DSP routines compute, for the sum s of weights times raw inputs:

    t = bias + 2 * s
    y = saturate((round(t * multiplier / 2^32) + offset - (signed and t < 0)) >> shift)

The multiply is then the reference's Q31 multiply, and the rest its rounding shift with the zero
point added. The reference rounds negative halves down; its test is on the product, ours on t,
which differs only where the product is 0 and the result is 0 either way. mcs_folded.h computes
the same in C.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.graph import Array
from mcusplit.native import layout
from mcusplit.ops.convolution import Convolution

# With these bounds, neither t nor the sum with `offset` can overflow.
MAX_TOTAL = 2**30 - 1
MAX_RIGHT_SHIFT = 22


@dataclass(frozen=True, eq=False)
class FoldedFinish:
    constants: Array
    """[channel, (bias, multiplier, offset, shift)]"""
    is_signed: bool
    """Whether results below the zero point survive the activation."""


def fold_finish(conv: Convolution, max_total: int = MAX_TOTAL) -> FoldedFinish | None:
    """None where the folded form cannot be shown to equal the reference for every input."""
    finish, channels = conv.finish, conv.output_channels
    assert finish.scaling is not None
    least_sum, most_sum = layout.sum_bounds(layout.filters_of(conv))
    bias = layout.raw_biases(conv)
    multiplier = np.broadcast_to(finish.scaling.multiplier, channels)
    shift = np.broadcast_to(-finish.scaling.shift, channels)
    offset = (2 * finish.zero_point + 1) << np.maximum(shift - 1, 0)
    constants = np.stack([2 * bias, multiplier, offset, shift], 1)
    largest_total = np.maximum(-(bias + least_sum), bias + most_sum)
    is_exact = (shift >= 1) & (shift <= MAX_RIGHT_SHIFT) & (largest_total <= max_total)

    # Training leaves dead channels with minute scales. The output rises with the sum, so if it is
    # the same at both extremes, it is a constant.
    least, most = finish.apply(np.stack([least_sum, most_sum]) + bias - finish.bias)
    is_constant = ~is_exact & (least == most) & (shift >= 0) & (largest_total < 2**31)
    constants[is_constant] = [0, 0, 0, 1]
    constants[is_constant, 2] = 2 * least[is_constant] + 1
    if not (is_exact | is_constant).all():
        return None
    return FoldedFinish(constants, finish.clamp.low < finish.zero_point)
