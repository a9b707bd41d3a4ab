"""Calls to the int8 kernels for Arm's DSP extension, where they are exact for the layer.

The byte layouts here are those that templates/native/dsp_dot.j2 and dsp_taps.j2 read.
"""

import numpy as np

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.folded import FoldedFinish, Sums, fold_finish
from mcusplit.compiler.kernels.layout import INSTRUCTION_BYTES, words
from mcusplit.compiler.kernels.step import Arguments, Call, Fields, Routine, Scratch, fields
from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.ops.convolution import Convolution

TUNED_OPERATORS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
# Limits of the routines' immediate offsets, and on their scratch and length.
MAX_CHANNELS = 4094
MAX_DEPTH = 16384
MAX_DEPTHWISE_TAPS = 64
UNROLLED_DEPTH = 32


def suits_dot(conv: Convolution) -> bool:
    is_small = conv.output_channels <= MAX_CHANNELS and conv.weights[0].size <= MAX_DEPTH
    return conv.output.dtype == INT8 and conv.groups == 1 and is_small


def convolution_call(operation: Convolution) -> Call | None:
    channels, taps = operation.output_channels, operation.window.taps
    if operation.groups == 1:
        fits, make_call = suits_dot(operation), _dot_call
    else:
        is_depthwise = operation.groups == channels == operation.input_channels
        fits = is_depthwise and channels % 4 == 0 and 2 <= taps <= MAX_DEPTHWISE_TAPS
        make_call = _depthwise_call
    finish = fold_finish(operation.finish, Sums.of(operation)) if fits else None
    return make_call(operation, finish) if finish else None


class DotLayout:
    """What the routine of a convolution or dense layer expects of its stream."""

    def __init__(self, conv: Convolution, finish: FoldedFinish) -> None:
        self._conv, self._finish = conv, finish
        self.filters = self.ordered(conv.weights.reshape(conv.output_channels, -1).astype(np.int32))
        self.depth = int(self.filters.shape[1])
        self.staged_bytes = 2 * self.depth * min(conv.window.columns.output_size, 2)
        # With an odd count, overlapping pairs start at odd channels too.
        step = 2 - conv.output_channels % 2
        low, high = (
            self.filters[each] for each in _pairs(np.arange(0, conv.output_channels, step), conv)
        )
        # The second channel's sum is kept times 256, so it has only 24 bits.
        self.is_merged = bool(
            (256 * high + low).min() >= -(2**15) and 128 * np.abs(high).sum(1).max() < 2**23
        )
        self._one_scaling = bool((finish.constants[:, 1:] == finish.constants[0, 1:]).all())
        self.own_constants = words(finish.constants[:, : 1 if self._one_scaling else 4], "<i4")
        self.opening = words(finish.constants[:1, 1:], "<i4").ravel()[: 3 * self._one_scaling]

    def ordered(self, rows: Array) -> Array:
        """Each filter's weights, or their indices, padded to whole words and as they are read."""
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])
        if self._conv.input_channels % 4 == 0:  # The order in which SXTB16 widens a word of inputs.
            return rows.reshape(len(rows), -1, 4)[:, :, [0, 2, 1, 3]].reshape(len(rows), -1)
        return rows

    def describe(self, block: int) -> Fields:
        """The mcs_conv_dsp_t, whose routines compute this many channels in a call."""
        conv, width = self._conv, self._conv.window.columns.output_size
        return fields(
            window=describe.window(conv.window, conv.sources[0], conv.output),
            clamp=describe.clamp(conv.finish.clamp),
            two_pixels=self._routine(2, block) if width > 1 else None,
            one_pixel=self._routine(1, block) if width % 2 else None,
        )

    def _routine(self, pixels: int, block: int) -> Routine:
        settings = {
            "pixels": pixels,
            "depth": self.depth,
            "unrolled_depth": UNROLLED_DEPTH,
            "channels": self._conv.output_channels,
            "block": block,
            "merged": self.is_merged,
            "one_scaling": self._one_scaling,
            "signed": self._finish.is_signed,
        }
        written_depth = min(self.depth, UNROLLED_DEPTH + self.depth % UNROLLED_DEPTH)
        per_eight_values = 8 * pixels + (5 if self.is_merged else 10) + pixels
        instructions = -(-written_depth // 8) * per_eight_values + 13 * pixels + 22
        parameters = ("mcs_source_t stream", "const uint8_t *staged", "uint8_t *output")
        return Routine(
            "dsp_dot", tuple(settings.items()), parameters, instructions * INSTRUCTION_BYTES
        )


def _pairs(starts: Array, conv: Convolution) -> tuple[Array, Array]:
    """A pair that would pass the last channel ends there instead."""
    seconds = np.minimum(starts + 1, conv.output_channels - 1)
    return np.maximum(seconds - 1, 0), seconds


def _dot_call(conv: Convolution, finish: FoldedFinish) -> Call:
    layout, channels = DotLayout(conv, finish), conv.output_channels
    firsts, seconds = _pairs(np.arange(0, channels, 2), conv)
    low, high, own = layout.filters[firsts], layout.filters[seconds], layout.own_constants
    halfwords = 256 * high + (low if layout.is_merged else low & 0xFF)
    pairs = np.hstack([words(halfwords, "<i2"), own[firsts], own[seconds]])
    arguments: Arguments = {
        "input": conv.sources[0],
        "stream": np.concatenate([layout.opening, pairs.ravel()]),
        "scratch": Scratch(layout.staged_bytes),
    }
    return Call(
        "conv_dsp", layout.describe(channels), conv.window.output_rows, conv.output, arguments
    )


def _depthwise_call(conv: Convolution, finish: FoldedFinish) -> Call:
    channels, taps = conv.output_channels, conv.window.taps
    blocks = conv.weights.reshape(channels // 4, 2, 2, taps)
    paired = blocks[..., : taps - taps % 2].reshape(channels // 4, 2, 2, taps // 2, 2)
    parts = [words(paired.transpose(0, 3, 1, 4, 2), "i1")]
    if taps % 2:
        parts.append(words(blocks[..., -1], "i1"))
    parts.append(words(finish.constants.reshape(channels // 4, -1), "<i4"))
    routine = Routine(
        "dsp_taps",
        (("taps", taps), ("signed", finish.is_signed)),
        ("mcs_source_t stream", "const mcs_tap_t *taps", "uint8_t *output", "mcs_index_t channels"),
        (9 * taps + 36) * INSTRUCTION_BYTES,
    )
    description = fields(
        window=describe.window(conv.window, conv.sources[0], conv.output),
        clamp=describe.clamp(conv.finish.clamp),
        one_pixel=routine,
    )
    arguments: Arguments = {
        "input": conv.sources[0],
        "stream": np.hstack(parts).ravel(),
        "scratch": Scratch(4 * taps + channels),
    }
    return Call("depthwise_dsp", description, conv.window.output_rows, conv.output, arguments)
