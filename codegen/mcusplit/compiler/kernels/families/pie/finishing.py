"""From sixteen sums in QACC to sixteen output bytes.

QACC gives out only a shifted, saturated part of a sum. So it is stored, which lays its 20-bit lanes
end to end, and each is read back as the two halfwords that it lies across. Multiplying those by a
power of two drops the neighbours' bits, and leaves the digits of `ramps`.
"""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES, add_constant
from mcusplit.compiler.kernels.families.pie.ramps import COLUMN_BITS, COLUMNS, TOP_COLUMN_BITS
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.base import Clamp

LANES = 16
MAX_LANE_SUM = 2**19 - 1
# A stream opens with these vectors. The first holds the offsets of its inputs and outputs.
SIGNS, POWERS, LOWEST, HIGHEST, FACTORS, ONES, HEAD_BYTES = range(16, 128, VECTOR_BYTES)
STORED_LANES_BYTES = 64
CHUNK_BYTES = 4 * VECTOR_BYTES
UNPACKED_DIGIT_BITS = 4
UNPACKED_ORDER = np.arange(LANES).reshape(2, -1).T.ravel()
"""The lanes of QACC, as `unpack` leaves them in its two halves."""
SHORTFALLS = 1 << 15 - np.arange(LANES) % 4 * 4
"""Of each lane's digits, as its low halfword is made signed."""

START = (f"ld.qr q7, a2, {SIGNS}",)
SET_BYTE_SHIFT = ("movi a11, 4", "wur.sar_byte a11")
FILL_STREAM = ("ee.vld.128.ip {w}, a8, 16",) * 2
# The digits are then (q5, q2) and (q3, q6).
UNPACK = (
    "ee.st.qacc_l.l.128.ip a3, 16",
    "ee.st.qacc_l.h.32.ip a3, 16",
    "ee.st.qacc_h.l.128.ip a3, 16",
    "ee.st.qacc_h.h.32.ip a3, -48",
    *(f"ld.qr q{register}, a3, {at}" for register, at in ((2, 0), (4, 16), (3, 32), (5, 48))),
    "ee.vzip.16 q2, q3",
    "ee.vzip.16 q4, q5",
    "ee.src.q q5, q2, q3",
    "ee.src.q q6, q3, q4",
    "ee.src.q q4, q4, q3",
    "ee.src.q q3, q6, q4",
    f"ld.qr q4, a2, {POWERS}",
    "ssai 0",
    "ee.xorq q2, q2, q7",
    "ee.xorq q6, q6, q7",
    "ee.vmul.s16 q5, q5, q4",
    "ee.vmul.s16 q3, q3, q4",
    "ssai 12",
    "ee.vmul.s16 q2, q2, q4",
    "ee.vmul.s16 q6, q6, q4",
)


