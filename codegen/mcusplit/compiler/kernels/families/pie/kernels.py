"""The kernel that slides any of the window routines along a row, and what it is given."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Parameter, Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES
from mcusplit.compiler.kernels.families.pie.routines import POINTER_BYTES, WindowRoutine
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Images, outside_the_struct, plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.pooling import Pool

# A routine has always loaded two vectors more than it has used.
READ_AHEAD_BYTES = 2 * VECTOR_BYTES


def whole_vectors(size_bytes: int) -> int:
    return size_bytes + -size_bytes % VECTOR_BYTES


@dataclass(frozen=True)
class WindowPie(WindowKernel):
    blocks: int
    pixels: WindowRoutine | None
    inner_pixels: WindowRoutine | None
    block_bytes: int = plain_number()
    taps_offset: int = plain_number()
    padding_offset: int = plain_number()
    padding_bytes: int = plain_number()
    repeats_channels: bool = outside_the_struct()

    name = "window_pie"
    has_blocks = True

    @property
    def separate_blocks(self) -> int:
        return 1 if self.repeats_channels else self.blocks

    @property
    def routine(self) -> WindowRoutine:
        routine = self.pixels or self.inner_pixels
        assert routine is not None
        return routine

    @property
    def tensors(self) -> tuple[Parameter, Parameter]:
        pixels = self.routine.pixels
        return takes.output(pixels.output_unit), takes.source("input", pixels.input_unit)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.tensors, takes.constant("stream", VECTOR_BYTES), takes.scratch(VECTOR_BYTES)

    @property
    def scratch_bytes(self) -> int:
        return self.padding_offset + whole_vectors(self.padding_bytes)

    def own_work(self, counts: Counts) -> Terms:
        inner = self.inner_pixels or self.routine
        share = counts.inner_column_share
        steps = share * inner.listing.steps + (1 - share) * self.routine.listing.steps
        once = counts.pointing_work | {
            "rows": counts.rows,
            "padding": counts.rows * self.padding_bytes,
            "routine_steps": counts.pixels * steps,
        }
        return {name: self.blocks * count for name, count in once.items()} | {"outputs": 0}


@dataclass(frozen=True)
class PoolPie(WindowPie):
    pools = True


@dataclass(frozen=True, eq=False)
class Layout:
    """A layer's routines and streams. A unit is a tile, or one channel."""

    pixels: WindowRoutine | None
    inner_pixels: WindowRoutine | None
    channels: Array
    """[block, unit, lane]"""
    heads: Array
    """[block, byte]"""
    weights: Array
    """[block, unit, byte]"""
    rests: Array
    """[block, unit, byte]: what follows each unit's weights."""

    @property
    def streams(self) -> Array:
        units = np.concatenate([self.weights.view(np.uint8), self.rests], 2)
        return np.hstack([self.heads, units.reshape(len(units), -1)])

    def kernel(self, images: Images, kind: type[WindowPie] = WindowPie) -> WindowPie:
        routine = self.pixels or self.inner_pixels
        assert routine is not None
        window, blocks = images.sliding, len(self.heads)
        line_taps = window.columns.taps if self.inner_pixels else 1
        return kind(
            images,
            blocks,
            self.pixels,
            self.inner_pixels,
            self.heads[0].size + self.weights[0].size + self.rests[0].size,
            routine.taps_offset,
            # The routines read one entry more than they use.
            routine.taps_offset + whole_vectors(POINTER_BYTES * (window.taps + 1)),
            images.input_channels * line_taps * window.is_padded,
            blocks * routine.pixels.channels > images.output_channels,
        )

    def call(self, operation: Convolution | Pool, images: Images) -> Call:
        kernel = self.kernel(images, PoolPie if isinstance(operation, Pool) else WindowPie)
        arguments: Arguments = {
            "stream": np.pad(self.streams.ravel(), (0, READ_AHEAD_BYTES)).view("<u4"),
            "scratch": Scratch(kernel.scratch_bytes),
        }
        return window_call(kernel, operation, arguments)


def heads_with(rest: Array, input_offsets: Array, output_offsets: Array) -> Array:
    """[block, byte]. `rest` is one block's head, or each one's."""
    heads = np.broadcast_to(rest, (len(input_offsets), rest.shape[-1])).copy()
    heads[:, :8] = np.stack([input_offsets, output_offsets], 1).astype("<i4").view(np.uint8)
    return heads
