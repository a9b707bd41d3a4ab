"""The int8 kernels for Arm's DSP extension, where they are exact for the layer.

The byte layouts here are those that templates/native/dsp_dot.j2 and dsp_taps.j2 read.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.compressed import CompressedKernel, Tables, packed_indices
from mcusplit.compiler.kernels.declaration import Terms, exceeded
from mcusplit.compiler.kernels.families import dsp_wide
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.folded import FoldedFinish, Sums, fold_finish
from mcusplit.compiler.kernels.layout import words
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Routine
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution

# Limits of the routines' immediate offsets, and on their scratch and length.
MAX_CHANNELS = 4094
MAX_DEPTH = 16384
MAX_DEPTHWISE_TAPS = 64
UNROLLED_DEPTH = 32
MAX_BLOCK_CHANNELS = 16
# With compressed weights the inputs are gathered again for each block, so blocks grow with the
# layer's tensors.
SCRATCH_SHARE = 1.25
_PARAMETERS = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())


@dataclass(frozen=True)
class DotRoutine(Routine):
    pixels: int
    depth: int
    channels: int
    block: int
    merged: bool
    one_scaling: bool
    signed: bool
    unrolled_depth: int = UNROLLED_DEPTH

    template = "dsp_dot"
    parameters = ("mcs_source_t stream", "const uint8_t *staged", "uint8_t *output")

    @property
    def instructions(self) -> int:
        written_depth = min(self.depth, UNROLLED_DEPTH + self.depth % UNROLLED_DEPTH)
        per_eight_values = 9 * self.pixels + (5 if self.merged else 10)
        return -(-written_depth // 8) * per_eight_values + 13 * self.pixels + 22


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
class ConvDsp(WindowKernel):
    clamp: Bounds
    two_pixels: DotRoutine | None
    one_pixel: DotRoutine | None

    name = "conv_dsp"
    parameters = _PARAMETERS

    @property
    def straight_values(self) -> int:
        """How many mcs_dsp_stage_inside is unrolled for."""
        channels, lines = self.window.input_channels, self.window.rows.taps
        run = channels * self.window.columns.taps
        return (
            lines * run if channels % 4 and run <= 32 and lines <= 12 and lines * run <= 100 else 0
        )

    def own_work(self, counts: Counts, blocks: int = 1) -> Terms:
        taps, width = counts.taps, counts.width
        stagings = counts.pixels * (blocks if counts.pixels > 2 else 1)
        paired_share = 1 if width == 1 else 1 - width % 2 / width
        straight = stagings * counts.inner_share * paired_share if self.straight_values else 0
        staged = "staged_bytes" if counts.inputs % 4 else "staged_words"
        terms: Terms = {
            "clamped": counts.outputs if self.clamp.narrows_int8 else 0,
            "pixels": counts.pixels * blocks,
            "taps": (stagings - straight) * taps if taps > 1 else 0,
            "staged_straight": straight * taps * counts.inputs,
            staged: (stagings - straight) * taps * counts.inputs,
        }
        for routine in filter(None, (self.two_pixels, self.one_pixel)):
            pairs = counts.rows * (width // 2 if routine.pixels == 2 else 1)
            pairs *= blocks * -(-routine.block // 2)
            kind = f"{routine.pixels}_pixels"
            terms[f"pairs_{kind}"] = pairs
            terms[f"products_{kind}_{'merged' if routine.merged else 'plain'}"] = (
                pairs * routine.depth
            )
        return terms

    def further_size_facts(self) -> list[str]:
        straight = exceeded("straight", self.straight_values, (0, 10, 20, 40, 70))
        return [*super().further_size_facts(), *straight]


@dataclass(frozen=True)
class ConvDspLut(CompressedKernel[ConvDsp]):
    block: int
    is_merged: bool
    own_words: int

    name = "conv_dsp_lut"
    parameters = (
        takes.output(),
        takes.source(),
        takes.constant("indices"),
        takes.constant("tables"),
        takes.constant("constants"),
        takes.scratch(),
    )
    loading_parameters = ("indices", "tables", "constants", "scratch")

    def work(self, rows: int) -> Terms:
        return super().work(rows) | self.conv.own_work(Counts(self.conv.window, rows), self.blocks)

    def further_size_facts(self) -> list[str]:
        return [*super().further_size_facts(), *self.conv.block_facts(self.block)]


@dataclass(frozen=True)
class DepthwiseDsp(WindowKernel):
    clamp: Bounds
    one_pixel: TapsRoutine

    name = "depthwise_dsp"
    parameters = _PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        return {
            "clamped": counts.outputs if self.clamp.narrows_int8 else 0,
            "taps": counts.pixels * counts.taps,
            "products": counts.outputs * counts.taps,
            "padding": counts.rows * counts.channels,
        }


def suits_dot(conv: Convolution) -> bool:
    is_small = conv.output_channels <= MAX_CHANNELS and conv.weights[0].size <= MAX_DEPTH
    return conv.output.dtype == INT8 and conv.groups == 1 and is_small


def call(operation: Operation) -> Call | None:
    if not layout.is_int8_convolution(operation):
        return None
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
        self.opening = words(finish.constants[:1, 1:], "<i4").ravel()[
            : 3 if self._one_scaling else 0
        ]

    def ordered(self, rows: Array) -> Array:
        """Each filter's weights, or their indices, padded to whole words and as they are read."""
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])
        if self._conv.input_channels % 4 == 0:  # The order in which SXTB16 widens a word of inputs.
            return rows.reshape(len(rows), -1, 4)[:, :, [0, 2, 1, 3]].reshape(len(rows), -1)
        return rows

    def kernel(self, block: int) -> ConvDsp:
        """Its routines compute this many channels in a call."""
        conv, width = self._conv, self._conv.window.columns.output_size
        return ConvDsp(
            images_of(conv),
            Bounds.of(conv.finish.clamp),
            two_pixels=self._routine(2, block) if width > 1 else None,
            one_pixel=self._routine(1, block) if width % 2 else None,
        )

    def _routine(self, pixels: int, block: int) -> DotRoutine:
        return DotRoutine(
            pixels,
            self.depth,
            self._conv.output_channels,
            block,
            self.is_merged,
            self._one_scaling,
            self._finish.is_signed,
        )


