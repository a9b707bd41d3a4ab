"""What a device's ticks mean."""

from dataclasses import dataclass

from mcusplit.device.link import Passage, Sessions
from mcusplit.device.link.local import LocalSession
from mcusplit.device.link.session import Session
from mcusplit.target.board import Qemu, Renode
from mcusplit.target.board.description import Process
from mcusplit.target.plan import DevicePlan, Plan

CYCLES = "cycles"
INSTRUCTIONS = "instructions"
MICROSECONDS = "microseconds"
TICKS = "ticks"


@dataclass(frozen=True)
class Clock:
    unit: str
    units_per_tick: float = 1
    nanoseconds_per_unit: float | None = None

    def time(self, ticks: int) -> int:
        return round(ticks * self.units_per_tick)

    def nanoseconds(self, ticks: int, waited_seconds: float) -> int:
        """Where ticks say nothing, the time that the host waited is an upper bound."""
        if not self.nanoseconds_per_unit:
            return round(1e9 * waited_seconds)
        return round(self.time(ticks) * self.nanoseconds_per_unit)


def clock_of(device: DevicePlan, session: Session | LocalSession) -> Clock:
    if not isinstance(session, Session):
        return Clock(TICKS)
    emulator = session.device.board.emulator
    # Behind a user's port, the ticks of a counter could be anything.
    if session.counts_microseconds or (isinstance(emulator, Process) and not session.url):
        return Clock(MICROSECONDS, 1, 1000)
    if isinstance(emulator, Qemu | Renode) and not session.url:
        nanoseconds = 1e9 * device.board.seconds_per_instruction
        return Clock(INSTRUCTIONS, emulator.instructions_per_tick, nanoseconds)
    return Clock(TICKS)


class Stopwatch:
    """The time that a sample spends in its groups, without the link."""

    def __init__(self, plan: Plan, sessions: Sessions) -> None:
        self._clocks = {
            id: clock_of(d, sessions[d.address]) for d in plan.devices for id in d.groups
        }
        self._clocks_hz = {id: d.board.clock_hz for d in plan.devices for id in d.groups}
        self.is_estimate = any(clock.unit == INSTRUCTIONS for clock in self._clocks.values())

    def milliseconds(self, passage: Passage) -> float:
        # Summed as integers and rounded once, so that a time equal to its limit passes.
        nanoseconds = sum(
            round(1e9 * passage.cycles[id].total / self._clocks_hz[id])
            if id in passage.cycles
            else clock.nanoseconds(passage.ticks[id], passage.seconds[id])
            for id, clock in self._clocks.items()
        )
        return nanoseconds / 1_000_000
