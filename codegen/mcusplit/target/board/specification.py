"""Reads what follows --board: a name or a file, and settings such as `:flash=128K,reserve-ram=8K`."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.target.board.backends import check_backend
from mcusplit.target.board.description import Board
from mcusplit.target.board.files import bundled_board, named_board, read_board

SERIAL_PREFIX = "serial:"
_SIZE_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20}
# A Windows path has a colon of its own.
_FILE_AND_SETTINGS = re.compile(r"(.*?\.toml)(?::(.*))?", re.IGNORECASE | re.DOTALL)
_CLOCK_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}
_SLOWEST_CLOCK_HZ, _LARGEST_FIGURE = 100_000, 0xFFFFFFFF
_MEMORIES = ("flash", "ram")
_PCS = ("host", "python")
_KEYS = (
    *_MEMORIES,
    "reserve-flash",
    "reserve-ram",
    "port",
    "serial",
    "backend",
    "runtime",
    "kernels",
    "cores",
    "clock",
)


def board_file(specification: str) -> Path | None:
    """None for a bundled board."""
    match = _FILE_AND_SETTINGS.fullmatch(specification)
    return Path(match[1]) if match else None


def load_board(specification: str) -> Board:
    if match := _FILE_AND_SETTINGS.fullmatch(specification):
        board, text = read_board(Path(match[1])), match[2] or ""
    else:
        name, _, text = specification.partition(":")
        board = named_board(name)
    settings: dict[str, str] = {}
    for setting in filter(None, text.split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        key = key.lower().replace("_", "-")
        if key in settings:
            raise InputError(f"{key} is given twice for {board.name}. Keep one.")
        settings[key] = value
    for key, value in settings.items():
        if key not in _KEYS:
            before, board = board, _choose(board, f"{key}={value}")
            if board.kernels != before.kernels and "kernels" not in settings:
                notice(
                    f"With {key}={value}, {board.name} takes the slower {board.kernels} kernels. "
                    f"docs/esp32.md says when kernels={before.kernels} is safe."
                )
    _note_assumptions(board, settings)
    if "clock" in settings:
        board = _clocked(board, settings["clock"])
    for memory in _MEMORIES:
        board = _limit(board, memory, settings.get(memory), settings.get(f"reserve-{memory}"))
    if "backend" in settings:
        check_backend(settings["backend"])
    board = replace(
        board, **{key: settings[key] for key in ("backend", "runtime") if key in settings}
    )
    board = _one_of(board, "kernels", settings, (board.kernels, *board.other_kernels))
    board = _one_of(board, "cores", settings, range(1, board.chip_cores + 1))
    return _bind(board, settings.get("port"), settings.get("serial"))


def parse_size(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,12})\s*([KM]?)(?:i?B)?", text.strip(), re.IGNORECASE)
    return int(match[1]) * _SIZE_UNITS[match[2].upper()] if match else None


def _note_assumptions(board: Board, settings: Collection[str]) -> None:
    if board.kernels == "portable" and "kernels" not in settings and board.name not in _PCS:
        notice(
            f"{board.name} gets the portable kernels, which are several times slower than tuned ones. "
            'If `mcusplit boards` lists its core, use a board file with a line like base = "cortex-m4".'
        )
    if not (board.is_bare and board.twin):
        return
    twin = bundled_board(board.twin.board)
    fields = {"flash": "flash_bytes", "ram": "ram_bytes", "clock": "clock_hz"}
    assumed = [
        f"{key}={getattr(board, field)}"
        for key, field in fields.items()
        if key not in settings and getattr(board, field) == getattr(twin, field)
    ]
    if assumed:
        notice(
            f"{board.name} is taken to have {','.join(assumed)}, as its twin has. Give your chip's, "
            f"as in {board.name}:flash=512K,ram=128K,clock=80MHz."
        )


def _clocked(board: Board, text: str) -> Board:
    match = re.fullmatch(r"([0-9]{1,10}(?:\.[0-9]{1,9})?)\s*([KMG]?)(?:Hz)?", text, re.IGNORECASE)
    clock_hz = round(float(match[1]) * _CLOCK_UNITS[match[2].upper()]) if match else 0
    if not _SLOWEST_CLOCK_HZ <= clock_hz <= _LARGEST_FIGURE:
        raise InputError(f"Cannot use clock={text}. Write it as {board.name}:clock=80MHz.")
    vendor = board.platformio and replace(
        board.platformio, options=board.platformio.options | {"board_build.f_cpu": f"{clock_hz}L"}
    )
    return replace(board, clock_hz=clock_hz, platformio=vendor)


def _choose(board: Board, setting: str) -> Board:
    for name in board.choices:
        if name.lower() == setting.lower():
            return board.choosing(name)
    known = [*(f"{key}=" for key in _KEYS), *board.choices]
    raise InputError(
        f"Cannot read the board setting {setting!r}. Write it as {board.name}:flash=128K,ram=32K. "
        f"This board takes: {', '.join(known)}."
    )


def _one_of(board: Board, key: str, settings: dict[str, str], values: Sequence[object]) -> Board:
    by_text = {str(value): value for value in values}
    if key in settings and settings[key].lower() not in by_text:
        raise InputError(
            f"{board.name} cannot take {key}={settings[key]}. Choose from: {', '.join(by_text)}."
        )
    return replace(board, **{key: by_text[settings[key].lower()]}) if key in settings else board


def _size(board: Board, key: str, text: str, least: int, most: int) -> int:
    size_bytes = parse_size(text)
    if size_bytes is None:
        raise InputError(
            f"Cannot read the size in {key}={text}. Write it as {board.name}:{key}=32K."
        )
    if not least <= size_bytes <= most:
        raise InputError(
            f"{key}={text} is out of range for {board.name}. Give a size from {least} to {most:,}."
        )
    return size_bytes


def _limit(board: Board, memory: str, limit: str | None, reserve: str | None) -> Board:
    size_bytes, reserved_bytes = getattr(board, f"{memory}_bytes"), 0
    if limit is not None:
        own_bytes = size_bytes  # An emulated machine has no more.
        size_bytes = _size(board, memory, limit, 1, _LARGEST_FIGURE if board.is_real else own_bytes)
        if size_bytes > own_bytes and not board.is_bare:
            notice(
                f"{memory}={limit} is more than the {own_bytes:,} bytes that {board.name} usually "
                "has. Your chip and its linker script must provide it."
            )
        if memory == "flash":  # A stated limit is never outgrown.
            board = replace(
                board, choices={k: v for k, v in board.choices.items() if not v.flash_bytes}
            )
        else:
            board = replace(board, bluetooth_ram_bytes=0)
    if reserve is not None:
        reserved_bytes = _size(board, f"reserve-{memory}", reserve, 0, size_bytes - 1)
    return replace(
        board,
        **{
            f"{memory}_bytes": size_bytes - reserved_bytes,
            f"reserved_{memory}_bytes": getattr(board, f"reserved_{memory}_bytes") + reserved_bytes,
        },
    )


def _bind(board: Board, port: str | None, serial: str | None) -> Board:
    if port is None and serial is None:
        return board
    if bool(port) == bool(serial):
        raise InputError(f"Give {board.name} either port=PORT or serial=NUMBER.")
    return replace(board, port=port or f"{SERIAL_PREFIX}{serial}")


def specifications(boards: Sequence[str]) -> list[str]:
    """Callers of the API may give one text, or paths."""
    return [os.fspath(each) for each in ([boards] if isinstance(boards, str) else boards)]


def load_boards(names: Sequence[str]) -> list[Board]:
    return [load_board(name) for name in specifications(names)]
