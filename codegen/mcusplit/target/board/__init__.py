"""Boards: TOML files, bundled or the user's own. See docs/boards.md."""

from mcusplit.target.board.backends import runtime_of, with_backends
from mcusplit.target.board.description import (
    Board,
    Emulator,
    Process,
    Qemu,
    Renode,
    Simavr,
    TimedCore,
    Timing,
)
from mcusplit.target.board.files import known_boards
from mcusplit.target.board.runtimes import DEFAULT_BACKEND
from mcusplit.target.board.specification import load_board, load_boards
from mcusplit.target.board.twins import twin_of

__all__ = [
    "DEFAULT_BACKEND",
    "Board",
    "Emulator",
    "Process",
    "Qemu",
    "Renode",
    "Simavr",
    "TimedCore",
    "Timing",
    "known_boards",
    "load_board",
    "load_boards",
    "runtime_of",
    "twin_of",
    "with_backends",
]
