"""A training recording as an .npz file, which NumPy alone can open."""

import io
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.npz import write_npz
from mcusplit.base.records import Record
from mcusplit.ir.graph import Array
from mcusplit.training.recording import (
    LayerStep,
    RecordedLayer,
    TrainingRecording,
    TrainingSettings,
    TrainingStep,
    entries_of,
)

FORMAT_NAME = "mcusplit-training"
FORMAT_VERSION = 1
HEADER_KEY = "header"
_DAMAGE = (
    EOFError,
    KeyError,
    MemoryError,
    RuntimeError,  # zipfile's word for a flipped bit that asks for a password or a new method.
    TypeError,
    ValueError,
    msgspec.DecodeError,
    tokenize.TokenError,  # NumPy's, for an array's broken header.
    zipfile.BadZipFile,
    zlib.error,
)


class _Header(Record, frozen=True):
    format: str
    version: int
    settings: TrainingSettings
    layers: tuple[RecordedLayer, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    iterations: int
    shapes: dict[str, tuple[int, ...]]
    """Of every array, so that a lost gradient is not taken for one that never existed."""


def write_archive(recording: TrainingRecording, path: Path) -> None:
    arrays = {entry.key: entry.values for entry in entries_of(recording)}
    header = _Header(
        FORMAT_NAME,
        FORMAT_VERSION,
        recording.settings,
        recording.layers,
        tuple(recording.inputs),
        tuple(recording.labels),
        len(recording.steps),
        {key: values.shape for key, values in arrays.items()},
    )
    write_npz(path, {HEADER_KEY: np.array(msgspec.json.encode(header)), **arrays})


def read_archive(path: Path) -> TrainingRecording:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            header = _header(archive, path)
            arrays = {key: _array(archive, key) for key in header.shapes}
        for key, shape in header.shapes.items():
            if arrays[key].shape != shape:
                raise ValueError(f"{key} has the shape {arrays[key].shape}, not {shape}")
        return _assemble(header, arrays)
    except (OSError, *_DAMAGE) as error:
        raise InputError(
            f"{path} is damaged, or is not an .npz training recording ({error}). Record it again; "
            "nntrainer's files have readers of their own."
        ) from error


def _array(archive: zipfile.ZipFile, key: str) -> Array:
    """Reads the member whole, as only then is its checksum compared."""
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{key}.npy")), allow_pickle=False)


def _header(archive: zipfile.ZipFile, path: Path) -> _Header:
    has_header = f"{HEADER_KEY}.npy" in archive.namelist()
    values = msgspec.json.decode(_array(archive, HEADER_KEY).item()) if has_header else None
    if not isinstance(values, dict) or values.get("format") != FORMAT_NAME:
        raise InputError(
            f"{path} is not a training recording. Make one with `mcusplit record --training`."
        )
    if values.get("version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {values.get('version')}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade mcusplit."
        )
    return msgspec.convert(values, _Header)


def _assemble(header: _Header, arrays: Mapping[str, Array]) -> TrainingRecording:
    def present(stem: str, names: tuple[str, ...], end: str = "") -> dict[str, Array]:
        return {name: arrays[key] for name in names if (key := stem + name + end) in arrays}

    def layer_step(stem: str, layer: RecordedLayer) -> LayerStep:
        return LayerStep(
            tuple(arrays[f"{stem}/output.{index}"] for index in range(len(layer.outputs))),
            tuple(arrays.get(f"{stem}/input_gradient.{i}") for i in range(len(layer.inputs))),
            present(f"{stem}/weight_gradient.", layer.weights),
            {name: arrays[f"{stem}/weight.{name}"] for name in layer.weights},
            arrays.get(f"{stem}/pre_activation"),
            arrays.get(f"{stem}/pre_activation_gradient"),
        )

    def step(stem: str) -> TrainingStep:
        return TrainingStep(
            {layer.name: layer_step(f"{stem}/{layer.name}", layer) for layer in header.layers},
            present(f"{stem}/", header.inputs, "/gradient"),
            {name: float(arrays[f"{stem}/{name}/loss"]) for name in header.outputs},
            float(arrays[f"{stem}/loss"]) if header.settings.loss else None,
        )

    return TrainingRecording(
        header.settings,
        header.layers,
        {name: arrays[f"input/{name}"] for name in header.inputs},
        {name: arrays[f"label/{name}"] for name in header.outputs},
        {
            layer.name: {name: arrays[f"initial/{layer.name}/{name}"] for name in layer.weights}
            for layer in header.layers
        },
        tuple(step(f"step{number}") for number in range(header.iterations)),
    )
