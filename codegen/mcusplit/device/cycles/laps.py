"""Finds an inference in the counter's log. It starts and stops where the firmware's own timer does."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcusplit.device.cycles.program import Mark

POINT_BYTES = 8
RECORD = struct.Struct("=7Q")
"""The members of record_t in firmware/emulators/cycle_counter.c."""


@dataclass(frozen=True)
class Cycles:
    instructions: int = 0
    core: int = 0
    """With no wait states."""
    code_waits: int = 0
    """Spent waiting for flash, as is the next."""
    constant_waits: int = 0

    @property
    def flash_waits(self) -> int:
        return self.code_waits + self.constant_waits

    @property
    def total(self) -> int:
        return self.core + self.flash_waits

    def __add__(self, other: "Cycles") -> "Cycles":
        return Cycles(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    def __sub__(self, other: "Cycles") -> "Cycles":
        return self + Cycles(*(-count for count in vars(other).values()))


class Estimate(NamedTuple):
    whole: Cycles
    points: Mapping[int, Cycles]
    """By their index, from a trace build."""


def last_inference(log: bytes, point_tables: Sequence[range]) -> Estimate | None:
    """None if there is none, or if it ran code that the table lacks."""
    whole, lap, points = None, Cycles(), defaultdict[int, Cycles](Cycles)
    is_running = keeps_running = False
    marked: dict[int, Cycles] = {}
    for mark, address, untimed, *since_last in RECORD.iter_unpack(log):
        if mark == Mark.STARTS:
            whole, lap, is_running = Cycles(), Cycles(), True
            points.clear()
            continue
        if whole is None:
            continue
        if is_running:
            if untimed:
                return None
            whole, lap = whole + Cycles(*since_last), lap + Cycles(*since_last)
        if mark in (Mark.FORKS, Mark.TURNS):
            marked[mark] = whole
        elif mark == Mark.JOINS:
            halves = marked[Mark.TURNS] - marked[Mark.FORKS], whole - marked[Mark.TURNS]
            shorter = min(halves, key=lambda half: half.total)
            whole, lap = whole - shorter, lap - shorter
        elif mark == Mark.OPENS_TRACE:  # Its one lap has no pause after it.
            keeps_running = True
        elif mark == Mark.LAPS:
            if keeps_running or not is_running:
                lap = Cycles()
            is_running, keeps_running = keeps_running or not is_running, False
        else:
            for table in (each for each in point_tables if address in each):
                points[(address - table.start) // POINT_BYTES] += lap
                lap = Cycles()
    return None if whole is None else Estimate(whole, dict(points))
