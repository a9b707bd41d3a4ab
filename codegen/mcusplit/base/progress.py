"""How long steps say how far they are. Notices go to the `mcusplit` logger."""

import logging
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a step's description, the units done and the units in all."""

notice = logging.getLogger("mcusplit").warning


def no_progress(step: str, done: int, total: int) -> None:
    """The default, for callers that show nothing."""


def note_unused(flags: str, reason: str) -> None:
    notice(f"No effect from {flags}: {reason}.")
