"""Transposed convolutions, a phase at a time."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.packed.chunks import (
    MAX_TRIPLE_DEPTH,
    TRIPLE_OFFSET,
    fits_triple,
)
from mcusplit.compiler.kernels.families.packed.common import PARAMETERS, fold, whole_words
from mcusplit.compiler.kernels.families.packed.convolution import TOTALS_BYTES, interleaved
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.phases import phases_of, weights_by_phase
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

TRIPLE_BYTES = 12
# The sums of so many products always fit.
SAFE_DEPTH = 63


@dataclass(frozen=True)
class TransposedPacked(WindowKernel):
    finish: Folded
    block: int
    lanes: int
    run: int
    chunk_runs: int
    staged_offset: int = plain_number()
    totals_offset: int = plain_number()

    name = "transposed_packed"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        window, channels = self.window, counts.channels
        sets = runs = chunks = 0.0
        for (rows, down), (width, across) in product(
            *map(phases_of, (window.rows, window.columns))
        ):
            own_sets = counts.rows / window.rows.output_size * rows * -(-width // 3)
            own_runs = down * across * counts.inputs // self.run
            sets, runs = sets + own_sets, runs + own_sets * own_runs
            chunks += own_sets * -(-own_runs // self.chunk_runs)
        blocks, singles = -(-channels // self.block), channels % self.lanes
        return self.finish.work(3 * sets * channels) | {
            "pixels": sets * blocks,
            "runs": runs * blocks,
            "staged": runs * blocks * self.run,
            "filters": chunks * channels,
            "products": runs * self.run * (channels - singles),
            "products_single": runs * self.run * singles,
        }


def _cut(part: Array, depth: int) -> list[Array]:
    """Into chunks of [channel, place]."""
    filters = part.reshape(len(part), -1).astype(np.int64)
    return np.split(filters, range(depth, filters.shape[1], depth), 1)


def transposed_call(conv: Convolution, lanes: int) -> Call | None:
    parts, channels, inputs = weights_by_phase(conv), conv.output_channels, conv.input_channels
    if conv.groups > 1 or not all(part.size for part in parts):
        return None
    for most_depth in (MAX_TRIPLE_DEPTH, SAFE_DEPTH):
        run = max(size for size in range(1, most_depth + 1) if inputs % size == 0)
        depth = min(most_depth // run * run, parts[0][0].size)
        phases = [_cut(part, depth) for part in parts]
        if all(fits_triple(chunk) for chunks in phases for chunk in chunks):
            break
    folded = (
        fold(replace(conv, weights=part), len(chunks) * TRIPLE_OFFSET)
        for part, chunks in zip(parts, phases, strict=True)
    )
    endings = [ending for ending in folded if ending]
    if len(endings) < len(parts) or len({ending.description for ending in endings}) > 1:
        return None
    block = whole_words(-(-channels // -(-channels // (TOTALS_BYTES // TRIPLE_BYTES))))
    streams = [
        np.concatenate(
            [
                interleaved(layout.padded(chunk[first : first + block] + 128, 2), lanes)
                for first in range(0, channels, block)
                for chunk in chunks
            ]
        )
        for chunks in phases
    ]
    starts = np.cumsum([0, *(len(stream) for stream in streams[:-1])])
    totals_offset = whole_words(run) + 8 * (depth + depth % 2)
    shape = (block, lanes, run, depth // run, whole_words(run), totals_offset)
    constants = [starts, *(ending.constants.ravel() for ending in endings)]
    arguments: Arguments = {
        "weights": np.concatenate(streams).astype(np.uint8),
        "constants": np.concatenate(constants).astype(np.int32),
        "scratch": Scratch(totals_offset + TRIPLE_BYTES * block),
    }
    kernel = TransposedPacked(images_of(conv), endings[0].description, *shape)
    return window_call(kernel, conv, arguments)
