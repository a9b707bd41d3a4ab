"""Writes groups as Keras models of their own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mcusplit.base.progress import notice
from mcusplit.ir.graph import Graph
from mcusplit.model.frontends.keras import recurrent
from mcusplit.model.frontends.keras.loading import (
    calling_keras,
    is_layer,
    keras_module,
    major_version_of,
)
from mcusplit.model.frontends.keras.outline import LayerCall, Outline
from mcusplit.model.frontends.keras.quiet import quietly

# Keras 3 writes bare operators to .h5, but cannot read them back.
_OPERATORS_WITH_LAYERS = ("Add", "Maximum", "Minimum", "Multiply", "Subtract")


def save_groups(model: Any, outline: Outline, groups: Sequence[Graph], folder: Path) -> list[Path]:
    keras, paths = keras_module(major_version_of(model)), []

    def as_layer(call: LayerCall) -> Any:
        name = type(call.operation).__name__
        if is_layer(call.operation) or name not in _OPERATORS_WITH_LAYERS or len(call.inputs) != 2:
            return call.operation
        return lambda *operands: getattr(keras.layers, name)()(list(operands))

    for group in groups:
        with quietly(), calling_keras(f"save {group.name} in Keras's format", "Move the cut."):
            inputs = [
                keras.Input(
                    t.shape[1:],
                    batch_size=t.shape[0] if recurrent.is_stateful(model) else None,
                    dtype=t.dtype.name,
                    name=f"{group.name}_input_{index}",
                )
                for index, t in enumerate(group.inputs)
            ]
            outputs = outline.replay(group, inputs, as_layer)
            part = keras.Model(
                inputs if len(inputs) > 1 else inputs[0],
                outputs if len(outputs) > 1 else outputs[0],
                name=group.name,
            )
            paths.append(_save(part, folder / group.name))
        if paths[-1].suffix != ".h5":
            notice(f"{group.name} has parts that .h5 cannot hold, so it is a .keras file.")
    return paths


def _save(model: Any, stem: Path) -> Path:
    nested = (each for x in model._flatten_layers() for each in getattr(x, "operations", ()))
    if all(map(is_layer, nested)):
        try:
            model.save(str(stem.with_suffix(".h5")))
            return stem.with_suffix(".h5")
        except TypeError:  # Keras 3 cannot copy the settings of some of its own layers.
            stem.with_suffix(".h5").unlink(missing_ok=True)
    model.save(str(stem.with_suffix(".keras")))
    return stem.with_suffix(".keras")
