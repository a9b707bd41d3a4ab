"""The routines that run a window over some pixels of a row, for one block of channels.

A block's stream is its head, then each tile's weights and constants. A tile is sixteen channels.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from mcusplit.compiler.kernels.families.pie import access, finishing
from mcusplit.compiler.kernels.families.pie.code import (
    FIRST_TAP,
    VECTOR_BYTES,
    Code,
    Repeat,
    VectorListing,
    add_constant,
)
from mcusplit.compiler.kernels.families.pie.finishing import FILL_STREAM, HEAD_BYTES, LANES
from mcusplit.compiler.kernels.listing import WrittenRoutine

POINTER_BYTES = 4
_READ_TAP = "l32i a10, {tap}"
_POINT = "add a9, a10, a6"


@dataclass(frozen=True)
class VectorRoutine(WrittenRoutine):
    @property
    def listing(self) -> VectorListing:
        return _listing(self)

    @abstractmethod
    def write(self) -> VectorListing: ...


@functools.lru_cache(1 << 10)
def _listing(routine: VectorRoutine) -> VectorListing:
    return routine.write()


@dataclass(frozen=True)
class Pixels:
    """How a block lies in the tensors. Units are what its places are aligned to."""

    taps: int
    input_step: int
    input_unit: int
    channels: int
    output_step: int
    output_unit: int
    output_stride: int = 1
    tap_stride: int = 1
    """In the table. With more than 1, a tap stands for a whole line of them."""


@dataclass(frozen=True)
class WindowRoutine(VectorRoutine):
    pixels: Pixels

    parameters = ("mcs_source_t stream", "uint8_t *scratch", "uint8_t *output", "mcs_index_t count")

    @property
    def taps_offset(self) -> int:
        """In scratch, after all that the routine keeps there."""
        return 0

    @property
    def opening(self) -> Code:
        return ()

    @property
    def inputs_passed(self) -> int:
        """How far `pixel` moves the offset."""
        return 0

    @property
    @abstractmethod
    def pixel(self) -> Code: ...

    def write(self) -> VectorListing:
        pixels = self.pixels
        code = [
            *("l32i a6, a2, 0", "l32i a9, a2, 4", *self.opening, "add a4, a4, a9", "1:"),
            *self.pixel,
            *add_constant("a6", "a6", pixels.input_step - self.inputs_passed),
            *add_constant("a4", "a4", pixels.output_step - pixels.channels * pixels.output_stride),
            *("addi a5, a5, -1", "bnez a5, 1b"),
        ]
        return VectorListing(code, self.taps_offset, POINTER_BYTES * pixels.tap_stride)

    def at_each_tap(self, loads: list[str], rest: Code) -> Code:
        """After `first_tap`. Reading the next entry fills the wait for the input."""
        last = max(index for index, line in enumerate(loads) if "ld" in line) + 1
        return [_POINT, *loads[:last], _READ_TAP, *loads[last:], *rest]

    def in_tiles(self, tile: Code, result: str) -> Code:
        """The last tile overlaps the one before it."""
        pixels, moves_input = self.pixels, self.inputs_passed > 0
        overlap, lanes = -pixels.channels % LANES, min(pixels.channels, LANES)
        code = [FIRST_TAP, _READ_TAP, *tile]
        code += access.store(result, lanes, pixels.output_unit, pixels.output_stride)
        code += [f"addi a6, a6, {lanes}"] * moves_input
        if overlap and pixels.channels > LANES:
            code += ["bnei a7, 2, 9f", *add_constant("a4", "a4", -overlap * pixels.output_stride)]
            code += [*[f"addi a6, a6, {-overlap}"] * moves_input, "9:"]
        return [Repeat(-(-pixels.channels // LANES), code, is_counted=True)]


@dataclass(frozen=True)
class MaximumRoutine(WindowRoutine):
    template = "pie_maximum"

    @property
    def inputs_passed(self) -> int:
        return self.pixels.channels

    @property
    def opening(self) -> Code:
        return [f"ld.qr q7, a2, {finishing.HIGHEST}"]

    @property
    def pixel(self) -> Code:
        loads = access.load("q2", "a9", min(self.pixels.channels, LANES), self.pixels.input_unit)
        taps = Repeat(self.pixels.taps, self.at_each_tap(loads, ["ee.vmax.s8 q3, q3, q2"]))
        tile: Code = [f"ld.qr q3, a2, {finishing.LOWEST}", taps, "ee.vmin.s8 q3, q3, q7"]
        return self.in_tiles(tile, "q3")


@dataclass(frozen=True)
class SummingRoutine(WindowRoutine):
    """It adds up a tile's products in QACC, a chunk of so many taps at a time."""

    ending: finishing.Finishing
    chunk_taps: int

    @property
    def taps_offset(self) -> int:
        return self.ending.scratch_bytes

    @property
    def opening(self) -> Code:
        return [*finishing.START, *finishing.SET_BYTE_SHIFT]

    @property
    def weight_vectors(self) -> int:
        """Of a tile. An odd count is followed by one more, as two registers take turns."""
        return self.pixels.taps

    @property
    @abstractmethod
    def tap(self) -> Code: ...

    def chunk(self, products: Code) -> Code:
        restoring = finishing.SET_BYTE_SHIFT * access.moves_byte_shift(self.pixels.input_unit)
        return ["ee.zero.qacc", *products, *restoring, *self.ending.end_of_chunk]

    @property
    def chunks(self) -> Code:
        whole, rest = divmod(self.pixels.taps, self.chunk_taps)
        return [
            Repeat(whole, self.chunk([Repeat(self.chunk_taps, self.tap)])),
            Repeat(int(rest > 0), self.chunk([Repeat(rest, self.tap)])),
        ]

    @property
    def tile(self) -> Code:
        skipping = FILL_STREAM[: self.weight_vectors % 2]
        return [*self.ending.opening, *self.chunks, *skipping, *self.ending.closing]

    @property
    def pixel(self) -> Code:
        return [*_RESTART, *self.in_tiles(self.tile, self.ending.result)]

    @property
    def own_lanes(self) -> list[str]:
        return access.load("q2", "a9", min(self.pixels.channels, LANES), self.pixels.input_unit)


