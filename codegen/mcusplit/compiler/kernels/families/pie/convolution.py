"""Lays out convolutions, depthwise and dense layers for the routines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.compressed import block_size
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.pie import access, finishing
from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES
from mcusplit.compiler.kernels.families.pie.finishing import LANES, Finishing, Ramping
from mcusplit.compiler.kernels.families.pie.kernels import Layout, heads_with
from mcusplit.compiler.kernels.families.pie.ramps import Stairs, find_ramps
from mcusplit.compiler.kernels.families.pie.routines import (
    DepthwiseRoutine,
    DotRoutine,
    Pixels,
    TileRoutine,
)
from mcusplit.compiler.kernels.folded import Sums, fold_finish, fold_for_c
from mcusplit.compiler.kernels.windows import images_of
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

MAX_TAPS = 256
MAX_CHUNKS = 24
# A block goes over all the pixels while it is in the data cache. That has 16 KB at the least, and
# holds any tensors in PSRAM too.
CACHED_BYTES = 12 << 10
CONSTANT_BYTES_PER_CHANNEL = 22
# About what the scalar kernels take.
SCALAR_STEPS_PER_PRODUCT = 2.5
SCALAR_STEPS_PER_OUTPUT = 20


@dataclass(frozen=True)
class _Chunks:
    taps: int
    run: int
    count: int


class Arranger:
    def __init__(self, conv: Convolution, allowance: Allowance) -> None:
        self._wants_halves = allowance.wants_halves
        self._conv, self._filters = conv, layout.filters_of(conv)
        self._is_depthwise, self._run = layout.is_depthwise(conv), int(conv.weights.shape[3])
        self._per_group = conv.output_channels // conv.groups
        self._sums = Sums.of(conv)

    def best(self, most_bytes: float = np.inf) -> Layout | None:
        """None where the scalar kernels are as fast. A block is to take no more than `most_bytes`."""
        conv, images = self._conv, images_of(self._conv)
        if conv.window.taps > MAX_TAPS:
            return None
        is_reused = conv.output.elements > conv.output_channels
        cached_bytes = min(most_bytes, CACHED_BYTES if is_reused else np.inf)
        most = int(
            min(cached_bytes / (self._filters.shape[1] + CONSTANT_BYTES_PER_CHANNEL), 1 << 20)
        )
        dots = None if self._is_depthwise else self._dots(max(most, 1))
        # A weight that is used once is waited for, and single channels have the fewest constants.
        may_tile = (is_reused and most_bytes >= LANES * self._filters.shape[1]) or not dots
        tiles = self._tiles(max(most, LANES)) if may_tile else None

        def steps(each: Layout) -> float:
            return each.kernel(images).work(conv.window.output_rows)["routine_steps"]

        best = min(filter(None, (tiles, dots)), key=steps, default=None)
        scalar = (
            SCALAR_STEPS_PER_PRODUCT * conv.macs + SCALAR_STEPS_PER_OUTPUT * conv.output.elements
        )
        return best if best and steps(best) < scalar else None

    def _blocks(self, most: int, multiple: int) -> tuple[Pixels, Array, Array]:
        """With each block's first input and first output. The last block overlaps the one before."""
        conv, window = self._conv, self._conv.window
        inputs, outputs = conv.input_channels, conv.output_channels
        channels = inputs if self._is_depthwise else self._per_group
        size = channels if channels <= most else block_size(channels, most, multiple, multiple)
        if self._wants_halves:
            even = (x for x in range(multiple, size + 1, multiple) if channels % (2 * x) == 0)
            size = max((x for x in even if 4 * x >= size), default=size)
        starts, stride = layout.tile_starts(channels, size), 1
        if self._is_depthwise:  # With a multiplier, each pass gives one output for each input.
            stride = self._per_group
            input_offsets = np.tile(starts, stride)
            output_offsets = np.add.outer(np.arange(stride), stride * starts).ravel()
            input_unit = access.unit_of(inputs)
        else:
            input_offsets = np.arange(conv.groups).repeat(len(starts)) * self._run
            output_offsets = np.add.outer(np.arange(conv.groups) * channels, starts).ravel()
            is_one_run = conv.sources[0].elements == self._run and not window.is_padded
            input_unit = (
                VECTOR_BYTES if is_one_run and window.taps == 1 else access.unit_of(self._run)
            )
        output_unit = access.unit_of(channels) if stride == 1 and multiple == LANES else 1
        input_step = window.columns.stride * inputs
        pixels = Pixels(window.taps, input_step, input_unit, size, outputs, output_unit, stride)
        return pixels, input_offsets, output_offsets

    def _dots(self, most: int) -> Layout | None:
        if not (folded := fold_for_c(self._conv.finish, self._sums)):
            return None
        (finish, constants), (pixels, *offsets) = folded, self._blocks(most, 1)
        bounds = finish.clamp.low, finish.clamp.high
        routine = DotRoutine(pixels, self._run, finish.per_channel, finish.is_signed, *bounds)
        channels = np.add.outer(offsets[1], np.arange(pixels.channels))
        shared = [0, 0, *(vars(finish.scaling).values() if finish.scaling else (0, 0, 0))]
        words = np.hstack(
            [np.tile(shared, (len(channels), 1)), constants[channels].reshape(len(channels), -1)]
        )
        heads = layout.padded(words.astype("<i4").view(np.uint8), VECTOR_BYTES)
        runs = layout.padded(self._filters.reshape(-1, pixels.taps, self._run), VECTOR_BYTES)
        weights = runs.astype(np.int8).reshape(len(runs), -1)[channels]
        # The zeros after a lone run are left out of the weights, so that those can be compressed.
        depth = self._run if pixels.taps == 1 else weights.shape[2]
        parts = weights[..., :depth], weights[..., depth:].view(np.uint8)
        return Layout(routine, None, channels[..., None], heads_with(heads, *offsets), *parts)

    def _tiles(self, most: int) -> Layout | None:
        conv, chunks = self._conv, next(filter(self._fit, self._chunkings()), None)
        folded = fold_finish(conv.finish, self._sums)
        pixels, *offsets = self._blocks(most, LANES)
        if not chunks or not folded or pixels.output_stride > access.MAX_STRIDE:
            return None
        starts = layout.tile_starts(max(pixels.channels, LANES), LANES)
        lanes = np.add.outer(starts, np.arange(LANES)).clip(max=pixels.channels - 1)
        channels = np.add.outer(offsets[1], pixels.output_stride * lanes)
        stairs = Stairs.of(folded, self._sums, conv.finish.clamp)
        if not (found := finishing_for(stairs, channels, chunks.count)):
            return None
        ending, constants = found
        weights = self._filters.astype(np.int8)[channels].swapaxes(2, 3)
        skipped = np.zeros((*channels.shape[:2], weights.shape[2] % 2 * VECTOR_BYTES), np.uint8)
        return Layout(
            *self._routines(pixels, ending, chunks),
            channels,
            heads_with(finishing.head(conv.finish.clamp, ending.digit_bits), *offsets),
            weights.reshape(*channels.shape[:2], -1),
            np.concatenate([skipped, constants], 2),
        )

    def _routines(
        self, pixels: Pixels, ending: Finishing, chunks: _Chunks
    ) -> tuple[DepthwiseRoutine | TileRoutine | None, TileRoutine | None]:
        """For any pixel; and for those whose lines of taps are each one run, where taps are short."""
        if self._is_depthwise:
            return DepthwiseRoutine(pixels, ending, chunks.taps), None
        by_taps = TileRoutine(pixels, ending, chunks.taps, self._run, chunks.run)
        columns = self._conv.window.columns
        width, is_run = columns.taps, self._conv.groups == columns.dilation == columns.spacing == 1
        if not is_run or width == 1 or self._run >= VECTOR_BYTES or chunks.taps % width:
            return by_taps, None
        lines = replace(pixels, taps=pixels.taps // width, tap_stride=width)
        by_lines = TileRoutine(lines, ending, chunks.taps // width, *[width * self._run] * 2)
        return by_taps if columns.is_padded else None, by_lines

    def _chunkings(self) -> Iterator[_Chunks]:
        """From the fewest chunks to the most."""
        taps, run, width = self._conv.window.taps, self._run, self._conv.window.columns.taps
        for count in range(1, min(taps, MAX_CHUNKS) + 1):
            size = -(-taps // count)
            for own in (size + -size % width, size)[run >= VECTOR_BYTES :]:
                yield _Chunks(own, run, -(-taps // own))
        for pieces in range(2, MAX_CHUNKS // taps + 1):
            size = -(-run // (pieces * VECTOR_BYTES)) * VECTOR_BYTES
            if size < run:
                yield _Chunks(1, size, taps * -(-run // size))

    def _fit(self, chunks: _Chunks) -> bool:
        runs = layout.padded(
            self._filters.reshape(-1, self._conv.window.taps, self._run), chunks.run
        )
        cut = layout.padded(runs, chunks.taps, 1).reshape(len(runs), chunks.count, -1)
        return bool(np.abs(layout.sum_bounds(cut)).max() <= finishing.MAX_LANE_SUM)


def finishing_for(stairs: Stairs, channels: Array, chunks: int) -> tuple[Finishing, Array] | None:
    """With the constants of each tile, whose channels are along the last axis."""
    order = finishing.UNPACKED_ORDER
    shortfalls = np.resize(chunks * finishing.SHORTFALLS[order], channels.size)
    seen = stairs.seen(channels[..., order].ravel(), shortfalls)
    regroups = Finishing.regroups(chunks, is_signed=stairs.is_signed)
    digit_bits = seen.digit_bits if regroups else finishing.UNPACKED_DIGIT_BITS
    if not (ramps := find_ramps(seen, digit_bits)):
        return None
    ending = Finishing(Ramping(ramps.shift, stairs.is_signed), chunks, digit_bits)
    return ending, finishing.in_vectors(ramps.constants.reshape(*channels.shape, -1))
