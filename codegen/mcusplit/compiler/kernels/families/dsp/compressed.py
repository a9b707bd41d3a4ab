"""Convolutions and dense layers whose weights are indices into tables."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.compressed import (
    TUNED_LOADING_PARAMETERS,
    TUNED_PARAMETERS,
    CompressedKernel,
    Tables,
    block_size,
    packed_indices,
)
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp import streams
from mcusplit.compiler.kernels.families.dsp.convolution import ConvDsp, best_tiling
from mcusplit.compiler.kernels.families.dsp.dot_routine import Weights
from mcusplit.compiler.kernels.folded import FoldedFinish
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds
from mcusplit.compiler.kernels.windows import Counts, images_of, window_call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops.convolution import Convolution

MAX_BLOCK_CHANNELS = 16
# The inputs are gathered again for each block, so blocks grow with the layer's tensors.
SCRATCH_SHARE = 1.25


@dataclass(frozen=True)
class ConvDspLut(CompressedKernel[ConvDsp]):
    block: int
    is_merged: bool
    own_words: int

    name = "conv_dsp_lut"
    parameters = TUNED_PARAMETERS
    loading_parameters = TUNED_LOADING_PARAMETERS

    def work(self, rows: int) -> Terms:
        counts = Counts(self.conv.window, rows)
        stages_once = counts.pixels == self.conv.pixels
        return super().work(rows) | self.conv.own_work(counts, self.blocks, stages_once=stages_once)

    def further_size_facts(self) -> list[str]:
        return [*super().further_size_facts(), *self.conv.block_facts(self.block)]


def expanding_call(conv: Convolution, finish: FoldedFinish, lut: Lut) -> Call:
    # Four pairs of indices fill whole bytes.
    tiling = best_tiling(images_of(conv), None, depth_multiple=4, most_filters=2)
    indices, channels = (
        tiling.ordered(lut.indices.reshape(conv.weights.shape)),
        conv.output_channels,
    )
    depth = indices.shape[1]
    tensor_bytes = conv.sources[0].size_bytes + conv.output.size_bytes
    room_bytes = SCRATCH_SHARE * tensor_bytes if conv.output.elements > 2 * channels else 0
    block = block_size(
        channels, int(min(MAX_BLOCK_CHANNELS, channels // 2, room_bytes // depth)), 2, 2
    )
    starts, weights = layout.tile_starts(channels, block), streams.weights_for(conv.weights)
    endings = streams.Endings.folded(finish, weights, np.arange(channels)[:, None])
    own_words = endings.after.shape[1]
    plain = tiling.kernel(endings.arithmetic, Bounds.of(conv.finish.clamp), block)
    is_merged = weights == Weights.MERGED
    kernel = ConvDspLut(plain, len(starts), Tables.of(lut), block, is_merged, own_words)
    pairs = [
        indices[first : first + 2].T for start in starts for first in range(start, start + block, 2)
    ]
    stream_bytes = 4 * len(endings.opening) + block * (depth + 4 * own_words)
    arguments: Arguments = {
        "indices": packed_indices([np.concatenate(pairs)], lut),
        "tables": lut.tables.ravel(),
        "constants": np.concatenate([endings.opening, endings.after.ravel()]).astype("<u4"),
        "scratch": Scratch(plain.staged_bytes + stream_bytes),
    }
    return window_call(kernel, conv, arguments)
