"""Depthwise convolutions of any window. The layout is the one that templates/native/dsp_taps.j2 reads."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp.convolution import PARAMETERS
from mcusplit.compiler.kernels.folded import FoldedFinish
from mcusplit.compiler.kernels.layout import has_one_filter_per_channel, words
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Routine
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops.convolution import Convolution

MAX_TAPS = 64


@dataclass(frozen=True)
class TapsRoutine(Routine):
    taps: int
    signed: bool

    template = "dsp_taps"
    parameters = (
        "mcs_source_t stream",
        "const mcs_tap_t *taps",
        "uint8_t *output",
        "mcs_index_t channels",
    )

    @property
    def instructions(self) -> int:
        return 9 * self.taps + 36


@dataclass(frozen=True)
class DepthwiseDsp(WindowKernel):
    clamp: Bounds
    one_pixel: TapsRoutine

    name = "depthwise_dsp"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        return {
            "clamped": counts.outputs if self.clamp.narrows_int8 else 0,
            "taps": counts.pixels * counts.taps,
            "products": counts.outputs * counts.taps,
            "padding": counts.rows * counts.channels,
        }


def suits_taps(conv: Convolution) -> bool:
    is_plain = has_one_filter_per_channel(conv)
    return is_plain and conv.output_channels % 4 == 0 and 2 <= conv.window.taps <= MAX_TAPS


def taps_call(conv: Convolution, finish: FoldedFinish) -> Call:
    channels, taps = conv.output_channels, conv.window.taps
    blocks = conv.weights.reshape(channels // 4, 2, 2, taps)
    paired = blocks[..., : taps - taps % 2].reshape(channels // 4, 2, 2, taps // 2, 2)
    parts = [words(paired.transpose(0, 3, 1, 4, 2), "i1")]
    if taps % 2:
        parts.append(words(blocks[..., -1], "i1"))
    parts.append(words(finish.constants.reshape(channels // 4, -1), "<i4"))
    routine = TapsRoutine(taps, finish.is_signed)
    kernel = DepthwiseDsp(images_of(conv), Bounds.of(conv.finish.clamp), routine)
    arguments: Arguments = {
        "stream": np.hstack(parts).ravel(),
        "scratch": Scratch(4 * taps + channels),
    }
    return window_call(kernel, conv, arguments)
