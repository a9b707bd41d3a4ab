"""Convolutions and dense layers, three pixels or four filters at a time."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.blocks import BlockKernel
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.packed.chunks import (
    MAX_QUAD_DEPTH,
    TRIPLE_OFFSET,
    Chunks,
    triple_chunks,
)
from mcusplit.compiler.kernels.families.packed.common import (
    LANES,
    PARAMETERS,
    POINTER_BYTES,
    Ending,
    fold,
    padding_bytes,
    whole_words,
)
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.layout import padded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

# Totals are held for more channels where chunks take turns, as each block then stages its inputs again.
WHOLE_TOTALS_BYTES = 192
TOTALS_BYTES = 384
# Of the flash's cache, for one pass's constants. The kernel's code needs the rest.
CACHE_SHARE = 0.7
LEAST_CACHE_BYTES = 4096


@dataclass(frozen=True)
class ConvPacked(WindowKernel):
    finish: Folded
    groups: int
    block: int
    lanes: int
    run: int
    chunk_runs: int
    chunk_depth: int
    chunks: int
    padding_offset: int = plain_number()
    staged_offset: int = plain_number()
    totals_offset: int = plain_number()

    name = "conv_packed"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        return self.work_in_passes(counts, 1)

    def work_in_passes(self, counts: Counts, passes: int) -> Terms:
        sets, per_group = counts.rows * -(-counts.width // 3), counts.channels // self.groups
        blocks = sets * self.groups * -(-per_group // self.block)
        runs = (
            (blocks if self.chunks > 1 else sets * self.groups * passes)
            * self.chunks
            * self.chunk_runs
        )
        singles = per_group % self.lanes if counts.width > 1 else 0
        chunks, tiled = sets * self.groups * self.chunks, per_group - singles
        filters = chunks * (tiled + -tiled % self.lanes)
        return self.finish.work(sets * counts.channels * min(counts.width, 3)) | {
            "calls": 1,
            "rows": counts.rows * passes,
            "pixels": sets * passes,
            "chunks": blocks * self.chunks,
            "runs_padded" if counts.window.is_padded else "runs": runs,
            "staged": runs * self.run,
            "filters": filters,
            "products": filters * self.chunk_depth,
            "products_single": chunks * singles * self.chunk_depth,
        }

    def variant_words(self) -> list[str]:
        return ["single"] if self.window.columns.output_size == 1 else []

    def further_size_facts(self) -> list[str]:
        return [*super().further_size_facts(), *self.block_facts(self.block)]


def interleaved(weights: Array, lanes: int) -> Array:
    """From [channel, place] to [tile, place, lane], with any last channels after those, singly."""
    whole = len(weights) - len(weights) % lanes
    tiles = weights[:whole].reshape(-1, lanes, weights.shape[1]).swapaxes(1, 2)
    return np.concatenate([tiles.ravel(), weights[whole:].ravel()])


@dataclass(frozen=True)
class ConvPackedPasses(BlockKernel[ConvPacked]):
    """Goes over the image once for each set of filters that the flash's cache holds, or a core takes."""

    pass_channels: int

    name = "conv_packed_passes"
    shares_fit_of = ConvPacked.name
    parameters = PARAMETERS

    @property
    def separate_blocks(self) -> int:
        return self.blocks

    def size_facts(self) -> list[str]:
        return [*self.conv.size_facts(), self.variant]

    def work(self, rows: int) -> Terms:
        return self.conv.work_in_passes(Counts(self.conv.window, rows), self.blocks)


class Arrangement:
    """How one layer's inputs are staged, and what follows from that."""

    def __init__(self, conv: Convolution, lanes: int) -> None:
        self._conv, self.filters = conv, layout.filters_of(conv)
        self.is_triple = conv.window.columns.output_size > 1
        self.total_bytes, self.lanes = (12, lanes) if self.is_triple else (4, LANES)
        if self.is_triple:
            self.chunks = triple_chunks(conv, self.filters)
            self.ending = fold(conv, self.chunks.count * TRIPLE_OFFSET)
        else:
            self.chunks = Chunks(conv, MAX_QUAD_DEPTH, 4)
            self.ending = fold(conv, 128 * self.filters.sum(1))

    def kernel(self, ending: Ending, block: int) -> ConvPacked:
        conv, chunks = self._conv, self.chunks
        padding_offset = POINTER_BYTES * conv.window.rows.taps
        staged_offset = padding_offset + padding_bytes(conv, chunks.run)
        return ConvPacked(
            images_of(conv),
            ending.description,
            groups=conv.groups,
            block=block,
            lanes=self.lanes,
            run=chunks.run,
            chunk_runs=chunks.runs,
            chunk_depth=chunks.depth,
            chunks=chunks.count,
            padding_offset=padding_offset,
            staged_offset=staged_offset,
            totals_offset=staged_offset + chunks.depth * (8 if self.is_triple else 1),
        )


def dot_call(conv: Convolution, lanes: int, allowance: Allowance | None) -> Call | None:
    plan, per_group = Arrangement(conv, lanes), conv.output_channels // conv.groups
    if plan.ending is None:
        return None
    most = (TOTALS_BYTES if plan.chunks.count > 1 else WHOLE_TOTALS_BYTES) // plan.total_bytes
    stored = np.where(plan.chunks.is_staged, plan.chunks.of(plan.filters) + 128, 0)
    cached = per_group
    if (
        allowance
        and allowance.cache_bytes >= LEAST_CACHE_BYTES
        and conv.groups == 1
        and plan.is_triple
    ):
        channel_bytes = stored[0].size + plan.ending.constants[0].nbytes
        cached = int(CACHE_SHARE * allowance.cache_bytes / channel_bytes) // LANES * LANES or cached
    if allowance and allowance.wants_halves and conv.groups == 1:
        passes = -(-per_group // cached)
        cached = whole_words(-(-per_group // (passes + passes % 2)))
    block = whole_words(-(-per_group // -(-per_group // min(most, cached))))
    if allowance and allowance.wants_halves:
        block = whole_words(-(-cached // -(-cached // most)))
        cached += -cached % block
    blocks = [
        padded(group[first : first + block], 1 if plan.is_triple else LANES, 0)
        for group in np.split(stored, conv.groups)
        for first in range(0, per_group, block)
    ]
    weights = [interleaved(chunk, plan.lanes) for each in blocks for chunk in each.swapaxes(0, 1)]
    stream, plain = np.concatenate(weights).astype(np.uint8), plan.kernel(plan.ending, block)
    arguments: Arguments = {
        "weights": stream if plan.is_triple else stream.view("<u4"),
        "constants": plan.ending.constants.ravel(),
        "scratch": Scratch(plain.totals_offset + block * plan.total_bytes),
    }
    if cached >= per_group:
        return window_call(plain, conv, arguments)
    pass_channels = cached // block * block
    kernel = ConvPackedPasses(plain, -(-per_group // pass_channels), pass_channels)
    return window_call(kernel, conv, arguments)
