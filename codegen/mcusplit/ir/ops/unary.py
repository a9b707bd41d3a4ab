"""Elementwise operators on one tensor, and conversions between types.

On a device, any of these with 8-bit input and integer output is a table of what `run` gives.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import (
    BOOL,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT32,
    Array,
    Layer,
    Tensor,
)
from mcusplit.ir.ops import int8_curves
from mcusplit.ir.ops.base import (
    ARITHMETIC_TYPES,
    STORAGE_TYPES,
    Clamp,
    Domain,
    Operation,
    centred,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
    require_type,
    scaling_for,
)
from mcusplit.ir.ops.fixedpoint import Scaling, round_half_away, wrap_int32
from mcusplit.ir.ops.pairwise import Pairwise
from mcusplit.ir.ops.transcendental import as_single, gelu, gelu_by_tanh, logistic_int16, tanh_int16

_exp = as_single(np.exp)
REAL_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "ABS": np.abs,
    "CEIL": np.ceil,
    "COS": as_single(np.cos),
    "ELU": lambda x: np.where(x < 0, as_single(np.expm1)(x), x),
    "EXP": _exp,
    "FLOOR": np.floor,
    "GELU": as_single(gelu),
    "GELU_TANH": as_single(gelu_by_tanh),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LOG": as_single(np.log),
    "LOGISTIC": lambda x: 1 / (1 + _exp(-x)),
    "NEG": np.negative,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "ROUND": np.rint,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIGN": np.sign,
    "SIN": as_single(np.sin),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": as_single(np.tanh),
}
ONLY_REAL = ("CEIL", "COS", "FLOOR", "ROUND", "SIGN", "SIN")
INT16_FUNCTIONS = ("ABS", "LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "TANH")


@dataclass(frozen=True, eq=False)
class Unary(Operation):
    function: str

    @property
    def domain(self) -> Domain | None:
        source = self.sources[0]
        if self.function not in ("LOG", "RSQRT", "SQRT"):
            return None
        # Integers saturate at zero.
        is_endless = self.function != "SQRT" and source.dtype == FLOAT32
        return Domain(source, source.zero_point, excluded=0 if is_endless else None)


@dataclass(frozen=True, eq=False)
class RealUnary(Unary):
    slope: float = 0
    """Of LEAKY_RELU below zero."""

    def run(self, *values: Array) -> list[Array]:
        if self.function == "LEAKY_RELU":
            return [np.where(values[0] > 0, values[0], values[0] * np.float32(self.slope))]
        return [REAL_FUNCTIONS[self.function](values[0])]


@dataclass(frozen=True, eq=False)
class Lookup(Unary):
    table: Array
    """The output for each input from -128 up."""

    def run(self, *values: Array) -> list[Array]:
        return [self.table[values[0].astype(np.int64) + 128]]


@dataclass(frozen=True, eq=False)
class Rescale(Unary):
    """One straight line above the zero point and another below it."""

    above: Scaling
    below: Scaling
    negates_below: bool
    clamp: Clamp

    def run(self, *values: Array) -> list[Array]:
        steps = wrap_int32(centred(values[0], self.sources[0]))
        if self.function == "ABS":
            steps = np.abs(steps)
        below = self.below.apply(steps) * (-1 if self.negates_below else 1)
        scaled = np.where(steps >= 0, self.above.apply(steps), below)
        return [self.clamp.apply(wrap_int32(scaled + self.output.zero_point))]


@dataclass(frozen=True, eq=False)
class Sigmoid16(Unary):
    """int16 LOGISTIC or TANH of (x * multiplier) >> shift, rounded."""

    multiplier: int
    shift: int

    def run(self, *values: Array) -> list[Array]:
        positions = (
            values[0].astype(np.int64) * self.multiplier + (1 << self.shift >> 1)
        ) >> self.shift
        return [(tanh_int16 if self.function == "TANH" else logistic_int16)(positions)]


@dataclass(frozen=True, eq=False)
class Convert(Unary):
    """QUANTIZE from float, DEQUANTIZE or CAST. Floats beyond an integer type saturate."""

    def run(self, *values: Array) -> list[Array]:
        source, output = self.sources[0], self.output
        if self.function == "DEQUANTIZE":
            return [centred(values[0], source) * source.scale]
        if source.dtype != FLOAT32 or output.dtype == FLOAT32:
            return [values[0]]
        if self.function == "CAST":
            whole = np.trunc(values[0].astype(np.float64))
        else:
            whole = round_half_away(values[0] / np.float32(output.scale)) + output.zero_point
        return [Clamp.of(output).apply(np.where(np.isnan(whole), -np.inf, whole))]


def _ends(layer: Layer) -> tuple[Tensor, Tensor]:
    source, output = operands(layer, 1)
    require_shape(output, source.shape)
    return source, output


def unary(layer: Layer) -> Unary:
    source, output = _ends(layer)
    function = "GELU_TANH" if option(layer, "approximate", False) else layer.operator
    kinds = ARITHMETIC_TYPES if function in INT16_FUNCTIONS else (INT8, FLOAT32)
    dtype = require_arithmetic([source, output], [FLOAT32] if function in ONLY_REAL else kinds)
    common = ((source,), (output,), function)
    slope = option(layer, "alpha") if function == "LEAKY_RELU" else 0.0
    require(math.isfinite(slope), "has a slope that is not a number")
    if dtype == FLOAT32:
        return RealUnary(*common, slope)
    if function == "RELU6":  # TFLM does not rescale here.
        same = Scaling.of(1)
        bounds = Clamp.of(source, 0, 6)
        if dtype == INT8:
            return Lookup(*common, bounds.apply(np.arange(-128, 128)))
        return Rescale(*common, same, same, False, bounds)
    if function in ("ABS", "LEAKY_RELU", "RELU"):
        above = scaling_for(source.scale / output.scale)
        below = (
            scaling_for(source.scale * abs(slope) / output.scale)
            if function == "LEAKY_RELU"
            else above
        )
        return Rescale(
            *common, above, below, slope < 0, Clamp.of(output, 0 if function == "RELU" else -np.inf)
        )
    if dtype == INT16:
        return Sigmoid16(*common, *_sigmoid_input_scaling(function, source, output))
    return Lookup(*common, int8_curves.table(function, source, output))


def _sigmoid_input_scaling(function: str, source: Tensor, output: Tensor) -> tuple[int, int]:
    require(abs(math.log2(output.scale) + 15) < 1e-3, "needs an output scale of 1/32768")
    for bits in (0, 1) if function == "TANH" else (0,):
        if abs(math.log2(source.scale) + 12 - bits) < 1e-3:
            return 3 << bits, 0
    factor, shift = source.scale * 3 * 4096, 0
    require(factor < 65536, "has an input scale that is far too large")
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = 2 * factor, shift + 1
    require(factor >= 1, "has an input scale that is far too small")
    return int(factor), shift


def quantize(layer: Layer) -> Unary:
    source, output = _ends(layer)
    require_arithmetic(
        [output], (INT8, INT16, UINT8) if source.dtype == FLOAT32 else (INT8, INT16, UINT8, INT32)
    )
    if require_arithmetic([source], (INT8, INT16, FLOAT32, UINT8, INT32)) == FLOAT32:
        return Convert((source,), (output,), "QUANTIZE")
    scaling = scaling_for(source.scale / output.scale)
    return Rescale((source,), (output,), "QUANTIZE", scaling, scaling, False, Clamp.of(output))


def dequantize(layer: Layer) -> Unary:
    source, output = _ends(layer)
    require_arithmetic([source], (INT8, INT16, UINT8))
    require_type([output], [FLOAT32])
    return Convert((source,), (output,), "DEQUANTIZE")


def logical_not(layer: Layer) -> Operation:
    source, output = _ends(layer)
    require_type([source, output], [BOOL])
    return _against_zero(source, output, "EQUAL")


def _against_zero(source: Tensor, output: Tensor, comparison: str) -> Pairwise:
    zero = Tensor("zero", (), source.dtype, data=np.zeros((), source.dtype))
    return Pairwise((source, zero), (output,), comparison)


def cast(layer: Layer) -> Operation:
    source, output = _ends(layer)
    require_type([source], STORAGE_TYPES)
    require_type([output], STORAGE_TYPES)
    require(
        UINT32 not in (source.dtype, output.dtype)
        or {source.dtype, output.dtype} <= {UINT32, INT32},
        "casts uint32 to or from another type than int32",
    )
    if BOOL in (source.dtype, output.dtype):
        return _against_zero(source, output, "NOT_EQUAL")
    require(
        (source.dtype, output.dtype) != (FLOAT32, INT64),
        "casts float32 to int64; cast to int32 instead",
    )
    return Convert((source,), (output,), "CAST")
