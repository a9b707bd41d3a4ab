"""The functions that describe the boards and this machine, or set up a project of the user's."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base import resources
from mcusplit.base.errors import InputError
from mcusplit.base.tools import find_program, install_command
from mcusplit.options.declaration import PathName
from mcusplit.target.board import Board, known_boards, load_boards, twin_of

DEMO_BOARDS = ("host", "qemu-m4")
HOOK_FILE = "mcusplit_hook.py"


def boards() -> list[Board]:
    """The bundled boards."""
    return known_boards()


@dataclass(frozen=True)
class Tool:
    name: str
    needed_for: list[str]
    found: str | None
    """Its path or version."""
    install: str
    required: bool = True


def doctor(boards: Sequence[str] = ()) -> list[Tool]:
    """The tools that these `boards` need, or that any does. Twins' tools are optional."""
    users: dict[str, list[str]] = {}
    named = load_boards(boards)
    twins = [twin for twin in map(twin_of, named) if twin]
    for board in [*named, *twins] or known_boards():
        for program in (*board.build_tools, *board.emulator_tools):
            users.setdefault(program, []).append(board.name)
    essential = {board.name for board in named} or set(DEMO_BOARDS)
    return [
        *(
            Tool(
                name,
                needed,
                find_program(name),
                install_command(name),
                not essential.isdisjoint(needed),
            )
            for name, needed in users.items()
        ),
        Tool("platformio", ["every board"], _version("platformio"), "pip install platformio"),
        Tool("scons", ["every board"], _version("scons"), "pip install scons"),
        Tool(
            "tflite-micro",
            ["the reference; NumPy stands in"],
            _version("tflite-micro"),
            "pip install --pre tflite-micro (Linux x86-64 only)",
            required=False,
        ),
        Tool(
            "tensorflow",
            ["Keras models"],
            _version("tensorflow"),
            'pip install ".[keras]"',
            required=False,
        ),
        Tool(
            "onnxruntime",
            ["ONNX models"],
            _version("onnxruntime"),
            'pip install ".[onnx]"',
            required=False,
        ),
    ]


def hook(folder: PathName = ".") -> Path:
    """Makes the PlatformIO project in `folder` generate its own models. Returns the script's path."""
    if not Path(folder, "platformio.ini").is_file():
        raise InputError(
            f"{folder} has no platformio.ini. Name the folder of a PlatformIO project."
        )
    source, target = resources.FIRMWARE / "hook" / HOOK_FILE, Path(folder, HOOK_FILE)
    try:
        if target.exists() and target.read_bytes() != source.read_bytes():
            raise InputError(
                f"{target} differs from this release's. Move it away to get the new one."
            )
        target.write_bytes(source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    return target


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
