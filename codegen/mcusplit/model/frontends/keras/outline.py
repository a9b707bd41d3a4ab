"""Lists the calls that make up a Keras model, and replays any of them on other tensors."""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, Graph, Layer, Tensor
from mcusplit.model.frontends.keras.loading import is_layer, major_version_of
from mcusplit.model.frontends.source import Loading


@dataclass(frozen=True, eq=False)
class LayerCall:
    """One use of a layer, or of an operator such as `a + b`."""

    operation: Any
    arguments: Any
    """Positional and keyword, with symbolic tensors somewhere inside."""
    inputs: list[Any]
    outputs: list[Any]


def calls_of(model: Any) -> list[LayerCall]:
    """In an order that can run."""
    by_depth = getattr(getattr(model, "_functional", None) or model, "_nodes_by_depth", None)
    if not by_depth:
        raise InputError(
            f"{model.name} has no graph of layers. Build a Sequential model with an Input, or wrap "
            "a subclassed one: keras.Model(x := keras.Input(shape), model.call(x))."
        )
    calls = []
    for node in (
        node
        for depth in sorted(by_depth, reverse=True)
        for node in by_depth[depth]
        if not node.is_input
    ):
        if hasattr(node, "arguments"):
            operation, arguments, inputs = (
                node.operation,
                (node.arguments.args, node.arguments.kwargs),
                node.input_tensors,
            )
        else:
            operation, arguments, inputs = (
                node.layer,
                (node.call_args, node.call_kwargs),
                node.keras_inputs,
            )
        calls.append(LayerCall(operation, arguments, list(inputs), tf.nest.flatten(node.outputs)))
    return calls


def _substitute(structure: Any, values: Mapping[int, Any]) -> Any:
    if isinstance(structure, dict):
        return {key: _substitute(each, values) for key, each in structure.items()}
    if isinstance(structure, list | tuple):
        return (list if isinstance(structure, list) else tuple)(
            _substitute(each, values) for each in structure
        )
    return values.get(id(structure), structure)


def predicting(call: LayerCall) -> Any:
    """The call as `model.predict` makes it. Left to themselves, augmentation layers would train."""
    operation = call.operation
    if not is_layer(operation):
        return operation
    leading = list(inspect.signature(operation.call).parameters)[: len(call.arguments[0])]
    mode = {} if "training" in leading else {"training": False}
    # Keras 2 keeps a mode that the model's author gave, and Keras 3 overrules it.
    if major_version_of(operation) == 2:
        return functools.partial(operation, **mode)
    return lambda *positional, **keywords: operation(*positional, **keywords | mode)


def _replay(
    calls: Sequence[LayerCall],
    values: dict[int, Any],
    stand_in: Callable[[LayerCall], Any] = predicting,
) -> None:
    for call in calls:
        positional, keywords = _substitute(call.arguments, values)
        results = stand_in(call)(*positional, **keywords)
        values.update(zip(map(id, call.outputs), tf.nest.flatten(results), strict=True))


def _dtype(symbol: Any) -> np.dtype[Any]:
    return np.dtype(str(tf.as_dtype(symbol.dtype).name))


def _mask_ties(tensors: Mapping[int, Tensor], symbols: Sequence[Any]) -> dict[int, Tensor]:
    """Keras hangs a mask on its tensor, where a cut would lose it. As empty state that the tensor's
    writer and readers share, it keeps them in one group."""
    return {
        id(symbol): Tensor(f"mask of {tensors[id(symbol)].name}", (0,), FLOAT32, is_state=True)
        for symbol in symbols
        if getattr(symbol, "_keras_mask", None) is not None
    }