def _pairs(starts: Array, conv: Convolution) -> tuple[Array, Array]:
    """A pair that would pass the last channel ends there instead."""
    seconds = np.minimum(starts + 1, conv.output_channels - 1)
    return np.maximum(seconds - 1, 0), seconds


def _dot_call(conv: Convolution, finish: FoldedFinish) -> Call:
    dot, channels = DotLayout(conv, finish), conv.output_channels
    firsts, seconds = _pairs(np.arange(0, channels, 2), conv)
    low, high, own = dot.filters[firsts], dot.filters[seconds], dot.own_constants
    halfwords = 256 * high + (low if dot.is_merged else low & 0xFF)
    pairs = np.hstack([words(halfwords, "<i2"), own[firsts], own[seconds]])
    arguments: Arguments = {
        "stream": np.concatenate([dot.opening, pairs.ravel()]),
        "scratch": Scratch(dot.staged_bytes),
    }
    return window_call(dot.kernel(channels), conv, arguments)


def _depthwise_call(conv: Convolution, finish: FoldedFinish) -> Call:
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


def compressed_call(conv: Convolution, lut: Lut) -> Call | None:
    finish = fold_finish(conv.finish, Sums.of(conv)) if suits_dot(conv) else None
    if finish is None:
        return None
    dot, channels = DotLayout(conv, finish), conv.output_channels
    tensor_bytes = conv.sources[0].size_bytes + conv.output.size_bytes
    room_bytes = SCRATCH_SHARE * tensor_bytes if conv.output.elements > 2 * channels else 0
    most = int(max(2, min(MAX_BLOCK_CHANNELS, channels // 2, room_bytes // dot.depth)))
    # The last block overlaps the one before it, so that one routine serves them all.
    block = min(range(2, most + 1, 2), key=lambda size: -(-channels // size) * (size + 2))
    starts, indices = layout.tile_starts(channels, block), dot.ordered(lut.indices)
    own_words = dot.own_constants.shape[1]
    kernel = ConvDspLut(
        dot.kernel(block), Tables.of(lut), len(starts), block, dot.is_merged, own_words
    )
    pairs = [
        indices[first : first + 2].T for start in starts for first in range(start, start + block, 2)
    ]
    stream_bytes = dot.opening.nbytes + block * (dot.depth + 4 * own_words)
    arguments: Arguments = {
        "indices": packed_indices([np.concatenate(pairs)], lut),
        "tables": lut.tables.ravel(),
        "constants": np.concatenate([dot.opening, dot.own_constants.ravel()]),
        "scratch": Scratch(dot.staged_bytes + stream_bytes),
    }
    return window_call(kernel, conv, arguments)


FAMILY = Family("dsp", (ConvDsp, ConvDspLut, DepthwiseDsp), call, dsp_wide.FAMILY, compressed_call)
