"""Elementwise operators on two tensors, with broadcasting."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, Array, Layer, Tensor
from mcusplit.ir.ops import fixedpoint as fx
from mcusplit.ir.ops.base import (
    ARITHMETIC_TYPES,
    Clamp,
    Domain,
    Operation,
    broadcast_shape,
    centred,
    operands,
    require_arithmetic,
    require_shape,
    scaling_for,
)
from mcusplit.ir.ops.fixedpoint import Scaling
from mcusplit.ir.ops.movement import require_same_scale
from mcusplit.ir.ops.pairwise import PLAIN_INTEGERS, pairwise
from mcusplit.ir.ops.transcendental import reciprocal

_REAL_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": lambda left, right: left + right,
    "DIV": lambda left, right: left / right,
    "MAXIMUM": lambda left, right: np.where(left > right, left, right),
    "MINIMUM": lambda left, right: np.where(left < right, left, right),
    "MUL": lambda left, right: left * right,
    "PRELU": lambda left, right: np.where(left >= 0, left, left * right),
    "SQUARED_DIFFERENCE": lambda left, right: np.square(left - right),
    "SUB": lambda left, right: left - right,
}


def _unused() -> Scaling:
    return Scaling.of(0)


@dataclass(frozen=True, eq=False)
class Binary(Operation):
    function: str
    clamp: Clamp
    result: Scaling = field(default_factory=_unused)
    headroom_bits: int = 0
    left: Scaling = field(default_factory=_unused)
    right: Scaling = field(default_factory=_unused)
    """To be added or subtracted, operands are raised by the headroom and scaled to one unit."""

    @property
    def domain(self) -> Domain | None:
        divisor = self.sources[1]
        return Domain(divisor, excluded=divisor.zero_point) if self.function == "DIV" else None

    @property
    def overflows_tflm(self) -> bool:
        """For some small quotients TFLM would shift by over 31 bits, and return rubbish for 0."""
        return self.function == "DIV" and self.output.dtype == INT8 and bool(self.result.shift < 7)

    def run(self, *values: Array) -> list[Array]:
        if self.function in ("MAXIMUM", "MINIMUM"):
            return [_REAL_FUNCTIONS[self.function](*values)]
        if self.output.dtype == FLOAT32:
            return [self.clamp.apply(_REAL_FUNCTIONS[self.function](*values))]
        steps = self._integer_result(*map(centred, values, self.sources))
        return [self.clamp.apply(fx.wrap_int32(steps + self.output.zero_point))]

    def _integer_result(self, left: Array, right: Array) -> Array:
        if self.function == "MUL":
            return self.result.apply(left * right)
        if self.function == "PRELU":
            return np.where(left >= 0, self.left.apply(left), self.result.apply(left * right))
        if self.function == "DIV":
            left, right = left * np.sign(right), np.abs(right)
            inverse, top_bit = reciprocal(right)
            spare_bits = 31 - fx.bit_length(np.where(left < 0, -left - 1, left))
            quotient = fx.multiply_q31(
                fx.multiply_q31(left << spare_bits, inverse), self.result.multiplier
            )
            return fx.shift_right_rounded(
                quotient, np.minimum(top_bit + spare_bits - self.result.shift, 40)
            )
        left = self.left.apply(left << self.headroom_bits)
        right = self.right.apply(right << self.headroom_bits)
        return self.result.apply(_REAL_FUNCTIONS[self.function](left, right))


def binary(layer: Layer) -> Operation:
    left, right, output = operands(layer, 2)
    function = layer.operator
    is_plain = left.dtype in PLAIN_INTEGERS and not left.quantization
    if is_plain and function not in ("PRELU", "SQUARED_DIFFERENCE"):
        return pairwise(layer)
    require_shape(output, broadcast_shape(left.shape, right.shape))
    if function == "PRELU" and left.dtype == INT16:
        dtype = require_arithmetic([left, output])
        require_arithmetic([right], [INT8])
    else:
        dtype = require_arithmetic(
            [left, right, output], (INT8, FLOAT32) if function == "DIV" else ARITHMETIC_TYPES
        )
    common = ((left, right), (output,), function, Clamp.fused(layer, output))
    if function in ("MAXIMUM", "MINIMUM"):  # TFLM compares the stored values as they are.
        require_same_scale([left, right, output])
    if dtype == FLOAT32 or function in ("MAXIMUM", "MINIMUM"):
        return Binary(*common)
    if function in ("MUL", "PRELU"):
        positive = scaling_for(left.scale / output.scale) if function == "PRELU" else _unused()
        return Binary(*common, scaling_for(left.scale * right.scale / output.scale), left=positive)
    if function == "DIV":
        return Binary(
            *common, scaling_for(left.scale / (right.scale * output.scale), largest_shift=23)
        )
    return Binary(*common, *_common_unit(function, left, right, output))


def _common_unit(
    function: str, left: Tensor, right: Tensor, output: Tensor
) -> tuple[Scaling, int, Scaling, Scaling]:
    unit = 2 * max(left.scale, right.scale)
    if function == "SQUARED_DIFFERENCE":
        headroom_bits = 7 if output.dtype == INT8 else 0
        result = scaling_for(unit**2 / (output.scale * 4**headroom_bits))
    else:
        headroom_bits = 20 if output.dtype == INT8 else 15
        result = scaling_for(unit / (output.scale * 2**headroom_bits), largest_shift=0)
    return result, headroom_bits, Scaling.of(left.scale / unit), Scaling.of(right.scale / unit)
