"""The functions that record training steps in Keras, and read them. See docs/training.md."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np

from mcusplit.api.documenting import documented
from mcusplit.api.files import replacing_file, writable_path
from mcusplit.api.input_files import input_files, require_apart
from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, no_progress
from mcusplit.ir.graph import Array
from mcusplit.model.frontends import Loading, open_source
from mcusplit.model.frontends.keras.quiet import quietly
from mcusplit.model.samples import Preprocessing
from mcusplit.options.choices import InputKind, Loss, Optimizer, TrainingFormat, ValueKind
from mcusplit.options.declaration import PathName, with_defaults
from mcusplit.options.verbs import TrainingOptions
from mcusplit.training.archive import read_archive, write_archive
from mcusplit.training.batch import Feeding
from mcusplit.training.listing import listing
from mcusplit.training.nntrainer.files import read_counted, read_like, write_nntrainer
from mcusplit.training.nntrainer.layer import FORWARD_PASSES
from mcusplit.training.nntrainer.model import require_suitable_layers
from mcusplit.training.recording import Precision, TrainingRecording, TrainingSettings, entries_of

Shapes = Sequence[int] | Sequence[Sequence[int]]

_USUAL_LEARNING_RATES = {"sgd": 0.01, "adam": 0.001}


@documented(TrainingOptions)
def record_training(
    model: object,
    output: PathName,
    *,
    progress: Progress = no_progress,
    **options: Unpack[TrainingOptions],
) -> TrainingRecording:
    """Trains a Keras model or file on one batch and writes every step. The model stays as it was."""
    options = with_defaults(options, TrainingOptions)
    loss, optimizer, format = options["loss"], options["optimizer"], options["format"]
    iterations, batch, seed = options["iterations"], options.get("batch"), options["seed"]
    inputs, input_kind, labels = options.get("inputs"), options["input_kind"], options.get("labels")
    allow_code, custom_objects = options["allow_code"], options.get("custom_objects")
    learning_rate = options.get("learning_rate")
    _require_choice("--loss", loss, Loss)
    _require_choice("--optimizer", optimizer, Optimizer)
    _require_whole("--iterations", iterations, 1)
    _require_whole("--batch", 1 if batch is None else batch, 1)
    show = _check_shared_options(output, seed, inputs, input_kind, format, options["show"])
    rate = _USUAL_LEARNING_RATES[optimizer] if learning_rate is None else learning_rate
    if not isinstance(rate, Real) or not 0 < rate < math.inf:
        raise InputError(f"--learning-rate must be a number above 0, not {rate!r}.")
    for name, data in (("inputs", inputs), ("labels", labels)):
        if not isinstance(data, str | os.PathLike | np.ndarray | Mapping | None):
            raise InputError(
                f"The {name} are a {type(data).__name__}. Give a path, a NumPy array, or a "
                "dictionary of arrays by name."
            )
    preprocessing = options.get("preprocessing") or Preprocessing()
    if inputs is None and preprocessing != Preprocessing():
        raise InputError("Preprocessing applies to samples of your own. Give --inputs with it.")
    if custom_objects and not allow_code:
        raise InputError("--custom-objects runs that file's code. Give --allow-code with it.")
    require_apart([output], input_files(model, options=options))
    training = _training_argument(options.get("call_arguments") or {}, format)
    settings = TrainingSettings(int(seed), format, loss, optimizer, float(rate), training)
    loading = Loading(options.get("input_shapes") or {}, allow_code, custom_objects)
    source = open_source(model, loading)
    if source.group_folder != "h5":
        raise InputError(
            f"{source.outline.name} has no Keras layers to train. Give a Keras model, or its .keras "
            "or .h5 file."
        )
    with quietly():
        from mcusplit.model.frontends.keras.source import KerasSource
        from mcusplit.training.keras.model import ModelRecorder

    assert isinstance(source, KerasSource)
    recorder = ModelRecorder(source, settings)
    if format == "nntrainer":
        require_suitable_layers(recorder.layers)
    feeding = Feeding(batch, inputs, input_kind, labels, preprocessing)
    recording = recorder.record(feeding, iterations, progress)
    _write(recording, Path(output), show)
    return recording


def record_layer(
    layer: object,
    input_shapes: Shapes | Mapping[str, Shapes],
    output: PathName,
    *,
    call_arguments: Mapping[str, Any] | None = None,
    inputs: Sequence[Array] | None = None,
    input_kind: InputKind = "float",
    precision: Precision = "float32",
    seed: int = 0,
    format: TrainingFormat = "npz",
    keep_axes: bool = False,
    show: Sequence[ValueKind] = (),
) -> TrainingRecording:
    """Runs a Keras layer forward, and backward from a gradient of 2. The layer stays as it was.

    Args:
        layer: A Keras layer.
        input_shapes: One shape with its batch axis, several, or several by argument name.
        output: The file to write.
        call_arguments: For the layer's call.
        inputs: Arrays in place of seeded ones.
        input_kind: Seeded inputs are from -1 to 1, or whole numbers from 0 to 9.
        precision: What the layer computes in.
        seed: Of the generated values.
        format: The file's layout.
        keep_axes: Write Keras's axis orders in nntrainer's format too.
        show: The kinds of values to print.
    """
    _require_choice("precision", precision, Precision)
    show = _check_shared_options(output, seed, inputs, input_kind, format, show)
    call_arguments = call_arguments or {}
    if isinstance(layer, type) or not hasattr(layer, "_flatten_layers"):
        raise InputError(
            f"A {type(layer).__name__} is not a Keras layer. Give one such as keras.layers.Dense(2)."
        )
    settings = TrainingSettings(
        int(seed),
        format,
        training=bool(call_arguments.get("training", True)),
        precision=precision,
        forward_passes=FORWARD_PASSES if format == "nntrainer" else 1,
        keeps_axes=bool(keep_axes),
    )
    with quietly():
        from mcusplit.training.keras.layer import record_one_layer

        recording = record_one_layer(
            layer, input_shapes, inputs, input_kind, call_arguments, settings
        )
    _write(recording, Path(output), show)
    return recording


def read_training(path: PathName) -> TrainingRecording:
    """Reads the .npz file of a model or a layer, at `path`."""
    return read_archive(Path(path))


def read_nntrainer(path: PathName, like: TrainingRecording) -> dict[str, Array]:
    """Reads either of nntrainer's files at `path`, with the names and shapes of the recording `like`."""
    if not isinstance(like, TrainingRecording):
        raise InputError(
            "nntrainer's files hold no shapes. For `like`, give what record_training, record_layer "
            "or read_training returned."
        )
    return read_like(Path(path), like)


