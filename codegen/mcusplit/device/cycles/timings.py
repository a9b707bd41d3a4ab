"""What each instruction takes with no wait states, by Arm's Technical Reference Manuals."""

from collections.abc import Callable
from typing import NamedTuple

from mcusplit.device.cycles.thumb import Instruction, Kind
from mcusplit.target.board import TimedCore

# A division takes 2 to 12 cycles, by its operands.
_M4_CYCLES = {
    Kind.DIVIDE: 7,
    Kind.FLOAT_DIVIDE: 14,
    Kind.FLOAT_MULTIPLY_ADD: 3,
    Kind.FLOAT_MOVE_PAIR: 2,
    Kind.TABLE_BRANCH: 2,
}


class Weight(NamedTuple):
    """In cycles."""

    in_line: int
    """After the instruction before it in memory."""
    as_target: int
    """After a branch to it."""
    refill: int
    """What it adds if it branches."""


def _on_m0(instruction: Instruction, before: Instruction, straddles_words: bool) -> Weight:
    """With the one-cycle multiplier."""
    cycles = 1 + (instruction.words if instruction.reads_memory or instruction.writes_memory else 0)
    return Weight(cycles, cycles, 2 if instruction.kind in (Kind.CALL, Kind.LOAD_SEVERAL) else 1)


def _on_m4(instruction: Instruction, before: Instruction, straddles_words: bool) -> Weight:
    """Refilling takes longer where the target is known late, and where it needs two fetches."""
    return Weight(
        _m4_cycles(instruction, before),
        _m4_cycles(instruction, Instruction()) + straddles_words,
        1 if instruction.kind in (Kind.BRANCH, Kind.CALL) else 2,
    )


def _m4_cycles(instruction: Instruction, before: Instruction) -> int:
    if instruction.kind in (Kind.LOAD_SEVERAL, Kind.STORE_SEVERAL):
        return 1 + instruction.words
    if instruction.kind not in (Kind.LOAD, Kind.STORE):
        return _M4_CYCLES.get(instruction.kind, 1)
    needs_result = any(register in before.results for register in instruction.address)
    # The write buffer hides a store's second cycle, unless its address takes an addition.
    alone = 1 if instruction.kind == Kind.STORE and len(instruction.address) == 1 else 2
    if before.kind != Kind.LOAD:
        return alone + needs_result
    # Its address phase overlaps the data phase of the load before it.
    return alone if needs_result or instruction.updates_base else 1


WEIGHERS: dict[TimedCore, Callable[[Instruction, Instruction, bool], Weight]] = {
    "cortex-m0plus": _on_m0,
    "cortex-m4": _on_m4,
}
