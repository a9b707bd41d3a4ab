"""Reads model files into the graph."""

from dataclasses import dataclass
from pathlib import Path

from mcusplit.errors import InputError
from mcusplit.frontends.tflite import read_tflite
from mcusplit.graph import Graph

MAX_FILE_BYTES = 256 << 20


@dataclass(frozen=True)
class Model:
    graph: Graph
    content: bytes
    """The file as the user gave it, which defines the right answers."""


def load_model(path: Path) -> Model:
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the path of a .tflite model.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
                "Use a model that is sized for microcontrollers."
            )
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    return Model(read_tflite(content, path), content)
