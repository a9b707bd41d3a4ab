"""The int8 convolutions for 32-bit cores with no vector instructions.

firmware/kernels/mcs_packed.h explains the arithmetic, whose bounds are checked here.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.folded import Folded, Sums, fold_for_c
from mcusplit.compiler.kernels.layout import padded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution

LANES = 4
# Enough for the host too, which runs these kernels in tests.
POINTER_BYTES = 8
MAX_TAPS = 256
TRIPLE_OFFSET = 2**20
# With these, scratch stays near 1 KB. Totals are held for more channels where chunks take turns,
# as each block then stages its inputs again.
MAX_WHOLE_TRIPLE_DEPTH = 144
MAX_TRIPLE_DEPTH = 96
MAX_QUAD_DEPTH = 256
WHOLE_TOTALS_BYTES = 192
TOTALS_BYTES = 384


_PARAMETERS = (
    takes.output(),
    takes.source(),
    takes.constant("weights"),
    takes.constant("constants"),
    takes.scratch(),
)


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
    parameters = _PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        sets, per_group = counts.rows * -(-counts.width // 3), counts.channels // self.groups
        blocks = sets * self.groups * -(-per_group // self.block)
        runs = (blocks if self.chunks > 1 else sets * self.groups) * self.chunks * self.chunk_runs
        singles = per_group % self.lanes if counts.width > 1 else 0
        chunks, tiled = sets * self.groups * self.chunks, per_group - singles
        filters = chunks * (tiled + -tiled % self.lanes)
        return self.finish.work(sets * counts.channels * min(counts.width, 3)) | {
            "pixels": sets,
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


@dataclass(frozen=True)
class DepthwisePacked(WindowKernel):
    finish: Folded
    lanes: int
    padding_offset: int = plain_number()

    name = "depthwise_packed"
    parameters = _PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        tiles = counts.outputs / counts.inputs * -(-counts.inputs // self.lanes)
        return {
            **counts.pointing_work,
            **self.finish.work(counts.outputs),
            "products_looped" if counts.taps > 9 else "products": counts.outputs * counts.taps,
            "tile_taps": tiles * counts.taps,
        }


@dataclass(frozen=True, eq=False)
class _Finish:
    description: Folded
    constants: Array
    """[channel, word]"""


def _fold(conv: Convolution, excess: Array | int = 0) -> _Finish | None:
    """For mcs_folded.h, and sums that come out too large by `excess`."""
    folded = fold_for_c(conv.finish, Sums.of(conv))
    if folded is None:
        return None
    description, constants = folded
    constants[:, 0] -= excess
    return _Finish(description, constants.astype(np.int32))


def call(operation: Operation, lanes: int = LANES) -> Call | None:
    if not layout.is_int8_convolution(operation) or operation.window.taps > MAX_TAPS:
        return None
    return (_depthwise_call if layout.is_depthwise(operation) else _dot_call)(operation, lanes)


def _whole_words(size_bytes: int) -> int:
    return size_bytes + -size_bytes % 4


def _padding_bytes(conv: Convolution, count: int) -> int:
    return _whole_words(count) if conv.window.is_padded else 0


class Chunks:
    """How a window's inputs are cut into runs, and those gathered into chunks."""

    def __init__(self, conv: Convolution, max_depth: int, multiple: int) -> None:
        taps, channels = conv.window.taps, int(conv.weights.shape[3])
        self.run = -(-channels // -(-channels // max_depth))
        starts = layout.tile_starts(channels, self.run)
        self.count = -(-taps * len(starts) // (max_depth // self.run))
        self.runs = -(-taps * len(starts) // self.count)
        self.depth = self.runs * self.run + -self.runs * self.run % multiple
        inputs = np.add.outer(starts, np.arange(self.run))
        is_repeat = inputs < self.run * np.arange(len(starts))[:, None]
        places = np.add.outer(channels * np.arange(taps), inputs)
        self._places, self._is_new = (
            self._cut(each) for each in (places, np.broadcast_to(~is_repeat, places.shape))
        )
        self.is_staged = self._cut(np.ones_like(places, bool))

    def _cut(self, runs: Array) -> Array:
        chunks = padded(runs.ravel(), self.runs * self.run).reshape(self.count, -1)
        return padded(chunks, self.depth)

    def of(self, filters: Array) -> Array:
        """[channel, chunk, place], with 0 for what is staged twice or not at all."""
        return np.asarray(filters[:, self._places] * self._is_new)


def _triple_chunks(conv: Convolution, filters: Array) -> Chunks:
    """The longest whose sums fit. Those of 63 values always do."""
    depth = filters.shape[1]
    max_depth = depth if depth <= MAX_WHOLE_TRIPLE_DEPTH else MAX_TRIPLE_DEPTH
    while True:
        chunks = Chunks(conv, max_depth, 2)
        least, most = layout.sum_bounds(chunks.of(filters))
        if least.min() >= -TRIPLE_OFFSET and most.max() < TRIPLE_OFFSET:
            return chunks
        max_depth = chunks.runs * chunks.run - 1


def _interleaved(weights: Array, lanes: int) -> Array:
    """From [channel, place] to [tile, place, lane], with any last channels after those, singly."""
    whole = len(weights) - len(weights) % lanes
    tiles = weights[:whole].reshape(-1, lanes, weights.shape[1]).swapaxes(1, 2)
    return np.concatenate([tiles.ravel(), weights[whole:].ravel()])


def _dot_call(conv: Convolution, lanes: int) -> Call | None:
    filters, per_group = layout.filters_of(conv), conv.output_channels // conv.groups
    is_triple = conv.window.columns.output_size > 1
    if is_triple:
        chunks = _triple_chunks(conv, filters)
        finish = _fold(conv, chunks.count * TRIPLE_OFFSET)
    else:
        chunks, lanes = Chunks(conv, MAX_QUAD_DEPTH, 4), LANES
        finish = _fold(conv, 128 * filters.sum(1))
    if finish is None:
        return None
    total_bytes = 12 if is_triple else 4
    most = (TOTALS_BYTES if chunks.count > 1 else WHOLE_TOTALS_BYTES) // total_bytes
    block = _whole_words(-(-per_group // -(-per_group // most)))
    stored = np.where(chunks.is_staged, chunks.of(filters) + 128, 0)
    blocks = [
        padded(group[first : first + block], 1 if is_triple else LANES, 0)
        for group in np.split(stored, conv.groups)
        for first in range(0, per_group, block)
    ]
    weights = [_interleaved(chunk, lanes) for each in blocks for chunk in each.swapaxes(0, 1)]
    padding_offset = POINTER_BYTES * conv.window.rows.taps
    staged_offset = padding_offset + _padding_bytes(conv, chunks.run)
    totals_offset = staged_offset + chunks.depth * (8 if is_triple else 1)
    kernel = ConvPacked(
        images_of(conv),
        finish.description,
        groups=conv.groups,
        block=block,
        lanes=lanes,
        run=chunks.run,
        chunk_runs=chunks.runs,
        chunk_depth=chunks.depth,
        chunks=chunks.count,
        padding_offset=padding_offset,
        staged_offset=staged_offset,
        totals_offset=totals_offset,
    )
    stream = np.concatenate(weights).astype(np.uint8)
    arguments: Arguments = {
        "weights": stream if is_triple else stream.view("<u4"),
        "constants": finish.constants.ravel(),
        "scratch": Scratch(totals_offset + block * total_bytes),
    }
    return window_call(kernel, conv, arguments)


def _depthwise_call(conv: Convolution, lanes: int) -> Call | None:
    finish, channels = _fold(conv), conv.input_channels
    if finish is None:
        return None
    passes = np.arange(conv.output_channels).reshape(channels, -1).T
    filters = layout.filters_of(conv)
    weights = [
        filters[each[i : i + lanes]].T.ravel() for each in passes for i in range(0, channels, lanes)
    ]
    padding_offset = POINTER_BYTES * conv.window.taps
    kernel = DepthwisePacked(images_of(conv), finish.description, lanes, padding_offset)
    arguments: Arguments = {
        "weights": np.concatenate(weights).astype(np.int8),
        "constants": finish.constants[passes].ravel(),
        "scratch": Scratch(padding_offset + _padding_bytes(conv, channels)),
    }
    return window_call(kernel, conv, arguments)


FAMILY = Family("packed", (ConvPacked, DepthwisePacked), call, portable.FAMILY, is_plain_c=True)
