"""3x3 convolutions at stride 1 as Winograd's F(2x2, 3x3), which takes 16 products for 36.

Its filter transform has halves along each axis. Ours is doubled, so every value is an integer and
each sum comes out as exactly four times the plain one.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.arguments import Argument, Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.dsp import streams
from mcusplit.compiler.kernels.families.dsp.convolution import (
    LAVISH_MULTIPLIES,
    PARAMETERS,
    best_tiling,
    routine_cycles,
)
from mcusplit.compiler.kernels.families.dsp.dot_routine import (
    Arithmetic,
    DotRoutine,
    Ending,
    Tile,
    Weights,
    unrolled,
)
from mcusplit.compiler.kernels.folded import FoldedFinish, Sums
from mcusplit.compiler.kernels.footprints import Footprint
from mcusplit.compiler.kernels.layout import words
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Images
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of
from mcusplit.ir.ops.convolution import Convolution

FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
GAIN = 4
PLACES = 16
# The transforms share the code cache with the routine.
MULTIPLIES = LAVISH_MULTIPLIES // 2
CYCLES_PER_INPUT_TILE, CYCLES_PER_OUTPUT_TILE = 48, 80


@dataclass(frozen=True)
class WinogradDsp(WindowKernel):
    """A call makes two rows, a strip of tiles at a time."""

    clamp: Bounds
    is_signed: bool
    tiles: int
    multiply: DotRoutine

    name = "winograd_dsp"
    parameters = PARAMETERS

    @property
    def calls(self) -> int:
        return self.window.batches * -(-self.window.rows.output_size // 2)

    @property
    def scratch_bytes(self) -> int:
        """As mcs_winograd_dsp.h lays it out."""
        channels, columns = self.window.input_channels, 2 * self.tiles + 2
        padding_bytes = columns * channels if self.window.rows.is_padded else 0
        return PLACES * self.tiles * (2 * channels + 8) + padding_bytes

    def own_work(self, counts: Counts) -> Terms:
        strips = counts.rows * -(-counts.width // (2 * self.tiles))
        pairs = strips * -(-counts.channels // 2)
        return self.multiply.work(pairs, counts.inputs / 2) | {
            "clamped": 2 * counts.outputs if self.clamp.narrows_int8 else 0,
            "pixels": 0,
            "outputs": 0,
            "input_strips": strips * counts.inputs,
            "input_tiles": strips * counts.inputs * self.tiles,
            "pairs": pairs,
            "output_tiles": 2 * pairs * self.tiles,
            "signed_tiles": 2 * pairs * self.tiles * self.is_signed,
        }

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return None

    @property
    def cycles(self) -> float:
        """Roughly, as `Tiling.row_cycles` reckons."""
        work = self.work(self.calls)
        stream_bytes = work["pairs"] * (4 * PLACES * self.window.input_channels + 32)
        return (
            routine_cycles(work, stream_bytes)
            + CYCLES_PER_INPUT_TILE * work["input_tiles"]
            + CYCLES_PER_OUTPUT_TILE * work["output_tiles"]
        )


def _suits(conv: Convolution) -> bool:
    axes, sums = (conv.window.rows, conv.window.columns), Sums.of(conv)
    return (
        all((x.taps, x.stride, x.dilation) == (3, 1, 1) and x.output_size > 1 for x in axes)
        and conv.input_channels % 4 == 0
        and conv.output_channels > 1
        and GAIN * max(-sums.least.min(), sums.most.max()) < 2**31
    )


def _kernel(window: Images, clamp: Bounds, tiles: int, *, is_signed: bool) -> WinogradDsp:
    steps = unrolled(window.input_channels // 2, MULTIPLIES // (2 * tiles))
    arithmetic = Arithmetic(Weights.WIDE, Ending.SUMS)
    routine = DotRoutine(Tile(tiles), tiles, arithmetic, *steps, 2 * PLACES, 0)
    return WinogradDsp(window, clamp, is_signed, tiles, routine)


def winograd_call(conv: Convolution, finish: FoldedFinish, allowance: Allowance) -> Call | None:
    """None where the plain kernel is as fast."""
    if not _suits(conv):
        return None
    window, clamp = images_of(conv), Bounds.of(conv.finish.clamp)
    most_tiles = min(4, -(-window.columns.output_size // 2))
    kernel = min(
        (_kernel(window, clamp, x + 1, is_signed=finish.is_signed) for x in range(most_tiles)),
        key=lambda each: each.cycles,
    )
    if kernel.cycles >= best_tiling(window, allowance).row_cycles * conv.window.output_rows:
        return None
    filters = np.einsum("ay,kyxc,bx->kabc", FILTER_TRANSFORM, conv.weights, FILTER_TRANSFORM)
    filters = streams.in_staged_order(filters, conv.input_channels, by_words=True)
    pairs = streams.blocks_of(conv.output_channels, 2)
    weights = filters[pairs].reshape(*pairs.shape, -1, 2).swapaxes(1, 2)
    arguments: Arguments = {
        "output": conv.output,
        "input": conv.sources[0],
        "stream": np.hstack([words(weights, "<i2"), words(finish.constants[pairs], "<i4")]).ravel(),
        "scratch": Scratch(kernel.scratch_bytes),
    }
    return Call(kernel, kernel.calls, arguments)
