"""int8 convolutions, depthwise convolutions and dense layers for AVR cores that can multiply."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Parameter, Role, Scratch, Space
from mcusplit.compiler.kernels.declaration import Terms, summed
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.family import Family, no_call
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Routine
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.graph import Array
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution

MAX_LANES = 4
# The routines count taps in a byte, and channels and depth in two.
MAX_TAPS = 256
MAX_COUNT = 2**15
STACK_TAPS = 64  # As MCS_AVR_STACK_TAPS.
ADDRESS_BYTES = 2
# The routines multiply the padding too. Beyond this, the portable kernel is faster.
MAX_TAPS_PER_TAP_INSIDE = 8
MAX_TOTAL = 2**30


@dataclass(frozen=True)
class AvrPixelRoutine(Routine):
    """Computes `blocks` times `lanes` channels of one pixel."""

    lanes: int
    blocks: int
    taps: int
    depth: int
    first_input: int | None
    """Of a depthwise layer, whose lanes each have a channel of their own."""
    padding: int | None
    """The value of the taps that lie outside, if any do."""
    sum_bytes: int
    has_biases: bool
    scaling: tuple[int, ...]
    """The bytes that all channels share. Without them, each has its own in the stream."""
    zero_point: int
    low: int
    high: int

    template = "avr_pixel"
    parameters = ("mcs_source_t stream", "const mcs_address_t *taps", "uint8_t *output")

    @property
    def instructions(self) -> int:
        # As instructions of four bytes; most take two.
        looping = 8 * (self.taps > 1) + 4 * (self.depth > 1) + 12 * (self.blocks > 1)
        lane = 3 + 3 * self.sum_bytes + (self.first_input is not None) * 2
        return (178 + 8 * self.has_biases + looping + self.lanes * lane) // 2

    def work(self, pixels: float) -> Terms:
        """The products' cycles are counted, as each kind of loop has its own."""
        blocks, is_padded = pixels * self.blocks, self.padding is not None
        loads = self.lanes if self.first_input is not None else 1
        step = self.lanes * (5 + self.sum_bytes + 1) + loads * (2 + is_padded)
        step += 0 if self.depth == 1 else 3 + (self.depth > 256)
        tap = self.depth * step + 8 + 4 * is_padded + 2 * (self.first_input is not None)
        output = 5 * self.sum_bytes + 16 * self.has_biases + (0 if self.scaling else 12)
        return {
            "routine_calls": pixels,
            "blocks": blocks,
            "routine_cycles": blocks * (self.taps * tap + self.lanes * output),
        }


@dataclass(frozen=True)
class ConvAvr(WindowKernel):
    rest_channel: int
    rest_bytes: int
    """Where in the stream the channels start that fill no block."""
    whole: AvrPixelRoutine | None
    rest: AvrPixelRoutine | None

    name = "conv_avr"
    parameters = (
        takes.output(),
        takes.source(),
        takes.constant("stream"),
        Parameter("scratch", Role.WORKS_IN, Space.ARENA, is_optional=True),
    )

    def own_work(self, counts: Counts) -> Terms:
        return summed(x.work(counts.pixels) for x in (self.whole, self.rest) if x) | {
            "tap_rows": counts.pixels * self.window.rows.taps,
            "taps": counts.pixels * counts.taps,
            "spaced_taps": counts.pixels * counts.taps * (self.window.columns.spacing > 1),
        }


def _scalings(conv: Convolution, largest_totals: Array) -> Array | None:
    """[channel, byte]: the doubled multiplier, and the shift as whole bytes and a factor over 256."""
    assert conv.finish.scaling is not None
    multiplier, shift = (
        np.broadcast_to(each, largest_totals.shape)
        for each in (conv.finish.scaling.multiplier, -conv.finish.scaling.shift)
    )
    # With no shift, the reference's result could wrap as it gets its zero point.
    if (shift < 0).any() or (largest_totals[shift == 0] > MAX_TOTAL).any():
        return None
    return np.column_stack([_bytes_of(2 * multiplier), -(-shift // 8), 1 << -shift % 8])


def _bytes_of(words: Array) -> Array:
    return words.astype("<u4")[:, None].view(np.uint8)


def _suits(conv: Convolution) -> bool:
    counts = Counts(images_of(conv), 1)
    return (
        (conv.groups == 1 or layout.has_one_filter_per_channel(conv))
        and conv.sources[0].data is None
        and counts.taps <= min(MAX_TAPS, MAX_TAPS_PER_TAP_INSIDE * counts.taps_inside)
        and max(conv.input_channels, conv.output_channels) <= MAX_COUNT
    )


def call(operation: Operation, _: Allowance) -> Call | None:
    if not layout.is_int8_convolution(operation) or not _suits(operation):
        return None
    conv, filters, biases = operation, layout.filters_of(operation), layout.raw_biases(operation)
    largest_sums = 128 * np.abs(filters).sum(1)
    scalings = _scalings(conv, largest_sums + np.abs(biases))
    if scalings is None:
        return None
    has_biases, is_shared = bool(biases.any()), bool((scalings == scalings[0]).all())
    endings = np.hstack(
        [_bytes_of(biases)[:, : 4 * has_biases], scalings[:, : 6 * (not is_shared)]]
    )
    channels, taps = conv.output_channels, conv.window.taps
    blocks = [
        np.append(filters[first:][:MAX_LANES].T, endings[first:][:MAX_LANES]).astype(np.uint8)
        for first in range(0, channels, MAX_LANES)
    ]
    counts = Counts(images_of(conv), 1)

    def routine(first: int, lanes: int, count: int) -> AvrPixelRoutine | None:
        if not lanes * count:
            return None
        return AvrPixelRoutine(
            lanes,
            count,
            taps,
            filters.shape[1] // taps,
            first if conv.groups > 1 else None,
            conv.sources[0].zero_point if counts.inner_share < 1 else None,
            3 if largest_sums.max() < 2**23 else 4,
            has_biases,
            tuple(scalings[0].tolist()) if is_shared else (),
            conv.finish.zero_point,
            int(conv.finish.clamp.low),
            int(conv.finish.clamp.high),
        )

    whole, rest = divmod(channels, MAX_LANES)
    kernel = ConvAvr(
        images_of(conv),
        channels - rest if rest else 0,
        whole * blocks[0].nbytes if rest else 0,
        routine(0, MAX_LANES, whole),
        routine(channels - rest, rest, 1),
    )
    scratch = Scratch(ADDRESS_BYTES * taps) if taps > STACK_TAPS else None
    arguments: Arguments = {"stream": np.concatenate(blocks), "scratch": scratch}
    return window_call(kernel, conv, arguments)


FAMILY = Family("avr", (ConvAvr,), no_call, portable.FAMILY, faster_call=call)
