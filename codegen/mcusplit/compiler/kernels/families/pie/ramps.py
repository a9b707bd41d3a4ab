"""Requantises eight sums at a time, with multiplies of 16 bits.

A sum s comes as two digits, s = high * 2^digit_bits + low. For each channel a ramp

    y = clamp((slope * s + offset - (drop if s is negative)) >> shift)

is held to both sides of each of the reference's steps, and so equals it for every input. The drop is
for the reference's negative halves, which round the other way. The constants are cut into three
columns of 15 bits, and each column's sum is shifted down before the next is added to it.
"""

from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels.folded import FoldedFinish, Sums, step_sums
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.base import Clamp

COLUMN_BITS = 15
COLUMNS = 3
TOP_COLUMN_BITS = COLUMN_BITS * (COLUMNS - 1)
FACTOR_BITS = COLUMN_BITS * COLUMNS
MAX_SHIFT = 52
MAX_DIGIT = 2**15 - 1
_UNBOUNDED = 2**61


@dataclass(frozen=True, eq=False)
class Stairs:
    """Each channel's output as a function of its sum."""

    steps: Array
    """[channel, level]: the least sum that reaches each output above the lowest."""
    slopes: Array
    least: Array
    most: Array
    middles: Array
    """The sums that stand for zero."""
    clamp: Clamp
    is_signed: bool

    @staticmethod
    def of(finish: FoldedFinish, sums: Sums, clamp: Clamp) -> "Stairs":
        _, multiplier, _, shift = finish.constants.T
        steps, slopes = step_sums(finish, sums, clamp), multiplier * 2.0 ** (-31 - shift)
        return Stairs(steps, slopes, sums.least, sums.most, -sums.bias, clamp, finish.is_signed)

    def seen(self, channels: Array, shortfalls: Array) -> "Stairs":
        """For these channels, whose sums come out so much too small."""
        return replace(
            self,
            steps=self.steps[channels] - shortfalls[:, None],
            slopes=self.slopes[channels],
            least=self.least[channels] - shortfalls,
            most=self.most[channels] - shortfalls,
            middles=self.middles[channels] - shortfalls,
        )

    @property
    def digit_bits(self) -> int:
        """The fewest with which the high digit fits."""
        return max((int(max(-self.least.min(), self.most.max())) // MAX_DIGIT).bit_length(), 1)


@dataclass(frozen=True, eq=False)
class Ramps:
    shift: int
    constants: Array
    """[channel, constant], in the order that `finishing.ramp` reads them."""


def in_columns(high: Array, low: Array, offsets: Array) -> Array | None:
    """[channel, constant] for the two digits' factors, or None where one is too large. Offsets are
    multiples of a column, as they are multiplied by -2^15."""
    wholes = np.stack([high, low, -(offsets >> COLUMN_BITS)], 1)
    if np.abs(wholes).max() >= 2**FACTOR_BITS:
        return None
    lower = [wholes >> COLUMN_BITS * column & MAX_DIGIT for column in range(COLUMNS - 1)]
    return np.hstack([*lower, wholes >> TOP_COLUMN_BITS])


def find_ramps(stairs: Stairs, digit_bits: int) -> Ramps | None:
    """None where there are none, or a result could saturate before it is clamped."""
    varies = ((stairs.steps > stairs.least[:, None]) & (stairs.steps <= stairs.most[:, None])).any(
        1
    )
    slopes = np.where(varies, stairs.slopes, 0)
    finest = min(FACTOR_BITS - digit_bits - int(np.frexp(slopes.max())[1]), MAX_SHIFT)
    # A smaller shift leaves more room for the offsets.
    shifts = range(finest, max(finest - 9, TOP_COLUMN_BITS - 1), -4)
    found = (_with_shift(replace(stairs, slopes=slopes), digit_bits, shift) for shift in shifts)
    return next(filter(None, found), None)


def _with_shift(stairs: Stairs, digit_bits: int, shift: int) -> Ramps | None:
    slopes, steps = np.rint(stairs.slopes * 2.0**shift).astype(np.int64), stairs.steps
    levels = np.arange(int(stairs.clamp.low) + 1, int(stairs.clamp.high) + 1)
    gaps = (levels << shift) - steps * slopes[:, None]
    is_reached, is_missed = steps <= stairs.most[:, None], steps > stairs.least[:, None]
    signs = (stairs.middles + (1 << digit_bits) // 2 >> digit_bits).clip(-MAX_DIGIT, MAX_DIGIT)
    turns = (signs << digit_bits)[:, None] if stairs.is_signed else -_UNBOUNDED

    def offsets_between(reached: Array, missed: Array) -> tuple[Array, Array]:
        lowest = np.where(is_reached & reached, gaps, -_UNBOUNDED).max(1, initial=-_UNBOUNDED)
        highest = np.where(is_missed & missed, gaps + slopes[:, None] - 1, _UNBOUNDED)
        return lowest, highest.min(1, initial=_UNBOUNDED)

    lowest, highest = offsets_between(steps >= turns, steps > turns)
    lowest_below, highest_below = offsets_between(steps < turns, steps <= turns)
    drops = _rounded_up(np.maximum(lowest - highest_below, 0), TOP_COLUMN_BITS)
    offsets = np.maximum(lowest, lowest_below + drops)
    offsets = np.where(is_reached.any(1), offsets, int(stairs.clamp.low) << shift)
    offsets = _rounded_up(offsets, COLUMN_BITS)
    ends = np.stack([stairs.least * slopes - drops, stairs.most * slopes]) + offsets >> shift
    constants = in_columns(slopes << digit_bits, slopes, offsets)
    if (
        constants is None
        or (offsets > np.minimum(highest, highest_below + drops)).any()
        or np.abs(ends).max() > MAX_DIGIT
        or drops.max() >> TOP_COLUMN_BITS > MAX_DIGIT
    ):
        return None
    signed = [signs, drops >> TOP_COLUMN_BITS] if stairs.is_signed else []
    return Ramps(shift, np.column_stack([constants[:, :-3], *signed, constants[:, -3:]]))


def _rounded_up(values: Array, bits: int) -> Array:
    return np.asarray(-(-values >> bits) << bits)
