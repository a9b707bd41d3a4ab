"""From a camera's frame to an image input, as firmware/kernels/mcs_pixels.h does it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, UINT8, Array, Layer
from mcusplit.ir.ops.base import (
    Operation,
    choice_option,
    constant,
    count_option,
    operands,
    option,
    require,
    require_type,
)
from mcusplit.ir.ops.blending import INTERPOLATIONS, Extent, blended
from mcusplit.ir.ops.colours import PIXEL_BYTES, decoded, is_yuv, with_channels

PIXELS = "PIXELS"
LONGEST_SIDE = 16_000
LEVELS = 256


@dataclass(frozen=True, eq=False)
class Pixels(Operation):
    format: str
    interpolation: str
    down: Extent
    across: Extent
    fill: int
    reverses_channels: bool
    table: Array
    """[channel, level]: what is stored."""

    def run(self, *values: Array) -> Sequence[Array]:
        channels = len(self.table)
        picture = with_channels(decoded(values[0][0], self.format), channels)
        levels = blended(picture, self.down, self.across, self.interpolation, self.fill)
        return [self.table[range(channels), levels[..., :: -1 if self.reverses_channels else 1]]]


def level_offset(table: Array) -> int | None:
    """What a table of integers adds to every level, if that is all it does."""
    offsets = table.astype(np.int64) - np.arange(LEVELS)
    return int(offsets[0, 0]) if (offsets == offsets[0, 0]).all() else None


def pixels(layer: Layer) -> Pixels:
    frame, table, output = operands(layer, 2)
    format = choice_option(layer, "format", list(PIXEL_BYTES))
    require_type([frame], [UINT8])
    require_type([table, output], (INT8, UINT8, INT16, FLOAT32))
    require(
        frame.is_activation
        and len(frame.shape) == len(output.shape) == 4
        and (frame.shape[0], output.shape[0], frame.shape[3]) == (1, 1, PIXEL_BYTES[format])
        and not (is_yuv(format) and frame.shape[2] % 2)
        and output.shape[3] in (1, 3)
        and table.shape == (output.shape[3], LEVELS),
        "has shapes that do not suit its format",
    )
    down, across = (
        Extent(source, count_option(layer, scaled, 1), count_option(layer, at, -LONGEST_SIDE), size)
        for source, scaled, at, size in zip(
            frame.shape[1:3], ("height", "width"), ("top", "left"), output.shape[1:3], strict=True
        )
    )
    require(
        all(x.covered and max(x.source, x.scaled) <= LONGEST_SIDE for x in (down, across)),
        f"has a side of over {LONGEST_SIDE:,} pixels, or none in view",
    )
    return Pixels(
        (frame,),
        (output,),
        format,
        choice_option(layer, "interpolation", INTERPOLATIONS),
        down,
        across,
        count_option(layer, "fill") % LEVELS,
        bool(option(layer, "reverses_channels", False)) and output.shape[3] > 1,
        np.asarray(constant(table, "levels")),
    )
