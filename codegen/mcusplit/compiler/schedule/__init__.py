"""Orders a group's kernel calls and gives every tensor its place in the arena."""

from mcusplit.compiler.schedule.buffers import Buffers
from mcusplit.compiler.schedule.fitting import Fitter
from mcusplit.compiler.schedule.layerwise import schedule_layerwise
from mcusplit.compiler.schedule.model import ARENA_ALIGNMENT_BYTES, Loop, Schedule
from mcusplit.compiler.schedule.replay import check_schedule

__all__ = [
    "ARENA_ALIGNMENT_BYTES",
    "Buffers",
    "Fitter",
    "Loop",
    "Schedule",
    "check_schedule",
    "schedule_layerwise",
]
