"""Average and maximum pooling. Padding takes no part in either."""

from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT64, Array, Layer
from mcusplit.ir.ops.base import (
    Clamp,
    Operation,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
)
from mcusplit.ir.ops.fixedpoint import divide_rounded, wrap_int32
from mcusplit.ir.ops.window import Window

SPARE_TAPS = 16


@dataclass(frozen=True, eq=False)
class Pool(Operation):
    window: Window
    takes_maximum: bool
    clamp: Clamp

    def turned(self) -> "Pool":
        return replace(self, window=self.window.turned())

    def run(self, *values: Array) -> list[Array]:
        is_real = self.output.dtype == FLOAT32
        totals = np.full(
            self.output.shape,
            self.clamp.low if self.takes_maximum else 0,
            FLOAT32 if is_real else INT64,
        )
        counts = np.zeros(self.window.output_shape(1), np.int64)
        combine = np.fmax if self.takes_maximum else np.add
        for _, _, fed, read in self.window.tap_regions():
            totals[fed] = combine(totals[fed], values[0][read])
            counts[fed] += 1
        if not self.takes_maximum:
            totals = (
                totals / counts.astype(FLOAT32)
                if is_real
                else divide_rounded(wrap_int32(totals), counts)
            )
        return [self.clamp.apply(totals)]


def pool_2d(layer: Layer) -> Pool:
    source, output = operands(layer, 1)
    require_arithmetic([source, output])
    window = Window.of(layer, source, option(layer, "filter_height"), option(layer, "filter_width"))
    require(
        all(
            axis.taps <= 2 * axis.input_size + SPARE_TAPS for axis in (window.rows, window.columns)
        ),
        "has a window that is far larger than its input",
    )
    require_shape(output, window.output_shape(source.shape[3]))
    takes_maximum = layer.operator == "MAX_POOL_2D"
    return Pool((source,), (output,), window, takes_maximum, Clamp.fused(layer, output))
