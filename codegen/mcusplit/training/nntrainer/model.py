"""The whole-model file: bare float32 values, in the order in which nntrainer sorts its layers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array
from mcusplit.training.nntrainer.axes import (
    ACTIVATIONS,
    LayoutError,
    arranged,
    input_order,
    layouts_of,
    require_known,
)
from mcusplit.training.nntrainer.weights import arranged_weights, require_all_trained
from mcusplit.training.recording import Entry, RecordedLayer, TrainingRecording


def require_suitable_layers(layers: Sequence[RecordedLayer]) -> None:
    for layer in layers:
        require_known(layer)
        if layer.shares_weights:
            raise LayoutError(layer, "the layout for shared weights is not known")
        if layer.is_regularized:
            raise LayoutError(layer, "Keras's regularisers and constraints do not apply there")
        if layer.kind.endswith("Cell") or len(layer.outputs) > 1:
            raise LayoutError(layer, "the layout for its outputs in a model is not known")


def model_entries(recording: TrainingRecording) -> list[Entry]:
    require_suitable_layers(recording.layers)
    if len(recording.inputs) != 1:
        raise InputError(
            f"nntrainer's model file holds one input, and this model has {len(recording.inputs)}. "
            "Use --format npz."
        )
    return list(_ModelFile(recording).entries())


def _sorted_layers(source: str, layers: Sequence[RecordedLayer]) -> list[RecordedLayer]:
    """Depth first and then reversed, so of two branches the one declared later comes first."""
    import networkx as nx  # It is slow to import.

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_edges_from((name, layer.name) for layer in layers for name in layer.inputs)
    named = {layer.name: layer for layer in layers}
    return [named[name] for name in reversed([*nx.dfs_postorder_nodes(graph, source)][:-1])]


class _ModelFile:
    def __init__(self, recording: TrainingRecording) -> None:
        self._recording, self._layouts = recording, layouts_of(recording)
        ((self._source, self._input),) = recording.inputs.items()
        self._values = {name: each.outputs[0] for name, each in recording.steps[0].layers.items()}
        self._values[self._source] = self._input
        self._layers = _sorted_layers(self._source, recording.layers)
        self._outputs = [layer for layer in self._layers if layer.name in recording.labels]
        if any(name in recording.labels for layer in self._layers for name in layer.inputs):
            raise InputError(
                "nntrainer gives a loss only to layers that nothing reads, and this model reads one "
                "of its outputs again. Use --format npz."
            )

    def entries(self) -> Iterator[Entry]:
        recording, source = self._recording, self._source
        given = arranged(self._input, self._layouts[source])
        yield Entry(f"input/{source}", "inputs", given)
        yield Entry("label", "labels", self._label())
        for layer in self._layers:
            for name, values in self._weights(layer, recording.initial_weights[layer.name]).items():
                yield Entry(f"initial/{layer.name}/{name}", "initial_weights", values)
        for number, step in enumerate(recording.steps):
            stem = f"step{number}/{source}"
            gradient = self._gradient(source, step.input_gradients.get(source))
            yield Entry(f"{stem}/output.0", "outputs", given)
            yield Entry(f"{stem}/input_gradient.0", "input_gradients", gradient)
            for layer in self._layers:
                yield from self._layer_entries(number, layer)
            for layer in self._outputs:
                loss = np.array(step.losses[layer.name], np.float32)
                yield Entry(f"step{number}/{layer.name}/loss", "loss", loss)

    def _label(self) -> Array:
        labels = []
        for layer in self._outputs:
            label, layout = self._recording.labels[layer.name], self._layouts[layer.name]
            is_rows = label.ndim == 2 and layout != "pooled"
            if self._recording.settings.loss == "cross_softmax" and not is_rows:
                raise LayoutError(
                    layer, "cross_softmax needs one flat row of classes a sample there"
                )
            labels.append(arranged(label, layout))
        if not all(np.array_equal(labels[0], each) for each in labels):
            raise InputError(
                "nntrainer's model file holds one label for all outputs. Give them the same shape "
                "and labels, or use --format npz."
            )
        return labels[0]

    def _weights(self, layer: RecordedLayer, weights: Mapping[str, Array]) -> dict[str, Array]:
        first = layer.inputs[0]
        return arranged_weights(layer, weights, self._layouts[first], self._values[first].ndim)

    def _gradient(self, tensor: str, gradient: Array | None) -> Array:
        """Indices have none, but the file has a place for it."""
        values = np.zeros(self._values[tensor].shape, np.float32) if gradient is None else gradient
        return arranged(values, self._layouts[tensor])

    def _is_folded_into_loss(self, layer: RecordedLayer) -> bool:
        activation = "softmax" if layer.kind == "Softmax" else layer.config.get("activation")
        return layer in self._outputs and f"cross_{activation}" == self._recording.settings.loss

    def _layer_entries(self, number: int, layer: RecordedLayer) -> Iterator[Entry]:
        step, stem = self._recording.steps[number].layers[layer.name], f"step{number}/{layer.name}"
        layout = self._layouts[layer.name]
        if layer.kind in ACTIVATIONS and self._is_folded_into_loss(layer):
            return
        require_all_trained(layer, step.weight_gradients)
        if step.pre_activation is None:
            yield Entry(f"{stem}/output.0", "outputs", arranged(step.outputs[0], layout))
        else:
            yield Entry(f"{stem}/pre_activation", "outputs", arranged(step.pre_activation, layout))
        for index in input_order(layer):
            gradient = self._gradient(layer.inputs[index], step.input_gradients[index])
            yield Entry(f"{stem}/input_gradient.{index}", "input_gradients", gradient)
        for name, values in self._weights(layer, step.weight_gradients).items():
            yield Entry(f"{stem}/weight_gradient.{name}", "weight_gradients", values)
        for name, values in self._weights(layer, step.weights).items():
            yield Entry(f"{stem}/weight.{name}", "weights", values)
        # nntrainer makes a layer's own activation into a second layer.
        if step.pre_activation is not None and not self._is_folded_into_loss(layer):
            gradient = self._gradient(layer.name, step.pre_activation_gradient)
            yield Entry(f"{stem}/output.0", "outputs", arranged(step.outputs[0], layout))
            yield Entry(f"{stem}/pre_activation_gradient", "input_gradients", gradient)
