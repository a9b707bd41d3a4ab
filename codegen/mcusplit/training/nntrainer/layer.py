"""The tensors of an .nnlayergolden file, in order."""

from collections.abc import Iterator, Mapping

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.options.choices import ValueKind
from mcusplit.training.nntrainer.axes import LayoutError, arranged, input_order, layouts_of
from mcusplit.training.nntrainer.weights import arranged_weights, require_all_trained
from mcusplit.training.recording import Entry, TrainingRecording

FORWARD_PASSES = 5
"""How often nntrainer's test runs a layer before it compares the weights."""


def layer_entries(recording: TrainingRecording) -> list[Entry]:
    (layer,) = recording.layers
    step, stem = recording.steps[0].layers[layer.name], f"step0/{layer.name}"
    keeps_axes = recording.settings.keeps_axes
    layouts = {} if keeps_axes else layouts_of(recording)
    if not keeps_axes:
        require_all_trained(layer, step.weight_gradients)
        if step.pre_activation is not None:
            raise LayoutError(layer, "its activation is a layer of its own there")

    def tensor(name: str, values: Array) -> Array:
        # Indices stay float32 in a float16 file, which could not hold them all.
        real = values if values.dtype.kind == "f" else values.astype(np.float32)
        return arranged(real, layouts.get(name, "plain"))

    def weights(prefix: str, role: ValueKind, named: Mapping[str, Array]) -> Iterator[Entry]:
        if not keeps_axes:
            first = layer.inputs[0]
            named = arranged_weights(layer, named, layouts[first], recording.inputs[first].ndim)
        return (Entry(prefix + name, role, values) for name, values in named.items())

    order = range(len(layer.inputs)) if keeps_axes else input_order(layer)
    inputs = {index: layer.inputs[index] for index in order}
    entries = [
        *weights(f"initial/{layer.name}/", "initial_weights", recording.initial_weights[layer.name])
    ]
    for name in inputs.values():
        entries.append(Entry(f"input/{name}", "inputs", tensor(name, recording.inputs[name])))
    for index, (name, values) in enumerate(zip(layer.outputs, step.outputs, strict=True)):
        entries.append(Entry(f"{stem}/output.{index}", "outputs", tensor(name, values)))
    entries += weights(f"{stem}/weight_gradient.", "weight_gradients", step.weight_gradients)
    entries += weights(f"{stem}/weight.", "weights", step.weights)
    for index, name in inputs.items():
        gradient = step.input_gradients[index]
        values = np.zeros_like(recording.inputs[name]) if gradient is None else gradient
        entries.append(
            Entry(f"{stem}/input_gradient.{index}", "input_gradients", tensor(name, values))
        )
    return entries
