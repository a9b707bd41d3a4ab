"""Fixed-point arithmetic with TFLM's rounding, on int64 arrays that hold 32-bit values."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.graph import Array

INT32_MAX = 2**31 - 1
INT32_MIN = -(2**31)


def round_half_away(values: ArrayLike) -> Array:
    """C's round(), as float64."""
    real = np.asarray(values, np.float64)
    fraction, whole = np.modf(real)
    return np.asarray(whole + np.trunc(2 * fraction))


def wrap_int32(values: ArrayLike) -> Array:
    return np.asarray(values, np.int64).astype(np.int32).astype(np.int64)


def multiply_q31(left: ArrayLike, right: ArrayLike) -> Array:
    """left * right / 2^31, with halves rounded up."""
    product = np.asarray(left, np.int64) * np.asarray(right, np.int64)
    return np.asarray(np.minimum((product + (1 << 30)) >> 31, INT32_MAX))


def shift_right_rounded(values: ArrayLike, bits: ArrayLike) -> Array:
    """values / 2^bits, with halves rounded away from zero."""
    values, bits = np.asarray(values, np.int64), np.asarray(bits, np.int64)
    return np.asarray(np.sign(values) * ((np.abs(values) + ((1 << bits) >> 1)) >> bits))


def shift_left_saturated(values: ArrayLike, bits: int) -> Array:
    return np.asarray(np.clip(np.asarray(values, np.int64) << bits, INT32_MIN, INT32_MAX))


def divide_rounded(totals: Array, counts: ArrayLike) -> Array:
    """totals / counts, with halves rounded away from zero."""
    counts = np.asarray(counts, np.int64)
    return np.asarray(np.sign(totals) * ((np.abs(totals) + counts // 2) // counts))


def bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values.astype(np.float64))[1], np.int64)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Real factors, one or one per channel, each as multiplier * 2^(shift - 31)."""

    multiplier: Array
    shift: Array

    @staticmethod
    def of(factors: ArrayLike) -> "Scaling":
        fraction, shift = np.frexp(np.asarray(factors, np.float64))
        multiplier = round_half_away(fraction * 2.0**31).astype(np.int64)
        carried = multiplier == 1 << 31
        multiplier, shift = multiplier >> carried, shift.astype(np.int64) + carried
        vanishes = shift < -31
        return Scaling(np.where(vanishes, 0, multiplier), np.where(vanishes, 0, shift))

    def apply(self, values: ArrayLike) -> Array:
        """Scales 32-bit values, rounding twice: after the multiply and in the shift."""
        raised = wrap_int32(np.asarray(values, np.int64) << np.maximum(self.shift, 0))
        return shift_right_rounded(
            multiply_q31(raised, self.multiplier), np.maximum(-self.shift, 0)
        )

    def apply_wide(self, values: Array) -> Array:
        """Scales 48-bit sums by the multiplier's top 16 bits, rounding once."""
        short = np.minimum((self.multiplier + (1 << 15)) >> 16, 0x7FFF)
        bits = 15 - self.shift
        return wrap_int32((values * short + (1 << (bits - 1))) >> bits)


def _q31(real: float) -> int:
    return round(real * 2**31)


def exp_of_negative(values: Array, integer_bits: int = 5) -> Array:
    """e^x in Q0.31 for x <= 0 with the given number of integer bits."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    # x = offset - whole quarters, with offset in [-1/4, 0). A Taylor series about -1/8 covers it.
    offset = (values & (quarter - 1)) - quarter
    x = (offset << integer_bits) + _q31(1 / 8)
    square = multiply_q31(x, x)
    cubic_terms = shift_right_rounded(multiply_q31(square, square), 2) + multiply_q31(square, x)
    series = x + shift_right_rounded(multiply_q31(cubic_terms, _q31(1 / 3)) + square, 1)
    centre = _q31(math.exp(-1 / 8))
    result = centre + multiply_q31(centre, series)
    quarters = offset - values
    for power in range(-2, min(integer_bits, 5)):
        scaled = multiply_q31(result, _q31(math.exp(-(2.0**power))))
        result = np.where(quarters & (1 << (fraction_bits + power)), scaled, result)
    return np.where(values == 0, INT32_MAX, result)


def two_over_one_plus(fractions: Array) -> Array:
    """2 / (1 + x) in Q2.29 for x in [0, 1] in Q0.31, by three Newton steps."""
    half_divisor = (fractions + INT32_MAX + 1) >> 1
    estimate = round(48 / 17 * 2**29) + multiply_q31(half_divisor, round(-32 / 17 * 2**29))
    for _ in range(3):
        error = (1 << 29) - multiply_q31(half_divisor, estimate)
        estimate = estimate + shift_left_saturated(multiply_q31(estimate, error), 2)
    return np.asarray(estimate)


def reciprocal(values: Array) -> tuple[Array, Array]:
    """(r, n) for positive values, where value = f * 2^n with f in [1, 2), and r is 1/f in Q0.31."""
    top_bit = bit_length(values) - 1
    fractions = (values << (31 - top_bit)) - (1 << 31)
    return shift_left_saturated(two_over_one_plus(fractions), 1), top_bit
