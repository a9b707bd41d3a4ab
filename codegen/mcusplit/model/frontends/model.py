"""A graph that is ready for a back end, and the file that defines its right answers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Graph
from mcusplit.model.frontends.tflite import read_tflite, write_tflite
from mcusplit.model.frontends.tflite.circular import with_shift_registers
from mcusplit.model.frontends.tflite.custom import with_known_customs
from mcusplit.model.frontends.tflite.subgraphs import with_bodies
from mcusplit.model.frontends.tflite.variables import with_states
from mcusplit.model.simplify import fold_constants, widen_weights

MAX_FILE_BYTES = 256 << 20


@dataclass(frozen=True)
class Model:
    graph: Graph
    """With variables as state tensors, shapes fixed and constant layers folded."""
    source: Graph
    """As the file has it, with any narrow weights widened."""
    original: bytes | None = None
    """The user's file, if nothing has changed its numbers."""
    is_hybrid: bool = False

    @cached_property
    def content(self) -> bytes:
        """The file that defines the right answers."""
        return write_tflite(self.source) if self.original is None else self.original


def model_of(content: bytes, path: Path) -> Model:
    stored = read_tflite(content, path)
    source, is_hybrid = widen_weights(stored)
    is_compressed = any(graph.compressed_tensors() for graph in (stored, *stored.subgraphs))
    return Model(
        fold_constants(with_known_customs(with_shift_registers(with_states(with_bodies(source))))),
        source,
        content if source is stored and not is_compressed else None,
        is_hybrid,
    )


def load_model(path: Path) -> Model:
    """Reads a .tflite file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
                "Use a model that is sized for microcontrollers."
            )
        return model_of(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
