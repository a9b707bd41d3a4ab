"""Gives the boards the link settings that their wiring calls for."""

from collections.abc import Sequence

from msgspec.structs import replace

from mcusplit.base.errors import InputError
from mcusplit.compiler.partition.goal import Goal
from mcusplit.target.board import Board, Renode
from mcusplit.target.board.description import BOOTLOADER_BAUDS, Link

LOWEST_BAUD, HIGHEST_BAUD = 300, 20_000_000
# For the second wire, beside its buffer.
ONWARD_RAM_BYTES, ONWARD_FLASH_BYTES = 16, 640
ARDUINO_UART_RAM_BYTES, ARDUINO_UART_FLASH_BYTES = 160, 768


def wired(boards: Sequence[Board], goal: Goal) -> list[Board]:
    if boards[0].is_python or any(board.is_python for board in boards[:-1]):
        raise InputError("`python` runs the end of a model. Give it once, after the other boards.")
    if goal.baud and (
        goal.baud in BOOTLOADER_BAUDS or not LOWEST_BAUD <= goal.baud <= HIGHEST_BAUD
    ):
        raise InputError(
            f"--baud takes {LOWEST_BAUD} to {HIGHEST_BAUD:,}, or 0 to plan with a free link. "
            "1200 starts many boards' bootloaders."
        )
    boards = [board.at_one_rate(goal.baud) if goal.baud else board for board in boards]
    chained = [board for board in boards if not board.is_python]
    if goal.link != "chain" or len(chained) < 2:
        return boards
    if len({isinstance(board.emulator, Renode) for board in chained}) > 1:
        raise InputError("Renode's boards can only be chained with each other. Use --link host.")
    for index, board in enumerate(chained):
        needed = _uarts_needed(board, index, len(chained))
        if len(board.uarts) < needed:
            other_order = (
                "Move it to an end, or use"
                if _has_an_order(chained)
                else "No order of these boards will do. Use"
            )
            raise InputError(
                f"Device {index} ({board.name}) has {len(board.uarts)} free UARTs, and needs {needed} "
                f"at that place in a chain. {other_order} --link host."
            )
    baud = min(board.link.baud for board in chained)
    top_baud = min(board.link.top_baud for board in chained)
    window_bytes = min(
        size
        for board in chained
        for size in (
            board.link.window_bytes,
            *(uart.receive_buffer_bytes - 1 for uart in board.uarts),
        )
    )
    shared = {"baud": baud, "fastest_baud": top_baud if top_baud > baud else None}
    return [
        b if b.is_python else _in_chain(b, replace(b.link, **shared, window_bytes=window_bytes))
        for b in boards
    ]


def _uarts_needed(board: Board, index: int, count: int) -> int:
    return (index > 0 and board.is_real) + (index < count - 1)


def _has_an_order(boards: Sequence[Board]) -> bool:
    neediest, next_neediest, *middle = sorted(boards, key=lambda b: len(b.uarts) - b.is_real)
    return any(
        all(len(b.uarts) >= _uarts_needed(b, i, len(boards)) for i, b in enumerate(order))
        for order in ([neediest, *middle, next_neediest], [next_neediest, *middle, neediest])
    )


def _in_chain(board: Board, link: Link) -> Board:
    ram_bytes = 2 * link.window_bytes - board.link.window_bytes + ONWARD_RAM_BYTES
    uart_count = 2 if board.uses_arduino else 0
    return replace(
        board,
        link=link,
        firmware_ram_bytes=max(
            0, board.firmware_ram_bytes + ram_bytes + uart_count * ARDUINO_UART_RAM_BYTES
        ),
        firmware_flash_bytes=board.firmware_flash_bytes
        + ONWARD_FLASH_BYTES
        + uart_count * ARDUINO_UART_FLASH_BYTES,
    )