def head(clamp: Clamp, digit_bits: int = 0, lane_type: str = "<i2") -> Array:
    """Its bytes, with offsets of 0. The clamp's lanes are of this type."""
    vectors = np.zeros((HEAD_BYTES // VECTOR_BYTES, VECTOR_BYTES), np.uint8)
    for at, values, dtype in (
        (SIGNS, [-(2**15)], "<i2"),
        (POWERS, SHORTFALLS[UNPACKED_ORDER[:8]] >> 3, "<i2"),
        (LOWEST, [clamp.low], lane_type),
        (HIGHEST, [clamp.high], lane_type),
        (FACTORS, [1 << UNPACKED_DIGIT_BITS, 1, -(1 << digit_bits), 0], "<i2"),
        (ONES, [1], "i1"),
    ):
        vectors[at // VECTOR_BYTES] = np.resize(np.array(values, dtype).view(np.uint8), 16)
    return vectors.ravel()


def in_vectors(constants: Array) -> Array:
    """From [..., lane, constant] to the bytes of each half's constants in turn."""
    halves = constants.reshape(*constants.shape[:-2], 2, LANES // 2, -1).swapaxes(-1, -2)
    return np.ascontiguousarray(halves, "<i2").view(np.uint8).reshape(*constants.shape[:-2], -1)


@dataclass(frozen=True)
class Ramping:
    """The settings of a layer's ramps."""

    shift: int
    is_signed: bool = False

    @property
    def shifts(self) -> list[str]:
        return [f"movi a11, {COLUMN_BITS}", f"movi a10, {self.shift - TOP_COLUMN_BITS}"]

    def ramp(self, result: str, high: str, low: str, spare: str) -> list[str]:
        """After `shifts`. What a lower column reads out may saturate, and is not used."""
        lines = ["ee.zero.qacc"]
        for column in range(COLUMNS):
            factors, is_top = [high, low, "q7"], column == COLUMNS - 1
            if is_top and self.is_signed:
                lines += [f"ee.vcmp.lt.s16 {spare}, {high}, {{w}}\nee.vld.128.ip {{w}}, a8, 16"]
                factors.insert(0, spare)
            lines += [f"ee.vmulas.s16.qacc.ld.ip {{w}}, a8, 16, {{w}}, {x}" for x in factors]
            lines += [f"ee.srcmb.s16.qacc {f'{result}, a10' if is_top else f'{spare}, a11'}, 0"]
        return lines


def clamped(first: str, second: str, lowest: str, highest: str) -> list[str]:
    return [
        f"ld.qr {lowest}, a2, {LOWEST}",
        f"ld.qr {highest}, a2, {HIGHEST}",
        *(f"ee.vmax.s16 {x}, {x}, {lowest}" for x in (first, second)),
        *(f"ee.vmin.s16 {x}, {x}, {highest}" for x in (first, second)),
    ]


@dataclass(frozen=True)
class Finishing:
    """For a tile whose sums are made in chunks, each of which fits QACC."""

    ramping: Ramping
    chunks: int
    digit_bits: int

    @staticmethod
    def regroups(chunks: int, *, is_signed: bool) -> bool:
        """Whether the digits go through scratch to be added up. Only then is the sign in the high one."""
        return chunks > 1 or is_signed

    @property
    def scratch_bytes(self) -> int:
        regroups = self.regroups(self.chunks, is_signed=self.ramping.is_signed)
        return STORED_LANES_BYTES + regroups * self.chunks * CHUNK_BYTES

    @property
    def opening(self) -> list[str]:
        return [f"addi a15, a3, {STORED_LANES_BYTES}"] * (self.scratch_bytes > STORED_LANES_BYTES)

    @property
    def end_of_chunk(self) -> list[str]:
        half_bytes = self.chunks * CHUNK_BYTES // 2
        steps = {"q5": 16, "q2": half_bytes - 16, "q3": 16, "q6": 16 - half_bytes}
        kept = [f"ee.vst.128.ip {digit}, a15, {step}" for digit, step in steps.items()]
        return [*UNPACK, *(kept if self.opening else ())]

    @property
    def closing(self) -> list[str]:
        """It leaves the bytes in `result`."""
        ramping = self.ramping
        if self.opening:
            lines = [*self.opening, *ramping.shifts]
            lines += [*self._regrouped(), *ramping.ramp("q6", "q5", "q2", "q3")]
            lines += [*self._regrouped(), *ramping.ramp("q5", "q5", "q2", "q3")]
        else:
            lines = [*ramping.shifts, *ramping.ramp("q2", "q5", "q2", "q4")]
            lines += ramping.ramp("q5", "q3", "q6", "q4")
        first = self.result
        lines += clamped(first, "q5", "q3", "q4")
        return [*lines, f"ee.vunzip.16 {first}, q5", f"ee.vunzip.8 {first}, q5"]

    @property
    def result(self) -> str:
        return "q6" if self.opening else "q2"

    def _regrouped(self) -> list[str]:
        """Adds up one half's chunks twice: for the high digit in q5, and what that leaves in q2."""
        adding = ["ee.zero.qacc"]
        for digit in range(2 * self.chunks):
            own, lane = f"q{2 + digit % 2}", digit % 2
            adding.append(
                f"ee.vsmulas.s16.qacc.ld.incp {own}, a15, {own}, q4, {lane}"
                if digit < 2 * self.chunks - 2
                else f"ee.vsmulas.s16.qacc {own}, q4, {lane}"
            )
        adding = ["ee.vld.128.ip q2, a15, 16", "ee.vld.128.ip q3, a15, 16", *adding]
        return [
            f"ld.qr q4, a2, {FACTORS}",
            f"movi a9, {self.digit_bits}",
            *adding,
            *add_constant("a15", "a15", -self.chunks * CHUNK_BYTES // 2),
            "ee.srcmb.s16.qacc q5, a9, 0",
            "movi a9, 0",
            *adding,
            "ee.vsmulas.s16.qacc q5, q4, 2",
            "ee.srcmb.s16.qacc q2, a9, 0",
        ]
