"""The routine that multiplies a tile of staged pixels by a layer's filters, a few at a time.

Inputs are staged as halfwords in lanes, which take turns word by word. A step takes one word of
each lane. For each tap, pixel p meets lane p * stride + tap; so lanes are either whole windows, with
one tap, or columns that neighbouring windows share.

The stream holds for each block of filters their starting sums if they have any, the weights of
every step and tap, and their other constants. A word has the weights of two filters, A and B, for
two inputs. Where they are merged, a halfword is 256 * B + A. Multiplying by it as it stands saves
unpacking B: that sum is 256 * sum B + sum A, and sum A comes from the low bytes.
"""

import enum
import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp.loads import (
    STAGED,
    STREAM,
    Instruction,
    Load,
    write_scheduled,
)
from mcusplit.compiler.kernels.listing import Listing, WrittenRoutine, register_list

REGISTERS = [*(f"r{number}" for number in range(2, 13)), "lr"]
# In the frame, before any shared scaling.
_STAGED, _OUTPUT, _OUTPUT_END, _STAGED_END = (f"[sp, #{4 * word}]" for word in range(4))


class Weights(enum.Enum):
    MERGED = enum.auto()
    BYTES = enum.auto()
    WIDE = enum.auto()
    """A word has the halfwords of one filter."""


class Ending(enum.Enum):
    LINE = enum.auto()
    """As lines.py has it. The start comes before the weights, and slope and offset after."""
    FOLDED = enum.auto()
    """As folded.py has it, with four words after the weights."""
    SHARED = enum.auto()
    """The same, but all words except the bias serve every channel, and open the stream."""
    SUMS = enum.auto()
    """They are stored whole, as [filter][pixel]. Each block has the inputs that follow the last's."""


@dataclass(frozen=True)
class Arithmetic:
    weights: Weights
    ending: Ending
    shift: int = 0
    is_signed: bool = False


@dataclass(frozen=True)
class Tile:
    pixels: int
    filters: int = 2
    taps: int = 1
    stride: int = 1

    @property
    def lanes(self) -> int:
        return (self.pixels - 1) * self.stride + self.taps

    @property
    def tap_order(self) -> list[int]:
        """Taps that meet the same lanes follow each other."""
        return sorted(range(self.taps), key=lambda tap: tap % self.stride)


