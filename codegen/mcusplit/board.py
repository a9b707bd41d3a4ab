"""Board descriptions: TOML files, bundled or the user's own. See docs/boards.md."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from mcusplit import resources
from mcusplit.errors import InputError
from mcusplit.records import Record

Size = Annotated[int, msgspec.Meta(ge=0, le=0xFFFFFFFF)]
Positive = Annotated[int, msgspec.Meta(gt=0, le=0xFFFFFFFF)]
# These reach a command line that SCons builds, where anything else could act as shell syntax.
Word = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.,:=+/@-]+\Z")]
FileName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_]+\.[a-z]+\Z")]

_SIZE_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20}


class Build(Record, frozen=True):
    compiler: Word
    port_sources: tuple[FileName, ...]
    cpu_flags: tuple[Word, ...] = ()
    link_flags: tuple[Word, ...] = ()
    linker_script: FileName | None = None
    flash_origin: Size = 0
    ram_origin: Size = 0
    stack_bytes: Size = 0
    firmware_flash_bytes: Size = 0
    firmware_ram_bytes: Size = 0


class Link(Record, frozen=True):
    window_bytes: Annotated[int, msgspec.Meta(ge=32, le=32767)] = 256
    baud: Positive = 115200


class Process(Record, frozen=True, tag_field="kind", tag="process"):
    """The firmware is a program for this PC."""


class Qemu(Record, frozen=True, tag_field="kind", tag="qemu"):
    program: Word
    machine: Word
    instructions_per_tick: Annotated[float, msgspec.Meta(gt=0)]


class Board(Record, frozen=True):
    format: Literal[1]
    flash_bytes: Positive
    ram_bytes: Positive
    build: Build
    emulator: Process | Qemu
    link: Link = Link()
    kernels: Literal["portable", "dsp"] = "portable"
    slowest_macs_per_second: Positive = 100_000
    description: str = ""
    name: str = ""

    @property
    def emulator_programs(self) -> list[str]:
        return [self.emulator.program] if isinstance(self.emulator, Qemu) else []


def known_boards() -> list[Board]:
    return [_read_board(path) for path in sorted(resources.BOARDS.glob("*.toml"))]


def load_board(specification: str) -> Board:
    """Reads `NAME` or `FILE.toml`, with optional limits such as `:flash=128K,ram=32K`."""
    # A Windows path has a colon of its own.
    path_and_limits = re.fullmatch(
        r"(.*\.toml)(?::(.*))?", specification, re.IGNORECASE | re.DOTALL
    )
    if path_and_limits:
        board, limits = _read_board(Path(path_and_limits[1])), path_and_limits[2] or ""
    else:
        name, _, limits = specification.partition(":")
        board = _read_board(_find_bundled(name))
    for limit in filter(None, limits.split(",")):
        board = _apply_limit(board, limit)
    return board


def _find_bundled(name: str) -> Path:
    paths = {path.stem: path for path in sorted(resources.BOARDS.glob("*.toml"))}
    if name not in paths:
        nearest = difflib.get_close_matches(name.lower(), paths, n=3, cutoff=0.3) or list(paths)
        raise InputError(
            f"Unknown board {name!r}. Nearest: {', '.join(nearest)}. "
            "`mcusplit boards` lists them all; a board of your own is a path ending in .toml."
        )
    return paths[name]


def _read_board(path: Path) -> Board:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if values.get("format") != 1:
            raise ValueError("it needs the line `format = 1`, the only format this release reads")
        board = msgspec.convert({"name": path.stem} | values, Board)
    except OSError as error:
        raise InputError(f"Cannot read board file {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"Board file {path} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"Board file {path} is invalid: {error}. See docs/boards.md.") from error
    ports = sorted(port.name for port in (resources.FIRMWARE / "ports").iterdir())
    for name in (*board.build.port_sources, board.build.linker_script):
        if name is not None and name not in ports:
            raise InputError(f"Board file {path} names {name}. Choose from: {', '.join(ports)}.")
    return board


def _apply_limit(board: Board, limit: str) -> Board:
    match = re.fullmatch(
        r"\s*(flash|ram)\s*=\s*([0-9]{1,12})\s*([KM]?)(?:i?B)?\s*", limit, re.IGNORECASE
    )
    if not match:
        raise InputError(
            f"Cannot read the board limit {limit!r}. Write it as {board.name}:flash=128K,ram=32K."
        )
    field, size_bytes = f"{match[1].lower()}_bytes", int(match[2]) * _SIZE_UNITS[match[3].upper()]
    if not 0 < size_bytes <= getattr(board, field):
        raise InputError(
            f"The limit {limit} is out of range: {board.name} has {getattr(board, field):,} bytes "
            f"of {match[1]}. Give a size from 1 up to that."
        )
    return msgspec.structs.replace(board, **{field: size_bytes})
