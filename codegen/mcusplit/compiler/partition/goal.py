"""What the planner aims for, and what a tensor costs on the wire."""

from dataclasses import dataclass
from typing import get_args

from mcusplit.base.errors import InputError
from mcusplit.compiler.backends import Tuning
from mcusplit.options.choices import Objective, Optimize, Wiring
from mcusplit.options.declaration import defaults
from mcusplit.options.models import BoardOptions
from mcusplit.target.board import Board
from mcusplit.target.protocol import ACKNOWLEDGEMENT_BYTES, BITS_PER_BYTE, FRAME_OVERHEAD_BYTES

_DEFAULTS = defaults(BoardOptions)


@dataclass(frozen=True)
class Goal(Tuning):
    objective: Objective = _DEFAULTS["objective"]
    link: Wiring = _DEFAULTS["link"]
    baud: int | None = None
    """The one rate of every board; 0 makes the link free."""

    def __post_init__(self) -> None:
        for name, kind in (("objective", Objective), ("link", Wiring), ("optimize", Optimize)):
            if getattr(self, name) not in get_args(kind):
                raise InputError(f"--{name} is one of: {', '.join(get_args(kind))}.")

    def seconds_per_byte(self, board: Board) -> float:
        if self.baud == 0 or board.is_python:
            return 0
        window_bytes = board.link.window_bytes
        wire_share = (window_bytes + ACKNOWLEDGEMENT_BYTES) / (window_bytes - FRAME_OVERHEAD_BYTES)
        return wire_share * BITS_PER_BYTE / board.link.top_baud
