"""Finds, for each channel, a line that passes through every step of its requantisation:

    y = saturate((floor((gain * s + start) * slope / 2^32) + offset) >> shift)

for the sum s of weights times raw inputs. With one shift for the whole layer that is two
instructions, and `start` is free, as sums begin there. The reference has at most 255 steps between
the extremes of s, and the line is held to both sides of each, so it is equal for every input.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.folded import FoldedFinish, Sums, step_sums
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.base import Clamp

WORD = 2**32
MAX_SHIFT = 14
# Layers with the same shift can share a routine, so these are tried before the most precise.
COMMON_SHIFTS = (2, 4)
_UNBOUNDED = 2**62


@dataclass(frozen=True, eq=False)
class Lines:
    shift: int
    """For a gain of 1. A gain of 256 adds 8."""
    slopes: Array
    lowest: Array
    highest: Array
    """Each channel's bounds on start * slope + offset * 2^32, for a gain of 1."""
    sums: Sums

    def constants(self, channels: Array, gain: int = 1) -> Array | None:
        """[channel, (start, slope, offset)], or None where one would overflow."""
        columns = (self.slopes, self.lowest, self.highest, self.sums.least, self.sums.most)
        found = []
        for slope, lowest, highest, least, most in np.stack(columns, 1)[channels].tolist():
            low, high = gain * lowest, gain * highest
            start = _first_multiple(slope, low, high)
            if start is None:
                return None
            offset = (high - start * slope) // WORD
            totals = (gain * least + start, gain * most + start)
            results = (total * slope // WORD + offset for total in totals)
            if max(map(abs, (*totals, *results, offset))) >= WORD // 2:
                return None
            found.append((start, slope, offset))
        return np.array(found, np.int64)


def find_lines(finish: FoldedFinish, sums: Sums, clamp: Clamp) -> Lines | None:
    """Negative halves round the other way, so no line serves a signed finish."""
    if finish.is_signed:
        return None
    levels = np.arange(int(clamp.low) + 1, int(clamp.high) + 1)
    _, multiplier, _, shift = finish.constants.T[..., None]
    steps, least, most = step_sums(finish, sums, clamp), sums.least[:, None], sums.most[:, None]
    is_reached, is_missed = steps <= most, steps > least
    varies = (is_reached & is_missed).any(1)
    finest = int(shift[varies].min(initial=MAX_SHIFT + 1)) - 1
    common = max((each for each in COMMON_SHIFTS if each <= finest), default=finest)
    for own_shift in sorted({common, finest}):
        lost_bits = np.maximum(shift[:, 0] - 1 - own_shift, 0)
        floors = np.where(varies, multiplier[:, 0] >> lost_bits, 0)
        slopes = np.stack([floors, np.where(varies, np.minimum(floors + 1, 2**31 - 1), 0)])
        gaps = (levels << 32 + own_shift) - steps * slopes[..., None]
        lowest = np.where(is_reached, gaps, -_UNBOUNDED).max(2, initial=-_UNBOUNDED)
        highest = np.where(is_missed, gaps + slopes[..., None] - 1, _UNBOUNDED)
        highest = highest.min(2, initial=_UNBOUNDED)
        # A channel that is always saturated is bounded on one side only.
        lowest = np.where(lowest == -_UNBOUNDED, highest - WORD, lowest)
        highest = np.minimum(highest, lowest + WORD)
        best = (highest - lowest).argmax(0), np.arange(len(floors))
        if len(levels) and (lowest[best] <= highest[best]).all():
            return Lines(own_shift, slopes[best], lowest[best], highest[best], sums)
    return None


def _first_multiple(step: int, low: int, high: int) -> int | None:
    """The least count of steps that lands between the bounds, modulo a word."""
    if high // WORD * WORD >= low:
        return 0
    return _first_within(step, WORD, low % WORD, high % WORD)


def _first_within(step: int, modulus: int, low: int, high: int) -> int | None:
    """Euclid's algorithm, for 0 < low <= high < modulus."""
    if step == 0:
        return None
    count = -(-low // step)
    if count * step <= high:
        return count
    wraps = _first_within(modulus % step, step, -high % step, -low % step)
    return None if wraps is None else -(-(low + wraps * modulus) // step)
