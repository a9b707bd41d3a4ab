"""Turns an image into the table that firmware/emulators/cycle_counter.c counts by."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from mcusplit.device.cycles.thumb import Instruction, decode_narrow, decode_wide, is_wide
from mcusplit.device.cycles.timings import WEIGHERS
from mcusplit.target.board import TimedCore

ENTRY = struct.Struct("4B")
"""For each halfword: a `Weight`, and a `Mark`."""


class Mark(IntEnum):
    """What else the counter does at an instruction."""

    NONE = 0
    READS = 1
    """It looks the address up in the flash's cache. It logs all the others."""
    STORES = 2
    STARTS = 3
    """An inference, with empty caches."""
    LAPS = 4
    OPENS_TRACE = 5
    FORKS = 6
    """The second core's half of a call runs up to the next mark, and the first's up to the last."""
    TURNS = 7
    JOINS = 8


_MARKED_FUNCTIONS = {
    "mcs_server_run": Mark.STARTS,
    "mcs_port_lap_ticks": Mark.LAPS,
    "mcs_trace_start": Mark.OPENS_TRACE,
    "mcs_cores_fork": Mark.FORKS,
    "mcs_cores_turn": Mark.TURNS,
    "mcs_cores_join": Mark.JOINS,
}


@dataclass(frozen=True)
class Program:
    origin: int
    """The address of the table's first entry."""
    table: bytes
    point_tables: list[range]
    """Where a trace build keeps each group's points."""


def read_program(path: Path, core: TimedCore) -> Program | None:
    """None where it lacks the symbols that tell code from data, and an inference from the link."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        text, listing = elf.get_section_by_name(".text"), elf.get_section_by_name(".symtab")
        if text is None or not isinstance(listing, SymbolTableSection):
            return None
        origin, code = text["sh_addr"], text.data()
        symbols = [
            (x.name, range(x["st_value"] & ~1, (x["st_value"] & ~1) + x["st_size"]))
            for x in listing.iter_symbols()
            # Debugging sections have mapping symbols too, at addresses from 0.
            if not x.name.startswith("$") or x["st_shndx"] == elf.get_section_index(".text")
        ]
    marks = {at.start: _MARKED_FUNCTIONS[name] for name, at in symbols if name in _MARKED_FUNCTIONS}
    # Arm's mapping symbols: $t starts code, and $d data.
    changes = sorted(
        (at.start - origin, name[1] == "t")
        for name, at in symbols
        if name[:2] in ("$t", "$d") and 0 <= at.start - origin < len(code)
    )
    ends = pairwise([*changes, (len(code), False)])
    spans = [(start, end) for (start, is_code), (end, _) in ends if is_code]
    if not spans or not {Mark.STARTS, Mark.LAPS} <= set(marks.values()):
        return None
    tracing = [at for name, at in symbols if name.startswith("mcs_trace_bytes")]
    table, weigh = bytearray(ENTRY.size * (spans[-1][1] // 2)), WEIGHERS[core]
    for span in spans:
        before = Instruction()
        for offset, instruction, straddles_words in _instructions(code, *span):
            mark = marks.get(origin + offset, Mark.READS if instruction.reads_memory else Mark.NONE)
            if (
                instruction.writes_memory
                and not mark
                and any(origin + offset in x for x in tracing)
            ):
                mark = Mark.STORES
            weight = weigh(instruction, before, straddles_words)
            ENTRY.pack_into(table, ENTRY.size * (offset // 2), *weight, mark)
            before = instruction
    return Program(origin, bytes(table), [at for name, at in symbols if "mcs_trace_points" in name])


def _instructions(code: bytes, start: int, end: int) -> Iterator[tuple[int, Instruction, bool]]:
    """Each with its offset, and whether it lies in two words."""
    halfwords = enumerate(struct.unpack_from(f"<{(end - start) // 2}H", code, start))
    for index, first in halfwords:
        offset = start + 2 * index
        if is_wide(first):
            yield offset, decode_wide(first, next(halfwords, (0, 0))[1]), offset % 4 != 0
        else:
            yield offset, decode_narrow(first), False
