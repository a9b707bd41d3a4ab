"""What a device's ticks mean."""

from dataclasses import dataclass

from mcusplit.board import Qemu, Renode
from mcusplit.board.description import Process
from mcusplit.link import Passage, Sessions
from mcusplit.link.local import LocalSession
from mcusplit.link.session import Session
from mcusplit.partition.goal import seconds_per_instruction
from mcusplit.plan import DevicePlan, Plan

INSTRUCTIONS = "instructions"
MICROSECONDS = "microseconds"
TICKS = "ticks"


@dataclass(frozen=True)
class Clock:
    unit: str
    units_per_tick: float = 1
    seconds_per_unit: float | None = None

    def time(self, ticks: int) -> int:
        return round(ticks * self.units_per_tick)

    def seconds(self, ticks: int, waited_seconds: float) -> float:
        """Where ticks say nothing, the time that the host waited is an upper bound."""
        return self.time(ticks) * self.seconds_per_unit if self.seconds_per_unit else waited_seconds


def clock_of(device: DevicePlan, session: Session | LocalSession) -> Clock:
    if not isinstance(session, Session):
        return Clock(TICKS)
    emulator = session.device.board.emulator
    # Behind a user's port, the ticks of a counter could be anything.
    if session.counts_microseconds or (isinstance(emulator, Process) and not session.url):
        return Clock(MICROSECONDS, 1, 1e-6)
    if isinstance(emulator, Qemu | Renode) and not session.url:
        return Clock(
            INSTRUCTIONS, emulator.instructions_per_tick, seconds_per_instruction(device.board)
        )
    return Clock(TICKS)


class Stopwatch:
    """The time that a sample spends in its groups, without the link."""

    def __init__(self, plan: Plan, sessions: Sessions) -> None:
        self._clocks = {
            id: clock_of(d, sessions[d.address]) for d in plan.devices for id in d.groups
        }
        self.is_estimate = any(clock.unit == INSTRUCTIONS for clock in self._clocks.values())

    def seconds(self, passage: Passage) -> float:
        return sum(
            clock.seconds(passage.ticks[id], passage.seconds[id])
            for id, clock in self._clocks.items()
        )
