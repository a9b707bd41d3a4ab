"""Opens models of every format. TensorFlow and ONNX are imported only when a model needs them."""

import contextlib
import importlib.util
import os
from pathlib import Path

from mcusplit.base.errors import InputError, MissingToolError
from mcusplit.model.frontends.model import MAX_FILE_BYTES, Model, load_model
from mcusplit.model.frontends.source import Loading, Lowered, Source, TfliteSource
from mcusplit.model.frontends.tflite.reader import is_tflite

__all__ = ["Loading", "Lowered", "Model", "Source", "load_model", "model_files", "open_source"]

_EXTRAS = {"keras": ("tensorflow", "tf_keras"), "onnx": ("onnx", "onnxruntime")}
_HDF5, _ZIP, _ONNX_VERSION_FIELD = b"\x89HDF", b"PK\3\4", b"\x08"


def open_source(model: object, loading: Loading) -> Source:
    """Takes a path, whose content decides the format, or a Keras model or ONNX ModelProto."""
    if isinstance(model, str | os.PathLike):
        model = Path(model)
        kind = _format_of(model)
        if kind == "tflite":
            source = TfliteSource(load_model(model))
            names = [tensor.name for tensor in source.outline.inputs]
            for tensor in source.outline.inputs if loading.input_shapes else ():
                loading.input_shape(tensor.name, tensor.shape, names)
            return source
    else:
        kind = "onnx" if type(model).__name__ == "ModelProto" else "keras"
        if kind == "keras" and not hasattr(model, "layers"):
            raise InputError(
                f"A {type(model).__name__} is not a model. Give a path, a Keras model or an ONNX model."
            )
    if not all(map(importlib.util.find_spec, _EXTRAS[kind])):
        raise MissingToolError(
            f"This model needs {' and '.join(_EXTRAS[kind])}. To get them, run this in mcusplit's "
            f'folder: pip install ".[{kind}]"'
        )
    if kind == "onnx":
        from mcusplit.model.frontends.onnx.source import OnnxSource

        return OnnxSource(model, loading)
    from mcusplit.model.frontends.keras import open_keras

    return open_keras(model, loading)


def model_files(path: Path) -> list[Path]:
    """All that make up the model. What is wrong with them is for `open_source` to say."""
    if path.is_dir():
        return sorted([*path.glob("*.pb"), *path.glob("variables/*"), *path.glob("assets/*")])
    with contextlib.suppress(InputError, ImportError):
        if _format_of(path) == "onnx":
            from mcusplit.model.frontends.onnx.data_files import data_files

            return [path, *data_files(path)]
    return [path]


def _format_of(path: Path) -> str:
    advice = "Give a .tflite, .h5, .keras or .onnx file, or a SavedModel folder."
    if (path / "saved_model.pb").is_file():
        return "keras"
    if not path.is_file():
        raise InputError(
            f"{path} {'is not a model' if path.exists() else 'does not exist'}. {advice}"
        )
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if start[4:] == b"TFL3":
        return "tflite"
    if start.startswith((_HDF5, _ZIP)):
        return "keras"
    if start.startswith(_ONNX_VERSION_FIELD):
        return "onnx"
    if path.stat().st_size <= MAX_FILE_BYTES and is_tflite(path.read_bytes()):
        return "tflite"
    raise InputError(f"{path} is not a TFLite model, nor a Keras or ONNX one. {advice}")
