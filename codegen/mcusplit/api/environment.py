"""The functions that describe the boards and this machine."""

import importlib.metadata
from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.api.options import load_boards
from mcusplit.board import Board, known_boards
from mcusplit.tools import find_program, install_command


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
    """The tools that these boards need, or that all boards do."""
    users: dict[str, list[str]] = {}
    for board in load_boards(boards) or known_boards():
        for program in (board.build.compiler, *board.emulator_programs):
            users.setdefault(program, []).append(board.name)
    return [
        *(
            Tool(name, needed, find_program(name), install_command(name))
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


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
