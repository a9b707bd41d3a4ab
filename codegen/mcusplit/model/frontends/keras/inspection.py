"""Finds out, without loading a Keras file, which Keras wrote it and whether it holds code."""

import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcusplit.base.errors import InputError
from mcusplit.model.frontends.source import Loading

_CODE_CLASSES = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
_KERAS_MODULE = re.compile(
    r"(tf_)?keras(\.(src\.)?(models?|layers|ops|initializers|regularizers|constraints|activations|engine|backend|dtype_policies|mixed_precision|legacy)\b.*)?|builtins"
)
# Keras 2 stores `a + b` and the like as the name of any TensorFlow function at all.
_PURE_FUNCTION = re.compile(
    r"(compat\.v[12]\.)?((__operators__|math|nn|linalg|image|signal|quantization|dtypes)\.\w+"
    r"|(?!py_f|numpy_f|print|load_|read_|write_|import_)[a-z_]+)"
)
# A SavedModel is a program. These are marks of Python code, or of operations that reach files.
_SAVED_CODE = re.compile(
    rb'"class_name": "Lambda"|\x12.(WriteFile|ReadFile|PrintV2|(Eager)?PyFunc)', re.DOTALL
)


def inspect_file(path: Path, loading: Loading) -> int | None:
    """The major version of Keras that can load it; None for a SavedModel that has no Keras layers."""
    try:
        if path.is_dir():
            content = b"".join(each.read_bytes() for each in sorted(path.glob("*.pb")))
            version = 2 if b"_tf_keras_" in content else None
            code = [(found[1] or b"Lambda").decode() for found in _SAVED_CODE.finditer(content)]
        else:
            config, version = _description(path)
            code = list(_code_in(config))
    except (OSError, KeyError, ValueError, RecursionError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole Keras model ({error}). Save it with model.save(); a file of "
            "weights alone, or a PyTorch checkpoint, does not describe the network."
        ) from error
    if code and not loading.allow_code:
        raise InputError(
            f"{path} holds code that would run as it loads: {', '.join(sorted(set(code)))}. If you "
            "trust the file, give --allow-code, with --custom-objects FILE.py for classes of your own."
        )
    return version


def _description(path: Path) -> tuple[Any, int]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            config, version = (
                archive.read("config.json"),
                json.loads(archive.read("metadata.json"))["keras_version"],
            )
    else:
        import h5py

        with h5py.File(path, "r") as file:
            config, version = file.attrs["model_config"], file.attrs.get("keras_version", "2")
    description = json.loads(config)
    description.pop("compile_config", None)  # It is never loaded.
    return description, 3 if str(version).startswith("3") else 2


def _code_in(config: Any) -> Iterator[str]:
    if isinstance(config, list):
        for each in config:
            yield from _code_in(each)
    elif isinstance(config, dict):
        name, module, settings = (
            config.get("class_name"),
            config.get("module"),
            config.get("config", {}),
        )
        if name in _CODE_CLASSES or (name and module and not _KERAS_MODULE.fullmatch(str(module))):
            yield str(name)
        elif name in ("TFOpLambda", "SlicingOpLambda") and not _PURE_FUNCTION.fullmatch(
            str(settings["function"])
        ):
            yield f"tf.{settings['function']}"
        yield from _code_in(list(config.values()))
