"""Runs uses of layers under a gradient tape, and keeps what each read and wrote."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.ir.graph import Array
from mcusplit.model.frontends.keras.loading import is_layer
from mcusplit.training.keras.borrowing import replaced
from mcusplit.training.keras.uses import Slot, Use, kind_of
from mcusplit.training.recording import LayerStep

_ENDING_IN_ACTIVATION = (
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "Dense",
    "DepthwiseConv1D",
    "DepthwiseConv2D",
    "EinsumDense",
    "SeparableConv1D",
    "SeparableConv2D",
)


@dataclass(frozen=True, eq=False)
class Pass:
    use: Use
    inputs: list[Any]
    outputs: list[Any]
    pre_activation: Any | None


class Gradients:
    """Of one target, from a single walk back over the tape."""

    def __init__(self, tape: Any, target: Any, sources: Iterable[Any]) -> None:
        sources = list(sources)
        found = tape.gradient(target, [_native(each) for each in sources])
        self._by_source = {
            id(source): tf.convert_to_tensor(gradient)  # An embedding's is sparse.
            for source, gradient in zip(sources, found, strict=True)
            if gradient is not None
        }

    def tensor(self, source: Any) -> Any | None:
        return self._by_source.get(id(source))

    def array(self, source: Any) -> Array | None:
        return None if (gradient := self.tensor(source)) is None else array_of(gradient)

    def arrays(self, sources: Mapping[str, Any]) -> dict[str, Array]:
        return {name: a for name, each in sources.items() if (a := self.array(each)) is not None}


def _native(source: Any) -> Any:
    """Keras 3 wraps TensorFlow's variables."""
    return source if isinstance(source, tf.Tensor | tf.Variable) else source.value


def array_of(value: Any) -> Array:
    return np.array(value.numpy())


def weights_of(use: Use) -> dict[str, Array]:
    return {name: array_of(variable) for name, variable in use.weights.items()}


def mask_of(tensor: Any) -> Any | None:
    return getattr(tensor, "_keras_mask", None)


def watched(tape: Any, arrays: Mapping[str, Array]) -> dict[str, Any]:
    tensors = {name: tf.constant(values) for name, values in arrays.items()}
    tape.watch(_floats(tensors.values()))
    return tensors


def differentiable(passes: Sequence[Pass]) -> list[Any]:
    return _floats(tensor for each in passes for tensor in (*each.inputs, each.pre_activation))


def _floats(tensors: Iterable[Any]) -> list[Any]:
    return [each for each in tensors if isinstance(each, tf.Tensor) and each.dtype.is_floating]


def run_use(tape: Any, use: Use, tensors: Mapping[str, Any]) -> Pass:
    inputs: list[Any] = []

    def filled(leaf: Any) -> Any:
        if not isinstance(leaf, Slot):
            return leaf
        # A copy for each reader keeps its share of the gradient apart from the others'.
        inputs.append(copy := tf.identity(tensors[leaf.tensor]))
        tape.watch(_floats([copy]))
        if (mask := mask_of(tensors[leaf.tensor])) is not None:
            copy._keras_mask = mask
        return copy

    layer = use.operation
    keywords = {name: tf.nest.map_structure(filled, each) for name, each in use.arguments.items()}
    positional = [keywords.pop(name) for name in list(keywords)[: use.positional]]
    if is_layer(layer) and "training" not in list(use.arguments)[: use.positional]:
        keywords["training"] = use.training
    if kind_of(layer) not in _ENDING_IN_ACTIVATION or activation_name(layer) == "linear":
        return Pass(use, inputs, _tensors_in(layer(*positional, **keywords)), None)

    activation, before = layer.activation, []

    def observed_activation(values: Any) -> Any:
        before.append(values)
        return activation(values)

    with replaced(layer, "activation", observed_activation):
        outputs = _tensors_in(layer(*positional, **keywords))
    return Pass(use, inputs, outputs, before[0])


def _tensors_in(results: Any) -> list[Any]:
    return [tf.convert_to_tensor(each) for each in tf.nest.flatten(results)]


def activation_name(layer: Any) -> str:
    activation = getattr(layer, "activation", None)
    return "linear" if activation is None else str(getattr(activation, "__name__", activation))


def layer_step(done: Pass, gradients: Gradients) -> LayerStep:
    """With the weights as they are now."""
    return LayerStep(
        tuple(map(array_of, done.outputs)),
        tuple(map(gradients.array, done.inputs)),
        gradients.arrays(done.use.weights),
        weights_of(done.use),
        None if done.pre_activation is None else array_of(done.pre_activation),
        gradients.array(done.pre_activation),
    )