@dataclass(frozen=True)
class DotRoutine(WrittenRoutine):
    tile: Tile
    lanes: int
    """As they are staged, which may be for a wider tile."""
    arithmetic: Arithmetic
    straight_steps: int
    round_steps: int
    """Of the loop that follows the straight steps, to the end of what is staged."""
    channels: int
    """That a call computes. The last block overlaps the one before it; one alone is doubled."""
    pixel_bytes: int
    """From one pixel of output to the next."""

    template = "dsp_dot"
    parameters = (
        "mcs_source_t stream",
        "const uint8_t *staged",
        "uint8_t *output",
        "mcs_index_t staged_bytes",
    )

    @property
    def listing(self) -> Listing:
        return _listing(self)

    def work(self, calls: float, steps: float) -> Terms:
        blocks = calls * -(-self.channels // self.tile.filters)
        rounds = (steps - self.straight_steps) / self.round_steps if self.round_steps else 0
        return self.listing.work({"call": calls, "block": blocks, "round": blocks * rounds})


def unrolled(steps: int, most: int) -> tuple[int, int]:
    """The straight steps and those of a round, with at most so many together."""
    if steps <= most:
        return steps, 0
    # Sums begin for nothing in a straight step, which saves as much as a round costs.
    sizes = (size for size in range(1, most + 1) if size + steps % size <= most)
    size = min(sizes, key=lambda size: (steps // size + (steps % size == 0), size + steps % size))
    return steps % size, size


def requantized(total: str, doubled: str, constants: list[str], *, is_signed: bool) -> list[str]:
    """Leaves in `total` the int8 that folded.py gives for the `doubled` total."""
    multiplier, offset, shift = constants
    return [
        f"smmlar {total}, {doubled}, {multiplier}, {offset}",
        *([f"add {total}, {total}, {doubled}, asr #31"] if is_signed else []),
        f"asr {total}, {total}, {shift}",
        f"ssat {total}, #8, {total}",
    ]


def on_line(total: str, slope: str, offset: str, shift: int) -> list[str]:
    return [
        f"smmla {total}, {total}, {slope}, {offset}",
        f"ssat {total}, #8, {total}" + (f", asr #{shift}" if shift else ""),
    ]


@functools.lru_cache(1 << 10)
def _listing(routine: DotRoutine) -> Listing:
    return _Writer(routine).listing


class _Writer:
    def __init__(self, routine: DotRoutine) -> None:
        self._routine, self._tile = routine, routine.tile
        self._arithmetic, self._ending = routine.arithmetic, routine.arithmetic.ending
        pixels, filters = self._tile.pixels, self._tile.filters
        self._spare, sums = REGISTERS[: -pixels * filters], REGISTERS[-pixels * filters :]
        self._sums = [sums[first : first + pixels] for first in range(0, len(sums), pixels)]
        """[filter][pixel]"""
        self._block_bytes = 4 * pixels * filters if self._ending == Ending.SUMS else filters
        self.listing = Listing()
        self._write()

    def _write(self) -> None:
        routine, add, filters = self._routine, self.listing.add, self._tile.filters
        frame = ["r1", "r2", "r3", "r4"]
        is_ragged = routine.channels > filters and routine.channels % filters != 0
        end_bytes = self._block_bytes * max(routine.channels, filters) // filters
        add("push {r4, r5, r6, r7, r8, r9, r10, r11, lr}", "adds r4, r1, r3")
        add(f"addw r3, r2, #{end_bytes - filters * is_ragged}")
        if self._ending == Ending.SHARED:
            frame += ["r5", "r6", "r7"]
            add("ldm r0!, {r5, r6, r7}")
        add(f"push {register_list(frame)}", "1:")
        self.listing.loop = "block"
        self._write_sums()
        if self._ending == Ending.SUMS:
            self._write_storing()
        else:
            self._write_ending()
            add(f"ldr r2, {_OUTPUT_END}")
            if is_ragged:  # The end is then where the last block starts.
                add("subs r2, r2, r1", f"cmp r2, #{filters}", "it hi", f"movhi r2, #{filters}")
                add("add r1, r2", f"str r1, {_OUTPUT}", "cmp r2, #0")
            else:
                add(f"adds r1, #{filters}", f"str r1, {_OUTPUT}", "cmp r1, r2")
        add("bne 1b")
        self.listing.loop = "call"
        add(f"add sp, #{4 * len(frame)}", "pop {r4, r5, r6, r7, r8, r9, r10, r11, lr}")

    def _write_sums(self) -> None:
        routine, add = self._routine, self.listing.add
        last = self._pixel_orders()[0][-1]
        starts = [sums[last] for sums in self._sums] if self._ending == Ending.LINE else []
        if starts:
            add(f"ldr {starts[0]}, [r0], #{4 * len(starts)}")
            add(*(f"ldr {x}, [r0, #{4 * at}]" for at, x in enumerate(starts[1:], 1 - len(starts))))
        walks_on = self._ending == Ending.SUMS
        if not walks_on:
            add(f"ldr r1, {_STAGED}")
        if routine.straight_steps:
            addends = {
                x: starts[at] if starts else "" for at, s in enumerate(self._sums) for x in s
            }
            self._write_steps(
                routine.straight_steps, addends, moves_on=walks_on or routine.round_steps > 0
            )
        else:
            for at, sums in enumerate(self._sums):
                start = starts[at] if starts else "#0"
                add(*(f"mov {each}, {start}" for each in sums if each != start))
        if routine.round_steps:
            add(".balign 4", "2:")
            self.listing.loop = "round"
            self._write_steps(routine.round_steps, {}, moves_on=True)
            add(f"ldr r2, {_STAGED_END}", "cmp r1, r2", "bne 2b")
            self.listing.loop = "block"

    def _write_steps(self, steps: int, addends: dict[str, str], *, moves_on: bool) -> None:
        """`addends` are what sums begin with."""
        instructions = [each for step in range(steps) for each in self._step(step, addends)]
        moved_bytes = write_scheduled(self.listing, instructions, self._spare)
        left_bytes = 4 * steps * self._routine.lanes - moved_bytes
        if moves_on and left_bytes:
            self.listing.add(f"{'adds' if left_bytes < 256 else 'addw'} r1, r1, #{left_bytes}")

    def _pixel_orders(self) -> list[list[int]]:
        """For each tap in turn. First come lanes that are still held, and last those needed next."""
        tile, orders, held = self._tile, [], set[int]()
        lanes = [[p * tile.stride + tap for p in range(tile.pixels)] for tap in tile.tap_order]
        for own, following in zip(lanes, [*lanes[1:], []], strict=True):
            kept = [x for x in own if x in held]
            needed = [x for x in reversed(own) if x in following and x not in held]
            order = [*kept, *(x for x in own if x not in kept + needed), *needed]
            orders.append([own.index(lane) for lane in order])
            held = set(order[-self._held_lanes :])
        return orders

    @property
    def _held_lanes(self) -> int:
        """Four pixels leave registers for the inputs of two."""
        return 2 if self._tile.pixels == 4 else self._tile.pixels

    def _step(self, step: int, addends: dict[str, str]) -> Iterator[Instruction]:
        tile, held = self._tile, dict[int, Load]()
        for turn, (tap, order) in enumerate(zip(tile.tap_order, self._pixel_orders(), strict=True)):
            lanes = {pixel: pixel * tile.stride + tap for pixel in order}
            inputs = {
                pixel: held.get(lane) or Load(STAGED, 4 * (step * self._routine.lanes + lane), tap)
                for pixel, lane in lanes.items()
            }
            held = {lanes[pixel]: inputs[pixel] for pixel in order[-self._held_lanes :]}
            filters = list(self._unpacked(step * tile.taps + turn))
            pairs = [(each, pixel) for each in filters for pixel in order]
            if tile.pixels == 4:
                yield from (x for _, _, unpacking in filters for x in unpacking)
                pairs.sort(key=lambda pair: order.index(pair[1]))
            for (index, weights, unpacking), pixel in pairs:
                if tile.pixels < 4 and pixel == order[0]:
                    yield from unpacking
                total = self._sums[index][pixel]
                addend = addends.pop(total, total)
                text = (
                    f"smlad {total}, {{}}, {{}}, {addend}"
                    if addend
                    else f"smuad {total}, {{}}, {{}}"
                )
                yield Instruction(text, (weights, inputs[pixel]))

    def _unpacked(self, turn: int) -> Iterator[tuple[int, Hashable, list[Instruction]]]:
        """Each filter's index, its two weights, and what makes them."""
        filters, weights = self._tile.filters, self._arithmetic.weights
        for index in range(0, filters, 1 if weights == Weights.WIDE else 2):
            word = Load(STREAM, turn * filters + index)
            if weights == Weights.WIDE:
                yield index, word, []
                continue
            low, high = (word, "low"), (word, "high")
            if weights == Weights.MERGED:
                yield index + 1, word, []
            else:
                yield index + 1, high, [Instruction("sxtb16 {}, {}, ror #8", (word,), high)]
            yield index, low, [Instruction("sxtb16 {}, {}", (word,), low)]

    def _write_storing(self) -> None:
        add = self.listing.add
        add(f"ldr r2, {_OUTPUT}", f"ldr r3, {_OUTPUT_END}")
        if self._routine.round_steps:
            add(f"ldr r4, {_STAGED}", f"str r1, {_STAGED}", "rsb r4, r4, r1, lsl #1")
            add(f"str r4, {_STAGED_END}")
        add(f"stm r2!, {register_list([each for sums in self._sums for each in sums])}")
        add(f"str r2, {_OUTPUT}", "cmp r2, r3")

    def _write_ending(self) -> None:
        add, is_merged = self.listing.add, self._arithmetic.weights == Weights.MERGED
        for lows, highs in zip(self._sums[::2], self._sums[1::2], strict=True):
            add(*(f"sub {b}, {b}, {a}" for a, b in zip(lows, highs, strict=True) if is_merged))
        is_line = self._ending == Ending.LINE
        if self._ending == Ending.SHARED:
            add("add r2, sp, #16", "ldm r2, {r3, r4, r5}")
        # A signed ending needs a spare register, and the output's is the only one left.
        has_spare = is_line or not self._arithmetic.is_signed
        if has_spare:
            add(f"ldr r1, {_OUTPUT}")
        for index, sums in enumerate(self._sums):
            is_raised = is_merged and index % 2 == 1
            if self._ending == Ending.SHARED:
                add("ldr r2, [r0], #4")
            elif not is_line or index % 2 == 0:
                add("ldm r0!, {r2, r3, r4, r5}")
            for total in sums:
                if is_line:
                    slope, offset = ("r4", "r5") if index % 2 else ("r2", "r3")
                    add(*on_line(total, slope, offset, self._arithmetic.shift + 8 * is_raised))
                else:
                    doubled = total if has_spare else "r1"
                    add(f"add {doubled}, r2, {total}, {'asr #7' if is_raised else 'lsl #1'}")
                    add(*requantized(total, doubled, ["r3", "r4", "r5"], is_signed=not has_spare))
        if not has_spare:
            add(f"ldr r1, {_OUTPUT}")
        for index, sums in enumerate(self._sums[: self._routine.channels]):
            for pixel, total in enumerate(sums):
                add(f"strb {total}, [r1, #{pixel * self._routine.pixel_bytes + index}]")
