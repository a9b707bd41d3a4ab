"""A Keras model as a source."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.errors import UnsupportedError
from mcusplit.frontends.keras import recurrent
from mcusplit.frontends.keras.loading import (
    calling_keras,
    keras_module,
    load_keras,
    major_version_of,
)
from mcusplit.frontends.keras.outline import Call, Outline, predicting
from mcusplit.frontends.keras.quiet import quietly
from mcusplit.frontends.keras.rewrites import for_boards
from mcusplit.frontends.model import Model, model_of
from mcusplit.frontends.source import Loading, Lowered, Runner, Source
from mcusplit.frontends.tflite import write_tflite
from mcusplit.frontends.tflite.reader import read_signature
from mcusplit.graph import Array, Graph, Layer, Tensor, regroup
from mcusplit.graph.cuts import spanning_states
from mcusplit.progress import notice
from mcusplit.simplify.joining import join, rename, rewire

_ABSORBING = ("Add", "BatchNormalization", "Conv", "Dense", "DepthwiseConv", "SeparableConv")
# Keras 3 writes bare operators to .h5, but cannot read them back.
_OPERATORS_WITH_LAYERS = ("Add", "Maximum", "Minimum", "Multiply", "Subtract")


class KerasSource(Source):
    group_folder = "h5"

    def __init__(self, model: Any, name: str, loading: Loading) -> None:
        self._model, self._loading = model, loading
        self._major_version = major_version_of(model)
        with calling_keras(
            f"read the layers of {name}", "Check that the model runs in Keras on this input shape."
        ):
            self._outline = Outline(model, name, loading)
        self.outline = self._outline.graph

    @property
    def model(self) -> Any:
        return self._model

    def macs(self, layer: Layer) -> int:
        return self._outline.macs(layer)

    def blocks_fusion(self, first: Layer, second: Layer) -> bool:
        config = (
            self._outline.calls[second].operation.get_config()
            if second.operator == "Activation"
            else {}
        )
        is_absorbed = second.operator in ("BatchNormalization", "ReLU") or config.get(
            "activation"
        ) in ("relu", "relu6")
        return is_absorbed and first.operator.startswith(_ABSORBING)

    def runner(self, group: Graph) -> Runner:
        if group is self.outline:
            return self._model_runner(self._model, group)

        def run(arrays: Mapping[str, Array]) -> dict[str, Array]:
            results = self._outline.replay(
                group, [tf.constant(arrays[t.name]) for t in group.inputs]
            )
            return {
                tensor.name: np.asarray(each)
                for tensor, each in zip(group.outputs, results, strict=True)
            }

        return run

    def file_runner(self, path: Path, group: Graph) -> Runner:
        # The file holds only what the model at hand does, which has been allowed already.
        with (
            quietly(),
            keras_module(self._major_version).utils.custom_object_scope(self._classes()),
        ):
            return self._model_runner(
                load_keras(path, self._major_version, replace(self._loading, allow_code=True)),
                group,
            )

    def run_converted(self, graph: Graph, sample: Mapping[Tensor, Array]) -> list[Array] | None:
        with quietly(), contextlib.suppress(RuntimeError, ValueError):
            interpreter = tf.lite.Interpreter(model_content=write_tflite(graph))
            interpreter.allocate_tensors()
            for tensor, details in zip(graph.inputs, interpreter.get_input_details(), strict=True):
                interpreter.set_tensor(details["index"], sample[tensor])
            interpreter.invoke()
            return [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
        return None

    def _classes(self) -> dict[str, type]:
        found = {type(layer) for layer in self._model._flatten_layers()}
        return {
            each.__name__: each
            for each in found
            if not each.__module__.startswith(("keras.", "tf_keras."))
        }

    def _model_runner(self, model: Any, group: Graph) -> Runner:
        """Each call starts afresh, as the first inference on a device does."""

        def run(arrays: Mapping[str, Array]) -> dict[str, Array]:
            inputs = [tf.constant(arrays[tensor.name]) for tensor in group.inputs]
            with quietly():
                recurrent.reset_states(model)
                results = tf.nest.flatten(
                    model(inputs if len(inputs) > 1 else inputs[0], training=False)
                )
                recurrent.reset_states(model)
            return {
                tensor.name: np.asarray(each)
                for tensor, each in zip(group.outputs, results, strict=True)
            }

        return run

    def save_groups(self, groups: Sequence[Graph], folder: Path) -> list[Path]:
        keras, paths = keras_module(self._major_version), []

        def as_layer(call: Call) -> Any:
            name = type(call.operation).__name__
            if (
                isinstance(call.operation, keras.layers.Layer)
                or name not in _OPERATORS_WITH_LAYERS
                or len(call.inputs) != 2
            ):
                return call.operation
            return lambda *operands: getattr(keras.layers, name)()(list(operands))

        for group in groups:
            with quietly(), calling_keras(f"save {group.name} in Keras's format", "Move the cut."):
                inputs = [
                    keras.Input(
                        t.shape[1:],
                        batch_size=t.shape[0] if recurrent.is_stateful(self._model) else None,
                        dtype=t.dtype.name,
                        name=f"{group.name}_input_{index}",
                    )
                    for index, t in enumerate(group.inputs)
                ]
                outputs = self._outline.replay(group, inputs, as_layer)
                part = keras.Model(
                    inputs if len(inputs) > 1 else inputs[0],
                    outputs if len(outputs) > 1 else outputs[0],
                    name=group.name,
                )
                paths.append(_save(part, folder / group.name, keras))
            if paths[-1].suffix != ".h5":
                notice(f"{group.name} has parts that .h5 cannot hold, so it is a .keras file.")
        return paths

    def lower(self, groups: Sequence[Graph]) -> Lowered:
        """All pieces are converted in one go, side by side, and then joined again."""
        is_stateful = recurrent.is_stateful(self._model)
        # One setting resets all state, so a model that keeps some cannot have an LSTM that does not.
        lstms = {} if is_stateful else {x: x for group in groups for x in self._own_lstms(group)}
        runs = [
            (id, list(run))
            for id, group in enumerate(groups)
            for _, run in itertools.groupby(group.layers, lstms.get)
        ]
        pieces = regroup(self.outline, [layers for _, layers in runs])
        converted = self._convert([piece for piece in pieces if piece.layers[0] not in lstms])
        members: list[list[Layer]] = [[] for _ in groups]
        for (id, _), piece in zip(runs, pieces, strict=True):
            if lstm := lstms.get(piece.layers[0]):
                members[id] += recurrent.lstm_layers(
                    self._outline.calls[lstm], *piece.inputs, *piece.outputs
                )
            else:
                members[id] += converted[piece]
        graph, group_of = join(self.outline, members)
        return Lowered(Model(graph, graph), group_of, keeps_state=is_stateful)

    def _own_lstms(self, group: Graph) -> list[Layer]:
        """Those that become TFLite's operator. Each is a piece, which no mask can pass."""
        return [
            layer
            for layer, mask in zip(group.layers, spanning_states(group), strict=True)
            if not (mask or layer.states) and recurrent.is_plain_lstm(self._outline.calls[layer])
        ]

    def _convert(self, pieces: Sequence[Graph]) -> dict[Graph, list[Layer]]:
        """Each piece's layers, reading and writing the outline's own tensors."""
        if not pieces:
            return {}

        def key(piece: Graph, side: str, index: int) -> str:
            return f"{piece.name}_{side}_{index}"

        def all_pieces(**inputs: Any) -> dict[str, Any]:
            # Pieces may be all dropout, and a file needs a layer.
            outputs: dict[str, Any] = {"ballast_out": -inputs["ballast"]}
            for piece in pieces:
                results = self._outline.replay(
                    piece,
                    [inputs[key(piece, "in", i)] for i in range(len(piece.inputs))],
                    _for_conversion,
                )
                outputs |= {key(piece, "out", index): each for index, each in enumerate(results)}
            return outputs

        specs = {
            key(p, "in", i): tf.TensorSpec(t.shape, t.dtype, key(p, "in", i))
            for p in pieces
            for i, t in enumerate(p.inputs)
        } | {"ballast": tf.TensorSpec([1], tf.float32, "ballast")}
        advice = "Replace the layer that needs it; docs/operators.md lists what runs."
        with (
            quietly(),
            recurrent.unrolled(self._model),
            calling_keras(f"convert {self.outline.name}", advice, UnsupportedError),
        ):
            recurrent.reset_states(self._model)
            function, holder = (
                tf.function(all_pieces, autograph=False).get_concrete_function(**specs),
                tf.Module(),
            )
            holder.used = list(function.variables)
            content = tf.lite.TFLiteConverter.from_concrete_functions([function], holder).convert()
        graph = for_boards(model_of(content, Path(self.outline.name)).graph)
        if graph.subgraphs:
            raise UnsupportedError(f"{self.outline.name} has a loop or a condition in it. {advice}")
        named = {tensor.name: tensor for tensor in graph.tensors()}
        ends = {key: named[name] for key, name in read_signature(content).items()}
        return {
            piece: _piece_layers(
                graph,
                {
                    ends[key(piece, "in", index)]: tensor
                    for index, tensor in enumerate(piece.inputs)
                },
                [
                    (ends[key(piece, "out", index)], tensor)
                    for index, tensor in enumerate(piece.outputs)
                ],
            )
            for piece in pieces
        }


