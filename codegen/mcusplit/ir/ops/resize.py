"""Resizing of images. Which inputs each output row and column takes is worked out ahead."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, Array, Layer
from mcusplit.ir.ops.base import (
    STORAGE_TYPES,
    Operation,
    integers,
    operands,
    option,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.fixedpoint import round_half_away, shift_right_rounded

FRACTION_BITS = 10
ONE = 1 << FRACTION_BITS


@dataclass(frozen=True, eq=False)
class Taps:
    """For each output along an axis: two inputs, and the share of the second."""

    first: Array
    second: Array
    share: Array
    """Float, or integer with FRACTION_BITS."""


@dataclass(frozen=True, eq=False)
class Resize(Operation):
    rows: Taps
    columns: Taps
    interpolates: bool

    def run(self, *values: Array) -> list[Array]:
        def corner(rows: Array, columns: Array) -> Array:
            return np.asarray(values[0][:, rows][:, :, columns])

        rows, columns = self.rows, self.columns
        if not self.interpolates:
            return [corner(rows.first, columns.first)]
        is_real = self.output.dtype == FLOAT32
        one = 1 if is_real else ONE
        down, across = rows.share[:, None, None], columns.share[:, None]
        total = (
            corner(rows.first, columns.first) * (one - down) * (one - across)
            + corner(rows.second, columns.first) * down * (one - across)
            + corner(rows.first, columns.second) * (one - down) * across
            + corner(rows.second, columns.second) * down * across
        )
        return [total if is_real else shift_right_rounded(total, 2 * FRACTION_BITS)]


def resize(layer: Layer) -> Resize:
    source, size, output = operands(layer, 2)
    interpolates = layer.operator == "RESIZE_BILINEAR"
    dtype = require_type([source, output], (INT8, FLOAT32) if interpolates else STORAGE_TYPES)
    require(len(source.shape) == 4, f"needs a 4-D input, not {source.shape}")
    require_shape(output, (source.shape[0], *integers(size, "sizes", 2), source.shape[3]))
    aligns, centres = (
        option(layer, "align_corners", False),
        option(layer, "half_pixel_centers", False),
    )
    require(not (interpolates and aligns and centres), "both aligns corners and centres pixels")

    def taps(inputs: int, outputs: int) -> Taps:
        spans = (inputs - 1, outputs - 1) if aligns and outputs > 1 else (inputs, outputs)
        if interpolates and dtype != FLOAT32:
            step = (ONE * spans[0] + spans[1] // 2) // spans[1]
            places = np.arange(outputs) * step + centres * (step // 2 - ONE // 2)
            first = np.maximum(places >> FRACTION_BITS, 0)
            require(first.max() < inputs, "enlarges too far for TFLM's 10-bit positions")
            second = np.minimum((places + ONE - 1) >> FRACTION_BITS, inputs - 1)
            return Taps(first, second, places - ONE * first)
        half = np.float32(0.5 * centres)
        real = (np.arange(outputs, dtype=np.float32) + half) * (
            np.float32(spans[0]) / np.float32(spans[1])
        )
        real -= half if interpolates else 0
        first = np.clip(
            round_half_away(real) if aligns and not interpolates else np.floor(real), 0, inputs - 1
        )
        second = np.clip(np.ceil(real), 0, inputs - 1)
        return Taps(
            first.astype(np.int64), second.astype(np.int64), real - first.astype(np.float32)
        )

    rows, columns = (taps(source.shape[axis], output.shape[axis]) for axis in (1, 2))
    return Resize((source,), (output,), rows, columns, interpolates)
