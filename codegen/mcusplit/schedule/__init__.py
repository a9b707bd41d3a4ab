"""Orders a group's kernel calls and gives every tensor its place in the arena."""

from mcusplit.schedule.group import ARENA_ALIGNMENT_BYTES, Schedule, schedule_group

__all__ = ["ARENA_ALIGNMENT_BYTES", "Schedule", "schedule_group"]
