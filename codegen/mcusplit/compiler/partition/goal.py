"""What the planner aims for, and what a tensor costs on the wire."""

from dataclasses import dataclass
from typing import Literal, get_args

from mcusplit.base.errors import InputError
from mcusplit.compiler.backends import Optimize, Tuning
from mcusplit.target.board import Board
from mcusplit.target.plan import Wiring
from mcusplit.target.protocol import ACKNOWLEDGEMENT_BYTES, BITS_PER_BYTE, FRAME_OVERHEAD_BYTES

Objective = Literal["latency", "throughput", "balance"]


@dataclass(frozen=True)
class Goal(Tuning):
    objective: Objective = "latency"
    link: Wiring = "host"
    baud: int | None = None
    """In place of each board's own; 0 makes the link free."""

    def __post_init__(self) -> None:
        for name, kind in (("objective", Objective), ("link", Wiring), ("optimize", Optimize)):
            if getattr(self, name) not in get_args(kind):
                raise InputError(f"--{name} is one of: {', '.join(get_args(kind))}.")

    def seconds_per_byte(self, board: Board) -> float:
        if self.baud == 0 or board.is_python:
            return 0
        window_bytes = board.link.window_bytes
        wire_share = (window_bytes + ACKNOWLEDGEMENT_BYTES) / (window_bytes - FRAME_OVERHEAD_BYTES)
        return wire_share * BITS_PER_BYTE / board.link.baud
