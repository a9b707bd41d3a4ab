"""Decodes as much of an Armv7E-M instruction as its timing depends on."""

import functools
from enum import Enum, auto
from typing import NamedTuple

SP, PC = 13, 15


class Kind(Enum):
    PLAIN = auto()
    LOAD = auto()
    STORE = auto()
    LOAD_SEVERAL = auto()
    STORE_SEVERAL = auto()
    DIVIDE = auto()
    FLOAT_DIVIDE = auto()
    """And the square root."""
    FLOAT_MULTIPLY_ADD = auto()
    FLOAT_MOVE_PAIR = auto()
    BRANCH = auto()
    """To an address that the instruction holds, as is the next."""
    CALL = auto()
    TABLE_BRANCH = auto()


class Instruction(NamedTuple):
    kind: Kind = Kind.PLAIN
    results: tuple[int, ...] = ()
    """The core registers that it writes, but for a list of them and an updated base."""
    address: tuple[int, ...] = ()
    """Of a single load or store: the base register, and any index."""
    words: int = 1
    updates_base: bool = False

    @property
    def reads_memory(self) -> bool:
        return self.kind in (Kind.LOAD, Kind.LOAD_SEVERAL, Kind.TABLE_BRANCH)

    @property
    def writes_memory(self) -> bool:
        return self.kind in (Kind.STORE, Kind.STORE_SEVERAL)


def is_wide(first: int) -> bool:
    """Whether a second halfword follows."""
    return first >= 0xE800


def _result(register: int) -> Instruction:
    return Instruction(results=(register,))


def _single(is_load: int, register: int, *address: int, updates_base: int = 0) -> Instruction:
    kind, results = (Kind.LOAD, (register,)) if is_load else (Kind.STORE, ())
    return Instruction(kind, results, address, updates_base=bool(updates_base))


def _several(is_load: int, words: int) -> Instruction:
    return Instruction(Kind.LOAD_SEVERAL if is_load else Kind.STORE_SEVERAL, words=words)


@functools.cache
def decode_narrow(code: int) -> Instruction:
    low, middle, high, is_load = code & 7, code >> 3 & 7, code >> 8 & 7, code & 0x800
    if code < 0x2000:  # Shifts, and sums of three operands.
        return _result(low)
    if code < 0x4000:  # With an immediate, where CMP has no result.
        return Instruction() if code >> 11 == 5 else _result(high)
    if code < 0x4400:  # Of two registers, where TST, CMP and CMN have none.
        return Instruction() if code >> 6 & 15 in (8, 10, 11) else _result(low)
    if code < 0x4800:  # ADD, CMP, MOV and BX of any register.
        return Instruction() if code & 0x100 else _result(code >> 4 & 8 | low)
    if code < 0x5000:
        return _single(True, high, PC)
    if code < 0x6000:
        return _single(code >> 9 & 7 > 2, low, middle, code >> 6 & 7)
    if code < 0x9000:
        return _single(is_load, low, middle)
    if code < 0xA000:
        return _single(is_load, high, SP)
    if code < 0xB000:  # ADR, and an address on the stack.
        return _result(high)
    if code < 0xB100:
        return _result(SP)
    if code & 0xF600 == 0xB400:  # PUSH and POP.
        return _several(is_load, (code & 0x1FF).bit_count())
    if code & 0xF700 == 0xB200:  # Extensions and reversals.
        return _result(low)
    if code & 0xF000 == 0xC000:
        return _several(is_load, (code & 0xFF).bit_count())
    return Instruction(Kind.BRANCH if code >= 0xD000 or code & 0xF500 == 0xB100 else Kind.PLAIN)


@functools.lru_cache(1 << 16)
def decode_wide(first: int, second: int) -> Instruction:
    base, register, is_load = first & 15, second >> 12, first & 0x10
    if first < 0xEA00:
        if not first & 0x40:
            return _several(is_load, second.bit_count())
        if first & 0x120:  # LDRD and STRD.
            return _several(is_load, 2)._replace(results=(register,) if is_load else ())
        if first & 0xFFF0 == 0xE8D0 and second & 0xFFE0 == 0xF000:
            return Instruction(Kind.TABLE_BRANCH)
        return _single(is_load, register, base)  # Exclusive.
    if first & 0xEC00 == 0xEC00:
        return _decode_float(first, second)
    if first & 0xF800 == 0xF000 and second & 0x8000:
        return Instruction(Kind.CALL if second & 0x4000 else Kind.BRANCH)
    if first & 0xFE00 == 0xF800:
        if first & 0x80 or base == PC:
            return _single(is_load, register, base)
        if second & 0x800:
            return _single(is_load, register, base, updates_base=second & 0x100)
        return _single(is_load, register, base, second & 15)
    result = second >> 8 & 15
    if first & 0xFFD0 == 0xFB90:
        return Instruction(Kind.DIVIDE, (result,))
    if first & 0xFF80 == 0xFB80:  # Long multiplies.
        return Instruction(results=(register, result))
    return Instruction() if result == PC else _result(result)  # Comparisons name the PC.


def _decode_float(first: int, second: int) -> Instruction:
    is_load = first & 0x10
    if first & 0x3E0 == 0x40:
        return Instruction(Kind.FLOAT_MOVE_PAIR, (second >> 12, first & 15) if is_load else ())
    if first & 0x320 == 0x100:
        if second & 0x100:
            return _several(is_load, 2)
        return Instruction(Kind.LOAD if is_load else Kind.STORE, address=(first & 15,))
    if not first & 0x200:
        return _several(is_load, second & 0xFF)
    if second & 0x10:  # Moves to and from the core's registers.
        return _result(second >> 12) if is_load and second >> 12 != PC else Instruction()
    operation = first & 0xB0
    if operation == 0x80 or (first & 0xBF == 0xB1 and second & 0xC0 == 0xC0):
        return Instruction(Kind.FLOAT_DIVIDE)
    return Instruction(
        Kind.FLOAT_MULTIPLY_ADD if operation in (0, 0x10, 0x90, 0xA0) else Kind.PLAIN
    )
