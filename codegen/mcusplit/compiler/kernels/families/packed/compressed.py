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
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.packed.common import LANES
from mcusplit.compiler.kernels.families.packed.convolution import Arrangement, ConvPacked
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.windows import Counts, window_call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops.convolution import Convolution

MAX_BLOCK_CHANNELS = 32
STAGING_CHANNELS = 3
INDICES_AT_ONCE = 8
MAX_CHUNKS = 1 << 15


@dataclass(frozen=True)
class ConvPackedLut(CompressedKernel[ConvPacked]):
    blanks: int

    name = "conv_packed_lut"
    parameters = TUNED_PARAMETERS
    loading_parameters = TUNED_LOADING_PARAMETERS

    @property
    def separate_blocks(self) -> int:
        return 1 if self.conv.window.output_channels % self.conv.block else self.blocks

    def work(self, rows: int) -> Terms:
        conv = self.conv
        counts = Counts(conv.window, rows, self.blocks * conv.block)
        return conv.work_in_passes(counts, self.blocks) | self.work_in_every_call()

    def work_in_every_call(self) -> Terms:
        conv, kind = self.conv, "expanded" if self.lut.bits == 4 else "expanded_slowly"
        chunks = self.blocks * conv.block * conv.chunks
        return {
            kind: chunks * conv.chunk_depth,
            "expansions": chunks / conv.lanes,
            "blanks": self.blocks * conv.block * self.blanks,
        }


def expanding_call(conv: Convolution, lut: Lut, lanes: int, allowance: Allowance) -> Call | None:
    plan, channels = Arrangement(conv, lanes), conv.output_channels
    chunks = plan.chunks
    if plan.ending is None or chunks.count > MAX_CHUNKS:
        return None
    channel_bytes = chunks.count * chunks.depth + plan.total_bytes
    # The portable kernel has four filters in scratch too.
    most = LANES + (allowance.scratch_bytes + allowance.idle_bytes) // channel_bytes
    most = MAX_BLOCK_CHANNELS if allowance.is_lavish else min(most, MAX_BLOCK_CHANNELS)
    most = min(most, channels // 2) if allowance.wants_halves else most
    block = block_size(channels, most, LANES, STAGING_CHANNELS)
    starts, plain = layout.tile_starts(channels, block), plan.kernel(plan.ending, block)
    ordered = chunks.of(lut.indices.reshape(channels, -1))[np.add.outer(starts, np.arange(block))]
    tiles = ordered.reshape(len(starts), -1, plan.lanes, *ordered.shape[2:]).transpose(
        0, 3, 1, 4, 2
    )
    indices = layout.padded(tiles.reshape(-1, chunks.depth * plan.lanes), INDICES_AT_ONCE)
    chunk, place = np.nonzero(chunks.of(np.ones_like(plan.filters[:1]))[0] == 0)
    blanks = chunk << 16 | place << 8 | 128 * chunks.is_staged[chunk, place]
    kernel = ConvPackedLut(plain, len(starts), Tables.of(lut), len(blanks))
    arguments: Arguments = {
        "indices": packed_indices([indices], lut),
        "tables": (lut.tables.ravel().astype(np.int16) + 128).astype(np.uint8),
        "constants": np.concatenate([blanks, plan.ending.constants.ravel()]).astype(np.int32),
        "scratch": Scratch(plain.totals_offset + block * channel_bytes + INDICES_AT_ONCE),
    }
    return window_call(kernel, conv, arguments)
