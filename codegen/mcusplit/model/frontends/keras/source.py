"""A Keras model as a source."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.ir.graph import Array, Graph, Layer, Tensor
from mcusplit.model.frontends.keras import lowering, recurrent, saving
from mcusplit.model.frontends.keras.loading import (
    calling_keras,
    keras_module,
    load_keras,
    major_version_of,
)
from mcusplit.model.frontends.keras.outline import Outline
from mcusplit.model.frontends.keras.quiet import quietly
from mcusplit.model.frontends.source import Loading, Lowered, Runner, Source
from mcusplit.model.frontends.tflite import write_tflite

_ABSORBING = ("Add", "BatchNormalization", "Conv", "Dense", "DepthwiseConv", "SeparableConv")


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
        return saving.save_groups(self._model, self._outline, groups, folder)

    def lower(self, groups: Sequence[Graph]) -> Lowered:
        return lowering.lower(self._model, self._outline, groups)
