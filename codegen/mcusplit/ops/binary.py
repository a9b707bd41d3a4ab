"""Elementwise operators on two tensors, with broadcasting."""

from dataclasses import dataclass

import numpy as np

from mcusplit.graph import FLOAT32, INT8, Array, Layer, Tensor
from mcusplit.ops.base import (
    Clamp,
    Operation,
    Unsupported,
    operands,
    require,
    require_arithmetic,
    require_shape,
)
from mcusplit.ops.fixedpoint import Scaling


@dataclass(frozen=True, eq=False)
class Rescaling:
    """Integer operands are raised by `headroom_bits`, scaled to a common unit, then combined."""

    headroom_bits: int
    left: Scaling
    right: Scaling
    result: Scaling


@dataclass(frozen=True, eq=False)
class Binary(Operation):
    function: str
    rescaling: Rescaling | None
    clamp: Clamp

    def run(self, *values: Array) -> list[Array]:
        if self.rescaling is None:
            return [self.clamp.apply(values[0] + values[1])]
        left, right = (
            scaling.apply(
                (value.astype(np.int64) - source.zero_point) << self.rescaling.headroom_bits
            )
            for value, source, scaling in zip(
                values, self.sources, (self.rescaling.left, self.rescaling.right), strict=True
            )
        )
        return [
            self.clamp.apply(self.rescaling.result.apply(left + right) + self.output.zero_point)
        ]


def broadcast_operands(layer: Layer) -> tuple[Tensor, Tensor, Tensor]:
    left, right, output = operands(layer, 2)
    try:
        require_shape(output, np.broadcast_shapes(left.shape, right.shape))
    except ValueError:
        raise Unsupported(f"cannot broadcast {left.shape} with {right.shape}") from None
    return left, right, output


def add(layer: Layer) -> Binary:
    left, right, output = broadcast_operands(layer)
    dtype = require_arithmetic([left, right, output])
    rescaling = None
    if dtype != FLOAT32:
        headroom_bits = 20 if dtype == INT8 else 15
        unit = 2 * max(left.scale, right.scale)
        result = Scaling.of(unit / (output.scale * 2**headroom_bits))
        require(result.shift <= 0, "has an output scale that is far too small for its inputs")
        rescaling = Rescaling(
            headroom_bits, Scaling.of(left.scale / unit), Scaling.of(right.scale / unit), result
        )
    return Binary((left, right), (output,), "ADD", rescaling, Clamp.fused(layer, output))
