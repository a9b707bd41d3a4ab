"""int16 depthwise convolutions. A routine is written for the layer's row, without the padding's taps."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp_wide.rounding import (
    Rounding,
    largest_int16_sums,
    rounded,
)
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Routine
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import INT16, Array
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.window import Axis

TILE_PIXELS = 3
SPARE_REGISTERS = 5
# Each tile that meets a border has code of its own, which limits how wide a filter can be.
MAX_INSTRUCTIONS = 2000
MAX_COLUMN_TAPS = 64


@dataclass(frozen=True, order=True)
class Value:
    is_input: bool
    column: int
    """Of the filter, or of the input counted from the tile's first window."""


@dataclass(frozen=True)
class Batch:
    """Loads, which are quicker together, and the products that they allow."""

    loads: tuple[tuple[int, Value], ...]
    """Each with its register."""
    products: tuple[tuple[int, int, int], ...]
    """The pixel, and the registers of the weight and the input."""


@dataclass(frozen=True)
class Tiles:
    """Neighbours that take the same code."""

    count: int
    pixels: int
    first_output: int
    first_input: int
    batches: tuple[Batch, ...]


@dataclass(frozen=True)
class WideTapsRoutine(Routine):
    channels: int
    lanes: int
    stride: int
    column_taps: int
    block_bytes: int
    """Of the stream, for each `lanes` channels."""
    rounding: Rounding
    runs: tuple[Tiles, ...]

    template = "wide_taps"
    parameters = (
        "mcs_source_t stream",
        "mcs_source_t line",
        "uint8_t *output",
        "const uint8_t *moves",
    )

    def instructions_for_line(self, tiles: Tiles) -> int:
        return sum(len(x.loads) + self.lanes * len(x.products) for x in tiles.batches) + 5

    def instructions_beside_lines(self, tiles: Tiles) -> int:
        outputs = tiles.pixels * (self.rounding.instructions + 1)
        return self.lanes * (outputs + self.rounding.words) + 12

    @property
    def instructions(self) -> int:
        return sum(
            self.instructions_for_line(x) + self.instructions_beside_lines(x) + 6 for x in self.runs
        )


@dataclass(frozen=True)
class DepthwiseWide(WindowKernel):
    line_bytes: int
    routine: WideTapsRoutine

    name = "depthwise_wide"
    parameters = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())

    def own_work(self, counts: Counts) -> Terms:
        routine, lines = self.routine, float(_lines_inside(self.window.rows).mean())
        blocks = counts.rows * routine.channels // routine.lanes
        instructions = sum(
            x.count
            * (lines * routine.instructions_for_line(x) + routine.instructions_beside_lines(x))
            for x in routine.runs
        )
        stalls = sum(x.count * (lines * (len(x.batches) + 2) + 7) for x in routine.runs)
        return {
            "pixels": 0,
            "outputs": 0,
            "lines": counts.rows * self.window.rows.taps,
            "routine_instructions": blocks * instructions,
            "routine_stalls": blocks * stalls,
        }


def _lines_inside(rows: Axis) -> Array:
    """For each row of output."""
    tops = np.arange(rows.output_size) * rows.stride - rows.padding
    places = np.add.outer(tops, np.arange(rows.taps) * rows.dilation)
    return np.asarray(((places >= 0) & (places < rows.input_size)).sum(1))


_Product = tuple[int, int, int]
"""The input's column within the tile, the tap and the pixel."""


def _batches(products: tuple[_Product, ...]) -> tuple[Batch, ...]:
    """Each is as long as the registers allow, and keeps what it needs of the one before."""
    groups: list[tuple[set[Value], list[tuple[int, Value, Value]]]] = []
    for column, tap, pixel in products:
        weight, value = Value(False, tap), Value(True, column)
        if not groups or len(groups[-1][0] | {weight, value}) > SPARE_REGISTERS:
            groups.append((set(), []))
        groups[-1][0].update((weight, value))
        groups[-1][1].append((pixel, weight, value))
    batches, held = [], dict[Value, int]()
    for needed, members in groups:
        held = {value: register for value, register in held.items() if value in needed}
        free = [register for register in range(SPARE_REGISTERS) if register not in held.values()]
        loads = tuple(zip(free, sorted(needed - held.keys()), strict=False))
        held |= {value: register for register, value in loads}
        batches.append(Batch(loads, tuple((p, held[w], held[x]) for p, w, x in members)))
    return tuple(batches)


def _runs(columns: Axis) -> tuple[Tiles, ...]:
    def first_input(first: int) -> int:
        return first * columns.stride - columns.padding

    def signature(first: int) -> tuple[int, tuple[_Product, ...]]:
        pixels = min(TILE_PIXELS, columns.output_size - first)
        products = sorted(
            (pixel * columns.stride + tap * columns.dilation, tap, pixel)
            for pixel in range(pixels)
            for tap in range(columns.taps)
        )
        inside = (x for x in products if 0 <= first_input(first) + x[0] < columns.input_size)
        return pixels, tuple(inside)

    runs = []
    for (pixels, products), alike in groupby(range(0, columns.output_size, TILE_PIXELS), signature):
        first, *others = alike
        runs.append(Tiles(1 + len(others), pixels, first, first_input(first), _batches(products)))
    return tuple(runs)


def depthwise_call(conv: Convolution) -> Call | None:
    channels, (rows, columns) = conv.output_channels, (conv.window.rows, conv.window.columns)
    is_plain = layout.has_one_filter_per_channel(conv)
    if not is_plain or columns.taps > MAX_COLUMN_TAPS or not _lines_inside(rows).all():
        return None
    filters = layout.filters_of(conv)
    found = rounded(conv.finish, largest_int16_sums(filters), INT16)
    if found is None or found.rounding.has_long_sums:
        return None
    # Two channels fill a word, if every pixel starts on one.
    lanes = 2 - channels % 2
    blocks = channels // lanes
    weights = filters.reshape(blocks, lanes, -1).swapaxes(1, 2).reshape(blocks, -1)
    stream = np.hstack(
        [
            found.biases.reshape(blocks, -1),
            found.constants.reshape(blocks, -1),
            layout.words(layout.padded(weights, 2), "<i2"),
        ]
    )
    routine = WideTapsRoutine(
        channels,
        lanes,
        columns.stride,
        columns.taps,
        stream[0].nbytes,
        found.rounding,
        _runs(columns),
    )
    if routine.instructions > MAX_INSTRUCTIONS:
        return None
    kernel = DepthwiseWide(images_of(conv), 2 * lanes * columns.taps, routine)
    arguments: Arguments = {"stream": stream.ravel(), "scratch": Scratch(4 * (rows.taps + 1))}
    return window_call(kernel, conv, arguments)
