"""Operators that normalise along the last axis: softmax, its logarithm, and the L2 norm."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, Array, Layer, Tensor
from mcusplit.ir.ops import fixedpoint as fx
from mcusplit.ir.ops import transcendental as tr
from mcusplit.ir.ops.base import (
    ARITHMETIC_TYPES,
    Clamp,
    Operation,
    centred,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
    scaling_for,
)

DISTANCE_FRACTION_BITS = 26
SUM_INTEGER_BITS = 12
L2_EPSILON = np.float32(1e-6)
_exp = tr.as_single(np.exp)


def _distances(values: Array) -> Array:
    """How far each value is below the largest of its row."""
    return np.asarray(values.max(-1, keepdims=True).astype(np.int64) - values)


def _sum_in_order(values: Array) -> Array:
    return values.cumsum(-1)[..., -1:]


@dataclass(frozen=True, eq=False)
class Normalization(Operation):
    function: str
    beta: float


@dataclass(frozen=True, eq=False)
class RealNormalization(Normalization):
    def run(self, *values: Array) -> list[Array]:
        if self.function == "L2_NORMALIZATION":
            return [
                values[0] / np.maximum(np.sqrt(_sum_in_order(np.square(values[0]))), L2_EPSILON)
            ]
        below = values[0] - values[0].max(-1, keepdims=True)
        terms = _exp(below * np.float32(self.beta))
        total = _sum_in_order(terms)
        return [
            terms / total if self.function == "SOFTMAX" else below - tr.as_single(np.log)(total)
        ]


@dataclass(frozen=True, eq=False)
class Softmax8(Normalization):
    exponentials: Array
    """e^-d in Q0.31, for each distance d."""

    def sums(self, values: Array) -> Array:
        shares = fx.shift_right_rounded(self.exponentials[_distances(values)], SUM_INTEGER_BITS)
        return np.asarray(np.minimum(shares.sum(-1, keepdims=True), fx.INT32_MAX))

    def run(self, *values: Array) -> list[Array]:
        inverse, top_bit = tr.reciprocal(self.sums(values[0]))
        shares = fx.multiply_q31(inverse, self.exponentials[_distances(values[0])])
        steps = fx.shift_right_rounded(
            shares, top_bit + SUM_INTEGER_BITS - 8 * self.output.dtype.itemsize
        )
        return [Clamp.of(self.output).apply(steps + self.output.zero_point)]


@dataclass(frozen=True, eq=False)
class LogSoftmax8(Softmax8):
    scaling: fx.Scaling
    """From a distance to Q5.26."""
    reach: int
    """Beyond this distance, the output is the lowest."""

    def run(self, *values: Array) -> list[Array]:
        distances = _distances(values[0])
        logs = self.scaling.apply(-np.minimum(distances, self.reach)) - tr.logarithm(
            self.sums(values[0])
        )
        steps = fx.shift_right_rounded(logs, DISTANCE_FRACTION_BITS - 4) + 127
        return [np.where(distances <= self.reach, np.maximum(steps, -128), -128)]


@dataclass(frozen=True, eq=False)
class Softmax16(Normalization):
    scaling: fx.Scaling
    exponentials: Array
    reciprocals: Array

    def run(self, *values: Array) -> list[Array]:
        terms = tr.interpolate(
            self.exponentials, self.scaling.apply(-_distances(values[0])) + 32767
        )
        sums = terms.sum(-1, keepdims=True)
        top_bit = fx.bit_length(sums) - 1
        fraction = ((sums << (30 - top_bit)) + (1 << 13)) >> 14
        inverse = tr.interpolate(self.reciprocals, fraction - 3 * 32768)
        return [np.minimum(fx.shift_right_rounded(terms * inverse, top_bit), 32767)]


@dataclass(frozen=True, eq=False)
class L2Normalization8(Normalization):
    def run(self, *values: Array) -> list[Array]:
        steps = centred(values[0], self.sources[0])
        root = tr.inverse_root(np.square(steps).sum(-1, keepdims=True))
        return [np.clip(fx.Scaling(root.multiplier, root.shift + 7).apply(steps), -128, 127)]


def normalization(layer: Layer) -> Operation:
    source, output = operands(layer, 1)
    function = layer.operator
    require(source.shape, "has no axis to work along")
    require_shape(output, source.shape)
    require(not option(layer, "fused_activation_function", 0), "has a fused activation")
    beta = option(layer, "beta") if function == "SOFTMAX" else 1.0
    require(0 < beta < np.inf, "has a beta that is not a positive number")
    widens = (function, source.dtype, output.dtype) == ("SOFTMAX", INT8, INT16)
    dtype = require_arithmetic(
        [source] if widens else [source, output],
        ARITHMETIC_TYPES if function == "SOFTMAX" else (INT8, FLOAT32),
    )
    common = ((source,), (output,), function, beta)
    if dtype == FLOAT32:
        return RealNormalization(*common)
    require(source.shape[-1] < 1 << 15, "works along more than 32,767 values")
    if function == "L2_NORMALIZATION":
        _require_output(output, 128, 0)
        return L2Normalization8(*common)
    if dtype == INT16:
        _require_output(output, 32768, 0)
        return Softmax16(
            *common,
            scaling_for(source.scale * beta / (10 / 65535), largest_shift=15),
            tr.interpolation_table(_exp, 10, 32767),
            tr.interpolation_table(lambda x: 1 / (1 + x), 1, -32768),
        )

    factor = beta * source.scale * 2**DISTANCE_FRACTION_BITS
    require(factor > 1, "has a beta or input scale that is too small")
    scaling = fx.Scaling.of(min(factor, fx.INT32_MAX))
    reach = (31 << DISTANCE_FRACTION_BITS) >> int(scaling.shift)
    distances = np.arange(256)
    exponentials = np.where(
        distances <= reach, tr.exp_of_negative(scaling.apply(-np.minimum(distances, reach))), 0
    )
    if function == "LOG_SOFTMAX":
        _require_output(output, 16, 127)
        return LogSoftmax8(*common, exponentials, scaling, min(reach, 255))
    _require_output(output, *((65536, -32768) if widens else (256, -128)))
    return Softmax8(*common, exponentials)


def _require_output(output: Tensor, steps_per_unit: int, zero_point: int) -> None:
    require(
        abs(output.scale * steps_per_unit - 1) < 1e-3 and output.zero_point == zero_point,
        f"needs an output with scale 1/{steps_per_unit} and zero point {zero_point}",
    )
