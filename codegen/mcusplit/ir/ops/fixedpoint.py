"""Fixed-point arithmetic with TFLM's rounding, on int64 arrays that hold 32-bit values."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.ir.graph import Array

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
