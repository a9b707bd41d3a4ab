"""Emulated stand-ins for real boards."""

from msgspec.structs import replace

from mcusplit.target.board.description import Board
from mcusplit.target.board.files import bundled_board


def twin_of(board: Board, extra_ram_bytes: int = 0) -> Board | None:
    """The twin, with just the flash, RAM, stack and link window that the board leaves to a model,
    and with the board's timing."""
    if board.twin is None:
        return None
    twin = bundled_board(board.twin.board)
    if board.backend_name not in twin.backends:
        return None
    flash_bytes = board.flash_bytes - board.firmware_flash_bytes + twin.firmware_flash_bytes
    ram_bytes = board.ram_bytes - board.firmware_ram_bytes + twin.firmware_ram_bytes
    ram_bytes += extra_ram_bytes + (board.stack_bytes if board.stack_is_apart else 0)
    return replace(
        twin,
        flash_bytes=min(flash_bytes, twin.flash_bytes),
        ram_bytes=min(ram_bytes, twin.ram_bytes),
        stack_bytes=board.stack_bytes,
        timing=board.timing,
        chip_cores=board.chip_cores,
        cores=board.cores,
        backend=board.backend,
        runtime=board.runtime,
        library=board.library,
        link=replace(twin.link, window_bytes=min(board.link.window_bytes, twin.link.window_bytes)),
    )