def _save(model: Any, stem: Path, keras: Any) -> Path:
    nested = (each for x in model._flatten_layers() for each in getattr(x, "operations", ()))
    if all(isinstance(each, keras.layers.Layer) for each in nested):
        try:
            model.save(str(stem.with_suffix(".h5")))
            return stem.with_suffix(".h5")
        except TypeError:  # Keras 3 cannot copy the settings of some of its own layers.
            stem.with_suffix(".h5").unlink(missing_ok=True)
    model.save(str(stem.with_suffix(".keras")))
    return stem.with_suffix(".keras")


def _for_conversion(call: Call) -> Any:
    """Keras 3 enlarges an image by tiling it twice, which cannot run row by row."""
    layer = call.operation
    if type(layer) is keras_module(major_version_of(layer)).layers.UpSampling2D and (
        layer.interpolation,
        layer.data_format,
    ) == ("nearest", "channels_last"):
        return lambda x, **_: tf.image.resize(x, np.multiply(x.shape[1:3], layer.size), "nearest")
    return predicting(call)


def _piece_layers(
    graph: Graph, inputs: dict[Tensor, Tensor], outputs: list[tuple[Tensor, Tensor]]
) -> list[Layer]:
    """The layers that follow these inputs, with those that read variables for them."""
    reached, chosen = set(inputs), set()
    for layer in graph.layers:
        if not reached.isdisjoint(layer.activations):
            reached.update(layer.outputs)
            chosen.add(layer)
    needed = {
        *(converted for converted, _ in outputs),
        *(t for layer in chosen for t in layer.activations),
    }
    for layer in reversed(graph.layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.activations)
            chosen.add(layer)
    replacements, extra = dict(inputs), []
    for converted, own in outputs:
        if converted in replacements or converted.data is not None or converted.shape != own.shape:
            extra.append(rename(converted, own))
        else:
            replacements[converted] = own
    return [
        rewire(layer, replacements) for layer in (*(x for x in graph.layers if x in chosen), *extra)
    ]
