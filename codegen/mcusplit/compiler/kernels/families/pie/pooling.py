"""Maximum pooling, and average pooling whose windows reach no padding."""

from dataclasses import replace

import numpy as np

from mcusplit.compiler.kernels.families.pie import access, finishing
from mcusplit.compiler.kernels.families.pie.convolution import MAX_TAPS, finishing_for
from mcusplit.compiler.kernels.families.pie.kernels import Layout
from mcusplit.compiler.kernels.families.pie.ramps import Stairs
from mcusplit.compiler.kernels.families.pie.routines import (
    AverageRoutine,
    MaximumRoutine,
    Pixels,
    WindowRoutine,
)
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.windows import images_of
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.pooling import Pool

FEWEST_CHANNELS = 4


def pool_call(pool: Pool) -> Call | None:
    images, window = images_of(pool), pool.window
    channels, unit = images.input_channels, access.unit_of(images.input_channels)
    if window.taps > MAX_TAPS or channels < FEWEST_CHANNELS:
        return None
    pixels = Pixels(window.taps, window.columns.stride * channels, unit, channels, channels, unit)
    if pool.takes_maximum:
        # Padding is filled with the zero point, and must never be the largest.
        images = replace(images, input=replace(images.input, zero_point=-128))
        head = finishing.head(pool.clamp, lane_type="i1")
        return _layout(MaximumRoutine(pixels), head).call(pool, images)
    lanes = np.zeros(finishing.LANES, np.int64)
    if window.is_padded or not (found := finishing_for(_averages(pool), lanes, 1)):
        return None
    ending, constants = found
    head = np.concatenate([finishing.head(pool.clamp, ending.digit_bits), constants])
    return _layout(AverageRoutine(pixels, ending, window.taps), head).call(pool, images)


def _layout(routine: WindowRoutine, head: Array) -> Layout:
    nothing = np.zeros((1, 1, 0), np.uint8)
    return Layout(routine, None, nothing, head[None], nothing, nothing)


def _averages(pool: Pool) -> Stairs:
    """Halves round away from zero."""
    taps, levels = pool.window.taps, np.arange(int(pool.clamp.low) + 1, int(pool.clamp.high) + 1)
    steps = levels * taps - np.where(levels > 0, taps // 2, (taps - 1) // 2)
    slope, least, most, middle = (np.array([x]) for x in (1 / taps, -128 * taps, 127 * taps, 0))
    return Stairs(steps[None], slope, least, most, middle, pool.clamp, is_signed=taps % 2 == 0)
