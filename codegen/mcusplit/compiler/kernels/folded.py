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

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.structs import Bounds, plain_number
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.finish import Finish

# With these bounds, neither t nor the sum with `offset` can overflow.
MAX_TOTAL = 2**30 - 1
MAX_TOTAL_IN_C = 2**29 - 1
MAX_RIGHT_SHIFT = 22


@dataclass(frozen=True, eq=False)
class FoldedFinish:
    constants: Array
    """[channel, (bias, multiplier, offset, shift)]"""
    is_signed: bool
    """Whether results below the zero point survive the activation."""


@dataclass(frozen=True, eq=False)
class Sums:
    """For each channel, the bias and the extremes of the sum that it is added to."""

    bias: Array
    least: Array
    most: Array

    @staticmethod
    def of(conv: Convolution) -> "Sums":
        return Sums(layout.raw_biases(conv), *layout.sum_bounds(layout.filters_of(conv)))


def fold_finish(finish: Finish, sums: Sums, max_total: int = MAX_TOTAL) -> FoldedFinish | None:
    """None where the folded form cannot be shown to equal the reference for every input."""
    assert finish.scaling is not None
    multiplier = np.broadcast_to(finish.scaling.multiplier, sums.bias.shape)
    shift = np.broadcast_to(-finish.scaling.shift, sums.bias.shape)
    offset = (2 * finish.zero_point + 1) << np.maximum(shift - 1, 0)
    constants = np.stack([2 * sums.bias, multiplier, offset, shift], 1)
    largest_total = np.maximum(-(sums.bias + sums.least), sums.bias + sums.most)
    is_exact = (shift >= 1) & (shift <= MAX_RIGHT_SHIFT) & (largest_total <= max_total)

    # Training leaves dead channels with minute scales. The output rises with the sum, so if it is
    # the same at both extremes, it is a constant.
    least, most = finish.apply(np.stack([sums.least, sums.most]) + sums.bias - finish.bias)
    is_constant = ~is_exact & (least == most) & (shift >= 0) & (largest_total < 2**31)
    constants[is_constant] = [0, 0, 0, 1]
    constants[is_constant, 2] = 2 * least[is_constant] + 1
    if not (is_exact | is_constant).all():
        return None
    return FoldedFinish(constants, finish.clamp.low < finish.zero_point)


def step_sums(finish: FoldedFinish, sums: Sums, clamp: Clamp) -> Array:
    """[channel, level]: the least sum that reaches each output above the lowest, within one of the
    sums that there can be."""
    levels = np.arange(int(clamp.low) + 1, int(clamp.high) + 1)
    doubled_bias, multiplier, offset, shift = finish.constants.T[..., None]
    products = (levels << shift) - offset
    wanted = (products + (products < 0) * (multiplier > 0) << 31) - 2**30
    least, most = sums.least[:, None], sums.most[:, None]
    steps = -(-wanted // np.maximum(multiplier, 1)) - doubled_bias // 2
    constant_steps = np.where(wanted < 0, least, most + 1)
    return np.asarray(np.where(multiplier > 0, steps, constant_steps).clip(least, most + 1))


@dataclass(frozen=True)
class FoldedScaling:
    multiplier: int = plain_number()
    offset: int = plain_number()
    shift: int = plain_number()


@dataclass(frozen=True)
class Folded:
    """mcs_folded_t"""

    per_channel: bool
    scaling: FoldedScaling | None
    is_signed: bool
    clamp: Bounds

    def work(self, outputs: float) -> Terms:
        return {
            "outputs": 0,
            "outputs_signed" if self.is_signed else "outputs": outputs,
            "scalings": outputs if self.per_channel else 0,
        }


def fold_for_c(finish: Finish, sums: Sums) -> tuple[Folded, Array] | None:
    """With its constants, as [channel, word]."""
    folded = fold_finish(finish, sums, MAX_TOTAL_IN_C)
    if folded is None or (sums.most - sums.least).max() > MAX_TOTAL_IN_C:
        return None
    doubled_bias, multiplier, offset, shift = folded.constants.T
    # A negative total may be taken to give the lowest output, so a constant channel must have none.
    bias = np.where(multiplier == 0, -sums.least, doubled_bias // 2)
    # The product keeps one more bit, which this offset rounds away.
    constants = np.stack([bias, multiplier, 2 * offset + 1, shift + 1], 1)
    per_channel = bool((constants[:, 1:] != constants[0, 1:]).any())
    shared = None if per_channel else FoldedScaling(*constants[0, 1:].tolist())
    description = Folded(per_channel, shared, folded.is_signed, Bounds.of(finish.clamp))
    return description, constants if per_channel else constants[:, :1]
