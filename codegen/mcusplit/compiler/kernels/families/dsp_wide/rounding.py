"""How the routines turn sums into outputs, with the constants that templates/native/wide_common.j2 reads.

With int32 biases the reference rounds twice, and its sums wrap; the routines do the same for any sum.
With int64 biases it rounds once, after a multiply by 15 bits. Those are shifted up here until the
result is the high word of a product, which is exact within the bounds that are checked below.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mcusplit.ir.graph import INT64, Array, DType
from mcusplit.ir.ops.finish import Finish

WORD_BITS = 32
SHORT_MULTIPLIER_BITS = 15
# Below the limits of the types, by more than float64 can be off.
MAX_SUM = 2**31 - 1
MAX_PRODUCT = 2**63 - 2**20


@dataclass(frozen=True)
class Rounding:
    form: Literal["once", "once_with_offset", "twice"]
    output_bytes: int
    zero_point: int
    low: int
    high: int
    words: int
    """Of constants, for each channel."""
    has_biases: bool = False
    """Whether the sums start from them. An offset has its bias in it."""
    raised_bits: int = 0
    """Of every sum, for a factor of a half or more."""
    has_long_sums: bool = False
    is_shared: bool = False
    """Whether one channel's constants serve them all."""

    @property
    def instructions(self) -> int:
        """For each output, with its store."""
        limit = 1 << (8 * self.output_bytes - 1)
        clamps = (self.high < limit - 1) + (self.low not in (-limit, 0 if limit > 128 else -limit))
        scaling = {
            "once": 1,
            "once_with_offset": self.words + self.has_long_sums,
            "twice": 3 + (self.low < self.zero_point) + 2 * (self.words > 2),
        }[self.form]
        return scaling + bool(self.raised_bits) * (1 + 2 * self.has_long_sums) + 3 * clamps + 2


@dataclass(frozen=True, eq=False)
class Rounded:
    rounding: Rounding
    biases: Array
    """[channel, no word or one]"""
    constants: Array
    """[channel, word]"""

    def shared_by(self, channels: int) -> "Rounded":
        """If the constants are the same within each run of so many channels."""
        runs = self.constants.reshape(-1, channels, self.rounding.words)
        is_shared = bool((runs == runs[:, :1]).all())
        return replace(self, rounding=replace(self.rounding, is_shared=is_shared))


def largest_int16_sums(filters: Array) -> Array:
    return np.asarray(np.abs(filters.astype(np.int64)).sum(1) << 15)


def rounded(finish: Finish, largest_sums: Array, output_type: DType) -> Rounded | None:
    """`largest_sums` bounds the magnitude of each channel's sum. None where no form is exact."""
    assert finish.scaling is not None
    multiplier, shift = (
        np.broadcast_to(each, finish.bias.shape)
        for each in (finish.scaling.multiplier, finish.scaling.shift)
    )
    bounds = int(finish.clamp.low), int(finish.clamp.high)
    plain = Rounding("twice", output_type.itemsize, finish.zero_point, *bounds, words=0)
    if finish.bias.dtype == INT64:
        return _once(plain, finish.bias, multiplier, shift, largest_sums)
    # The doubled multiplier has its top bit set, so the routine adds the sum to a signed product.
    # A multiplier of 0 has not, and becomes a shift that leaves nothing.
    doubled = np.where(multiplier == 0, 1 << 31, 2 * multiplier)
    shift = np.where(multiplier == 0, -WORD_BITS - 1, shift)
    raising = [np.maximum(shift, 0)] if shift.max() >= 0 else []
    return _with_constants(plain, finish.bias, [doubled, np.maximum(-shift, 0) - 1, *raising])


def _once(
    plain: Rounding, bias: Array, multiplier: Array, shift: Array, largest_sums: Array
) -> Rounded | None:
    short = np.minimum((multiplier + (1 << 15)) >> 16, 0x7FFF)
    room_bits = WORD_BITS - 1 - SHORT_MULTIPLIER_BITS
    bits = np.where(short == 0, room_bits, SHORT_MULTIPLIER_BITS - shift)
    raised_bits = max(0, room_bits - int(bits.min()))
    factor = short << np.maximum(WORD_BITS - bits - raised_bits, 0)
    last_shift = np.maximum(bits + raised_bits - WORD_BITS, 0)
    largest_totals = (np.abs(bias.astype(np.float64)) + largest_sums) * 2.0**raised_bits
    plain = replace(plain, raised_bits=raised_bits)
    if not last_shift.any() and largest_totals.max() <= MAX_SUM:
        return _with_constants(replace(plain, form="once"), bias, [factor])
    if (largest_totals * factor + 2.0 ** (WORD_BITS - 1 + last_shift)).max() > MAX_PRODUCT:
        return None
    offset = (bias * factor << raised_bits) + (1 << (WORD_BITS - 1 + last_shift))
    has_long_sums = int(largest_sums.max()) << raised_bits > MAX_SUM
    return _with_constants(
        replace(plain, form="once_with_offset", has_long_sums=has_long_sums),
        0 * bias,
        [factor, offset, offset >> WORD_BITS, *([last_shift] if last_shift.any() else [])],
    )


def _with_constants(plain: Rounding, bias: Array, columns: list[Array]) -> Rounded:
    has_biases = bool(bias.any())
    return Rounded(
        replace(plain, words=len(columns), has_biases=has_biases),
        bias[:, None][:, : int(has_biases)].astype("<u4"),
        np.stack(columns, 1).astype("<u4"),
    )
