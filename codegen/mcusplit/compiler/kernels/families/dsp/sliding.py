"""Depthwise 3x3 convolutions, a channel at a time along a run of pixels, with its weights in registers.

firmware/kernels/mcs_sliding_dsp.h describes the scratch that the routine works in.
"""

import functools
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families.dsp.convolution import PARAMETERS
from mcusplit.compiler.kernels.families.dsp.dot_routine import on_line, requantized
from mcusplit.compiler.kernels.folded import FoldedFinish, Sums
from mcusplit.compiler.kernels.layout import words
from mcusplit.compiler.kernels.lines import find_lines
from mcusplit.compiler.kernels.listing import Listing, WrittenRoutine, register_list
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops.convolution import Convolution

SIDE = 3
PLAN_BYTES = 28
COLUMN_BYTES = 4 * SIDE
# By stride. Longer routines would not fit a code cache of 1 KB.
MOST_PIXELS = {1: 8, 2: 6}
# Starting on a channel takes about as long as this many of its pixels.
START_PIXELS = 2


@dataclass(frozen=True)
class SlideRoutine(WrittenRoutine):
    pixels: int
    stride: int
    line_shift: int | None
    """None for the ending of folded.py."""
    is_signed: bool

    template = "dsp_slide"
    parameters = (
        "mcs_source_t stream",
        "uint8_t *scratch",
        "uint8_t *output",
        "mcs_index_t channels",
    )

    @property
    def columns(self) -> int:
        return (self.pixels - 1) * self.stride + SIDE

    @property
    def results_offset(self) -> int:
        return PLAN_BYTES + COLUMN_BYTES * self.columns

    @property
    def scratch_bytes(self) -> int:
        return self.results_offset + 4 * self.pixels

    @property
    def listing(self) -> Listing:
        return _listing(self)


@functools.cache
def _listing(routine: SlideRoutine) -> Listing:
    """The frame holds the stream, the output, the count of channels, and the first of these four."""
    listing = Listing()
    listing.add("push {r4, r5, r6, r7, r8, r9, r10, r11, lr}", "movs r4, #0")
    listing.add("push {r0, r2, r3, r4}", "mov r0, r4", "1:")
    listing.loop = "four"
    _gather(listing, routine)
    listing.add(".balign 4", "2:")
    listing.loop = "channel"
    _slide(listing, routine)
    listing.add("adds r1, #1", "lsls r0, r1, #30", "bne 2b")
    listing.loop = "four"
    _scatter(listing, routine)
    listing.add("adds r0, #4", "str r0, [sp, #12]", "cmp r0, r3", "bne 1b")
    listing.loop = "call"
    listing.add("add sp, #16", "pop {r4, r5, r6, r7, r8, r9, r10, r11, lr}")
    return listing


def _gather(listing: Listing, routine: SlideRoutine) -> None:
    """Copies a word of each row in each column. r0 is the channel, and r1 the scratch."""
    listing.add(
        "ldm r1, {r2, r3, r4, r8, r9, r10, r11}", *(f"add r{2 + y}, r0" for y in range(SIDE))
    )
    for column in range(routine.columns):
        is_last = column == routine.columns - 1
        if column == 0 or is_last:
            listing.add(f"tst r11, #{1 + is_last}", "beq 3f")
        listing.add(*(f"ldr r{5 + y}, [r{2 + y}, #0]" for y in range(SIDE)))
        listing.add(*(f"add r{2 + y}, r{8 + y}" for y in range(SIDE) if not is_last))
        offset = PLAN_BYTES + COLUMN_BYTES * column
        listing.add(*(f"str r{5 + y}, [r1, #{offset + 4 * y}]" for y in range(SIDE)))
        if column == 0 or is_last:
            listing.add("3:")