class Outline:
    def __init__(self, model: Any, name: str, loading: Loading) -> None:
        calls = calls_of(model)
        input_names = [symbol._keras_history[0].name for symbol in model.inputs]
        shapes = {
            id(symbol): loading.input_shape(each, list(symbol.shape), input_names)
            for symbol, each in zip(model.inputs, input_names, strict=True)
        }
        tensors = {
            id(s): Tensor(each, shapes[id(s)], _dtype(s))
            for s, each in zip(model.inputs, input_names, strict=True)
        }
        symbols = [symbol for call in calls for symbol in call.outputs]
        if any(None in tuple(symbol.shape)[1:] for symbol in (*model.inputs, *symbols)):
            values = {id(s): tf.zeros(shapes[id(s)], s.dtype) for s in model.inputs}
            _replay(calls, values)
            shapes = {key: tuple(np.shape(value)) for key, value in values.items()}
        else:
            shapes |= {id(symbol): tuple(size or 1 for size in symbol.shape) for symbol in symbols}

        places = {id(layer): index for index, layer in enumerate(model.layers)}
        numbers: dict[int, int] = {}
        uses: Counter[str] = Counter()
        masks: dict[int, Tensor] = {}
        self.calls: dict[Layer, LayerCall] = {}
        for call in calls:
            operation = call.operation
            # A later use of a shared layer, or a bare operator, goes with the last layer before it.
            number = max(
                [places.get(id(operation), 0), *(numbers.get(id(s), 0) for s in call.inputs)]
            )
            stem = operation.name + (f"#{uses[operation.name]}" if uses[operation.name] else "")
            weights = () if uses[operation.name] else getattr(operation, "weights", ())
            uses[operation.name] += 1
            for index, symbol in enumerate(call.outputs):
                tensors[id(symbol)] = Tensor(
                    stem + (f":{index}" if index else ""), shapes[id(symbol)], _dtype(symbol)
                )
                numbers[id(symbol)] = number
            constants = (
                Tensor(f"{stem}/{i}", a.shape, a.dtype, data=a)
                for i, a in enumerate(np.asarray(w.numpy()) for w in weights)
            )
            masks |= _mask_ties(tensors, call.outputs)
            ties = (masks[id(s)] for s in (*call.inputs, *call.outputs) if id(s) in masks)
            inputs = (*(tensors[id(symbol)] for symbol in call.inputs), *constants, *ties)
            outputs = tuple(tensors[id(symbol)] for symbol in call.outputs)
            self.calls[
                Layer(number, type(operation).__name__, inputs, outputs, name=operation.name)
            ] = call
        self._keys = {tensor: key for key, tensor in tensors.items()}
        layers = tuple(sorted(self.calls, key=lambda layer: layer.number))
        ends = (
            tuple(tensors[id(symbol)] for symbol in each) for each in (model.inputs, model.outputs)
        )
        self.graph = Graph(name, layers, next(ends), next(ends))

    def replay(
        self, group: Graph, inputs: Sequence[Any], stand_in: Callable[[LayerCall], Any] = predicting
    ) -> list[Any]:
        values = {
            self._keys[tensor]: value for tensor, value in zip(group.inputs, inputs, strict=True)
        }
        _replay([self.calls[layer] for layer in group.layers], values, stand_in)
        return [values[self._keys[tensor]] for tensor in group.outputs]

    def macs(self, layer: Layer) -> int:
        operation = self.calls[layer].operation
        if hasattr(operation, "layers") and getattr(operation, "inputs", None):
            names = [symbol._keras_history[0].name for symbol in operation.inputs]
            shapes = {
                name: tensor.shape for name, tensor in zip(names, layer.activations, strict=False)
            }
            inner = Outline(operation, layer.name, Loading(shapes))
            return sum(map(inner.macs, inner.graph.layers))
        matrices = sum(
            math.prod(w.shape) for w in getattr(operation, "weights", ()) if len(w.shape) > 1
        )
        if not matrices or layer.operator in ("Embedding", "PReLU"):
            return 0
        # Each weight is used once at every position: of the input, for layers that spread or scan it.
        goes_by_input = "Transpose" in layer.operator or hasattr(operation, "return_sequences")
        return int(
            matrices
            * math.prod((layer.activations if goes_by_input else layer.outputs)[0].shape[:-1])
        )
