"""Convolutions and dense layers: the choice of a tile, and its stream."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms, exceeded
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.dsp import streams
from mcusplit.compiler.kernels.families.dsp.dot_routine import (
    Arithmetic,
    DotRoutine,
    Ending,
    Tile,
    Weights,
    unrolled,
)
from mcusplit.compiler.kernels.folded import FoldedFinish, Sums
from mcusplit.compiler.kernels.lines import find_lines
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Images
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import INT8, Array
from mcusplit.ir.ops.convolution import Convolution

# Limits of the routines' immediate offsets, and on their scratch and length.
MAX_OFFSET_BYTES = 4095
MAX_CHANNELS = 4094
MAX_DEPTH = 16384
MAX_LANES = 12
# How many multiplications a routine is written with. The most still fits a code cache of 1 KB.
LEAN_MULTIPLIES, USUAL_MULTIPLIES, LAVISH_MULTIPLIES = 48, 96, 128
# Tiles are compared as if flash had five wait states for eight bytes.
CYCLES_PER_STREAM_BYTE = 0.625
CYCLES_PER_STAGED_WORD, CYCLES_PER_STAGED_BYTE = 6, 3
# A second routine for the last pixels of a row must earn its flash.
SECOND_ROUTINE_HANDICAP = 1.06
PARAMETERS = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())


@dataclass(frozen=True)
class ConvDsp(WindowKernel):
    clamp: Bounds
    pixels: int
    lanes: int
    shares_columns: bool
    lane_depth: int
    whole: DotRoutine
    rest: DotRoutine | None

    name = "conv_dsp"
    parameters = PARAMETERS

    @property
    def staged_bytes(self) -> int:
        return 2 * self.lanes * self.lane_depth

    def own_work(self, counts: Counts, blocks: int = 1, *, stages_once: bool = False) -> Terms:
        tiles = counts.rows * -(-counts.width // self.pixels)
        rests = counts.rows if self.rest else 0
        terms = Counter(self.whole.work(blocks * (tiles - rests), self.lane_depth / 2))
        if self.rest:
            terms.update(self.rest.work(blocks * rests, self.lane_depth / 2))
        taps = self.window.rows.taps if self.shares_columns else counts.taps
        stagings = tiles * (1 if stages_once else blocks)
        return {
            **terms,
            **staging_work(self.window, stagings * taps, self.lanes),
            "clamped": counts.outputs if self.clamp.narrows_int8 else 0,
            "pixels": 0,
            "outputs": 0,
            "tiles": tiles * blocks,
        }

    def further_size_facts(self) -> list[str]:
        staged = "bytes" if self.window.input_channels % 4 else "words"
        lanes = exceeded(f"lanes of {staged}", self.lanes, (0, 1, 2, 4, 6, 8))
        return [*super().further_size_facts(), *lanes]


def staging_work(window: Images, taps: float, lanes: int) -> Terms:
    """Of mcs_dsp_stage_tap, for so many calls."""
    channels = window.input_channels
    kind, units = ("bytes", channels) if channels % 4 else ("words", channels // 4)
    return {
        "taps": taps if window.sliding.taps > 1 else 0,
        "checked_lanes": taps * min(lanes, 2) * units if window.columns.is_padded else 0,
        f"turns_of_{kind}": taps * units,
        f"staged_{kind}": taps * units * lanes,
    }


def suits_dot(conv: Convolution) -> bool:
    is_small = conv.output_channels <= MAX_CHANNELS and conv.weights[0].size <= MAX_DEPTH
    return conv.output.dtype == INT8 and conv.groups == 1 and is_small


def lean_scratch_bytes(window: Images) -> int:
    """For two whole windows."""
    depth = window.sliding.taps * window.input_channels
    return 2 * (depth + -depth % 4) * min(window.columns.output_size, 2)


def multiplies_for(allowance: Allowance | None) -> int:
    if allowance is None:
        return LEAN_MULTIPLIES
    return LAVISH_MULTIPLIES if allowance.is_lavish else USUAL_MULTIPLIES


@dataclass(frozen=True)
class Tiling:
    window: Images
    tile: Tile
    has_rest: bool
    """Whether a second routine takes the last pixels of a row. Otherwise the last tile overlaps."""
    multiplies: int
    depth_multiple: int = 2

    @property
    def lane_depth(self) -> int:
        depth = self.window.sliding.taps * self.window.input_channels // self.tile.taps
        return depth + -depth % self.depth_multiple

    def ordered(self, filters: Array) -> Array:
        """From [channel, row tap, column tap, input] to [channel, place], as they are read."""
        lanes = filters.swapaxes(1, 2)[:, self.tile.tap_order] if self.tile.taps > 1 else filters
        lanes = streams.in_staged_order(
            lanes.reshape(len(filters), self.tile.taps, -1),
            self.lane_depth,
            by_words=self.window.input_channels % 4 == 0,
        )
        return lanes.reshape(*lanes.shape[:2], -1, 2).swapaxes(1, 2).reshape(len(filters), -1)

    def kernel(self, arithmetic: Arithmetic, clamp: Bounds, channels: int) -> ConvDsp:
        """Its routines compute this many channels in a call."""
        tile = self.tile

        def routine(own: Tile, multiplies: int) -> DotRoutine:
            most = max(1, multiplies // (own.pixels * own.filters * own.taps))
            steps = unrolled(self.lane_depth // 2, most)
            pixel_bytes = self.window.output_channels if own.pixels > 1 else 0
            return DotRoutine(own, tile.lanes, arithmetic, *steps, channels, pixel_bytes)

        rest = replace(tile, pixels=self.window.columns.output_size % tile.pixels)
        return ConvDsp(
            self.window,
            clamp,
            tile.pixels,
            tile.lanes,
            tile.taps > 1,
            self.lane_depth,
            # One pixel has more weights to load and unpack for each multiplication.
            routine(tile, self.multiplies if tile.pixels > 1 else 2 * self.multiplies // 3),
            routine(rest, self.multiplies // 2) if self.has_rest else None,
        )

    @property
    def row_cycles(self) -> float:
        """Roughly, to compare tilings by."""
        channels, tile = self.window.output_channels, self.tile
        kernel = self.kernel(Arithmetic(Weights.MERGED, Ending.LINE), Bounds(-128, 127), channels)
        work = kernel.own_work(Counts(self.window, 1))
        return (
            routine_cycles(work, work["tiles"] * channels * (self.lane_depth * tile.taps + 12))
            + CYCLES_PER_STAGED_WORD * work.get("staged_words", 0)
            + CYCLES_PER_STAGED_BYTE * work.get("staged_bytes", 0)
        )


def routine_cycles(work: Terms, stream_bytes: float) -> float:
    return work["routine_steps"] + work["routine_waits"] + CYCLES_PER_STREAM_BYTE * stream_bytes


@functools.lru_cache(1 << 12)
def best_tiling(
    window: Images, allowance: Allowance | None, depth_multiple: int = 2, most_filters: int = 4
) -> Tiling:
    room_bytes = lean_scratch_bytes(window) + (allowance.scratch_bytes if allowance else 0)
    is_lavish, width = allowance and allowance.is_lavish, window.columns.output_size
    tilings = (
        Tiling(window, tile, has_rest, multiplies_for(allowance), depth_multiple)
        for tile in _tiles(window, most_filters)
        for has_rest in sorted({False, width % tile.pixels > 0})
    )
    return min(
        (x for x in tilings if is_lavish or 2 * x.tile.lanes * x.lane_depth <= room_bytes),
        key=lambda x: x.row_cycles * (SECOND_ROUTINE_HANDICAP if x.has_rest else 1),
    )


def _tiles(window: Images, most_filters: int) -> Iterator[Tile]:
    columns, channels = window.columns, window.output_channels
    if columns.output_size == 1:
        yield from (Tile(1, size) for size in (2, 4) if size <= max(2, min(channels, most_filters)))
    shares = columns.stride < columns.taps and columns.dilation == columns.spacing == 1
    for pixels in range(2, min(columns.output_size, 4) + 1):
        if (pixels - 1) * channels < MAX_OFFSET_BYTES:
            yield Tile(pixels)
            shared = Tile(pixels, 2, columns.taps, columns.stride)
            yield from [shared] if shares and shared.lanes <= MAX_LANES else []


def dot_call(conv: Convolution, finish: FoldedFinish, allowance: Allowance | None) -> Call:
    tiling, channels = best_tiling(images_of(conv), allowance), conv.output_channels
    blocks = streams.blocks_of(channels, tiling.tile.filters)
    weights = streams.weights_for(layout.filters_of(conv))
    # With one scaling, lines would take three times the constants.
    wants_lines = not streams.has_one_scaling(finish) or (allowance and allowance.is_lavish)
    lines = find_lines(finish, Sums.of(conv), conv.finish.clamp) if wants_lines else None
    endings = streams.Endings.on_lines(lines, weights, blocks) if lines else None
    endings = endings or streams.Endings.folded(finish, weights, blocks)
    kernel = tiling.kernel(endings.arithmetic, Bounds.of(conv.finish.clamp), channels)
    arguments: Arguments = {
        "stream": endings.stream(tiling.ordered(conv.weights)[blocks]),
        "scratch": Scratch(kernel.staged_bytes),
    }
    return window_call(kernel, conv, arguments)