def _slide(listing: Listing, routine: SlideRoutine) -> None:
    """r6-r8 are the upper two weights of each column, r9 and the top of r10 the lowest row's, and
    the bottom of r10 any shift. r11, r12 and lr are the start, the multiplier and the offset."""
    listing.add("ldr r0, [sp, #0]", "ldm r0!, {r6, r8, r10, r11, r12, lr}", "str r0, [sp, #0]")
    for word, odd in (("r6", "r7"), ("r8", "r9")):
        listing.add(f"sxtb16 {odd}, {word}, ror #8", f"sxtb16 {word}, {word}")
    for column in range(routine.columns):
        offset = PLAN_BYTES + COLUMN_BYTES * column
        listing.add(
            *(f"ldrsb {x}, [r1, #{offset + 4 * y}]" for y, x in enumerate(("r0", "r2", "r3")))
        )
        listing.add("pkhbt r0, r0, r2, lsl #16")
        for pixel in range(routine.pixels):
            tap, total = column - pixel * routine.stride, f"r{4 + pixel % 2}"
            if not 0 <= tap < SIDE:
                continue
            half, lowest = (("b", "r9"), ("t", "r9"), ("t", "r10"))[tap]
            listing.add(f"smlad {total}, r0, r{6 + tap}, {total if tap else 'r11'}")
            listing.add(f"smlab{half} {total}, r3, {lowest}, {total}")
            if tap < SIDE - 1:
                continue
            if routine.line_shift is None:
                listing.add(f"lsls r2, {total}, #1")
                listing.add(
                    *requantized(total, "r2", ["r12", "lr", "r10"], is_signed=routine.is_signed)
                )
            else:
                listing.add(*on_line(total, "r12", "lr", routine.line_shift))
            listing.add(f"strb {total}, [r1, #{routine.results_offset + 4 * pixel}]")


def _scatter(listing: Listing, routine: SlideRoutine) -> None:
    """Leaves the channel in r0, the scratch in r1 and the count of channels in r3."""
    results = [f"r{5 + pixel}" for pixel in range(routine.pixels)]
    listing.add("ldr r2, [sp, #4]", "ldr r3, [sp, #8]", "ldr r0, [sp, #12]", "subs r1, #4")
    listing.add(f"add r4, r1, #{routine.results_offset}", "add r2, r0")
    listing.add(f"ldm r4, {register_list(results)}")
    for pixel, result in enumerate(results):
        listing.add(f"str {result}, [r2, {'r3' if pixel % 2 else '#0'}]")
        if pixel % 2 and pixel < routine.pixels - 1:
            listing.add("add r2, r2, r3, lsl #1")


@dataclass(frozen=True)
class SlidingDsp(WindowKernel):
    clamp: Bounds
    pixels: int
    run: SlideRoutine

    name = "sliding_dsp"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        runs = counts.rows * -(-counts.width // self.pixels)
        channels = runs * counts.channels
        return self.run.listing.work({"call": runs, "four": channels / 4, "channel": channels}) | {
            "clamped": counts.outputs if self.clamp.narrows_int8 else 0,
            "pixels": 0,
            "outputs": 0,
            "runs": runs,
            "fours": channels / 4,
        }


def sliding_call(conv: Convolution, finish: FoldedFinish, allowance: Allowance) -> Call | None:
    columns, channels = conv.window.columns, conv.output_channels
    overhang = (
        (columns.output_size - 1) * columns.stride + SIDE - columns.padding - columns.input_size
    )
    is_square = conv.window.rows.taps == columns.taps == SIDE
    if not is_square or columns.dilation > 1 or not 0 <= columns.padding <= 1 or overhang > 1:
        return None
    lines = find_lines(finish, Sums.of(conv), conv.finish.clamp)
    constants = lines.constants(np.arange(channels)) if lines else None
    shift = lines.shift if lines and constants is not None else None
    routines = (
        SlideRoutine(pixels, columns.stride, shift, finish.is_signed)
        for pixels in range(2, min(MOST_PIXELS.get(columns.stride, 0), columns.output_size) + 1)
    )
    # The kernel for any window has a pointer for each tap.
    room_bytes = 4 * conv.window.taps + allowance.scratch_bytes
    routine = min(
        (x for x in routines if allowance.is_lavish or x.scratch_bytes <= room_bytes),
        key=lambda x: -(-columns.output_size // x.pixels) * (x.pixels + START_PIXELS),
        default=None,
    )
    if routine is None:
        return None
    if constants is None:
        constants = finish.constants[:, :3] // [2, 1, 1]
    filters = conv.weights.reshape(channels, -1)
    last = np.stack([finish.constants[:, 3], filters[:, 8]], 1)
    stream = np.hstack(
        [
            words(filters[:, [0, 1, 3, 4, 2, 6, 5, 7]], "i1"),
            words(last, "<i2"),
            words(constants, "<i4"),
        ]
    )
    kernel = SlidingDsp(images_of(conv), Bounds.of(conv.finish.clamp), routine.pixels, routine)
    arguments: Arguments = {
        "stream": stream.ravel(),
        "scratch": Scratch(routine.scratch_bytes + channels),
    }
    return window_call(kernel, conv, arguments)
