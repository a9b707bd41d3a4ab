"""int16 convolutions and dense layers."""

from dataclasses import dataclass

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp_wide.dot import (
    DotShape,
    WideDotRoutine,
    dot_stream,
    summed_work,
)
from mcusplit.compiler.kernels.families.dsp_wide.rounding import largest_int16_sums, rounded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import INT16
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.window import Axis


@dataclass(frozen=True)
class ConvWide(WindowKernel):
    pixels: int
    column_values: int
    columns_per_pixel: int
    tile: WideDotRoutine | None
    rest: WideDotRoutine | None

    name = "conv_wide"
    parameters = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())

    def staged_columns(self, pixels: int) -> int:
        columns = (pixels - 1) * self.columns_per_pixel + self.window.columns.taps
        return columns if pixels and self.column_values else 0

    def own_work(self, counts: Counts) -> Terms:
        tiles, rest = divmod(counts.width, self.pixels)
        columns = tiles * self.staged_columns(self.pixels) + self.staged_columns(rest)
        taps = counts.rows * columns * self.window.rows.taps
        moves = counts.inputs if counts.inputs % 2 else counts.inputs // 2
        return summed_work((self.tile, counts.rows * tiles), (self.rest, counts.rows)) | {
            "pixels": 0,
            "outputs": 0,
            "taps": taps,
            "staged": taps * moves,
        }


def _columns_per_pixel(columns: Axis) -> int:
    """Neighbouring windows share the columns that they can."""
    return min(columns.stride, columns.taps) if columns.dilation == 1 else columns.taps


def convolution_call(conv: Convolution) -> Call | None:
    channels, (rows, columns) = conv.output_channels, (conv.window.rows, conv.window.columns)
    found = rounded(conv.finish, largest_int16_sums(layout.filters_of(conv)), INT16)
    if found is None:
        return None
    found = found.shared_by(channels)
    is_one_run = rows.taps == 1 and (columns.taps == 1 or columns.dilation == 1)
    is_staged = not is_one_run or conv.window.is_padded or conv.input_channels % 2 == 1
    apart = _columns_per_pixel(columns) if is_staged else columns.stride
    # Every window must start on a word.
    by_column = conv.weights.swapaxes(1, 2).reshape(channels, columns.taps, -1)
    by_column = layout.padded(by_column, 2 if apart % 2 and columns.output_size > 1 else 1)
    filters, column_values = by_column.reshape(channels, -1), by_column.shape[2]
    shape = DotShape(
        filters.shape[1], channels, found.rounding, 2 * apart * column_values, 2 * channels
    )
    pixels = shape.most_vectors(columns.output_size)
    kernel = ConvWide(
        images_of(conv),
        pixels,
        column_values if is_staged else 0,
        apart if is_staged else 0,
        shape.routine(pixels),
        shape.routine(columns.output_size % pixels),
    )
    staged_words = -(-kernel.staged_columns(pixels) * column_values // 2)
    arguments: Arguments = {
        "stream": dot_stream(filters, found, range(channels)),
        "scratch": Scratch(4 * max(staged_words, 1)),
    }
    return window_call(kernel, conv, arguments)
