"""Finds and reads board files."""

import difflib
import re
from pathlib import Path

import msgspec

from mcusplit.base import resources
from mcusplit.base.errors import InputError
from mcusplit.base.toml import read_toml
from mcusplit.target.board.description import Board, Renode


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(resources.BOARDS.glob("*.toml"))}


def known_boards() -> list[Board]:
    return [read_board(path) for path in _bundled().values()]


def bundled_board(name: str) -> Board:
    paths = _bundled()
    if name not in paths:
        nearest = difflib.get_close_matches(name.lower(), paths, n=3, cutoff=0.3) or list(paths)
        raise InputError(
            f"Unknown board {name!r}. Nearest: {', '.join(nearest)}. "
            "`mcusplit boards` lists them all; a board of your own is a path ending in .toml."
        )
    return read_board(paths[name])


def _nearest_key(problem: str) -> str:
    unknown = re.search("unknown field `(.*?)`", problem)
    _, schemas = msgspec.json.schema_components([Board])
    keys = {key for schema in schemas.values() for key in schema.get("properties", ())}
    nearest = (
        difflib.get_close_matches(unknown[1].lower(), keys - {unknown[1]}, n=1) if unknown else []
    )
    return "".join(f" The nearest is `{key}`." for key in nearest)


def read_board(path: Path) -> Board:
    values = read_toml(path, "board")
    try:
        if values.get("format") != 1:
            raise ValueError("it needs the line `format = 1`, the only format this release reads")
        if {"timing", "cycles_per_instruction"} <= values.keys():
            raise ValueError("cycles_per_instruction has no effect beside [timing], so remove one")
        board = msgspec.convert({"name": path.stem} | values, Board)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(
            f"Board file {path} is invalid: {error}.{_nearest_key(str(error))} See docs/boards.md."
        ) from error
    if board.build:
        ports = sorted(port.name for port in (resources.FIRMWARE / "ports").iterdir())
        for name in (*board.build.port_sources, board.build.linker_script):
            if name is not None and name not in ports:
                raise InputError(
                    f"Board file {path} names {name}. Choose from: {', '.join(ports)}."
                )
    platforms = sorted(path.name for path in resources.FIRMWARE.glob("emulators/*.repl"))
    if isinstance(board.emulator, Renode) and board.emulator.platform not in platforms:
        raise InputError(f"Board file {path} needs one of these platforms: {', '.join(platforms)}.")
    twin = bundled_board(board.twin.board) if board.twin else None
    if twin and twin.is_real:
        raise InputError(f"Board file {path} names the twin {twin.name}, which is not emulated.")
    if twin and board.timing and not (twin.timing and twin.timing.core == board.timing.core):
        raise InputError(
            f"Board file {path} has the timing of a {board.timing.core}, which its twin "
            f"{twin.name} is not. Correct timing.core, or remove [timing]."
        )
    return board