_RESTART = (f"addi a8, a2, {HEAD_BYTES}", *FILL_STREAM)


@dataclass(frozen=True)
class DepthwiseRoutine(SummingRoutine):
    template = "pie_depthwise"

    @property
    def inputs_passed(self) -> int:
        return self.pixels.channels

    @property
    def tap(self) -> Code:
        return self.at_each_tap(self.own_lanes, ["ee.vmulas.s8.qacc.ld.ip {w}, a8, 16, {w}, q2"])


@dataclass(frozen=True)
class AverageRoutine(DepthwiseRoutine):
    """It has no weights, and all tiles share one set of constants."""

    template = "pie_average"

    @property
    def weight_vectors(self) -> int:
        return 0

    @property
    def tap(self) -> Code:
        return self.at_each_tap(self.own_lanes, ["ee.vmulas.s8.qacc q3, q2"])

    @property
    def pixel(self) -> Code:
        tile = [*_RESTART, f"ld.qr q3, a2, {finishing.ONES}", *self.tile]
        return self.in_tiles(tile, self.ending.result)


def in_pairs(count: int, unit: int, products: Callable[[str, int], list[str]]) -> Code:
    """Loads so many inputs from a9, two vectors at a time so that neither is waited for."""

    def pair(*counts: int) -> list[str]:
        own = [(register, x) for register, x in zip(("q2", "q3"), counts, strict=True) if x > 0]
        loads = [line for register, x in own for line in access.load(register, "a9", x, unit)]
        return loads + [line for register, x in own for line in products(register, x)]

    pairs, rest = divmod(count, 2 * VECTOR_BYTES)
    return [Repeat(pairs, pair(VECTOR_BYTES, VECTOR_BYTES)), *pair(min(rest, 16), rest - 16)]


