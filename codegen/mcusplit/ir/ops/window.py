"""Sliding windows over NHWC images: which input rows and columns an output needs."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcusplit.ir.graph import Layer, Tensor
from mcusplit.ir.ops.base import option, require

SAME, VALID = 0, 1
MAX_SPAN = 1 << 15


@dataclass(frozen=True)
class Axis:
    """Output i reads inputs i * stride - padding + tap * dilation; those outside are padding.

    Transposed convolution has its inputs `spacing` apart, with padding between them too.
    """

    input_size: int
    output_size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0
    spacing: int = 1

    @staticmethod
    def padded(input_size: int, taps: int, stride: int, dilation: int, mode: int) -> "Axis":
        require(mode in (SAME, VALID), "has an unknown padding mode")
        span = (taps - 1) * dilation + 1
        require(
            min(taps, stride, dilation) >= 1 and max(span, stride, dilation) < MAX_SPAN,
            f"has a filter size, stride or dilation outside 1 to {MAX_SPAN - 1}",
        )
        output_size = -(-(input_size if mode == SAME else input_size - span + 1) // stride)
        require(output_size > 0, "has a filter that is larger than its input")
        overhang = max((output_size - 1) * stride + span - input_size, 0)
        return Axis(input_size, output_size, taps, stride, dilation, overhang // 2)

    @property
    def is_padded(self) -> bool:
        """Whether any window reaches the padding, as mcs_axis_is_padded says."""
        last = (self.output_size - 1) * self.stride + (self.taps - 1) * self.dilation
        return self.padding != 0 or self.spacing > 1 or last >= self.input_size

    @property
    def is_trivial(self) -> bool:
        return self.input_size == self.output_size == self.taps == 1 and not self.padding

    def transposed(self) -> "Axis":
        """From this axis's outputs back to its inputs, for a filter with its taps reversed."""
        return Axis(
            self.output_size,
            self.input_size,
            self.taps,
            1,
            1,
            self.taps - 1 - self.padding,
            self.stride,
        )

    def tap_slices(self) -> Iterator[tuple[int, slice, slice]]:
        """For each tap that touches the image: the tap, the outputs it feeds, the inputs it reads."""
        for tap in range(self.taps):
            origin = tap * self.dilation - self.padding
            if self.spacing > 1:  # The same relation, seen from the input.
                mirrored = Axis(self.output_size, self.input_size, 1, self.spacing, 1, origin)
                yield from ((tap, fed, read) for _, read, fed in mirrored.tap_slices())
                continue
            first = max(0, -(origin // self.stride))
            end = min(self.output_size, (self.input_size - 1 - origin) // self.stride + 1)
            if first < end:
                start, last = origin + first * self.stride, origin + (end - 1) * self.stride
                yield tap, slice(first, end), slice(start, last + 1, self.stride)


Region = tuple[slice, slice, slice]


@dataclass(frozen=True)
class Window:
    batches: int
    rows: Axis
    columns: Axis

    @staticmethod
    def of(layer: Layer, image: Tensor, height: int, width: int) -> "Window":
        require(len(image.shape) == 4, f"needs a 4-D input, not {image.shape}")
        rows, columns = (
            Axis.padded(
                size,
                taps,
                option(layer, f"stride_{letter}"),
                option(layer, f"dilation_{letter}_factor", 1),
                option(layer, "padding"),
            )
            for size, taps, letter in ((image.shape[1], height, "h"), (image.shape[2], width, "w"))
        )
        return Window(image.shape[0], rows, columns)

    def turned(self) -> "Window":
        """A window over one row is also one over one column, with no value moved."""
        assert self.rows.is_trivial or self.columns.is_trivial
        return Window(self.batches, self.columns, self.rows)

    def input_shape(self, channels: int) -> tuple[int, int, int, int]:
        return self.batches, self.rows.input_size, self.columns.input_size, channels

    def output_shape(self, channels: int) -> tuple[int, int, int, int]:
        return self.batches, self.rows.output_size, self.columns.output_size, channels

    @property
    def is_padded(self) -> bool:
        return self.rows.is_padded or self.columns.is_padded

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    def tap_regions(self) -> Iterator[tuple[int, int, Region, Region]]:
        """As `Axis.tap_slices`, over both axes; the regions index NHWC arrays."""
        everything = slice(None)
        columns = list(self.columns.tap_slices())
        for y, out_rows, in_rows in self.rows.tap_slices():
            for x, out_columns, in_columns in columns:
                yield y, x, (everything, out_rows, out_columns), (everything, in_rows, in_columns)

    @property
    def output_rows(self) -> int:
        return self.batches * self.rows.output_size
