"""Softmax over the last axis."""

from dataclasses import dataclass

import numpy as np

from mcusplit.graph import INT8, Array, Layer
from mcusplit.ops import fixedpoint as fx
from mcusplit.ops.base import (
    Operation,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
)

DIFFERENCE_INTEGER_BITS = 5
SUM_INTEGER_BITS = 12


@dataclass(frozen=True, eq=False)
class Softmax(Operation):
    exponentials: Array
    """e^-d in Q0.31, for each distance d below the row's largest value."""

    def run(self, *values: Array) -> list[Array]:
        stored = values[0].astype(np.int64)
        terms = self.exponentials[stored.max(-1, keepdims=True) - stored]
        sums = fx.shift_right_rounded(terms, SUM_INTEGER_BITS).sum(-1, keepdims=True)
        inverse, top_bit = fx.reciprocal(np.minimum(sums, fx.INT32_MAX))
        bits = top_bit + SUM_INTEGER_BITS - 8
        return [
            np.minimum(fx.shift_right_rounded(fx.multiply_q31(inverse, terms), bits) - 128, 127)
        ]


def softmax(layer: Layer) -> Softmax:
    source, output = operands(layer, 1)
    require_arithmetic([source, output], [INT8])
    require(source.shape, "has no axis to work along")
    require_shape(output, source.shape)
    require(
        (output.scale, output.zero_point) == (1 / 256, -128),
        "needs an output with scale 1/256 and zero point -128",
    )
    fraction_bits = 31 - DIFFERENCE_INTEGER_BITS
    factor = option(layer, "beta") * source.scale * 2**fraction_bits
    require(factor > 1, "has a beta or input scale that is too small")
    scaling = fx.Scaling.of(min(factor, fx.INT32_MAX))
    reach = ((2**DIFFERENCE_INTEGER_BITS - 1) << fraction_bits) >> int(scaling.shift)
    distances = np.arange(256)
    exponentials = fx.exp_of_negative(scaling.apply(-np.minimum(distances, reach)))
    return Softmax((source,), (output,), np.where(distances <= reach, exponentials, 0))
