"""Records one layer by itself, with a constant gradient coming in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT32, Array, Tensor
from mcusplit.model.frontends.keras.loading import calling_keras, major_version_of
from mcusplit.options.choices import InputKind
from mcusplit.training.batch import seeded_input
from mcusplit.training.keras import forward
from mcusplit.training.keras.borrowing import borrowed, require_recordable, seeded_globally
from mcusplit.training.keras.uses import (
    Slot,
    Use,
    by_parameter,
    describe,
    kind_of,
    output_names,
)
from mcusplit.training.recording import TrainingRecording, TrainingSettings, TrainingStep

INCOMING_GRADIENT = 2.0
# Not the layer's own name, which depends on how many others the program has made.
NAME = "layer"


def record_one_layer(
    layer: Any,
    input_shapes: object,
    inputs: Sequence[Array] | None,
    input_kind: InputKind,
    call_arguments: Mapping[str, Any],
    settings: TrainingSettings,
) -> TrainingRecording:
    require_recordable(layer)
    shapes: dict[str, tuple[int, ...]] = {}
    use = _use_of(layer, input_shapes, call_arguments, shapes)
    arrays = _inputs(
        layer, {name: shapes[name] for name in use.inputs}, inputs, input_kind, settings
    )
    with calling_keras(
        f"run {layer.name}",
        "Check the input shapes, which include the batch, and the call arguments.",
    ):
        if not _is_built(layer):
            use = _with_built_copy(use, arrays, settings.seed)
        with borrowed(use.operation, settings):
            return _record(use, arrays, settings)


def _use_of(
    layer: Any, given: Any, call_arguments: Mapping[str, Any], shapes: dict[str, tuple[int, ...]]
) -> Use:
    """Adds each input's shape to `shapes`."""

    def slots(name: str, shape: Any, may_be_list: bool = True) -> Any:
        if isinstance(shape, list | tuple) and shape:
            if all(isinstance(size, int | np.integer) and size > 0 for size in shape):
                shapes[name] = tuple(map(int, shape))
                return Slot(name)
            if may_be_list:
                return [slots(f"{name}.{i}", each, False) for i, each in enumerate(shape)]
        raise InputError(
            f"{given!r} does not give the inputs' shapes. Write positive sizes with the batch first, "
            "as in (2, 8), [(2, 8), (2, 8)] or {'query': (2, 5, 8), 'value': (2, 3, 8)}."
        )

    if isinstance(given, Mapping) and given:
        positional, keywords = [], {name: slots(name, each) for name, each in given.items()}
    else:
        positional, keywords = [slots("input", given)], {}
        if _is_cell(layer) and isinstance(positional[0], list):
            positional = [positional[0][0], positional[0][1:]]
        elif kind_of(layer) == "MultiHeadAttention" and isinstance(positional[0], list):
            positional = positional[0]
    arguments = by_parameter(layer, positional, keywords)
    if twice := sorted(set(arguments) & set(call_arguments)):
        raise InputError(f"{twice[0]!r} is both an input and a call argument. Give it once.")
    training = bool(call_arguments.get("training", True))
    return Use(NAME, layer, arguments | dict(call_arguments), len(positional), (), training)


def _inputs(
    layer: Any,
    shapes: Mapping[str, tuple[int, ...]],
    given: Sequence[Array] | None,
    kind: InputKind,
    settings: TrainingSettings,
) -> dict[str, Array]:
    vocabulary = layer.input_dim if kind_of(layer) == "Embedding" else None
    dtype = INT32 if vocabulary else FLOAT32
    if given is None:
        random = np.random.default_rng([settings.seed, 2])
        arrays = [
            seeded_input(Tensor(*each, dtype), kind, vocabulary, random) for each in shapes.items()
        ]
    else:
        arrays = _given_arrays(given)
    if [each.shape for each in arrays] != list(shapes.values()):
        raise InputError(
            f"The inputs have the shapes {[each.shape for each in arrays]}. Give a list with an "
            f"array for each of {dict(shapes)}, in that order."
        )
    for each in arrays:
        if each.dtype.kind not in "biuf" or not np.isfinite(each).all():
            raise InputError("The inputs are not all finite numbers. Correct them.")
        if vocabulary and not np.isin(each, np.arange(vocabulary)).all():
            raise InputError(f"{layer.name} takes indices. Give inputs from 0 to {vocabulary - 1}.")
    return {
        name: _rounded(each.astype(dtype), settings)
        for name, each in zip(shapes, arrays, strict=True)
    }


