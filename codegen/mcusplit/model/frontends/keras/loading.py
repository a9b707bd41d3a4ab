"""Loads Keras files. Each Keras rejects some files of the other, so both are used."""

import contextlib
import importlib
import runpy
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.model.frontends.library_errors import explained
from mcusplit.model.frontends.model import model_of
from mcusplit.model.frontends.source import Loading, Source, TfliteSource

# Keras walks a model recursively, so Python's default limit ends at about 1,000 layers in a row.
RECURSION_LIMIT_FRAMES = 12_000


@contextlib.contextmanager
def calling_keras(action: str, advice: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Gives Keras room to recurse, and explains its failures."""
    usual_limit_frames = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit_frames, RECURSION_LIMIT_FRAMES))
    with explained(action, advice, kind, _telling_lines):
        try:
            yield
        except RecursionError as error:
            raise kind(
                f"Cannot {action}: it has more layers in a row than Keras can walk.\n"
                "Export it as .tflite or ONNX."
            ) from error
        finally:
            sys.setrecursionlimit(usual_limit_frames)


def _telling_lines(message: str) -> str:
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    telling = [line for line in lines if line.startswith("TF Select ops") or "error:" in line]
    return " ".join(telling[-1:] or lines)


def major_version_of(layer: object) -> int:
    return 2 if any(c.__module__.startswith("tf_keras") for c in type(layer).__mro__) else 3


def keras_module(major_version: int) -> Any:
    return importlib.import_module("keras" if major_version == 3 else "tf_keras")


def is_layer(operation: Any) -> bool:
    return isinstance(operation, keras_module(major_version_of(operation)).layers.Layer)


def load_keras(path: Path, major_version: int, loading: Loading) -> Any:
    keras = keras_module(major_version)
    with calling_keras(
        f"load {path}", "For classes of your own, give --allow-code --custom-objects FILE.py."
    ):
        custom = runpy.run_path(str(loading.custom_objects)) if loading.custom_objects else {}
        custom = {
            name: each
            for name, each in custom.items()
            if callable(each) and not name.startswith("_")
        }
        with _under_its_usual_suffix(path) as named:
            return keras.models.load_model(
                str(named), custom, compile=False, safe_mode=not loading.allow_code
            )


@contextlib.contextmanager
def _under_its_usual_suffix(path: Path) -> Iterator[Path]:
    """Keras goes by the name, and early releases wrote HDF5 as .keras."""
    suffix = path.suffix if path.is_dir() else ".keras" if zipfile.is_zipfile(path) else ".h5"
    if path.suffix == suffix:
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(shutil.copy(path, Path(folder, f"model{suffix}")))


def plain_saved_model(path: Path, loading: Loading) -> Source:
    """It has no layers to count, so its cuts go by the operators that the converter makes."""
    with calling_keras(
        f"convert {path}", "Export it with one serving signature of TFLite's operators."
    ):
        module = tf.saved_model.load(str(path))
        signature = module.signatures.get("serving_default") or next(
            iter(module.signatures.values())
        )
        stated = signature.structured_input_signature[1]
        specs = {
            name: tf.TensorSpec(
                loading.input_shape(name, spec.shape.as_list(), list(stated)), spec.dtype, name
            )
            for name, spec in stated.items()
        }
        function = tf.function(lambda **inputs: signature(**inputs)).get_concrete_function(**specs)
        content = tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    return TfliteSource(model_of(content, path.resolve()))
