"""Finds and reads board files."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from mcusplit.base import resources
from mcusplit.base.errors import InputError
from mcusplit.base.toml import read_toml
from mcusplit.target.board import manifests
from mcusplit.target.board.description import Board, Renode

Values = dict[str, Any]
# What a key replaces in the base, besides itself.
_RIVALS = {
    "build": ("platformio", "choices"),
    "platformio": ("build", "emulator"),
    "timing": ("cycles_per_instruction",),
    "cycles_per_instruction": ("timing",),
}


def _bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(resources.BOARDS.glob("*.toml"))}


def known_boards() -> list[Board]:
    return [read_board(path) for path in _bundled().values()]


def bundled_board(name: str) -> Board:
    paths = _bundled()
    if name not in paths:
        raise _unknown(name, paths)
    return read_board(paths[name])


def named_board(name: str) -> Board:
    path = _path_of(name)
    return _checked(_named_values(path), path)


def _path_of(name: str) -> Path:
    """A bundled board's file, or else a manifest of PlatformIO's."""
    if name in (bundled := _bundled()):
        return bundled[name]
    if name in (installed := manifests.installed()):
        return installed[name]
    raise _unknown(name, [*bundled, *installed])


def _unknown(name: str, known: Collection[str]) -> InputError:
    word = name.lower()
    nearest = sorted((each for each in known if word in each), key=len)[:3]
    nearest = nearest or difflib.get_close_matches(word, known, n=3, cutoff=0.3) or list(_bundled())
    return InputError(
        f"Unknown board {name!r}. Nearest: {', '.join(nearest)}. `mcusplit boards` lists the built-in "
        "ones. You can also name its core, as in cortex-m4:flash=512K,ram=128K, an id from a "
        "PlatformIO platform that is installed, or a board file that ends in .toml."
    )


def _named_values(path: Path) -> Values:
    if path.suffix == ".toml":
        return _file_values(path)
    own = manifests.board_values(path)
    return _over(_named_values(_path_of(own.pop("base"))), own) if "base" in own else own


def _file_values(path: Path, heirs: tuple[Path, ...] = ()) -> Values:
    """With all that it takes from its base."""
    own = read_toml(path, "board")
    if own.get("format") != 1:
        raise _invalid(path, "it needs the line `format = 1`, the only format this release reads")
    if {"timing", "cycles_per_instruction"} <= own.keys():
        raise _invalid(path, "cycles_per_instruction has no effect beside [timing], so remove one")
    own, base = {"name": path.stem} | own, own.get("base")
    if own.pop("base", None) is None:
        return own
    if not isinstance(base, str) or ":" in base.removeprefix(Path(base).drive):
        raise _invalid(path, "base is the name of a board or of a board file, with no settings")
    if path.resolve() in heirs:
        raise _invalid(path, "its base leads back to itself")
    if base.lower().endswith(".toml"):
        return _over(_file_values(path.parent / base, (*heirs, path.resolve())), own)
    return _over(_named_values(_path_of(base)), own)


def _over(base: Values, own: Values) -> Values:
    dropped = {"has_run", *(rival for key in own for rival in _RIVALS.get(key, ()))}
    merged = {key: value for key, value in base.items() if key not in dropped}
    for key, value in own.items():
        extends = key != "choices" and isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if extends else value
    return merged


def _invalid(path: Path, problem: str) -> InputError:
    return InputError(
        f"Board file {path} is invalid: {problem}.{_nearest_key(problem)} See docs/board-files.md."
    )


def _nearest_key(problem: str) -> str:
    unknown = re.search("unknown field `(.*?)`", problem)
    _, schemas = msgspec.json.schema_components([Board])
    keys = {key for schema in schemas.values() for key in schema.get("properties", ())} | {"base"}
    nearest = (
        difflib.get_close_matches(unknown[1].lower(), keys - {unknown[1]}, n=1) if unknown else []
    )
    return "".join(f" The nearest is `{key}`." for key in nearest)


def read_board(path: Path) -> Board:
    return _checked(_file_values(path), path)


def _checked(values: Values, path: Path) -> Board:
    try:
        board = msgspec.convert(values, Board)
    except (ValueError, msgspec.ValidationError) as error:
        raise _invalid(path, str(error)) from error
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