@dataclass(frozen=True)
class TileRoutine(SummingRoutine):
    """Multiplies each input by a vector of weights."""

    run: int
    """Inputs at each tap."""
    chunk_run: int
    """Below `run` where each tap is several chunks."""

    template = "pie_tile"

    @property
    def weight_vectors(self) -> int:
        return self.pixels.taps * self.run

    @property
    def tap(self) -> Code:
        unit = self.pixels.input_unit
        if self.run <= VECTOR_BYTES:
            loads = access.load("q2", "a9", self.run, unit)
            return self.at_each_tap(loads, _multiples("q2", self.run))
        return [_POINT, _READ_TAP, *in_pairs(self.run, unit, _multiples)]

    @property
    def chunks(self) -> Code:
        if self.chunk_run == self.run:
            return super().chunks
        whole, rest = divmod(self.run, self.chunk_run)
        pieces = [
            Repeat(count, self.chunk(in_pairs(size, self.pixels.input_unit, _multiples)))
            for count, size in ((whole, self.chunk_run), (int(rest > 0), rest))
        ]
        return [Repeat(self.pixels.taps, [_POINT, _READ_TAP, *pieces])]


def _multiples(inputs: str, count: int) -> list[str]:
    return [f"ee.vsmulas.s8.qacc.ld.incp {{w}}, a8, {{w}}, {inputs}, {i}" for i in range(count)]


@dataclass(frozen=True)
class DotRoutine(WindowRoutine):
    """One channel at a time, summed in ACCX and finished as mcs_folded.h does. Its head is the two
    offsets, the scaling if all channels share one, and from DOT_CONSTANTS on each channel's own."""

    run: int
    per_channel: bool
    is_signed: bool
    low: int
    high: int

    template = "pie_dot"

    @property
    def constant_bytes(self) -> int:
        return 16 if self.per_channel else 4

    @property
    def head_bytes(self) -> int:
        size_bytes = DOT_CONSTANTS + self.pixels.channels * self.constant_bytes
        return size_bytes + -size_bytes % VECTOR_BYTES

    @property
    def pixel(self) -> Code:
        scaling = "a15, " if self.per_channel else "a2, 4 + "
        tap = [_POINT, _READ_TAP, *in_pairs(self.run, self.pixels.input_unit, _dot)]
        channel: Code = [
            *(FIRST_TAP, _READ_TAP, "ee.zero.accx", Repeat(self.pixels.taps, tap)),
            *("l32i a10, a15, 0", f"l32i a11, {scaling}4", "rur.accx_0 a9", "add a10, a10, a9"),
            *("slli a9, a10, 2", "mulsh a9, a9, a11", f"l32i a11, {scaling}8"),
            *("srai a10, a10, 31", "addx2 a9, a10, a9") * self.is_signed,
            *(f"l32i a10, {scaling}12", "add a9, a9, a11", "ssr a10", "sra a9, a9"),
            *(f"movi a10, {self.low}", "max a9, a9, a10"),
            *(f"movi a10, {self.high}", "min a9, a9, a10"),
            *("s8i a9, a4, 0", "addi a4, a4, 1", f"addi a15, a15, {self.constant_bytes}"),
        ]
        starting = [*add_constant("a8", "a2", self.head_bytes), *FILL_STREAM]
        return [*starting, f"addi a15, a2, {DOT_CONSTANTS}", Repeat(self.pixels.channels, channel)]


DOT_CONSTANTS = 20


def _dot(inputs: str, _: int) -> list[str]:
    """The weights of a short vector are padded with zeros."""
    return [f"ee.vmulas.s8.accx.ld.ip {{w}}, a8, 16, {{w}}, {inputs}"]