def read_nnlayergolden(path: PathName, precision: Precision = "float32") -> list[Array]:
    """Reads the layer's file at `path` by its counts alone, as flat arrays of `precision`."""
    _require_choice("precision", precision, Precision)
    return read_counted(Path(path), precision)


def _require_choice(option: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{option} is one of {', '.join(get_args(choices))}, not {value!r}.")


def _require_whole(option: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} must be a whole number from {least} up, not {value!r}.")


def _check_shared_options(
    output: PathName,
    seed: int,
    inputs: object,
    input_kind: str,
    format: str,
    show: Iterable[ValueKind],
) -> list[ValueKind]:
    writable_path(output, "the recording")
    _require_choice("--input-kind", input_kind, InputKind)
    if inputs is not None and input_kind != "float":
        raise InputError("--input-kind chooses the seeded inputs. Give it or --inputs.")
    _require_whole("--seed", seed, 0)
    _require_choice("--format", format, TrainingFormat)
    roles: list[Any] = [show] if isinstance(show, str) else list(show)
    for role in roles:
        _require_choice("--show", role, ValueKind)
    return roles


def _training_argument(call_arguments: Mapping[str, Any], format: TrainingFormat) -> bool:
    if others := sorted(call_arguments.keys() - {"training"}):
        raise InputError(
            f"A model's only call argument is `training`. Pass {others[0]!r} to its layer where "
            "the model is built."
        )
    training = bool(call_arguments.get("training", True))
    if format == "nntrainer" and not training:
        raise InputError(
            "nntrainer runs a model's file in training mode. Leave out training=False, or use the "
            "npz format."
        )
    return training


def _write(recording: TrainingRecording, path: Path, show: Sequence[ValueKind]) -> None:
    for key, _, values in entries_of(recording):
        if not np.isfinite(values).all():
            raise InputError(
                f"{key} holds NaN or infinity. Lower the learning rate, or give inputs that suit "
                "the layers."
            )
    write = write_archive if recording.settings.format == "npz" else write_nntrainer
    with replacing_file(path) as staged:
        write(recording, staged)
    for text in listing(recording, show):
        print(text)
