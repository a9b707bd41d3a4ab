"""Kernels that slide a window over images, as firmware/kernels/mcs_window.h does."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel, Terms, exceeded
from mcusplit.compiler.kernels.footprints import Footprint, OwnRow, Tapped
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Images
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.window import Axis


class Counts:
    """Of what some rows of output take."""

    def __init__(self, images: Images, rows: int, channels: int | None = None) -> None:
        """`channels` is for a kernel that computes some twice."""
        self.window, self.rows = images.sliding, rows
        self.width, self.taps = images.columns.output_size, self.window.taps
        self.inputs, self.channels = images.input_channels, channels or images.output_channels
        self.pixels = rows * self.width
        self.outputs = self.pixels * self.channels
        down, across = _taps_inside(images.rows), _taps_inside(images.columns)
        self.taps_inside = float(down.mean() * across.mean())
        self.inner_column_share = float((across == images.columns.taps).mean())
        self.inner_share = float((down == images.rows.taps).mean()) * self.inner_column_share
        """Of the pixels, whose windows have no padding."""
        self.border_pixels = self.pixels * (1 - self.inner_share)

    @property
    def common_work(self) -> Terms:
        return {"calls": 1, "rows": self.rows, "pixels": self.pixels, "outputs": self.outputs}

    def work_in_blocks(self, lanes: int, depth: int = 1) -> Terms:
        """For plain loops over the taps, with so many channels at a time and inputs at each tap."""
        rows, columns = self.window.rows, self.window.columns
        blocks = self.pixels * -(-self.channels // lanes)
        # Bounds are checked only along an axis whose windows reach the padding.
        kind = ("_checked" if columns.is_padded else "") + ("_looped" if columns.taps > 3 else "")
        return {
            "blocks": blocks,
            "tap_rows": blocks * rows.taps if rows.taps > 1 else 0,
            f"taps{kind}": blocks * self.taps if self.taps > 1 else 0,
            "taps_inside": blocks * self.taps_inside,
            "steps": blocks * self.taps_inside * depth if depth > 1 else 0,
            "products": self.outputs * self.taps_inside * depth,
        }

    @property
    def pointing_work(self) -> Terms:
        """For kernels on mcs_point_taps, which points afresh for each pixel on a border."""
        pointings = self.border_pixels + self.rows
        return {
            "pointings": pointings,
            "taps": pointings * self.taps,
            "padding": self.rows * self.inputs,
        }


def _taps_inside(axis: Axis) -> Array:
    """For each output."""
    starts = np.arange(axis.output_size) * axis.stride - axis.padding
    places = np.add.outer(starts, np.arange(axis.taps) * axis.dilation)
    is_inside = (places >= 0) & (places < axis.input_size * axis.spacing)
    return np.asarray((is_inside & (places % axis.spacing == 0)).sum(1))


@dataclass(frozen=True)
class WindowKernel(Kernel):
    window: Images
    pools: ClassVar[bool] = False
    """Whether it keeps the channels apart and has no weights."""

    @abstractmethod
    def own_work(self, counts: Counts) -> Terms: ...

    def work(self, rows: int) -> Terms:
        counts = Counts(self.window, rows)
        return counts.common_work | self.own_work(counts)

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return OwnRow() if parameter == "output" else Tapped(self.window.rows)

    def with_rows_apart(self, parameter: str) -> Self:
        operand = getattr(self.window, parameter).apart()
        return replace(self, window=replace(self.window, **{parameter: operand}))

    def further_size_facts(self) -> list[str]:
        padded = (f"{name} padded" for name in self.padded_axes)
        return [*padded, *exceeded("taps", self.window.sliding.taps, (1, 3, 6, 9, 15))]

    @property
    def padded_axes(self) -> list[str]:
        axes = {"rows": self.window.rows, "columns": self.window.columns}
        return [name for name, axis in axes.items() if axis.is_padded]

    def block_facts(self, block: int) -> list[str]:
        channels = self.window.output_channels
        return ["blocks", f"blocks even {channels % block == 0}"] if block < channels else []


def images_of(operation: Convolution | Pool) -> Images:
    return Images.of(operation.window, operation.sources[0], operation.output)


def window_call(kernel: Kernel, operation: Convolution | Pool, others: Arguments) -> Call:
    """`others` are its arguments beside the input and the output."""
    tensors: Arguments = {"output": operation.output, "input": operation.sources[0]}
    return Call(kernel, operation.window.output_rows, {**tensors, **others})