def _given_arrays(given: object) -> list[Array]:
    arrays: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, np.ndarray) for each in arrays):
        raise InputError(
            "`inputs` is a list with a NumPy array for each input. For seeded ones, give input_kind."
        )
    return arrays


def _rounded(values: Array, settings: TrainingSettings) -> Array:
    """So that the results follow from the very numbers that the file holds."""
    return np.asarray(_stored(values, settings), values.dtype)


def _stored(values: Array, settings: TrainingSettings) -> Array:
    if values.dtype.kind != "f":
        return values
    if np.isfinite(values).all() and (np.abs(values) > np.finfo(settings.precision).max).any():
        raise InputError(
            f"A value of {np.abs(values).max():g} is too large for {settings.precision}. "
            "Use smaller inputs, or float32."
        )
    return values.astype(settings.precision)


def _is_cell(layer: Any) -> bool:
    return hasattr(layer, "state_size") and not hasattr(layer, "cell")


def _is_built(layer: Any) -> bool:
    """Keras 2's attention makes its weights in the first call, and not in `build`."""
    return bool(layer.built and getattr(layer, "_built_from_signature", True))


def _with_built_copy(use: Use, arrays: Mapping[str, Array], seed: int) -> Use:
    """The user's layer stays unbuilt, and weights that it lacks come from the seed."""
    layer = use.operation
    with seeded_globally(major_version_of(layer), seed), tf.GradientTape() as tape:
        with calling_keras(f"copy {layer.name}", "Call it once first, so that it is built."):
            copy = (
                type(layer)(layer.function, arguments=layer.arguments)
                if kind_of(layer) == "Lambda"
                else type(layer).from_config(layer.get_config())
            )
        # Inference leaves moving statistics at their first values.
        building = replace(use, operation=copy, training=False)
        forward.run_use(tape, building, forward.watched(tape, arrays))
    if weights := getattr(layer, "_initial_weights", None) or layer.get_weights():
        with calling_keras(
            f"copy {layer.name}'s weights", "Call it once first, so that it is built."
        ):
            copy.set_weights(weights)
    return replace(use, operation=copy)


def _record(use: Use, arrays: Mapping[str, Array], settings: TrainingSettings) -> TrainingRecording:
    def stored(values: Any) -> Any:
        return tf.nest.map_structure(lambda a: None if a is None else _stored(a, settings), values)

    layer = use.operation
    for variable in use.weights.values():
        variable.assign(_rounded(forward.array_of(variable), settings))
    initial = forward.weights_of(use)
    for _ in range(settings.forward_passes):
        with tf.GradientTape() as tape:
            done = forward.run_use(tape, use, forward.watched(tape, arrays))
            if _is_cell(layer):  # A cell's output is its first state over again.
                done = replace(done, outputs=done.outputs[1:])
            real = [each for each in done.outputs if each.dtype.is_floating]
            target = INCOMING_GRADIENT * sum(map(tf.reduce_sum, real), tf.zeros(()))
    if list(use.weights) != list(initial):
        raise InputError(
            f"{layer.name} made weights as it ran. Call it once before it is recorded."
        )
    sources = [*forward.differentiable([done]), *layer.trainable_weights]
    step = forward.layer_step(done, forward.Gradients(tape, target, sources))
    step = replace(step, **stored(vars(step)))
    return TrainingRecording(
        settings,
        describe([replace(use, outputs=output_names(NAME, len(done.outputs)))]),
        stored(dict(arrays)),
        {},
        {NAME: stored(initial)},
        (TrainingStep({NAME: step}, {}, {}, None),),
    )
