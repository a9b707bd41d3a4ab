"""Orders a group's kernel calls and gives every tensor its place in the arena."""

from mcusplit.schedule.buffers import Buffers
from mcusplit.schedule.fitting import Fitter
from mcusplit.schedule.layerwise import schedule_layerwise
from mcusplit.schedule.model import ARENA_ALIGNMENT_BYTES, Loop, Schedule
from mcusplit.schedule.replay import check_schedule

__all__ = [
    "ARENA_ALIGNMENT_BYTES",
    "Buffers",
    "Fitter",
    "Loop",
    "Schedule",
    "check_schedule",
    "schedule_layerwise",
]
