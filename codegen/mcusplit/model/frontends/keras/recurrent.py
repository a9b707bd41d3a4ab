"""Recurrent layers without WHILE: a plain LSTM becomes TFLite's operator, and the rest are unrolled."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, Array, Layer, Options, Tensor
from mcusplit.model.frontends.keras.outline import LayerCall

_TANH = 4


def _recurrent_layers(model: Any) -> list[Any]:
    return [layer for layer in model._flatten_layers() if hasattr(layer, "unroll")]


def is_stateful(model: Any) -> bool:
    return any(layer.stateful for layer in _recurrent_layers(model))


def reset_states(model: Any) -> None:
    for layer in _recurrent_layers(model):
        if layer.stateful:
            layer.reset_states()


@contextlib.contextmanager
def unrolled(model: Any) -> Iterator[None]:
    # Keras 2 decides when a layer is made whether it takes a path that ignores `unroll`.
    wanted = {"unroll": True, "_could_use_gpu_kernel": False}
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
    def constant(role: str, values: Array) -> Tensor:
        return Tensor(
            f"{output.name}/{role}", values.shape, values.dtype, data=np.ascontiguousarray(values)
        )

    (batches, steps, _), units = source.shape, output.shape[-1]
    fresh, recalled, bias = [*call.operation.get_weights(), np.zeros(4 * units, FLOAT32)][:3]
    # Keras and TFLite both order the gates input, forget, cell, output.
    weights = [
        constant("weights", gate.T)
        for matrix in (fresh, recalled)
        for gate in np.split(matrix, 4, 1)
    ]
    biases = [constant("bias", gate) for gate in np.split(bias, 4)]
    states = [
        Tensor(f"{output.name}/{role}", (batches, units), FLOAT32, is_state=True)
        for role in ("hidden", "cell")
    ]
    inputs = (source, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4)
    options = Options("UnidirectionalSequenceLSTMOptions", {"fused_activation_function": _TANH})
    if len(output.shape) == 3:
        return [Layer(0, "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (output,), options)]
    sequence = Tensor(f"{output.name}/sequence", (batches, steps, units), FLOAT32)
    bounds = (
        constant("bounds", np.array(each, INT32))
        for each in ((0, steps - 1, 0), sequence.shape, (1, 1, 1))
    )
    return [
        Layer(0, "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (sequence,), options),
        Layer(
            0,
            "STRIDED_SLICE",
            (sequence, *bounds),
            (output,),
            Options("StridedSliceOptions", {"shrink_axis_mask": 2}),
        ),
    ]
