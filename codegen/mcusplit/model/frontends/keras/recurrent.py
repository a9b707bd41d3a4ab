"""Recurrent layers: a plain LSTM becomes TFLite's operator, and the rest become loops."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcusplit.ir.graph import FLOAT32, Layer, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.model.frontends.keras.outline import LayerCall
from mcusplit.model.frontends.lstm import add_lstm
from mcusplit.model.simplify.joining import rewire


def _recurrent_layers(model: Any) -> list[Any]:
    return [layer for layer in model._flatten_layers() if hasattr(layer, "unroll")]


def has_loops(model: Any) -> bool:
    return bool(_recurrent_layers(model))


def is_stateful(model: Any) -> bool:
    return any(layer.stateful for layer in _recurrent_layers(model))


def reset_states(model: Any) -> None:
    for layer in _recurrent_layers(model):
        if layer.stateful:
            layer.reset_states()


@contextlib.contextmanager
def as_plain_loops(model: Any, *, unrolls: bool) -> Iterator[None]:
    # Keras 2 decides when a layer is made whether it takes a path that the converter fuses.
    wanted = {"unroll": unrolls, "_could_use_gpu_kernel": False}
    earlier = [
        (x, name, getattr(x, name))
        for x in _recurrent_layers(model)
        for name in wanted
        if hasattr(x, name)
    ]
    try:
        for layer, name, _ in earlier:
            setattr(layer, name, wanted[name])
        yield
    finally:
        for layer, name, value in earlier:
            setattr(layer, name, value)


def is_plain_lstm(call: LayerCall) -> bool:
    layer = call.operation
    if type(layer).__name__ != "LSTM" or len(call.inputs) != 1:
        return False
    config = layer.get_config()
    is_special = any(
        config.get(name) for name in ("go_backwards", "return_state", "stateful", "time_major")
    )
    return not is_special and (config["activation"], config["recurrent_activation"]) == (
        "tanh",
        "sigmoid",
    )


def lstm_layers(call: LayerCall, source: Tensor, output: Tensor) -> list[Layer]:
    sketch, units = Sketch(output.name), output.shape[-1]
    fresh, recalled, bias = [*call.operation.get_weights(), np.zeros(4 * units, FLOAT32)][:3]
    result = add_lstm(sketch, source, fresh.T, recalled.T, bias)
    if len(output.shape) == 2:
        result = sketch.reshape(sketch.part(result, 1, source.shape[1] - 1, 1), output.shape)
    return [rewire(layer, {result: output}) for layer in sketch.layers]
